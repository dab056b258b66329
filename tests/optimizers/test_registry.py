import numpy as np
import pytest
from deap import base, tools
from helpers import WorstResidual
from pymoo.algorithms.soo.nonconvex.es import ES

import metareg
from metareg import datasets, minimize, registry
from metareg.problems import LTS, JointSelection, SparseLTS
from metareg.testing import check_optimizer

BUILT_IN = [
    each.name
    for each in map(registry.get, registry.names())
    if each.built_in and not each.multi_objective
]


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"fast-lts"}))
def test_every_single_objective_optimizer_searches_every_kind_of_problem(name):
    X, y = datasets.load("stackloss")
    for problem in (WorstResidual(X, y, max_outliers=5), SparseLTS(X, y), JointSelection(X, y)):
        result = minimize(problem, name, evals=400)
        assert result.n_evals <= 400
        assert result.objective == pytest.approx(problem.objective(result.mask))
        assert result.objective < np.median(
            problem.objective(problem.sample(np.random.default_rng(0), 50))
        )
        assert (np.diff(result.trace["objective"]) <= 0).all()
        assert result.trace["objective"][-1] == result.objective


def test_preset_pymoo_algorithm_and_toolbox_pass_the_contract():
    toolbox = base.Toolbox()
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.05)
    registry.preset("small-ga", "deap-ga", pop_size=8)
    registry.register_pymoo("es", ES, n_offsprings=30)
    registry.register_deap("two-point", toolbox, pop_size=20)
    for name in ("small-ga", "es", "two-point"):
        check_optimizer(name)
    assert registry.get("small-ga").settings["pop_size"] == 8


def test_unknown_names_list_the_valid_ones():
    problem = LTS(*datasets.load("wood"))
    with pytest.raises(ValueError, match=r"Did you mean 'deap-ga'.*sa, tabu"):
        minimize(problem, "deapga")
    with pytest.raises(ValueError, match=r"Did you mean 'pop_size'.*mutation"):
        minimize(problem, "pymoo-ga", popsize=10)
    with pytest.raises(ValueError, match="built-in"):
        metareg.register("sa", lambda run: None)


def test_registering_a_name_again_replaces_the_optimizer():
    problem = LTS(*datasets.load("wood"))
    for size in (3, 5):
        metareg.register("again")(
            lambda run, size=size: run.evaluate(problem.sample(run.rng, size))
        )
        assert metareg.minimize(problem, "again").n_evals == size
