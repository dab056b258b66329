"""Array types, and the conversion and validation of a user's X and y."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metareg.support.errors import InvalidDataError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(float).eps)
MAX_MAGNITUDE = 1e100  # Squares, and sums of many squares, must stay within floating point.
MAX_CELLS, MAX_ROWS = 400_000_000, 50_000_000  # A fit at both limits takes 19 GB.
MAX_COLUMNS = 2_000  # Limits the methods that store a columns × columns matrix.


def as_numbers(values: ArrayLike, name: str) -> Floats:
    """Convert `values` to float64, without a copy if possible. `name` is used in errors."""
    if hasattr(values, "toarray"):
        raise ValueError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    array = np.asarray(values)
    if isinstance(values, np.ma.MaskedArray) and array.dtype.kind in "biufO":
        array = np.where(values.mask, np.nan, array)  # A masked value is missing.
    check_size(array.size)
    if array.dtype.kind in "cmM":
        raise InvalidDataError(f"{name} must contain real numbers, not {array.dtype}.")
    try:
        return array.astype(np.float64, copy=False)
    except TypeError, ValueError:
        for index, cell in np.ndenumerate(array):
            try:
                float(cell)
            except TypeError, ValueError:
                location = ", column ".join(map(str, index))
                raise InvalidDataError(
                    f"{name} contains {cell!r} in row {location}: not a number."
                ) from None
        raise


def check_size(cell_count: int) -> None:
    """Raise InvalidDataError if `cell_count` exceeds `MAX_CELLS`."""
    if cell_count > MAX_CELLS:
        raise InvalidDataError(
            f"The data has {cell_count:,} cells, and the limit is {MAX_CELLS:,}."
        )


def as_table(X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """Convert to a 2-D X and a 1-D y of floats, and check that their lengths agree."""
    table, response = as_numbers(X, "X"), as_numbers(y, "y")
    if table.ndim == 1:
        table = table[:, None]
    if response.ndim == 2 and response.shape[1] == 1:
        response = response[:, 0]
    if table.ndim != 2 or response.ndim != 1:
        raise InvalidDataError(
            f"X must be 2-D and y one column, but their shapes are {table.shape} "
            f"and {response.shape}."
        )
    if len(table) != len(response):
        raise InvalidDataError(f"X has {len(table)} rows, but y has {len(response)}.")
    if len(table) > MAX_ROWS:
        raise InvalidDataError(f"The data has {len(table):,} rows, and the limit is {MAX_ROWS:,}.")
    return table, response


def check_finite(table: Floats, column_names: Sequence[Any], row_labels: Any = None) -> None:
    """Reject a missing, infinite or overflowing value, naming its row and column."""
    if table.size == 0 or (table.min() >= -MAX_MAGNITUDE and table.max() <= MAX_MAGNITUDE):
        return
    row, column = np.argwhere(~(np.abs(table) <= MAX_MAGNITUDE))[0]
    value = table[row, column]
    reason = "is missing" if np.isnan(value) else "is infinite"
    if np.isfinite(value):
        reason = f"is {value:g}, and the limit is {MAX_MAGNITUDE:g}"
    label = row if row_labels is None else row_labels[row]
    raise InvalidDataError(f"The value in row {label}, column {column_names[column]!r} {reason}.")


def add_intercept(X: Floats, fit_intercept: bool = True) -> Floats:
    """Return the design matrix: X, after a column of ones if `fit_intercept` is set."""
    if not fit_intercept:
        return X
    design = np.empty((len(X), 1 + X.shape[1]))
    design[:, 0], design[:, 1:] = 1, X
    return design


def check_weights(weights: ArrayLike, row_count: int) -> Floats:
    """Convert `weights` to an array of `row_count` finite, positive floats."""
    array = as_numbers(weights, "weights")
    if array.shape != (row_count,):
        raise InvalidDataError(
            f"There are {row_count:,} rows, but weights has shape {array.shape}."
        )
    for row in np.flatnonzero(~((array > 0) & (array <= MAX_MAGNITUDE)))[:1]:
        raise InvalidDataError(
            f"The weight of row {row} is {array[row]:g}. "
            f"It must be positive and at most {MAX_MAGNITUDE:g}."
        )
    return array


def compute_median(values: Floats) -> float:
    """Compute the median of finite `values`. On a short array, `numpy.median` is much slower."""
    ordered = np.sort(values)
    return (ordered.item((len(values) - 1) // 2) + ordered.item(len(values) // 2)) / 2


def select_rows(values: Floats | None, rows: Ints | Mask) -> Floats | None:
    """Return `values[rows]`, or None if `values` is None."""
    return None if values is None else values[rows]
