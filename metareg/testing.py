"""Contracts that every optimizer and problem should meet, for use in their authors' tests."""

import copy
import inspect
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any, cast

import numpy as np

from metareg import datasets
from metareg.kernels.foreign import get_python_function
from metareg.kernels.moves import flip_bits
from metareg.optimizers import Optimizer, Result, Run, Walk, minimize, registry
from metareg.optimizers.bridges import pickling
from metareg.optimizers.operators.move_sampling import MoveSampler
from metareg.optimizers.run import BudgetExhausted
from metareg.problems import ALTSCM, LTS, NumbaProblem, OutlierDetection, ParetoLTS, SubsetProblem
from metareg.study.failures import is_refusal
from metareg.support.errors import UnsupportedProblemError

#: The attributes of a problem that expose more than objective values.
STRUCTURAL_ATTRIBUTES = {
    *("X", "y", "design", "basis", "true_outliers", "true_coefficients"),
    *(
        "coefficients",
        "refit",
        "penalty",
        "relaxation",
        "create_trimmer",
        "rss_limit",
        "build_penalty_bound",
        "row_problem",
        "generate_candidates",
        "score_moves",
    ),
    "arguments",
}


class _AbsoluteResiduals(SubsetProblem):
    """A problem like a user's, which defines only `score`."""

    def score(self, mask: Any) -> float:
        return float(np.abs(self.y - self.design @ self.coefficients(mask))[~mask].sum())


class _ResidualsAndCount(_AbsoluteResiduals):
    objectives = ("absolute_residuals", "outlier_count")

    def score(self, mask: Any) -> Any:
        return super().score(mask), mask.sum()


def _build_example_problems() -> list[SubsetProblem]:
    """Build two fixed-size problems, a variable-size one with negative values, and a NumPy one."""
    X, y = datasets.load("wood")
    return [LTS(X, y), ALTSCM(X, y), OutlierDetection(X, y, "bic"), _AbsoluteResiduals(X, y)]


def _build_multi_objective_problems() -> list[SubsetProblem]:
    """Build a fixed-size problem, a variable-size one with three objectives, and a NumPy one."""
    X, y = datasets.load("wood")
    three_objectives = ("rss", "psi", "outlier_count")
    return [
        ParetoLTS(X, y),
        ParetoLTS(X, y, three_objectives),
        _ResidualsAndCount(X, y, max_outliers=6),
    ]


def check_optimizer(
    optimizer: str | Optimizer | registry.Function,
    problems: Iterable[SubsetProblem] | None = None,
    **options: Any,
) -> None:
    """Check an optimizer for the faults that a `Run` cannot prevent.

    `minimize` enforces the budget, and seeds and restores the global random generators. This checks
    that the optimizer

    - scores a feasible mask within 600 evaluations;
    - raises no error on a budget as small as one evaluation, on one that ends within a batch, and
      on a time budget alone;
    - repeats its run under the same seed, whatever ran in between;
    - leaves the problem's data unchanged;
    - scores no mask where the run cannot count it, such as in another process;
    - reports a feasible mask, and claims no proof where `auto` finds a better one or a
      point beyond its front;
    - uses only the objective of feasible masks, unless it is registered as structured.

    It may refuse a problem before its first evaluation, by raising `UnsupportedProblemError` or, in
    its own code, any other ValueError.

    Parameters
    ----------
    optimizer : str, Optimizer or callable
        A name from ``registry.names()``, or a function of a `Run`.
    problems : iterable of SubsetProblem, optional
        The problems to try. By default LTS, ALTSCM, BIC and one in plain NumPy, on 20 rows.
        An optimizer that refuses those, as with ``multi_objective=True``, gets problems with two
        and three objectives.
    **options : dict
        The optimizer's own settings.

    Raises
    ------
    AssertionError
        At the first fault, which it names, or if the optimizer refuses every problem.

    Examples
    --------
    >>> from metareg.testing import check_optimizer
    >>> def sampler(run):
    ...     while not run.done:
    ...         run.evaluate(run.problem.sample(run.rng, 16))
    >>> check_optimizer(sampler)
    """
    resolved = registry.get(optimizer).using(**options)
    groups = (
        [_build_example_problems(), _build_multi_objective_problems()]
        if problems is None
        else [list(problems)]
    )
    for group in groups:
        refusals = []
        for problem in group:
            try:
                _check_on_problem(resolved, problem)
            except _ProblemRefusedError as refusal:
                refusals.append(str(refusal))
        if len(refusals) < len(group):
            return
    raise AssertionError(f"{resolved.name} refused every problem: {refusals[:1]}")


