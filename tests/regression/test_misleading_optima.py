"""Tables on which the optimal trimmed fit misclassifies rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_example_data, prepend_ones

from metareg import datasets, fit


def test_sentinel_in_long_sparse_column_is_flagged():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    X[:, 2] = 0
    X[1::1000, 2] = rng.uniform(1, 5, 20)  # An evenly spaced sample contains none of these.
    y = X.sum(axis=1) + rng.normal(size=20_000)
    X[7, 2] = -999_999
    result = fit(X, y)
    assert result.outliers.tolist() == [7]
    assert result.coefficients[3] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("method", ["auto", "lts", "altscm", "mltscm", "sparse-lts"])
@pytest.mark.parametrize(("column", "value"), [(3, 1e15), (0, -999_999), (1, 1e15)])
def test_single_extreme_value_is_flagged(method, column, value):
    X, y, true_outliers = make_example_data()
    table, row = np.column_stack([X, y]), true_outliers.argmin()
    table[row, column], true_outliers[row] = value, True
    result = fit(table[:, :3], table[:, 3], method)
    assert np.array_equal(result.outlier_mask, true_outliers)
    assert result.coefficients == pytest.approx(1, abs=0.4)


def test_outliers_are_found_with_many_small_levels():
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(25), [2] * 10 + [12] * 15)
    x, effects = rng.normal(size=200), 10 * rng.normal(size=25)
    y = x + effects[level] + rng.normal(size=200) + 25 * np.isin(np.arange(200), [30, 90, 150])
    result = fit("y ~ x + C(level)", data=pd.DataFrame({"x": x, "level": level, "y": y}))
    assert result.outliers.tolist() == [30, 90, 150]
    assert np.isfinite(result.bse).all()
    assert np.isfinite(result.leverage.distance).all()


def test_exact_fit_is_detected():
    X, y, _ = make_example_data()
    y[:55] = prepend_ones(X)[:55] @ [1, 2, 3, 4]
    result = fit(X, y)
    assert result.coefficients == pytest.approx([1, 2, 3, 4])
    assert (result.scale, result.outliers.tolist()) == (0, list(range(55, 100)))
    assert result.summary().startswith("Exact fit")
    assert len(result.plot().axes) == 4


def test_ties_in_the_response_flag_nothing():
    flagged = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 2))
        flagged += fit(X, np.round(0.2 * X[:, 0] + 0.95 * rng.normal(size=200))).outlier_mask.sum()
    assert flagged <= 3


@pytest.mark.parametrize("seed", range(5))
def test_minimal_majority_on_hyperplane_is_exact_fit(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(41, 3))
    y = prepend_ones(X) @ [1, 2, 3, 4]
    y[22:] += rng.normal(size=19)  # Fewer than h rows remain on the hyperplane.
    result = fit(X, y)
    assert (result.exact, result.outliers.tolist()) == (True, list(range(22, 41)))
    assert result.coefficients == pytest.approx([1, 2, 3, 4])


@pytest.mark.parametrize("seed", range(5))
def test_sentinel_does_not_attenuate_small_slope(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 3))
    y = X @ [0.3, 1, 1] + rng.normal(size=60)
    X[4, 0] = -9999  # A slope of zero would fit this row, and the others nearly as well.
    assert fit(X, y).outliers.tolist() == [4]


def test_small_clean_samples_rarely_have_multiple_false_positives():
    """With few rows for each coefficient, some subset has a very small RSS by chance."""
    tables = [
        datasets.contaminated(n, n // 3, share=0, seed=seed)
        for n in (27, 30)
        for seed in range(300)
    ]
    assert np.mean([fit(X, y).outlier_mask.sum() > 1 for X, y, *_ in tables]) <= 0.05


def test_tight_bad_leverage_cluster_is_flagged():
    failed_seeds = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, 3))
        y = X.sum(axis=1) + rng.normal(size=60)
        X[:12], y[:12] = rng.normal([10, 0, 0], 0.3, (12, 3)), rng.normal(-10, 0.3, 12)
        if not fit(X, y).outlier_mask[:12].all():
            failed_seeds.append(seed)
    assert failed_seeds == []


@pytest.mark.parametrize(("level_size", "outlier_count"), [(3, 1), (5, 2)])
def test_minority_of_small_level_is_flagged(level_size, outlier_count):
    """Trimming can keep a level's outliers and exclude its inliers at almost the same objective."""
    level = np.repeat(np.arange(7), [level_size] * 4 + [30] * 3)
    true_outliers = (level < 4) & (np.arange(len(level)) % level_size < outlier_count)
    for seed in range(12):
        x, noise = np.random.default_rng(seed).normal(size=(2, len(level)))
        table = pd.DataFrame({"x": x, "level": pd.Categorical(level)})
        flagged = fit(table, x + noise + 20 * true_outliers).outlier_mask
        assert np.array_equal(flagged[level < 4], true_outliers[level < 4]), seed
