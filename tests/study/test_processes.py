import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
from small_studies import (
    OUTCOME_COLUMNS,
    build_sampler,
    build_variance_problem,
    read_run_lines,
    run_mixed_study,
    run_wood_study,
    wait_until,
)

from metareg import compare
from metareg.cli import main
from metareg.study import load
from metareg.study.workers import watchdogs

NEEDS_SIGINT = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send SIGINT to a child")


def build_crashing_optimizer():
    def crash(run):
        os._exit(1)

    return crash


def test_serial_parallel_and_resumed_runs_are_identical(tmp_path):
    serial = run_mixed_study().runs[OUTCOME_COLUMNS]
    assert run_mixed_study(jobs=2).runs[OUTCOME_COLUMNS].equals(serial)
    run_mixed_study(seeds=1, out=tmp_path)
    assert run_mixed_study(out=tmp_path).runs[OUTCOME_COLUMNS].equals(serial)
    assert load(tmp_path).runs[OUTCOME_COLUMNS].equals(serial)


def test_worker_crash_fails_only_its_own_run():
    runs = run_wood_study([build_crashing_optimizer(), "sa"], None, jobs=2).runs
    assert runs.error.tolist() == ["The worker process died."] * 2 + [""] * 2


@pytest.mark.integration
def test_timeout_excludes_compilation(monkeypatch):
    def hang(run):
        sum(itertools.repeat(0))  # This never releases the GIL.

    def hold_compiler_lock(run):
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            time.sleep(2.5)
        run.evaluate(run.problem.sample(run.rng, 1))

    monkeypatch.setattr(watchdogs, "GRACE_SECONDS", 2)
    optimizers = {"hangs": hang, "compiles": hold_compiler_lock}
    runs = compare(
        build_variance_problem(), optimizers, seeds=1, seconds=0.1, jobs=2, progress=False
    ).runs
    assert re.fullmatch(r"The optimizer hung.* 2\.2 s .* in hang", runs.error[0])
    assert runs.error[1] == ""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_all_cores_respects_cpu_affinity():
    cores, calls = os.sched_getaffinity(0), []
    os.sched_setaffinity(0, {min(cores)})
    try:
        compare(
            build_variance_problem(), build_sampler(1, calls), 1, seeds=2, jobs=-1, progress=False
        )
    finally:
        os.sched_setaffinity(0, cores)
    assert len(calls) == 2  # One core needs no worker.


@pytest.mark.integration
@pytest.mark.parametrize(
    ("jobs", "stop"),
    [(1, "kill"), (2, "kill"), pytest.param(2, "interrupt", marks=NEEDS_SIGINT)],
)
def test_a_stopped_command_resumes(tmp_path, jobs, stop):
    line = ["compare", "hbk", "--optimizers", "deap-ga", "--quiet", "--evals", "5000"]
    line += ["--seeds", "24", "--out", str(tmp_path)]
    command = [sys.executable, "-m", "metareg", *line, f"--jobs={jobs}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        wait_until(lambda: len(read_run_lines(tmp_path)) >= 2)
        child.kill() if stop == "kill" else child.send_signal(signal.SIGINT)
        errors = child.communicate(timeout=60)[1]  # Also waits for the workers.
    assert "Traceback" not in errors
    finished = read_run_lines(tmp_path)
    assert len(finished) < 24
    assert main(line) == 0
    assert read_run_lines(tmp_path)[: len(finished)] == finished
    assert sorted(json.loads(entry)["seed"] for entry in read_run_lines(tmp_path)) == list(
        range(24)
    )
