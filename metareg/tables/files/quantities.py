"""Measurements that are written as text: with a unit, as a time, or as a detection limit."""

import warnings

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from metareg.support.errors import InvalidDataError, format_option
from metareg.support.pages import format_conjunction
from metareg.tables.columns import build_cell_error, infer_column_type
from metareg.tables.files.arrow_batches import Column, match_pattern
from metareg.tables.files.numerals import FLOAT_LITERAL, NUMERAL
from metareg.tables.files.value_parsing import DETECTION_LIMIT, SAMPLE_SIZE, sample_values

MAX_QUANTITY_LEVELS = 10  # Up to this many unique values may be levels, even with mixed units.
_AMOUNT = r"^[-+\x{2212}]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?\pZ?"
_QUANTITY = _AMOUNT + r"(?P<unit>[\pL°‰][\pL°/²³·%]*(?:\^?-?[123])?)$"
_NUMBER_FIRST = r"^[-+.,<>≤≥=\s\x{2212}]*(\d|(?i:inf(inity)?)$)"
_CLOCK = r"^(\d+):([0-5]\d(?:\.\d+)?)(?::([0-5]\d(?:\.\d+)?))? ?([AaPp][Mm])?$"
_DURATION = (
    r"^(?:\d+(?:\.\d+)? ?(?:d|days?|h|hr|hours?|m|min|minutes?|s|sec|seconds?|ms),? ?)*"
    r"(?:\d+:\d\d:\d\d(?:\.\d+)?)?$"
)


def strip_unit(cells: Column) -> Column:
    """Strip the one unit that all numbers of a column carry, as in 12.3 kg, if there is one."""
    sample = cells.drop_null()[:SAMPLE_SIZE]
    if not 2 * len(units := _extract_units(sample)) > len(sample):
        return cells
    unit = units[0].as_py()
    is_quantity = match_pattern(cells, rf"{_AMOUNT}\Q{unit}\E$")
    other_cells = cells.filter(~is_quantity).drop_null()
    if match_pattern(other_cells, f"{_QUANTITY}|{NUMERAL}").any():
        return cells
    has_levels = len(other_cells) and len(cells.unique()) <= MAX_QUANTITY_LEVELS  # 5 mg, placebo
    if has_levels or match_pattern(cells.drop_null(), r"^\d+[A-Z]$").all():  # 3B is a name.
        return cells
    numbers = pc.binary_replace_slice(cells, -len(unit.encode()), 2**30, "")
    return pc.if_else(is_quantity, pc.utf8_rtrim_whitespace(numbers), cells)


def _extract_units(cells: pa.Array | Column) -> pa.Array | Column:
    """Extract the units of the `cells` that are quantities."""
    quantities = cells.filter(match_pattern(cells, r"^\W?[.,]?\d"))  # A fast prefilter
    return pc.struct_field(pc.extract_regex(quantities, _QUANTITY), "unit").drop_null()


def contains_times(column: pd.Series) -> bool:
    """Return whether most cells are times or durations. 1:20 is a dilution, and 5 m a length."""
    if column.dtype.kind != "O":
        return False
    sample = pa.array(sample_values(column).astype("string"))
    is_time = match_pattern(sample, f"{_CLOCK}|{_DURATION}")
    is_ambiguous = match_pattern(sample, r"^(1:\d+|[\d.]+ ?m|)$")
    return bool(2 * is_time.sum() > len(sample) >= 2 * is_ambiguous.sum())


def parse_hours(column: pd.Series) -> pd.Series:
    """Convert times and durations to hours. 12:30 is 12.5, whether it is h:mm or m:ss."""
    text = column.dropna().astype("string")
    clock = text.str.extract(_CLOCK)
    hour, minute, second = (clock[field].astype(float) for field in range(3))
    meridiem = clock[3].str.lower()
    hour = hour.where(meridiem.isna(), hour % 12 + 12 * meridiem.isin(["pm"]))
    hours = hour + minute / 60 + second.fillna(0) / 3600
    durations = text[hours.isna() & text.str.match(_DURATION)]
    hours = hours.fillna(pd.to_timedelta(durations, errors="coerce") / pd.Timedelta("1h"))
    has_two_fields = hour.notna() & second.isna()  # Mixed with 1:02:03, 59:30 is ambiguous.
    if (invalid := hours.isna() | (has_two_fields != (has_two_fields.mean() > 0.5))).any():
        raise build_cell_error(text, invalid, "a time in the format of the other rows")
    example = f"{text.iloc[0]!r} is {hours.iloc[0]:.6g}"
    warnings.warn(f"Column {column.name!r} is read as numbers: {example}.", stacklevel=1)
    return hours.reindex(column.index).rename(column.name)


def parse_numeric_text(column: pd.Series) -> pd.Series:
    """Convert numeric text to floats. Reject measurements that would be misread as levels."""
    text = column.astype("string")
    if column.dtype != object and not match_pattern(pa.array(text), _NUMBER_FIRST).any():
        return column  # The checks below are slow on a million unique strings.
    counts = text.value_counts(sort=False)
    cells = pa.array(counts.index.array, pa.large_string())
    is_number, is_limit = match_pattern(cells, FLOAT_LITERAL), match_pattern(cells, DETECTION_LIMIT)
    has_mixed_limits = 0 < match_pattern(cells.filter(is_limit), r"\d").sum() < is_limit.sum()
    is_measured = 2 * counts[is_number | is_limit].sum() > counts.sum()
    is_censored = is_measured and (is_number.any() or has_mixed_limits)
    if not is_number.all() and (is_number.mean() > 0.5 or is_censored):
        error = build_cell_error(column, text.isin(counts.index[~is_number]), "a number")
        options = format_conjunction(list(map(format_option, ["missing", "ignore", "factors"])))
        raise InvalidDataError(f"{error} Replace it, or see {options}.")
    units = _extract_units(cells.filter(match_pattern(cells, r"[\s.,]")))
    # Few values, such as 500 mg and 1 g, are levels. Many suffixes, as in 12 Main, are names.
    if 2 * len(units) > len(cells) > MAX_QUANTITY_LEVELS and len(units.unique()) <= 4:
        unit = units.to_pandas().mode()[0]
        suffixes = text.str.replace(r"^[-+\d.,' ]*", "", regex=True).fillna(unit)
        if (has_other_unit := (suffixes != unit).astype(bool)).any():
            raise build_cell_error(column, has_other_unit, f"in {unit!r} like the other rows")
    return infer_column_type(column)
