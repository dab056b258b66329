"""The default fit on tables with many levels or many predictors, against one least-squares fit.

5% of the responses are outliers. The command reads a CSV file, and prints the summary.
With --quick, the two largest tables and the interrupts are skipped.
"""

from common import measure_interleaved, measure_process, print_table, time_call  # isort: skip

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from metareg import fit
from metareg.estimators import RobustRegressor

SHAPES = [(6000, 3, 900), (60_000, 3, 9000), (2000, 1000, 0), (6000, 1500, 0), (4200, 2000, 0)]
MAX_DUMMY_CELLS = 10**7  # With more, least squares on the dummies is not tried.
INTERPOLATED_SHAPE = (1200, 1000, 0)
INTERPOLATING_OPTIONS = {"method": "sparse-lts", "h": 900, "lam": 1e-5}
MAX_REPEATED_CELLS = 3 * 10**6  # A larger table is timed once.
INTERRUPTED_SHAPE, INTERRUPT_COUNT = (6000, 1500, 0), 8


def generate_table(n, p, level_count):
    rng = np.random.default_rng(n + p)
    table = pd.DataFrame(rng.normal(size=(n, p)).round(4)).add_prefix("x")
    is_outlier = rng.random(n) < 0.05
    y = table @ rng.normal(size=p) + rng.normal(size=n) + is_outlier * rng.uniform(10, 20, n)
    if level_count:
        codes = rng.integers(level_count, size=n)
        table["firm"] = [f"f{code}" for code in codes]
        y += 3 * rng.normal(size=level_count)[codes]
    return pd.concat([table, y.rename("y")], axis=1), is_outlier


def prepare_command(table, directory):
    table.to_csv(path := Path(directory, "table.csv"), index=False)
    return ["-m", "metareg", "fit", str(path), "--target=y"]


def measure_shape(n, p, level_count, directory):
    table, is_outlier = generate_table(n, p, level_count)
    fit(generate_table(n // 10, p // 10 + 3, level_count // 10)[0], "y").summary()  # Compiles
    results, calls = [], {"function": lambda: results.append(fit(table, "y"))}
    if n * level_count <= MAX_DUMMY_CELLS:
        X = pd.get_dummies(table.drop(columns="y"), drop_first=True, dtype=float).to_numpy()
        design = np.c_[np.ones(n), X]
        calls["lstsq"] = lambda: np.linalg.lstsq(design, table.y)
        calls["estimator"] = lambda: RobustRegressor().fit(X, table.y)
    seconds = time_in_turns(calls, 3 if n * p <= MAX_REPEATED_CELLS else 1)
    seconds["command"], megabytes = measure_process(*prepare_command(table, directory))
    row = {
        "table": f"{n:,} × {p:,}" + f", {level_count:,} levels" * bool(level_count),
        "misclassified rows": int(np.sum(results[0].outlier_mask != is_outlier)),
        "function, s": seconds["function"],
        "command, s": seconds["command"],
        "command, MB": megabytes,
    }
    if "lstsq" in seconds:
        for name in ("function", "estimator", "command"):
            row[f"{name} / lstsq"] = seconds[name] / seconds["lstsq"]
    return row


def time_in_turns(calls, rounds):
    """Return the shortest duration of each named call."""
    timers = [lambda call=call: time_call(call)[1] for call in calls.values()]
    return dict(zip(calls, measure_interleaved(*timers, rounds=rounds), strict=True))


def measure_interpolation():
    """Time the default fit, and one whose raw fit has as many coefficients as kept rows."""
    table = generate_table(*INTERPOLATED_SHAPE)[0]
    calls = {
        "default, s": lambda: fit(table, "y"),
        "interpolating, s": lambda: fit(table, "y", **INTERPOLATING_OPTIONS),
    }
    seconds = time_in_turns(calls, 2)
    return seconds | {"ratio": seconds["interpolating, s"] / seconds["default, s"]}


def time_interrupt(arguments, delay):
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(delay)
    process.send_signal(signal.SIGINT)
    return time_call(process.wait)[1]


def measure_interrupts(directory):
    arguments = prepare_command(generate_table(*INTERRUPTED_SHAPE)[0], directory)
    delays = measure_process(*arguments)[0] * (np.arange(INTERRUPT_COUNT) + 0.5) / INTERRUPT_COUNT
    latencies = [time_interrupt([sys.executable, *arguments], delay) for delay in delays]
    return {
        "moments": INTERRUPT_COUNT,
        "median, s": np.median(latencies),
        "longest, s": max(latencies),
    }


if __name__ == "__main__":
    is_quick = "--quick" in sys.argv
    with tempfile.TemporaryDirectory() as directory:
        shapes = SHAPES[:-2] if is_quick else SHAPES
        print_table(
            "The default fit, one thread", [measure_shape(*shape, directory) for shape in shapes]
        )
        print_table("Sparse LTS at 1,200 × 1,000", [measure_interpolation()])
        if not is_quick:
            title = "From Ctrl-C to the command's end, at 6,000 × 1,500"
            print_table(title, [measure_interrupts(directory)])
