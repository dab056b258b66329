"""MCD by `auto` against scikit-learn's MinCovDet and robustbase's covMcd, all at their defaults.

All three keep the same h rows, and NumPy computes the determinant of the rows that each returns.
Times are CPU seconds on one thread, and ours include building the problem. An excess is the peer's
log determinant less ours, so it is positive where ours is lower.

    python benchmarks/mcd.py [--repeats 3] [--rows 200 1000] [--columns 2 5]
"""

import argparse
import time
import warnings
from itertools import product

from common import evaluate_in_r, np, print_table
from sklearn.covariance import MinCovDet

from metareg import minimize
from metareg.problems import MCD

COVMCD = """
calls <- if (n <= 1000) 5 else 1  # R's clock ticks in milliseconds.
fit <- covMcd(X[1:50, ])
start <- proc.time()
for (call in 1:calls) fit <- covMcd(X)
c(sum((proc.time() - start)[1:2]) / calls, fit$best - 1)
"""


def generate_table(n, p, seed):
    """Generate correlated normal rows, with 20% outliers: shifted, concentrated or scattered."""
    rng = np.random.default_rng([n, p, seed])
    X, outlier_count = rng.normal(size=(n, p)), n // 5
    shift, scale = [(10, 1), (10, 0.3), (0, 5)][seed % 3]
    X[:outlier_count] = shift / np.sqrt(p) + scale * X[:outlier_count]
    return rng.permutation(X) @ rng.normal(size=(p, p))


def run_metareg(X, seed):
    return ~minimize(MCD(X), seed=seed, workers=1).mask


def run_scikit_learn(X, seed):
    support_fraction = ((sum(X.shape) + 1) // 2 + 0.5) / len(X)
    with warnings.catch_warnings(action="ignore"):
        return MinCovDet(support_fraction=support_fraction, random_state=seed).fit(X).raw_support_


def measure_cpu_time(search, X, seed):
    start = time.process_time()
    kept = search(X, seed)
    return time.process_time() - start, kept


def compute_log_det(rows):
    assert len(rows) > rows.shape[1]
    return np.linalg.slogdet(np.atleast_2d(np.cov(rows.T)))[1]


def compare_with_peers(tables, r_results):
    seconds, log_dets = [], []
    for seed, (X, r_result) in enumerate(zip(tables, r_results, strict=True)):
        runs = [measure_cpu_time(search, X, seed) for search in (run_metareg, run_scikit_learn)]
        runs.append((r_result[0], r_result[1:].astype(int)))
        assert len({len(X[kept]) for _, kept in runs}) == 1, "The three differ in h."
        seconds.append([elapsed for elapsed, _ in runs])
        log_dets.append([compute_log_det(X[kept]) for _, kept in runs])
    seconds, excess = np.mean(seconds, axis=0), np.array(log_dets) - np.array(log_dets)[:, :1]
    row = {"n": str(len(X)), "p": str(X.shape[1]), "auto, ms": 1000 * seconds[0]}
    for k, peer in (1, "MinCovDet"), (2, "covMcd"):
        row[f"{peer} / auto"] = seconds[k] / seconds[0]
        row[f"{peer}: least excess"] = excess[:, k].min().round(10) + 0
    return row | {"no worse": f"{(excess.min(axis=1) > -1e-10).sum()}/{len(tables)}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 1000, 10_000, 100_000])
    parser.add_argument("--columns", type=int, nargs="+", default=[2, 5, 10, 20])
    options = parser.parse_args()
    shapes = product(options.rows, options.columns)
    groups = [[generate_table(n, p, seed) for seed in range(options.repeats)] for n, p in shapes]
    r_results = iter(evaluate_in_r(COVMCD, [(X, X[:, 0]) for group in groups for X in group]))
    for search in run_metareg, run_scikit_learn:
        search(generate_table(200, 3, 0), 0)
    print_table(
        "MCD", (compare_with_peers(group, [next(r_results) for _ in group]) for group in groups)
    )
