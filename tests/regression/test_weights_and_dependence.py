"""Weights, offsets, clusters and series, against statsmodels and NumPy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import LINEAR_METHODS, prepend_ones
from scipy import stats

from metareg import datasets, estimators, fit

FORMULA = "y ~ a + b + g"
TERM_NAMES = ["Intercept", "a", "b", "g[T.v]", "g[T.w]"]


@pytest.fixture
def table():
    rng, n = np.random.default_rng(0), 150
    table = pd.DataFrame(
        {"a": rng.normal(size=n), "b": rng.normal(size=n), "o": rng.normal(size=n)}
    )
    table = table.assign(g=np.resize(list("uvw"), n), firm=rng.integers(20, size=n))
    table["w"] = 50 * np.exp(rng.normal(0, 1.5, n))
    table["y"] = table.a + (table.g == "v") + rng.normal(size=n) / np.sqrt(table.w)
    return table.set_axis([f"r{k}" for k in range(n)])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["classical", "robust", "cluster", "hac"])
def test_least_squares_equals_statsmodels(table, kind, weighted):
    options, reference_options = {
        "classical": ({}, {}),
        "robust": ({"cov": "robust"}, {"cov_type": "HC3"}),
        "cluster": (
            {"cluster": "firm"},
            {"cov_type": "cluster", "cov_kwds": {"groups": table.firm}},
        ),
        "hac": ({"cov": "hac"}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}}),
    }[kind]
    result = fit(FORMULA, table, "ols", weights="w" if weighted else None, **options)
    reference = smf.wls(FORMULA, table, weights=table.w if weighted else 1.0).fit(
        use_t=True, **reference_options
    )
    assert result.params[TERM_NAMES].to_numpy() == pytest.approx(
        reference.params[TERM_NAMES].to_numpy(), rel=1e-8
    )
    covariance = reference.cov_params().loc[TERM_NAMES, TERM_NAMES].to_numpy()
    assert result.cov_params().loc[TERM_NAMES, TERM_NAMES].to_numpy() == pytest.approx(
        covariance, rel=1e-8
    )
    assert result.table.p_value[TERM_NAMES].tolist() == pytest.approx(
        reference.pvalues[TERM_NAMES].tolist(), 1e-6
    )
    assert (result.scale**2, result.rsquared) == pytest.approx(
        (reference.scale, reference.rsquared)
    )
    for hypothesis in "a = 1", "a - 1 = 2 * b, g[T.v] + g[T.w] = 1":
        test, expected = result.wald_test(hypothesis), reference.wald_test(hypothesis, scalar=True)
        assert (test.statistic, test.p_value) == pytest.approx(
            (expected.statistic, expected.pvalue), rel=1e-8
        )
    joint_statistic = reference.wald_test("g[T.v] = 0, g[T.w] = 0", scalar=True).statistic
    assert result.anova().loc["g"].tolist()[:2] == pytest.approx([2, joint_statistic], rel=1e-8)


def test_weighted_prediction_interval_matches_formula(table):
    reference = smf.wls(FORMULA, table, weights=table.w).fit()
    design = reference.model.exog[:5]
    variances = (
        np.sum(design @ reference.cov_params().to_numpy() * design, axis=1)
        + reference.scale / table.w[:5]
    )
    upper = reference.fittedvalues[:5] + stats.t.ppf(0.975, reference.df_resid) * np.sqrt(variances)
    result = fit(FORMULA, table, "ols", weights="w")
    for new_rows in table[:5], None:
        assert result.predict(new_rows, "prediction").upper[:5].tolist() == pytest.approx(
            upper.tolist()
        )


@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_every_method_takes_weights_as_precisions(table, method):
    most_precise_row = table.w.idxmax()
    table.loc[most_precise_row, "y"] += 25 / np.sqrt(
        table.w.max()
    )  # Small relative to unweighted noise
    frame = table[["a", "b", "g", "w", "y"]]
    result = fit(frame, "y", method, weights="w")
    assert "w" not in result.params
    assert result.outliers.tolist() == ([] if method in ("ols", "lasso") else [most_precise_row])
    scaled = fit(frame.assign(w=table.w / 1000), "y", method, weights="w")
    assert scaled.coefficients == pytest.approx(result.coefficients, abs=1e-6)
    if "lasso" not in method and "sparse" not in method:
        root = np.sqrt(result.rows.weight.to_numpy())
        design = prepend_ones(result.data.X) * root[:, None]
        assert result.coefficients == pytest.approx(np.linalg.lstsq(design, table.y * root)[0])
    assert "Coefficients" in result.summary()


def test_zero_or_missing_weight_excludes_row(table):
    table.loc["r3", "w"], table.loc["r4", "w"] = 0, np.nan
    result = fit(FORMULA, table, weights="w")
    assert result.rows.status[["r3", "r4"]].tolist() == ["dropped", "missing"]
    expected = fit(FORMULA, table.drop(["r3", "r4"]), weights="w").coefficients
    assert result.coefficients == pytest.approx(expected)


def test_sample_weight_is_passed_as_weights(table):
    X, y, w = table[["a", "b"]], table.y, table.w.to_numpy()
    model = estimators.RobustRegressor().fit(X, y, sample_weight=w)
    assert model.coef_ == pytest.approx(fit(X, y, weights=w).coefficients[1:])


def test_offset_is_subtracted_and_added_back(table):
    table.loc["r7", "y"] += 50
    shifted = table.assign(y=table.y + table.o)
    baseline, result = fit(FORMULA, table), fit(FORMULA, shifted, offset="o")
    assert result.coefficients == pytest.approx(baseline.coefficients)
    assert result.rows.observed.tolist() == pytest.approx(shifted.y.tolist())
    assert result.rows.value["r7"] == pytest.approx(shifted.y["r7"])
    assert result.predict(shifted).tolist() == pytest.approx(
        (baseline.fittedvalues + table.o).tolist()
    )
    with pytest.raises(ValueError, match="offset"):
        result.predict(shifted.drop(columns="o"))


@pytest.mark.parametrize("method", ["auto", "sparse-lts", "bic"])
def test_keep_and_drop(method):
    X, y, true_outliers, _ = datasets.contaminated(60, 2, 0.05, "vertical", 20)
    first, second, third = np.flatnonzero(true_outliers)
    result = fit(X, y, method, keep=[first], drop=[second])
    assert (result.outliers.tolist(), result.dropped_rows.tolist()) == ([third], [second])
    assert result.rows.weight[[first, second]].tolist() == [1, 0]


def test_dropped_level_is_not_reference_level(table):
    result = fit(table[["a", "g", "y"]], "y", drop=table.g == "u")
    assert result.params.index.tolist() == ["Intercept", "a", "g[T.w]"]


def test_default_clustered_intervals_cover():
    firm, covered = np.repeat(np.arange(50), 6), []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(2, 50))[:, firm] + rng.normal(size=(2, 300))
        y[:6:2] += 30
        bounds = fit(x, x + y, cluster=firm).conf_int().iloc[1]
        covered.append(bounds.lower < 1 < bounds.upper)
    assert 0.92 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: fit(FORMULA, t, weights=-t.w), "weight of row r0"),
        (lambda t: fit(FORMULA, t, weights="wt"), "Unknown column 'wt'"),
        (lambda t: fit(FORMULA, t, weights=t.w[::-1]), "row labels"),
        (lambda t: fit(FORMULA, t, cluster=[1, 2]), "one value for each"),
        (lambda t: fit(FORMULA, t, keep=["r999"]), "'r999'"),
        (lambda t: fit(FORMULA, t, keep=["r1"], drop=["r1"]), "both keep= and drop="),
        (lambda t: fit(FORMULA, t, cluster="firm", cov="hac"), "cluster"),
        (lambda t: fit(FORMULA, t, lags=2), "hac"),
        (lambda t: fit(FORMULA, t, "ols", optimizer="nonsense"), "Unknown optimizer"),
        (lambda t: fit(FORMULA, t).wald_test("a = c"), "Unknown term 'c'"),
        (lambda t: fit(FORMULA, t).wald_test("a * b = 1"), "no linear hypothesis"),
    ],
)
def test_errors_name_the_cause(table, call, message):
    with pytest.raises(ValueError, match=message):
        call(table)


def test_h_accepts_fraction_or_numpy_integer(table):
    assert fit(FORMULA, table, h=0.75).settings["h"] == 113
    assert (
        fit(FORMULA, table, "altscm", h=np.int64(113)).settings
        == fit(FORMULA, table, "altscm", h=113).settings
    )
