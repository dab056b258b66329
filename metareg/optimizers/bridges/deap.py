"""Generational evolution with a DEAP toolbox, under a run's budget."""

import copy
import itertools
import math
from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np
from deap import algorithms, base, tools

from metareg.optimizers.bridges.deap_selection import (
    WEIGHTED_VALUES,
    CostFitness,
    Individual,
    Select,
    adapt_selection,
    check_objective_count,
    get_fitness_class,
)
from metareg.optimizers.bridges.objectives import cap_objectives
from metareg.optimizers.global_state import seed_global_generators
from metareg.optimizers.initialization import Initializer
from metareg.optimizers.operators.move_mutation import MoveMutation
from metareg.optimizers.run import Run
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import check_integer, check_number


class PackedIndividual(bytearray):
    """An individual with a byte for each bit, which is far cheaper to copy than a list."""

    __slots__ = ("fitness",)
    fitness: CostFitness

    def clone(self) -> PackedIndividual:
        """Copy the bits and the fitness."""
        clone = PackedIndividual(self)
        clone.fitness = type(self.fitness)()
        clone.fitness.wvalues = self.fitness.wvalues
        return clone


def _create_individuals(individual_class: type, masks: Mask, values: Floats) -> list[Any]:
    costs = cap_objectives(values)
    fitness_class = get_fitness_class(costs.shape[1])
    individuals = [individual_class(mask.tobytes()) for mask in masks]
    for individual, weighted_values in zip(individuals, (-costs).tolist(), strict=True):
        individual.fitness = fitness_class()
        individual.fitness.wvalues = tuple(weighted_values)
    return individuals


def _build_variation(
    run: Run, operators: Any, cxpb: float, mutpb: float
) -> Callable[[list[Any]], Mask]:
    """Build a function from parents to the repaired masks of their children by `varAnd`."""
    cxpb, mutpb = check_number("cxpb", cxpb, 0, 1), check_number("mutpb", mutpb, 0, 1)
    toolbox = base.Toolbox()
    toolbox.mate, toolbox.mutate = operators.mate, operators.mutate
    toolbox.clone = methodcaller("clone")

    def vary_parents(parents: list[Any]) -> Mask:
        children = algorithms.varAnd(parents, toolbox, cxpb, mutpb)
        return run.problem.repair(stack_masks(children), run.rng)

    return vary_parents


def evolve_population(
    initializer: Initializer,
    operators: Any,
    pop_size: int,
    cxpb: float,
    mutpb: float,
    elites: int,
    generations: int | None = None,
    max_stall_generations: float = math.inf,
    novelty: MoveMutation | None = None,
) -> None:
    """Evolve one population for `generations`, or until it stalls for `max_stall_generations`."""
    run = initializer.run
    pop_size = check_integer("pop_size", pop_size, 2)
    elites = check_integer("elites", elites, 0, pop_size - 1)
    vary_parents = _build_variation(run, operators, cxpb, mutpb)
    generations = None if generations is None else check_integer("generations", generations, 0)
    # A user's operators may need lists.
    individual_class = PackedIndividual if novelty else Individual

    def evaluate_masks(masks: Mask) -> list[Any]:
        values = run.evaluate(masks)
        if novelty:
            novelty.record_objectives(values)
        return _create_individuals(individual_class, masks, values)

    with seed_global_generators(run.rng):
        initial_masks = (
            initializer.create_unique_population(pop_size, novelty)
            if novelty
            else initializer.create_population(pop_size)
        )
        population = tools.selBest(evaluate_masks(initial_masks), pop_size)
        best_objective, last_improvement = math.inf, 0
        for generation in itertools.islice(itertools.count(), generations):
            best = tools.selBest(population, max(1, elites), WEIGHTED_VALUES)
            if best[0].fitness.values[0] < best_objective:
                best_objective, last_improvement = best[0].fitness.values[0], generation
            if generation - last_improvement >= max_stall_generations:
                return
            parents = operators.select(population, pop_size - elites)[: pop_size - elites]
            masks = vary_parents(parents)
            population = best[:elites] + evaluate_masks(novelty(masks) if novelty else masks)


def evolve_front(
    run: Run,
    initial_masks: Mask,
    create_children: Callable[[list[Any]], Mask],
    select: Select,
    individual_class: type = Individual,
) -> None:
    """Evolve a population on several objectives: `select` chooses among parents and children."""
    population: list[Any] = []
    with seed_global_generators(run.rng):
        while not run.done:
            masks = create_children(population) if population else initial_masks
            population += _create_individuals(individual_class, masks, run.evaluate(masks))
            population = list(select(population, len(initial_masks)))


def stack_masks(individuals: list[Any]) -> Mask:
    """Return the individuals' bits, with a row for each."""
    bits = np.frombuffer(b"".join(map(_pack_bits, individuals)), dtype=np.uint8) > 0
    return bits.reshape(len(individuals), -1)


def _pack_bits(bits: list[int]) -> bytes:
    try:
        return bytes(bits)
    except TypeError, ValueError:  # An operator left floats or NumPy booleans.
        return (np.array(bits, dtype=float) > 0.5).tobytes()


def wrap_toolbox(toolbox: Any, checks_objective_count: bool = True) -> Callable[..., None]:
    """Wrap a toolbox as an optimizer that evolves one population."""
    missing = [name for name in ("select", "mate", "mutate") if not hasattr(toolbox, name)]
    if missing:
        raise ValueError(f"toolbox has no {' and no '.join(map(repr, missing))} operator.")

    def run_toolbox(
        run: Run,
        pop_size: int = 50,
        cxpb: float = 0.7,
        mutpb: float = 0.3,
        elites: int = 1,
        init: str = "random",
    ) -> None:
        if checks_objective_count:
            check_objective_count(toolbox.select, run.problem)
        pop_size, initializer = check_integer("pop_size", pop_size, 2), Initializer(run, init)
        if run.problem.n_obj == 1:
            operators = copy.copy(toolbox)
            operators.select = adapt_selection(toolbox.select, run.problem.n_var, pop_size)
            evolve_population(initializer, operators, pop_size, cxpb, mutpb, elites)
            return
        vary_parents = _build_variation(run, toolbox, cxpb, mutpb)

        def create_children(population: list[Individual]) -> Mask:
            # Given the population twice, selTournamentDCD needs no multiple of four.
            parents = tools.selTournamentDCD(2 * population, len(population))
            return vary_parents(parents[: len(population)])

        # A selection may be stateful, as selNSGA3WithMemory is.
        select = copy.deepcopy(toolbox.select)
        evolve_front(run, initializer.create_population(pop_size), create_children, select)

    run_toolbox.__module__ = "deap"
    return run_toolbox
