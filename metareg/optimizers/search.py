"""Running one optimizer on one problem."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numba import config
from numpy.typing import ArrayLike

from metareg.optimizers import registry
from metareg.optimizers.global_state import replace_generator_lock, seed_global_generators
from metareg.optimizers.registry import Optimizer
from metareg.optimizers.run import Result, Run
from metareg.problems.base import SubsetProblem
from metareg.problems.metering import join_run
from metareg.problems.ownership import find_owner
from metareg.support.checks import check_integer, check_number

DEFAULT_WORKER_COUNT: int = vars(config)["NUMBA_NUM_THREADS"]


def minimize(
    problem: SubsetProblem,
    optimizer: str | Optimizer | registry.Function = "auto",
    evals: int | None = None,
    seconds: float | None = None,
    seed: int | None = 0,
    workers: int | None = None,
    *,
    start: ArrayLike | None = None,
    **options: Any,
) -> Result:
    """Search for the mask with the lowest objective.

    Parameters
    ----------
    problem : SubsetProblem
        What to minimise.
    optimizer : str, Optimizer or callable, default "auto"
        A name from ``registry.names()``, or a function of a `Run`.
    evals : int, optional
        The budget of evaluations. With no budget at all, `auto` and `fast-lts` run until they
        converge, `exact` gets 3 billion evaluations, `sa` 100,000, and the others 10,000.
    seconds : float, optional
        The budget of time. The first exhausted budget ends the search.
    seed : int or None, default 0
        Under an evaluation budget, the same seed gives the same result. For a user's
        optimizer it also seeds `random` and `numpy.random`, which are restored afterwards.
    workers : int, optional
        Threads for optimizers that can use them; all cores by default. It changes no result.
    start : array_like of bool, shape (n_var,), optional
        A feasible mask to start from, such as another result's. It is scored first, for one
        evaluation, so the result is never worse.
    **options
        The optimizer's own settings.

    Returns
    -------
    Result
        The best mask, its objective, and the trace of the search.

    Examples
    --------
    >>> from metareg import datasets, problems
    >>> problem = problems.LTS(*datasets.load("wood"), h=16)
    >>> minimize(problem, "sa", evals=10_000).mask.nonzero()[0].tolist()
    [3, 5, 7, 18]
    """
    if not isinstance(problem, SubsetProblem):
        raise TypeError(f"problem must be a metareg problem, not {type(problem).__name__}.")
    resolved = registry.get(optimizer).using(**options)
    resolved.check_objective_count(problem)
    if evals is None and seconds is None:
        evals = resolved.evals
    evals = None if evals is None else check_integer("evals", evals, 1)
    seconds = None if seconds is None else check_number("seconds", seconds)
    seed = None if seed is None else check_integer("seed", seed, 0)
    workers = DEFAULT_WORKER_COUNT if workers is None else check_integer("workers", workers, 1)
    # The global generators get a stream of their own, so that `run.rng` is the same for all.
    global_seed = None if seed is None else [seed, 1]
    owner, _ = find_owner(problem)
    with (
        join_run(owner),
        nullcontext() if owner is None else replace_generator_lock(owner.lock),
        nullcontext()
        if resolved.built_in
        else seed_global_generators(np.random.default_rng(global_seed)),
    ):
        run = Run(problem, evals, seconds, seed, workers, start)
        # A built-in optimizer sets `run.structured` itself, when it first uses the structure.
        run.structured = resolved.structured and not resolved.built_in
        with nullcontext() if resolved.built_in else run.expose_problem_view():
            run.perform(resolved.function, **resolved.options)
        return run.build_result()
