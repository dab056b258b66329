"""Iterated local search."""

import math

from metareg.optimizers.initialization import Initializer
from metareg.optimizers.registry import register
from metareg.optimizers.run import RELATIVE_TOLERANCE, Run
from metareg.optimizers.walk import Walk
from metareg.support.checks import check_integer


def run_iterated_search(walk: Walk, max_kick_size: int, max_stall_count: int) -> None:
    """Descend, then perturb the best mask and descend again, until the search stalls."""
    walk.descend()
    best_mask, best_objective, stall_count = walk.mask.copy(), walk.value, 0
    while stall_count < max_stall_count:
        walk.take(walk.random_moves(int(walk.run.rng.integers(2, max_kick_size + 1))))
        walk.descend()
        if walk.value + RELATIVE_TOLERANCE * abs(walk.value) < best_objective:
            best_mask, best_objective, stall_count = walk.mask.copy(), walk.value, 0
        else:
            stall_count += 1
            walk.jump(best_mask)


@register("ils")
def ils(run: Run, kick: int | None = None, patience: int = 6, init: str = "random") -> None:
    """Iterated local search, restarted when it stalls.

    It descends to a local optimum, perturbs the best mask by random moves (a kick), and descends
    again.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    kick : int, optional
        The maximum number of moves in a kick. The default is 2 + √(2 × bits), rounded down.
    patience : int, default 6
        Restart after this many consecutive kicks without an improvement.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.

    References
    ----------
    Lourenço, Martin and Stützle (2003). Iterated local search. Handbook of Metaheuristics, 320-353.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "ils", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    problem, initializer = run.problem, Initializer(run, init)
    kick = compute_kick_size(problem.n_var) if kick is None else check_integer("kick", kick, 2)
    while not run.done:
        walk = Walk(run, initializer.create_population(1)[0])
        run_iterated_search(walk, kick, check_integer("patience", patience, 0))


def compute_kick_size(bit_count: int) -> int:
    """Return the default for the maximum number of random moves in one perturbation."""
    return 2 + math.isqrt(2 * bit_count)
