"""The lasso on a large table, solved exactly by steps that admit many columns at once.

The work is done by BLAS, in calls short enough to handle Ctrl-C between them. All use SciPy:
NumPy's BLAS has threads of its own, and the two sets would compete.
"""

import copy

import numpy as np
from scipy.linalg import blas, lapack

from metareg.kernels.basis import Basis
from metareg.kernels.gram_cache import GramCache
from metareg.support.arrays import Floats, Ints, Mask

MIN_ENTERING_COUNT = 16
INVERSE_BATCH_SIZE = 16  # Columns of an inverse that are computed together
TOLERANCE = 1e-10  # For a gradient, relative to that of a column that explains all residuals
MAX_ROUNDS = 1000  # Only a solve that fails to converge reaches this.


class BlockLasso:
    """Minimises Σ w r² + Σ w × λ × Σ|slopes| over the kept rows, warm-started from its last fit.

    It replaces `Lasso` in interpreted loops. `start` is a warm start for its first fit.
    """

    def __init__(self, basis: Basis, lam: float, start: BlockLasso | None = None) -> None:
        self.columns, self.lam = basis.columns, lam
        self.free = np.arange(basis.size) < basis.intercept
        #: The multiplier of λ for each working coefficient; 0 for the intercept and constants
        self.costs = np.append(np.zeros(int(basis.intercept)), 1 / basis.scale)
        self.mask, self.case_weights = np.zeros(basis.n, dtype=bool), np.ones(basis.n)
        self.residuals = np.empty(basis.n)
        self.beta: Floats = np.zeros(basis.size) if start is None else start.beta.copy()
        self.gram: GramCache = GramCache(self.columns) if start is None else copy.copy(start.gram)

    @property
    def active(self) -> Ints:
        """The intercept, and the columns that have a slope."""
        return np.flatnonzero((self.beta != 0) | self.free)

    def refit(self) -> float:
        """Fit the kept rows and fill `residuals`. Return the objective."""
        weights, beta = self.case_weights * ~self.mask, self.beta
        kept, total = int(np.count_nonzero(weights)), weights.sum()
        limits = total * self.lam / 2 * self.costs
        if len(self.active) > 1.5 * kept:  # Most would be dropped, one at a time.
            beta[:] = 0
        self.gram.update_weights(weights, len(self.active))
        value, stalled = self._compute_objective(weights, limits), False
        for _ in range(MAX_ROUNDS):
            correlations = blas.dgemv(
                1.0, self.columns[:-1].T, weights * self.residuals, trans=True
            )
            active, candidates = self.active, self._rank_inactive_columns(correlations)
            violators = candidates[
                np.abs(correlations[candidates]) > limits[candidates] * (1 + 1e-9)
            ]
            entering = violators[: _get_max_entering_count(len(active), kept)]
            signs = np.sign(np.where(beta == 0, correlations, beta)) * (limits > 0)
            gradient = correlations - signs * limits
            converged = (
                np.abs(gradient[active]).max(initial=0) <= TOLERANCE * (value * total) ** 0.5
            )
            if not len(entering) and (converged or stalled):
                break
            chosen, factor = self.gram.factorise(np.append(active, entering), candidates)
            beta[chosen] = _minimise_with_signs(
                factor, beta[chosen], signs[chosen], gradient[chosen]
            )
            previous_value, value = value, self._compute_objective(weights, limits)
            stalled = not value < previous_value * (1 - 1e-13)
            if stalled and (value > previous_value or np.array_equal(self.active, active)):
                break  # Only rounding error is left.
        return value

    def score(self, mask: Mask) -> float:
        """Fit the rows that `mask` keeps, and return the objective."""
        self.mask[:] = mask
        return self.refit()

    def solution(self) -> tuple[Ints, Floats, Floats]:
        """Return the active columns, their coefficients, and the factor of their Gram matrix."""
        active, factor = self.gram.factorise(self.active)
        return active, self.beta[active], factor

    def whiten(self, out: Floats) -> int:
        """Raise: pairwise exchange would need a full solve to change two of many rows."""
        raise NotImplementedError

    def _compute_objective(self, weights: Floats, limits: Floats) -> float:
        self.residuals[:] = blas.dgemv(1.0, self.columns.T, np.append(-self.beta, 1))
        return float(np.sum(weights * self.residuals**2) + 2 * np.sum(limits * np.abs(self.beta)))

    def _rank_inactive_columns(self, correlations: Floats) -> Ints:
        """Sort the columns without a slope, from the one that would enter at the largest λ."""
        inactive = np.flatnonzero((self.beta == 0) & (self.costs > 0))
        entry_points = np.abs(correlations[inactive]) / self.costs[inactive]
        return inactive[np.argsort(-entry_points, kind="stable")]


def _get_max_entering_count(active_count: int, kept_count: int) -> int:
    """Let the active set double, but approach `kept_count` slowly: there most would be dropped."""
    growth = min(active_count, (kept_count - active_count) // 2)
    return max(MIN_ENTERING_COUNT, kept_count // 64, growth)


def _minimise_with_signs(factor: Floats, beta: Floats, signs: Floats, gradient: Floats) -> Floats:
    """Minimise with these `signs`, and fix at zero each coefficient that reaches it.

    A fixed coefficient is swept out of the inverse Gram matrix, which needs no new factor.
    """
    size, upper = len(beta), factor.T
    target = beta + lapack.dpotrs(upper, gradient)[0]
    fixed, swept = np.zeros(size, dtype=bool), np.empty((size, size), order="F")
    inverse: dict[int, Floats] = {}
    for count in range(size):
        crossing = np.flatnonzero((target * signs < 0) & ~fixed)
        if not len(crossing):
            break
        fractions = beta[crossing] / (beta[crossing] - target[crossing])
        j = crossing[fractions.argmin()]
        if j not in inverse:
            batch = [k for k in crossing[fractions.argsort(kind="stable")] if k not in inverse][
                :INVERSE_BATCH_SIZE
            ]
            units = np.zeros((size, len(batch)), order="F")
            units[batch, range(len(batch))] = 1
            inverse.update(zip(batch, lapack.dpotrs(upper, units)[0].T, strict=True))
        column = inverse.pop(j)
        if count:
            column = blas.dgemv(-1.0, swept[:, :count], swept[j, :count], 1.0, column)
        beta, fixed[j] = beta + fractions.min() * (target - beta), True
        if not column[j] > 0:  # Rounding error has invalidated the inverse.
            return beta * ~fixed
        target -= column * (target[j] / column[j])
        swept[:, count] = column / column[j] ** 0.5
    return target * ~fixed
