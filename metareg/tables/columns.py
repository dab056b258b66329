"""Numeric encoding of the columns of a frame.

Functions use a column's array where they can: on a small table, the overhead of a Series method
exceeds the arithmetic.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types
lazy import pyarrow as pa

from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.designs import MANY_LEVELS, Design, build_indicators, insert_missing_rows
from metareg.support.errors import InvalidDataError

# A column with a larger fraction of non-numeric cells is text, not numbers with data-entry errors.
MAX_TEXT_FRACTION = 0.5
MAX_DAYS = 100_000  # A larger magnitude, such as 20240131, is not a count of days since 1970.
MAX_LOOP_COLUMNS = 12  # Up to this count, a loop copies columns faster than `take`.


def as_frame(table: Any) -> pd.DataFrame | None:
    """Convert a dict, or a pandas, polars or Arrow table, to a DataFrame; else return None."""
    if type(table) is pd.DataFrame:
        return table
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, dict) and not any(map(types.is_list_like, table.values())):
        return pd.DataFrame([table])
    return pd.DataFrame(table) if isinstance(table, pd.DataFrame | pd.Series | dict) else None


def convert_new_rows(new_data: Any, columns: Sequence[Any]) -> pd.DataFrame | None:
    """Convert a table or a single row to a frame that has `columns`. Return None for an array."""
    if isinstance(new_data, pd.Series) and columns and set(columns) <= set(new_data.index):
        new_data = new_data.to_frame().T.infer_objects()
    frame = as_frame(new_data)
    if frame is None:
        return None
    if missing_columns := [name for name in columns if name not in frame.columns]:
        raise InvalidDataError(f"The new rows have no column {missing_columns[0]!r}.")
    if not frame.columns.is_unique:  # Only the columns in use must have unique names.
        check_unique_columns(frame := frame[list(columns)])
    return frame


def require_frame(new_data: Any, columns: Sequence[Any]) -> pd.DataFrame:
    """Call `convert_new_rows`, and reject an array."""
    if (frame := convert_new_rows(new_data, columns)) is None:
        raise ValueError(
            f"The new rows must be a data frame with the columns {columns}, "
            f"not {type(new_data).__name__}."
        )
    return frame


def extract_numeric_matrix(frame: pd.DataFrame, columns: Sequence[Any]) -> Floats | None:
    """Copy `columns` into a matrix, or return None unless all of them have a numeric dtype."""
    if len(columns) > MAX_LOOP_COLUMNS:
        indices, dtypes = [frame.columns.get_loc(name) for name in columns], frame.dtypes.tolist()
        if any(dtypes[j].kind not in "biuf" for j in indices):
            return None
        return frame.take(indices, axis=1).to_numpy(float, copy=True, na_value=np.nan)
    selected = [frame[name] for name in columns]
    if any(column.dtype.kind not in "biuf" for column in selected):
        return None
    matrix = np.empty((len(frame), len(columns)), order="F")
    for j, column in enumerate(selected):
        matrix[:, j] = convert_to_floats(column)
    return matrix


def check_unique_columns(frame: pd.DataFrame) -> None:
    """Raise InvalidDataError if two columns have the same name."""
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InvalidDataError(f"Two columns are both named {repeated!r}.")


def convert_arrow_column(column: pd.Series) -> pd.Series:
    """Convert an Arrow-backed column to pandas' default dtypes, for uniform missing values."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    return pa.array(column).to_pandas().set_axis(column.index).rename(column.name)


def infer_column_type(column: pd.Series) -> pd.Series:
    """Convert a text or object column to numbers or dates, if its values are of that type.

    A column that is mostly text is returned unchanged. Text among numbers raises InvalidDataError.
    """
    dtype = (column := convert_arrow_column(column)).dtype
    if not isinstance(dtype, pd.StringDtype) and not (
        isinstance(dtype, np.dtype) and dtype.kind in "OSU"
    ):
        return column
    if isinstance(dtype, np.dtype) and types.infer_dtype(column) in ("date", "datetime"):
        return pd.to_datetime(column, utc=True)
    codes, unique_values = _factorize_column(column)
    converted = pd.to_numeric(unique_values, errors="coerce").astype(float)
    is_text = np.isnan(converted)
    if is_text.any():
        if is_text.all():
            return column
        present, non_numeric = codes >= 0, np.append(is_text, False)[codes]
        if is_text.sum() > 1 and non_numeric.sum() > MAX_TEXT_FRACTION * present.sum():
            return column
        raise build_cell_error(column, non_numeric, "a number")
    return pd.Series(np.append(converted, np.nan)[codes], column.index, name=column.name)


def _factorize_column(column: pd.Series) -> tuple[Ints, Any]:
    """Return each cell's index among the unique values (-1 if missing), and those values."""
    codes, values = column.array.factorize()
    return codes, np.asarray(values, dtype=object)


def is_boolean_column(column: pd.Series) -> bool:
    """Return whether every value that is not missing is a boolean."""
    return types.infer_dtype(column) == "boolean"


def is_missing(column: pd.Series) -> Mask:
    """Return the mask of the missing cells."""
    if _has_numpy_numbers(column):
        return np.isnan(column.values)
    return np.asarray(column.array.isna())


def _has_numpy_numbers(column: pd.Series) -> bool:
    return isinstance(dtype := column.dtype, np.dtype) and dtype.kind in "biuf"


