"""Frames, formulas and missing values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from metareg import InvalidDataError, fit


def test_frames_and_formulas_agree_and_keep_labels(frame):
    fits = [
        fit("y ~ a + b + C(g)", data=frame),
        fit("y ~ .", data=frame),
        fit(frame, "y"),
        fit(frame[["a", "b", "g"]], frame.y),
    ]
    for result in fits:
        assert result.outliers.tolist() == ["r4", "r50"]
        assert result.params.to_numpy() == pytest.approx(fits[0].params.to_numpy())
        assert result.predict(frame[:3]).to_numpy() == pytest.approx(
            result.fittedvalues[:3].to_numpy()
        )
    table = pl.from_pandas(frame)
    assert fit(table.drop("y"), table["y"]).outliers.tolist() == [4, 50]
    assert fit("y ~ a + b + g", data=table).outliers.tolist() == [4, 50]
    with pytest.raises(InvalidDataError, match=r"r0.*'g'.*'new'"):
        fits[2].predict(frame.assign(g="new"))


def test_incomplete_rows_are_dropped_and_listed(frame):
    frame.loc["r1", "a"], frame.loc["r2", "g"], frame.loc["r3", "y"] = np.nan, None, np.nan
    for result in (fit(frame, "y"), fit("y ~ a + b + g", data=frame)):
        assert result.dropped_rows.tolist() == ["r1", "r2", "r3"]
        assert np.flatnonzero(result.outlier_mask).tolist() == [4, 50]
        assert "r1, r2, r3" in result.summary()


def test_response_in_different_row_order_is_rejected(frame):
    with pytest.raises(InvalidDataError, match="different orders"):
        fit(frame[["a", "b"]], frame.y[::-1])


def test_coefficients_without_intercept_are_level_means(frame):
    result = fit(frame[["g", "y"]], "y", "ols", fit_intercept=False)
    assert result.coefficients == pytest.approx(frame.groupby("g").y.mean().to_numpy())


@pytest.mark.parametrize(
    ("levels", "dtype", "ordered"),
    [
        (["c", "a", "b"], "string", ["a", "b", "c"]),
        (["c", "a", "b"], pd.CategoricalDtype(["b", "absent", "c", "a"]), ["b", "c", "a"]),
        ([30, 4, 100], "category", [4, 30, 100]),
    ],
)
def test_levels_are_sorted_unless_they_have_an_order(frame, levels, dtype, ordered):
    frame = frame.assign(g=np.resize(levels, len(frame))).astype({"g": dtype})
    for result in fit(frame[["g", "y"]], "y", "ols"), fit("y ~ factor(g)", frame, "ols"):
        means = frame.y.groupby(frame.g.astype(object)).mean()[ordered].to_numpy()
        assert result.coefficients == pytest.approx([means[0], *(means[1:] - means[0])])


def test_new_rows_are_matched_by_column_name(frame):
    result = fit(frame[["a", "b"]], frame.y)
    assert result.predict(frame[["b", "a"]]).to_numpy() == pytest.approx(
        result.fittedvalues.to_numpy()
    )


def test_different_row_labels_are_rejected(frame):
    with pytest.raises(InvalidDataError, match="different row labels"):
        fit(frame[["a"]][1:], frame.y[:-1])


def test_masked_values_are_missing(frame):
    X, y = np.ma.array(frame[["a", "b"]].to_numpy()), np.ma.array(frame.y.to_numpy().astype(int))
    X[2, 1] = y[7] = np.ma.masked
    for result in fit(X, y, "ols"), fit({"a": X[:, 0], "b": X[:, 1]}, y, "ols"):
        assert result.dropped_rows.tolist() == [2, 7]
        assert np.flatnonzero(np.isnan(result.predict(X))).tolist() == [2]


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_and_arrow_columns(frame, backend):
    frame = frame.assign(
        b=frame.b.astype(str),
        day=pd.to_datetime(np.arange(120) ** 2, unit="D"),
        wait=pd.to_timedelta(np.arange(120) % 7, unit="h"),
    )
    for row, name in enumerate(frame):
        frame.loc[f"r{row}", name] = None
    expected, table = fit(frame, "y", "ols"), frame.convert_dtypes(dtype_backend=backend)
    for result in fit(table, "y", "ols"), fit("y ~ .", table, "ols"):
        assert len(result.dropped_rows) == 6
        assert dict(result.params) == pytest.approx(dict(expected.params))
        assert list(result.predict(table)) == pytest.approx(
            list(expected.predict(frame)), nan_ok=True
        )


def test_fit_is_unaffected_by_input_mutation(frame):
    X, y = frame[["a", "b"]].to_numpy(copy=True), frame.y.to_numpy(copy=True)
    table = pd.DataFrame(X, columns=["a", "b"], copy=False)
    before, fits = (X.copy(), y.copy()), [fit(X, y, "ols"), fit(table, y, "ols")]
    X[:], y[:] = 0, 0
    for result in fits:
        assert np.array_equal(result.data.X, before[0])
        assert np.array_equal(result.rows.observed, before[1])


def test_single_new_row_uses_fitted_encoding(frame):
    frame = frame.drop(columns="b").assign(day=pd.date_range("2020-01-01", periods=120))
    point = {"a": frame.a.iloc[0], "g": "u", "day": "2020-01-01"}
    for result in fit(frame, "y", "ols"), fit("y ~ .", frame, "ols"):
        for new in point, point | {"day": 18262}, frame.iloc[0]:
            assert list(result.predict(new)) == pytest.approx([result.fittedvalues.iloc[0]])
        assert np.isnan(result.predict(point | {"g": None})).all()
        for invalid in {"g": 50}, {"a": "u"}, {"day": 20200101}, {"day": "01/02/2020"}:
            with pytest.raises(InvalidDataError, match=f"column '{next(iter(invalid))}'"):
                result.predict(point | invalid)
