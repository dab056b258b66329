"""Predictors as one matrix, which is sparse if it holds the dummies of a factor with many levels.

A missing cell is NaN in either kind. SciPy's sparse module loads only where it is needed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, hstack, vstack

from metareg.support.arrays import (
    MAX_MAGNITUDE,
    Floats,
    Ints,
    Mask,
    add_intercept,
    check_finite,
    check_size,
)

#: A NumPy array, or a SciPy sparse array in CSR format
Design = Any

MANY_LEVELS = 40  # A factor with at least this many levels gets sparse dummies.


def is_sparse(design: Design) -> bool:
    """Return whether `design` is a sparse array."""
    return hasattr(design, "toarray")


def as_sparse(*arguments: Any, **options: Any) -> Design:
    """Build a sparse design. The arguments are those of `scipy.sparse.csr_array`."""
    return csr_array(*arguments, **options, dtype=float)


def to_dense(design: Design, columns: Ints | None = None) -> Floats:
    """Return all columns, or the ascending indices `columns`, as an array. It may be a view."""
    if columns is not None and len(columns) < design.shape[1]:
        design = design[:, columns]
    if not is_sparse(design):
        return design
    check_size(design.shape[0] * design.shape[1])
    return design.toarray(order="F")


def build_design_matrix(design: Design, intercept: bool) -> Design:
    """Prepend a column of ones if `intercept` is set."""
    if intercept and is_sparse(design):
        return stack_designs([np.ones((design.shape[0], 1)), design])
    return add_intercept(design, intercept)


def stack_designs(parts: Sequence[Design]) -> Design:
    """Concatenate designs horizontally. The result is sparse if any of `parts` is."""
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts, axis=1)
    return hstack(list(map(as_sparse, parts)), format="csr")


def build_indicators(codes: Ints, level_count: int) -> Design:
    """Build a sparse column for each of `level_count` levels, with 1 in the rows of that level."""
    row_count = len(codes)
    return as_sparse(
        (np.ones(row_count), codes, np.arange(row_count + 1)), shape=(row_count, level_count)
    )


def build_diagonal(values: Floats) -> Design:
    """Build a sparse diagonal matrix."""
    return as_sparse((values, np.arange(len(values)), np.arange(len(values) + 1)))


def insert_missing_rows(design: Design, rows: Ints, row_count: int) -> Design:
    """Expand `design` to `row_count` rows. Its own get the indices `rows`, and the others NaN."""
    if not is_sparse(design):
        table = np.full((row_count, design.shape[1]), np.nan)
        table[rows] = design
        return table
    missing_row = as_sparse(([np.nan], ([0], [0])), shape=(1, design.shape[1]))
    source_rows = np.full(row_count, len(rows))
    source_rows[rows] = np.arange(len(rows))
    return vstack([as_sparse(design), missing_row], format="csr")[source_rows]


def get_stored_values(design: Design) -> Floats:
    """Return a dense `design` itself, or the stored values of a sparse one."""
    return design.data if is_sparse(design) else design


def find_marked_cells(design: Design, mask: Mask) -> tuple[Ints, ...]:
    """Return the row and column indices where `mask`, a mask of the stored values, is set."""
    if not is_sparse(design):
        return np.nonzero(mask)
    stored_indices = np.flatnonzero(mask)
    return design.indptr.searchsorted(stored_indices, "right") - 1, design.indices[stored_indices]


def check_no_infinity(design: Design, names: Sequence[Any], labels: Any = None) -> None:
    """Reject an infinite or overflowing value, naming its row and column. NaN is allowed."""
    values = get_stored_values(design)
    if np.count_nonzero(out_of_range := (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)):
        row, column = (indices[0] for indices in find_marked_cells(design, out_of_range))
        label = row if labels is None else labels[row]
        check_finite(np.array([[design[row, column]]]), [names[column]], [label])