class _ProblemRefusedError(Exception):
    pass


class _NoFeasibleMaskError(Exception):
    pass


def _check_on_problem(optimizer: Optimizer, problem: SubsetProblem) -> None:
    subject = f"{optimizer.name} on {type(problem).__name__}"

    def check_condition(condition: bool, message: str) -> None:
        if not condition:
            raise AssertionError(f"{subject}: {message}.")

    @wraps(optimizer.function)  # So that a built-in optimizer is still known as one
    def detect_refusal(run: Run, **options: Any) -> None:
        try:
            optimizer.function(run, **options)
        except ValueError as error:
            if run.n_evals or not is_refusal(error, optimizer):
                raise
            raise _ProblemRefusedError(error) from error

    @wraps(optimizer.function)
    def detect_missing_result(run: Run, **options: Any) -> None:
        with suppress(BudgetExhausted):
            optimizer.function(run, **options)
        if run.done and run.best_mask is None:  # Possible if it starts from random bits
            raise _NoFeasibleMaskError

    def run_search(
        candidate: Optimizer = optimizer,
        seed: int = 0,
        target_problem: SubsetProblem = problem,
        **budget: Any,
    ) -> Result:
        data = _serialize_data(problem)
        try:
            result = minimize(target_problem, candidate, seed=seed, **budget)
        except _ProblemRefusedError, _NoFeasibleMaskError:
            raise
        except Exception as error:
            raise AssertionError(f"{subject}: it failed with {budget}: {error!r}") from error
        check_condition(data == _serialize_data(problem), "it changed the problem's data")
        check_condition(
            result.n_evals <= budget.get("evals", np.inf),
            f"it exceeded the budget {budget} with n_evals={result.n_evals}",
        )
        check_condition(not problem.violation(result.mask), "it reported an infeasible mask")
        return result

    try:
        optimizer.check_objective_count(problem)
    except UnsupportedProblemError as error:
        raise _ProblemRefusedError(error) from error
    # Only the first run may refuse: after that, the problem is known to be supported.
    reference = run_search(replace(optimizer, function=detect_refusal), evals=600)
    short_results = []
    for budget in ({"evals": 1}, {"evals": 7}, {"evals": 101}, {"seconds": 0.02}):
        with suppress(_NoFeasibleMaskError):
            short_results.append(
                run_search(replace(optimizer, function=detect_missing_result), 1, problem, **budget)
            )
    check_condition(
        _is_same_run(reference, run_search(evals=600)),
        "the same seed gave another run; draw from run.rng, and keep no state between runs",
    )

    if proved_results := [result for result in (reference, *short_results) if result.proved]:
        points = _get_best_points(minimize(problem))
        for claimed in map(_get_best_points, proved_results):
            is_attained = (claimed[:, None] <= points + 1e-8 * abs(points)).all(axis=2).any(axis=0)
            claim = f"objective={claimed.item()}" if problem.n_obj == 1 else "a complete front"
            check_condition(
                is_attained.all(),
                f"it claimed a proof of {claim}, but auto found "
                f"{points[is_attained.argmin()].squeeze().tolist()}",
            )

    instrumented_problem, scored_masks, accessed_attributes = _instrument_problem(problem)
    instrumented_result = run_search(target_problem=instrumented_problem, evals=600)
    check_condition(
        # A run scores one more mask to recognise a copy of its problem.
        len(scored_masks) <= instrumented_result.n_evals + 1,
        f"it scored {len(scored_masks)} masks, and the run counted {instrumented_result.n_evals}; "
        "score through run.evaluate or run.problem",
    )
    used = ", ".join(sorted(accessed_attributes)) or "more than the objective of feasible masks"
    check_condition(
        optimizer.structured or not (accessed_attributes or instrumented_result.structured),
        f"it used {used}; register it with structured=True",
    )


