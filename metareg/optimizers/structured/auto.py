"""The default optimizer, which combines searches according to the problem's capabilities."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from metareg.optimizers.blackbox.ils import compute_kick_size, run_iterated_search
from metareg.optimizers.blackbox.sa import sa
from metareg.optimizers.registry import Optimizer, register
from metareg.optimizers.run import Run
from metareg.optimizers.structured.lts_path import LTSPath
from metareg.optimizers.structured.pareto_search import ParetoSearch
from metareg.optimizers.structured.trimmed_search import MAX_EXCHANGE_ROWS, TrimmedSearch
from metareg.optimizers.walk import Walk
from metareg.problems.base import SubsetProblem
from metareg.problems.relaxation import Relaxation
from metareg.support.arrays import Mask
from metareg.support.checks import check_number

LOCAL_SEARCH_EVALS = 200_000  # Without a limit, local search would take time quadratic in the rows.
LOCAL_SEARCH_WORK = 2e10  # In multiplications. It is reached only with many predictors.
# Local search after a problem's own heuristic, where every move is a full evaluation
MAX_RESCORED_ROWS, RESCORED_EVALS = 500, 5000


@register("auto", structured=True, evals=None)
def auto(run: Run, effort: float = 1.0) -> None:
    """The best search for the problem: concentration, exchange, perturbation and sampling.

    With a fixed h, it takes concentration steps from random starts and from starts that exclude a
    cluster of rows, exchanges pairs of rows and perturbs the best masks. A criterion is searched
    along a path of LTS fits, and joint selection alternates between rows and predictors. A
    problem with `generate_candidates` starts from those, and any other uses annealing.
    A final local search runs if the objective differs from the one
    that concentration steps minimise. Several objectives get descents on weighted sums, and then
    Pareto local search.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    effort : float, default 1
        Scales the number of starts, perturbations and restarts.

    References
    ----------
    Rousseeuw and Van Driessen (2006). Computing LTS regression for large data sets. Data Mining and
    Knowledge Discovery 12, 29-45.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "auto")
    >>> result.mask.nonzero()[0].tolist()
    [0, 2, 3, 20]
    """
    problem, effort = run.problem, check_number("effort", effort, 0.01, 1e6)
    if problem.n_obj > 1:
        ParetoSearch(run, effort, partial(_solve_subproblem, run)).search()
        return
    relaxation = problem.relaxation
    alternating = problem.n_var > problem.n and problem.compiled
    if problem.max_outliers == 0 or (run.budgeted and (alternating or relaxation is not None)):
        # Evaluate one feasible mask first, so that `run.best_mask` is set if the budget expires.
        run.evaluate(problem.decode(np.zeros(problem.n_var)))
    if problem.fixed_size and problem.max_outliers == 0:
        return
    if (candidates := problem.generate_candidates()) is not None:
        _search_candidates(run, candidates, effort)
    elif alternating:
        _search_alternating(run, effort)
    elif relaxation is None:
        with run.limit_budget(int(effort * (10_000 + 100 * problem.n))):
            sa(run)
        _run_local_search(run, [], effort)
    elif problem.fixed_size:
        _search_fixed_size(run, relaxation, effort)
    else:
        _search_variable_size(run, relaxation, effort)


def build_warm_started_auto(starts: Mask, effort: float) -> Optimizer:
    """Build `auto` for a trimmed problem, warm-started from the masks of a similar problem."""

    def search_from_starts(run: Run) -> None:
        relaxation = run.problem.relaxation
        assert relaxation is not None
        search = TrimmedSearch(run, relaxation, effort)
        search.improve(starts.copy())
        if run.problem.n <= MAX_EXCHANGE_ROWS or len(starts) == 1:
            search.search_new_starts()
        search.perturb_elite()

    return Optimizer("auto", search_from_starts, structured=True, evals=None)


def _search_fixed_size(run: Run, relaxation: Relaxation, effort: float) -> None:
    effort *= relaxation.effort_multiplier
    search = TrimmedSearch(run, relaxation, min(effort, 1) if relaxation.n <= 1000 else effort)
    penalised = relaxation is not run.problem  # If so, reserve most evaluations for local search.
    with run.limit_budget(max(300, run.remaining // 5) if penalised else run.remaining):
        if run.start is not None:
            search.improve(run.start[None].copy())
        search.search_new_starts()
        if search.perturb_elite() or effort > 1 or relaxation.start_size > 12:
            search.restart(effort)
    if penalised and len(search.masks):
        values = [run.evaluate(mask) for mask in search.masks]  # Interruptible after each mask
        _run_local_search(run, list(search.masks[np.argsort(values, kind="stable")[1:]]), effort)


def _search_variable_size(run: Run, relaxation: Relaxation, effort: float) -> None:
    search = TrimmedSearch(run, relaxation, effort / 10)
    path = LTSPath(search.descent, search.uses_exchange)
    if run.start is not None:
        path.solve_grid(run.start.copy())
    path.solve_grid(np.zeros(relaxation.n, dtype=bool))
    search.search_new_starts()
    for mask in search.masks[:1]:
        path.solve_grid(mask)
    path.bisect_gaps()
    path.try_random_starts(math.ceil(effort * min(6, 1000 / relaxation.n)))
    _run_local_search(run, [path.masks[size] for size in path.get_best_sizes(3)[1:]], effort / 10)


def _search_candidates(run: Run, candidates: Iterator[tuple[Mask, int]], effort: float) -> None:
    """Score the masks of the problem's own heuristic, and improve the best by local search."""
    run.structured = True
    if run.budgeted:
        run.evaluate(run.problem.decode(np.zeros(run.problem.n_var)))
    for mask, evaluation_count in candidates:
        run.count_evaluations(run.reserve_evaluations(evaluation_count))
        run.evaluate(mask)
    if run.problem.n <= effort * MAX_RESCORED_ROWS:
        with run.limit_budget(math.ceil(effort * RESCORED_EVALS)):
            _run_local_search(run, [], effort)


