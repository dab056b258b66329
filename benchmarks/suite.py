"""Regenerate a suite's baseline runs, best masks, bounds and grades, and rank the baselines.

    python benchmarks/suite.py run DIRECTORY      # Run the baselines, or resume them
    python benchmarks/suite.py certify            # Improve the best masks and the lower bounds
    python benchmarks/suite.py pack DIRECTORY     # Store those runs in the suite, and grade it
    python benchmarks/suite.py rank               # Print the tables of docs/suite.md

Each takes --suite. In suite-1-pareto, reference fronts replace best masks and bounds.
The instances' data and settings are frozen, and no command changes them.
"""

import argparse
import json
import math

import common  # noqa: F401
import numpy as np
import pandas as pd

import metareg
from metareg.optimizers.structured.proofs.enumeration import count_masks
from metareg.problems import LTS, MCD
from metareg.study import Study, load
from metareg.study.analysis.measures import SUCCESS_GAP
from metareg.study.indicators import JointFront
from metareg.study.output.references import format_lower_bound
from metareg.study.reference_fronts import resolve_reference_fronts
from metareg.study.suites.baselines import read_baselines, write_baselines
from metareg.study.suites.fronts import (
    ReferenceFront,
    read_reference_fronts,
    write_reference_fronts,
)
from metareg.study.suites.suite import INDEX_FILE, list_suites, read_suite_index

SINGLE_OBJECTIVE_BASELINES = [
    "auto",
    "fast-lts",
    "sa",
    "sa:init=screened",
    "ils",
    "tabu",
    "tabu:guided=True:init=screened",
    "eda",
    "deap-ga",
    "screened",
    "random",
]
BASELINES = {
    "suite-1": SINGLE_OBJECTIVE_BASELINES,
    "suite-2": ["auto", "sa", "deap-ga", "random"],
    "suite-1-pareto": ["auto", "nsga2", "sms-emoa", "moead", "spea2", "random"],
}
#: The largest number of masks to enumerate for a front, and the long searches for any other
MAX_FRONT_MASKS = 5_000_000
FRONT_SEARCHES = ("auto", None), ("nsga2", 30_000)
#: The lowest success rate of the black boxes' runs for each grade
EASY_RATE, MEDIUM_RATE = 0.5, 0.05
#: Problems whose objective is never negative
NON_NEGATIVE = {"lts", "altscm", "mltscm", "sparse-lts", "mcd", "trimmed-likelihood"}


def run_baselines(options):
    suite = metareg.load_suite(options.suite, baselines=False)
    metareg.compare(suite, BASELINES[suite.name], out=options.directory, jobs=options.jobs)


def certify_instances(options):
    suite, index = metareg.load_suite(options.suite), read_suite_index(options.suite)
    for name, entry in index["instances"].items():
        if entry["proved"] or (options.instances and name not in options.instances):
            continue
        problem = suite[name]
        if problem.n_obj > 1:
            entry["proved"] = certify_front(suite.name, name, problem, options.seeds)
            write_index(options.suite, index)
            continue
        if isinstance(problem, MCD) and math.comb(problem.n, problem.h) > 10**6:
            bound = compute_mcd_bound(problem, options.seconds)
        else:
            start = suite.get_best_mask(name)
            result = metareg.minimize(problem, "exact", seconds=options.seconds, start=start)
            update_best_mask(entry, problem, result.mask)
            entry["proved"], bound = result.proved, result.lower_bound
        if entry["proved"]:
            entry.pop("lower_bound", None)
        else:
            for seed in range(options.seeds):
                for optimizer, settings in ("auto", {"effort": 5}), ("sa", {"evals": 300_000}):
                    result = metareg.minimize(problem, optimizer, seed=100 + seed, **settings)
                    update_best_mask(entry, problem, result.mask)
            trivial_bound = 0.0 if entry["problem"] in NON_NEGATIVE else -math.inf
            if (
                bound := max(bound, trivial_bound, entry.get("lower_bound", -math.inf))
            ) > -math.inf:
                entry["lower_bound"] = float(format_lower_bound(bound, 6))
        print(name, entry["best_known"], entry.get("lower_bound", entry["proved"]), flush=True)
        write_index(options.suite, index)


def certify_front(suite_name, name, problem, seed_count):
    """Enumerate a front, or else extend it by long searches. Return whether it is complete."""
    if count_masks(problem.limits, MAX_FRONT_MASKS) < math.inf:
        results = [metareg.minimize(problem, "exact")]
    else:
        results = [
            metareg.minimize(problem, optimizer, evals, seed=100 + seed)
            for seed in range(seed_count)
            for optimizer, evals in FRONT_SEARCHES
        ]
    update_front(suite_name, name, problem, [result.front.masks for result in results])
    return results[0].proved


def update_front(suite_name, name, problem, mask_sets):
    """Join sets of masks to an instance's reference front."""
    directory = list_suites()[suite_name]
    fronts = read_reference_fronts(directory)
    previous = fronts.get(name, ReferenceFront([], np.empty((0, problem.n_var), dtype=bool)))
    masks = np.unique(np.vstack([previous.masks, *mask_sets]), axis=0)
    values = problem.objective(masks)
    joint_front = JointFront(problem.objectives, [values])
    is_proved = read_suite_index(suite_name)["instances"][name]["proved"]
    if is_proved and not joint_front.is_covered_by(previous.values):
        raise RuntimeError(f"A mask extends the proved front of {name}.")
    mask_by_point = dict(zip(map(tuple, values), masks, strict=True))
    front_masks = np.array([mask_by_point[tuple(point)] for point in joint_front.values])
    fronts[name] = ReferenceFront(joint_front.values, front_masks)
    write_reference_fronts(directory, fronts)
    print(f"{name}: {len(previous.masks)} -> {len(front_masks)} points", flush=True)


