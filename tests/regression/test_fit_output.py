"""Summaries, plots and HTML reports."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import LINEAR_METHODS

from metareg import datasets, fit


@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_every_method_reports_plots_and_pickles(method, frame, tmp_path):
    result = fit(frame, "y", method)
    assert result.outliers.tolist() == ([] if method in ("ols", "lasso") else ["r4", "r50"])
    assert result.params["g[T.v]"] == pytest.approx(5, abs=1.5)
    assert "data:image/png" in result.report(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert (result.predict(frame, "prediction").eval("upper - lower") > 0).all()
    assert pickle.loads(pickle.dumps(result)).summary() == result.summary()


def test_column_and_row_names_are_escaped(frame, tmp_path):
    names = ["<script>alert(1)</script>", "$\\frac{$", "__import__('os').abort()", "_y $x^$"]
    frame = frame.set_axis(names, axis=1).rename(index={"r4": "<img src=x> $\\bad$"})
    page = fit(frame, names[3]).report(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<img src=x" not in page
    assert "&lt;script&gt;" in page


def make_gaussian_data(n=60):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, 20 + X.sum(axis=1) + rng.normal(0, 0.5, n)


def test_summary_shows_erroneous_cell():
    X, y = make_gaussian_data()
    X[5, 1] = 999
    result = fit(X, y)
    assert result.rows.value[5] == 999
    (line,) = [line for line in result.summary().splitlines() if line.startswith("5 ")]
    assert line.split()[1:4] == ["outlier", "x2", "999"]
    assert line.endswith("code for missing")
    assert "withstands 19 outliers among 60 rows" in result.summary()
    assert "errors are robust" in result.summary()
    assert "errors are classical" in fit(X, y, cov="classical").summary()


def test_suspect_is_never_labelled_good_leverage():
    X, y = make_gaussian_data()
    X[0], suspect_count = 5, 0
    for shift in np.arange(0, 4, 0.2):
        y[0] = 30 + shift
        result = fit(X, y)
        row = result.rows.iloc[0]
        is_good_leverage = row.status == "kept" and abs(row.t) <= 2.5
        assert (result.leverage.kind[0] == "good leverage") == is_good_leverage
        if row.status == "suspect":
            suspect_count += 1
            assert "suspect" in result.summary().sections[0].paragraphs[0]
    assert suspect_count


def test_ols_rejects_noise_option():
    with pytest.raises(ValueError, match="noise='normal' applies only"):
        fit(*datasets.load("hills"), "ols", noise="normal")


def test_plot_subsampling_keeps_largest_residuals():
    X, y = make_gaussian_data(12_000)
    y[[1, 5003]] += [30, -20]
    result = fit(X, y, "ols")
    for axes in result.plot().axes:
        plotted = np.asarray(axes.collections[-1].get_offsets())[:, 1]
        values = result.rows["t" if "studentised" in axes.get_ylabel() else "residual"]
        assert len(plotted) < 8000
        assert np.isin(values[values.abs().nlargest(50).index], plotted).all()


def test_fitted_plot_shows_nonlinearity_and_heteroscedasticity():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, 1000)
    result = fit(x, 5 * x - 20 + (x - 3) ** 2 + 0.2 * x * rng.normal(size=1000))
    (axes,) = result.plot("fitted").axes
    intercept, slope = result.params
    for curve in axes.lines[1:]:
        curve_x = (curve.get_xdata() - intercept) / slope
        expected = 5 * curve_x - 20 + (curve_x - 3) ** 2 - curve.get_xdata()
        assert np.abs(curve.get_ydata() - expected).mean() < 0.2
    band = pd.DataFrame(axes.collections[0].get_paths()[0].vertices).groupby(0)[1].agg(np.ptp)
    assert band.iloc[-5] > 2 * band.iloc[5]


def test_summary_names_row_that_a_heavy_tail_may_explain():
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=1000), rng.standard_t(2.5, 1000)
    result = fit(x, x + noise)
    assert np.abs(noise).argmax() in result.outliers
    assert "may be a heavy tail, heteroscedasticity or nonlinearity" in result.summary()
