import numpy as np
import pytest
from helpers import prepend_ones

from metareg import InvalidDataError, datasets, fit, minimize
from metareg.optimizers import pareto_front
from metareg.problems import ParetoLTS

X, y = datasets.load("stackloss")
X = X.set_axis([f"day {k}" for k in range(len(y))])
y = y.set_axis(X.index)


@pytest.mark.parametrize(
    "objectives", ["rss+psi", "rss+predictor_count", "rss+outlier_count+predictor_count"]
)
def test_each_point_is_least_squares_on_its_rows_and_predictors(objectives):
    front = minimize(ParetoLTS(X, y, objectives, h=19), "exact").front
    for point, mask in enumerate(front.masks):
        result, kept = fit(X, y, front, point=point), ~mask[:21]
        columns = list(X.columns[mask[21:]] if len(mask) > 21 else X.columns)
        expected = np.linalg.lstsq(prepend_ones(X[columns].to_numpy(float))[kept], y[kept])[0]
        assert result.selected == columns
        assert result.redundant == []
        assert result.params[["Intercept", *columns]].to_numpy() == pytest.approx(expected)
        assert list(result.rows.query("weight == 0").index) == list(X.index[~kept])
        assert (result.resid[kept] ** 2).sum() == pytest.approx(front.table.rss[point])
        assert result.df_resid == pytest.approx(kept.sum() - len(expected))
        assert result.bse.isna().all()
        assert f"point = {point}" in " ".join(result.summary().split())


def test_formula_with_factor_and_missing_row_gives_a_reusable_front(tmp_path):
    frame = X.set_axis(list("abc"), axis=1).assign(y=y, g=list("uvw") * 7)
    frame.loc["day 5", "y"] = np.nan
    options = {"data": frame, "point": 3}
    first = fit("y ~ a + g", method="pareto-lts", objectives="rss+outlier_count", **options)
    second = fit("y ~ a + g", method=first.raw.front, **options)
    expected = frame.index.drop("day 5")[first.raw.front.masks[3]]
    assert list(first.outliers) == list(second.outliers) == list(expected)
    assert first.params.equals(second.params)
    assert expected[0] in second.report(tmp_path / "point.html").read_text(encoding="utf-8")


def test_weighted_front_needs_its_weights():
    weights = np.linspace(1, 9, 21)
    front = minimize(ParetoLTS(X, y, weights=weights), evals=500).front
    rows = fit(X, y, front, point=0, weights=weights).rows
    assert rows.weight @ rows.residual**2 == pytest.approx(front.table.rss[0])
    for other_weights in None, weights[::-1]:
        with pytest.raises(InvalidDataError, match="differ in weights"):
            fit(X, y, front, point=0, weights=other_weights)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"point": None}, "point=0"),
        ({"point": 500}, "point must be"),
        ({"X": X.iloc[:, ::-1]}, "differ in X"),
        ({"y": y + 1}, "differ in y"),
        ({"fit_intercept": False}, "differ in fit_intercept"),
        ({"evals": 10}, "without a search"),
        ({"h": 17}, "'h'"),
        ({"method": "lts"}, "'point'"),
        ({"method": "joint-bic"}, "has one objective"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    defaults = {"X": X, "y": y, "method": pareto_front(X, y, evals=100), "point": 0}
    with pytest.raises(ValueError, match=message):
        fit(**defaults | arguments)
