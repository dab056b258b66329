"""Parsing of missing-value markers, dates and factor levels in their various formats."""

import re
import unicodedata
from functools import partial

import pandas as pd

from metareg.support.errors import InvalidDataError, format_option
from metareg.tables.columns import build_cell_error

MISSING_MARKERS = ["", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>"]
MISSING_MARKERS += ["NaN", "nan", "NAN", "NULL", "null"]
SAMPLE_SIZE = 200  # The number of cells sampled to detect a column's type
DASHES = ["-", "--", "---", "\u2013", "\u2014", "\u2212"]
DETECTION_LIMIT = (
    r"(?i)^([<>≤≥]=? ?([\d.,]+(e-?\d+)?|l?lo[dq]|m?dl)|n\.?d\.?|b[dq]l|b?lo[dq]|blq|trace)$"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_NUMERIC_DATE = r"(\d{1,2})([-/.])(\d{1,2})[-/.](?:\d{4}|\d\d)\b"
_DATE = (
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d$|{_NUMERIC_DATE}"
    rf"|(\w+, )?(\d\d?\w*[-. ]+{_MONTH}|{_MONTH}( \d\d?\w*)?)[-, ]+\d{{2,4}})($|[ T,])"
)


def sample_values(column: pd.Series) -> pd.Series:
    """Return the first `SAMPLE_SIZE` cells that are not missing."""
    head = column.head(10 * SAMPLE_SIZE).dropna()
    return (head if len(head) >= SAMPLE_SIZE else column.dropna()).head(SAMPLE_SIZE)


def unify_levels(column: pd.Series) -> pd.Series:
    """Merge spellings of one level, such as North, north and "North.", into the most frequent."""
    if column.dtype.kind in "biuf":
        return column
    canonical_by_key: dict[str, str] = {}
    spellings = {}
    for level in column.value_counts().index:
        key = " ".join(unicodedata.normalize("NFKC", str(level)).casefold().rstrip(".").split())
        spelling = unicodedata.normalize("NFC", level) if isinstance(level, str) else level
        spellings[level] = canonical = canonical_by_key.setdefault(key, spelling)
        if spelling != canonical and len(key) <= 2 and level.casefold() == canonical.casefold():
            raise InvalidDataError(  # Such as the genotypes aa, Aa and AA
                f"Row {(column == level).idxmax()}, column {column.name!r}: {level!r} may be "
                f"{canonical!r} or another level. Use one spelling, or keep both with "
                f"{format_option('factors', [column.name])}."
            )
    return column if list(spellings) == list(spellings.values()) else column.map(spellings)


def contains_dates(column: pd.Series) -> bool:
    """Return whether `column` has a date dtype, or most of its first values look like dates."""
    is_date = [bool(re.match(_DATE, str(cell))) for cell in sample_values(column)]
    return column.dtype.kind == "M" or 2 * sum(is_date) > len(is_date)


def parse_dates(column: pd.Series, order: str | None) -> pd.Series:
    """Parse a column as dates. `order` is "dmy" or "mdy", for ambiguous ones like 01/02/2024."""
    if column.dtype.kind == "M":
        return column
    text = column.astype("string")
    fields = text.str.extract(f"^{_NUMERIC_DATE}").dropna()
    first_field, second_field = fields[0].astype(int), fields[2].astype(int)
    if order is None and (first_field != second_field).any():
        if (first_field > 12).any() or (fields[1] == ".").all():
            order = "dmy"
        elif (second_field > 12).any():
            order = "mdy"
        else:
            row = (first_field != second_field).idxmax()
            options = " or ".join(format_option("dates", each) for each in ("dmy", "mdy"))
            message = f"{column[row]!r} may have the day or the month first. Use {options}."
            raise InvalidDataError(f"Row {row}, column {column.name!r}: {message}")
    parse = partial(pd.to_datetime, format="mixed", errors="coerce", utc=True)
    dates = parse(text, format="ISO8601")
    is_day_first = text.index.isin(fields.index) & (order == "dmy")
    dates = dates.combine_first(parse(text[dates.isna() & ~is_day_first]))
    dates = dates.combine_first(parse(text[dates.isna() & is_day_first], dayfirst=True))
    months = second_field if order == "dmy" else first_field
    invalid = (dates.isna() & text.notna()) | text.index.isin(months.index[months > 12])
    if invalid.any():
        raise build_cell_error(column, invalid, "a date in the format of the other rows")
    return dates.rename(column.name)
