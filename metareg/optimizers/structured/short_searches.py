"""Short searches of a trimmed problem, whose results initialise an estimator."""

from functools import lru_cache

import numpy as np

from metareg.optimizers.registry import Optimizer
from metareg.optimizers.run import Run
from metareg.optimizers.structured.auto import auto
from metareg.optimizers.structured.descent import Descent, expand_masks, select_best_distinct
from metareg.optimizers.structured.trimmed_search import (
    ELITE_COUNT,
    MAX_CONCENTRATION_STEPS,
    TrimmedSearch,
    estimate_required_starts,
)
from metareg.support.arrays import Floats, Mask

MIN_STARTS = 40
#: Up to MAX_RANDOM_WORK rows × starts, random starts cost less than subsampling and cluster starts.
#: Up to MAX_SHORT_SEARCH_WORK, they cost less than those plus `auto`'s perturbations.
MAX_RANDOM_WORK, MAX_SHORT_SEARCH_WORK = 2.5e4, 6e4
SAMPLE_SIZE = 300  # From twice as many rows, starts are screened on at least this many.
MAX_SHORT_SEARCH_ROWS = 3000  # With more, nested samples cost less than descents on all rows.
#: The screened masks that descend to a local optimum. Below FEW_ROWS, such optima differ more.
FINALIST_COUNT, FEW_ROWS_FINALIST_COUNT, FEW_ROWS = 10, 16, 200


def build_short_search(effort: float) -> Optimizer:
    """Build a search that is `auto` at this effort, unless random starts alone are cheaper."""

    def run_search(run: Run) -> None:
        n, run.rescores = run.problem.n, not _is_own_relaxation(run)
        rows = np.arange(0, n, max(1, n // SAMPLE_SIZE))
        count = _count_random_starts(run, MAX_SHORT_SEARCH_WORK * n / len(rows))
        if not count or n > MAX_SHORT_SEARCH_ROWS or run.problem.max_outliers == 0:
            return auto(run, effort)
        descent = _create_descent(run)
        if len(rows) == n:
            descent(_screen_random_starts(descent, count), MAX_CONCENTRATION_STEPS, exchange=True)
        else:
            masks = _screen_random_starts(Descent(run, descent.problem, rows), count)
            descent(
                expand_masks(masks, rows, n), MAX_CONCENTRATION_STEPS, exchange=True, momentum=True
            )

    return Optimizer("auto", run_search, structured=True, evals=None)


def _screen_random_starts(descent: Descent, count: int) -> Mask:
    """Return the best masks after one step from `count` starts, and the best one's complement."""
    problem, basis = descent.problem, descent.basis
    draws = _draw_uniform(count, problem.start_size)
    starts = problem.build_random_starts(basis, np.arange(descent.n), draws)
    finalist_count = FEW_ROWS_FINALIST_COUNT if descent.n < FEW_ROWS else FINALIST_COUNT
    if descent.run.budgeted:
        masks = descent.screen_starts(starts, finalist_count, steps=1)
    else:  # No result is needed early, so this saves the trace and the split into tasks.
        values = problem.concentrate(starts, descent.h, 1, basis)
        masks, _ = select_best_distinct(starts, values, finalist_count)
    # If the best subset fits a cluster of outliers, its complement avoids it.
    return np.concatenate([masks, ~masks[:1]])


@lru_cache(16)
def _draw_uniform(start_count: int, start_size: int) -> Floats:
    """Draw from a fixed seed. Cached, since seeding takes a tenth of a small search's time."""
    return np.random.default_rng(0).random((start_count, start_size))


def build_candidate_search(output_masks: list[Mask], effort: float) -> Optimizer:
    """Build a search that appends its best distinct masks to `output_masks`."""

    def run_search(run: Run) -> None:
        descent, run.rescores = _create_descent(run), not _is_own_relaxation(run)
        if count := _count_random_starts(run, MAX_RANDOM_WORK):
            output_masks.extend(
                descent.screen_starts(descent.build_random_starts(count), ELITE_COUNT)
            )
        else:
            search = TrimmedSearch(run, descent.problem, effort)
            search.search_new_starts()
            output_masks.extend(search.masks)

    return Optimizer("auto", run_search, structured=True, evals=None)


def _count_random_starts(run: Run, max_work: float) -> int:
    """Return the random start count, or 0 if rows × starts would exceed `max_work`."""
    problem = run.problem.relaxation
    assert problem is not None
    count = max(MIN_STARTS, int(estimate_required_starts(problem.basis.rank)))
    return count if count * problem.n <= max_work else 0


def _is_own_relaxation(run: Run) -> bool:
    """Return whether objectives are computed from residuals, and never by update formulas."""
    return run.problem.relaxation is run.problem


def _create_descent(run: Run) -> Descent:
    problem = run.problem.relaxation
    assert problem is not None
    if run.budgeted:
        # Evaluate one feasible mask first, so that `run.best_mask` is set if the budget expires.
        run.evaluate(run.problem.decode(np.zeros(problem.n)))
    return Descent(run, problem)
