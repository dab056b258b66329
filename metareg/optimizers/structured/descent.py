"""Concentration steps on many masks at once, within a run's budget and on its threads."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from metareg.kernels.concentration import concentrate_masks, create_workspace
from metareg.kernels.dispatch import select_implementation
from metareg.optimizers.run import Run
from metareg.problems.relaxation import Relaxation
from metareg.support.arrays import Floats, Ints, Mask

TASK_WORK = 8e6  # Multiplications in one task: about a millisecond
LONG_TASK_WORK = 5e8  # A task this long runs on a thread, so that Ctrl-C or a timeout can stop it.
WAKE_SECONDS = 1e-4  # The approximate wake-up latency of a waiting thread
EARLY_STARTS = 32  # Under a budget, these are screened first, to set `run.best_mask` early.
CENTRAL_FRACTION = 0.6  # The fraction of central rows, in which bad leverage points are rare


class DescentResult(NamedTuple):
    """One task's slice of the masks, its evaluation count and its log of improvements."""

    batch: slice
    evaluation_count: int
    improvements: Floats


DescentTask = Callable[[int], DescentResult]


class Descent:
    """The descent of masks over all of a trimmed problem's rows, or over a sample of them.

    On all rows, the best mask is reported to the run. Masks over a sample are not feasible.
    """

    def __init__(self, run: Run, problem: Relaxation, rows: Ints | None = None) -> None:
        self.run, self.problem, self.rows = run, problem, rows
        self.basis = problem.basis if rows is None else problem.basis.take(rows)
        self.n = self.basis.n
        self.h = math.ceil(problem.h * self.n / problem.n)
        self._best_value = math.inf

    def __call__(
        self,
        masks: Mask,
        steps: int,
        exchange: bool = False,
        momentum: bool = False,
        sizes: Ints | None = None,
    ) -> Floats:
        """Improve `masks` in place. Return their objectives: infinite where the budget expired."""
        run, basis = self.run, self.basis
        run.structured = True
        feasible = self.rows is None and sizes is None
        traced = feasible and run.problem.relaxation is run.problem
        sizes = np.full(len(masks), self.h) if sizes is None else sizes
        values = np.full(len(masks), np.inf)
        # The split into tasks is independent of the thread count, so the results are too.
        work = self.n * self.problem.row_cost * min(steps + 1, 20)
        batch_size = max(1, int(TASK_WORK / work))
        batch_starts = range(0, len(masks), batch_size)
        # Unless the steps score the run's own objective, reserve an eighth of the budget to score
        # the results or, on a sample of the rows, half of it to continue on all rows.
        budget_eighths = 8 if traced else 7 if self.rows is None else 4
        available = run.reserve_evaluations(run.remaining) * budget_eighths // 8
        budgets = np.full((len(batch_starts), 1), available // max(1, len(batch_starts)))
        loop = select_implementation(
            None, concentrate_masks, state_is_compiled=self.problem.compiled
        )

        def run_task(index: int) -> DescentResult:
            batch = slice(batch_starts[index], batch_starts[index] + batch_size)
            rank, max_logged = self.problem.max_rank if exchange else 0, len(masks[batch]) * steps
            determinant = self.problem.minimises_determinant
            scratch = create_workspace(
                self.n, rank, momentum, max_logged if traced else 0, determinant
            )
            fit = self.problem.create_trimmer(basis)
            evaluation_count, logged_count = loop(
                fit, masks[batch], sizes[batch], values[batch], steps, scratch, budgets[index]
            )
            return DescentResult(batch, evaluation_count, scratch.improvements[:logged_count])

        is_long = work > (LONG_TASK_WORK if run.remaining_seconds == math.inf else TASK_WORK)
        threaded = is_long or (run.workers > 1 and len(batch_starts) > 1)
        schedule = self._run_on_threads if threaded else self._run_serially
        for (batch, evaluation_count, improvements), start_time, end_time in schedule(
            run_task, budgets
        ):
            if len(new_best := run.find_improvements(improvements[:, 1])):
                best_mask, indices = (
                    masks[batch][values[batch].argmin()],
                    improvements[new_best, 0].astype(np.intp) - 1,
                )
                run.record_improvements(
                    evaluation_count,
                    start_time,
                    indices,
                    improvements[new_best, 1],
                    best_mask,
                    end_time,
                )
            else:
                run.count_evaluations(evaluation_count)
        if (
            feasible
            and not traced
            and (best_value := values.min(initial=np.inf)) < self._best_value
        ):
            self._best_value = best_value
            run.evaluate(masks[values.argmin()])
        return values

    def screen_starts(self, starts: Mask, count: int, steps: int = 2) -> Mask:
        """Take a few steps from each start, and return the `count` best masks."""
        if not self.run.budgeted or len(starts) <= EARLY_STARTS:
            return select_best_distinct(starts, self(starts, steps), count)[0]
        values = self(starts[:EARLY_STARTS], steps)
        self.record_early_result(select_best_distinct(starts, values, 1)[0])
        values = np.append(values, self(starts[EARLY_STARTS:], steps))
        return select_best_distinct(starts, values, count)[0]

    def record_early_result(self, masks: Mask) -> None:
        """Under a budget, take one step on all rows from ``masks[0]``, to set `run.best_mask`."""
        if self.run.budgeted and self.rows is not None:
            Descent(self.run, self.problem)(
                expand_masks(masks[:1], self.rows, self.problem.n), steps=1
            )

    def build_random_starts(self, count: int, order: Ints | None = None) -> Mask:
        """Draw masks that keep few rows. Given an `order`, half of them use central rows only."""
        draws = self.run.rng.random((count, self.problem.start_size))
        if order is None:
            order = np.arange(self.n)
        else:
            draws[::2] *= CENTRAL_FRACTION
        return self.problem.build_random_starts(self.basis, order, draws)

    def _run_serially(
        self, task: DescentTask, budgets: Ints
    ) -> Iterator[tuple[DescentResult, float, float]]:
        """Yield each task's result, with its start and end times."""
        for index in range(len(budgets)):
            if self.run.done:
                return
            start_time = self.run.seconds
            yield task(index), start_time, self.run.seconds

    def _run_on_threads(
        self, task: DescentTask, budgets: Ints
    ) -> Iterator[tuple[DescentResult, float, float]]:
        """Yield the same as `_run_serially`, apportioning the time by evaluation count."""
        run, pool = self.run, ThreadPoolExecutor(self.run.workers)
        start_time = run.seconds
        try:
            futures = [pool.submit(task, index) for index in range(len(budgets))]
            # Stop the tasks just before the deadline, so that their results are within the budget.
            while (timeout := run.remaining_seconds - WAKE_SECONDS) > 0:
                if not wait(futures, timeout=min(0.1, timeout)).not_done:
                    break
        finally:
            budgets[:] = 0
            pool.shutdown(wait=False)
        end_time = run.seconds + min(0, run.remaining_seconds - WAKE_SECONDS)
        results = [future.result() for future in futures]
        seconds_per_evaluation = max(0, end_time - start_time) / max(
            1, sum(result.evaluation_count for result in results)
        )
        for result in results:
            yield (
                result,
                start_time,
                (start_time := start_time + seconds_per_evaluation * result.evaluation_count),
            )


def select_best_distinct(masks: Mask, values: Floats, count: int) -> tuple[Mask, Floats]:
    """Select the masks with the `count` lowest finite values that differ, in order."""
    order = values.argsort(kind="stable")
    sorted_values = values[order]
    distinct = sorted_values < np.inf
    distinct[1:] &= sorted_values[1:] > sorted_values[:-1] * (1 + 1e-10)
    order = order[distinct][:count]
    return masks[order], values[order]


def expand_masks(masks: Mask, rows: Ints, n: int) -> Mask:
    """Extend masks over the sample `rows` to all n rows, excluding the other rows."""
    full_masks = np.ones((len(masks), n), dtype=bool)
    full_masks[:, rows] = masks
    return full_masks
