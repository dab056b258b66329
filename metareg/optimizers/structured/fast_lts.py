"""FAST-LTS as published by Rousseeuw and Van Driessen (2006)."""

import numpy as np

from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.optimizers.structured.descent import Descent, expand_masks
from metareg.problems.relaxation import Relaxation
from metareg.support.checks import check_integer
from metareg.support.errors import UnsupportedProblemError

# The paper's settings: rows per group, maximum group count, and masks passed to the next stage.
GROUP_SIZE, MAX_GROUPS, ELITE_COUNT = 300, 5, 10


@register("fast-lts", structured=True, evals=None)
def fast_lts(run: Run, starts: int = 500) -> None:
    """The classic FAST-LTS: small random starts, then concentration steps.

    A concentration step fits the kept rows and keeps the h with the smallest residuals. Each start
    takes two steps, and the ten best are iterated to convergence. With many rows, the starts are
    first screened on groups of rows. The problem must have a fixed h. Given a budget, it repeats
    from new starts until the budget is spent.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    starts : int, default 500
        The number of random starts in one round.

    References
    ----------
    Rousseeuw and Van Driessen (2006). Computing LTS regression for large data sets. Data Mining and
    Knowledge Discovery 12, 29-45.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "fast-lts")
    >>> result.mask.nonzero()[0].tolist()
    [0, 2, 3, 20]
    """
    problem, starts = run.problem.relaxation, check_integer("starts", starts, 1)
    if problem is None or not run.problem.fixed_size:
        raise UnsupportedProblemError(
            "fast-lts needs a fixed number of kept rows and concentration steps, which "
            f"{type(run.problem).__name__} lacks. Use the optimizer 'auto' or 'sa'."
        )
    if run.start is not None:
        Descent(run, problem)(masks := run.start[None].copy(), steps=200)
        run.evaluate(masks)
    _run_round(run, problem, starts)
    while run.budgeted and run.problem.max_outliers > 0:
        _run_round(run, problem, starts)


def _run_round(run: Run, problem: Relaxation, start_count: int) -> None:
    # Evaluate one feasible mask first, so that `run.best_mask` is set if the budget expires.
    run.evaluate(run.problem.sample(run.rng, 1))

    full_descent = Descent(run, problem)
    group_size = max(GROUP_SIZE, 4 * problem.start_size)
    group_count = min(MAX_GROUPS, problem.n // group_size)
    if group_count < 2:
        masks = full_descent.screen_starts(
            full_descent.build_random_starts(start_count), ELITE_COUNT
        )
    else:
        rows = run.rng.choice(problem.n, min(problem.n, MAX_GROUPS * group_size), replace=False)
        group_masks = []
        for group_indices in np.array_split(np.arange(len(rows)), group_count):
            descent = Descent(run, problem, rows[group_indices])
            best_masks = descent.screen_starts(
                descent.build_random_starts(-(-start_count // group_count)), ELITE_COUNT
            )
            descent.record_early_result(best_masks)
            group_masks.append(expand_masks(best_masks, group_indices, len(rows)))
        masks = expand_masks(
            Descent(run, problem, rows).screen_starts(np.vstack(group_masks), ELITE_COUNT),
            rows,
            problem.n,
        )
    values = full_descent(masks, steps=200)
    if run.problem.relaxation is not run.problem:
        run.evaluate(masks[values < np.inf])
