import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from metareg import datasets, estimators, fit

METHODS = {
    estimators.RobustRegressor: "auto",
    estimators.LTSRegressor: "lts",
    estimators.MMRegressor: "mm",
    estimators.ALTSCMRegressor: "altscm",
    estimators.SparseLTSRegressor: "sparse-lts",
    estimators.DummySelectionRegressor: "icomp",
}


@pytest.mark.parametrize("estimator", METHODS)
def test_estimator_passes_scikit_learn_checks(estimator):
    expected_failures = estimators.EXPECTED_FAILED_CHECKS
    results = check_estimator(
        estimator(), expected_failed_checks=expected_failures, on_skip=None, on_fail=None
    )
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_logistic_estimator_passes_scikit_learn_checks():
    test_estimator_passes_scikit_learn_checks(estimators.RobustLogisticRegression)


def test_estimators_of_other_models_predict_as_their_fits():
    X, y, *_ = datasets.generalized(family="poisson")
    predicted = estimators.RobustPoissonRegressor().fit(X, y).predict(X)
    assert predicted == pytest.approx(np.asarray(fit(X, y, family="poisson").predict(X)))
    predicted = estimators.RobustLogisticRegression().fit(X, y > 2).predict_proba(X)[:, 1]
    assert predicted == pytest.approx(np.asarray(fit(X, y > 2, family="binomial").predict(X)))
    X, y, *_ = datasets.level_shifts(p=3)
    predicted = estimators.RobustRegressor(steps=True, select=True).fit(X, y).predict(X)
    assert predicted == pytest.approx(np.asarray(fit(X, y, steps=True, select=True).predict(X)))


@pytest.mark.parametrize(("estimator", "method"), METHODS.items())
def test_estimator_matches_fit_with_its_method(estimator, method):
    X, y = datasets.load("hbk")
    model, result = estimator().fit(X, y), fit(X, y, method)
    assert [model.intercept_, *model.coef_] == pytest.approx(result.coefficients)
    assert np.array_equal(model.outlier_mask_, result.outlier_mask)
    with pytest.raises(ValueError, match="NaN"):
        estimator().fit(X.mask(X > 30), y)


def test_grid_search_over_a_pipeline():
    X, y, *_ = datasets.contaminated(150, 3, 0.3, "vertical", 20)
    pipeline = make_pipeline(StandardScaler(), estimators.LTSRegressor())
    grid = {"ltsregressor__h": [1.0, 0.55]}
    search = GridSearchCV(pipeline, grid, scoring="neg_median_absolute_error", cv=3).fit(X, y)
    assert search.best_params_ == {"ltsregressor__h": 0.55}


def test_noise_and_cov_are_passed_to_fit():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 5, (200, 1))
    y = X[:, 0] + np.exp(rng.normal(size=200))
    normal = estimators.RobustRegressor(noise="normal", cov="classical").fit(X, y)
    assert normal.outlier_mask_.sum() > estimators.RobustRegressor().fit(X, y).outlier_mask_.sum()
    assert normal.result_.cov == "classical"
