"""Cellwise error attribution, on tables with known erroneous cells."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metareg
from metareg.regression.diagnostics.attribution import attribute_errors
from metareg.regression.diagnostics.joint import DEGREES_OF_FREEDOM, JointModel
from metareg.support.arrays import add_intercept
from metareg.tables.data import prepare_data


def make_body_measurements(n=200, seed=0):
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 9, n)
    table = pd.DataFrame({"height": height, "waist": 0.5 * height + rng.normal(0, 5, n)})
    table["sex"] = rng.choice(["f", "m"], n)
    table["weight"] = 0.4 * height + 0.6 * table.waist + 5 * (table.sex == "m") - 50
    return table.assign(weight=table.weight + rng.normal(0, 2, n))


def mask_first_rows(outlier_count, n):
    return np.arange(n) < outlier_count


def fit_inliers(data, outliers):
    design = add_intercept(data.X, data.fit_intercept)
    coefficients = np.linalg.lstsq(design[~outliers], data.y[~outliers])[0]
    return coefficients, design @ coefficients


def attribute_first_rows(outlier_count, data):
    """Return the first `outlier_count` rows' attributions and their predictions from the rest."""
    outliers = mask_first_rows(outlier_count, len(data.y))
    coefficients, fitted = fit_inliers(data, outliers)
    return attribute_errors(data, outliers, coefficients), fitted[:outlier_count]


@pytest.mark.parametrize("column", ["height", "waist", "weight"])
def test_decimal_shifts_and_sentinels_are_identified(column):
    table = make_body_measurements()
    true_values = table[column][:8].to_numpy().copy()
    table.loc[:7, column] = [*(true_values[:4] * [10, 0.1, 100, 0.001]), 9999, -999, 0, 999]
    attributions, _ = attribute_first_rows(8, prepare_data(table, "weight"))
    assert list(attributions) == ["column", "expected", "hint"]
    assert set(attributions.column) == {column}
    assert attributions.expected.to_numpy() == pytest.approx(true_values, rel=0.12)
    assert list(attributions.hint) == [
        "decimal point: 10 times too large",
        "decimal point: 10 times too small",
        "decimal point: 100 times too large",
        "decimal point: 1000 times too small",
        *["code for missing"] * 4,
    ]


def test_in_range_error_is_attributed_from_other_cells():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(200, 1)) + 0.05 * rng.normal(size=(200, 4))
    table[:4] = 1 - 2 * np.eye(4)
    attributions, _ = attribute_first_rows(4, prepare_data(table[:, :3], table[:, 3]))
    assert list(attributions.column) == ["x1", "x2", "x3", "y"]
    assert attributions.expected.to_numpy() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("noise", [0, 1])
def test_expected_value_of_vertical_outlier_is_fitted_value(noise, fit_intercept):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 3))
    y = X.sum(axis=1) + noise * rng.normal(size=200) + 15 * mask_first_rows(20, 200)
    attributions, fitted = attribute_first_rows(20, prepare_data(X, y, fit_intercept))
    assert set(attributions.column) == {"y"}
    assert attributions.expected.to_numpy() == pytest.approx(fitted)
    assert np.count_nonzero(attributions.hint) <= 1


def test_expected_values_follow_a_power_law():
    rng = np.random.default_rng(2)
    x = np.exp(rng.normal(0, 0.6, 200))
    true_values = x**3 * np.exp(rng.normal(0, 0.03, 200))
    x[:3], true_values[:3] = [0.7, 1, 2], [0.343, 1, 8]
    attributions, _ = attribute_first_rows(
        3, prepare_data(x, true_values * np.where(mask_first_rows(3, 200), 1000, 1))
    )
    assert set(attributions.column) == {"y"}
    assert attributions.expected.to_numpy() == pytest.approx(true_values[:3], rel=0.25)


@pytest.mark.parametrize(
    "terms", ["height + I(height**2) + waist", "height * waist + sex", "waist + height * sex"]
)
def test_error_is_attributed_to_variable_not_derived_terms(terms):
    table = make_body_measurements()
    true_values = table.height[:2].to_numpy().copy()
    table.loc[:1, "height"] *= [10, 0.1]
    table.loc[2, "weight"] *= 10
    attributions, _ = attribute_first_rows(
        3, metareg.fit(f"weight ~ {terms}", data=table, method="ols").data
    )
    assert list(attributions.column) == ["height", "height", "weight"]
    assert attributions.expected[:2].to_numpy() == pytest.approx(true_values, rel=0.1)


def test_errors_in_several_predictors_are_not_attributed_to_response():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(200, 5))
    y = X.sum(axis=1) + rng.normal(size=200)
    X[:20] += 8
    attributions, _ = attribute_first_rows(20, prepare_data(X, y))
    assert "y" not in set(attributions.column)
    assert attributions.expected.abs().max() < 3


