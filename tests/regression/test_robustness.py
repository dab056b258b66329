"""The default fit keeps its breakdown point, is stable, and reports every row that it excludes."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import prepend_ones

from metareg import datasets, fit
from metareg.regression.classification.priors import compute_gap_priors
from metareg.regression.row_table import PLAUSIBLE_HINT

CONTAMINATIONS = "shift", "scatter", "cluster", "point", "plane", "predictor", "curve", "log-linear"


def make_regression(n, p, rng):
    X = rng.normal(size=(n, p))
    return X, X.sum(axis=1) + rng.normal(size=n)


def contaminate(kind, X, y, count, distance, rng):
    """Replace `count` rows in place by outliers at about this `distance`."""
    direction = rng.normal(size=X.shape[1])
    direction /= np.linalg.norm(direction)
    rows = np.argsort(X @ direction)[-count:] if kind == "curve" else np.arange(count)
    match kind:
        case "shift":
            y[rows] += distance
        case "scatter":
            y[rows] = distance * rng.normal(size=count) * 10 ** rng.uniform(0, 2, count)
        case "cluster":
            X[rows], y[rows] = 0.3 * X[rows] + 5 * direction, rng.normal(distance, 0.3, count)
        case "point":
            X[rows], y[rows] = 10 * direction, distance
        case "plane":
            y[rows] = distance * (X[rows] @ direction + 3)
        case "predictor":
            X[rows, 0] += distance
        case "curve":
            y[rows] += distance * np.exp(X[rows] @ direction)
        case "log-linear":
            X[rows], y[rows] = np.abs(X[rows]) * distance**0.5, distance * rng.lognormal(size=count)


@pytest.mark.parametrize("kind", CONTAMINATIONS)
@pytest.mark.parametrize(("n", "p"), [(25, 2), (60, 4), (180, 8), (2500, 3)])
def test_fit_withstands_the_stated_outlier_count(n, p, kind):
    rng = np.random.default_rng([n, CONTAMINATIONS.index(kind)])
    summary = " ".join(fit(*make_regression(n, p, rng)).summary().split())
    count = int(re.search(r"withstands ([\d,]+) outliers", summary)[1].replace(",", ""))
    assert count >= n // 4
    for distance in 1e3, 1e5, 1e8:
        X, y = make_regression(n, p, rng)
        contaminate(kind, X, y, count, distance, rng)
        assert fit(X, y).coefficients[1:] == pytest.approx(1, abs=8 / n**0.5), distance


@pytest.mark.parametrize("fraction", [0.1, 0.2])
def test_shift_in_one_of_many_predictors_is_not_absorbed_by_a_curve(fraction):
    for seed in range(100, 106):
        X, y = make_regression(300, 25, np.random.default_rng(seed))
        outliers = np.arange(300) < fraction * 300
        X[outliers, 7] -= 10
        assert np.mean(fit(X, y).outlier_mask == outliers) > 0.99


def test_gap_prior_is_one_for_a_continuous_tail_and_small_beyond_a_gap():
    t = np.linspace(0.005, 1, 200) ** -0.5  # Quantiles of a Pareto distribution
    assert compute_gap_priors(t) == pytest.approx(1)
    t = np.append(np.linspace(-2, 2, 80), np.full(20, -50))
    expected = (50 / 2.5) ** -1.25 * np.exp(4 / 20)
    assert compute_gap_priors(t) == pytest.approx([1] * 80 + [expected] * 20)


@pytest.mark.parametrize(
    ("n", "p", "levels"), [(40, 3, 1), (60, 80, 1), (400, 2, 50), (4000, 3, 3)]
)
def test_result_depends_on_neither_row_order_nor_seed(n, p, levels):
    rng = np.random.default_rng(n)
    table = pd.DataFrame(rng.lognormal(size=(n, p))).add_prefix("x")
    table["y"] = (table.x0**1.5 + table.x1 * rng.standard_t(2, n)).round()  # With many ties
    table["weight"], table["group"] = rng.integers(1, 4, n), pd.Categorical(np.arange(n) % levels)
    expected = fit(table, "y", weights="weight", keep=[3])
    for seed in 1, 2:
        shuffled = table.sample(frac=1, random_state=seed)
        result = fit(shuffled, "y", seed=seed, weights="weight", keep=[3])
        pd.testing.assert_frame_equal(result.table, expected.table, rtol=1e-6)
        columns = ["status", "residual", "t", "weight"]
        pd.testing.assert_frame_equal(result.rows[columns].sort_index(), expected.rows[columns])
        assert np.array_equal(result.raw.mask, expected.raw.mask[shuffled.index])


@pytest.mark.parametrize("unit", [1e-70, 1e45])
def test_outliers_do_not_depend_on_an_extreme_unit(unit):
    for seed in range(5):
        x, noise = np.random.default_rng(seed).normal(size=(2, 150))
        X = np.column_stack([x, np.sin(np.arange(150))])
        y = 2 * x + x**2 + np.exp(x) * noise + 40 * (np.arange(150) < 6)
        assert fit(X, y * unit).coefficients / unit == pytest.approx(fit(X, y).coefficients)


def test_scale_does_not_collapse_with_few_rows_per_coefficient():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(130, 60)).cumsum(axis=1)  # Collinear, like spectra
        result = fit(X, X[:, 30] + rng.standard_t(5, 130))
        assert result.scale > 0.7 and len(result.outliers) <= 6


@pytest.mark.parametrize("method", ["auto", "lts", "mm", "altscm"])
def test_outliers_are_the_rows_with_under_one_percent_of_their_weight(method):
    rng = np.random.default_rng(0)
    x, precisions = rng.normal(size=1200), rng.uniform(1, 9, 1200)
    result = fit(x, x + rng.standard_t(1.5, 1200) / precisions**0.5, method, weights=precisions)
    assert np.array_equal(result.rows.weight < 0.01 * precisions, result.outlier_mask)
    assert (PLAUSIBLE_HINT in set(result.rows.hint)) == (method != "mm")


def test_rows_on_a_floor_keep_their_weight_unless_a_predictor_is_in_error():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    y = np.maximum(0, 8 + 10 * X[:, 0] + 0.2 * rng.normal(size=500))
    assert len(fit(X, y).outliers) <= 5
    X[row := y.argmin(), 0] = 60
    assert row in fit(X, y).outliers


@pytest.mark.parametrize(
    ("name", "row_numbers"),
    [
        ("stackloss", [1, 3, 4, 21]),
        ("salinity", [16]),
        ("aircraft", [22]),
        ("delivery", [9]),
        ("pension", [18]),
    ],
)
def test_published_outliers_are_flagged(name, row_numbers):
    assert (fit(*datasets.load(name)).outliers + 1).tolist() == row_numbers


def test_scale_and_standard_errors_lie_near_those_with_and_without_a_suspect():
    suspect_count = 0
    for residual in np.arange(3, 8, 0.25):
        X, y = make_regression(40, 2, np.random.default_rng(1))
        X[0], y[0] = [3, 0], 3 + residual
        result = fit(X, y)
        suspect_count += result.suspect_mask[0]
        bounds = [fit(X[first:], y[first:], "ols", cov="robust") for first in (0, 1)]
        assert (result.bse < 1.15 * np.maximum(bounds[0].bse, bounds[1].bse)).all()
        assert 0.9 * bounds[1].scale < result.scale < 1.05 * bounds[0].scale
    assert suspect_count >= 2


def test_small_normal_samples_keep_the_efficiency_of_least_squares():
    errors, variances = np.zeros(2), []
    for seed in range(1000):
        X, y = make_regression(20, 3, np.random.default_rng([seed, 7]))
        result = fit(X, y)
        estimates = np.linalg.lstsq(prepend_ones(X), y)[0], result.coefficients
        errors += np.sum((np.array(estimates) - [0, 1, 1, 1]) ** 2, axis=1)
        variances.append(result.scale**2)
    assert errors[0] / errors[1] > 0.93  # Its Monte Carlo standard error is 0.01.
    assert np.mean(variances) == pytest.approx(1, abs=0.05)


def test_floor_that_leaves_too_few_other_rows_excludes_no_majority():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y = np.append(np.zeros(3), rng.uniform(0.2, 3, 5))
        assert len(fit(rng.normal(size=(8, 5)), y).outliers) < 4
