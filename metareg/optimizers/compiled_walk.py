"""Runs a user's search step as compiled code, using the problem's update formulas."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import NumbaError

from metareg.kernels.compiler import compiled_methods, kernel
from metareg.kernels.foreign import compile_user_function, get_python_function
from metareg.kernels.foreign_moves import erase_state_type
from metareg.kernels.linalg import copy
from metareg.kernels.moves import NO_BIT, Moves, flip_bits
from metareg.optimizers.operators.annealing import Annealer, Schedule
from metareg.optimizers.run import RELATIVE_TOLERANCE, BudgetExhausted
from metareg.optimizers.walk import BitCounts, Walk
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.checks import check_integer

# Indices into `Cursor.counters`: steps completed and requested, evaluations used and allowed,
# improvements not yet reported to the run, and moves scored from the current mask.
STEP, STEP_LIMIT, EVALS, EVAL_LIMIT, IMPROVEMENTS, SCORED = range(6)
CURRENT, BEST, PROPOSED, TIME_FRACTION = range(4)  # Indices into `Cursor.scalars`
MAX_IMPROVEMENTS = 8192
MOVE_CACHE_SIZE = 4096  # The number of recently scored moves that `take` does not count again
ALLOCATION_ERRORS = "NRT", "Only accept returning of array"  # Substrings of Numba's messages

# NumPy's own C function, so that interpreted and compiled steps draw the same numbers.
_next_double = np.random.PCG64(0).ctypes.next_double


class _EvaluationLimitError(Exception):
    """Raised instead of `BudgetExhausted`, which Numba cannot raise."""


@compiled_methods
class Cursor(NamedTuple):
    """The walk's state as passed to a step. `CompiledWalk.repeat` lists its public members."""

    mask: Mask
    state: Moves
    counts: BitCounts
    move_sampler: Annealer  # Used only to sample moves
    generator: int  # The address of a PCG64's state
    draws: Floats
    counters: Ints
    scalars: Floats
    scored_moves: Ints
    improvement_evals: Ints
    improvement_values: Floats
    best_mask: Mask

    def current(self) -> float:
        """Return the current mask's objective."""
        return self.scalars[CURRENT]

    def step(self) -> int:
        """Return the index of this step, from 0."""
        return self.counters[STEP]

    def progress(self) -> float:
        """Return the larger of the used fractions of `steps` and of the budget at the start."""
        counters = self.counters
        count_fraction = max(
            counters[STEP] / counters[STEP_LIMIT], counters[EVALS] / counters[EVAL_LIMIT]
        )
        return max(count_fraction, self.scalars[TIME_FRACTION])

    def random(self) -> float:
        """Draw a number from [0, 1)."""
        return _next_double(self.generator)

    def random_move(self) -> tuple[int, int]:
        """Draw a swap or, where the size may vary, mostly a flip."""
        for k in range(3):
            self.draws[k] = self.random()
        return self.move_sampler.sample_move(self.counts, self.mask, self.draws)

    def score(self, first: int, second: int) -> float:
        """Return the objective after a move, and count it. If infeasible: inf, not counted."""
        first, second = max(first, second), min(first, second)
        if second < NO_BIT or first >= len(self.mask):
            raise ValueError("first and second must be bit indices of the mask, or -1 for no bit.")
        if first == second or not self.counts.is_feasible_move(self.mask, first, second):
            return math.inf
        counters = self.counters
        if counters[EVALS] == counters[EVAL_LIMIT]:
            raise _EvaluationLimitError
        value = self.state.propose(first, second)
        if value * (1 + math.copysign(RELATIVE_TOLERANCE, value)) < self.scalars[BEST]:
            log_index = min(counters[IMPROVEMENTS], MAX_IMPROVEMENTS - 1)
            self.improvement_evals[log_index], self.improvement_values[log_index] = (
                counters[EVALS],
                value,
            )
            counters[IMPROVEMENTS], self.scalars[BEST] = log_index + 1, value
            copy(self.mask, self.best_mask)
            flip_bits(self.best_mask, first, second)
        cache_index = counters[SCORED] % MOVE_CACHE_SIZE
        self.scored_moves[cache_index, 0], self.scored_moves[cache_index, 1] = first, second
        self.scalars[PROPOSED] = value = value if value < math.inf else math.inf
        counters[SCORED] += 1
        counters[EVALS] += 1
        return value

    def take(self, first: int, second: int) -> None:
        """Apply a move, if it is feasible. It is counted unless it was scored from this mask."""
        first, second = max(first, second), min(first, second)
        counters, is_cached = self.counters, False
        for age in range(1, min(counters[SCORED], MOVE_CACHE_SIZE) + 1):
            cache_index = (counters[SCORED] - age) % MOVE_CACHE_SIZE
            if (
                is_cached := self.scored_moves[cache_index, 0] == first
                and self.scored_moves[cache_index, 1] == second
            ):
                break
        if not is_cached:
            previous_evals = counters[EVALS]
            self.score(first, second)
            if counters[EVALS] == previous_evals:
                return
        elif age > 1:  # `accept` applies only the last proposal.
            value = self.state.propose(first, second)
            self.scalars[PROPOSED] = value if value < math.inf else math.inf
        self.move_sampler.record_move(self.counts, self.mask, first, second)
        self.state.accept()
        self.scalars[CURRENT], counters[SCORED] = self.scalars[PROPOSED], 0