def _instrument_problem(problem: SubsetProblem) -> tuple[SubsetProblem, set[bytes], set[str]]:
    """Copy a problem. The copy records the scored masks and the structural attributes read."""
    scored_masks: set[bytes] = set()
    accessed_attributes: set[str] = set()
    problem_class: Any = type(problem)

    class InstrumentedProblem(problem_class):
        _build_moves = getattr(
            problem_class, "_build_moves", None
        )  # So that a compiled problem stays compiled

        def __getattribute__(self, name: str) -> Any:
            if name in STRUCTURAL_ATTRIBUTES:
                caller = cast(Any, inspect.currentframe()).f_back
                is_internal = caller.f_globals.get("__name__", "").startswith("metareg.")
                if not is_internal and caller.f_locals.get("self") is not self:
                    accessed_attributes.add(name)
            return super().__getattribute__(name)

        def objective(self, masks: Any) -> Any:
            scored_masks.update(map(bytes, np.atleast_2d(self.as_masks(masks))))
            return problem.objective(masks)

        def score(self, mask: Any) -> float:
            scored_masks.add(bytes(self.as_masks(mask)))
            return problem.score(mask)

    instrumented_problem = copy.copy(problem)
    instrumented_problem.__class__ = InstrumentedProblem
    return instrumented_problem, scored_masks, accessed_attributes


def check_problem(problem: SubsetProblem) -> None:
    """Check a problem for faults that would corrupt a search without raising an error.

    On random masks and along a random walk, this checks that the problem

    - samples, repairs and decodes to feasible masks;
    - scores them without an error, and at least one with a finite value;
    - leaves its data unchanged;
    - gives a mask the same value again, whatever was scored in between;
    - gives the same values from `score` as from `objective`;
    - if it is a `NumbaProblem`, gives the same values as plain Python, which checks the indices;
    - gives the same values by update formulas as from scratch;
    - can be sent to workers, and gives the same values there.

    Parameters
    ----------
    problem : SubsetProblem
        An instance, preferably a small one.

    Raises
    ------
    AssertionError
        At the first fault, which it names.

    Examples
    --------
    >>> from metareg.testing import check_problem
    >>> class Range(SubsetProblem):
    ...     def score(self, mask):
    ...         return np.ptp(self.y[~mask])
    >>> check_problem(Range(*datasets.load("wood")))
    """
    if not isinstance(problem, SubsetProblem):
        raise TypeError(f"problem must be an instance of SubsetProblem, not {problem!r}.")

    def check_condition(condition: Any, message: str) -> None:
        if not condition:
            raise AssertionError(f"{type(problem).__name__}: {message}.")

    def run_step(step_name: str, compute: Callable[[], Any]) -> Any:
        try:
            return compute()
        except Exception as error:
            raise AssertionError(
                f"{type(problem).__name__}: {step_name} failed: {error!r}"
            ) from error

    def check_values(step_name: str, compute: Callable[[], Any], message: str) -> None:
        check_condition(_are_close(run_step(step_name, compute), values), message)

    rng, data = np.random.default_rng(0), _serialize_data(problem)
    masks = run_step("sample", lambda: problem.sample(rng, 16))
    keys = rng.random((16, problem.n_var))
    for name, produced_masks in {
        "sample": masks,
        "repair": run_step("repair", lambda: problem.repair(keys > 0.5, rng)),
        "decode": run_step("decode", lambda: problem.decode(keys)),
    }.items():
        check_condition(
            not problem.violation(produced_masks).any(), f"{name} gave an infeasible mask"
        )

    if isinstance(problem, NumbaProblem) and problem.compiled:
        # Run the interpreted code first, since an out-of-bounds index could crash compiled code.
        interpreted_values = run_step("plain Python", lambda: _score_interpreted(problem, masks))
    else:
        interpreted_values = None
    values = run_step("scoring", lambda: problem.objective(masks))
    is_finite = np.isfinite(values).reshape(len(masks), -1).all(axis=1)
    check_condition(is_finite.any(), "no mask had a finite objective")
    check_condition(data == _serialize_data(problem), "scoring changed its data")
    check_values(
        "scoring",
        lambda: [problem.objective(mask) for mask in masks[::-1]][::-1],
        "a mask scored again had another value; keep no state, and draw no random numbers",
    )
    check_values("score", lambda: list(map(problem.score, masks)), "score and objective differ")
    check_condition(
        interpreted_values is None or _are_close(interpreted_values, values),
        "Numba and plain Python differ",
    )
    incremental_values, recomputed_values = run_step(
        "a walk",
        lambda: (
            _record_random_walk(problem, masks[values.argmin()])
            if problem.n_obj == 1
            else _score_random_moves(problem, masks[is_finite.argmax()])
        ),
    )
    check_condition(
        _are_close(incremental_values, recomputed_values),
        "its update formulas differ from a full evaluation",
    )
    check_values(
        "sending it to a worker",
        lambda: pickle.loads(pickling.dumps(problem)).objective(masks),
        "a worker's copy gave other values",
    )


