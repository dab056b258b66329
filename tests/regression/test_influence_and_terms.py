"""Influence, generalised VIFs, plots by predictor, and the input options in the summary."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from metareg import fit
from metareg.cli import main


def get_summary_text(result):
    return " ".join(result.summary().split())


def get_inlier_points(axes):
    """Return the coordinates of the points labelled "kept"."""
    return np.asarray(next(c for c in axes.collections if c.get_label() == "kept").get_offsets())


@pytest.mark.parametrize("weighted", [False, True])
def test_influence_equals_statsmodels(frame, weighted):
    w = np.random.default_rng(0).uniform(1, 9, 120) if weighted else np.ones(120)
    X, root = frame[["a", "b"]], np.sqrt(w)
    reference = sm.OLS(frame.y * root, sm.add_constant(X).mul(root, axis=0)).fit()
    columns = ["hat_diag", "cooks_d", "dffits", "dfb_const", "dfb_a", "dfb_b"]
    expected = reference.get_influence().summary_frame()[columns].to_numpy()
    result = fit(X, frame.y, "ols", weights=w if weighted else None)
    assert result.influence.to_numpy() == pytest.approx(expected, rel=1e-8)


def test_outlier_influence_equals_effect_of_including_it(frame):
    result = fit(frame[["a", "b", "y"]], "y")
    X, w = sm.add_constant(frame[["a", "b"]]), result.rows.weight
    fit_without_row = sm.WLS(frame.y[w > 0], X[w > 0], w[w > 0]).fit()
    fit_with_row = sm.WLS(frame.y, X, w.mask(w.index == "r4", 1)).fit()
    standard_errors = np.sqrt(fit_without_row.scale * np.diag(fit_with_row.normalized_cov_params))
    dfbetas = result.influence.filter(like="dfb_").loc["r4"]
    assert list(dfbetas) == pytest.approx(
        list((fit_with_row.params - fit_without_row.params) / standard_errors)
    )
    assert set(result.influence.cooks_d.nlargest(2).index) == {"r4", "r50"}


def test_factor_has_one_gvif_and_no_ridge_advice(frame):
    frame.loc[["r0", "r1"], "g"] = "a"  # A rare reference level inflates every dummy's VIF.
    result = fit("y ~ a + g", data=frame, method="ols")
    R, det = np.corrcoef(result.data.X.T), np.linalg.det
    assert result.gvif["g"] == pytest.approx((det(R[1:, 1:]) / det(R)) ** (1 / 3))
    assert result.vif.max() > 10
    assert "Formula: y ~ a + g Reference levels: g = a." in get_summary_text(result)
    assert f"g 3 {result.anova().statistic['g']:.2f}".rstrip("0") in get_summary_text(result)
    dummies = pd.get_dummies(frame, drop_first=True, dtype=float)
    for each in (
        result,
        fit(dummies, "y", "ols"),
        fit("y ~ a * g", frame.drop(["r0", "r1"]).eval("a = a + 50"), "ols"),
    ):
        assert "ridge" not in get_summary_text(each)
    assert "ridge" in get_summary_text(fit(frame.eval("c = a + b**2 / 100"), "y", "ols"))


def test_summary_reports_input_options(frame):
    frame.loc["r7", "a"], frame.loc["r50", "y"] = np.nan, 500
    assert "left out of the fit: r50, r4." in get_summary_text(fit(frame, "y"))
    frame["firm"], frame["w"] = np.arange(120) // 10, np.resize([1, 2], 120)
    summary = get_summary_text(
        fit(frame, "y", cluster="firm", weights="w", keep=["r4"], drop=["r9"])
    )
    for part in "12 clusters", "Weights: w.", "r4 is off the fit", "weight of 0, 1 more row: r9.":
        assert part in summary
    assert "missing values, 1 more row: r7." in summary
    assert "up to 3 lags" in get_summary_text(fit(frame, "y", cov="hac", lags=3))


def test_correct_weights_give_no_note_and_homoscedastic_residuals():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 400)
    result = fit(x, x + x * rng.normal(size=400), weights=x**-2)
    assert result.notes == []
    fitted_values, residuals = get_inlier_points(result.plot("residuals").axes[0]).T
    assert [
        residuals[fitted_values < 4].std(),
        residuals[fitted_values > 7].std(),
    ] == pytest.approx([1, 1], abs=0.2)


def test_data_plot_uses_source_variable_of_terms(frame):
    result = fit("y ~ a + I(a**2)", frame, "ols", offset="b")
    (axes,) = result.plot("data").axes
    assert get_inlier_points(axes) == pytest.approx(np.column_stack([frame.a, frame.y - frame.b]))
    x, curve = axes.lines[0].get_data()
    assert curve == pytest.approx(np.polyval(np.polyfit(frame.a, frame.y - frame.b, 2), x))


def test_added_variable_plot_shows_both_residuals(frame):
    (axes,) = fit("y ~ a + b", frame, "ols").plot("added", "a").axes
    residuals = [sm.OLS(frame[name], sm.add_constant(frame.b)).fit().resid for name in "ay"]
    assert get_inlier_points(axes) == pytest.approx(np.column_stack(residuals))


@pytest.mark.parametrize("model", [None, "y ~ a + g + C(code) + day + flag"])
def test_every_column_type_is_plotted(frame, model):
    frame["code"], frame["flag"] = np.resize([2, 4, 8, 9], 120), frame.b > 0
    frame["day"] = pd.date_range("2020-01-01", periods=120)
    frame.loc["r7", "a"] = np.nan
    result = fit(frame, "y") if model is None else fit(model, frame)
    panels = {axes.get_xlabel(): axes for axes in result.plot("data").axes}
    assert [label.get_text() for label in panels["g"].get_xticklabels()] == list("uvw")
    assert len(get_inlier_points(panels["day"])) == (result.rows.status == "kept").sum()
    with pytest.raises(ValueError, match="predictor"):
        result.plot("residuals", "nothing")


@pytest.mark.parametrize("model", [["--target", "y"], ["--formula", "y ~ a + b + g"]])
def test_command_prints_row_names_with_row_numbers(frame, model, tmp_path, capsys):
    frame.to_csv(tmp_path / "table.csv")
    main(["fit", str(tmp_path / "table.csv"), *model])
    assert "5 (r4)" in capsys.readouterr().out
    main(["fit", str(tmp_path / "table.csv"), *model, "--json"])
    assert json.loads(capsys.readouterr().out)["outliers"] == [5, 51]


def test_report_succeeds_if_data_plot_is_undefined(frame, tmp_path):
    result = fit("y ~ np.log(c - a)", frame.eval("c = a + 0.1 + b**2"), "ols")
    with pytest.raises(ValueError, match="other columns held fixed"):
        result.plot("data")
    assert "Diagnostic plots" in result.report(tmp_path / "fit.html").read_text(encoding="utf-8")
