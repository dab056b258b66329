"""Invariance and equivariance of fits under transformations of the data."""

import random

import numpy as np
import pytest
from helpers import LINEAR_METHODS, make_example_data, prepend_ones

from metareg import datasets, fit


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_fit_is_scale_equivariant(method, seed):
    X, y, _ = make_example_data(seed)
    scales, response_scale = np.array([1e-8, 1e8, 86_400]), [1e-8, 1e8, 3][seed]
    baseline, scaled = (
        fit(X, y, method),
        fit(X * scales + [0, 0, 1.7e9], y * response_scale, method),
    )
    assert np.array_equal(scaled.outlier_mask, baseline.outlier_mask)
    assert scaled.coefficients[1:] * scales / response_scale == pytest.approx(
        baseline.coefficients[1:], rel=1e-6
    )


@pytest.mark.parametrize("seed", range(10))
def test_fit_is_regression_equivariant(seed):
    X, y, _ = make_example_data(seed)
    coefficient_shift = np.random.default_rng(seed).normal(size=4) * 100
    for method in ("auto", "lts", "aic", "bic"):
        baseline, shifted = (
            fit(X, y, method),
            fit(X, y + prepend_ones(X) @ coefficient_shift, method),
        )
        assert np.array_equal(shifted.outlier_mask, baseline.outlier_mask)
        assert shifted.coefficients == pytest.approx(baseline.coefficients + coefficient_shift)


@pytest.mark.parametrize("method", ["auto", "lts", "altscm", "mltscm", "bic", "icomp", "ols"])
def test_redundant_columns_are_named(method):
    X, y, _ = make_example_data()
    result = fit(np.column_stack([X, X[:, 0], np.full(100, 7)]), y, method)
    assert np.array_equal(result.outlier_mask, fit(X, y, method).outlier_mask)
    assert result.redundant == ["x4", "x5"]
    assert "x4, x5" in result.summary()


@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_any_array_layout_gives_the_same_fit_and_is_not_modified(method):
    X, y = (np.round(100 * part) for part in make_example_data(n=50)[:2])
    expected, originals = fit(X, y, method).coefficients, (X.copy(), y.copy())
    random_states = random.getstate(), np.random.get_state()[1].tolist()
    layouts = [
        np.float32,
        np.int32,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda a: a.astype(">f8"),
    ]
    layouts += [lambda a: np.repeat(a, 2, axis=0)[::2], lambda a: np.broadcast_to(a, a.shape)]
    for convert in layouts:
        assert fit(convert(X), convert(y), method).coefficients == pytest.approx(expected)
    assert all(map(np.array_equal, (X, y), originals, strict=True))
    assert random_states == (random.getstate(), np.random.get_state()[1].tolist())


@pytest.mark.parametrize("seed", range(6))
def test_signs_of_columns_do_not_change_default_search_or_outliers(seed):
    X, y = datasets.contaminated(120, 4, seed=seed)[:2]
    y = y.round(0 if seed % 2 else 9)  # With ties in y, the predictors order the rows.
    signs = np.array([-1, 1, -1, -1])
    expected = fit(X, y)
    for y_sign in 1, -1:
        actual = fit(X * signs, y * y_sign)
        assert np.array_equal(actual.raw.mask, expected.raw.mask)
        assert actual.raw.n_evals == pytest.approx(expected.raw.n_evals, rel=0.02)
        assert np.array_equal(actual.outlier_mask, expected.outlier_mask)
