"""The shipped suite is frozen and correct, and its stored runs join a study fairly."""

import hashlib
import json
import math

import numpy as np
import pytest

import metareg
from metareg import compare, load_suite
from metareg.cli import main
from metareg.problems import BY_NAME, LTS
from metareg.study import load, merge
from metareg.study.running import build_plan
from metareg.study.storage.manifest import build_manifest, describe_difference
from metareg.study.suites.baselines import read_baselines
from metareg.study.suites.suite import list_suites, read_suite_index, read_suite_table

#: Never update these. Other data or settings need a suite of another name.
FROZEN_HASHES = {
    "suite-1": "daa7ea261ec24c74a49e2a6e0cdc3fd0028df8bb6f7561b5a5232b9834892308",
    "suite-1-pareto": "f83adc024e45a7cb1685878e44c48118f35865a49402a2bd06dca7eee1f836b5",
    "suite-2": "0627c48d04008a4b1f861cefd8133a9988472d4c0159cac7d0616a869f7b8b1d",
}
PAIR = "suite-1:instance=lts-wood|bic-starsCYG"


def sample_twice(run):
    run.evaluate(run.problem.sample(run.rng, 2))


@pytest.fixture(scope="module")
def suite():
    return load_suite("suite-1")


@pytest.fixture(scope="module")
def baselines(suite):
    return read_baselines(list_suites()["suite-1"], set(suite))


@pytest.fixture(scope="module")
def study():
    return compare(PAIR, {"mine": sample_twice}, progress=False)


@pytest.mark.parametrize("name", FROZEN_HASHES)
def test_data_and_settings_are_frozen(name):
    index, hasher = read_suite_index(name), hashlib.sha256()
    for key, entry in index["instances"].items():
        table = read_suite_table(name, entry["data"])
        definition = [key, entry["problem"], entry["options"], table.shape, index["evals"]]
        hasher.update(json.dumps(definition).encode() + table.astype("<f8").tobytes())
    assert hasher.hexdigest() == FROZEN_HASHES[name]


def test_every_setting_is_stated(suite):
    entries = {
        k: v for name in FROZEN_HASHES for k, v in read_suite_index(name)["instances"].items()
    }
    assert {entry["problem"] for entry in entries.values()} >= BY_NAME.keys()
    for name, problem in {**suite, **load_suite("suite-1-pareto"), **load_suite("suite-2")}.items():
        unstated = problem.settings().keys() - entries[name]["options"].keys()
        unstated -= set() if problem.fixed_size or problem.n_obj == 1 else {"max_outliers"}  # n − h
        assert unstated <= ({"fit_intercept"} if name.startswith("mcd") else {"criterion"})


def test_best_masks_are_feasible_and_score_their_values(suite):
    for name, problem in suite.items():
        mask = suite.get_best_mask(name)
        assert (problem.repair(mask[None], np.random.default_rng(0)) == mask).all()
        assert problem.objective(mask) == pytest.approx(suite.best_known[name], rel=1e-9)
        assert suite.lower_bounds[name] <= suite.best_known[name]
        if type(problem) is LTS and not problem.ridge:
            design = np.c_[np.ones(problem.h), problem.X[~mask]]
            rss = np.linalg.lstsq(design, problem.y[~mask])[1][0]
            assert rss == pytest.approx(suite.best_known[name], rel=1e-8)


def test_stored_runs_match_the_instances(suite, baselines):
    manifest, records = baselines
    current = build_manifest(build_plan(suite, "random", suite.evals, None), {}, {})
    assert manifest["budget"] == current["budget"]
    for name in suite:
        assert not describe_difference(manifest["problems"][name], current["problems"][name])
    assert len({run.key for run in records}) == len(suite) * len(manifest["optimizers"]) * 10
    for run in records:
        assert math.isnan(run.seconds) and np.isnan(run.trace["seconds"]).all()
        if run.failed:
            assert run.refused
            continue
        best = suite.best_known[run.problem]
        assert run.objective >= best - 1e-9 * abs(best)
        if run.seed == 0:
            mask = np.zeros(suite[run.problem].n_var, dtype=bool)
            mask[run.bits] = True
            assert suite[run.problem].objective(mask) == pytest.approx(run.objective, rel=1e-7)


def test_only_the_new_optimizer_runs(study, suite):
    stored = study.runs[study.runs.stored]
    assert set(study.runs.optimizer[~study.runs.stored]) == {"mine"}
    assert {"auto", "sa", "sa:init=screened", "random"} <= set(stored.optimizer)
    assert study.reference == {"lts-wood": "proved", "bic-starsCYG": "proved"}
    assert study.friedman().ranks.index[-1] == "mine"
    assert set(study.runs.grade) == set(suite.instances.grade[study.problems])
    assert "are stored in suite-1" in " ".join(study.overview().split())


