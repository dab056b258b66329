"""The search for a trimmed problem's optimum, on which `auto` is built.

Starts are screened on a sample of the rows, and the best are refined on successively larger
samples. On all rows, the best masks are then perturbed: each keeps a random subset of its kept
rows, and concentration steps restart from it.
"""

import math
from itertools import pairwise, takewhile

import numpy as np

from metareg.optimizers.run import Run
from metareg.optimizers.structured.clusters import iter_cluster_starts
from metareg.optimizers.structured.descent import Descent, expand_masks, select_best_distinct
from metareg.problems.relaxation import Relaxation
from metareg.support.arrays import Floats, Mask
from metareg.support.shapes import can_subsample, is_wide

ELITE_COUNT = 8  # The number of best distinct masks that are retained
PERTURBATION_BATCH_SIZE = 16
MAX_CONCENTRATION_STEPS = 500  # Reached only if a descent does not converge
SAMPLE_GROWTH_FACTOR = 8  # The ratio of one sample's size to the previous one's
PERTURBATION_WORK = 2e7  # At effort 1, the limit on rows × row cost × perturbations
#: Limits rows × row cost × starts or perturbations. It is reached only at hundreds of predictors.
START_WORK = 2e9
REQUIRED_AGREEMENTS = 3  # Restarts end once this many searches have found the same best value.
MAX_RESTARTS, RESTART_WORK = 10, 4e5  # Limits on restarts, and on rows × row cost × restarts
MAX_EXCHANGE_ROWS = 3000  # With more rows, exchanging one pair barely changes the fit.
EXCHANGE_WORK = 5e7  # At effort 1, the maximum multiplication count of one exchange
# MISS_EXPONENT / INLIER_FRACTION**k starts of k rows include an outlier-free one with probability
# 1 - exp(-4.6), or 99%. MAX_STARTS is FAST-LTS's number of starts.
INLIER_FRACTION, MISS_EXPONENT, MAX_STARTS = 0.55, 4.6, 500.0


