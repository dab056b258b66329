"""A problem as the method of a fit, and raw estimators."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Lasso

import metareg
from metareg import datasets, estimators
from metareg.cli import main
from metareg.problems import LTS, MCD, JointSelection, NumbaProblem, SubsetProblem, registry
from metareg.regression.classification.raw import compute_truncated_variance
from metareg.study.truth import compute_errors


def solve_ridge(X, y, penalty):
    design = np.column_stack([np.ones(len(y)), X])
    gram = design.T @ design + penalty * np.diag([0] + [1] * X.shape[1])
    return np.linalg.solve(gram, design.T @ y)


class ScoreOnly(SubsetProblem):
    def __init__(self, X, y, h=None, max_outliers=None, penalty=5):
        super().__init__(X, y, h, max_outliers)
        self.penalty = penalty

    def score(self, mask):
        beta = solve_ridge(self.X[~mask], self.y[~mask], self.penalty)
        residuals = (self.y - self.design @ beta)[~mask]
        return residuals @ residuals + self.penalty * beta[1:] @ beta[1:] + 15 * mask.sum()


class RidgeCoefficients:
    def coefficients(self, mask):
        return solve_ridge(self.X[~mask], self.y[~mask], self.penalty)


class Ridge(RidgeCoefficients, ScoreOnly):
    pass


class RescoredLTS(LTS):
    def score(self, mask):
        return np.abs(self.y - self.design @ self.coefficients(mask))[~mask].sum()


@pytest.fixture
def data():
    return datasets.contaminated(40, 4, 0.1, "vertical", correlation=0.9, shift=20, seed=0)


@pytest.fixture(autouse=True)
def isolate_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))


@pytest.mark.parametrize("reweight", [True, False])
def test_problem_coefficients_are_the_estimator(data, reweight):
    X, y = data.X * [1, 10, 0.1, 1] + 3, data.y
    fit = metareg.fit(X, y, Ridge, h=0.75, penalty=7, evals=500, reweight=reweight)
    kept = ~(fit.outlier_mask if reweight else fit.raw.mask)
    expected = solve_ridge(X[kept], y[kept], 7)
    assert fit.coefficients == pytest.approx(expected)
    assert fit.predict(X) == pytest.approx(expected[0] + X @ expected[1:])
    assert fit.resid.to_numpy() == pytest.approx(y - fit.predict(X))
    assert fit.outlier_mask[data.outliers].all()
    assert fit.conf_int().isna().all(axis=None)
    assert fit.settings == {"h": 30, "penalty": 7} and fit.has_own_coefficients
    assert "The problem Ridge" in pickle.loads(pickle.dumps(fit)).summary()


@pytest.mark.parametrize("name", ["stackloss", "salinity", "aircraft"])
def test_reweighting_flags_the_rows_that_lts_flags(name):
    X, y = datasets.load(name)
    expected = metareg.fit(X, y, "lts").outliers.tolist()
    assert expected
    assert metareg.fit(X, y, Ridge).outliers.tolist() == expected


def test_search_is_that_of_minimize(data):
    fit = metareg.fit(data.X, data.y, partial(Ridge, h=30), 3, optimizer="sa", evals=200)
    result = metareg.minimize(Ridge(data.X, data.y, 30), "sa", evals=200, seed=3, init="screened")
    assert fit.raw.objective == result.objective and fit.method == "Ridge"


def test_score_only_problem_gets_least_squares_and_a_note(data):
    fit = metareg.fit(data.X, data.y, ScoreOnly, h=30, evals=500)
    expected = metareg.fit(data.X, data.y, "ols", drop=fit.outlier_mask, cov="robust")
    assert fit.table.to_numpy() == pytest.approx(expected.table.to_numpy())
    assert not fit.has_own_coefficients
    assert "coefficients are least squares" in fit.notes[0]


def test_exact_least_squares_is_recognised(data):
    fit = metareg.fit(data.X, data.X.sum(axis=1) + 9 * data.outliers, RescoredLTS, evals=500)
    assert fit.exact and (fit.bse == 0).all()


def test_coefficients_that_predict_badly_get_a_note(data):
    problem_class = type("Negated", (Ridge,), {"coefficients": lambda *_: -np.ones(5)})
    assert "worse than a constant" in metareg.fit(data.X, data.y, problem_class, evals=50).notes[0]


def test_variable_size_problem_classifies_the_rows_itself(data):
    fit = metareg.fit(data.X, data.y, Ridge, max_outliers=10, evals=500)
    assert (fit.outlier_mask == fit.raw.mask).all()


def test_predictor_bits_reach_the_coefficients(data):
    X = np.column_stack([data.X, np.random.default_rng(1).normal(size=(40, 3))])
    fit = metareg.fit(X, data.y, "joint-bic")
    expected = JointSelection(X, data.y, "bic").coefficients(fit.raw.mask)
    assert fit.coefficients == pytest.approx(expected) and not expected.all()


@pytest.mark.parametrize("reweight", [True, False])
@pytest.mark.parametrize("column_count", [2, 25, 60])
def test_problem_keeps_redundant_and_wide_predictors(column_count, reweight):
    X, y, outliers, _ = datasets.contaminated(40, 1, 0.1, "vertical", shift=40, seed=1)
    X = X + 0.3 * np.random.default_rng(0).normal(size=(40, column_count))
    X = np.column_stack([X, X[:, 0]])
    fit = metareg.fit(X, y, Ridge, h=30, evals=500, reweight=reweight)
    kept = fit.rows.weight.to_numpy() > 0
    assert fit.coefficients == pytest.approx(solve_ridge(X[kept], y[kept], 5))
    assert fit.outlier_mask[outliers].all() and not fit.redundant and fit.summary()


def test_weights_and_no_intercept_reach_the_problem(data):
    weights = np.random.default_rng(0).uniform(1, 4, 40)
    fit = metareg.fit(data.X, data.y, LTS, weights=weights, fit_intercept=False)
    root = np.sqrt(weights) * ~fit.outlier_mask
    expected = np.linalg.lstsq(data.X * root[:, None], data.y * root)[0]
    assert fit.coefficients == pytest.approx(expected) and fit.bse.notna().all()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (MCD, {}, "has no response"),
        ("mcd", {}, "has no response"),
        (type("Logit", (Ridge,), {"is_linear_model": False}), {}, "not a linear model"),
        (type("Short", (Ridge,), {"coefficients": lambda *_: [1.0]}), {}, r"shape \(1,\)"),
        (type("Void", (Ridge,), {"coefficients": lambda *_: [np.nan] * 5}), {}, "NaN"),
        (lambda X, y: Ridge(X[1:], y[1:]), {}, "has 39 rows"),
        (Ridge, {"penalti": 1}, "Did you mean 'penalty'"),
        (Ridge, {"weights": np.ones(40)}, "takes no weights"),
        (Ridge, {"fit_intercept": False}, "takes no fit_intercept"),
        (3, {}, "a name or a problem class"),
        ("mm", {"reweight": False}, "no such raw estimator"),
        ("ols", {"reweight": False}, "no such raw estimator"),
        ("lasso", {"reweight": False}, "no such raw estimator"),
        ("lts", {"reweight": "no"}, "True or False"),
        ("lts", {"reweight": False, "keep": [1]}, "cannot be combined"),
        ("lts", {"reweight": False, "noise": "normal"}, "trimmed and reweighted"),
    ],
)
def test_invalid_method_is_refused(data, method, options, message):
    with pytest.raises(ValueError, match=message):
        metareg.fit(data.X, data.y, method, evals=50, **options)


@pytest.mark.parametrize("method", ["auto", "lts", "altscm", "mltscm", "icomp"])
def test_raw_fit_is_least_squares_on_the_searched_subset(data, method):
    fit = metareg.fit(data.X, data.y, method, reweight=False)
    kept = ~fit.raw.mask
    assert fit.coefficients == pytest.approx(solve_ridge(data.X[kept], data.y[kept], 0))
    assert fit.bse.isna().all() and fit.conf_int().isna().all(axis=None)
    assert fit.outlier_mask[data.outliers].all()
    assert (fit.rows.status.isin(["outlier", "trimmed"]) == ~kept).all()
    assert "A raw fit has no standard errors" in fit.summary()


def test_raw_penalised_fits_keep_their_penalties(data):
    X, y = data.X, data.y
    for method, options in ("altscm", {"ridge": 5}), ("sparse-lts", {"lam": 0.05}):
        fit = metareg.fit(X, y, method, reweight=False, **options)
        kept, residuals = ~fit.raw.mask, fit.resid.to_numpy()
        assert residuals[kept].sum() == pytest.approx(0, abs=1e-6)
        unpenalised = solve_ridge(X[kept], y[kept], 0)
        assert np.abs(fit.coefficients[1:]).sum() < np.abs(unpenalised[1:]).sum()
    fit = metareg.fit(X, y, metareg.problems.SparseLTS, lam=0.5, reweight=False)
    lasso = Lasso(0.25, tol=1e-12, max_iter=10**5).fit(X[~fit.raw.mask], y[~fit.raw.mask])
    assert fit.coefficients[1:] == pytest.approx(lasso.coef_, abs=1e-4)


def test_raw_scale_and_outlier_rate_are_consistent_under_normal_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 1))
    fit = metareg.fit(x, x[:, 0] + 3 * rng.normal(size=3000), reweight=False)
    assert fit.scale == pytest.approx(3, rel=0.06)
    assert fit.outlier_mask.mean() == pytest.approx(2 * stats.norm.sf(2.5), abs=0.008)
    limit = stats.norm.ppf(0.875)
    assert compute_truncated_variance(0.75) == pytest.approx(stats.truncnorm(-limit, limit).var())
    assert compute_truncated_variance(1) == 1


def test_raw_fit_absorbs_a_factor():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.arange(50).repeat(6), "x": rng.normal(size=300)})
    frame["y"] = frame.g + frame.x + rng.normal(size=300)
    fit = metareg.fit("y ~ x + C(g)", data=frame, reweight=False)
    kept = frame[~fit.raw.mask]
    x, y = (kept[name] - kept.groupby("g")[name].transform("mean") for name in "xy")
    assert fit.params["x"] == pytest.approx(x @ y / (x @ x))
    assert fit.params.notna().all() and fit.summary()


def test_raw_fit_has_a_report_but_no_intervals(data, tmp_path):
    fit = metareg.fit(data.X[:, :1], data.y, reweight=False)
    assert "raw" in fit.report(tmp_path / "fit.html").read_text(encoding="utf-8")
    for call in fit.anova, partial(fit.predict, interval="prediction"):
        with pytest.raises(ValueError, match="A raw fit has no standard errors"):
            call()


def test_estimator_gives_the_raw_fit(data):
    model = estimators.ALTSCMRegressor(reweight=False).fit(data.X, data.y)
    kept = ~model.result_.raw.mask
    assert model.coef_ == pytest.approx(solve_ridge(data.X[kept], data.y[kept], 0)[1:])


def test_command_fits_a_registered_problem_with_a_formula(capsys):
    metareg.register_problem("My-Ridge", Ridge)
    command = "fit hbk --method My-Ridge:penalty=9 --h 60 --evals 200 --no-reweight --json"
    assert main([*command.split(), "--formula", "Y ~ X1 + X2"]) == 0
    result = json.loads(capsys.readouterr().out)
    options = {"penalty": 9, "h": 60, "evals": 200, "reweight": False}
    expected = metareg.fit("Y ~ X1 + X2", datasets.table("hbk"), "My-Ridge", **options)
    assert result["coefficients"] == pytest.approx(expected.params.to_dict())
    assert set(result["std_errors"].values()) == {None}


@pytest.mark.parametrize(
    ("problem_class", "expected"),
    [
        (ScoreOnly, False),
        (RescoredLTS, False),
        (type("Inherited", (RescoredLTS,), {}), False),
        (type("Declared", (RescoredLTS,), {"has_own_coefficients": True}), True),
        (Ridge, True),
        (LTS, True),
    ],
)
def test_study_measures_only_own_coefficients(data, problem_class, expected):
    problem = data.problem(problem_class, h=30)
    errors = compute_errors(problem, np.arange(40) < 10)
    assert ("coefficient_error" in errors) == ("swamping" in errors) == expected
    assert "masking" in errors


def test_built_in_regressions_have_their_own_coefficients():
    classes = {getattr(builder, "func", builder) for builder in registry.BY_NAME.values()}
    assert {each for each in classes if not each.has_own_coefficients} == {MCD}
    assert not NumbaProblem.has_own_coefficients
