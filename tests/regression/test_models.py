"""Every model keeps the contract of `RegressionModel`, including the architecture page's."""

import re

import numpy as np
import pytest
from helpers import ROOT, make_example_data, prepend_ones

from metareg import fit
from metareg.problems import LTS
from metareg.regression.factors import REFERENCE, Factor
from metareg.regression.methods import METHODS
from metareg.regression.models import factory
from metareg.regression.task import FitTask


def build_model(name):
    X, y, _ = make_example_data()
    task = FitTask(X, y, True, np.arange(3))
    if name == "fixed effects":
        factor = Factor(np.arange(100) % 4, np.array([REFERENCE, 3, 4, 5]))
        task = FitTask(X, y, True, np.arange(3), absorbed=factor)
    if name == "ridge":
        return factory.build_ridge_model(task, LTS(X, y, ridge=5), 5)
    if name == "lasso":
        return factory.build_lasso_model(task, None, 0.1)
    return factory.build_least_squares_model(task)


@pytest.mark.parametrize("name", ["least squares", "fixed effects", "ridge", "lasso"])
def test_held_out_residual_is_the_residual_at_zero_weight(name):
    model, weights = build_model(name), np.linspace(0.5, 1, 100)
    held_out = model.compute_held_out_residuals(weights, fold_count=100)
    for row in 0, 40, 99:
        refit = model.fit_weighted(weights * (np.arange(100) != row))
        assert held_out[row] == pytest.approx(refit.residuals[row], rel=1e-6)


def test_model_of_the_architecture_page_is_fitted_and_reported(monkeypatch, tmp_path):
    monkeypatch.setitem(METHODS, "shrunken", None)  # Removed again after the test
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], {"__name__": __name__})
    X, y, outliers = make_example_data()
    result = fit(X, y, "shrunken", factor=0.8)
    slopes = np.linalg.lstsq(prepend_ones(X)[~outliers], y[~outliers])[0][1:]
    assert np.array_equal(result.outlier_mask, outliers)
    assert result.coefficients[1:] == pytest.approx(0.8 * slopes)
    assert result.resid.to_numpy() == pytest.approx(y - result.predict(X))
    assert "factor = 0.8" in result.report(tmp_path / "fit.html").read_text(encoding="utf-8")
