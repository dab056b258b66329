"""A genetic algorithm on DEAP's operators."""

import math
from typing import Any

import numpy as np
from deap import base, tools

from metareg.optimizers.bridges.deap import evolve_population
from metareg.optimizers.bridges.deap_selection import (
    WEIGHTED_VALUES,
    Individual,
    apply_rank_scaling,
)
from metareg.optimizers.initialization import Initializer
from metareg.optimizers.operators.duplicates import compute_stall_limit
from metareg.optimizers.operators.move_mutation import MoveMutation
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.checks import check_choice, check_integer, check_number


def select_by_tournament(population: list[Individual], count: int) -> Any:
    """Choose each parent as the best of three random individuals."""
    return tools.selTournament(population, count, tournsize=3, fit_attr=WEIGHTED_VALUES)


def cross_differing_bits(
    first_parent: Individual, second_parent: Individual
) -> tuple[Individual, Individual]:
    """Apply DEAP's uniform crossover to the bits that differ, since no other can change."""
    differs = np.not_equal(bytearray(first_parent), bytearray(second_parent))
    bits = differs.nonzero()[0].tolist()
    genes = tools.cxUniform(
        [first_parent[bit] for bit in bits], [second_parent[bit] for bit in bits], 0.5
    )
    for bit, first_gene, second_gene in zip(bits, *genes, strict=True):
        first_parent[bit], second_parent[bit] = first_gene, second_gene
    return first_parent, second_parent


def flip_bits(child: Individual, probability: float, rng: np.random.Generator) -> tuple[Individual]:
    """Mutate as DEAP's ``mutFlipBit`` does, without a draw for each bit."""
    if count := rng.binomial(len(child), probability):
        # `choice` takes several times as long as `integers`, and one flip is the usual count.
        bits = (
            rng.choice(len(child), count, replace=False)
            if count > 1
            else [rng.integers(len(child))]
        )
        for bit in bits:
            child[bit] ^= 1
    return (child,)


DEFAULT_FLIP_COUNT = 0.1  # For each child. It is low, since duplicates are mutated as well.
UNGUIDED_STALL_FACTOR = 3  # Uniform moves take more generations to find an improvement.
SELECTIONS = {
    "tournament": select_by_tournament,
    "rank": apply_rank_scaling(tools.selStochasticUniversalSampling),
}


@register("deap-ga")
def deap_ga(
    run: Run,
    pop_size: int = 24,
    elites: int | None = None,
    selection: str = "tournament",
    crossover: float = 0.9,
    mutation: float | None = None,
    generations: int | None = None,
    init: str = "random",
    guided: bool = False,
) -> None:
    """A genetic algorithm on DEAP, with duplicate elimination and restarts.

    Each generation keeps its elites and breeds the rest by uniform crossover and bit flips.
    Children are repaired to be feasible, and one that was scored before gets flips or swaps until
    it is new. A stalled population restarts. ``alma-ga`` has neither of those two additions.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 24
        The size of the population.
    elites : int, optional
        The best individuals, which survive unchanged. By default they are a third of the
        population, or 3 with `guided`.
    selection : {"tournament", "rank"}, default "tournament"
        Tournaments of three, or stochastic universal sampling on 1/√rank.
    crossover : float, default 0.9
        The probability that two parents are crossed.
    mutation : float, optional
        The probability of flipping each bit. By default it is 0.1 over the number of bits.
    generations : int, optional
        The number of generations, with no restart. By default the budget ends the search.
    init : {"random", "screened"}, default "random"
        How the search and each restart begin. See `find_screened_start`.
    guided : bool, default False
        Whether moves favour the bits whose earlier moves lowered the objective.

    References
    ----------
    Fortin et al. (2012). DEAP: evolutionary algorithms made easy. Journal of Machine Learning
    Research 13, 2171-2175.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> result = minimize(problem, "deap-ga", evals=200)
    >>> result.n_evals, int(result.mask.sum())
    (200, 4)
    """
    check_choice("selection", selection, SELECTIONS)
    crossover = check_number("crossover", crossover, 0, 1)
    mutation = DEFAULT_FLIP_COUNT / run.problem.n_var if mutation is None else mutation
    toolbox = base.Toolbox()
    toolbox.register("select", SELECTIONS[selection])
    toolbox.register("mate", cross_differing_bits)
    toolbox.register(
        "mutate", flip_bits, probability=check_number("mutation", mutation, 0, 1), rng=run.rng
    )
    initializer = Initializer(run, init, guided)
    novelty = MoveMutation(initializer.sampler)
    if elites is None:
        elites = 3 if guided else check_integer("pop_size", pop_size, 2) // 3
    stall_limit = math.inf
    if generations is None:
        stall_limit = compute_stall_limit(run.problem) * (1 if guided else UNGUIDED_STALL_FACTOR)
    while not run.done:
        evolve_population(
            initializer,
            toolbox,
            pop_size,
            crossover,
            1.0,
            elites,
            generations,
            stall_limit,
            novelty,
        )
        if generations is not None:
            return
