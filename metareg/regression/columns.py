"""Which predictors are continuous, and which are the dummies of a factor."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from metareg.regression.factors import REFERENCE, Factor
from metareg.support.arrays import Floats, Ints, Mask

HEAD_ROWS = 32  # Most continuous columns have three distinct values within this many rows.


class ColumnKinds(NamedTuple):
    """The indices of the predictors with more than two values, and of those with two."""

    continuous: Ints
    dummies: Ints


def classify_columns(X: Floats) -> ColumnKinds:
    """Separate continuous predictors from dummies. A constant is neither."""
    head = np.sort(X[:HEAD_ROWS], axis=0)
    continuous: list[int] = []
    dummies: list[int] = []
    for j, step_count in enumerate((head[1:] != head[:-1]).sum(axis=0).tolist()):
        if step_count > 1:
            continuous.append(j)
        elif (low := (column := X[:, j]).min()) < (high := column.max()):
            has_third_value = np.count_nonzero((low < column) & (column < high))
            (continuous if has_third_value else dummies).append(j)
    return ColumnKinds(np.array(continuous, dtype=np.intp), np.array(dummies, dtype=np.intp))


def find_factors(
    X: Floats, dummies: Ints | None = None, columns: Ints | None = None
) -> list[Factor]:
    """Find each run of `dummies`, by default among all of them, of which no row has two.

    `columns` gives the index of each column of X among the user's predictors, if they differ.
    """
    found: list[tuple[Ints, list[int]]] = []
    for j in classify_columns(X).dummies if dummies is None else dummies:
        members = X[:, j] == X[:, j].max()
        if not found or np.count_nonzero(found[-1][0][members]):
            found.append((np.zeros(len(X), dtype=np.intp), [REFERENCE]))
        codes, indices = found[-1]
        codes[members] = len(indices)
        indices.append(j if columns is None else columns[j])
    return [Factor(codes, np.array(indices)) for codes, indices in found]


def iter_level_rows(codes: Ints, selected: Mask) -> Iterator[tuple[int, Ints]]:
    """Yield each `selected` level of a factor, with its rows."""
    rows = selected[codes].nonzero()[0]
    if len(rows):
        rows, end = rows[codes[rows].argsort(kind="stable")], 0
        for level, size in enumerate(np.bincount(codes[rows]).tolist()):
            if size:
                yield level, rows[end : (end := end + size)]
