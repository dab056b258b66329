"""A binomial response that is written as two labels, such as "No" and "Yes"."""

from typing import Any

import numpy as np
import pandas as pd

from metareg.support.errors import InvalidDataError
from metareg.support.pages import format_list
from metareg.tables.columns import (
    as_frame,
    build_factor_encoding,
    infer_column_type,
    is_boolean_column,
)

type Levels = tuple[Any, ...]


def encode_response(table: Any, y: Any, formula: str | None) -> tuple[Any, Any, Levels]:
    """Replace the labels of the response, in `table` or in `y`, by 0 and 1. Return them too."""
    name = y if formula is None else formula.partition("~")[0].strip().strip("`")
    if not isinstance(name, str):
        column: Any = as_frame(y) if hasattr(y, "to_pandas") or isinstance(y, pd.DataFrame) else y
        column = column.squeeze(axis=1) if isinstance(column, pd.DataFrame) else column
        if np.ndim(column) != 1:
            return table, y, ()
        codes, levels = encode_labels(pd.Series(column, name=getattr(column, "name", None) or "y"))
        if not levels:
            return table, y, ()
        return table, codes if isinstance(y, pd.Series) else codes.to_numpy(), levels
    if (frame := as_frame(table)) is None or not isinstance(frame.get(name), pd.Series):
        return table, y, ()
    codes, levels = encode_labels(frame[name])
    return frame.assign(**{name: codes}) if levels else table, y, levels


def has_two_labels(table: Any, y: Any, formula: str | None) -> bool:
    """Tell whether `encode_response` would replace two labels."""
    try:
        return bool(encode_response(table, y, formula)[2])
    except ValueError:
        return False


def encode_labels(column: pd.Series) -> tuple[pd.Series, Levels]:
    """Code the first of two labels as 0 and the second as 1, as R does. Keep numbers."""
    typed = infer_column_type(column)
    if pd.api.types.is_numeric_dtype(typed) or is_boolean_column(typed):
        return column, ()
    encoding = build_factor_encoding(typed)
    if len(encoding.levels) != 2:
        raise InvalidDataError(
            f"A binomial response has two labels, but column {column.name!r} has "
            f"{len(encoding.levels):,}: {format_list(list(map(repr, encoding.levels)))}."
        )
    codes = encoding.compute_codes(typed)
    values = pd.Series(np.where(codes < 0, np.nan, codes), column.index, name=column.name)
    return values, encoding.levels
