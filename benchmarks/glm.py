"""Binomial and Poisson fits against glmrob with MCD weights, timed in turns.

Both compute the coefficients and their standard errors. Arguments replace the row counts.
"""

from common import evaluate_in_r, measure_interleaved, print_table, time_call  # isort: skip

import itertools
import sys

import numpy as np
from scipy.special import expit

import metareg

ROW_COUNTS = 200, 1000, 10_000, 100_000
RESPONSES = "binary", "count", "overdispersed"
OUTLIER_FRACTIONS = 0, 0.08
GLMROB = """
family <- if (max(y) == 1) "binomial" else "poisson"
run_fit <- function() vcov(glmrob(y ~ X, family = family, weights.on.x = "covMcd"))
if (k == 1) run_fit()
time_call(run_fit())$seconds
"""


def generate_case(n, response, fraction):
    """Simulate four predictors. Half of the outliers are bad leverage, and half wrong responses."""
    rng = np.random.default_rng(n)
    X, count = rng.normal(size=(n, 4)), int(fraction * n / 2)
    if response == "binary":
        y = 1.0 * (rng.random(n) < expit(0.3 + X @ [2, -1.5, 1, 0]))
        y[:count] = 1 - y[:count]
    else:
        means = np.exp(1.5 + X @ [0.4, -0.3, 0.2, 0])
        y = 1.0 * rng.poisson(means * (rng.gamma(2, 0.5, n) if response == "overdispersed" else 1))
        y[:count] = 10 * np.ceil(means[:count]) + 20
    X[count : 2 * count, 0] += 8
    y[count : 2 * count] = 0
    return X, y


def compute_errors(X, y):
    return metareg.fit(X, y, family="binomial" if y.max() == 1 else "poisson").bse


if __name__ == "__main__":
    row_counts = [int(argument) for argument in sys.argv[1:]] or ROW_COUNTS
    cells = list(itertools.product(row_counts, RESPONSES, OUTLIER_FRACTIONS))
    cases = [generate_case(*cell) for cell in cells]
    ours, theirs = measure_interleaved(
        lambda: [time_call(compute_errors, *case)[1] for case in cases],
        lambda: np.concatenate(evaluate_in_r(GLMROB, cases)),
        rounds=3,
    )
    records = (
        dict(zip(("rows", "response", "outliers"), cell, strict=True))
        | {"metareg, ms": 1000 * own, "glmrob, ms": 1000 * peer, "times faster": peer / own}
        for cell, own, peer in zip(cells, ours, theirs, strict=True)
    )
    print_table("The fit and its standard errors", records)