def build_cell_error(column: pd.Series, invalid: pd.Series | Mask, expected: str) -> ValueError:
    """Build the error that names the first cell in the mask `invalid`, and `expected`."""
    first_index = int(np.argmax(np.asarray(invalid)))
    suffix = f" ({invalid.sum() - 1:,} more like it)" if invalid.sum() > 1 else ""
    label, cell = column.index[first_index], column.iloc[[first_index]].tolist()[0]
    return InvalidDataError(
        f"Row {label}, column {column.name!r}: {cell!r} is not {expected}{suffix}."
    )


@dataclass(frozen=True)
class Encoding:
    """A column's encoding: a number, days since 1970, or dummies for ``levels[first:]``."""

    column: Any
    kind: Literal["number", "date", "factor"]
    levels: tuple[Any, ...] = ()
    first: int = 1

    @property
    def names(self) -> list[Any]:
        """The names of the encoded columns."""
        if self.kind != "factor":
            return [self.column]
        return [f"{self.column}[{'T.' * self.first}{level}]" for level in self.levels[self.first :]]

    @property
    def role(self) -> str:
        """The column's role, as the summary describes it."""
        if self.kind == "factor":
            return f"factor with {len(self.levels):,} levels"
        return "date, in days" if self.kind == "date" else "number"

    def __call__(self, column: pd.Series) -> Design:
        """Encode a column as a matrix with one column for each of `names`."""
        if self.kind == "date":
            return convert_to_days(column)[:, None]
        if self.kind == "number":
            return convert_to_floats(column)[:, None]
        codes = self.compute_codes(column)
        if len(self.levels) >= MANY_LEVELS:
            present_rows = np.flatnonzero(codes >= 0)
            dummies = build_indicators(codes[present_rows], len(self.levels))[:, self.first :]
            return insert_missing_rows(dummies, present_rows, len(codes))
        dummies = (codes[:, None] == np.arange(self.first, len(self.levels))).astype(float)
        dummies[codes < 0] = np.nan
        return dummies

    def compute_codes(self, column: pd.Series) -> Ints:
        """Return the index of each cell's level, or -1 where the cell is missing."""
        value_indices, values = _factorize_column(column)
        code_by_level = {level: k for k, level in enumerate(self.levels)}
        codes = np.array([*(code_by_level.get(value, -1) for value in values), -1])[value_indices]
        if (unseen := (codes < 0) & (value_indices >= 0)).any():
            raise build_cell_error(column, unseen, "a level of the fitted data")
        return codes


def convert_to_days(column: pd.Series) -> Floats:
    """Convert dates to days since 1970. A number is taken to be such a count already."""
    column = convert_arrow_column(column).infer_objects()
    if types.is_numeric_dtype(column):
        day_counts = column.astype(float)
        invalid = day_counts.abs() > MAX_DAYS
    else:
        dates = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
        day_counts = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta("1D")
        invalid = dates.isna() & column.notna()
    if invalid.any():
        raise build_cell_error(
            column, invalid, "a date such as 2024-01-31, or a count of days since 1970"
        )
    return day_counts.to_numpy(dtype=float, na_value=np.nan)


def convert_to_floats(column: pd.Series) -> Floats:
    """Convert a column to floats, and durations to days. Any other value is an error."""
    if _has_numpy_numbers(column):
        return np.asarray(column.values, dtype=float)
    column = convert_arrow_column(column)
    if types.is_timedelta64_dtype(column):
        column = column / pd.Timedelta("1D")
    if types.is_complex_dtype(column) or types.is_datetime64_any_dtype(column):
        raise InvalidDataError(
            f"Column {column.name!r} must contain real numbers, not {column.dtype}."
        )
    if not types.is_numeric_dtype(column):
        converted = pd.to_numeric(column.astype(object), errors="coerce")
        if (invalid := converted.isna() & column.notna()).any():
            raise build_cell_error(column, invalid, "a number")
        column = converted
    return column.to_numpy(dtype=float, na_value=np.nan)


def infer_encoding(column: pd.Series, all_levels: bool = False) -> Encoding:
    """Choose the encoding of a complete column. `all_levels` gives every level a dummy."""
    if (kind := column.dtype.kind) == "M":
        return Encoding(column.name, "date")
    if kind in "biufcm":
        return Encoding(column.name, "number")
    factor = build_factor_encoding(column, all_levels)
    if len(factor.levels) > max(2, 0.9 * len(column)):
        raise InvalidDataError(
            f"Column {column.name!r} has {len(factor.levels):,} unique values in "
            f"{len(column):,} rows, so it is an identifier. Make it the index, or drop it."
        )
    return factor


def build_factor_encoding(column: pd.Series, all_levels: bool = False) -> Encoding:
    """Encode a column as a factor of the levels that occur in it."""
    uniques = column.array.factorize()[1]
    values = np.asarray(uniques, dtype=object)
    if isinstance(uniques, pd.Categorical):
        values = values[uniques.codes.argsort()]
    else:
        with suppress(TypeError):  # Unorderable values keep their order of appearance.
            values = pd.factorize(values, sort=True)[1]
    levels = tuple(values)
    return Encoding(column.name, "factor", levels, 0 if all_levels or len(levels) == 1 else 1)