def _score_interpreted(problem: NumbaProblem, masks: Any) -> list[float]:
    problem_class, data = type(problem), problem.arguments()
    if problem_class.update is not None and problem_class.score_totals is not None:
        totals = np.zeros(problem.n_totals)
        for row in range(problem.n):
            get_python_function(problem_class.update)(*data, totals, row, 1.0)
        get_python_function(problem_class.score_totals)(*data, totals)
    return [get_python_function(problem_class.score_mask)(*data, mask.copy()) for mask in masks]


def _record_random_walk(problem: SubsetProblem, start: Any) -> tuple[list[float], list[float]]:
    """Return a random walk's incremental and recomputed values. It also scores rejected moves."""
    walk, incremental_values, recomputed_values = Walk(Run(problem), start), [], []
    for _ in range(60):
        moves = walk.run.rng.permutation(walk.random_moves(4))
        walk.scores(moves)
        walk.take(moves[0])
        incremental_values.append(walk.value)
        recomputed_values.append(problem.objective(walk.mask))
    return incremental_values, recomputed_values


def _score_random_moves(problem: SubsetProblem, mask: Any) -> tuple[Any, Any]:
    """Return several objectives after random moves of rows, by `score_moves` and recomputed."""
    moves = MoveSampler(Run(problem)).sample_unique_moves(mask, 60)
    moves = -np.sort(-moves[moves.max(axis=1) < problem.n], axis=1)  # Only the second may be -1.
    neighbours = np.tile(mask, (len(moves), 1))
    for neighbour, move in zip(neighbours, moves, strict=True):
        flip_bits(neighbour, *move)
    values = problem.objective(neighbours)
    return problem.score_moves(mask, moves) if problem.compiled else values, values


def _are_close(actual: Any, expected: Any) -> bool:
    actual, expected = (np.where(np.isnan(values), np.inf, values) for values in (actual, expected))
    largest = np.abs(expected).max(axis=0, initial=0, where=np.isfinite(expected))  # By objective
    return bool(np.allclose(actual, expected, rtol=1e-6, atol=1e-9 * largest))


def _serialize_data(problem: SubsetProblem) -> bytes:
    return b"".join(p.tobytes() for p in (problem.X, problem.design, problem.y) if p is not None)


def _get_best_points(result: Result) -> Any:
    """Get the front's objectives, or the single best objective, with a row for each point."""
    return np.array([[result.objective]]) if result.front is None else result.front.values


def _is_same_run(result: Result, other: Result) -> bool:
    fields = ["evals", "objective"]
    return (
        np.array_equal(result.trace[fields], other.trace[fields])
        and np.array_equal(result.mask, other.mask)
        and np.array_equal(_get_best_points(result), _get_best_points(other))
    )
