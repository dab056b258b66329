"""Proof of the optimum: branch and bound on the RSS, or enumeration where there is no bound."""

import math
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
lazy from tqdm import tqdm

from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.optimizers.structured.auto import auto
from metareg.optimizers.structured.proofs import enumeration
from metareg.optimizers.structured.proofs.prover import Prover
from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Mask

MAX_ENUMERATED_MASKS = 10**8
#: Each setting of the bits that are not rows gets a tree, if there are at most this many settings
#: and each has at least this many masks.
MAX_ROW_PROBLEMS, MIN_TREE_MASKS = 1024, 10_000
PROGRESS_SECONDS = 2.0


@register("exact", structured=True, evals=3 * 10**9)
def exact(run: Run, progress: bool | None = None) -> None:
    """Branch and bound on the coefficients and on the rows, or enumeration: proves the optimum.

    `auto` finds a good mask first. One tree then splits boxes of coefficients, which suits many
    rows and few predictors. Another adds kept rows one at a time, which suits the reverse. A
    problem without a bound, or with several objectives, is enumerated if it has up to 10⁸ masks.
    The result's `proved` tells whether the search was completed, and its `lower_bound` holds in
    either case.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    progress : bool, optional
        Whether a long search shows its bounds. By default it does in a terminal or a notebook.

    References
    ----------
    Agulló (2001). New algorithms for computing the least trimmed squares regression estimator.
    Computational Statistics & Data Analysis 36, 425-439.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "exact")
    >>> result.mask.nonzero()[0].tolist(), result.proved
    ([0, 2, 3, 20], True)
    """
    problem = run.problem
    with run.limit_budget(max(1, run.remaining // 2)):
        auto(run)
    if run.best_mask is None:
        run.evaluate(problem.sample(run.rng, 1))
    with _open_progress_line(run, progress) as report_progress:
        if problem.n_obj == 1 and (row_problems := _list_row_problems(run)):
            run.structured = True
            run.proved = _prove_row_problems(run, row_problems, report_progress)
        elif enumeration.count_masks(problem.limits, MAX_ENUMERATED_MASKS) < math.inf:
            for masks in enumeration.generate_masks(problem.limits, problem.n_var):
                enumeration.evaluate_completely(run, masks)
                report_progress()
            run.proved = True


def _list_row_problems(run: Run) -> list[tuple[SubsetProblem, Mask]]:
    """List the problem over the rows for each setting of the other bits, if all have a bound."""
    problem, (row_limit, *other_limits) = run.problem, run.problem.limits
    candidates: list[tuple[SubsetProblem | None, Mask]] = []
    if problem.n_var == problem.n:
        candidates = [(problem, np.zeros(0, dtype=bool))]
    elif (
        enumeration.count_masks(other_limits, MAX_ROW_PROBLEMS) < math.inf
        and enumeration.count_masks([row_limit], MIN_TREE_MASKS) == math.inf
    ):
        settings = np.vstack(list(enumeration.generate_masks(other_limits, problem.n_var)))
        candidates = [(problem.row_problem(mask), mask[problem.n :]) for mask in settings]
    bounded = [
        (each, other_bits)
        for each, other_bits in candidates
        if each is not None
        and each.relaxation is not None
        and not each.relaxation.basis.levels
        and each.rss_limit(run.best_objective, each.max_outliers) < math.inf
    ]
    return bounded if len(bounded) == len(candidates) else []


def _prove_row_problems(
    run: Run, row_problems: list[tuple[SubsetProblem, Mask]], report_progress: Callable[..., None]
) -> bool:
    """Return whether every search was completed, and set `run.lower_bound` however they end."""

    def compute_lower_bound() -> float:
        bound = run.best_objective
        for prover in provers:
            bound = prover.bounds.compute_lower_bound(bound)
        return bound

    with ThreadPoolExecutor(run.workers) as pool:
        provers = [Prover(run, pool, *each) for each in row_problems]
        try:
            outcomes = [
                each.prove(lambda: report_progress(compute_lower_bound)) for each in provers
            ]
        finally:
            run.lower_bound = compute_lower_bound()
    return all(outcomes)


@contextmanager
def _open_progress_line(run: Run, progress: bool | None) -> Iterator[Callable[..., None]]:
    """Yield a function that shows the evaluations and the bounds, every `PROGRESS_SECONDS`."""
    is_shown = (sys.stderr.isatty() or "ipykernel" in sys.modules) if progress is None else progress
    line, next_seconds = None, PROGRESS_SECONDS

    def report_progress(compute_lower_bound: Callable[[], float] = lambda: -math.inf) -> None:
        nonlocal line, next_seconds
        if is_shown and run.seconds >= next_seconds:
            next_seconds = run.seconds + PROGRESS_SECONDS
            if line is None:
                line = tqdm(bar_format="exact: {desc}", leave=False)
            line.set_description_str(
                f"{run.seconds:.0f} s, {run.n_evals:.3g} evaluations, "
                f"best {run.best_objective:.8g}, lower bound {compute_lower_bound():.8g}"
            )

    try:
        yield report_progress
    finally:
        if line is not None:
            line.close()