@kernel
def _repeat_step(step: Callable[..., None], cursor: Cursor, end: int, arguments: Any) -> None:
    while cursor.counters[STEP] < end and cursor.counters[IMPROVEMENTS] < MAX_IMPROVEMENTS // 2:
        step(cursor, *arguments)
        cursor.counters[STEP] += 1


class CompiledWalk(Walk):
    """A `Walk` that can also repeat a step of yours at the speed of the built-in searches.

    Parameters
    ----------
    run : Run
        The run whose budget the moves use.
    mask : ndarray of bool
        A feasible mask to start from.
    structured : bool, default False
        As for `Walk`.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> def hill_climb(cursor):
    ...     first, second = cursor.random_move()
    ...     if cursor.score(first, second) < cursor.current():
    ...         cursor.take(first, second)
    >>> def search(run):
    ...     CompiledWalk(run, run.problem.sample(run.rng, 1)[0]).repeat(hill_climb, 499)
    >>> minimize(problems.LTS(*datasets.load("stackloss"), h=17), search).n_evals
    500
    """

    def repeat(self, step: Callable[..., None], steps: int, *arguments: Any) -> None:
        """Call ``step(cursor, *arguments)`` many times, compiled by Numba if the problem is.

        The cursor has `mask`, ``current()``, ``score(first, second)``, ``take(first, second)``,
        ``random_move()``, ``random()``, ``step()`` and ``progress()``. A time budget and Ctrl-C are
        checked between steps, and an evaluation budget also within a step.

        Parameters
        ----------
        step : callable
            A function that Numba can compile. It cannot create arrays.
        steps : int
            The number of calls, unless the budget expires first.
        *arguments
            Numbers, and arrays in which the steps may store their state.
        """
        run, steps = self.run, check_integer("steps", steps, 0)
        generator = np.random.PCG64(run.rng.integers(2**63))
        cursor = self._create_cursor(steps, generator)
        if self.problem.compiled:
            loop = partial(_repeat_step, compile_user_function(step, inlined=True))
        else:
            loop = partial(get_python_function(_repeat_step), get_python_function(step))
        start_time, seconds = run.seconds, run.remaining_seconds
        self._score_cache.clear()
        for count in self.batches(steps):
            cursor.scalars[TIME_FRACTION] = min(1, (run.seconds - start_time) / max(seconds, 1e-9))
            end = cursor.counters[STEP] + count
            while cursor.counters[STEP] < end:
                self._run_batch(cursor, partial(loop, cursor, end, arguments))

    def _create_cursor(self, steps: int, generator: np.random.PCG64) -> Cursor:
        counters = np.zeros(6, dtype=np.intp)
        counters[STEP_LIMIT], counters[EVAL_LIMIT] = steps, self.run.remaining
        return Cursor(
            self.mask,
            erase_state_type(self._state) if self.problem.compiled else self._state,
            self._counts,
            Schedule().create_annealer(self.mask, 1, 1)[0],
            generator.ctypes.state_address,
            np.empty(3),
            counters,
            np.array([self.value, self.run.best_objective, 0.0, 0.0]),
            np.empty((MOVE_CACHE_SIZE, 2), dtype=np.intp),
            np.empty(MAX_IMPROVEMENTS, dtype=np.intp),
            np.empty(MAX_IMPROVEMENTS),
            self.mask.copy(),
        )

    def _run_batch(self, cursor: Cursor, loop: Callable[[], None]) -> None:
        """Run a batch of steps, and report its work to the run even if it raises."""
        run, start_time, previous_evals = self.run, self.run.seconds, int(cursor.counters[EVALS])
        try:
            with run.suspend_counting():
                loop()
        except _EvaluationLimitError:
            raise BudgetExhausted from None
        except (NumbaError, RuntimeError) as error:
            if any(substring in str(error) for substring in ALLOCATION_ERRORS):
                raise TypeError(
                    "The step function cannot create arrays. Pass them to repeat as *arguments."
                ) from error
            raise
        finally:
            evaluation_count, improvement_count = (
                int(cursor.counters[EVALS]) - previous_evals,
                cursor.counters[IMPROVEMENTS],
            )
            self.value, cursor.counters[IMPROVEMENTS] = float(cursor.current()), 0
            if improvement_count:
                indices, values = (
                    cursor.improvement_evals[:improvement_count] - previous_evals,
                    cursor.improvement_values[:improvement_count],
                )
                run.record_improvements(
                    evaluation_count, start_time, indices, values, cursor.best_mask
                )
            else:
                run.count_evaluations(evaluation_count)
