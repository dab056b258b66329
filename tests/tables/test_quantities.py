"""Distinguishing measurements written as text from labels and factor levels."""

import numpy as np
import pandas as pd
import pytest

from metareg import InvalidDataError, read_table

INDICES = np.arange(24)


@pytest.fixture
def read_columns(tmp_path):
    def write_and_read(columns, **options):
        table = pd.DataFrame({name: np.resize(cells, 24) for name, cells in columns.items()})
        table.assign(z=np.sin(INDICES), y=np.cos(INDICES)).to_csv(tmp_path / "f", index=False)
        return read_table(tmp_path / "f", "y", **options)

    return write_and_read


@pytest.mark.filterwarnings("ignore:Column 'x' is read as numbers")
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12.3 kg", "-", "-4kg"], [12.3, np.nan, -4]),
        (["1,5 mg/m3", "2,25 mg/m3"], [1.5, 2.25]),
        (["08:30", "12:15", "-"], [8.5, 12.25, np.nan]),
        (["12:30 AM", "1:15 PM"], [0.5, 13.25]),
        (["0:45:00", "1 day, 2:00:36"], [0.75, 26.01]),
        (["1h 30min", "45 min"], [1.5, 0.75]),
    ],
)
def test_units_times_and_durations(read_columns, cells, values):
    assert read_columns({"x": cells}).X.x.tolist()[: len(values)] == pytest.approx(
        values, nan_ok=True
    )


@pytest.mark.parametrize(
    "levels",
    [
        ["+", "-"],
        ["1:10", "1:20", "1:40"],
        ["<18", "18-65", ">65"],
        ["1B", "2B"],
        ["1 g", "5 mg"],
        ["5 mg", "9 mg", "placebo"],
    ],
)
def test_factor_levels_are_not_parsed_as_quantities(read_columns, levels):
    assert read_columns({"x": levels}).X.x.tolist()[: len(levels)] == levels


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["0.3", "n.d.", "<0.05"], "Row 2, column 'x': 'n.d.' is not a number"),
        (["n.d.", "<0.05"], "Row 1, column 'x'"),
        ([("low", "failed", k / 7)[k % 3] for k in INDICES], "Row 1, column 'x': 'low'"),
        ([f"{k}.5 {'g' if k == 4 else 'kg'}" for k in INDICES], "Row 5, column 'x'.* not in 'kg'"),
        (["1:02:03", "1:10:00", "59:30"], "Row 3, column 'x': '59:30' is not a time"),
    ],
)
def test_invalid_measurements_are_rejected(read_columns, cells, message):
    with pytest.raises(InvalidDataError, match=message):
        read_columns({"x": cells})
    assert read_columns({"x": cells}, ignore=["x"]).unused == {"x": "ignored"}


def test_custom_missing_markers(read_columns):
    X = read_columns({"x": ["1.5", "Undetermined", "-999.0"]}, missing=["Undetermined", -999]).X
    assert X.x.isna().tolist() == [False, True, True] * 8


def test_redundant_label_is_excluded_despite_data_entry_error(read_columns):
    columns = {
        "std": [f"s{k // 4}" for k in INDICES],
        "conc": np.where(INDICES == 5, 50, INDICES // 4 / 2),
    }
    assert read_columns(columns).unused == {"std": "labels the values of 'conc'"}
    assert not read_columns(columns, factors=["std"]).unused


def test_numeric_codes_of_factor_are_excluded(read_columns):
    table = read_columns(
        {"crop": ["oat", "rye", "pea"], "code": [1, 2, 3], "rare": 1 * (INDICES == 3)}
    )
    assert table.unused == {"code": "codes for 'crop'"}


def test_increasing_integers_are_id_only_if_named_or_consecutive(read_columns):
    increasing = 5 + INDICES**2
    table = read_columns(
        {
            "NO": increasing,
            "price index": increasing,
            "Sample No": increasing,
            "case": INDICES + 100,
        }
    )
    assert table.unused == {"Sample No": "an id", "case": "an id"}


def test_commas_in_names(read_columns):
    table = read_columns(
        {"Level, cm": INDICES / 2, "a": INDICES / 3, "b": INDICES / 5, "ab": INDICES / 7},
        predictors="a,level,cm,b",
    )
    assert list(table.X) == ["a", "Level, cm", "b"]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": ["1,5", "2,25"], "x": ["38.585", "900"]}, {}, "decimal mark with decimal="),
        ({"x": ["01/02/2024", "03/04/2024"]}, {"predictors": "x"}, "dates='dmy' or dates='mdy'"),
        ({"x": ["aa", "Aa", "AA"]}, {}, r"factors=\['x'\]"),
        ({"x": ["0.3", "n.d."]}, {}, "missing=, ignore= and factors="),
    ],
)
def test_ambiguous_value_error_names_python_parameter(read_columns, columns, options, message):
    with pytest.raises(InvalidDataError, match=message):
        read_columns(columns, **options)
