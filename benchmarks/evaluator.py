"""The compiled evaluator against NumPy, and the GAs against textbook scripts, at 300 × 5.

The last table gives the cost of an optimizer's evaluation against the objective's, at 10,000 rows.
"""

from common import measure_median_seconds, print_table, time_call  # isort: skip

import math
import random
import time
from collections import defaultdict
from functools import partial

import numpy as np
from deap import algorithms, base, creator, tools
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import ElementwiseProblem
from pymoo.operators.crossover.pntx import TwoPointCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.optimize import minimize as pymoo_minimize

from metareg import datasets, minimize
from metareg.optimizers import CompiledWalk
from metareg.problems import BY_NAME, NumbaProblem, SubsetProblem

X, y, *_ = datasets.alma(300, 0.1, seed=7)
DESIGN = np.column_stack([np.ones(300), X])
GRAM = DESIGN.T @ DESIGN
EVALS = 10_000


def compute_numpy_objective(name, problem, mask):
    """Compute the objective by one lstsq, with no dummy column built."""
    A, (n, q), m = DESIGN[~mask], DESIGN.shape, mask.sum()
    rss = np.linalg.lstsq(A, y[~mask])[1].sum()
    if name == "lts":
        return rss
    if name == "altscm":
        norms = np.linalg.norm(A.T @ A, axis=0)
        return rss + problem.mu * norms.max() / norms.min()
    k = q + m
    s2 = rss / (n - k)
    value = n * np.log(2 * np.pi * s2) + n + 3 * m * np.log(n)
    if name == "aic":
        return value + 2 * k
    G, w = A.T @ A, 2 * s2**2 / n
    inverse = np.linalg.inv(G)
    trace = inverse.trace() + m - q + np.sum(inverse * GRAM)
    return value + k * np.log((s2 * trace + w) / k / s2) + np.linalg.slogdet(G)[1] - np.log(w)


def measure_scoring(name):
    problem = BY_NAME[name](X, y)
    masks = problem.sample(np.random.default_rng(0), 2000)
    assert np.allclose(
        problem.objective(masks[:9]), [compute_numpy_objective(name, problem, m) for m in masks[:9]]
    )
    numpy_time = measure_median_seconds(
        lambda: [compute_numpy_objective(name, problem, mask) for mask in masks]
    ) / len(masks)
    batch_time = measure_median_seconds(lambda: problem.objective(masks)) / len(masks)
    annealing_time = measure_median_seconds(lambda: minimize(problem, "sa", 200_000)) / 200_000
    return {
        "problem": name,
        "NumPy, µs": 1e6 * numpy_time,
        "batch, µs": 1e6 * batch_time,
        "batch speed-up": numpy_time / batch_time,
        "sa, ns": 1e9 * annealing_time,
        "sa speed-up": numpy_time / annealing_time,
    }


def compute_fitness(problem, bits):
    mask = np.array(bits, dtype=bool)
    if mask.sum() > problem.max_outliers:
        return 1e9 + mask.sum()
    return compute_numpy_objective("aic", problem, mask)


def run_textbook_deap(problem, seed):
    random.seed(seed)
    toolbox, best = base.Toolbox(), tools.HallOfFame(1)
    toolbox.register("evaluate", lambda bits: (compute_fitness(problem, bits),))
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=1 / 300)
    toolbox.register("select", tools.selTournament, tournsize=3)
    population = [creator.Bits(int(random.random() < 0.1) for _ in range(300)) for _ in range(50)]
    algorithms.eaSimple(
        population, toolbox, 0.9, 1, EVALS // 50 - 1, halloffame=best, verbose=False
    )
    return best[0].fitness.values[0]


def run_textbook_pymoo(problem, seed):
    class NumPyProblem(ElementwiseProblem):
        def _evaluate(self, x, out):
            out["F"] = compute_fitness(problem, x)

    first = np.random.default_rng(seed).random((50, 300)) < 0.1
    algorithm = GA(50, first, crossover=TwoPointCrossover(), mutation=BitflipMutation())
    result = pymoo_minimize(
        NumPyProblem(n_var=300, vtype=bool), algorithm, ("n_evals", EVALS), seed=seed
    )
    return result.F[0]


def compare_genetic_algorithm(name, textbook, options):
    problem = BY_NAME["aic"](X, y)
    minimize(problem, name, 100)
    reference = np.median([time_call(textbook, problem, seed) for seed in range(5)], axis=0)
    runs = [time_call(minimize, problem, name, EVALS, seed=seed, **options) for seed in range(5)]
    measured = np.median([(result.objective, seconds) for result, seconds in runs], axis=0)
    return {
        "optimizer": name + "".join(f":{key}={value}" for key, value in options.items()),
        "seconds": measured[1],
        "textbook's": reference[1],
        "speed-up": reference[1] / measured[1],
        "AIC'": f"{measured[0]:.1f}",
        "textbook's AIC'": f"{reference[0]:.1f}",
    }


