"""A factor with many levels is absorbed, with the same results as its dummies."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor

from metareg import estimators, fit
from metareg.regression import task

FORMULA = "y ~ a + firm + b"


def make_panel(n=360, level_count=45, outlier_fraction=0.0, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.append(
        np.arange(level_count).repeat(3), rng.integers(level_count, size=n - 3 * level_count)
    )
    codes, effects = rng.permutation(codes), 3 * rng.normal(size=level_count)
    a, b = rng.normal(size=(2, n)) + 0.3 * effects[codes]
    true_outliers = rng.random(n) < outlier_fraction
    y = a + 2 * b + effects[codes] + rng.normal(size=n) + true_outliers * rng.uniform(12, 24, n)
    table = pd.DataFrame({"a": a, "firm": [f"f{k:05}" for k in codes], "b": b, "y": y})
    return table, true_outliers


@pytest.mark.parametrize("formula", [FORMULA, "y ~ 0 + a + C(firm)", "y ~ firm"])
@pytest.mark.parametrize("kind", ["classical", "robust", "cluster", "hac"])
def test_least_squares_equals_statsmodels_on_the_dummies(formula, kind):
    table, _ = make_panel()
    w, groups = np.exp(np.sin(np.arange(360))), np.arange(360) % 60
    options, reference_options = {
        "classical": ({}, {}),
        "robust": ({"cov": "robust"}, {"cov_type": "HC3"}),
        "cluster": ({"cluster": groups}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}),
        "hac": ({"cov": "hac"}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 5}}),
    }[kind]
    result = fit(formula, table, "ols", weights=w, **options)
    reference = smf.wls(formula, table, weights=w).fit(use_t=True, **reference_options)
    terms = result.params.index
    assert result._fitted.solution.absorbed.factors
    assert np.allclose(result.params, reference.params[terms], rtol=1e-8)
    assert np.allclose(result.bse, reference.bse[terms], rtol=1e-8)
    assert np.allclose(result.cov_params(), reference.cov_params().loc[terms, terms], rtol=1e-7)
    bands, df = (
        result.predict(table[:30], "confidence"),
        59 if kind == "cluster" else reference.df_resid,
    )
    errors = reference.get_prediction(table[:30], weights=w[:30]).se_mean
    assert np.allclose(bands.upper - bands.prediction, stats.t.ppf(0.975, df) * errors)
    matrix = np.eye(len(terms))[["firm" in term for term in terms]]
    statistic = reference.wald_test(
        matrix[:, terms.get_indexer(reference.params.index)], scalar=True
    )
    assert result.anova().statistic.filter(like="firm").item() == pytest.approx(statistic.statistic)


def test_influence_and_vif_equal_statsmodels():
    table, _ = make_panel()
    result, reference = fit(FORMULA, table, "ols"), smf.ols(FORMULA, table).fit()
    influence = reference.get_influence()
    assert np.allclose(result.influence.hat, influence.hat_matrix_diag)
    assert np.allclose(result.influence.cooks_d, influence.cooks_distance[0])
    assert np.allclose(result.influence.dfb_b, influence.dfbetas[:, -1])
    assert result.vif["b"] == pytest.approx(variance_inflation_factor(reference.model.exog, 46))


def test_mm_estimate_and_its_errors_equal_those_on_the_dummies(monkeypatch):
    table, _ = make_panel(outlier_fraction=0.05)
    absorbed = fit(table, "y", "mm")
    monkeypatch.setattr(task, "find_absorbed_factor", lambda *_: task.NO_FACTOR)
    with_dummies = fit(table, "y", "mm")
    assert np.allclose(absorbed.table.iloc[:, :2], with_dummies.table.iloc[:, :2], rtol=1e-4)


def test_thousands_of_levels_need_no_dummies():
    table, true_outliers = make_panel(16_000, 2500, outlier_fraction=0.03)
    result = fit("y ~ a + C(firm) + b", table)
    assert np.mean(result.outlier_mask != true_outliers) < 0.002
    assert np.allclose(result.params[["a", "b"]], [1, 2], atol=0.03)
    bands = result.predict(table[~true_outliers], "prediction")
    assert 0.94 < table.y[~true_outliers].between(bands.lower, bands.upper).mean() < 0.99
    assert "2,498 other levels" in " ".join(result.summary().split())
    assert set(result.rows.column.dropna()) <= {"y", "a", "b"}
    assert "X" not in vars(result.data)


@pytest.mark.parametrize("seed", range(3))
def test_predictor_errors_do_not_attenuate_slope(seed):
    table, _ = make_panel(seed=seed)
    table.loc[:35, "a"] += 12
    result = fit(table, "y")
    assert result.outlier_mask[:36].mean() > 0.9
    assert result.params["a"] == pytest.approx(1, abs=0.2)


def test_user_encoded_dummies_are_absorbed():
    table, _ = make_panel(outlier_fraction=0.05)
    expected = fit(table, "y")
    X = pd.get_dummies(table.drop(columns="y"), dtype=float)  # One dummy is redundant.
    model = estimators.RobustRegressor().fit(X, table.y)
    assert model.result_.redundant == ["firm_f00044"]
    assert np.array_equal(model.outlier_mask_, expected.outlier_mask)
    assert np.allclose(model.predict(X), expected.predict(), atol=1e-3)


def test_predictor_that_is_constant_in_each_level_is_redundant():
    table, _ = make_panel()
    size = table.groupby("firm").a.transform("mean")
    result = fit(table.assign(size=size, c=table.b - size), "y")
    assert result.redundant == ["size", "c"]
    assert np.allclose(result.params[["a", "b"]], fit(table, "y").params[["a", "b"]])


@pytest.mark.parametrize("formula", [FORMULA, "y ~ exp(a) + firm"])
def test_missing_and_unseen_levels(formula):
    table, _ = make_panel()
    table.loc[3, "firm"], table.loc[7, "a"] = None, np.nan
    result = pickle.loads(pickle.dumps(fit(formula, table)))
    assert result.dropped_rows.tolist() == [3, 7]
    for predicted in result.predict(interval="prediction"), result.predict(table, "prediction"):
        assert np.allclose(predicted.prediction, result.fittedvalues, equal_nan=True)
        assert predicted.lower.isna().sum() == 2
    with pytest.raises(ValueError, match="Row 0, column 'firm': 'new' is not a level"):
        result.predict(table.assign(firm="new"))
    with pytest.raises(ValueError, match=r"row 0, column .*a.* is infinite"):
        fit(formula, table.assign(a=np.inf))


def test_scale_growing_with_level_effect_is_not_flagged():
    rng, codes = np.random.default_rng(0), np.arange(1200) % 100
    x = rng.normal(size=1200)
    y = np.exp(rng.normal(size=100)[codes] + 0.3 * x + 0.2 * rng.normal(size=1200))
    table = pd.DataFrame({"x": x, "firm": pd.Categorical(codes), "y": y})
    result = fit(table, "y")
    assert len(result.outliers) <= 2
    assert "log of y" in " ".join(result.notes)


def test_exact_fit_is_detected():
    table, true_outliers = make_panel(outlier_fraction=0.03)
    y = table.a + table.firm.str[1:].astype(int) ** 0.5 + 5 * true_outliers
    result = fit(table.assign(y=y), "y")
    assert result.exact
    assert np.array_equal(result.outlier_mask, true_outliers)


@pytest.mark.parametrize("options", [{"ridge": 1.0}, {"method": "aic"}, {"optimizer": "fast-lts"}])
def test_methods_without_absorption_use_dummies(options):
    table, true_outliers = make_panel(200, 40, outlier_fraction=0.02)
    result = fit(table, "y", **options)
    assert np.mean(result.outlier_mask != true_outliers) <= 0.02
