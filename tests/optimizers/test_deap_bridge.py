"""DEAP's selections and whole DEAP scripts keep their semantics under a run."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from deap import base, tools

from metareg import datasets, minimize, registry
from metareg.problems import SubsetProblem

SELECTIONS = {
    "best": tools.selBest,
    "roulette": tools.selRoulette,
    "wrapped roulette": lambda population, k: tools.selRoulette(population, k),
    "universal": tools.selStochasticUniversalSampling,
    "tournament": partial(tools.selTournament, tournsize=3),
    "double": partial(
        tools.selDoubleTournament, fitness_size=3, parsimony_size=1.4, fitness_first=True
    ),
    "dominance": tools.selTournamentDCD,
    "lexicase": tools.selLexicase,
    "epsilon": partial(tools.selEpsilonLexicase, epsilon=0.1),
    "automatic": tools.selAutomaticEpsilonLexicase,
    "nsga2": tools.selNSGA2,
    "nsga3": partial(tools.selNSGA3, ref_points=np.ones((1, 1)), nd="standard"),
    "spea2": tools.selSPEA2,
    "by cost": lambda population, k: (
        [min(population, key=lambda individual: individual.fitness.values)] * k
    ),
}
OBJECTIVES = {
    "positive": lambda total: total,
    "negative": lambda total: total - 1000,
    "mixed": lambda total: total - 76,
    "mostly infinite": lambda total: total if total < 72 else np.inf,
}


@pytest.mark.parametrize("objective", OBJECTIVES.values(), ids=OBJECTIVES)
@pytest.mark.parametrize("select", SELECTIONS.values(), ids=SELECTIONS)
def test_every_selection_favours_lower_objectives(select, objective):
    totals = []

    class IndexSum(SubsetProblem):
        def score(self, mask):
            totals.append(mask.nonzero()[0].sum())
            return objective(totals[-1])

    toolbox = base.Toolbox()
    toolbox.select, toolbox.mate, toolbox.mutate = select, None, None
    # With no variation, the later generations show what selection alone does.
    registry.register_deap("own", toolbox, pop_size=40, cxpb=0, mutpb=0, elites=4)
    minimize(IndexSum(*datasets.load("wood"), h=12), "own", evals=40 + 8 * 36)
    initial_mean, final_mean = (np.minimum(part, 72).mean() for part in (totals[:40], totals[-36:]))
    assert final_mean < initial_mean - 2


SCRIPT = """
import random
import numpy as np
from deap import algorithms, base, creator, tools
import metareg
from metareg.testing import check_optimizer

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", list, fitness=creator.FitnessMin)
toolbox = base.Toolbox()
toolbox.register("bit", random.randint, 0, 1)
toolbox.register("rate", np.random.uniform, 0.5, 0.7)
toolbox.register("mate", tools.cxTwoPoint)
toolbox.register("mutate", tools.mutFlipBit, indpb=0.05)
toolbox.register("select", tools.selTournament, tournsize=3)

def script(run):
    toolbox.register("evaluate", run.problem.fitness)
    bits = run.problem.n_var
    population = [tools.initRepeat(creator.Individual, toolbox.bit, bits) for _ in range(20)]
    algorithms.eaMuPlusLambda(population, toolbox, 20, 40, toolbox.rate(), 0.3, 50, verbose=False)

problem = metareg.problems.LTS(*metareg.datasets.load("wood"))
alone = [metareg.minimize(problem, script, evals=200, seed=seed) for seed in range(3)]
assert len({result.objective for result in alone}) > 1
check_optimizer(script)
one, two = (
    metareg.compare(problem, [script], evals=200, seeds=3, jobs=jobs, progress=False).runs
    for jobs in (1, 2)
)
assert one.objective.notna().all() and list(one.objective) == list(two.objective), two
"""


@pytest.mark.integration
def test_stock_script_is_reproducible_in_process_and_in_workers():
    """With -c, as in a notebook, the workers have no file to import the classes from."""
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
