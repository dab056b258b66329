"""`auto` and `nsga2` on RSS against the condition number, beside a textbook NSGA-II script."""

from common import print_table, time_call  # isort: skip

import moocore
import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import ElementwiseProblem
from pymoo.core.repair import Repair
from pymoo.operators.crossover.pntx import TwoPointCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.sampling.rnd import BinaryRandomSampling
from pymoo.optimize import minimize as pymoo_minimize

from metareg import datasets, minimize
from metareg.problems import LTS, ParetoLTS

EVALS, SEEDS = 10_000, range(5)
TABLES = {
    "hbk": lambda: datasets.load("hbk"),
    "milk": lambda: datasets.load("milk"),
    "Alma, 300 × 5": lambda: datasets.alma(300, 0.1, seed=21)[:2],
    "leverage, 1,000 × 4": lambda: datasets.contaminated(1000, 4, seed=22)[:2],
}


class NumpyProblem(ElementwiseProblem):
    def __init__(self, problem):
        super().__init__(n_var=problem.n, n_obj=2, xl=0, xu=1, vtype=bool)
        self.design, self.y = problem.design, problem.y

    def _evaluate(self, x, out):
        X, y = self.design[~x], self.y[~x]
        residuals = y - X @ np.linalg.lstsq(X, y)[0]
        out["F"] = [residuals @ residuals, np.linalg.cond(X.T @ X)]


class SizeRepair(Repair):
    def __init__(self, problem, seed):
        super().__init__()
        self.problem, self.rng = problem, np.random.default_rng(seed)

    def _do(self, _, X, **kwargs):
        return self.problem.repair(X, self.rng)


def run_textbook_nsga2(problem, seed):
    algorithm = NSGA2(
        100,
        sampling=BinaryRandomSampling(),
        crossover=TwoPointCrossover(),
        mutation=BitflipMutation(),
        repair=SizeRepair(problem, seed),
    )
    return pymoo_minimize(NumpyProblem(problem), algorithm, ("n_eval", EVALS), seed=seed).F


def find_hitting_time(trace, compute_hypervolume, target):
    """Return the seconds at which an archive first had the hypervolume `target`."""
    low, high = 0, len(trace)
    while low < high:
        middle = (low + high) // 2
        is_reached = compute_hypervolume(trace["objectives"][: middle + 1]) >= target
        low, high = (low, middle) if is_reached else (middle + 1, high)
    return np.append(trace["seconds"], np.inf)[low]


def compare_on_table(name, X, y):
    problem = ParetoLTS((X - np.mean(X, axis=0)) / np.std(X, axis=0), y)
    best_rss = minimize(LTS(problem.X, y, problem.h), effort=10).objective
    minimize(problem, "auto", 2000), minimize(problem, "nsga2", 200)
    runs = [
        (
            *time_call(run_textbook_nsga2, problem, seed),
            minimize(problem, "auto", seed=seed, workers=1),
            minimize(problem, "nsga2", EVALS, seed=seed),
        )
        for seed in SEEDS
    ]
    fronts = [
        each for F, _, auto, ours in runs for each in (F, auto.front.values, ours.front.values)
    ]
    joint = moocore.filter_dominated(np.vstack(fronts))

    def compute_hypervolume(values):
        return moocore.hypervolume((values - joint.min(axis=0)) / np.ptp(joint, axis=0), ref=1.1)

    total, rows = compute_hypervolume(joint), []
    for stock, stock_seconds, auto, ours in runs:
        target = compute_hypervolume(stock)
        # If the textbook front is beyond the reference point, the target is any positive volume.
        seconds = find_hitting_time(auto.front.trace, compute_hypervolume, max(target, 1e-9))
        rows.append(
            {
                "textbook, s": stock_seconds,
                "its hypervolume, %": 100 * target / total,
                "its RSS over LTS's, %": 100 * (stock[:, 0].min() / best_rss - 1),
                "auto, times sooner": stock_seconds / seconds,
                "auto, s": auto.seconds,
                "auto's hypervolume, %": 100 * compute_hypervolume(auto.front.values) / total,
                "auto's RSS over LTS's, %": round(100 * (auto.objective / best_rss - 1), 6),
                "nsga2 / textbook, time": ours.seconds / stock_seconds,
                "nsga2's hypervolume, %": 100 * compute_hypervolume(ours.front.values) / total,
            }
        )
    return {"table": name} | {key: float(np.median([row[key] for row in rows])) for key in rows[0]}


if __name__ == "__main__":
    print_table(
        "Medians of five seeds", [compare_on_table(k, *load()) for k, load in TABLES.items()]
    )