class TrimmedSearch:
    """Holds the best masks found for `problem`."""

    def __init__(self, run: Run, problem: Relaxation, effort: float) -> None:
        self.run, self.problem, self.effort = run, problem, effort
        self.descent = Descent(run, problem)
        self.masks: Mask = np.empty((0, problem.n), dtype=bool)
        self.values: Floats = np.empty(0)
        self.best_count = 0  # How often the current perturbations have reached `values[0]`

    @property
    def uses_exchange(self) -> bool:
        """Whether pairwise exchange is enabled. Its cost is quadratic in `max_rank`."""
        n, rank = self.problem.n, self.problem.max_rank
        return n <= MAX_EXCHANGE_ROWS and n * rank**2 <= EXCHANGE_WORK * self.effort

    def search_new_starts(self) -> None:
        """Descend from new starts."""
        run, problem = self.run, self.problem
        min_sample_size = 300 if can_subsample(problem.n, problem.p) else max(300, problem.n // 2)
        size = max(min_sample_size, 15 * problem.start_size)
        sizes = [
            size * SAMPLE_GROWTH_FACTOR**k
            for k in range(8)
            if 2 * size * SAMPLE_GROWTH_FACTOR**k < problem.n
        ]
        rows = run.rng.choice(problem.n, sizes[-1], replace=False) if sizes else np.arange(0)
        descents = [*(Descent(run, problem, rows[:size]) for size in sizes), self.descent]

        masks = descents[0].screen_starts(self._build_starts(descents[0]), ELITE_COUNT)
        # Also start from the complement: if the best subset fits a cluster of outliers, its
        # complement avoids it.
        masks = np.vstack([masks, ~masks[:1]])
        for descent, next_descent in pairwise(descents):
            descent.record_early_result(masks)
            masks = self._select_within_effort(descent, masks)
            masks, _ = select_best_distinct(
                masks, descent(masks, steps=20, momentum=True), ELITE_COUNT
            )
            row_indices = rows if next_descent.rows is None else np.arange(descent.n)
            masks = expand_masks(masks, row_indices, next_descent.n)
        self.improve(self._select_within_effort(self.descent, masks))

    def _build_starts(self, descent: Descent) -> Mask:
        """Build deterministic and random starts, and cluster starts if all may contain outliers."""
        problem, rows = self.problem, slice(None) if descent.rows is None else descent.rows
        order = problem.sort_by_centrality(rows)
        masks = [problem.build_deterministic_starts(order)]
        start_count = min(MAX_STARTS, estimate_required_starts(problem.start_size))
        fraction, min_starts = math.sqrt(self.effort), 40 * min(1, 10 * self.effort)
        needs_cluster_starts = max(fraction * start_count, min_starts) < estimate_required_starts(
            problem.p + 1
        )
        if needs_cluster_starts and not is_wide(descent.n, problem.p):
            starts = iter_cluster_starts(
                problem.X[rows], None if problem.y is None else problem.y[rows]
            )
            masks += takewhile(lambda _: not self.run.done, starts)
            # At low effort, fewer random starts offset the cost of the cluster starts.
            fraction = min(fraction, self.effort)
        if count := min(
            math.ceil(max(fraction * start_count, min_starts)), self._compute_max_starts(descent)
        ):
            masks.append(descent.build_random_starts(count, order))
        return np.vstack(masks)

    def _select_within_effort(self, descent: Descent, masks: Mask) -> Mask:
        """Keep as many masks as the effort allows to converge, ranked after one step."""
        count = max(1, self._compute_max_perturbations(descent) // 2)
        if count >= len(masks):
            return masks
        masks = masks[: 1 + 8 * count] if descent.n < 200_000 else masks[:2]
        return select_best_distinct(masks, descent(masks, steps=1), count)[0]

    def _compute_max_perturbations(self, descent: Descent) -> int:
        perturbation_count = int(
            self.effort * PERTURBATION_WORK / (descent.n * min(self.problem.row_cost, 150))
        )
        return min(perturbation_count, self._compute_max_starts(descent))

    def _compute_max_starts(self, descent: Descent) -> int:
        return int(START_WORK * max(1, self.effort) / (descent.n * self.problem.row_cost))

    def perturb_elite(self) -> bool:
        """Perturb the best masks until a limit is reached. Return whether any improved."""
        rng, problem = self.run.rng, self.problem
        low_cost_count = min(4 * PERTURBATION_BATCH_SIZE, 8e4 / (problem.n * problem.row_cost))
        stall_limit = max(
            PERTURBATION_BATCH_SIZE, low_cost_count, self.effort * 16 * min(problem.max_rank, 20)
        )
        self.best_count, confirmed_limit = 0, problem.confirmed_stall_limit * max(1, self.effort)
        remaining_count, stall_count, any_improved = (
            self._compute_max_perturbations(self.descent),
            0,
            False,
        )
        while (
            remaining_count >= 4
            and stall_count < stall_limit
            and (
                stall_count + self.best_count < confirmed_limit
                or self.best_count < REQUIRED_AGREEMENTS
            )
            and len(self.values)
            and self.values[0] > 0
        ):
            count = min(PERTURBATION_BATCH_SIZE, remaining_count)
            parents = self.masks[rng.integers(len(self.masks), size=count)]
            min_fraction = min(0.6, 0.08 + 1.2 * problem.start_size / problem.h)
            kept_fractions = min_fraction + 0.3 * rng.random((count, 1))
            improved = self.improve(parents | (rng.random(parents.shape) > kept_fractions))
            remaining_count, stall_count = (
                remaining_count - count,
                0 if improved else stall_count + count,
            )
            any_improved |= improved
        return any_improved

    def restart(self, effort: float) -> None:
        """Restart the search until several searches agree on the best value."""
        problem, agreement_count = self.problem, 1
        max_restarts = min(MAX_RESTARTS, RESTART_WORK / (problem.n * problem.row_cost))
        for _ in range(int(min(effort, effort**2) * max_restarts)):
            if agreement_count >= REQUIRED_AGREEMENTS * math.sqrt(effort) or not len(self.values):
                return
            new_search, best_value = TrimmedSearch(self.run, problem, self.effort), self.values[0]
            new_search.search_new_starts()
            new_search.perturb_elite()
            if self._merge_elite(new_search.masks, new_search.values):
                agreement_count = 1
            else:
                agreement_count += np.isclose(new_search.values[:1], best_value, 1e-10, 0).sum()

    def improve(self, masks: Mask) -> bool:
        """Descend from `masks` and merge them into the elite. Return whether the best improved."""
        values = self.descent(
            masks, MAX_CONCENTRATION_STEPS, self.uses_exchange, momentum=self.problem.n > 500
        )
        return self._merge_elite(masks, values)

    def _merge_elite(self, masks: Mask, values: Floats) -> bool:
        best_value = self.values[0] if len(self.values) else math.inf
        self.masks, self.values = select_best_distinct(
            np.vstack([self.masks, masks]), np.append(self.values, values), ELITE_COUNT
        )
        improved = bool(len(self.values) > 0 and self.values[0] < best_value * (1 - 1e-10))
        match_count = np.count_nonzero(values <= self.values.min(initial=math.inf) * (1 + 1e-10))
        self.best_count = int(match_count) + (0 if improved else self.best_count)
        return improved


def estimate_required_starts(size: int) -> float:
    """Return how many starts of `size` rows include an outlier-free one with probability 99%."""
    return MISS_EXPONENT / INLIER_FRACTION ** min(size, 40)
