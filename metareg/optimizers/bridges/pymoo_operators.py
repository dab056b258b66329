"""The operators for masks, as arguments of pymoo's genetic algorithms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pymoo.core.crossover import Crossover
from pymoo.core.individual import Individual, default_config
from pymoo.core.infill import InfillCriterion
from pymoo.core.population import Population

from metareg.optimizers.operators.mating import Breeder
from metareg.support.arrays import Mask


class FeasibleIndividual(Individual):
    """An individual known to be feasible, which pymoo would check again in every generation."""

    feas = True


def create_feasible_population(masks: Mask) -> Population:
    """Create a population of feasible `masks`, faster than ``Population.new``."""
    config = default_config()
    population = np.fromiter((FeasibleIndividual(config) for _ in range(len(masks))), object)
    for individual, mask in zip(population, masks, strict=True):
        individual.X = mask.copy()  # A view would keep the whole batch in memory.
    return population.view(Population)


class MaskMating(InfillCriterion):
    """Mating on whole arrays, since pymoo's own loops over individuals.

    Unless the algorithm passes `parents`, tournaments select them on ``compute_costs(pop)``. By
    default that is the index, for a survival that sorts from best to worst.
    """

    crossover = Crossover(n_parents=2, n_offsprings=1)  # MOEA/D reads `n_parents`.

    def __init__(
        self,
        breeder: Breeder,
        compute_costs: Callable[[Population], NDArray[Any]] = lambda pop: np.arange(len(pop)),
    ) -> None:
        super().__init__()
        self.breeder, self.compute_costs = breeder, compute_costs

    def do(
        self, problem: Any, pop: Population, n_offsprings: int, parents: Any = None, **kwargs: Any
    ) -> Population:
        """Create `n_offsprings` children, which need no repair or duplicate elimination."""
        if parents is None:
            masks = np.array([individual.X for individual in pop.tolist()])
            pairs = self.breeder.select_parents(masks, self.compute_costs(pop), n_offsprings)
        else:
            pairs = np.array([[individual.X for individual in column] for column in parents.T])
        return create_feasible_population(self.breeder.create_children(pairs))
