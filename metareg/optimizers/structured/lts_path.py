"""Warm-started LTS over the number of excluded rows, for criteria that choose that number."""

import math
from itertools import pairwise

import numpy as np

from metareg.optimizers.structured.descent import Descent
from metareg.optimizers.structured.trimmed_search import MAX_CONCENTRATION_STEPS, MAX_EXCHANGE_ROWS
from metareg.support.arrays import Ints, Mask

GAPS_PER_ROUND = 5  # The number of intervals between solved sizes bisected per round
CACHED_ROWS = 200_000  # More rows do not fit in cache, so effort is scaled down in proportion.


class LTSPath:
    """For each size tried, the mask with the lowest RSS and the problem's objective there."""

    def __init__(self, descent: Descent, exchange: bool) -> None:
        self.descent, self.run, self._exchange = descent, descent.run, exchange
        self._effort = min(1, CACHED_ROWS / descent.n)
        self.masks: dict[int, Mask] = {}
        self.rss: dict[int, float] = {}
        self.values: dict[int, float] = {}

    def solve_grid(self, start: Mask) -> None:
        """Solve a coarse grid of sizes from one start."""
        max_size, count = self.run.problem.max_outliers, 4 + math.ceil(10 * self._effort)
        grid = np.unique(np.geomspace(1, max_size + 1, count).round().astype(np.intp) - 1)
        # Under a budget each size is scored once it is solved, so that the trace records it early.
        for sizes in grid[:, None] if self.run.budgeted else [grid]:
            self._solve_sizes(np.tile(start, (len(sizes), 1)), sizes)

    def bisect_gaps(self) -> None:
        """Bisect the intervals between solved sizes that may contain a better mask."""
        for _ in range(self.run.problem.max_outliers.bit_length() + 2):
            gaps = self._find_open_gaps()[: math.ceil(GAPS_PER_ROUND * self._effort)]
            if not gaps:
                break
            endpoint_masks = np.array([self.masks[size] for gap in gaps for size in gap])
            self._solve_sizes(
                endpoint_masks, np.repeat([(low + high) // 2 for low, high in gaps], 2)
            )

    def try_random_starts(self, count: int) -> None:
        """Try small random starts at the sizes around the best ones."""
        sizes = np.array(self.get_best_sizes(4), dtype=np.intp).repeat(count)
        sizes += self.run.rng.integers(0, 3, len(sizes))
        sizes = np.minimum(sizes, self.run.problem.max_outliers)
        self._solve_sizes(self.descent.build_random_starts(len(sizes)), sizes)

    def get_best_sizes(self, count: int) -> list[int]:
        """List the `count` sizes with the lowest objective, best first."""
        return sorted(self.values, key=self.values.__getitem__)[:count]

    def _find_open_gaps(self) -> list[tuple[int, int]]:
        """List the intervals not pruned by `rss_limit`, best first. RSS decreases with size."""
        sizes, problem, best_value = sorted(self.values), self.run.problem, self.run.best_objective
        gaps = [
            (low, high)
            for low, high in pairwise(sizes)
            if high - low > 1 and self.rss[high] < problem.rss_limit(best_value, low + 1)
        ]
        return sorted(gaps, key=lambda gap: min(self.values[gap[0]], self.values[gap[1]]))

    def _solve_sizes(self, masks: Mask, excluded_counts: Ints) -> None:
        n = self.descent.n
        is_large = n > MAX_EXCHANGE_ROWS
        steps = 1 + math.ceil(9 * self._effort) if is_large else MAX_CONCENTRATION_STEPS
        rss_values = self.descent(masks, steps, self._exchange, sizes=n - excluded_counts)
        changed = set()
        for mask, size, rss in zip(
            masks, excluded_counts.tolist(), rss_values.tolist(), strict=True
        ):
            if rss < self.rss.get(size, np.inf) * (1 - 1e-10):
                self.masks[size], self.rss[size] = mask, rss
                changed.add(size)
        if changed:
            sizes = sorted(changed)
            values = self.run.evaluate([self.masks[size] for size in sizes])
            self.values.update(zip(sizes, values.tolist(), strict=True))
