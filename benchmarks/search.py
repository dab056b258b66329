"""How often `auto` and ltsReg find the best-known LTS objective."""

from common import LTSREG, ROOT, evaluate_in_r, print_table, time_call  # isort: skip

import numpy as np

from metareg import minimize, read_study

SEED_COUNT = 20


def compare_with_ltsreg(name, problem, best):
    minimize(problem, evals=1000)
    runs = [time_call(minimize, problem, seed=seed) for seed in range(SEED_COUNT)]
    auto_results = np.array([(seconds, result.objective) for result, seconds in runs])
    ltsreg_results = np.array(evaluate_in_r(LTSREG, [(problem.X, problem.y)] * SEED_COUNT))
    record = {"problem": name}
    for label, table in {"auto": auto_results, "ltsReg": ltsreg_results}.items():
        record[f"{label}, best found %"] = round(
            100 * np.mean(table[:, 1] <= best * (1 + 1e-8) + 1e-20)
        )
        record[f"{label}, ms"] = 1e3 * np.median(table[:, 0])
    return record


def load_suite(name):
    study = read_study(ROOT / "problems" / f"{name}.toml")
    return [(name, entry, study["best_known"][name]) for name, entry in study["problems"].items()]


if __name__ == "__main__":
    classic = load_suite("classic")
    rows = [compare_with_ltsreg(*case) for case in classic]
    missed = [
        entry
        for entry in rows
        if min(entry["auto, best found %"], entry["ltsReg, best found %"]) < 100
    ]
    print_table(
        f"The {len(missed)} of {len(rows)} classic tables on which either ever misses", missed
    )
    print_table("The hard suite", [compare_with_ltsreg(*case) for case in load_suite("hard")])
