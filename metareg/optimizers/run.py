"""One run of one optimizer. It owns the budget, the best mask and the trace."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd

from metareg.kernels.compiler import clock
from metareg.optimizers.archive import Archive
from metareg.optimizers.front import Front
from metareg.optimizers.logbook import Logbook, LogColumns, build_log_table
from metareg.optimizers.pacing import Pacer
from metareg.problems.base import SubsetProblem
from metareg.problems.metering import activate_meter, find_meter, get_active_meters, use_meters
from metareg.problems.ownership import OTHER_PROCESS_ERROR, find_owner, open_view
from metareg.support.arrays import Floats, Ints, Mask

DEFAULT_EVALS = 10_000
UNLIMITED_EVALS = 2**62
TRACE_DTYPE = np.dtype([("evals", np.int64), ("seconds", np.float64), ("objective", np.float64)])
#: A smaller relative improvement is rounding error, as between two move sequences to one mask.
RELATIVE_TOLERANCE = 1e-12
MAX_INNER_RUNS = 16  # Bounds the memory of `_inner_runs` if an optimizer keeps copying the problem


class BudgetExhausted(BaseException):
    """Stops an optimizer whose budget is exhausted. ``except Exception`` does not catch it."""


class _BudgetExhaustedInThread(BudgetExhausted, Exception):
    """The same on a pool's thread. A pool passes only an `Exception` on to its caller."""


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of `minimize`.

    Parameters
    ----------
    objective : float
        The objective of `mask`, recomputed from scratch.
    mask : ndarray of bool
        The best mask found. True means excluded.
    n_evals : int
        The number of evaluations.
    seconds : float
        The elapsed time, excluding compilation.
    trace : ndarray
        A record array of `evals`, `seconds` and `objective`, one entry for each improvement.
    stop_reason : str
        ``"evals"`` or ``"seconds"`` when a budget ended the run, ``"proved"``, or ``"converged"``
        when the optimizer returned by itself.
    proved : bool
        Whether no feasible mask is better.
    structured : bool, default False
        Whether the run used the regression's structure, and not only the objective of feasible
        masks. It is always True for a user's optimizer registered with ``structured=True``.
    logged : dict, optional
        The columns of `logs`, as lists.
    lower_bound : float, default -inf
        No feasible mask has a lower objective. `exact` gives one also when its budget ends.
    front : Front, optional
        With several objectives, the non-dominated masks. `proved` then means that it is complete,
        and `objective`, `mask` and `trace` follow the first objective alone.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> minimize(problem, "random", evals=100).stop_reason
    'evals'
    """

    objective: float
    mask: Mask = field(repr=False)
    n_evals: int
    seconds: float
    trace: NDArray[Any] = field(repr=False)
    stop_reason: str
    proved: bool
    structured: bool = False
    logged: LogColumns = field(default_factory=dict, repr=False)
    lower_bound: float = -math.inf
    front: Front | None = field(default=None, repr=False)

    @property
    def logs(self) -> pd.DataFrame:
        """A row for each call of `Run.log`, with `evals`, `seconds` and the values given."""
        return build_log_table([self.logged])


class Run:
    """An optimizer's context: `problem`, `rng`, and a budget to `evaluate` masks with.

    The evaluations of a nested run on the same response, as started by `minimize` inside an
    optimizer, also count against the outer run's budget.

    Parameters
    ----------
    problem : SubsetProblem
        What to minimise.
    evals : int, optional
        The budget of evaluations; unlimited by default.
    seconds : float, optional
        The budget of time; unlimited by default.
    seed : int, numpy.random.Generator or None, default 0
        The seed of `rng`.
    workers : int, default 1
        How many threads the optimizer may use.
    start : array_like of bool, shape (n_var,), optional
        A feasible mask to start from. `perform` scores it before it calls the optimizer.

    Attributes
    ----------
    rng : numpy.random.Generator
        The source of all the optimizer's randomness.
    start : ndarray of bool or None
        The starting mask, read-only, if one was given.
    n_evals : int
        The number of evaluations so far.
    best_mask : ndarray of bool or None
        The best feasible mask so far.
    best_objective : float
        Its objective, or infinity. Of several objectives, both follow the first.
    archive : Archive or None
        With several objectives, the non-dominated `masks` so far, and their `values`.
    proved : bool
        An exact optimizer sets this once it has excluded every better mask.
    lower_bound : float
        An exact optimizer raises this to a value that no feasible mask is below.
    structured : bool
        Whether the search has used the regression's structure so far.
    budgeted : bool
        Whether a budget was given.
    lock : threading.RLock
        Held while masks are scored, so that threads take turns.
    rescores : bool
        Whether the best objective is recomputed for the `Result`. It is True by default, and a
        search whose own values are accurate may set it to False.

    Examples
    --------
    >>> from metareg import datasets, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> run = Run(problem, evals=10)
    >>> values = run.evaluate(problem.sample(run.rng, 4))
    >>> run.remaining
    6
    """

    def __init__(
        self,
        problem: SubsetProblem,
        evals: int | None = None,
        seconds: float | None = None,
        seed: Any = 0,
        workers: int = 1,
        start: ArrayLike | None = None,
    ) -> None:
        problem = find_owner(problem)[1]
        self.problem = self._problem = problem  # `expose_problem_view` replaces the former.
        self.workers, self.lock = workers, threading.RLock()
        self._seed = seed
        self.start = self._unused_start = None if start is None else _validate_start(problem, start)
        self.n_evals = 0
        self.best_mask: Mask | None = None
        self.best_objective, self.lower_bound = math.inf, -math.inf
        self.archive = Archive(problem.n_var, problem.n_obj) if problem.n_obj > 1 else None
        self.proved, self.structured, self.rescores = False, False, True
        self.budgeted = evals is not None or seconds is not None
        self._budget = (
            UNLIMITED_EVALS if evals is None else evals,
            math.inf if seconds is None else seconds,
        )
        self._eval_limit, self._seconds_limit = self._budget  # Lowered by `limit_budget`
        self._trace: list[tuple[int, float, float]] = []
        self.logbook = Logbook()
        self._best_is_recomputed = False
        self._pacer = Pacer(1, predictable_duration=problem.compiled)
        self._parent: Run | None = find_meter(problem)
        self._unrelated_meters = tuple(
            meter for meter in get_active_meters() if not meter.covers_problem(problem)
        )
        self._process_id: int = os.getpid() if self._parent is None else self._parent._process_id
        self._thread_id = threading.get_ident()
        self._inner_runs: dict[int, Run] = {}
        self._same_objective = self._parent is not None and self._parent._has_objective_of(problem)
        self._start_clock = clock()

    @cached_property
    def rng(self) -> np.random.Generator:
        """The run's random generator."""
        # Threads that ask at once must share one generator.
        return vars(self).setdefault("rng", np.random.default_rng(self._seed))

    def __reduce__(self) -> Any:
        raise RuntimeError(OTHER_PROCESS_ERROR)

    def __deepcopy__(self, memo: Any) -> Run:
        return self  # A copy would have a budget of its own. pymoo copies its algorithms.

    @property
    def seconds(self) -> float:
        """The time since the run started, excluding compilation."""
        return clock() - self._start_clock

    @property
    def remaining(self) -> int:
        """The number of remaining evaluations."""
        remainder = self._eval_limit - self.n_evals
        return remainder if self._parent is None else min(remainder, self._parent.remaining)

    @property
    def remaining_seconds(self) -> float:
        """The remaining time; infinite without a time budget."""
        limit = self._seconds_limit
        remainder = limit - self.seconds if limit < math.inf else math.inf
        return remainder if self._parent is None else min(remainder, self._parent.remaining_seconds)

    @property
    def progress(self) -> float:
        """The fraction of the budget used, from 0 to 1. With two budgets, it is the larger one."""
        evals, seconds = self._budget
        evals_fraction = self.n_evals / evals if evals < UNLIMITED_EVALS else 0.0
        return min(1.0, max(evals_fraction, self.seconds / seconds if seconds else 1.0))

    @property
    def done(self) -> bool:
        """Whether a budget is exhausted."""
        if self._parent is not None and self._parent.done:
            return True
        # The first evaluation is allowed under any time budget, so that `best_mask` is set.
        return self.remaining <= 0 or (self.n_evals > 0 and self.remaining_seconds <= 0)

    def log(self, /, **values: Any) -> None:
        """Add a row to `Result.logs` and `Study.logs`, with the evaluations and time so far.

        A run may log a million values, counted as calls × names.

        Parameters
        ----------
        **values : number, bool, str or None
            By any name but `problem`, `optimizer`, `seed`, `evals` and `seconds`. Calls may give
            different names. A string may have at most 200 characters.
        """
        self.logbook.add(self.n_evals, self.seconds, values)

    def perform(self, search: Callable[..., Any], /, **options: Any) -> None:
        """Call an optimizer until it returns or exhausts the budget, and count its evaluations.

        Parameters
        ----------
        search : callable
            Called as ``search(run, **options)``.
        **options
            Its settings.
        """
        with activate_meter(self), suppress(BudgetExhausted):
            if self.start is not None and not self.n_evals:
                self.evaluate(self.start)
            search(self, **options)

    @contextmanager
    def expose_problem_view(self) -> Iterator[None]:
        """Make `problem` a view in a ``with`` block, so that calls on any thread are counted."""
        try:
            with open_view(self._problem, self) as self.problem:
                yield
        finally:
            self.problem = self._problem

    def with_start(self, masks: Mask) -> Mask:
        """Put the starting mask first in a batch, once only, so that restarts stay random.

        Parameters
        ----------
        masks : ndarray of bool, shape (k, n_var)
            A first population, or the candidates for a walk's first mask.

        Returns
        -------
        ndarray of bool, shape (k, n_var)
            The batch, with its first mask replaced by `start` on the first call.
        """
        start, self._unused_start = self._unused_start, None
        return masks if start is None else np.vstack([start, masks[1:]])

    def suspend_counting(self) -> AbstractContextManager[None]:
        """Suspend the counting of problem calls in a ``with`` block, for the caller to count.

        Returns
        -------
        context manager
            Within it, the problem behaves as it does outside a run.
        """
        return use_meters(self._unrelated_meters)

    def covers_problem(self, problem: SubsetProblem) -> bool:
        """Return whether scoring on a problem counts against this run's budget.

        Parameters
        ----------
        problem : SubsetProblem
            Any problem.

        Returns
        -------
        bool
            True if it has the same response, as a copy or a relaxation of the run's problem has.
            Without a response, X is compared instead.
        """
        attribute = "X" if self.problem.y is None else "y"
        return problem is self._problem or np.array_equal(
            getattr(problem, attribute), getattr(self.problem, attribute)
        )

    def _has_objective_of(self, problem: SubsetProblem) -> bool:
        """Compare objective values on one mask, since any attribute of a copy may have changed."""
        if problem is self._problem:
            return True
        if problem.limits != self.problem.limits or problem.n_obj != self.problem.n_obj:
            return False
        mask = problem.decode(1 + np.random.default_rng(0).random(problem.n_var))
        with self.suspend_counting():
            return np.allclose(problem.objective(mask), self._problem.objective(mask), 1e-9, 0)

    def reserve_evaluations(self, requested_count: int) -> int:
        """Limit a number of evaluations to the budget. Raise if the budget is exhausted.

        Parameters
        ----------
        requested_count : int
            The number of evaluations that the optimizer is about to make.

        Returns
        -------
        int
            How many of them the budget covers.
        """
        self._check_process()
        if self.done:
            raise self._create_budget_error()
        return min(requested_count, self.remaining)

    def _check_process(self) -> None:
        if os.getpid() != self._process_id:
            raise RuntimeError(OTHER_PROCESS_ERROR)

    def _create_budget_error(self) -> BudgetExhausted:
        if self._parent is not None:
            return self._parent._create_budget_error()
        is_own_thread = threading.get_ident() == self._thread_id
        return BudgetExhausted() if is_own_thread else _BudgetExhaustedInThread()

    def evaluate(self, masks: ArrayLike) -> Any:
        """Score masks, count them against the budget, and keep the best.

        Parameters
        ----------
        masks : array_like of bool, shape (n_var,) or (k, n_var)
            One mask, or a batch with a mask in each row.

        Returns
        -------
        float or ndarray
            The objectives, with a last axis if the problem has several. Masks beyond the budget are
            not scored, and get infinity.
        """
        return self.evaluate_on_problem(self._problem, masks, self._problem.objective)

    def evaluate_on_problem(
        self, problem: SubsetProblem, masks: ArrayLike, objective: Callable[[Mask], Any]
    ) -> Any:
        """Score masks as `evaluate` does, on a problem that the optimizer called directly.

        Parameters
        ----------
        problem : SubsetProblem
            A problem whose evaluations count against this run's budget.
        masks : array_like of bool, shape (n_var,) or (k, n_var)
            One mask, or a batch with a mask in each row.
        objective : callable
            Scores a batch of the masks.

        Returns
        -------
        float or ndarray
            The objectives. Masks beyond the budget are not scored, and get infinity.
        """
        if problem is not self._problem and problem is not self.problem:
            return self._get_inner_run(problem).evaluate_on_problem(problem, masks, objective)
        self._check_process()  # Before the lock, which a fork may have copied while held
        with self.lock:
            return self._evaluate_masks(problem.as_masks(masks), objective)

    def _evaluate_masks(self, validated_masks: Mask, objective: Callable[[Mask], Any]) -> Any:
        batch = validated_masks.reshape(-1, validated_masks.shape[-1])
        shape = len(batch) if self.archive is None else (len(batch), self._problem.n_obj)
        count, values = self.reserve_evaluations(len(batch)), np.full(shape, np.inf)
        has_time_budget, start = self.remaining_seconds < math.inf, 0
        with suppress(BudgetExhausted):  # Return the values computed before the deadline.
            for size in (
                self._pacer.generate_batch_sizes(self, count) if has_time_budget else [count]
            ):
                batch_slice = slice(start, start + size)
                self._score_batch(batch[batch_slice], values[batch_slice], objective)
                start += size
        if count and not start:
            raise self._create_budget_error()
        if validated_masks.ndim == 2:
            return values
        return float(values[0]) if self.archive is None else values[0]

    def _get_inner_run(self, problem: SubsetProblem) -> Run:
        if id(problem) not in self._inner_runs:
            if len(self._inner_runs) == MAX_INNER_RUNS:
                self._inner_runs.clear()
            self._inner_runs[id(problem)] = Run(problem)
        return self._inner_runs[id(problem)]

    def _score_batch(self, masks: Mask, values: Floats, objective: Callable[[Mask], Any]) -> None:
        start_seconds = self.seconds
        with self.suspend_counting():
            values[:] = objective(masks)
        if self.archive is not None:
            self.record_points(values, masks.__getitem__, start_seconds)
        elif len(indices := self.find_improvements(values)):
            if self.record_improvements(
                len(masks), start_seconds, indices, values[indices], masks[indices[-1]]
            ):
                self._best_is_recomputed = True
        else:
            self.count_evaluations(len(masks))
        if self.best_mask is None:
            self.best_mask = next(iter(masks[self.problem.violation(masks) == 0]), None)

    @contextmanager
    def limit_budget(self, evals: int, seconds: float = math.inf) -> Iterator[None]:
        """Lower the budget within a ``with`` block. Exhausting it exits only that block.

        Parameters
        ----------
        evals : int
            The maximum number of evaluations in the block.
        seconds : float, optional
            The maximum duration of the block.
        """
        previous_limits = self._eval_limit, self._seconds_limit
        self._eval_limit = min(self._eval_limit, self.n_evals + evals)
        self._seconds_limit = min(self._seconds_limit, self.seconds + seconds)
        try:
            with suppress(BudgetExhausted):
                yield
        finally:
            self._eval_limit, self._seconds_limit = previous_limits

    def find_improvements(self, values: Floats) -> Ints:
        """Find the values that improve on the best objective and on all values before them.

        Parameters
        ----------
        values : ndarray
            Objectives, in the order of scoring.

        Returns
        -------
        ndarray of int
            Their indices.
        """
        indices = (values < self.best_objective).nonzero()[0]
        if not len(indices):
            return indices
        candidates = values[indices]
        previous_best = np.minimum.accumulate(
            np.concatenate([[self.best_objective], candidates[:-1]])
        )
        return indices[
            candidates * (1 + np.copysign(RELATIVE_TOLERANCE, candidates)) < previous_best
        ]

    def count_evaluations(self, count: int) -> None:
        """Count candidates that were scored outside `evaluate`.

        Parameters
        ----------
        count : int
            Their number.
        """
        if count > self.remaining:
            raise RuntimeError(f"Cannot count {count} evaluations: remaining={self.remaining}.")
        self.n_evals += count
        if self._parent is not None:
            self._parent.structured |= self.structured or not self._same_objective
            self._parent.count_evaluations(count)

    def record_improvements(
        self,
        count: int,
        start_seconds: float,
        indices: Ints,
        values: Floats,
        mask: Mask,
        end_seconds: float | None = None,
    ) -> bool:
        """Count candidates that were scored outside `evaluate` and improved on the best.

        Parameters
        ----------
        count : int
            The number of candidates.
        start_seconds : float
            The value of `seconds` when their scoring started.
        indices : ndarray of int
            The indices of the improvements, from `find_improvements`.
        values : ndarray
            The objectives at those indices.
        mask : ndarray of bool
            The mask of the last improvement.
        end_seconds : float, optional
            The value of `seconds` when their scoring ended; now by default.

        Returns
        -------
        bool
            Whether `end_seconds` is within the time budget. If it is not, the candidates are
            counted, but `mask` is stored only if `best_mask` is None.
        """
        end_seconds = self.seconds if end_seconds is None else end_seconds
        before_deadline = self._update_best(
            count, start_seconds, end_seconds, indices, values, mask
        )
        self.count_evaluations(count)
        return before_deadline

    def record_points(
        self, values: Floats, build_masks: Callable[[Ints], Mask], start_seconds: float
    ) -> None:
        """Count candidates with several objectives, and offer them to `archive`.

        Parameters
        ----------
        values : ndarray of shape (k, n_obj)
            Their objectives, in the order of scoring.
        build_masks : callable
            Gives the masks at an array of indices into `values`.
        start_seconds : float
            The value of `seconds` when their scoring started.
        """
        self._update_archive(values, build_masks, start_seconds, end_seconds := self.seconds)
        first_values = np.where(np.isfinite(values).all(axis=1), values[:, 0], np.inf)
        if len(indices := self.find_improvements(first_values)):
            mask = build_masks(indices[-1:])[0]
            self._update_best(
                len(values), start_seconds, end_seconds, indices, first_values[indices], mask
            )
        self.count_evaluations(len(values))

    def _update_archive(
        self, values: Floats, build_masks: Callable[[Ints], Mask], start: float, end: float
    ) -> None:
        assert self.archive is not None
        if self._parent is not None and self._same_objective:
            offset = self._start_clock - self._parent._start_clock
            self._parent._update_archive(values, build_masks, start + offset, end + offset)
        if end <= self._budget[1] or self.best_mask is None:
            self.archive.add(values, build_masks, self.n_evals, (start, end))

    def _update_best(
        self,
        count: int,
        start_seconds: float,
        end_seconds: float,
        indices: Ints,
        values: Floats,
        mask: Mask,
    ) -> bool:
        parent = self._parent if self._same_objective else None
        if parent is not None and len(selected := parent.find_improvements(values)):
            offset = self._start_clock - parent._start_clock
            interval = start_seconds + offset, end_seconds + offset
            parent._update_best(count, *interval, indices[selected], values[selected], mask)
        if end_seconds > self._budget[1] and self.best_mask is not None:
            return False
        seconds_per_eval = (end_seconds - start_seconds) / max(count, 1)
        for index, value in zip(indices.tolist(), values.tolist(), strict=True):
            seconds = start_seconds + seconds_per_eval * (index + 1)
            self._trace.append((self.n_evals + index + 1, seconds, value))
        self.best_mask, self.best_objective = mask.copy(), float(values[-1])
        self._best_is_recomputed = False
        return True

    def build_result(self) -> Result:
        """Build the run's result.

        Returns
        -------
        Result
            The best mask, with its objective recomputed from scratch.
        """
        reason = "evals" if self.remaining <= 0 else "seconds" if self.done else "converged"
        seconds, objective = self.seconds, self.best_objective
        if self.best_mask is None:
            if self._parent is not None and self._parent.done:
                raise self._create_budget_error()
            raise RuntimeError(
                f"The optimizer scored no feasible mask in {self.n_evals} evaluations. "
                "problem.sample and problem.repair return feasible masks."
            )
        trace = np.array(self._trace, dtype=TRACE_DTYPE)
        if len(trace) and self.rescores and not self._best_is_recomputed:
            with self.suspend_counting():
                objective = float(np.ravel(self._problem.objective(self.best_mask))[0])
            trace["objective"][-1] = objective
            trace["objective"] = np.maximum(trace["objective"], objective)
        reason = "proved" if self.proved else reason
        return Result(
            objective,
            self.best_mask,
            self.n_evals,
            seconds,
            trace,
            reason,
            self.proved,
            self.structured,
            self.logbook.to_columns(),
            objective if self.proved else min(self.lower_bound, objective),
            None if self.archive is None else self._build_front(self.archive),
        )

    def _build_front(self, archive: Archive) -> Front:
        with self.suspend_counting():
            values = self._problem.objective(archive.masks)
        order = np.lexsort(values.T[::-1])
        return Front(self._problem, archive.masks[order], values[order], archive.build_trace())


def _validate_start(problem: SubsetProblem, start: ArrayLike) -> Mask:
    if np.shape(start) != (problem.n_var,):
        raise ValueError(
            f"start must be one mask of {problem.n_var} entries, True where a row is excluded, "
            f"but its shape is {np.shape(start)}."
        )
    mask = problem.as_masks(start)
    for bits, low, high in problem.limits:
        if not low <= (count := np.count_nonzero(mask[bits])) <= high:
            allowed_range = f"{low} to {high}" if low < high else low
            raise ValueError(
                f"start is not feasible: it sets {count} of {len(mask[bits])} bits, "
                f"not {allowed_range}. problem.repair makes a mask feasible."
            )
    mask.flags.writeable = False
    return mask