def compute_mcd_bound(problem, seconds):
    """Bound det(S), which is the product of each column's RSS on those before it, over h − 1."""
    X, h = problem.X, problem.h
    windows = np.lib.stride_tricks.sliding_window_view(np.sort(X[:, 0]), h)
    bounds = [h * windows.var(axis=1).min()] + [
        metareg.minimize(LTS(X[:, :j], X[:, j], h), "exact", seconds=seconds).lower_bound
        for j in range(1, problem.p)
    ]
    return float(np.prod(np.maximum(bounds, 0)) ** (1 / problem.p) / (h - 1))


def update_best_mask(entry, problem, mask):
    objective = float(problem.objective(mask))
    if objective < entry["best_known"]:
        if entry["proved"] and not math.isclose(objective, entry["best_known"], rel_tol=1e-9):
            raise RuntimeError(f"{objective} is below the proved optimum {entry['best_known']}.")
        entry |= {"best_known": objective, "best_mask": "".join(map(str, mask.astype(int)))}


def pack_baselines(options):
    suite, index = metareg.load_suite(options.suite), read_suite_index(options.suite)
    baselines = BASELINES[suite.name]
    study = load(options.directory).select(optimizers=baselines)
    records = [run for cell in study.records.values() for run in cell]
    if any(run.failed and not run.refused for run in records):
        raise RuntimeError(f"{options.directory} holds failed runs.")
    for name, problem in suite.items():
        runs = [run for run in records if run.problem == name and not run.failed]
        if problem.n_obj > 1:
            update_front(suite.name, name, problem, [run.front.masks for run in runs])
            continue
        for run in runs:
            mask = np.isin(np.arange(problem.n_var), run.bits)
            update_best_mask(index["instances"][name], problem, mask)
    manifest = study.manifest | {
        "optimizers": {name: study.manifest["optimizers"][name] for name in baselines},
        "best_known": {name: index["instances"][name]["best_known"] for name in suite.best_known},
        "lower_bounds": {},
    }
    manifest.pop("reference_fronts", None)  # The suite holds them.
    write_index(options.suite, index)
    write_baselines(list_suites()[options.suite], manifest, records)
    runs = load_baseline_study(options.suite).runs.query("not structured and error == ''")
    for name, rate in (runs.gap <= SUCCESS_GAP).groupby(runs.problem).mean().items():
        entry = index["instances"][name]
        lowest_grade = "hard" if entry["proved"] else "open"
        entry["grade"] = (
            "easy" if rate >= EASY_RATE else "medium" if rate >= MEDIUM_RATE else lowest_grade
        )
    write_index(options.suite, index)


def load_baseline_study(suite_name):
    """Build the study of a suite's stored runs, against its best values or reference fronts."""
    suite = metareg.load_suite(suite_name)
    manifest, records = read_baselines(list_suites()[suite_name], suite)
    fronts = resolve_reference_fronts(suite, suite.reference_fronts, suite.proved_fronts)
    return Study(manifest | {"best_known": suite.best_known, "reference_fronts": fronts}, records)


def write_index(name, index):
    """Write suite.json with a line for each table and instance."""

    def format_part(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        lines = [f"  {json.dumps(key)}: {json.dumps(entry)}" for key, entry in value.items()]
        return "{\n" + ",\n".join(lines) + "\n }"

    parts = [f" {json.dumps(key)}: {format_part(value)}" for key, value in index.items()]
    (list_suites()[name] / INDEX_FILE).write_text("{\n" + ",\n".join(parts) + "\n}\n")


def rank_baselines(options):
    instances = metareg.load_suite(options.suite).instances
    study = load_baseline_study(options.suite)
    runs = study.runs.query("error == ''")
    grades = runs.problem.map(instances.grade)
    success = (runs.gap <= SUCCESS_GAP).groupby([runs.optimizer, grades]).mean().unstack()
    table = (100 * success.filter(["easy", "medium", "hard", "open"])).round()
    table.insert(0, "mean rank", study.friedman().ranks.round(2))
    table["median gap %"] = (100 * runs.groupby("optimizer").gap.median()).round(2)
    print(table.sort_values("mean rank").to_string(), end="\n\n")
    print(study.friedman().pairwise.round(3).to_string(), end="\n\n")
    print(pd.crosstab(instances.problem_type, instances.grade, margins=True), end="\n\n")
    print(instances.groupby("problem_type").proved.sum(), end="\n\n")
    print(instances.query("not proved").drop(columns=["problem_type", "source"]).to_string())
    leaders = study.select(optimizers=[k for k in study.friedman().ranks.index if k != "random"])
    tests = leaders.tests()
    separated = (tests.p_holm < 0.05).groupby(tests.problem).any()
    print("\nInstances where two baselines other than random differ significantly:")
    print(separated.groupby(instances.grade).agg(["sum", "count"]))


if __name__ == "__main__":
    commands = {
        "run": run_baselines,
        "certify": certify_instances,
        "pack": pack_baselines,
        "rank": rank_baselines,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("directory", nargs="?", default="suite-runs")
    parser.add_argument("--suite", default="suite-1")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--instances", nargs="*", help="those to certify (default: all unproved)")
    parser.add_argument("--seconds", type=float, default=5, help="the budget of each proof")
    parser.add_argument(
        "--seeds", type=int, default=3, help="long searches on an unproved instance"
    )
    arguments = parser.parse_args()
    commands[arguments.command](arguments)
