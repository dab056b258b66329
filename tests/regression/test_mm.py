"""The MM estimate, against a NumPy reference and against lmrob."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import get_shared_file, make_example_data, prepend_ones
from scipy.optimize import brentq

from metareg import datasets, fit


def compute_rho(u):
    return 1 - np.maximum(0, 1 - u**2) ** 3


def compute_s_scale(residuals, q):
    total = (len(residuals) - q) / 2
    return brentq(lambda s: compute_rho(residuals / (1.54764 * s)).sum() - total, 1e-9, 1e6)


def run_irls(A, y, beta, compute_cutoff, step_count):
    for _ in range(step_count):
        residuals = y - A @ beta
        roots = np.maximum(0, 1 - (residuals / compute_cutoff(residuals)) ** 2)
        beta = np.linalg.lstsq(A * roots[:, None], y * roots)[0]
    return beta


def fit_reference_mm(A, y):
    """Fast-S from elemental starts, and then the M-step."""
    rng, (n, q) = np.random.default_rng(0), A.shape

    def refine_start(beta, step_count):
        beta = run_irls(A, y, beta, lambda r: 1.54764 * compute_s_scale(r, q), step_count)
        return compute_s_scale(y - A @ beta, q), tuple(beta)

    subsets = (rng.choice(n, q, replace=False) for _ in range(40))
    starts = sorted(refine_start(np.linalg.lstsq(A[rows], y[rows])[0], 3) for rows in subsets)
    scale, beta = min(refine_start(beta, 100) for _, beta in starts[:3])
    return run_irls(A, y, beta, lambda _: 4.685061 * scale, 100), scale


@pytest.mark.parametrize("weighted", [False, True])
def test_mm_matches_numpy_reference(weighted):
    X, y, true_outliers = make_example_data()
    precisions = np.random.default_rng(0).uniform(2, 8, 100) if weighted else np.ones(100)
    roots = np.sqrt(precisions)
    beta, scale = fit_reference_mm(prepend_ones(X) * roots[:, None], y * roots)
    result = fit(X, y, "mm", weights=precisions if weighted else None)
    assert [*result.coefficients, result.scale] == pytest.approx([*beta, scale], rel=1e-6)
    t = (y - prepend_ones(X) @ beta) * roots / scale
    weights = np.maximum(0, 1 - (t / 4.685061) ** 2) ** 2
    assert result.rows.weight.to_numpy() == pytest.approx(weights * precisions, abs=1e-5)
    assert np.array_equal(result.outlier_mask, true_outliers)
    assert np.array_equal(result.suspect_mask, (np.abs(t) > 3) & ~true_outliers)


def test_mm_matches_lmrob():
    errors = []
    for name, reference in json.loads(get_shared_file("reference/lmrob.json").read_text()).items():
        table = pd.read_csv(get_shared_file(f"data/real/{name}.csv"))
        result = fit(table.iloc[:, :-1], table.iloc[:, -1], "mm")
        standardised_differences = (
            np.abs(result.coefficients - reference["coefficients"]) / reference["std_errors"]
        )
        assert standardised_differences.max() < 0.01, name
        assert result.scale == pytest.approx(reference["scale"], rel=1e-4), name
        errors += list(result.bse / reference["std_errors"])
    assert np.quantile(errors, [0.1, 0.9]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("options", [{}, {"cov": "classical"}, {"cov": "hac"}, {"cluster": 2}])
def test_standard_errors_match_95_percent_efficiency(options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 1)), rng.normal(size=20_000)
    options = {"cluster": np.arange(20_000) // 2} if "cluster" in options else options
    errors = fit(X, y, "mm", **options).bse.to_numpy()
    assert errors == pytest.approx((0.95 * 20_000) ** -0.5, rel=0.05)


@pytest.mark.parametrize(("n", "p"), [(60, 2), (300, 12), (3000, 4)])
def test_mm_is_robust_to_bad_leverage(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    y, true_outliers = X.sum(axis=1) + rng.normal(0, 0.1, n), np.arange(n) < 0.3 * n
    X[true_outliers, 0] += 10
    assert np.array_equal(fit(X, y, "mm").outlier_mask, true_outliers)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_exact_fit_is_detected(unit):
    X = np.random.default_rng(0).normal(size=(30, 2))
    y = 1 + X @ [2, 3] + np.where(np.arange(30) < 12, np.arange(1, 31), 0)
    result = fit(X, y * unit, "mm")
    assert (result.exact, result.scale, result.outliers.tolist()) == (True, 0, list(range(12)))
    assert result.coefficients / unit == pytest.approx([1, 2, 3])
    assert not fit(X, y * unit, "mm", keep=[0]).exact


@pytest.mark.parametrize("seed", range(10))
def test_every_factor_level_retains_a_weighted_row(seed):
    rng = np.random.default_rng(seed)
    levels = np.repeat(list("abcdef"), [30, 20, 3, 2, 2, 1])
    frame = pd.DataFrame({"x": rng.normal(size=58), "g": levels})
    frame["y"] = frame.x + 40 * pd.factorize(levels)[0] + rng.normal(size=58)
    frame.loc[[0, 50, 53, 55], "y"] += 25
    result = fit(frame, "y", "mm", seed)
    assert 0 in result.outliers
    assert result.rows.weight.groupby(levels).max().min() > 0.5
    assert result.bse.between(0.02, 5).all()


def make_unbalanced_levels(seed):
    rng = np.random.default_rng(seed)
    levels = rng.choice(15, 200, p=rng.dirichlet(np.ones(15)))
    X = np.column_stack([rng.normal(size=200), pd.get_dummies(levels, drop_first=True)])
    return X, X[:, 0] + 10 * levels + rng.normal(size=200) * np.where(np.arange(200) < 40, 30, 1)


def test_s_scale_with_small_levels_is_at_most_that_of_lmrob():
    lmrob_scales = np.array(
        [1.21014, 1.54534, 1.39813, 1.29357, 1.37124, 1.36552, 1.34921, 1.21612, 1.31464, 1.46007]
    )
    scales = np.array([fit(*make_unbalanced_levels(seed), "mm").scale for seed in range(10)])
    assert (scales < 1.0001 * lmrob_scales).all()


def test_row_in_keep_has_full_weight():
    X, y, true_outliers = make_example_data()
    row = np.flatnonzero(true_outliers)[0]
    result = fit(X, y, "mm", keep=[row])
    expected = np.maximum(0, 1 - (result.resid.to_numpy() / (4.685061 * result.scale)) ** 2) ** 2
    expected[row] = 1
    assert result.rows.weight.to_numpy() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("options", [{"optimizer": "fast-lts"}, {"evals": 1}, {"seconds": 0}])
def test_search_takes_an_optimizer_and_a_budget(options):
    X, y = datasets.load("delivery")
    assert fit(X, y, "mm", **options).scale == pytest.approx(fit(X, y, "mm").scale, rel=0.1)
