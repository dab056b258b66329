"""The nonlinear terms of the mean, and the terms of the log scale.

Each is a polynomial in the rank of a variable, so a high-leverage row has a bounded effect on it.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metareg.kernels.transforms import add_rounded_fit, compute_rank_polynomials
from metareg.regression.classification.transforms import compute_normal_scores
from metareg.regression.columns import ColumnKinds
from metareg.support.arrays import Floats, Ints

FITTED = -1  # The variable index of the fitted value
MAX_VARIABLES = 20  # Of the continuous predictors, and of the dummies


class Term(NamedTuple):
    """A variable's polynomial of some degree, within the rows of one dummy if `level` is given."""

    variable: int
    degree: int
    level: int | None = None


@functools.lru_cache(64)
def _list_terms(
    variables: tuple[int, ...], dummies: tuple[int, ...]
) -> tuple[tuple[Term, ...], ...]:
    """List the candidate terms of the mean, and those of the scale."""
    mean = [Term(j, degree) for j in variables for degree in (1, 2, 3)]
    mean += [Term(FITTED, 1, j) for j in dummies]
    scale = [Term(FITTED, 2), *(Term(j, 1) for j in variables)]
    scale += [Term(FITTED, 0, j) for j in dummies]
    return tuple(mean), tuple(scale)


@functools.lru_cache(256)
def _index_terms(
    variables: tuple[int, ...], terms: tuple[Term, ...]
) -> tuple[list[int], Ints, Ints, list[tuple[int, int]]]:
    """Find the variables that `terms` use, and their indices in `variables`.

    Also find each term's index among their polynomials, and the terms that have a level.
    """
    used = list(dict.fromkeys(term.variable for term in terms))
    indices = np.array([4 * used.index(j) + degree for j, degree, _ in terms])
    interactions = [(k, level) for k, (_, _, level) in enumerate(terms) if level is not None]
    return used, np.array([variables.index(j) for j in used]), indices, interactions


class TermBasis:
    """The candidate terms of one table, and their values on any rows.

    The fitted value is X times the `slopes` of a linear fit, plus an absorbed factor's `offsets`.
    """

    def __init__(
        self, X: Floats, offsets: Floats | float, kinds: ColumnKinds, slopes: Floats
    ) -> None:
        # The fitted values are rounded, so measure them from a central row and in their own unit.
        step, row_offsets = 1 + len(X) // 64, np.full(len(X), offsets)
        fitted = X[::step] @ slopes + row_offsets[::step]
        order, count = fitted.argsort(), len(fitted)
        middle, low, high = (order.item(k) for k in (count // 2, count // 4, 3 * count // 4))
        self._unit = fitted.item(high) - fitted.item(low) or np.abs(fitted).max() or 1.0
        self._origin, self._offset = X[middle * step].copy(), row_offsets.item(middle * step)
        self._slopes = slopes / self._unit
        is_univariate = X.shape[1] == 1 and np.isscalar(offsets)  # The fitted value is then X.
        continuous = kinds.continuous[: 0 if is_univariate else MAX_VARIABLES].tolist()
        dummies = kinds.dummies[:MAX_VARIABLES].tolist()
        self.variables = FITTED, *continuous
        self.mean_terms, self.scale_terms = _list_terms(self.variables, tuple(dummies))
        variables = self._gather_variables(X, offsets, self.variables)
        self._knots, self._scores = compute_normal_scores(variables)
        self._levels = {
            j: (high := X[:, j].max(), np.count_nonzero(X[:, j] == high) / len(X)) for j in dummies
        }

    def _gather_variables(
        self, X: Floats, offsets: Floats | float, variables: Sequence[int]
    ) -> Floats:
        gathered = np.empty((len(variables), len(X)))
        for k, j in enumerate(variables):
            if j == FITTED:
                gathered[k] = (offsets - self._offset) / self._unit
                add_rounded_fit(X, self._origin, self._slopes, gathered[k])
            else:
                gathered[k] = X[:, j]
        return gathered

    def compute_values(self, X: Floats, offsets: Floats | float, terms: Sequence[Term]) -> Floats:
        """Compute each term on these rows, by column, with a mean near 0 and a variance near 1."""
        if not terms:
            return np.empty((0, len(X)))
        used, rows, indices, interactions = _index_terms(self.variables, tuple(terms))
        knots, scores = self._knots.take(rows, axis=0), self._scores.take(rows, axis=0)
        polynomials = np.empty((4 * len(used), len(X)))
        compute_rank_polynomials(
            self._gather_variables(X, offsets, used), knots, scores, polynomials
        )
        values = polynomials.take(indices, axis=0)
        for k, level in interactions:
            high, fraction = self._levels[level]
            values[k] *= (X[:, level] == high) - fraction
        return values
