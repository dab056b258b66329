"""The time that `exact` takes to prove an optimum, beside its tree on rows alone and SCIP.

With --goals, `exact` alone also runs on larger problems.
"""

from common import print_table, time_call  # isort: skip

import math
import sys
from unittest import mock

import numpy as np
import pyscipopt

from metareg import datasets, minimize
from metareg.optimizers.structured.proofs import prover
from metareg.problems import ALTSCM, LTS, OutlierDetection

TIME_LIMIT = 60
#: The big-M model assumes that no residual exceeds the incumbent's largest by this factor.
BIG_M_FACTOR = 2

PROBLEMS = {
    "LTS, hbk, 75 × 3": lambda: LTS(*datasets.load("hbk")),
    "LTS, 10,000 × 2": lambda: LTS(*datasets.contaminated(10_000, 2, seed=11)[:2]),
    "LTS, 1,000 × 3": lambda: LTS(*datasets.heavy_tailed(1000, 3, seed=12)[:2]),
    "LTS keeping 75%, 300 × 5": lambda: LTS(*datasets.alma(300, 0.1, seed=13)[:2], h=225),
    "AIC', 100 × 5": lambda: OutlierDetection(*datasets.alma(100, 0.1, seed=14)[:2], "aic"),
}
GOALS = {
    "LTS, 100,000 × 2": lambda: LTS(*datasets.contaminated(100_000, 2, seed=15)[:2]),
    "LTS, 10,000 × 3": lambda: LTS(*datasets.heavy_tailed(10_000, 3, seed=16)[:2]),
    "LTS keeping 75%, milk, 86 × 7": lambda: LTS(*datasets.load("milk"), h=65),
    "AIC', 300 × 5": lambda: OutlierDetection(*datasets.alma(300, 0.1, seed=17)[:2], "aic"),
    "ICOMP', 100 × 5": lambda: OutlierDetection(*datasets.alma(100, 0.1, seed=18)[:2], "icomp"),
    "ALTSCM, hbk": lambda: ALTSCM(*datasets.load("hbk")),
}


def run_exact(problem, workers=1):
    return minimize(problem, "exact", seconds=TIME_LIMIT, workers=workers, progress=False)


def run_row_tree(problem):
    with mock.patch.object(prover, "supports_box_tree", return_value=False):
        return run_exact(problem)


def run_scip(problem, mask):
    """Solve LTS at the size of `mask`, which is the start. Return whether that is proved.

    For a criterion, this is only one of the sizes that a proof needs.
    """
    residuals = problem.y - problem.design @ problem.coefficients(mask)
    scale = math.sqrt(np.mean(residuals[~mask] ** 2))
    design, y = np.linalg.qr(problem.design).Q * math.sqrt(problem.n), residuals / scale
    model = pyscipopt.Model()
    model.hideOutput()
    beta = model.addMatrixVar(problem.q, lb=None)
    kept_residuals = model.addMatrixVar(problem.n, lb=None)
    excluded, rss = model.addMatrixVar(problem.n, vtype="B"), model.addVar(obj=1)
    shifts, big_m = y - design @ beta - kept_residuals, BIG_M_FACTOR * np.abs(y).max()
    model.addMatrixCons(shifts <= big_m * excluded)
    model.addMatrixCons(-shifts <= big_m * excluded)
    model.addCons(excluded.sum() <= int(mask.sum()))
    model.addCons((kept_residuals**2).sum() <= rss)
    start, values = model.createSol(), np.where(mask, 0, y)
    for variable, value in zip(
        [*kept_residuals, *excluded, rss], [*values, *mask, values @ values], strict=True
    ):
        model.setSolVal(start, variable, float(value))
    assert model.addSol(start)
    model.setParams({"limits/time": TIME_LIMIT, "limits/gap": 1e-6})
    model.optimize()
    return model.getStatus() in ("optimal", "gaplimit")


def format_seconds(seconds, is_proved):
    return f"{seconds:.3g}" if is_proved else f"over {TIME_LIMIT}"


def measure_exact(name, problem):
    result = run_exact(problem)
    row = {"problem": name, "exact, s": format_seconds(result.seconds, result.proved)}
    if result.proved:
        return row | {"two threads, s": run_exact(problem, workers=2).seconds}, result
    return row | {"bound / best": result.lower_bound / result.objective}, result


def compare_with_peers(name, problem):
    row, result = measure_exact(name, problem)
    by_rows = run_row_tree(problem)
    is_proved, scip_seconds = time_call(run_scip, problem, result.mask)
    return row | {
        "tree on rows, s": format_seconds(by_rows.seconds, by_rows.proved),
        "SCIP, s": format_seconds(scip_seconds, is_proved),
        "speed-up": min(by_rows.seconds, scip_seconds, TIME_LIMIT) / result.seconds,
    }


if __name__ == "__main__":
    print_table("Proofs", [compare_with_peers(name, build()) for name, build in PROBLEMS.items()])
    if "--goals" in sys.argv:
        print_table("Larger proofs", [measure_exact(k, build())[0] for k, build in GOALS.items()])
