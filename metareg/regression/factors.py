"""Factors as level codes. One with many levels is absorbed: its dummies are never built."""

from typing import NamedTuple, Self

import numpy as np

from metareg.kernels.basis import Basis
from metareg.kernels.within import WithinBasis
from metareg.support.arrays import MAX_COLUMNS, Floats, Ints
from metareg.support.designs import (
    MANY_LEVELS,
    Design,
    as_sparse,
    build_design_matrix,
    build_diagonal,
    build_indicators,
    is_sparse,
)
from metareg.support.shapes import is_wide

REFERENCE = -1  # The dummy index of the reference level, which the intercept represents


class Factor(NamedTuple):
    """Each row's level, and the index of each level's dummy among the user's predictors.

    With an intercept, level 0 is the reference.
    """

    codes: Ints
    dummies: Ints

    @property
    def factors(self) -> list[Factor]:
        """A list of this factor, which is empty for `NoFactor`."""
        return [self]

    @property
    def indicators(self) -> Design:
        """A sparse column for each level, with 1 in its rows."""
        return build_indicators(self.codes, len(self.dummies))

    @property
    def contrasts(self) -> Design:
        """The sparse map from the levels' intercepts to the coefficients of `dummies`."""
        count = len(self.dummies)
        identity = build_diagonal(np.ones(count))
        if self.dummies[0] != REFERENCE:
            return identity
        others = np.arange(1, count), np.zeros(count - 1, dtype=np.intp)
        return identity - as_sparse((np.ones(count - 1), others), shape=identity.shape)

    def extract_indicators(self, design: Design) -> Design:
        """Build the `indicators` of any rows, from all of their predictors."""
        dummies = as_sparse(design[:, self.dummies[self.dummies != REFERENCE]])
        return build_design_matrix(dummies, self.dummies[0] == REFERENCE) @ self.contrasts

    def compute_sums(self, values: Floats) -> Floats:
        """Sum `values` in each level."""
        return np.bincount(self.codes, values, len(self.dummies)).astype(float)

    def compute_means(self, values: Floats, weights: Floats) -> Floats:
        """Average one or several columns in each level. A level of no weight is unweighted."""
        weights = np.maximum(weights, 1e-200)
        weights /= self.compute_sums(weights)[self.codes]
        return self.indicators.T @ (values.T * weights).T

    def expand_levels(self, level_values: Floats) -> Floats:
        """Give each row the value of its level."""
        return level_values[self.codes]

    def take(self, rows: Ints) -> Self:
        """Restrict the factor to `rows`."""
        return self._replace(codes=self.codes[rows])

    def sample_rows(self, row_count: int, size: int, rng: np.random.Generator) -> Ints:
        """Draw about `size` rows, equally many of each level, since each has an intercept."""
        order, counts = rng.permutation(row_count), np.bincount(self.codes)
        order = order[self.codes[order].argsort(kind="stable")]
        ranks = np.arange(row_count) - (counts.cumsum() - counts).repeat(counts)
        return order[ranks < size / len(counts)]

    def build_basis(self, X: Floats, y: Floats) -> Basis:
        """Build the working coordinates of a regression with an intercept for each level."""
        return WithinBasis(X, y, self.codes)


class NoFactor:
    """The interface of `Factor` with no levels, for a model that absorbs none."""

    dummies: Ints = np.arange(0)
    factors: tuple[Factor, ...] = ()
    indicators = np.empty((1, 0))  # One row broadcasts to any number.
    contrasts = np.empty((0, 0))

    def extract_indicators(self, design: Design) -> Design:
        """Return no columns."""
        return self.indicators

    def compute_means(self, values: Floats, weights: Floats) -> Floats:
        """Return no means."""
        return values[:0].copy()

    def expand_levels(self, level_values: Floats) -> float:
        """Return 0 for every row."""
        return 0.0

    def take(self, rows: Ints) -> Self:
        """Return the same object."""
        return self

    def sample_rows(self, row_count: int, size: int, rng: np.random.Generator) -> Ints:
        """Draw `size` rows."""
        return rng.choice(row_count, size, replace=False)

    def build_basis(self, X: Floats, y: Floats) -> Basis:
        """Build the working coordinates of a regression with one intercept."""
        return Basis(X, y, True)


type AbsorbedFactor = Factor | NoFactor
NO_FACTOR = NoFactor()


def find_absorbed_factor(design: Design, intercept: bool) -> AbsorbedFactor:
    """Find the factor with the most levels, if they are many and leave rows for the other terms."""
    n, p = design.shape
    if p + intercept < MANY_LEVELS:
        return NO_FACTOR
    dummies, members = find_longest_factor(*find_dummies(design, MANY_LEVELS - 1))
    if len(dummies) + intercept < MANY_LEVELS:
        return NO_FACTOR
    codes = (members @ np.arange(1, len(dummies) + 1)).astype(np.intp)
    if codes.all() and intercept:  # The last dummy is redundant.
        codes, dummies = codes % len(dummies), dummies[:-1]
    other_count = p - len(dummies)
    if other_count > MAX_COLUMNS or is_wide(n - len(dummies), other_count + 1):
        return NO_FACTOR
    if intercept:
        return Factor(codes, np.append(REFERENCE, dummies))
    return Factor(codes - 1, dummies) if codes.all() else NO_FACTOR


def find_dummies(design: Design, min_count: int) -> tuple[Ints, Design]:
    """Find the columns of zeros and ones that vary, if `min_count` do, and store them by column."""
    n, p = design.shape
    if is_sparse(design):
        ones = np.bincount(design.indices[design.data == 1], minlength=p)
        nonzero = np.bincount(design.indices[design.data != 0], minlength=p)
    else:
        ones, nonzero = np.count_nonzero(design == 1, axis=0), np.count_nonzero(design, axis=0)
    indices = np.flatnonzero((ones == nonzero) & (ones > 0) & (ones < n))
    if len(indices) < min_count:
        return indices[:0], None
    return indices, as_sparse((design == 1)[:, indices]).tocsc()


def find_longest_factor(indices: Ints, members: Design) -> tuple[Ints, Design]:
    """Find the longest run of dummies of which no row has two."""
    if not len(indices):
        return indices, members
    latest, start, best = np.full(members.shape[0], -1), 0, slice(0, 0)
    for j in range(len(indices)):
        rows = members.indices[members.indptr[j] : members.indptr[j + 1]]
        start = max(start, latest[rows].max() + 1)
        latest[rows] = j
        if j + 1 - start > best.stop - best.start:
            best = slice(start, j + 1)
    return indices[best], members[:, best]
