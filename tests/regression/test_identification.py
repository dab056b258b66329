"""Results that the design does not determine are NaN, and the others are kept."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import LINEAR_METHODS

from metareg import fit

DUMMY_CODED, ABSORBED = 12, 48  # Numbers of firms


def make_panel(firm_count, year_count=6):
    index = np.arange(firm_count * year_count)
    table = pd.DataFrame({"firm": index // year_count, "year": index % year_count})
    table["x"] = np.sin(index**2 % 101)
    table["y"] = table.x + np.cos(table.firm) + np.sin(index**3 % 103)
    return table.assign(region=table.firm // 3, after=1.0 * (table.year >= 3))


def fit_clustered_reference(formula, table, cluster):
    return smf.ols(formula, table).fit(cov_type="cluster", cov_kwds={"groups": table[cluster]})


@pytest.mark.parametrize(
    "options", [{}, {"method": "ols"}, {"method": "mm"}, {"method": "bic"}, {"ridge": 1.0}]
)
def test_treatment_in_one_cluster_has_no_error(options):
    table = make_panel(DUMMY_CODED).assign(treated=lambda t: 1.0 * (t.firm == 4))
    result = fit("y ~ x + treated", table, cluster="firm", **options)
    assert result.bse.isna().tolist() == [False, False, True]
    assert "1 coefficient: treated." in " ".join(result.notes)
    assert np.isnan(result.wald_test("x = 1, treated = 0").p_value)
    assert np.isfinite(result.wald_test("x = 1").p_value)
    assert result.cov_params().isna().sum().tolist() == [1, 1, 3]
    assert result.predict(table, "confidence").lower.isna().equals(table.firm == 4)
    assert result.predict(table, "prediction").notna().all(axis=None)
    assert "single cluster" in " ".join(result.summary().split())


def test_contrast_is_kept_if_only_reference_level_is_one_cluster():
    table = make_panel(DUMMY_CODED)
    table["arm"] = np.where(table.firm == 0, "a", np.where(table.firm % 2, "b", "c"))
    result = fit("y ~ arm + x", table, "ols", cluster="firm")
    reference = fit_clustered_reference("y ~ arm + x", table, "firm")
    assert result.bse.dropna().to_dict() == pytest.approx({"x": reference.bse["x"]})
    expected = reference.f_test("arm[T.b] = arm[T.c]").statistic
    assert result.wald_test("arm[T.b] = arm[T.c]").statistic == pytest.approx(expected)


@pytest.mark.parametrize("firm_count", [DUMMY_CODED, ABSORBED])
@pytest.mark.parametrize("cluster", ["firm", "year"])
def test_undefined_errors_are_those_that_deleting_a_cluster_leaves_inestimable(firm_count, cluster):
    table = make_panel(firm_count)
    table["policy"] = 1.0 * ((table[cluster] == 2) & (table.x > 0))
    result = fit("y ~ x + policy + C(firm)", table, "ols", cluster=cluster)
    design = np.column_stack([np.ones(len(table)), result.data.X])
    subsets = (design[table[cluster] != each] for each in table[cluster].unique())
    expected = np.any([(np.linalg.pinv(X) @ X).diagonal() < 1 - 1e-8 for X in subsets], axis=0)
    assert result.bse.isna().tolist() == expected.tolist()
    assert result.anova().p_value[["x", "policy"]].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("firm_count", "effects", "cluster", "expected"),
    [  # From feols(y ~ x | effects, cluster = ...) of R's fixest
        (DUMMY_CODED, ["firm"], "firm", 0.1473601561),
        (DUMMY_CODED, ["firm", "year"], "region", 0.1967289951),
        (DUMMY_CODED, ["firm", "year"], "year", 0.1185200212),
        (DUMMY_CODED, ["region"], "firm", 0.1388011323),
        (ABSORBED, ["firm"], "firm", 0.0715498346),
        (ABSORBED, ["firm", "year"], "region", 0.07492068698),
        (ABSORBED, ["firm", "year"], "year", 0.07305969068),
        (ABSORBED, ["region"], "firm", 0.06615290423),
    ],
)
def test_clustered_error_equals_fixest(firm_count, effects, cluster, expected):
    table = make_panel(firm_count)
    for coding in "C({})", "C({}, contr.sum)":
        formula = "y ~ x + " + " + ".join(map(coding.format, effects))
        assert fit(formula, table, "ols", cluster=cluster).bse["x"] == pytest.approx(expected)
    X = pd.get_dummies(table[["x", *effects]], columns=effects, dtype=float)
    assert fit(X, table.y, "ols", cluster=table[cluster]).bse["x"] == pytest.approx(expected)


@pytest.mark.parametrize("method", ["auto", "ols", "lasso"])
def test_row_that_violates_a_dependency_is_not_predicted(method):
    table = make_panel(DUMMY_CODED).assign(total=lambda t: 1e6 + t.x + 0.1 * t.year)
    result = fit("y ~ x + year + total", table, method)
    new = pd.DataFrame({"x": [50, 0.5], "year": [-20, 2], "total": [1e6 + 48, 1e6 + 0.71]})
    with pytest.warns(UserWarning, match=r"1 row that the design cannot estimate: 1\..*total"):
        predicted = result.predict(new, "prediction")
    assert predicted.prediction[0] == pytest.approx(result.params @ [1, 50, -20, 0])
    assert predicted.isna().sum(axis=1).tolist() == [0, 3]
    assert len(result.plot("data").axes) >= 3


@pytest.mark.parametrize("firm_count", [DUMMY_CODED, ABSORBED])
def test_predictor_that_a_factor_explains_is_predicted_only_at_its_level(firm_count):
    table = make_panel(firm_count).assign(size=lambda t: np.sqrt(t.firm))
    result = fit("y ~ size + x + C(firm)", table, "ols")
    assert result.redundant == ["size"]
    assert np.allclose(result.predict(table), smf.ols("y ~ x + C(firm)", table).fit().fittedvalues)
    with pytest.warns(UserWarning, match="size"):
        predicted = result.predict(table.assign(size=2.0))
    assert predicted.notna().equals(table.firm == 4)


def test_empty_cell_is_not_predicted():
    table = make_panel(DUMMY_CODED)
    empty = (table.region == 0) & (table.after == 1)
    result = fit("y ~ C(region) * C(after)", table[~empty])
    with pytest.warns(UserWarning, match="cannot estimate"):
        assert result.predict(table).isna().equals(empty)


@pytest.mark.parametrize("firm_count", [DUMMY_CODED, ABSORBED])
@pytest.mark.parametrize("method", ["auto", "ols", "mm", "bic", "lasso"])
def test_predictor_that_time_effects_explain_is_redundant(firm_count, method):
    table = make_panel(firm_count).assign(double=lambda t: 2 * t.x)
    result = fit("y ~ after + x + double + C(firm) + C(year)", table, method)
    assert result.redundant == ["after", "double"]


def test_redundant_column_does_not_depend_on_factor_coding():
    table = make_panel(DUMMY_CODED)
    X = pd.get_dummies(table[["after", "year"]], columns=["year"], drop_first=True, dtype=float)
    assert fit(X, table.y, "ols").redundant == ["after"]
    assert fit("y ~ after + C(year, contr.sum)", table, "ols").redundant == ["after"]
    assert fit("y ~ after + C(year)", table[table.year.isin([2, 3])], "ols").redundant == ["after"]
    redundant = fit("y ~ C(region) + C(firm)", table, "ols").redundant
    assert redundant == [f"C(region)[T.{level}]" for level in (1, 2, 3)]


@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_redundant_column_is_named_with_half_as_many_predictors_as_rows(method):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(22, 12))
    X[:, 7] = X[:, 0] - X[:, 1]
    result = fit(X, X[:, 0] + 0.3 * rng.normal(size=22), method)
    assert result.redundant == ["x8"]
    assert "other columns): x8" in " ".join(result.summary().split())


@pytest.mark.parametrize("method", ["auto", "altscm", "mltscm"])
def test_automatic_ridge_with_only_constant_predictors(method):
    result = fit([[0.0, 0.6, 1.0]] * 6, [1.0, 2, 3, 4, 5, 6], method, ridge="auto")
    assert result.params.tolist() == pytest.approx([3.5, 0, 0, 0], abs=0.2)


def test_dependency_is_found_once_copies_are_dropped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(14, 2)) @ [[1, 0, 1], [0, 1, 1]]
    result = fit(np.tile(X, 7), X[:, 0] + rng.normal(size=14), "mltscm")
    assert result.selected == ["x1", "x2"]
    assert result.bse.count() == 3


def test_wald_test_memory_is_linear_in_absorbed_levels():
    result = fit("y ~ x + after + C(firm)", make_panel(3000), "ols")
    result.wald_test("x = 0")
    tracemalloc.start()
    try:
        test = result.wald_test("after = 0")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert test.p_value == pytest.approx(result.pvalues["after"])
    assert peak_bytes < 3000**2


@pytest.mark.parametrize("formula", ["y ~ 0 + x + C(firm)", "y ~ 0 + x"])
@pytest.mark.parametrize("firm_count", [DUMMY_CODED, ABSORBED])
@pytest.mark.parametrize("method", ["ols", "mm"])
def test_rsquared_equals_weighted_least_squares(formula, firm_count, method):
    table = make_panel(firm_count).assign(y=lambda t: t.y + 50 + 4 * (t.index == 5))
    result = fit(formula, table, method)
    expected = smf.wls(formula, table, weights=result.rows.weight).fit().rsquared
    assert result.rsquared == pytest.approx(expected)
