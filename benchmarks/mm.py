"""The MM estimate against lmrob's, on published tables: agreement, and CPU time.

Both compute the coefficients and their standard errors. CSV files named as arguments, with numbers
only and the response last, replace the published tables.

This needs the `benchmarks` extra.
"""

from common import evaluate_in_r, print_table  # isort: skip

import sys
import time

import numpy as np
import pandas as pd
from real_tables import as_arrays, load_tables

import metareg

REPEATS = 20  # R's CPU clock counts whole milliseconds.
LMROB = f"""
m <- lmrob(y ~ X)
seconds <- sum(system.time(for (i in 1:{REPEATS}) lmrob(y ~ X), gcFirst = FALSE)[1:2]) / {REPEATS}
c(seconds, m$scale, coef(m), sqrt(diag(vcov(m))))
"""


def measure_cpu_seconds(call):
    call()
    start = time.process_time()
    for _ in range(REPEATS):
        call()
    return (time.process_time() - start) / REPEATS


def compare_with_lmrob(X, y, r_result):
    seconds, scale, (coefficients, errors) = *r_result[:2], r_result[2:].reshape(2, -1)
    fit = metareg.fit(X, y, "mm")
    return {
        "rows": len(y),
        "largest difference, in standard errors": max(abs(fit.params - coefficients) / errors),
        "scale over lmrob's": fit.scale / scale,
        "median standard error over lmrob's": np.median(fit.bse / errors),
        "lmrob, ms": 1000 * seconds,
        "times faster": seconds / measure_cpu_seconds(lambda: metareg.fit(X, y, "mm").bse),
        "without our errors": seconds / measure_cpu_seconds(lambda: metareg.fit(X, y, "mm")),
    }


if __name__ == "__main__":
    named_tables = [(path, pd.read_csv(path)) for path in sys.argv[1:]] or list(load_tables())
    cases = [as_arrays(table) for _, table in named_tables]
    r_results = zip(named_tables, cases, evaluate_in_r(LMROB, cases), strict=True)
    results = pd.DataFrame(
        {
            name: compare_with_lmrob(*case, r_result)
            for (name, _), case, r_result in r_results
            if len(r_result) > 1
        }
    ).T
    summary = results.agg(["min", "median", "max"]).T.rename_axis("measure").reset_index()
    print_table(
        f"The {len(results)} of {len(cases)} tables that lmrob fits", summary.to_dict("records")
    )
    discrepant = results[results["largest difference, in standard errors"] > 0.1]
    if len(discrepant):
        listing = discrepant.iloc[:, :3].rename_axis("table").reset_index()
        print_table("Over a tenth of a standard error apart", listing.to_dict("records"))
    sizes = pd.cut(results.rows, [0, 99, 499, np.inf], labels=["under 100", "100 to 499", "more"])
    medians = results.iloc[:, -3:].groupby(sizes, observed=True).median().reset_index()
    print_table("Medians by size", medians.to_dict("records"))
