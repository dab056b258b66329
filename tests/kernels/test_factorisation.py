"""Least squares by the kernels and by LAPACK, against NumPy."""

import numpy as np
import pytest
from helpers import prepend_ones

from metareg import fit
from metareg.kernels.basis import Basis
from metareg.kernels.least_squares import fit_weighted_least_squares


@pytest.mark.parametrize("p", [5, 70])
@pytest.mark.parametrize("closeness", [1, 1e-5])
def test_a_weighted_fit_equals_numpys(p, closeness):
    rng = np.random.default_rng(p)
    X, y, weights = rng.normal(size=(2500, p)), rng.normal(size=2500), rng.random(2500)
    weights[::3] = 0
    X[weights > 0, 2] = (X[:, 1] + closeness * X[:, 2])[weights > 0]
    basis, roots = Basis(X, y, intercept=True), np.sqrt(weights)
    refit, inverse = (
        fit_weighted_least_squares(basis, weights),
        np.linalg.pinv(prepend_ones(X) * roots[:, None]),
    )
    assert np.allclose(basis.coefficients(refit.beta), inverse @ (y * roots), rtol=1e-6)
    assert np.allclose(refit.leverage[:99], ((prepend_ones(X[:99]) @ inverse) ** 2).sum(axis=1))


def test_many_predictors_of_which_some_repeat_others():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 80))
    X[:, 30], X[:, 79] = X[:, 3] - X[:, 9], 1.0
    y = X.sum(axis=1) + rng.normal(size=900) + 12 * (np.arange(900) < 90)
    result = fit(X, y)
    assert result.redundant == ["x31", "x80"]
    assert result.outliers.tolist() == list(range(90))


@pytest.mark.parametrize("p", [4, 320])
def test_the_condition_number_equals_numpys(p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, p)) + rng.normal(size=(700, 1))
    expected = np.linalg.cond(np.corrcoef(X.T))
    assert fit(X, rng.normal(size=700), "ols").condition_number == pytest.approx(expected, 1e-6)