def test_zero_in_binary_response_is_not_a_sentinel():
    x = np.random.default_rng(4).normal(50, 5, 200)
    x[:2] = 500, 60
    y = 1.0 * (x > 50)
    y[1:3] = 0, 9
    attributions, _ = attribute_first_rows(3, prepare_data(x, y))
    assert list(attributions.column) == ["x1", "y", "y"]
    assert list(attributions.hint[1:]) == ["", "code for missing"]


def test_expected_response_is_level_mean_with_only_dummies():
    levels = np.arange(1200) % 300
    y = 100.0 + levels + np.random.default_rng(5).normal(size=1200)
    y[:3] *= 10
    attributions, _ = attribute_first_rows(3, prepare_data(np.eye(300)[levels, 1:], y))
    assert set(attributions.column) == {"y"}
    assert attributions.expected.to_numpy() == pytest.approx(y.reshape(4, 300)[1:, :3].mean(axis=0))
    assert set(attributions.hint) == {"decimal point: 10 times too large"}


def test_wide_data():
    rng = np.random.default_rng(6)
    X, coefficients = rng.normal(10, 1, (60, 5000)), np.zeros(5001)
    coefficients[[11, 4001]] = 1
    y = X @ coefficients[1:] + rng.normal(0, 0.3, 60)
    X[0, 4000], y[1] = 999, 10 * y[1]
    for slopes in (coefficients, coefficients + rng.normal(0, 1e-4, 5001)):
        assert list(
            attribute_errors(prepare_data(X, y), mask_first_rows(2, 60), slopes).column
        ) == [
            "x4001",
            "y",
        ]


@pytest.mark.parametrize("inlier_count", [0, 1, 2, 3, 5])
@pytest.mark.parametrize("slope", [0, 2])
def test_few_inliers(inlier_count, slope):
    x = np.array([2.5, 1, 4, 2, 3, 5])[: inlier_count + 1]
    y = slope * x + 1e3 * mask_first_rows(1, inlier_count + 1)
    attributions = attribute_errors(
        prepare_data(x, y), mask_first_rows(1, inlier_count + 1), np.array([0.0, slope])
    )
    assert list(attributions.column) == ["y"]
    assert attributions.expected[0] == pytest.approx(2.5 * slope)


def test_no_outliers():
    attributions, _ = attribute_first_rows(0, prepare_data(make_body_measurements(), "weight"))
    assert attributions.shape == (0, 3)


def test_attributions_are_in_row_order_and_scale_invariant():
    rng = np.random.default_rng(7)
    table = rng.normal(100, 5, (100_000, 3))
    table[:, 2] += table[:, 0] + table[:, 1]
    outliers, columns = rng.random(100_000) < 0.4, rng.integers(3, size=100_000)
    table[outliers, columns[outliers]] *= 10
    table *= [1e-40, 1, 1e40]
    data = prepare_data(table[:, :2], table[:, 2])
    attributions = attribute_errors(data, outliers, np.array([1e42, 1e80, 1e40]))
    assert list(attributions.index) == list(np.flatnonzero(outliers))
    assert list(attributions.column) == list(np.array(["x1", "x2", "y"])[columns[outliers]])


def test_conditionals_match_scipy_multivariate_t():
    table = make_body_measurements().drop(columns="sex").to_numpy()
    groups = np.ones((200, 1))
    model = JointModel(table, groups)
    scores = model.scaler.compute_scores(table)
    assert model.scaler.compute_values(scores) == pytest.approx(table)
    conditionals = model.compute_conditionals(scores, groups)
    joint = stats.multivariate_t(model.effects[0], model.covariance, DEGREES_OF_FREEDOM)
    for j in range(3):
        other_columns = np.delete(np.arange(3), j)
        marginal = stats.multivariate_t(
            joint.loc[other_columns], joint.shape[np.ix_(other_columns, other_columns)], joint.df
        )
        assert conditionals.log_others[:, j] == pytest.approx(
            marginal.logpdf(scores[:, other_columns])
        )
        cell = stats.t.logpdf(
            scores[:, j], conditionals.df, conditionals.centre[:, j], conditionals.scale[:, j]
        )
        assert cell + conditionals.log_others[:, j] == pytest.approx(joint.logpdf(scores))


def test_data_entry_error_in_inlier_does_not_change_attribution():
    table = make_body_measurements()
    true_values = table.waist[0]
    table.loc[[0, 100], "waist"] *= [10, 1000]
    clean = prepare_data(make_body_measurements(), "weight")
    coefficients, _ = fit_inliers(clean, mask_first_rows(1, 200))
    attribution = attribute_errors(
        prepare_data(table, "weight"), mask_first_rows(1, 200), coefficients
    ).loc[0]
    assert (attribution.column, attribution.hint) == ("waist", "decimal point: 10 times too large")
    assert attribution.expected == pytest.approx(true_values, rel=0.1)
