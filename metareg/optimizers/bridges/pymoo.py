"""Any pymoo algorithm under a run's budget."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymoo.util
from pymoo.core.algorithm import Algorithm
from pymoo.core.evaluator import Evaluator
from pymoo.core.individual import Individual
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.termination.max_eval import MaximumFunctionCallTermination
from pymoo.util.misc import termination_from_tuple

from metareg.optimizers.bridges.objectives import cap_objectives
from metareg.optimizers.bridges.pymoo_options import accepts_option, list_named_options
from metareg.optimizers.global_state import seed_global_generators
from metareg.optimizers.initialization import Initializer
from metareg.optimizers.run import UNLIMITED_EVALS, Run
from metareg.problems.base import SubsetProblem, build_objective_count_error
from metareg.support.arrays import Floats
from metareg.support.errors import UnsupportedProblemError

MAX_IDLE_STEPS = (
    1000  # Consecutive steps without an evaluation, after which an algorithm is stopped
)
IS_MULTI_OBJECTIVE = {"pymoo.algorithms.soo": False, "pymoo.algorithms.moo": True}


class RandomKeys(Problem):
    """The unit cube, whose points `score` decodes and scores."""

    def __init__(self, n_var: int, n_obj: int, score: Callable[[Any], Floats]) -> None:
        super().__init__(n_var=n_var, n_obj=n_obj, xl=0.0, xu=1.0)
        self.score = score

    def _evaluate(self, x: Floats, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        out["F"] = self.score(x)


class BudgetTermination(MaximumFunctionCallTermination):
    """Its `perc` goes from 0 to 1 over a run's remaining evaluations or time.

    It replaces the algorithm's own termination, except for a limit on generations, on which
    a schedule may depend.
    """

    def __init__(self, run: Run, algorithm: Algorithm) -> None:
        # An algorithm may plan its generations from this, as RVEA does, and needs at least one.
        pop_size = getattr(algorithm, "pop_size", None)
        evals = max(run.remaining, int(pop_size) + 1 if isinstance(pop_size, Integral) else 1)
        super().__init__(evals if evals < UNLIMITED_EVALS // 2 else math.inf)
        original = termination_from_tuple(algorithm.termination)
        self.n_max_gen = getattr(original, "n_max_gen", None) or math.inf
        initial_progress = run.progress
        # A closure, since pymoo's history would copy an attribute that held the run.
        self._get_progress = lambda: (
            1.0 if run.done else max(0.0, run.progress - initial_progress) / (1 - initial_progress)
        )

    def _update(self, algorithm: Any) -> float:
        return max(self._get_progress(), algorithm.n_gen / self.n_max_gen)


class BatchEvaluator(Evaluator):
    """Passes individuals of `search_space` to `evaluate_batch`, with the `original`'s settings."""

    def __init__(
        self,
        original: Evaluator,
        search_space: Problem,
        evaluate_batch: Callable[[list[Individual]], None],
    ) -> None:
        super().__init__(
            original.skip_already_evaluated, original.evaluate_values_of, original.callback
        )
        self.search_space, self.evaluate_batch = search_space, evaluate_batch

    def eval(
        self,
        problem: Problem,
        pop: Any,
        skip_already_evaluated: bool | None = None,
        evaluate_values_of: list[Any] | None = None,
        count_evals: bool = True,
        **kwargs: Any,
    ) -> Any:
        """Evaluate a population or one individual, and return it."""
        if problem is not self.search_space:  # The algorithm's own problem, such as a surrogate
            return super().eval(
                problem, pop, skip_already_evaluated, evaluate_values_of, count_evals, **kwargs
            )
        if skip_already_evaluated is None:
            skip_already_evaluated = self.skip_already_evaluated
        population = Population.create(pop) if isinstance(pop, Individual) else pop
        batch = [
            individual
            for individual in population
            if not (skip_already_evaluated and "F" in individual.evaluated)
        ]
        if batch:
            self.evaluate_batch(batch)
        if count_evals:
            self.n_eval += len(batch)
        if self.callback:
            self.callback(population)
        return pop


