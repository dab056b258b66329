"""Tabu search."""

import math

import numpy as np

from metareg.optimizers.initialization import Initializer
from metareg.optimizers.operators.effects import is_improvement
from metareg.optimizers.operators.move_sampling import MoveSampler
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.optimizers.walk import Walk
from metareg.support.arrays import Ints, Mask
from metareg.support.checks import check_integer

DRAWS_PER_CANDIDATE = 4  # Many of the drawn moves are duplicates or tabu.


def find_best_move(
    walk: Walk,
    sampler: MoveSampler,
    is_tabu_bit: Mask,
    best_objective: float,
    candidates: int,
    list_count: int,
) -> Ints | None:
    """Score up to `list_count` lists, until one improves. Return the best allowed move."""
    best_move, best_value = None, np.inf
    for _ in range(list_count):
        moves = sampler.sample_unique_moves(walk.mask, DRAWS_PER_CANDIDATE * candidates)
        is_tabu = is_tabu_bit[moves].any(axis=1)
        # Evaluate a tabu move only if it may meet the aspiration criterion.
        admissible = np.flatnonzero(
            ~is_tabu | sampler.may_improve(moves, walk.value, best_objective)
        )
        moves, is_tabu = moves[admissible[:candidates]], is_tabu[admissible[:candidates]]
        values = walk.scores(moves)
        sampler.update_estimates(moves, walk.value, values)
        values[is_tabu & ~is_improvement(values, best_objective)] = np.inf
        if values.min(initial=np.inf) < best_value:
            best_move, best_value = moves[values.argmin()], float(values.min())
        if is_improvement(best_value, walk.value):
            break
    return best_move


@register("tabu")
def tabu(
    run: Run,
    candidates: int = 32,
    tenure: int | None = None,
    patience: int = 4,
    init: str = "random",
    guided: bool = False,
) -> None:
    """Tabu search over a sampled candidate list, with aspiration and restarts.

    Each step makes the best listed move, even uphill, and its bits then stay tabu for up to
    `tenure` steps. A tabu move is allowed if it improves on the best value since the last restart
    (aspiration).

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    candidates : int, default 32
        The maximum number of moves in a list. A guided step scores one list. An unguided step
        scores lists until one improves the objective, up to about 8 moves for each bit.
    tenure : int, optional
        The maximum number of steps for which a bit is tabu; by default ``n_var ** 0.25``.
    patience : int, default 4
        Restart after this many steps without an improvement or, with `guided`, after
        ``1 + bits // candidates`` times as many.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.
    guided : bool, default False
        Whether moves favour the bits whose earlier moves lowered the objective.

    References
    ----------
    Glover (1989). Tabu search, part I. ORSA Journal on Computing 1, 190-206.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "tabu", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    problem, rng = run.problem, run.rng
    candidates, patience = (
        check_integer("candidates", candidates, 1),
        check_integer("patience", patience, 1),
    )
    default_tenure = math.ceil(problem.n_var**0.25)
    tenure = default_tenure if tenure is None else check_integer("tenure", tenure, 1)
    initializer = Initializer(run, init, guided)
    sampler, lists_per_sweep = initializer.sampler, 1 + problem.n_var // candidates
    # One guided list holds the best moves. Uniform lists must cover much of the neighbourhood.
    list_count = 1 if guided else sampler.draws_per_bit * lists_per_sweep
    max_stall_steps = patience * lists_per_sweep if guided else patience
    while not run.done:
        walk = initializer.create_walk()
        tabu_until = np.zeros(problem.n_var + 1)  # The last entry is for index -1, no bit.
        best_objective, step, last_improvement = walk.value, 0, 0
        while step - last_improvement < max_stall_steps:
            step += 1
            move = find_best_move(
                walk, sampler, tabu_until >= step, best_objective, candidates, list_count
            )
            if move is not None:
                walk.take(move)
                tabu_until[move] = step + rng.integers(1, tenure + 1, size=2)
                tabu_until[-1] = 0
                if is_improvement(walk.value, best_objective):
                    best_objective, last_improvement = walk.value, step
