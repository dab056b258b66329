"""Simulated annealing with restarts."""

import math
from itertools import count

import numpy as np

from metareg.kernels.compiler import kernel
from metareg.kernels.moves import Moves
from metareg.optimizers.initialization import Initializer
from metareg.optimizers.operators.annealing import (
    DECAY,
    FIRST_RATE,
    LAST_RATE,
    RATE,
    Annealer,
    Schedule,
)
from metareg.optimizers.operators.starts import MAX_START_FRACTION
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.optimizers.walk import BitCounts, MoveLog, Walk
from metareg.support.arrays import Floats


@kernel
def _anneal(
    state: Moves, counts: BitCounts, current: float, log: MoveLog, cycle: Annealer, draws: Floats
) -> float:
    for k in range(len(draws)):
        first, second = cycle.sample_move(counts, state.mask, draws[k])
        if not counts.is_feasible_move(state.mask, first, second):
            continue
        value = state.propose(first, second)
        log.values[k] = value = value if value < math.inf else math.inf
        log.moves[k, 0], log.moves[k, 1] = first, second
        if cycle.accepts(value, current, draws[k, 3]):
            cycle.record_move(counts, state.mask, first, second)
            state.accept()
            log.taken[k], current = True, value
    return current


@register("sa", evals=100_000)
def sa(
    run: Run,
    cycle: int | None = None,
    first_rate: float = FIRST_RATE,
    last_rate: float = LAST_RATE,
    init: str = "random",
) -> None:
    """Simulated annealing with restarts and a self-calibrating temperature.

    A random flip or swap that raises the objective by Δ is accepted with probability exp(−Δ / T). T
    adapts so that the acceptance rate of such moves falls geometrically over a cycle. The cycles'
    lengths follow Luby's sequence 1, 1, 2, 1, 1, 2, 4, ...

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    cycle : int, optional
        The steps of the shortest cooling cycle. By default it grows with the problem's size.
    first_rate, last_rate : float, default 0.1 and 0.002
        The fraction of uphill moves to accept at the start and at the end of a cycle.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.

    References
    ----------
    Kirkpatrick, Gelatt and Vecchi (1983). Optimization by simulated annealing. Science 220,
    671-680.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "sa", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    schedule, problem = Schedule(cycle, first_rate, last_rate), run.problem
    initializer = Initializer(run, init)
    for index in count():
        length = schedule.compute_cycle_length(problem, index)
        is_last = run.remaining <= 3 * length
        if initializer.is_screened and not (index and is_last):
            walk = initializer.create_walk()
        elif is_last and run.best_mask is not None:  # The last cycles start from the best mask.
            walk = Walk(run, run.best_mask)
        else:
            starts = run.with_start(schedule.sample_starts(problem, index, run.remaining, run.rng))
            values = np.zeros(1)
            with run.limit_budget(len(starts), MAX_START_FRACTION * run.remaining_seconds):
                values = run.evaluate(starts)
            walk = Walk(run, starts[values.argmin()])
        if problem.fixed_size and problem.max_outliers == 0:
            return
        state, step_count = schedule.create_annealer(walk.mask, length, run.remaining)
        remaining_steps, start_seconds = step_count, run.seconds
        for batch_size in walk.batches(step_count):
            moves = np.empty((batch_size, 2), dtype=np.intp)
            walk.drive(_anneal, moves, state, run.rng.random((batch_size, 4)))
            remaining_steps -= batch_size
            steps_before_deadline = (
                (step_count - remaining_steps)
                * run.remaining_seconds
                / (run.seconds - start_seconds + 1e-9)
            )
            if 1 < steps_before_deadline < remaining_steps:  # Reach `last_rate` at the deadline.
                state.cooling[DECAY] = (last_rate / state.cooling[RATE]) ** (
                    1 / steps_before_deadline
                )