def _search_alternating(run: Run, effort: float) -> None:
    """Alternate row and predictor searches, from the largest and the smallest predictor set."""
    problem, n = run.problem, run.problem.n
    starts = problem.decode(np.array([[1.0], [0.0]]) * (np.arange(problem.n_var) >= n))
    for mask in starts:
        for _ in range(10):
            row_problem = problem.row_problem(mask)
            assert row_problem is not None  # A problem with predictor bits must implement it.
            mask[:n] = _solve_subproblem(run, row_problem, effort)
            walk = Walk(run, mask)
            while (values := walk.scores(flips := walk.flips(first=n))).min() < walk.value:
                improving_flips = flips[
                    values.argsort(kind="stable")[: np.sum(values < walk.value)]
                ]
                walk.take(improving_flips[0])
                walk.improve(improving_flips[1:])
            if np.array_equal(walk.mask, mask):
                break
            mask = walk.mask.copy()
    _run_local_search(run, [], effort if n <= 1000 else 0)


def _solve_subproblem(run: Run, problem: SubsetProblem, effort: float) -> Mask:
    """Search another problem on up to half of this run's budget, and return its best mask."""
    evals, run.structured = run.reserve_evaluations(max(1, run.remaining // 2)), True
    with run.suspend_counting():  # The inner run is counted here, once it has ended.
        inner_run = Run(problem, evals, run.remaining_seconds, run.rng, run.workers)
        inner_run.budgeted = run.budgeted
        inner_run.perform(auto, effort=max(effort, 0.01))
    run.count_evaluations(inner_run.n_evals)
    return inner_run.build_result().mask


def _run_local_search(run: Run, start_masks: list[Mask], effort: float) -> None:
    """Local search on the problem's own objective: from `start_masks`, then from the best mask."""
    if run.best_mask is None or not effort:
        return
    bit_count = run.problem.n_var
    scaled_effort = effort * min(1, 300 / bit_count)
    max_evals = int(LOCAL_SEARCH_WORK * max(1, effort) / run.problem.move_cost)
    with run.limit_budget(min(math.ceil(effort * LOCAL_SEARCH_EVALS) + 3 * bit_count, max_evals)):
        walk = Walk(run, run.best_mask, structured=True)
        for mask in start_masks[: math.ceil(8 * scaled_effort - 0.1)]:
            walk.jump(mask)
            walk.descend()
        walk.jump(run.best_mask)
        run_iterated_search(walk, compute_kick_size(bit_count), int(12 * scaled_effort))
