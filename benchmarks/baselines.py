"""How often each black box reaches the best value in 10,000 evaluations.

The best value is the lowest of two long runs of `auto`, and a run ends on reaching it. Arguments
name CSV files, with the response last, to use instead of the tables of real_tables.py. No default
was chosen on the instances of Alma's design or on the built-in tables that are used here. Each
optimizer runs plain, with the screened start, and with guided moves as well where it has them.
"""

from common import print_table  # isort: skip

import sys

import numpy as np
import pandas as pd
from real_tables import as_arrays, load_tables

from metareg import datasets, minimize, registry
from metareg.optimizers import Run
from metareg.problems import ALTSCM, OutlierDetection

EVALS, SEEDS = 10_000, range(100, 103)
TABLES = ["aircraft", "airmay", "coleman", "hills", "salinity", "starsCYG", "toxicity", "wood"]


OPTIMIZER_NAMES = ["memetic", "tabu", "pymoo-ga", "deap-ga", "one-plus-one", "sa", "ils", "eda"]
VARIANTS = {
    "plain": {},
    "screened": {"init": "screened"},
    "screened, guided": {"init": "screened", "guided": True},
}


def generate_alma_cases(n, fraction):
    """Yield problems with the seeds of their runs: a new instance for each run."""
    for k, criterion in enumerate(["aic", "bic", "icomp"]):
        for seed in SEEDS:
            data = datasets.alma(n, fraction, seed=1000 * (k + 1) + seed)
            yield OutlierDetection(data.X, data.y, criterion), [seed]


def read_csv_arrays(path):
    table = pd.read_csv(path).dropna()
    X = pd.get_dummies(table.iloc[:, :-1], drop_first=True)
    return X.to_numpy(float), table.iloc[:, -1].to_numpy(float)


class RunToTarget(Run):
    """Stops at `target`, since further evaluations cannot change whether it was reached."""

    target = -np.inf

    @property
    def done(self):
        return self.best_objective <= self.target or super().done


def reaches_target(problem, optimizer, seed, target):
    run = RunToTarget(problem, EVALS, seed=seed)
    run.target = target
    run.perform(optimizer.function, **optimizer.options)
    return run.best_objective <= target


def list_runs(cases):
    """List the problem, seed and target of each run."""
    runs = []
    for problem, seeds in cases:
        best = min(minimize(problem, effort=3, seed=seed).objective for seed in range(2))
        runs += [(problem, seed, best + 1e-8 * abs(best)) for seed in seeds]
    return runs


def measure_success_rates(optimizer, groups):
    rates = {}
    for name, runs in groups.items():
        successes = [reaches_target(problem, optimizer, *rest) for problem, *rest in runs]
        rates[f"{name} ({len(runs)} runs)"] = round(100 * np.mean(successes))
    return rates


def generate_variants():
    """Yield each optimizer's name, the name of a variant that it has, and that variant."""
    for optimizer in map(registry.get, [*OPTIMIZER_NAMES, "screened"]):
        for variant, options in VARIANTS.items():
            if options.keys() <= optimizer.settings.keys():
                yield optimizer.name, variant, optimizer.using(**options)


def build_groups():
    groups = {
        "Alma, n = 300, 10%": list(generate_alma_cases(300, 0.1)),
        "Alma, n = 1,000, 5%": list(generate_alma_cases(1000, 0.05)),
        "ALTSCM, built-in tables": [(ALTSCM(*datasets.load(name)), SEEDS) for name in TABLES],
    }
    real_arrays = (
        map(read_csv_arrays, sys.argv[1:])
        if sys.argv[1:]
        else (as_arrays(t) for _, t in load_tables())
    )
    real_problems = [ALTSCM(X, y) for X, y in real_arrays]
    for low, high in (0, 150), (150, 600), (600, np.inf):
        cases = [(problem, SEEDS) for problem in real_problems if low < problem.n <= high]
        groups[f"ALTSCM, {len(cases)} tables of {low} < n <= {high}"] = cases
    return {name: list_runs(cases) for name, cases in groups.items() if cases}


if __name__ == "__main__":
    groups = build_groups()
    rows = [
        {"optimizer": name, "variant": variant} | measure_success_rates(optimizer, groups)
        for name, variant, optimizer in generate_variants()
    ]
    print_table("Runs that reach the best value, %", rows)
