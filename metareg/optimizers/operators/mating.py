"""Tournaments, crossover and mutation on whole arrays of masks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metareg.optimizers.operators.crossover import uniform_crossover
from metareg.optimizers.operators.duplicates import DuplicateMutation
from metareg.optimizers.operators.move_mutation import MoveMutation
from metareg.optimizers.operators.move_sampling import MoveSampler
from metareg.optimizers.run import Run
from metareg.support.arrays import Mask
from metareg.support.checks import check_number


class Breeder:
    """Creates feasible children, each mutated with probability `mutation` or if a duplicate."""

    def __init__(self, novelty: DuplicateMutation | MoveMutation, mutation: float) -> None:
        self.novelty, self.mutation = novelty, check_number("mutation", mutation, 0, 1)

    def create_population(self, run: Run, size: int) -> Mask:
        """Return unique random masks of any sizes, the first of which is the run's start."""
        return self.novelty(run.with_start(run.problem.sample(run.rng, size)))

    def select_parents(self, masks: Mask, costs: NDArray[Any], child_count: int) -> Mask:
        """Select by binary tournaments on `costs`. The shape is (2, `child_count`, n_var)."""
        first, second = self.novelty.rng.integers(len(masks), size=(2, 2, child_count))
        return masks[np.where(costs[second] < costs[first], second, first)]

    def create_children(self, parents: Mask) -> Mask:
        """Cross ``parents[0]`` with ``parents[1]``, and mutate."""
        problem, rng = self.novelty.problem, self.novelty.rng
        children = uniform_crossover(problem, parents[0], parents[1], rng)
        return self.novelty(children, rng.random(len(children)) < self.mutation)


def create_unguided_breeder(run: Run, mutation: float) -> Breeder:
    """Create a breeder whose mutations are uniformly random flips and swaps."""
    return Breeder(MoveMutation(MoveSampler(run)), mutation)
