"""Individuals for DEAP's operators, and the fitness that each kind of selection needs."""

import copy
import random
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from deap import base, tools

from metareg.optimizers.global_state import seed_global_generators
from metareg.problems.base import SubsetProblem, build_objective_count_error

#: DEAP's selections that compare fitnesses lexicographically, or use the first objective alone.
SINGLE_OBJECTIVE_SELECTIONS = (
    tools.selBest,
    tools.selDoubleTournament,
    tools.selRoulette,
    tools.selStochasticUniversalSampling,
    tools.selTournament,
)

#: As a selection's `fit_attr`, it gives the order of `Fitness` without calling Python methods.
WEIGHTED_VALUES = "fitness.wvalues"


class CostFitness(base.Fitness):
    """A DEAP fitness for which lower is better."""

    weights = (-1.0,)
    crowding_dist = 0.0  # selTournamentDCD breaks ties by it.

    def __init__(self, values: Sequence[float] = ()) -> None:
        # DEAP's constructor validates `weights` for every instance, which is most of its time.
        if len(values):
            self.values = values


@cache
def get_fitness_class(objective_count: int) -> type[CostFitness]:
    """Get the fitness class with a weight for each objective. DEAP keeps those in the class."""
    if objective_count == 1:
        return CostFitness
    return type("CostFitness", (CostFitness,), {"weights": (-1.0,) * objective_count})


class ProportionalFitness(CostFitness):
    """A positive fitness for which higher is better, as proportional selection assumes."""

    weights = (1.0,)


class Individual(list[int]):
    """A list of bits with a fitness. DEAP's `creator` would define a global class for it."""

    def __init__(self, bits: Iterable[int], fitness: CostFitness | None = None) -> None:
        super().__init__(bits)
        self.fitness = CostFitness() if fitness is None else fitness

    def clone(self) -> Individual:
        """Copy the bits and the fitness, much faster than DEAP's deep copy."""
        clone = Individual(self, type(self.fitness)())
        clone.fitness.wvalues = self.fitness.wvalues
        return clone


Select = Callable[[list[Individual], int], list[Individual]]


def check_objective_count(select: Select, problem: SubsetProblem) -> None:
    """Refuse several objectives if `select` would ignore all but the first."""
    function: Any = getattr(select, "func", select)  # A toolbox holds a `partial`.
    if problem.n_obj > 1 and function in SINGLE_OBJECTIVE_SELECTIONS:
        raise build_objective_count_error(f"A toolbox with {function.__name__}", problem)


def apply_rank_scaling(select: Select) -> Select:
    """Wrap `select` to use 1/√rank as the fitness, for costs of any sign and scale."""

    def select_on_ranks(population: list[Individual], count: int) -> list[Individual]:
        ranked = tools.selBest(population, len(population))
        scaled_population = [
            Individual(individual, ProportionalFitness((rank**-0.5,)))
            for rank, individual in enumerate(ranked, start=1)
        ]
        costs = {
            scaled.fitness: individual.fitness
            for scaled, individual in zip(scaled_population, ranked, strict=True)
        }
        selected = [
            Individual(scaled, costs[scaled.fitness]) for scaled in select(scaled_population, count)
        ]
        random.shuffle(selected)  # `select` may sort them, and `varAnd` mates adjacent ones.
        return selected

    return select_on_ranks


def adapt_selection(select: Select, n_var: int, pop_size: int) -> Select:
    """Apply rank scaling if `select` is proportional to the cost, and so favours the worst.

    A trial on a synthetic population detects that, also for a wrapped or user-defined roulette.
    """
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(pop_size, n_var)).tolist()
    costs = np.geomspace(1, 100, pop_size).tolist()

    def compute_mean_cost(candidate: Select) -> float:
        population = [
            Individual(row, CostFitness((cost,))) for row, cost in zip(bits, costs, strict=True)
        ]
        selected = [
            individual
            for _ in range(1 + 200 // pop_size)
            for individual in candidate(population, pop_size)
        ]
        return float(np.mean([individual.fitness.values[0] for individual in selected]))

    with seed_global_generators(rng):
        try:
            select_copy = copy.deepcopy(select)  # `select` may be stateful.
            needs_ranks = (
                compute_mean_cost(select_copy)
                > float(np.mean(costs))
                > compute_mean_cost(apply_rank_scaling(select_copy))
            )
        except Exception:  # If the operator is faulty, the run itself raises its error.
            needs_ranks = False
    return apply_rank_scaling(select) if needs_ranks else select
