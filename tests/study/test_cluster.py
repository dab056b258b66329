import os
import signal
import time

import pytest
from sklearn.linear_model import HuberRegressor
from small_studies import (
    OUTCOME_COLUMNS,
    build_sampler,
    build_variance_problem,
    read_run_lines,
    run_mixed_study,
    wait_until,
)

from metareg import compare, compare_methods, datasets
from metareg.problems import LTS
from metareg.study import load
from metareg.study.workers import watchdogs


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as running,
        distributed.Client(running) as client,
    ):
        yield client


def test_dask_gives_the_same_runs_though_a_worker_is_killed(cluster, tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    worker_pid = next(iter(cluster.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            run_mixed_study, scheduler=cluster.scheduler.address, out=tmp_path, seeds=6
        )
        wait_until(lambda: len(read_run_lines(tmp_path)) >= 5)
        os.kill(worker_pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        assert len(read_run_lines(tmp_path)) < 90
        runs = running.result().runs
    assert runs[OUTCOME_COLUMNS].equals(run_mixed_study(seeds=6).runs[OUTCOME_COLUMNS])


def test_dask_handles_timeouts_and_checks_worker_versions(cluster, tmp_path, monkeypatch):
    def patch_environment(**versions):
        from metareg.study.storage.manifest import get_environment

        get_environment().update(versions)

    def run_study(optimizers):
        settings = {"seconds": 0.05, "out": tmp_path, "scheduler": cluster, "progress": False}
        return compare(build_variance_problem(), optimizers, seeds=1, **settings)

    monkeypatch.setattr(watchdogs, "GRACE_SECONDS", 2)
    cluster.run(patch_environment, system="OtherOS")
    errors = run_study({"hangs": lambda run: time.sleep(600), "mine": build_sampler(4)}).runs.error
    assert (errors[0][:18], errors[1]) == ("The optimizer hung", "")
    assert load(tmp_path).manifest["environments"][1]["system"] == "OtherOS"
    cluster.run(patch_environment, python="3.2.1")
    with pytest.raises(ValueError, match=r"A Dask worker has Python 3\.2 and"):
        run_study(["random"])
    assert len(read_run_lines(tmp_path)) == 2


def test_dask_sends_the_data_to_each_worker_once(cluster, tmp_path):
    log = tmp_path / "arrivals"

    class TracedLTS(LTS):
        def __setstate__(self, state):
            with open(log, "a") as file:
                print(os.getpid(), file=file)
            vars(self).update(state)

    compare(TracedLTS(*datasets.load("wood")), ["sa"], 100, 20, scheduler=cluster, progress=False)
    receiver_pids = log.read_text().split()
    assert len(receiver_pids) == len(set(receiver_pids)) <= sum(cluster.nthreads().values())


@pytest.mark.integration
def test_method_study_with_a_local_class_is_the_same_on_dask_and_on_processes(cluster):
    class ShrunkenLTS(LTS):  # Pickled by value, as a class in a notebook is.
        def coefficients(self, mask):
            return 0.9 * super().coefficients(mask)

    def run_study(**settings):
        methods = {"mine": (ShrunkenLTS, {"reweight": False}), "huber": HuberRegressor()}
        data = {"simulated": lambda seed: datasets.contaminated(30, 2, seed=seed), "real": "heart"}
        runs = compare_methods(data, methods, 3, progress=False, **settings).runs
        return runs.drop(columns="seconds")

    expected = run_study()
    assert expected.error.tolist() == [""] * 12
    assert run_study(scheduler=cluster).equals(expected)
    assert run_study(jobs=2).equals(expected)
