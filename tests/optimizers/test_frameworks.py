"""Problems and optimizers work in stock pymoo and DEAP."""

import random

import numpy as np
import pytest
from deap import algorithms, base, tools
from helpers import PAPER_PROBLEMS, WorstResidual, compute_exhaustive_minimum
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from pymoo.operators.crossover.pntx import TwoPointCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.sampling.rnd import BinaryRandomSampling
from pymoo.optimize import minimize as pymoo_minimize

from metareg import UnsupportedProblemError, datasets
from metareg.optimizers import SimulatedAnnealing
from metareg.optimizers.bridges.deap_selection import Individual
from metareg.problems import BY_NAME


@pytest.mark.parametrize("name", ["altscm", "bic"])
def test_annealing_runs_in_stock_pymoo(name):
    problem = BY_NAME[name](*datasets.load("cement"))
    result = pymoo_minimize(problem, SimulatedAnnealing(), ("n_evals", 1500), seed=0)
    assert result.F[0] == pytest.approx(compute_exhaustive_minimum(problem))


def test_annealing_refuses_a_pymoo_problem_without_masks():
    with pytest.raises(UnsupportedProblemError, match="needs a SubsetProblem, not Problem"):
        pymoo_minimize(Problem(n_var=3), SimulatedAnnealing())


@pytest.mark.parametrize("problem_class", [*map(BY_NAME.get, PAPER_PROBLEMS), WorstResidual])
def test_stock_pymoo_and_deap_find_feasible_masks(problem_class):
    problem = problem_class(*datasets.load("stackloss"))
    operators = {"crossover": TwoPointCrossover(), "mutation": BitflipMutation()}
    result = pymoo_minimize(
        problem, GA(30, BinaryRandomSampling(), **operators), ("n_gen", 15), seed=1
    )
    assert problem.objective(result.X) == pytest.approx(result.F[0]) != np.inf

    toolbox, state = base.Toolbox(), random.getstate()
    toolbox.register("evaluate", problem.fitness)
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.05)
    toolbox.register("select", tools.selTournament, tournsize=3)
    random.seed(1)
    population = [Individual(random.randint(0, 1) for _ in range(21)) for _ in range(30)]
    best = tools.HallOfFame(1)
    algorithms.eaSimple(population, toolbox, 0.7, 0.3, 15, halloffame=best, verbose=False)
    random.setstate(state)
    assert np.isfinite(problem.objective(best[0]))
