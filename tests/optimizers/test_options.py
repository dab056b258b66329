"""Every option of a built-in optimizer affects the run."""

import pytest

from metareg import datasets, minimize, registry
from metareg.problems import LTS, ParetoLTS

PROBLEM, PARETO_PROBLEM = LTS(*datasets.load("hbk")), ParetoLTS(*datasets.load("hbk"))
NON_DEFAULT_VALUES = {
    "effort": 0.05, "starts": 2, "cycle": 50, "first_rate": 0.5, "last_rate": 0.09,
    "candidates": 8, "tenure": 30, "patience": 1, "kick": 12, "pop_size": 12, "elite": 0.5,
    "rate": 0.1, "elites": 6, "selection": "rank", "crossover": 0.3, "mutation": 0.4,
    "generations": 2, "n_elites": 3, "n_offsprings": 20, "n_mutants": 15,
    "bias": 0.9, "variant": "DE/rand/1/bin", "F": 0.9, "CR": 0.8, "w": 0.3, "c1": 1, "c2": 1,
    "sigma": 0.05, "beta": 3, "init": "screened", "guided": True, "n_neighbors": 3,
    "prob_neighbor_mating": 0.2,
}  # fmt: skip
ALMA_NON_DEFAULT_VALUES = {"selection": "tournament"}
DISPLAY_OPTIONS = {"progress"}
BUILT_IN = [name for name in registry.names() if registry.get(name).built_in]
# A restart, which the option `patience` controls, needs a larger budget to occur.
EVALS = {"sa": 5000, "tabu": 20_000, "ils": 50_000, "auto": 50_000, "fast-lts": 5000}
EVALS |= {"memetic": 20_000, "one-plus-one": 2000, "deap-ga": 1000, "pymoo-ga": 1000}


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_option_changes_a_run(name):
    problem = PARETO_PROBLEM if registry.get(name).multi_objective else PROBLEM

    def get_trace(seed, **options):
        result = minimize(problem, name, evals=EVALS.get(name, 300), seed=seed, **options)
        return result.n_evals, result.trace["evals"].tolist()

    values = NON_DEFAULT_VALUES | (ALMA_NON_DEFAULT_VALUES if name == "alma-ga" else {})
    for option in registry.get(name).settings.keys() - DISPLAY_OPTIONS:
        changed = (
            get_trace(seed) != get_trace(seed, **{option: values[option]}) for seed in range(5)
        )
        assert any(changed), option
