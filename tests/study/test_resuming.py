"""A stored study is resumed if, and only if, its problems and optimizers behave as they did."""

import itertools
import shutil

import numpy as np
import pytest
from helpers import ROOT
from small_studies import build_variance_problem, read_run_lines, run_wood_study

from metareg import compare, datasets
from metareg.problems import SubsetProblem
from metareg.study import load, plan


def build_hill_climber(settings, calls=None):
    def mine(run):
        if calls is not None:
            calls.append(run)
        run.evaluate(run.problem.sample(run.rng, 1))
        while not run.done:
            flips = run.rng.random(run.problem.n_var) < settings["rate"]
            run.evaluate(run.problem.repair(run.best_mask ^ flips, run.rng))

    return mine


def run_study(directory, optimizers, problem=None, **options):
    options = {"evals": 100, "seeds": 2, "progress": False} | options
    return compare(problem or build_variance_problem(), optimizers, out=directory, **options)


def read_study_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.json*")}


@pytest.mark.parametrize("budget", [{}, {"evals": None, "seconds": 0.1}])
def test_a_changed_optimizer_is_refused_until_it_is_replaced(tmp_path, budget):
    settings = {"rate": 0.05}
    optimizers = {"mine": build_hill_climber(settings), "other": build_hill_climber({"rate": 0.1})}
    run_study(tmp_path, optimizers, **budget)
    run_study(tmp_path, optimizers, seeds=3, **budget)
    before, others = (
        read_study_files(tmp_path),
        [line for line in read_run_lines(tmp_path) if b'"other"' in line],
    )
    settings["rate"] = 0.5
    with pytest.raises(
        ValueError, match=r"optimizer='mine'.*different trace\. Pass replace=\['mine'\] to"
    ):
        run_study(tmp_path, optimizers, seeds=4, **budget)
    assert read_study_files(tmp_path) == before
    run_study(tmp_path, optimizers, replace=["mine"], **budget)
    assert (read_run_lines(tmp_path)[:3], len(read_run_lines(tmp_path))) == (others, 5)
    run_study(tmp_path, optimizers, **budget)


def test_only_an_optimizer_of_the_call_can_be_replaced(tmp_path):
    with pytest.raises(ValueError, match="randon"):
        run_study(tmp_path, ["random"], replace="randon")


def test_a_long_run_is_checked_by_a_short_probe(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MAX_REPLAY_SECONDS", 0)
    monkeypatch.setattr(plan, "PROBE_SECONDS", 1e-9)
    calls, settings = [], {"rate": 0.05}
    for seeds in (2, 3):
        run_study(tmp_path, build_hill_climber(settings, calls), evals=300, seeds=seeds)
    assert [run.n_evals for run in calls] == [300, 30, 300, 30, 300]
    settings["rate"] = 0.5
    with pytest.raises(ValueError, match="different trace"):
        run_study(tmp_path, build_hill_climber(settings), evals=300)


def test_changed_objective_error_names_the_problem(tmp_path):
    run_study(tmp_path, ["random"])
    with pytest.raises(ValueError, match="problem 'Variance' with a different objective"):
        run_study(tmp_path, ["sa"], build_variance_problem(power=1.001))


def test_equivalent_objective_resumes_despite_rounding(tmp_path):
    class Variance(SubsetProblem):
        def score(self, mask):
            kept = self.y[~mask][::-1]
            return np.mean(kept**2) - kept.mean() ** 2

    optimizers = ["sa", "tabu", "eda", build_hill_climber({"rate": 0.1})]
    run_study(tmp_path, optimizers)
    assert (
        len(run_study(tmp_path, optimizers, Variance(*datasets.load("wood")), seeds=3).runs) == 12
    )


def test_nondeterministic_optimizer_cannot_resume(tmp_path):
    calls = itertools.count()

    def unseeded(run):
        run.evaluate(run.problem.sample(np.random.default_rng(next(calls)), 50))

    run_study(tmp_path, unseeded)
    with pytest.raises(ValueError, match=r"'unseeded'.* not deterministic"):
        run_study(tmp_path, unseeded, seeds=3)


def test_optimizer_without_replayable_runs_warns(tmp_path):
    run_study(tmp_path, ["random"], {"first": build_variance_problem()})
    with pytest.warns(UserWarning, match="whether optimizer 'random' has changed"):
        run_study(tmp_path, ["random"], {"second": build_variance_problem(2)})


def test_a_built_in_optimizer_of_another_release_is_refused(tmp_path):
    directory = shutil.copytree(ROOT / "tests/reference/study-v1", tmp_path / "study")
    runs = directory / "runs.jsonl"
    runs.write_bytes(runs.read_bytes().replace(b'"evals":[1,2,20,', b'"evals":[1,2,21,'))
    with pytest.raises(ValueError, match=r"optimizer='sa'.* different trace"):
        run_wood_study(["sa"], directory)
    assert load(directory).manifest["version"] == 1
    run_wood_study(["sa"], directory, replace="sa")
    assert load(directory).optimizers == ["sa", "broken"]
