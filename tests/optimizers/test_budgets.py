"""Budgets and interrupts terminate a search."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from metareg import datasets, minimize
from metareg.problems import BY_NAME, LTS


def test_exact_returns_incumbent_when_budget_is_exhausted():
    result = minimize(LTS(*datasets.load("milk")), "exact", evals=5000)
    assert (result.proved, result.stop_reason) == (False, "evals")
    assert np.isfinite(result.objective)


@pytest.mark.parametrize("evals", [None, 3000])
def test_result_is_independent_of_thread_count(evals):
    problem = LTS(*datasets.contaminated(5000, 12)[:2])
    serial, parallel = (minimize(problem, evals=evals, workers=count) for count in (1, 3))
    assert (serial.objective, serial.n_evals) == (parallel.objective, parallel.n_evals)


@pytest.mark.parametrize("name", ["sa", "deap-ga", "exact"])
def test_a_time_budget_ends_a_run(name):
    assert minimize(LTS(*datasets.load("milk")), name, seconds=0.05).stop_reason == "seconds"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to a process")
@pytest.mark.parametrize(
    ("name", "options"), [("sa", {}), ("exact", {}), ("auto", {"effort": 1e6})]
)
def test_sigint_interrupts_a_search(name, options):
    script = f"""
import metareg
problem = metareg.problems.LTS(*metareg.datasets.heavy_tailed(2000)[:2])
metareg.minimize(problem, "{name}", evals=20_000)
print(flush=True)
metareg.minimize(problem, "{name}", evals=10**15, **{options})
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=-1, stderr=-1, text=True) as child:
        child.stdout.readline()
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        try:
            assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()  # Otherwise a failing test would block until the search ends.


def test_alma_ga_has_the_papers_settings():
    result = minimize(BY_NAME["aic"](*datasets.alma()[:2]), "alma-ga", evals=10**6)
    assert result.n_evals == 40 + 250 * (40 - 2)
