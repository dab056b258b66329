"""Detection of the columns of a file that are not predictors, such as ids, names and dates."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from metareg.support.arrays import Floats
from metareg.tables.files.names import UNNAMED, normalise_name
from metareg.tables.files.quantities import contains_times, parse_numeric_text
from metareg.tables.files.value_parsing import SAMPLE_SIZE, contains_dates

# A column without a name, as this reader, readr and pandas label it
_UNNAMED = re.compile(rf"({UNNAMED} |\.\.\.)(?P<number>\d+)|Unnamed: (?P<index>\d+)(\.\d+)?")
_ID = re.compile(r"(^|[\W_])(?i:u?u?id)$|[a-z](Id|ID)$|^(?i:id)[\W_]")
_ROW_NUMBER = re.compile(
    r"(?i:(^|[\W_])(nr|row|idx|obs|serial)\W*$|\w[\W_]+(no|num|number)\W*$|^(no\.|#)$)|^No$"
)
# These names may also be measurements (NO is nitric oxide), so the values must be consecutive.
_COUNTER = re.compile(r"(^|[\W_])(no|(?i:num|number|index|case|key))\W*$")
_TIME_NAME = re.compile("t|time|trend|period|hour|day|week|month|quarter|year|age")
COUNTS_ROWS, DATES, NOT_CHOSEN = "counts the rows", "dates", "not chosen"
# A label determines a numeric column if it does so in this fraction of rows, allowing for typos.
MIN_NESTED_FRACTION = 0.9


def find_non_predictors(frame: pd.DataFrame, needs_predictor: bool) -> dict[str, str]:
    """Map each column of `frame` that is not a predictor to the reason.

    With `needs_predictor`, one counter or date column is kept if no other predictor remains.
    """
    values = frame.select_dtypes("number", exclude="timedelta")
    head = values[:SAMPLE_SIZE].to_numpy(dtype=float, na_value=0)
    fractional = set(values.columns[(head != head.round()).any(axis=0)])  # A fast prefilter
    candidates = [name for name in frame if name not in fractional or _UNNAMED.fullmatch(name)]
    unused = {name: why for name in candidates if (why := _find_exclusion_reason(frame[name]))}
    kept = values.drop(columns=values.columns.intersection(list(unused)))
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        if name not in unused and not contains_times(frame[name]):
            unused |= _find_redundant_column(frame[name], kept)
    trends = [name for name, reason in unused.items() if reason in (COUNTS_ROWS, DATES)]
    if needs_predictor and trends and len(unused) == frame.shape[1]:
        del unused[trends[-1]]
    return unused


def find_row_names(frame: pd.DataFrame, unused: dict[str, str]) -> pd.Series | None:
    """Find the unused column that best names the rows: the first of text, or else of numbers."""
    candidates = []
    for name, why in unused.items():
        with suppress(ValueError):  # A column that was not chosen may be unreadable.
            reason = _find_exclusion_reason(frame[name]) if why == NOT_CHOSEN else why
            if reason in ("row names", "names"):
                candidates.append(frame[name])
    return min(candidates, key=lambda column: column.dtype.kind in "iuf", default=None)


def _find_exclusion_reason(column: pd.Series) -> str | None:
    """Return why a column is not a predictor, or None if it may be one."""
    name, present = str(column.name), column.dropna()
    if present.empty:
        return "empty"
    is_fractional = column.dtype.kind == "f" and (present != present.round()).any()
    if unnamed := _UNNAMED.fullmatch(name):
        is_first = unnamed["number"] == "1" or unnamed["index"] == "0"
        is_index = is_first and not is_fractional and present.nunique() == len(column)
        return "row names" if is_index else "no name"
    if is_fractional or column.dtype.kind == "m" or contains_times(column):
        return None
    if column.dtype.kind in "biuf":
        return _find_integer_exclusion_reason(name, present.to_numpy(dtype=float))
    if contains_dates(column):
        return DATES
    unique_count = present.nunique()
    if _ID.search(name) and 2 * unique_count > len(column):
        return "an id"
    if parse_numeric_text(column).dtype.kind in "biuf":
        return None
    if 2 * len(present) < len(column):
        return "notes, mostly empty"
    return "names" if unique_count > max(2, 0.6 * len(column)) else None


def _find_integer_exclusion_reason(name: str, values: Floats) -> str | None:
    """Return why an integer column is not a predictor, or None if it may be one."""
    steps, key = np.diff(values), normalise_name(name)
    is_row_number, is_counter = _ROW_NUMBER.search(name), _COUNTER.search(name)
    is_increasing = len(steps) and steps.min() > 0
    is_serial = is_increasing and (is_row_number or (is_counter and np.median(steps) == 1))
    if _ID.search(name) or is_serial:
        return "an id"
    if key == "date" and values.min() > 20_000:  # A spreadsheet's days, or 20240131
        return DATES
    if len(values) <= 2 or _TIME_NAME.fullmatch(key) or (np.diff(np.sort(values)) != 1).any():
        return None
    return COUNTS_ROWS if values.min() <= 1 or is_row_number or is_counter else None


def _find_redundant_column(label: pd.Series, values: pd.DataFrame) -> dict[str, str]:
    """If `label` determines a column of `values`, they are collinear. Return the one to drop.

    That is the label, such as a standard's name next to its concentration, unless the numeric
    column only enumerates the levels of a text factor.
    """
    for rows in (slice(SAMPLE_SIZE), slice(None)):  # The first rows rule out most columns cheaply.
        sample = values.iloc[rows]
        if sample.empty:
            return {}
        level_medians = sample.groupby(label.iloc[rows], observed=True).transform("median")
        is_nested = (sample == level_medians).sum() >= MIN_NESTED_FRACTION * sample.count()
        values = values.loc[:, is_nested.to_numpy()]
    for name, column in values.items():
        levels = column.groupby(label, observed=True).median().dropna()
        unique_count = levels.nunique()
        if unique_count < min(3, max(2, len(levels))) or len(levels) > 0.6 * column.count():
            continue
        # Allow data-entry errors only if the levels have distinct values, and fewer than by chance.
        mismatch_count = (column - level_medians[name]).abs().gt(0).sum()
        max_mismatches = (1 - MIN_NESTED_FRACTION) * (column.count() - column.value_counts().max())
        if mismatch_count > max_mismatches * (unique_count == len(levels)):
            continue
        is_enumeration = levels.min() in (0, 1) and (np.diff(np.sort(levels)) == 1).all()
        if is_enumeration and not any(re.search(r"\d|^.$", str(level)) for level in levels.index):
            return {str(name): f"codes for {label.name!r}"}
        return {str(label.name): f"labels the values of {name!r}"}
    return {}
