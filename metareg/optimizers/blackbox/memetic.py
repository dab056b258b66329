"""A memetic algorithm: evolution among local optima."""

import numpy as np

from metareg.optimizers.initialization import Initializer
from metareg.optimizers.operators.crossover import uniform_crossover
from metareg.optimizers.operators.effects import is_improvement
from metareg.optimizers.operators.move_sampling import MoveSampler
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.optimizers.walk import Walk
from metareg.support.checks import check_integer, check_number

CANDIDATE_COUNT = 16  # The moves drawn at each step of a descent


def descend_by_sampled_moves(walk: Walk, sampler: MoveSampler) -> None:
    """Take the best of each batch of moves, until too many consecutive draws fail."""
    stall_count = 0
    while stall_count < sampler.draws_per_bit * len(walk.mask):
        moves = sampler.sample_unique_moves(walk.mask, CANDIDATE_COUNT)
        values = walk.scores(moves)
        sampler.update_estimates(moves, walk.value, values)
        stall_count += CANDIDATE_COUNT
        if is_improvement(float(values.min(initial=np.inf)), walk.value):
            walk.take(moves[values.argmin()])
            stall_count = 0


@register("memetic")
def memetic(
    run: Run,
    pop_size: int = 4,
    mutation: float = 0.2,
    patience: int = 6,
    init: str = "random",
    guided: bool = False,
) -> None:
    """A memetic algorithm: crossover and mutation of local optima, with restarts.

    Each child of two random parents is mutated and then improved by a descent. It replaces the
    worst member if it is better and not a duplicate. A restart keeps only the best member.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 4
        The size of the population.
    mutation : float, default 0.2
        The number of random moves for each child, as a fraction of its set bits; at least two.
    patience : int, default 6
        Restart after this many consecutive children that do not enter the population.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.
    guided : bool, default False
        Whether moves favour the bits whose earlier moves lowered the objective.

    References
    ----------
    Moscato (1989). On evolution, search, optimization, genetic algorithms and martial arts: towards
    memetic algorithms. Report 826, Caltech Concurrent Computation Program.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "memetic", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    problem, rng, initializer = run.problem, run.rng, Initializer(run, init, guided)
    pop_size = check_integer("pop_size", pop_size, 2)
    patience = check_integer("patience", patience, 1)
    mutation = check_number("mutation", mutation, 0, 1)
    masks, values = np.empty((pop_size, problem.n_var), dtype=bool), np.full(pop_size, np.inf)
    restart_indices = np.arange(pop_size)
    while not run.done:
        for index in restart_indices:
            walk = initializer.create_walk()
            descend_by_sampled_moves(walk, initializer.sampler)
            masks[index], values[index] = walk.mask, walk.value
        stall_count = 0
        while stall_count < patience:
            first_parent, second_parent = masks[rng.choice(pop_size, (2, 1), replace=False)]
            walk.jump(uniform_crossover(problem, first_parent, second_parent, rng)[0])
            walk.take(walk.random_moves(max(2, round(mutation * int(walk.mask.sum())))))
            descend_by_sampled_moves(walk, initializer.sampler)
            stall_count += 1
            if (
                is_improvement(walk.value, values.max())
                and not (masks == walk.mask).all(axis=1).any()
            ):
                worst_index, stall_count = values.argmax(), 0
                masks[worst_index], values[worst_index] = walk.mask, walk.value
        restart_indices = np.argsort(values, kind="stable")[1:]
