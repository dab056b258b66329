"""Shared helpers of the benchmarks: the single-thread setting, timing, and calls to R.

Import this before NumPy. The environment variable RSCRIPT names an Rscript that has robustbase
and robustHD, if the one on the PATH does not.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

ROOT = Path(__file__).parents[1]
LTSREG = """
run <- time_call(ltsReg(X, y, mcd = FALSE))
r <- y - cbind(1, X) %*% run$value$raw.coefficients
c(run$seconds, sum(sort(r^2)[1:run$value$quan]))
"""
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 977)
"""
R_PRELUDE = """
suppressMessages(library(robustbase))
directory <- commandArgs(TRUE)[1]
shapes <- read.table(file.path(directory, "shapes"))
input <- file(file.path(directory, "data"), "rb")
output <- file(file.path(directory, "results"), "w")
time_call <- function(call) {
  start <- Sys.time(); value <- call
  list(value = value, seconds = as.numeric(Sys.time() - start, units = "secs"))
}
for (k in seq_len(nrow(shapes))) {
  n <- shapes[k, 1]; p <- shapes[k, 2]
  X <- matrix(readBin(input, "double", n * p), n, p, byrow = TRUE)
  y <- readBin(input, "double", n)
  set.seed(k)
  result <- tryCatch(suppressWarnings({ BODY }), error = function(e) NaN)
  writeLines(paste(sprintf("%.17g", as.numeric(result)), collapse = " "), output)
}
close(output)
"""


def evaluate_in_r(body, cases):
    """Evaluate R code on each (X, y), as case k, and return its numbers. An error gives NaN."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        with (directory / "data").open("wb") as data:
            for X, y in cases:
                np.ascontiguousarray(X, dtype=float).tofile(data)
                np.asarray(y, dtype=float).tofile(data)
        np.savetxt(directory / "shapes", [np.shape(X) for X, _ in cases], fmt="%d")
        (directory / "script.R").write_text(R_PRELUDE.replace("BODY", body))
        rscript = os.environ.get("RSCRIPT", "Rscript")
        subprocess.run(
            [rscript, directory / "script.R", directory], check=True, capture_output=True
        )
        lines = (directory / "results").read_text().replace("NA", "nan").splitlines()
    return [np.array(text.split(), dtype=float) for text in lines]


def time_call(call, *args, **kwargs):
    """Return the result of a call, and its duration in seconds."""
    start = time.perf_counter()
    return call(*args, **kwargs), time.perf_counter() - start


def measure_median_seconds(call, repeats=5):
    """Return the median duration of a call, after one warm-up call."""
    call()
    return statistics.median(time_call(call)[1] for _ in range(repeats))


def measure_interleaved(*benchmarks, rounds):
    """Run `benchmarks` alternately, and return each case's minimum over the rounds.

    A shared host's speed drifts, which would bias benchmarks that ran one after the other.
    """
    round_results = [[benchmark() for benchmark in benchmarks] for _ in range(rounds)]
    return [np.min(results, axis=0) for results in zip(*round_results, strict=True)]


def measure_peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure_process(*arguments, repeats=1, **environment):
    """Return the seconds and peak megabytes of the fastest of `repeats` new Python processes."""
    # A small process starts it, since a child inherits its parent's peak memory.
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    runs = (subprocess.check_output(command, env=os.environ | environment) for _ in range(repeats))
    return min(tuple(map(float, output.split())) for output in runs)


def print_table(title, rows):
    """Print records as a Markdown table."""
    table = pd.DataFrame(list(rows)).map(_format_value)
    lines = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    print(f"\n{title}\n", *("| " + " | ".join(row) + " |" for row in lines), sep="\n", flush=True)


def _format_value(value):
    if not isinstance(value, float):
        return str(value)
    return "" if value != value else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
