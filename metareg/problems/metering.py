"""Metering: a run counts the evaluations that its optimizer requests directly from a problem.

Active runs are stored in a context variable, not on the problem. A copy of the problem is therefore
metered like the original, and other threads can use the same problem without being metered. A
thread that calls `run.problem` joins that run, which `ownership` identifies.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock
from typing import Any, Protocol, TypeGuard

import numpy as np

from metareg.kernels.moves import apply_moves, flip_bits
from metareg.problems.ownership import find_owner
from metareg.support.arrays import Mask

Method = Callable[..., Any]


class Meter(Protocol):
    """The part of `Run`'s interface that a problem uses."""

    structured: bool
    lock: RLock

    def covers_problem(self, problem: Any) -> bool:
        """Return whether scoring on this problem counts against the budget."""

    def evaluate_on_problem(
        self, problem: Any, masks: Any, objective: Callable[[Mask], Any]
    ) -> Any:
        """Score the masks that fit in the budget, count them and record the best."""

    def reserve_evaluations(self, requested_count: int) -> int:
        """Return how many of `requested_count` evaluations fit in the budget."""

    def count_evaluations(self, count: int) -> None:
        """Add `count` to the run's evaluation count."""


_meters: ContextVar[tuple[Meter, ...]] = ContextVar("meters", default=())
# The runs that this thread takes part in, even while their counting is suspended.
_joined_runs: ContextVar[tuple[Meter, ...]] = ContextVar("joined_runs", default=())


def get_active_meters() -> tuple[Meter, ...]:
    """Return the active runs of this thread, outermost first."""
    return _meters.get()


@contextmanager
def use_meters(meters: tuple[Meter, ...]) -> Iterator[None]:
    """Make `meters` the only active runs inside a ``with`` block."""
    token = _meters.set(meters)
    try:
        yield
    finally:
        _meters.reset(token)


@contextmanager
def activate_meter(meter: Meter) -> Iterator[None]:
    """Add `meter` to this thread's active runs inside a ``with`` block."""
    with use_meters((*_meters.get(), meter)), _joined_runs.set((*_joined_runs.get(), meter)):
        yield


@contextmanager
def join_run(owner: Meter | None) -> Iterator[None]:
    """Count this thread's evaluations against `owner`, if any. Threads take turns."""
    if _must_join(owner):
        with owner.lock, activate_meter(owner):
            yield
    else:
        yield


def _must_join(owner: Meter | None) -> TypeGuard[Meter]:
    # Not inlined in `wrapper`, which cloudpickle sends by value, with the globals that it names.
    return owner is not None and owner not in _joined_runs.get()


def find_meter(problem: Any) -> Any:
    """Return the innermost active run that meters `problem`, or None."""
    for meter in reversed(_meters.get()):
        if meter.covers_problem(problem):
            return meter
    return None


def wrap_with_meter(method: Method, handler: Method) -> Method:
    """Wrap a problem's method, so that calls during an active run are dispatched to `handler`."""

    @functools.wraps(method)
    def wrapper(problem: Any, *args: Any, **kwargs: Any) -> Any:
        owner, problem = find_owner(problem)
        if _must_join(owner):
            with join_run(owner):
                return wrapper(problem, *args, **kwargs)
        meter = find_meter(problem)
        if meter is None:
            return method(problem, *args, **kwargs)
        return handler(meter, method, problem, *args, *kwargs.values())

    wrapper.is_metered = True  # type: ignore[attr-defined]
    return wrapper


def _meter_objective(meter: Meter, method: Method, problem: Any, masks: Any, *args: Any) -> Any:
    return meter.evaluate_on_problem(problem, masks, lambda batch: method(problem, batch, *args))


def _meter_score(meter: Meter, method: Method, problem: Any, mask: Any, *args: Any) -> Any:
    mask, results = problem.as_masks(mask), []
    infeasible = bool(problem.violation(mask))
    meter.structured |= infeasible

    def score_batch(batch: Mask) -> Any:
        results.append(method(problem, mask, *args))
        return np.where(infeasible | np.isnan(results), np.inf, results)

    meter.evaluate_on_problem(problem, mask, score_batch)
    return results[0]


def _meter_moves(meter: Meter, method: Method, problem: Any) -> RescoringMoves:
    # Compiled code cannot call the meter. `Walk` uses it and counts the evaluations itself.
    return RescoringMoves(problem.objective, problem.n_var)


def _meter_score_moves(meter: Meter, method: Method, problem: Any, mask: Any, moves: Any) -> Any:
    return problem.objective(apply_moves(mask, moves))


#: The methods that evaluate a problem's objective, and the handler of each during a run.
METERED_METHODS: dict[str, Method] = {
    "objective": _meter_objective,
    "score": _meter_score,
    "moves": _meter_moves,
    "score_moves": _meter_score_moves,
}


class RescoringMoves:
    """A move evaluator without update formulas: every proposal is a full evaluation."""

    def __init__(self, objective: Callable[[Mask], float], size: int) -> None:
        self.objective = objective
        self.mask = np.zeros(size, dtype=bool)

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped."""
        self.trial = self.mask.copy()
        flip_bits(self.trial, first, second)
        return self.objective(self.trial)

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        self.mask[:] = self.trial
