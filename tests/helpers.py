"""Reference values, and a NumPy reference implementation of every objective."""

import json
import os
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metareg import datasets
from metareg.problems import BY_NAME, SubsetProblem
from metareg.regression.methods import METHODS

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("METAREG_SHARED", ROOT.parent / "shared"))
REFERENCE = json.loads((ROOT / "tests/reference/objectives.json").read_text())
LTS_BEST = list(pd.read_csv(ROOT / "tests/reference/lts_best_known.csv").itertuples(index=False))
LINEAR_METHODS = [name for name in METHODS if name != "trimmed-likelihood"]
PAPER_PROBLEMS = ["lts", "altscm", "mltscm", "aic", "bic", "icomp"]
OTHER_PROBLEMS = "mcd", "pareto-lts", "trimmed-likelihood", "indicator-saturation"
REGRESSION_PROBLEMS = [name for name in BY_NAME if name not in OTHER_PROBLEMS]


def get_shared_file(path):
    """Return the path of a test file that is not distributed, or skip the test if it is absent."""
    shared_path = SHARED / path
    if not shared_path.exists():
        pytest.skip(f"{path} is not distributed with the project")
    return shared_path


def run_command(*arguments, **options):
    command_line = [sys.executable, "-m", "metareg", *map(str, arguments)]
    return subprocess.run(
        command_line, capture_output=True, encoding="utf-8", timeout=300, **options
    )


def build_mask(rows, n):
    return np.isin(np.arange(1, n + 1), rows)


def build_reference_problem(case):
    settings = {name: case[name] for name in ("h", "mu", "max_outliers") if name in case}
    return BY_NAME[case["problem"]](*datasets.load(case["dataset"]), **settings)


def format_case_name(case):
    return f"{case['dataset']}-{case['problem']}"


def prepend_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def compute_reference_rss(X, y, mask, ridge=0.0):
    A, b = prepend_ones(X)[~mask], y[~mask]
    A = np.vstack([A, np.sqrt(ridge) * np.eye(A.shape[1])[1:]])
    b = np.append(b, np.zeros(X.shape[1]))
    return np.sum((b - A @ np.linalg.lstsq(A, b)[0]) ** 2)


def compute_reference_criterion(X, y, mask, criterion, kappa=3):
    n, q, m = len(y), X.shape[1] + 1, mask.sum()
    Z = np.column_stack([prepend_ones(X), np.eye(n)[:, mask]])
    rss, k = np.sum((y - Z @ np.linalg.lstsq(Z, y)[0]) ** 2), q + m
    s2 = rss / (n - k)
    base = n * np.log(2 * np.pi * s2) + n + kappa * m * np.log(n)
    if criterion == "bic":
        return np.log(rss / (n - q)) + (q + kappa * m) * np.log(n) / n
    if criterion == "aic":
        return base + 2 * k
    covariance, w = s2 * np.linalg.inv(Z.T @ Z), 2 * s2**2 / n
    return (
        base
        + k * np.log((covariance.trace() + w) / k)
        - np.linalg.slogdet(covariance)[1]
        - np.log(w)
    )


def compute_reference_objective(name, problem, mask):
    X, y = problem.X, problem.y
    if name.startswith("joint-"):
        return compute_reference_criterion(X[:, mask[len(y) :]], y, mask[: len(y)], name[6:])
    if name in ("aic", "bic", "icomp"):
        return compute_reference_criterion(X, y, mask, name)
    if name == "sparse-lts":
        from sklearn.linear_model import Lasso

        fit = Lasso(problem.lam / 2, tol=1e-13, max_iter=10**6).fit(X[~mask], y[~mask])
        rss = np.sum((y - fit.predict(X))[~mask] ** 2)
        return rss + problem.h * problem.lam * np.abs(fit.coef_).sum()
    rss, G = (
        compute_reference_rss(X, y, mask, problem.ridge),
        prepend_ones(X)[~mask].T @ prepend_ones(X)[~mask],
    )
    if name == "altscm":
        norms = np.linalg.norm(G, problem.norm, axis=0)
        return rss + problem.mu * norms.max() / norms.min()
    return rss + (problem.mu * np.linalg.cond(G) if name == "mltscm" else 0)


def compute_exhaustive_minimum(problem):
    (_, low, high), rows = problem.limits[0], range(1, problem.n + 1)
    masks = [
        build_mask(excluded_rows, problem.n)
        for m in range(low, high + 1)
        for excluded_rows in combinations(rows, m)
    ]
    return problem.objective(masks).min()


class WorstResidual(SubsetProblem):
    """A user's problem: least quantile of squares, in NumPy."""

    def score(self, mask):
        return np.abs(self.y - self.design @ self.coefficients(mask))[~mask].max()


def make_example_data(seed=1, n=100):
    return datasets.contaminated(n, 3, 0.1, "vertical", 15, seed=seed)[:3]