def measure_time_to_target(name):
    """Measure how many times sooner `sa` and `auto` reach the final objective of `alma-ga`."""
    ratios = defaultdict(list)
    for seed in range(20):
        problem = BY_NAME[name](*datasets.alma(300, (0.05, 0.1)[seed % 2], seed=50 + seed)[:2])
        alma_result = minimize(problem, "alma-ga", seed=seed)
        for optimizer in ("sa", "auto"):
            trace = minimize(problem, optimizer, seed=seed).trace
            reached = trace["seconds"][trace["objective"] <= alma_result.objective + 1e-9]
            for event, seconds in {
                "ends": alma_result.seconds,
                "gets there": alma_result.trace["seconds"][-1],
            }.items():
                ratios[f"{optimizer}, before it {event}"].append(
                    seconds / reached.min(initial=np.inf)
                )
    return {"problem": name} | {k: float(np.median(v)) for k, v in ratios.items()}


def metropolis(cursor, hot, cold):
    first, second = cursor.random_move()
    rise = cursor.score(first, second) - cursor.current()
    temperature = hot * (cold / hot) ** cursor.progress()
    if rise <= 0 or cursor.random() < math.exp(-rise / temperature):
        cursor.take(first, second)


def anneal(run, steps=50_000):
    """Run the annealer of docs/extending.md."""
    while not run.done:
        walk = CompiledWalk(run, run.problem.sample(run.rng, 1)[0])
        rises = np.abs(walk.scores(walk.random_moves(50)) - walk.value)
        hot = rises[np.isfinite(rises)].max(initial=1e-9) / 10
        walk.repeat(metropolis, steps, hot, hot / 1000)


class NumPyVariance(SubsetProblem):
    def score(self, mask):
        return self.y[~mask].var()


class NumbaVariance(NumbaProblem):
    @staticmethod
    def score_mask(X, y, mask):
        return y[~mask].var()


class IncrementalVariance(NumbaVariance):
    n_totals = 3

    @staticmethod
    def update(X, y, totals, row, sign):
        for power in range(3):
            totals[power] += sign * y[row] ** power

    @staticmethod
    def score_totals(X, y, totals):
        return totals[2] / totals[0] - (totals[1] / totals[0]) ** 2


def measure_cpu_nanoseconds(problem, optimizer, evals):
    """Return the median CPU time of an evaluation, after a run that compiles."""
    timestamps = []
    for seed in range(6):
        minimize(problem, optimizer, evals, seed=seed)
        timestamps.append(time.process_time())
    return 1e9 * np.median(np.diff(timestamps)) / evals


def measure_user_annealer(name):
    built_in, user = (
        measure_cpu_nanoseconds(BY_NAME[name](X, y), optimizer, 200_000)
        for optimizer in ("sa", anneal)
    )
    return {
        "problem": name,
        "sa, ns": built_in,
        "a user's, ns": user,
        "times slower": user / built_in,
    }


def measure_user_objective(problem_class):
    numpy_time, compiled = (
        measure_cpu_nanoseconds(each(X, y), "sa", EVALS) for each in (NumPyVariance, problem_class)
    )
    times = {"NumPy, ns": numpy_time, "compiled, ns": compiled, "speed-up": numpy_time / compiled}
    return {"objective": problem_class.__name__} | times


BUDGETS = dict.fromkeys(
    ["deap-ga", "pymoo-ga", "pso", "de", "brkga", "cma-es", "alma-ga", "random"], 1000
)


def measure_large_problem(optimizer):
    row = {"optimizer": optimizer}
    for name in "lts", "aic":
        problem = BY_NAME[name](*datasets.alma(10_000, 0.1, seed=7)[:2])
        masks = problem.sample(np.random.default_rng(0), 100)
        objective = measure_median_seconds(partial(problem.objective, masks)) / len(masks)
        minimize(problem, optimizer, 50)
        result, seconds = time_call(minimize, problem, optimizer, BUDGETS[optimizer])
        cost = seconds / result.n_evals
        row |= {f"{name}, µs": 1e6 * cost, f"{name}, times the objective": cost / objective}
    return row


if __name__ == "__main__":
    print_table("A user's compiled annealer", map(measure_user_annealer, ["lts", "aic", "altscm"]))
    print_table(
        "sa on a user's objective",
        map(measure_user_objective, [NumbaVariance, IncrementalVariance]),
    )
    creator.create("Cost", base.Fitness, weights=(-1.0,))
    creator.create("Bits", list, fitness=creator.Cost)
    print_table("Time for one candidate", map(measure_scoring, ["lts", "aic", "altscm", "icomp"]))
    scripts = {"deap-ga": run_textbook_deap, "pymoo-ga": run_textbook_pymoo}
    print_table(
        f"{EVALS:,} evaluations of AIC'",
        [
            compare_genetic_algorithm(*each, options)
            for each in scripts.items()
            for options in ({}, {"guided": True, "init": "screened"})
        ],
    )
    print_table(
        "Times sooner than alma-ga to its final objective",
        map(measure_time_to_target, ["aic", "bic", "icomp"]),
    )
    print_table("An evaluation at 10,000 rows", map(measure_large_problem, BUDGETS))
