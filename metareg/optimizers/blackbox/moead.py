"""MOEA/D, with operators that keep a mask feasible."""

import itertools
import math
from typing import Any

import numpy as np
from pymoo.algorithms.moo.moead import ParallelMOEAD
from pymoo.util.ref_dirs import get_reference_directions

from metareg.optimizers.bridges.objectives import compute_objective_ranges
from metareg.optimizers.bridges.pymoo import run_algorithm
from metareg.optimizers.bridges.pymoo_operators import MaskMating
from metareg.optimizers.operators.mating import create_unguided_breeder
from metareg.optimizers.registry import register
from metareg.optimizers.run import Run
from metareg.support.arrays import Floats
from metareg.support.checks import check_integer, check_number

MIN_WEIGHT = (
    1e-4  # With a weight of 0, a dominated point would tie with the point that dominates it.
)


class ScaledTchebycheff:
    """Tchebycheff's decomposition in units of `ranges`. pymoo's uses the objectives' own units."""

    ranges: Floats

    def update_ranges(self, algorithm: ParallelMOEAD) -> None:
        """Set `ranges` from the population."""
        self.ranges = compute_objective_ranges(algorithm.pop.get("F"))

    def do(self, values: Floats, weights: Floats, ideal_point: Floats) -> Any:
        """Return the cost under each row of `weights`, for one row of `values` or for one each."""
        return ((values - ideal_point) / self.ranges * np.maximum(weights, MIN_WEIGHT)).max(axis=1)


def build_weights(objective_count: int, max_count: int) -> Floats:
    """Build the finest regular grid on the simplex with at most `max_count` points."""
    partition_count = next(
        count
        for count in itertools.count(1)
        if math.comb(count + objective_count, objective_count - 1) > max_count
    )
    return get_reference_directions("das-dennis", objective_count, n_partitions=partition_count)


@register("moead")
def moead(
    run: Run,
    pop_size: int = 50,
    n_neighbors: int = 10,
    prob_neighbor_mating: float = 0.9,
    mutation: float = 0.7,
) -> None:
    """pymoo's MOEA/D: a Tchebycheff subproblem for each individual.

    A subproblem's child replaces each neighbour on whose subproblem it is better. The objectives
    are divided by their ranges on the population's front. This is pymoo's ``ParallelMOEAD``, which
    scores a generation at once. Crossover and mutation are those of ``pymoo-ga``.

    Parameters
    ----------
    run : Run
        The problem, the budget and the random generator. `minimize` supplies it.
    pop_size : int, default 50
        The maximum number of subproblems. Their weights form a regular grid, so three objectives
        get 45.
    n_neighbors : int, default 10
        The number of subproblems in a neighbourhood.
    prob_neighbor_mating : float, default 0.9
        The probability that the parents come from the neighbourhood, and not from all individuals.
    mutation : float, default 0.7
        The probability that a child gets one flip or swap. A duplicate always gets one.

    References
    ----------
    Zhang and Li (2007). MOEA/D: a multiobjective evolutionary algorithm based on decomposition.
    IEEE Transactions on Evolutionary Computation 11, 712-731.

    Examples
    --------
    >>> from metareg import datasets, minimize, problems
    >>> problem = problems.ParetoLTS(*datasets.load("stackloss"), ("rss", "outlier_count"), h=19)
    >>> minimize(problem, "moead", evals=500).front.table.outlier_count.tolist()
    [2.0, 1.0, 0.0]
    """
    objective_count, decomposition = run.problem.n_obj, ScaledTchebycheff()
    weights = build_weights(objective_count, check_integer("pop_size", pop_size, objective_count))
    breeder = create_unguided_breeder(run, mutation)
    algorithm = ParallelMOEAD(
        weights,
        n_neighbors=check_integer("n_neighbors", n_neighbors, 2),
        prob_neighbor_mating=check_number("prob_neighbor_mating", prob_neighbor_mating, 0, 1),
        decomposition=decomposition,
        callback=decomposition.update_ranges,
        sampling=breeder.create_population(run, len(weights)),
        mating=MaskMating(breeder),
        output=None,
    )
    run_algorithm(run, algorithm, keys=False)
