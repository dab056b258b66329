"""NSGA-II, with operators that keep a mask feasible."""

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.population import Population

from metareg.optimizers.bridges.pymoo import run_algorithm
from metareg.optimizers.bridges.pymoo_operators import MaskMating
from metareg.optimizers.operators.mating import create_unguided_breeder
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.arrays import Ints
from metareg.support.checks import check_integer


def rank_by_crowded_comparison(population: Population) -> Ints:
    """Rank individuals by their front, and within it by decreasing crowding distance."""
    fronts, distances = population.get("rank", "crowding")
    # Complex numbers sort by their real part first. Equal individuals share a rank.
    keys = fronts - 1j * np.minimum(distances, np.finfo(float).max)
    return np.unique(keys, return_inverse=True)[1]


@register("nsga2")
def nsga2(run: Run, pop_size: int = 50, mutation: float = 0.7) -> None:
    """pymoo's NSGA-II: non-dominated sorting and crowding distances.

    Both decide the binary tournaments of parents, and which parents and children survive.
    Crossover and mutation are those of ``pymoo-ga``.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 50
        The size of the population.
    mutation : float, default 0.7
        The probability that a child gets one flip or swap. A duplicate always gets one.

    References
    ----------
    Deb, Pratap, Agarwal and Meyarivan (2002). A fast and elitist multiobjective genetic algorithm:
    NSGA-II. IEEE Transactions on Evolutionary Computation 6, 182-197.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.ParetoLTS(*datasets.load("stackloss"), ("rss", "outlier_count"), h=19)
    >>> minimize(problem, "nsga2", evals=500).front.table.outlier_count.tolist()
    [2.0, 1.0, 0.0]
    """
    pop_size = check_integer("pop_size", pop_size, 2)
    breeder = create_unguided_breeder(run, mutation)
    algorithm = NSGA2(
        pop_size,
        sampling=breeder.create_population(run, pop_size),
        mating=MaskMating(breeder, rank_by_crowded_comparison),
        eliminate_duplicates=False,
        output=None,
    )
    run_algorithm(run, algorithm, keys=False)
