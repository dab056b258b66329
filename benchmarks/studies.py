"""A study's overhead beyond its runs, and the speed-up from a second worker."""

from common import measure_interleaved, measure_process, print_table, time_call  # isort: skip

import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import HuberRegressor

from metareg import compare, compare_methods, datasets, fit, minimize
from metareg.problems import ALTSCM, LTS

COLD_CACHE_SCRIPT = """
import sys, metareg
problem = metareg.problems.ALTSCM(*metareg.datasets.load("hbk"))
runs = metareg.compare(problem, ["sa", "auto"], seeds=5, progress=False).runs
open(sys.argv[1], "w").write(str(runs.seconds.max()))
"""


def measure_run_overhead(jobs, small_run_count=100, large_run_count=10_100):
    """Return the wall time in ms that each run adds beyond its search, after worker start-up."""
    problem, overhead_seconds = LTS(*datasets.load("hbk")), []
    minimize(problem, "sa", 1000)
    for runs in (small_run_count, large_run_count):
        with tempfile.TemporaryDirectory() as directory:
            study, seconds = time_call(
                compare, problem, ["sa"], 1000, runs, out=directory, jobs=jobs, progress=False
            )
        overhead_seconds.append(seconds - study.runs.seconds.sum() / jobs)
    return 1e3 * (overhead_seconds[1] - overhead_seconds[0]) / (large_run_count - small_run_count)


def measure_parallel_speedup():
    problem, optimizers = ALTSCM(*datasets.alma(300)[:2]), ["deap-ga", "pymoo-ga", "sa", "auto"]
    compare(problem, optimizers, 500, 1, progress=False)
    serial_seconds, parallel_seconds = (
        time_call(compare, problem, optimizers, seeds=130, jobs=jobs, progress=False)[1]
        for jobs in (1, 2)
    )
    label = f"two workers against one, on a study of {serial_seconds:.0f} s"
    return {label: f"{serial_seconds / parallel_seconds:.2f}x"}


def run_baseline_loop(methods, n, replications):
    """Make the fits of `compare_methods`, with the two errors that any comparison computes."""
    errors = []
    for seed in range(replications):
        data, new = datasets.alma(n, seed=seed), datasets.alma(n, seed=seed + 2**31)
        for method in methods:
            if isinstance(method, str):
                model = fit(data.X, data.y, method, seed, workers=1)
                coefficients, _ = model.coefficients, model.conf_int()
            else:
                model = method(max_iter=1000).fit(data.X, data.y)
                coefficients = np.append(model.intercept_, model.coef_)
            residuals = new.y - model.predict(new.X)
            errors.append((np.sum((coefficients - data.coefficients) ** 2), np.mean(residuals**2)))
    return errors


def measure_method_overhead(methods, n, replications=100):
    specs = [each if isinstance(each, str) else each(max_iter=1000) for each in methods]

    def run_study():
        return compare_methods(f"alma:n={n}", specs, replications, progress=False).runs

    loop_seconds, study_seconds = measure_interleaved(
        lambda: time_call(run_baseline_loop, methods, n, replications)[1],
        lambda: time_call(run_study)[1],
        rounds=5,
    )
    names = ", ".join(getattr(each, "__name__", each) for each in methods)
    return {f"compare_methods / plain loop: {names}, n={n}": f"{study_seconds / loop_seconds:.2f}"}


def measure_large_study():
    command = (
        "-m metareg compare hbk --problem lts,altscm,aic,bic,icomp --optimizers sa,auto,ils,random"
    )
    measurements = {}
    with tempfile.TemporaryDirectory() as directory:
        for step in ("run, stored and reported", "resumed and reported"):
            seconds, megabytes = measure_process(
                *command.split(), "--seeds", 500, "--out", directory
            )
            measurements[f"10,000 runs, {step}"] = f"{seconds:.0f} s, {megabytes:.0f} MB"
    return measurements


def measure_cold_start():
    with tempfile.TemporaryDirectory() as directory:
        seconds, _ = measure_process(
            "-c", COLD_CACHE_SCRIPT, f"{directory}/slowest", NUMBA_CACHE_DIR=directory
        )
        slowest = 1e3 * float(Path(directory, "slowest").read_text())
    return {f"the slowest run of a study that compiled for {seconds:.0f} s": f"{slowest:.0f} ms"}


if __name__ == "__main__":
    figures = {
        f"overhead of a stored run, jobs={jobs}": f"{measure_run_overhead(jobs):.2f} ms"
        for jobs in (1, 2)
    }
    for methods in ["auto", "mm", "ols", HuberRegressor], ["auto"], ["ols"]:
        figures |= measure_method_overhead(methods, 50) | measure_method_overhead(methods, 1000)
    figures |= measure_parallel_speedup() | measure_large_study() | measure_cold_start()
    print_table("Studies", [{"measure": name, "result": value} for name, value in figures.items()])