def test_stored_times_are_never_compared(study):
    assert study.runs.seconds.isna().equals(study.runs.stored)
    assert study.ert().query("optimizer != 'mine'").ert_seconds.isna().all()
    for call in (
        lambda: study.plot(by="seconds"),
        lambda: study.ecdf(by="seconds"),
        lambda: study.truncate(seconds=1),
    ):
        with pytest.raises(ValueError, match="have no times"):
            call()
    assert "nan" not in study.select("lts-wood").overview()
    assert list(study.select(optimizers="mine").ecdf(by="seconds")) == ["mine"]
    assert study.truncate(evals=100).runs.n_evals.max() == 100


@pytest.mark.parametrize("budget", [{"evals": 500}, {"evals": 20_000}, {"seconds": 1}])
def test_another_budget_needs_baselines_false(budget):
    with pytest.raises(ValueError, match="suite-1:baselines=False"):
        compare(PAIR, sample_twice, **budget)
    study = compare(f"{PAIR}:baselines=False", sample_twice, seeds=1, progress=False, **budget)
    assert study.optimizers == ["sample_twice"] and set(study.reference.values()) == {"proved"}


def test_baseline_label_and_other_seeds_stay_apart():
    study = compare(PAIR, {"sa": sample_twice}, seeds=[3, 77], progress=False)
    assert [run.n_evals for run in study.records["lts-wood", "sa"]] == [2, 2]
    assert [run.n_evals for run in study.records["lts-wood", "sa (stored)"]] == [10_000] * 10
    assert "numbers of runs differ" in " ".join(study.overview().split())


def test_shards_merge_and_resume(study, tmp_path):
    for k in 1, 2:
        options = {"shard": (k, 2), "out": tmp_path / str(k), "progress": False}
        assert len(compare(PAIR, {"mine": sample_twice}, **options).runs) == 10
    out = tmp_path / "whole"
    merged = merge([tmp_path / "1", tmp_path / "2"], out)
    resumed = compare(PAIR, {"mine": sample_twice}, out=out, progress=False)
    assert len((out / "runs.jsonl").read_text().splitlines()) == 20
    for other in merged, resumed:
        assert other.runs.drop(columns="seconds").equals(study.runs.drop(columns="seconds"))


def test_stored_runs_skip_another_problem_of_the_same_name(tmp_path):
    compare("suite-1:instance=lts-wood", sample_twice, seeds=1, out=tmp_path, progress=False)
    other = {"lts-hbk": LTS(*metareg.datasets.load("hbk"), h=60)}
    compare(other, "screened", seeds=1, out=tmp_path, progress=False)
    assert set(load(tmp_path).runs.query("stored").problem) == {"lts-wood"}


def test_study_of_an_unknown_suite_opens_with_a_warning(tmp_path):
    compare(PAIR, sample_twice, seeds=1, out=tmp_path, progress=False)
    path = tmp_path / "study.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"suite": "suite-99"}))
    with pytest.warns(UserWarning, match="no suite 'suite-99'"):
        assert len(load(tmp_path).runs) == 2


def test_selection(suite):
    expected = suite.instances.query("grade in ['hard', 'open'] and problem_type == 'lts'").index
    assert list(load_suite("suite-1:grade=hard|open", problem_type="lts")) == list(expected)
    for name, message in {
        "suite-0": "Unknown suite",
        "suite-1:grad=easy": "Did you mean 'grade'",
        "suite-1:grade=simple": "Unknown grade",
        "suite-1:grade=open:proved=True": "No instance",
    }.items():
        with pytest.raises(ValueError, match=message):
            load_suite(name)


@pytest.mark.integration
def test_command_compares_a_plugin_with_the_stored_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "import metareg\n"
        "metareg.register('suite-test')(lambda run: run.evaluate(run.problem.sample(run.rng, 9)))\n"
        "metareg.register('suite-test-error')(lambda run: 1 / 0)\n"
    )
    command = ["compare", PAIR, "--plugin", "mine.py", "--optimizers"]
    assert not main([*command, "suite-test", "--out", "out"])
    assert "sa:init=screened" in capsys.readouterr().out
    report = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Convergence by evaluations" in report and "Convergence by seconds" not in report
    assert not main(["report", "out", "--latex", "table.tex", "--control", "suite-test"])
    assert "random" in (tmp_path / "table.tex").read_text(encoding="utf-8")
    assert main([*command, "suite-test-error"])
    assert "Every run failed" in capsys.readouterr().err
