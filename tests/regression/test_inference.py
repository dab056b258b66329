import json

import numpy as np
import pytest
from helpers import get_shared_file, make_example_data, prepend_ones
from scipy import stats

from metareg import datasets, fit


def test_classical_inference_is_weighted_least_squares():
    X, y, true_outliers, _ = datasets.contaminated(80, 3, 0.1, "vertical", 20)
    result = fit(X, y, cov="classical")
    weights = result.rows.weight.to_numpy()
    assert np.array_equal(weights == 0, true_outliers)
    assert 0 < weights[~true_outliers].min() < weights.max() == 1
    A, b = prepend_ones(X) * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    beta, (rss,), *_ = np.linalg.lstsq(A, b)
    covariance, t = rss / 68 * np.linalg.inv(A.T @ A), stats.t.ppf(0.975, 68)
    errors = np.sqrt(covariance.diagonal())
    assert result.params.to_numpy() == pytest.approx(beta)
    assert result.bse.to_numpy() == pytest.approx(errors)
    excess = np.sqrt(1 - np.sqrt(weights))  # Each weight gives its z, and the derivative of w z.
    derivatives = weights - (1.5 + 4 * excess) * excess * (1 - excess**2)
    expected_rss = derivatives @ (1 - np.diag(A @ np.linalg.pinv(A)))
    assert result.scale == pytest.approx(np.sqrt(rss / expected_rss), rel=1e-3)
    assert result.conf_int().upper.to_numpy() == pytest.approx(beta + t * errors)
    assert result.pvalues.to_numpy() == pytest.approx(2 * stats.t.sf(abs(beta / errors), 68))
    correlations = np.corrcoef(X[~true_outliers].T)
    assert result.vif.to_numpy() == pytest.approx(np.linalg.inv(correlations).diagonal())
    assert result.condition_number == pytest.approx(np.linalg.cond(correlations))
    new_design = prepend_ones(X[true_outliers])
    prediction_scale = np.sqrt(
        np.sum(new_design @ covariance * new_design, axis=1) + result.scale**2
    )
    assert result.predict(X[true_outliers], "prediction").upper.to_numpy() == pytest.approx(
        new_design @ beta + t * prediction_scale
    )
    A, b = prepend_ones(X)[~true_outliers], y[~true_outliers]
    beta, (rss,), *_ = np.linalg.lstsq(A, b)
    prediction_scale = np.sqrt(
        rss / 68 * (1 + np.sum(new_design @ np.linalg.inv(A.T @ A) * new_design, axis=1))
    )
    deleted_residuals = (y[true_outliers] - new_design @ beta) / prediction_scale
    assert result.rows.t[true_outliers].to_numpy() == pytest.approx(deleted_residuals, rel=0.01)


def test_robust_errors_of_least_squares_are_hc3():
    X, y, *_ = datasets.heavy_tailed(60, 3)
    A = prepend_ones(X)
    pseudoinverse = np.linalg.pinv(A)
    deleted_residuals = (y - A @ pseudoinverse @ y) / (1 - np.diag(A @ pseudoinverse))
    expected = np.linalg.norm(pseudoinverse * deleted_residuals, axis=1)
    assert fit(X, y, "ols", cov="robust").bse.to_numpy() == pytest.approx(expected)


def test_default_intervals_cover_under_heteroscedasticity():
    covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(0, 0.6, 120)
        y = 2 * x + x * rng.normal(size=120)
        bounds = [fit(x, y, cov=cov).conf_int().iloc[1] for cov in ("robust", "classical")]
        covered.append([each.lower < 2 < each.upper for each in bounds])
    robust, classical = np.mean(covered, axis=0)
    assert classical < 0.8 < 0.9 < robust


def test_slope_varies_smoothly_with_one_response():
    X, y, *_ = datasets.contaminated(40, 1, share=0)
    X[0], slopes = 4, []
    for shift in np.linspace(0, 12, 121):
        y[0] = 5 + shift
        slopes.append(fit(X, y, noise="normal").coefficients[1])
    error = fit(X, y).bse.iloc[1]
    assert np.abs(np.diff(slopes)).max() < 0.25 * error
    assert np.ptp(slopes) < 2 * error


NIST = {"Filip": 5, "Wampler4": 5, "Wampler5": 5} | dict.fromkeys(
    ["Longley", "NoInt1", "NoInt2", "Norris", "Pontius", "Wampler1", "Wampler2", "Wampler3"], 8
)


@pytest.mark.parametrize(("name", "digits"), NIST.items())
def test_ols_matches_nist_certified_values(name, digits):
    certified = json.loads(get_shared_file("reference/nist_certified.json").read_text())[name]
    table = np.loadtxt(get_shared_file(f"data/nist/{name}.csv"), delimiter=",", skiprows=1)
    X = table[:, :-1]
    if certified.get("polynomial_degree"):
        X = X ** np.arange(1, certified["polynomial_degree"] + 1)
    result = fit(X, table[:, -1], "ols", fit_intercept=certified["intercept"])
    assert result.coefficients == pytest.approx(certified["coefficients"], rel=10.0**-digits, abs=0)
    if all(certified["standard_errors"]):
        assert result.bse.tolist() == pytest.approx(
            certified["standard_errors"], rel=10.0**-digits, abs=0
        )


def test_h_equal_to_n_gives_least_squares():
    X, y, _ = make_example_data()
    assert fit(X, y, h=100).coefficients == pytest.approx(np.linalg.lstsq(prepend_ones(X), y)[0])


@pytest.mark.parametrize("intercept", [True, False])
def test_r_squared_and_confidence_bands_at_any_level(intercept):
    X, y, _ = make_example_data()
    A, result = prepend_ones(X) if intercept else X, fit(X, y, "ols", fit_intercept=intercept)
    beta, (rss,), *_ = np.linalg.lstsq(A, y)
    total, df = len(y) * y.var() if intercept else y @ y, len(y) - len(beta)
    assert result.rsquared == pytest.approx(1 - rss / total)
    leverage = np.diag(A @ np.linalg.pinv(A))
    upper = A @ beta + stats.t.ppf(0.9, df) * np.sqrt(leverage * rss / df)
    assert result.predict(X, "confidence", level=0.8).upper.to_numpy() == pytest.approx(upper)


def test_row_p_value_equals_that_of_its_dummy():
    X, y, _ = make_example_data()
    A = np.column_stack([prepend_ones(X), np.arange(100) == 7])
    beta, (rss,), *_ = np.linalg.lstsq(A, y)
    t = beta[-1] / np.sqrt(rss / 95 * np.linalg.inv(A.T @ A)[-1, -1])
    assert fit(X, y, "ols").rows.p_value[7] == pytest.approx(2 * stats.t.sf(abs(t), 95))
