"""Classification of rows under non-Gaussian and heteroscedastic noise."""

import numpy as np
import pandas as pd
import pytest

from metareg import datasets, fit
from metareg.regression.row_table import PLAUSIBLE_HINT

# Each gives the responses for standard normal x and noise e.
RESPONSE_MODELS = {
    "heteroscedastic": lambda x, e: x + np.exp(x) * e,
    "skew": lambda x, e: x + np.exp(0.6 * e),
    "multiplicative": lambda x, e: np.exp(x + 0.3 * e),
    "nonlinear": lambda x, e: np.tanh(x) + 0.05 * e,
    "rating": lambda x, e: np.clip(np.round(3 + 0.2 * x + 0.35 * e), 1, 5),
    "count": lambda x, e: np.floor(np.exp(0.5 + 0.5 * x + 0.5 * e)),
    "floor": lambda x, e: np.maximum(x + e - 0.6, 0),
    "ceiling": lambda x, e: np.minimum(90 + 20 * x + 10 * e, 100).round(),
    "zero-inflated": lambda x, e: np.exp(3 + 0.5 * e) * (np.sin(50 * x) > 0.6),
    "binary": lambda x, e: 1.0 * (x + e > 1),
}


def generate_datasets(kind, dataset_count, n=300):
    for seed in range(dataset_count):
        x, e = np.random.default_rng([seed, n]).normal(size=(2, n))
        yield x, RESPONSE_MODELS[kind](x, e)


def find_implausible_outliers(result):
    """Mark the outliers, except those that the noise model allows but that get no weight."""
    return result.outlier_mask & (result.rows.hint != PLAUSIBLE_HINT).to_numpy()


@pytest.mark.parametrize("kind", RESPONSE_MODELS)
def test_inliers_are_not_flagged_under_any_noise(kind):
    fits = [fit(x, y) for x, y in generate_datasets(kind, 15)]
    assert np.mean([find_implausible_outliers(each).mean() for each in fits]) < 0.003
    assert np.mean([each.outlier_mask.mean() for each in fits]) < 0.006
    assert not any(each.exact for each in fits)


@pytest.mark.parametrize("kind", RESPONSE_MODELS)
def test_gross_errors_are_flagged_under_any_noise(kind):
    for x, y in generate_datasets(kind, 5):
        rows = np.abs(x).argsort()[:3]
        y[rows] = y.max() + np.array([30, 50, 200]) * np.ptp(y)
        assert fit(x, y).outlier_mask[rows].all()


@pytest.mark.parametrize(
    "kind", ["heteroscedastic", "skew", "multiplicative", "nonlinear", "floor"]
)
def test_prediction_intervals_cover_in_every_tertile(kind):
    x, y = next(generate_datasets(kind, 1, 6000))
    bands = [fit(*table).predict(x, "prediction") for table in generate_datasets(kind, 10)]
    covered = np.mean([(band.lower <= y) & (y <= band.upper) for band in bands], axis=0)
    assert all(tertile.mean() > 0.91 for tertile in np.array_split(covered[x.argsort()], 3))
    assert covered.mean() < 0.98
    assert all(band.eval("lower <= prediction <= upper").all() for band in bands)


@pytest.mark.parametrize("kind", ["heteroscedastic", "multiplicative", "count", "floor"])
def test_classification_is_location_and_scale_invariant(kind):
    for x, y in generate_datasets(kind, 3):
        y[:6] *= 10
        baseline, rescaled = fit(x, y), fit(1e3 * x - 273, 1.8 * y + 32)
        assert np.array_equal(baseline.outlier_mask, rescaled.outlier_mask)
        assert rescaled.coefficients[1] * 1e3 / 1.8 == pytest.approx(
            baseline.coefficients[1], rel=1e-4
        )


def test_outlier_in_low_variance_region_is_flagged():
    x = np.geomspace(1, 1000, 120)
    y = 2 * x * (1 + np.random.default_rng(0).normal(0, 0.03, 120))
    y[10] *= 2  # Far smaller than the noise at large x
    assert fit(x, y).outliers.tolist() == [10]
    assert len(fit(x, y, noise="normal").outliers) > 5


def test_high_variance_level_is_not_flagged():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=400), "site": np.resize(list("aaab"), 400)})
    y = table.x + rng.normal(size=400) * np.where(table.site == "b", 6, 1)
    assert not len(fit(table, y).outliers)


@pytest.mark.parametrize("method", ["lts", "altscm", "mltscm", "sparse-lts"])
def test_every_reweighted_method_shares_the_noise_model(method):
    x, y = next(generate_datasets("heteroscedastic", 1))
    assert len(fit(x, y, method).outliers) <= 1
    assert len(fit(x, y, method, noise="normal").outliers) > 10


def test_model_selected_on_sample_classifies_all_rows():
    x, y = next(generate_datasets("multiplicative", 1, 20_000))
    y[:200] *= 100
    flagged = find_implausible_outliers(fit(x, y))
    assert flagged[:200].all()
    assert flagged[200:].sum() < 20


def test_fit_is_efficient_on_gaussian_data():
    errors = []
    for seed in range(300):
        X, y, _, true_coefficients = datasets.contaminated(50, 3, share=0, seed=seed)
        errors.append(
            [np.sum((fit(X, y, m).coefficients - true_coefficients) ** 2) for m in ("ols", "auto")]
        )
    least_squares, default = np.mean(errors, axis=0)
    assert least_squares / default > 0.95


def test_suspects_have_absolute_t_above_two():
    suspect_t = [
        fit(*datasets.load(name)).rows.query("status == 'suspect'").t for name in datasets.names()
    ]
    assert pd.concat(suspect_t).abs().min() > 2


@pytest.mark.parametrize("sentinel_fraction", [0.01, 0.1, 0.25])
def test_sentinel_in_skewed_predictor_with_zero_slope_is_flagged(sentinel_fraction):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.gamma(2, 14, 300).round(), rng.normal(size=300)])
    y, has_sentinel = X[:, 1] + rng.normal(size=300), np.arange(300) < sentinel_fraction * 300
    X[has_sentinel, 0] = 999
    assert np.array_equal(fit(X, y).outlier_mask, has_sentinel)


@pytest.mark.parametrize("level_count", [2, 5])
def test_sentinel_in_discrete_predictor_is_flagged(level_count):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(level_count, size=100), rng.normal(size=100)])
    y = X.sum(axis=1) + rng.normal(size=100)
    X[:2, 0] = 999
    assert fit(X, y).outliers.tolist() == [0, 1]


def test_good_leverage_points_are_not_flagged():
    rng = np.random.default_rng(0)
    dose = np.repeat([0, 1, 10, 1000.0], 10)
    assert not len(fit(dose, 0.003 * dose + rng.normal(size=40)).outliers)
    X = rng.normal(size=(100, 2))
    X[0, 0] = 300
    assert not len(fit(X, X @ [0.02, 1] + rng.normal(0, 0.05, 100)).outliers)


def test_paired_design_matches_paired_t_test():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"after": np.tile([0, 1], 30), "subject": np.repeat(np.arange(30), 2)})
    table["y"] = 10 * rng.normal(size=30)[table.subject] + table.after + rng.normal(0, 0.5, 60)
    result, changes = fit("y ~ after + C(subject)", data=table), table.y.diff()[1::2]
    assert (result.method, len(result.outliers)) == ("lts", 0)
    assert result.params["after"] == pytest.approx(changes.mean(), abs=0.3 * changes.sem())
    assert result.bse["after"] == pytest.approx(changes.sem(), rel=0.2)