def run_algorithm(
    run: Run,
    algorithm: Algorithm,
    keys: bool,
    max_stall_generations: float = math.inf,
    init: str = "random",
) -> None:
    """Run `algorithm` until it terminates, or stalls for `max_stall_generations`.

    pymoo would overshoot a budget, so the run scores each batch and truncates the last one. A
    screened start, or else the run's own, replaces the first individual.
    """
    problem, rng, initializer = run.problem, run.rng, Initializer(run, init)
    starts = [initializer.create_walk().mask] if initializer.is_screened else []
    best_objective, stall_count, idle_count, no_violation = math.inf, 0, 0, np.zeros(1)

    def score_points(points: Any) -> Floats:
        nonlocal best_objective
        masks = problem.decode(np.asarray(points, float)) if keys else problem.repair(points, rng)
        values = run.evaluate(masks)
        best_objective = values.min(initial=best_objective)
        return cap_objectives(values)

    def evaluate_batch(batch: list[Individual]) -> None:
        proposed = np.array([individual.X for individual in batch])
        points = np.vstack([starts.pop(), proposed[1:]]) if starts else run.with_start(proposed)
        if points is not proposed:
            batch[0].X = points[0]  # As keys, a mask's zeros and ones decode to itself.
        values = score_points(points)
        for individual, value in zip(batch, values, strict=True):
            individual.F, individual.CV = value, no_violation
            individual.evaluated.update("FGH")

    search_space: Any = RandomKeys(problem.n_var, problem.n_obj, score_points) if keys else problem
    if type(algorithm.evaluator) is Evaluator:  # A user's subclass is counted through the problem.
        if problem.n_obj > 1:  # MOEA/D refuses constraints, and `score_points` meets the only one.
            search_space = copy.copy(search_space)
            search_space.has_constraints = lambda: False
        algorithm.evaluator = BatchEvaluator(algorithm.evaluator, search_space, evaluate_batch)
    with seed_global_generators(rng), np.errstate(all="ignore"):
        seed = int(rng.integers(1, 2**31))  # CMA-ES reads seed 0 as the clock.
        with _seed_default_random_state(seed):
            algorithm.setup(search_space, termination=BudgetTermination(run, algorithm), seed=seed)
            while (
                algorithm.has_next()
                and stall_count < max_stall_generations
                and idle_count < MAX_IDLE_STEPS
            ):
                previous_objective, previous_evals = best_objective, run.n_evals
                algorithm.next()
                stall_count = 0 if best_objective < previous_objective else stall_count + 1
                idle_count = 0 if run.n_evals > previous_evals else idle_count + 1


@contextmanager
def _seed_default_random_state(seed: int) -> Iterator[None]:
    """Seed the generator that pymoo makes for an operator called without `random_state`.

    Its `default_random_state` has no hook, so `pymoo.util.np` is replaced within the block.
    """
    fallback, namespace = np.random.default_rng([seed, 1]), vars(pymoo.util)

    def default_rng(requested_seed: Any = None) -> np.random.Generator:
        return np.random.default_rng(fallback if requested_seed is None else requested_seed)

    original, namespace["np"] = (
        namespace["np"],
        SimpleNamespace(random=SimpleNamespace(default_rng=default_rng)),
    )
    try:
        yield
    finally:
        namespace["np"] = original


def _check_objective_count(algorithm: Algorithm, problem: SubsetProblem) -> None:
    """Refuse a problem that the algorithm's package in pymoo, or its `ref_dirs`, do not match."""
    name = type(algorithm).__name__
    packages = [".".join(cls.__module__.split(".")[:3]) for cls in type(algorithm).__mro__]
    package = next(filter(IS_MULTI_OBJECTIVE.__contains__, packages), None)
    if package and IS_MULTI_OBJECTIVE[package] != (problem.n_obj > 1):
        raise build_objective_count_error(name, problem)
    shape = np.shape(getattr(algorithm, "ref_dirs", ()))
    if len(shape) == 2 and shape[1] != problem.n_obj:
        raise UnsupportedProblemError(
            f"{name} has ref_dirs for {shape[1]} objectives, but {type(problem).__name__} has "
            f"{problem.n_obj}."
        )


def wrap_algorithm(
    build: Callable[..., Algorithm] | Algorithm, keys: bool, checks_objective_count: bool = True
) -> Callable[..., None]:
    """Wrap an algorithm as an optimizer that restarts it until the budget is exhausted."""

    def run_with_restarts(run: Run, init: str = "random", **options: Any) -> None:
        while not run.done:
            previous_evals = run.n_evals
            algorithm = build(**options) if callable(build) else build
            if checks_objective_count:
                _check_objective_count(algorithm, run.problem)
            # Operators may be stateful, so each start copies all but the user's callback.
            memo = {id(algorithm.callback): algorithm.callback}
            run_algorithm(run, copy.deepcopy(algorithm, memo), keys, init=init)
            if run.n_evals == previous_evals:
                return

    def is_algorithm_option(name: str, options: dict[str, Any]) -> bool:
        return accepts_option(build, name, {key: options[key] for key in options.keys() - {"init"}})

    parameters = [inspect.Parameter("run", inspect.Parameter.POSITIONAL_ONLY)]
    defaults = dict.fromkeys(list_named_options(build)) | {"init": "random"}
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in defaults.items()
    ]
    vars(run_with_restarts).update(
        __signature__=inspect.Signature(parameters),
        accepts_option=is_algorithm_option,
    )
    run_with_restarts.__module__ = "pymoo"
    return run_with_restarts
