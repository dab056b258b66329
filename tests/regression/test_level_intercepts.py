"""The other levels of a factor identify the inliers of a level that is mostly outliers."""

import numpy as np
import pandas as pd
import pytest

from metareg import fit
from metareg.kernels.within import WithinBasis
from metareg.problems.within_lts import fit_central_slopes
from metareg.regression.classification.level_intercepts import subtract_level_intercepts

LEVEL_SIZE = 5
CODES = np.arange(60).repeat(LEVEL_SIZE)


def mark_outliers(rng):
    """Mark 28% of the rows, with a majority in 12 levels."""
    counts = np.repeat([3, 2, 1, 0], [12, 14, 20, 14])
    return np.arange(len(CODES)) % LEVEL_SIZE < rng.permutation(counts)[CODES]


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_sign_of_other_levels_errors_identifies_inliers(sign, is_weighted):
    rng = np.random.default_rng(0)
    outliers, roots = mark_outliers(rng), rng.uniform(0.9, 1.2, len(CODES)) if is_weighted else 1.0
    errors = rng.uniform(-1.5, 1.5, len(CODES)) + sign * 20 * outliers
    z = subtract_level_intercepts(rng.normal(0, 100, 60)[CODES] + errors / roots, CODES, roots)
    assert np.array_equal(np.abs(z) > 5, outliers)


def test_distribution_of_intercepts_identifies_inliers():
    rng = np.random.default_rng(0)
    codes, outliers = np.arange(50).repeat(2), np.arange(100) % 10 == 0
    effects = rng.uniform(-1, 1, 100) + outliers * rng.choice([-30, 30], 100)
    assert np.array_equal(np.abs(subtract_level_intercepts(effects, codes, 1.0)) > 3, outliers)


def test_levels_without_outliers_are_centred_at_their_weighted_means():
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat([0, 2, 3, 7], [1, 2, 6, 40]))  # Some levels have no rows.
    effects, weights = 50 * codes + rng.uniform(-1, 1, 49), rng.uniform(0.5, 2, 49)
    means = [np.average(effects[codes == k], weights=weights[codes == k]) for k in codes]
    z = subtract_level_intercepts(effects, codes, np.sqrt(weights))
    assert z == pytest.approx((effects - means) * np.sqrt(weights))


@pytest.mark.parametrize("seed", range(3))
def test_central_slopes_resist_bad_leverage(seed):
    rng = np.random.default_rng(seed)
    X, outliers = rng.normal(size=(len(CODES), 2)), mark_outliers(rng)
    y = X @ [1, 2] + rng.normal(0, 5, 60)[CODES] + rng.normal(0, 0.1, len(CODES))
    X[outliers, 0] += 10
    basis = WithinBasis(X, y, CODES)
    assert basis.coefficients(fit_central_slopes(basis)) == pytest.approx([1, 2], abs=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_fit_flags_the_outlying_majority_of_a_level(seed):
    rng = np.random.default_rng(seed)
    x, outliers = rng.normal(size=len(CODES)), mark_outliers(rng)
    y = rng.normal(x + rng.normal(0, 10, 60)[CODES]) + outliers * rng.uniform(12, 18, len(CODES))
    flagged = fit(pd.DataFrame({"x": x, "level": pd.Categorical(CODES)}), y).outlier_mask
    assert np.mean(flagged != outliers) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_fit_flags_many_bad_leverage_points(seed):
    rng = np.random.default_rng(seed)
    X, outliers = rng.normal(size=(len(CODES), 3)), mark_outliers(rng)
    y = rng.normal(X.sum(axis=1) + rng.normal(0, 3, 60)[CODES])
    y += outliers * rng.uniform(6, 15, len(CODES))
    X[outliers, 0] -= 5
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(level=pd.Categorical(CODES))
    assert np.mean(fit(table, y).outlier_mask != outliers) < 0.01
