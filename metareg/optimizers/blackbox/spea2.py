"""SPEA2 on DEAP's selection, with operators that keep a mask feasible."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from deap import tools

from metareg.optimizers.bridges.deap import PackedIndividual, evolve_front, stack_masks
from metareg.optimizers.bridges.deap_selection import CostFitness
from metareg.optimizers.bridges.objectives import MAX_OBJECTIVE, compute_objective_ranges
from metareg.optimizers.operators.mating import create_unguided_breeder
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import check_integer


class ScaledFitness(CostFitness):
    """A fitness that stores `values`. DEAP's recomputes them for every distance in `selSPEA2`."""

    values: list[float] = []  # noqa: RUF012

    def __init__(self, values: list[float]) -> None:
        self.values, self.wvalues = values, tuple(-value for value in values)


def scale_objectives(population: list[Any]) -> Floats:
    """Return the objectives in units of their ranges, so that each counts in a distance."""
    values = np.array([individual.fitness.values for individual in population])
    with np.errstate(over="ignore"):
        return np.minimum(values / compute_objective_ranges(values), MAX_OBJECTIVE)


def select_archive(population: list[Any], count: int) -> list[Any]:
    """Apply DEAP's `selSPEA2` to the scaled objectives."""
    proxies = [
        SimpleNamespace(fitness=ScaledFitness(values), individual=individual)
        for values, individual in zip(
            scale_objectives(population).tolist(), population, strict=True
        )
    ]
    return [proxy.individual for proxy in tools.selSPEA2(proxies, count)]


def compute_strength_fitness(values: Floats) -> Floats:
    """Add each point's density to the strengths of its dominators. `selSPEA2` returns neither."""
    differences = values[:, None] - values
    dominates = (differences <= 0).all(axis=2) & (differences < 0).any(axis=2)
    distances = np.sort(np.linalg.norm(differences, axis=2), axis=1)
    return dominates.sum(axis=1) @ dominates + 1 / (distances[:, math.isqrt(len(values))] + 2)


@register("spea2")
def spea2(run: Run, pop_size: int = 30, mutation: float = 0.7) -> None:
    """SPEA2 on DEAP's selection: strengths of dominators, and density.

    DEAP's ``selSPEA2`` selects the next archive from the last one and its children. Binary
    tournaments on the fitness within the archive choose parents. Distances are in units of the
    objectives' ranges on the front. Crossover and mutation are those of ``pymoo-ga``.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 30
        The size of the archive, and the number of children in each generation. The time for each
        evaluation grows at least in proportion to it.
    mutation : float, default 0.7
        The probability that a child gets one flip or swap. A duplicate always gets one.

    References
    ----------
    Zitzler, Laumanns and Thiele (2001). SPEA2: improving the strength Pareto evolutionary
    algorithm. TIK-Report 103, ETH Zurich.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.ParetoLTS(*datasets.load("stackloss"), ("rss", "outlier_count"), h=19)
    >>> minimize(problem, "spea2", evals=500).front.table.outlier_count.tolist()
    [2.0, 1.0, 0.0]
    """
    pop_size = check_integer("pop_size", pop_size, 2)
    breeder = create_unguided_breeder(run, mutation)

    def create_children(archive: list[Any]) -> Mask:
        costs = compute_strength_fitness(scale_objectives(archive))
        return breeder.create_children(
            breeder.select_parents(stack_masks(archive), costs, pop_size)
        )

    initial_masks = breeder.create_population(run, pop_size)
    evolve_front(run, initial_masks, create_children, select_archive, PackedIndividual)
