"""The default fit against ltsReg, robpy and statsmodels, with 20% bad leverage points.

robpy pins an old scikit-learn, so PEER_PYTHON names a Python that has it.
Give --million to add 1,000,000 rows, on which ltsReg takes minutes, or --ltsreg to omit the others.
"""

from common import (  # isort: skip
    LTSREG,
    evaluate_in_r,
    measure_interleaved,
    measure_peak_megabytes,
    print_table,
    time_call,
)

import os
import subprocess
import sys
import tempfile

import numpy as np

import metareg
from metareg import datasets

SIZES = [
    (100, 5, 41),
    (300, 10, 21),
    (1000, 5, 21),
    (1000, 20, 21),
    (10_000, 10, 11),
    (20_000, 5, 11),
    (120_000, 10, 5),
]
PYTHON_PEERS = {
    "robpy": (
        os.environ.get("PEER_PYTHON", sys.executable),
        "from robpy.regression import FastLTSRegression as R\n"
        "run = lambda: R(alpha=0.5, random_state=0).fit(X, y)",
    ),
    "statsmodels MM": (
        sys.executable,
        "from statsmodels.robust.resistant_linear_model import RLMDetSMM as R\n"
        "run = lambda: R(y, np.c_[np.ones(len(y)), X]).fit()",
    ),
}
PEER_SCRIPT = """
import sys, time, numpy as np
X, y = np.load(sys.argv[1]).values()
{}
start = time.perf_counter(); run(); print(time.perf_counter() - start)
"""


def time_python_peer(python, code, X, y):
    """Return the peer's seconds, or NaN if it is not installed, fails or times out."""
    with tempfile.TemporaryDirectory() as directory:
        np.savez(f"{directory}/data.npz", X, y)
        command = [python, "-c", PEER_SCRIPT.format(code)]
        try:
            process = subprocess.run(
                [*command, f"{directory}/data.npz"], capture_output=True, timeout=60, check=True
            )
        except subprocess.SubprocessError:
            return np.nan
    return float(process.stdout.split()[-1])


def fit_with_standard_errors(X, y):
    """Fit, with standard errors as ltsReg gives, and return the trimmed objective."""
    fit = metareg.fit(X, y)
    assert fit.bse.notna().all()
    return fit.raw.objective


def compare_with_peers(n, p, repeats):
    cases = [datasets.contaminated(n, p, seed=100 + seed)[:2] for seed in range(repeats)]
    fit_with_standard_errors(*cases[0])
    peer_results, metareg_results = measure_interleaved(
        lambda: evaluate_in_r(LTSREG, cases),
        lambda: [time_call(fit_with_standard_errors, *case) for case in cases],
        rounds=7 if n <= 20_000 else 3 if n <= 120_000 else 1,
    )
    (peer_seconds, peer_objectives), (objectives, seconds) = peer_results.T, metareg_results.T
    peak = 1e6 * measure_peak_megabytes(lambda: metareg.fit(*cases[0]))
    row = {
        "size": f"{n:,} × {p}",
        "metareg, ms": 1e3 * np.median(seconds),
        "ltsReg, ms": 1e3 * np.median(peer_seconds),
        "speed-up": np.median(peer_seconds) / np.median(seconds),
        "objective / ltsReg's": f"{np.median(objectives / peer_objectives):.6f}",
        "extra memory / data": peak / (8 * n * (p + 1)),
    }
    for name, peer in () if "--ltsreg" in sys.argv else PYTHON_PEERS.items():
        row[f"{name}, ms"] = 1e3 * time_python_peer(*peer, *cases[0]) if n <= 120_000 else np.nan
    return row


if __name__ == "__main__":
    sizes = SIZES + [(1_000_000, 10, 1)] * ("--million" in sys.argv)
    print_table("The default fit, one thread", [compare_with_peers(*size) for size in sizes])
