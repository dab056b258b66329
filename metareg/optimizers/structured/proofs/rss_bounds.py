"""What is known about the least RSS at each size h, and what follows for the objective."""

import math
from collections.abc import Callable

import numpy as np

from metareg.kernels.basis import Basis
from metareg.kernels.least_squares import fit_weighted_least_squares
from metareg.problems.base import SubsetProblem
from metareg.problems.bounds import PenaltyBound
from metareg.support.arrays import Floats, Ints, Mask

#: A proof excludes masks whose RSS is lower by more than this fraction, and than rounding error.
PROOF_TOLERANCE = 1e-8
BISECTION_STEPS = 60


class RssBounds:
    """Bounds on the least RSS of a problem's masks, in arrays indexed by the number of kept rows.

    Attributes
    ----------
    lower, upper
        The least RSS is at least `lower`, and a mask with an RSS of `upper` has been evaluated.
    limits
        A mask needs less RSS than this to beat the incumbent, with any penalty at its minimum.
    is_enumerated
        Whether every mask that could beat the incumbent has been evaluated.
    """

    def __init__(self, problem: SubsetProblem, basis: Basis, mask: Mask) -> None:
        self.problem, self.basis, n = problem, basis, problem.n
        self.sizes = np.arange(n - problem.max_outliers, n - problem.limits[0].low + 1)
        self.lower, self.upper = np.zeros(n + 1), np.full(n + 1, np.inf)
        self.limits, self.is_enumerated = np.zeros(n + 1), np.zeros(n + 1, dtype=bool)
        self.penalty: PenaltyBound | None = problem.build_penalty_bound(mask)
        self._min_excess = self.penalty.compute_min_excess(problem.h) if self.penalty else 0.0
        self._incumbent = math.nan
        self._floor = n * basis.exact_square * (1 + 1e-6)  # The RSS of an exact fit

    def update_limits(self, incumbent: float) -> None:
        """Set `limits` for the objective `incumbent`."""
        if incumbent != self._incumbent:
            self._incumbent, n = incumbent, self.problem.n
            self.limits[self.sizes] = [
                self.problem.rss_limit(incumbent, n - h) for h in self.sizes.tolist()
            ]

    def fit_mask(self, mask: Mask) -> Floats:
        """Record the RSS of a mask that has been evaluated, and return its absolute residuals."""
        beta, h = fit_weighted_least_squares(self.basis, ~mask).beta, np.count_nonzero(~mask)
        residuals = np.abs(self.basis.columns[-1] - beta @ self.basis.columns[:-1])
        kept_residuals = np.delete(residuals, np.flatnonzero(mask))  # With a ridge's rows
        self.upper[h] = min(self.upper[h], kept_residuals @ kept_residuals)
        return residuals[: len(mask)]

    def list_open_sizes(self) -> Ints:
        """List the sizes at which a mask may still beat the incumbent."""
        reachable = np.sqrt(self.lower * (1 + PROOF_TOLERANCE)) + math.sqrt(self._floor)
        is_open = (self.limits - self._min_excess > reachable**2) & ~self.is_enumerated
        return np.flatnonzero(is_open)

    def compute_search_limits(self) -> Floats:
        """Compute the RSS below which a mask improves on `upper` at an open size, or else 0."""
        limits, sizes = np.zeros_like(self.limits), self.list_open_sizes()
        limits[sizes] = np.minimum(self.limits - self._min_excess, self.upper)[sizes]
        return np.where(limits > self._floor, limits * (1 - PROOF_TOLERANCE / 2), 0)

    def compute_lower_bound(self, objective: float) -> float:
        """Return a value up to `objective` that no mask of the problem is below."""
        problem, sizes = self.problem, self.list_open_sizes()
        # In random order, few sizes lower the bound, and the others take one call each.
        for h in np.random.default_rng(0).permutation(sizes).tolist():
            rss = max(0.0, math.sqrt(self.lower[h]) - math.sqrt(self._floor)) ** 2
            reachable = rss + self._min_excess
            objective = _find_largest(
                lambda value, h=h, rss=reachable: problem.rss_limit(value, problem.n - h) <= rss,  # type: ignore[misc]
                objective,
            )
        return objective


def _find_largest(is_valid: Callable[[float], bool], start: float) -> float:
    """Find nearly the largest valid value up to `start`, or return −∞ if there is none."""
    low, high, step = start, start, abs(start) or 1.0
    while low > -math.inf and not is_valid(low):
        low, high, step = start - step, low, 16 * step
    for _ in range(BISECTION_STEPS if -math.inf < low < high else 0):
        middle = (low + high) / 2
        low, high = (middle, high) if is_valid(middle) else (low, middle)
    return low
