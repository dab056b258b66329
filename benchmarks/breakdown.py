"""How often a cluster of bad leverage points breaks the default fit, beside lmrob and ltsReg."""

from common import evaluate_in_r, print_table  # isort: skip

from itertools import product

import numpy as np
import pandas as pd

import metareg

PEERS = "c(coef(lmrob(y ~ X))[-1], coef(ltsReg(X, y, mcd = FALSE))[-1])"
SIZES = (60, 3), (200, 8), (600, 20)
MAX_ERROR = 1  # Of the slopes, in the Euclidean norm


def generate_case(size, outlier_fraction, distance, offset, cluster_scale, rng):
    """Move rows `distance` along a random direction, and `offset` noise scales off the plane."""
    (n, p), count = size, round(outlier_fraction * size[0])
    X, direction = rng.normal(size=size), rng.normal(size=p)
    X[:count] = cluster_scale * X[:count] + distance * direction / np.linalg.norm(direction)
    noise = rng.normal(size=n)
    noise[:count] = offset + cluster_scale * noise[:count]
    return X, X.sum(axis=1) + noise


if __name__ == "__main__":
    rng = np.random.default_rng(79)
    grid = list(product(SIZES, (0.1, 0.2, 0.3), (5, 12), (10, 40, 300), (0.2, 1))) * 4
    cases = [generate_case(*parameters, rng) for parameters in grid]
    broken = []
    for (X, y), peers in zip(cases, evaluate_in_r(PEERS, cases), strict=True):
        slopes = np.vstack([metareg.fit(X, y).coefficients[1:], np.resize(peers, (2, X.shape[1]))])
        broken.append(~(np.linalg.norm(slopes - 1, axis=1) < MAX_ERROR))
    table = 100.0 * pd.DataFrame(broken, columns=["metareg", "lmrob", "ltsReg"])
    means = table.groupby(np.array([str(parameters[3]) for parameters in grid]), sort=False).mean()
    means.loc["all"] = table.mean()
    records = means.rename_axis("offset").reset_index().to_dict("records")
    print_table(f"Breakdowns in {len(cases)} data sets, %", records)
