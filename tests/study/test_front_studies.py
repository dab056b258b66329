"""Studies of problems with several objectives: measures, references, storage and output."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from front_studies import (
    build_sums,
    compute_hypervolume,
    compute_igd_plus,
    enumerate_front,
    fail,
    filter_dominated,
    run_front_study,
    sample_masks,
)
from helpers import ROOT
from small_studies import build_variance_problem, read_run_lines

from metareg import read_study, tune
from metareg.study import load, merge
from metareg.study.storage import formats

OPTIMIZERS = {"many": sample_masks, "few": (sample_masks, {"count": 5})}
THREE_OBJECTIVES = ("a", "b", "c")


def assert_same_runs(one, other):
    pd.testing.assert_frame_equal(*(s.runs.drop(columns="seconds") for s in (one, other)))


@pytest.fixture(scope="module")
def study():
    problems = {"two": build_sums(), "three": build_sums(THREE_OBJECTIVES)}
    return run_front_study(OPTIMIZERS | {"broken": fail}, problems, seeds=6)


@pytest.mark.parametrize("objectives", [("a", "b"), THREE_OBJECTIVES])
def test_indicators_match_the_scored_points_at_every_budget(objectives):
    scored = []

    def record_points(run):
        scored.append(run.evaluate(run.problem.sample(run.rng, 40)))

    problem = build_sums(objectives)
    study = run_front_study([record_points], {"sums": problem}, evals=40, seeds=2)
    front = filter_dominated(np.vstack(scored))
    np.testing.assert_equal(study.fronts["sums"].values, front)
    assert study.best["sums"] == pytest.approx(compute_hypervolume(front, front))
    for row in study.indicators(count=6).itertuples():
        points = filter_dominated(scored[row.seed][: row.evals])
        expected = compute_hypervolume(points, front), compute_igd_plus(points, front)
        cut = study.truncate(row.evals).runs.iloc[row.seed]
        assert (row.hypervolume, row.igd_plus) == pytest.approx(expected)
        assert (cut.hypervolume, cut.igd_plus) == pytest.approx(expected)
        trace = study.record("sums", "record_points", row.seed).trace
        assert trace["objective"][trace["evals"] <= row.evals][-1] == pytest.approx(cut.gap)
    values, masks = study.record("sums", "record_points", 0).front
    np.testing.assert_equal(problem.objective(masks), values)


def test_tables_rank_by_hypervolume_and_failures_come_last(study):
    assert "objective" not in study.runs
    summary = study.summary().query("problem == 'two'")
    assert summary.optimizer.tolist() == ["many", "few", "broken"]
    runs = study.runs.query("problem == 'two' and optimizer == 'many'")
    assert summary.best.iloc[0] == runs.hypervolume.max()
    assert summary.hypervolume.iloc[0] == summary["median"].iloc[0] == runs.hypervolume.median()
    assert summary.igd_plus.iloc[[0, 2]].tolist() == [runs.igd_plus.median(), np.inf]
    assert study.tests("many").verdict.eq("better").all()
    assert rf"\textbf{{{runs.hypervolume.median():#.4g}}}" in study.to_latex()
    assert rf"\textbf{{{runs.igd_plus.median():#.4g}}}" in study.to_latex(table="igd_plus")
    assert "failed" in study.to_latex()
    assert "IGD+" in study.overview(with_plot=True)


def test_selection_keeps_the_joint_front(study):
    expected = study.runs.query("optimizer == 'few'").hypervolume.tolist()
    assert study.select(optimizers="few").runs.hypervolume.tolist() == expected


def test_added_runs_and_shards_give_the_measures_of_one_study(tmp_path):
    whole = run_front_study(OPTIMIZERS)
    partial = run_front_study(OPTIMIZERS, seeds=1, out=tmp_path / "resumed")
    assert partial.runs.gap[0] < whole.runs.gap[0]
    assert_same_runs(run_front_study(OPTIMIZERS, out=tmp_path / "resumed"), whole)
    for k in (1, 2):
        run_front_study(OPTIMIZERS, shard=(k, 2), out=tmp_path / str(k))
    directories = [tmp_path / name for name in ("1", "2", "resumed")]
    assert_same_runs(merge(directories, tmp_path / "merged"), whole)
    assert_same_runs(load(tmp_path / "merged"), whole)


@pytest.mark.integration
def test_workers_give_the_same_runs():
    expected = run_front_study()
    assert_same_runs(run_front_study(jobs=2), expected)
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        assert_same_runs(run_front_study(scheduler=client), expected)


def test_timed_study_resumes_by_its_probes(tmp_path):
    for seeds in (1, 2):
        study = run_front_study(evals=None, seconds=0.02, seeds=seeds, out=tmp_path)
    assert study.record("sums", "random", 0).probe.trace["objectives"].shape[1] == 2
    assert study.truncate(seconds=0).runs.hypervolume.tolist() == [0, 0]


def test_resuming_notices_a_change_in_a_later_objective(tmp_path):
    run_front_study(out=tmp_path)
    with pytest.raises(ValueError, match="a different objective"):
        run_front_study(problems={"sums": build_sums(factors=[1, 1.001])}, out=tmp_path)
    with pytest.raises(ValueError, match=r"objectives = \['cost', 'weight'\]"):
        run_front_study(problems={"sums": build_sums(("cost", "time"))}, out=tmp_path)


def test_resuming_notices_an_optimizer_with_the_same_first_objective(tmp_path):
    def build_optimizer(last_index):
        def search(run):
            order = run.problem.X.argsort(axis=0)
            run.evaluate([np.isin(range(12), order[6:, k]) for k in (0, last_index)])

        return {"search": search}

    run_front_study(build_optimizer(0), out=tmp_path)
    with pytest.raises(ValueError, match="gave a different trace"):
        run_front_study(build_optimizer(1), out=tmp_path)


def test_mixed_objective_counts_are_refused_before_anything_is_written(tmp_path):
    single = {"single": build_variance_problem()}
    with pytest.raises(ValueError, match="cannot hold both 'sums'"):
        run_front_study(problems=single | {"sums": build_sums()})
    run_front_study(out=tmp_path / "several")
    run_front_study(problems=single, out=tmp_path / "one")
    with pytest.raises(ValueError, match="cannot hold both"):
        run_front_study(problems=single, out=tmp_path / "several", replace="random")
    with pytest.raises(ValueError, match="cannot hold both"):
        load([tmp_path / "one", tmp_path / "several"])
    assert len(load(tmp_path / "several").runs) == 3


def test_proof_requires_a_complete_front():
    def claim_proof(run):
        sample_masks(run, 3)
        run.proved = True

    study = run_front_study(["exact", sample_masks], evals=2000, seeds=1)
    np.testing.assert_equal(study.fronts["sums"].values, enumerate_front(build_sums()))
    assert (study.reference, study.runs.igd_plus[0]) == ({"sums": "proved"}, 0)
    study = run_front_study([claim_proof, sample_masks])
    assert study.reference == {"sums": "study's best"}
    assert "claimed to be complete" in study.overview()


def test_reference_fronts_are_stored_joined_and_checked(tmp_path):
    front = enumerate_front(build_sums())
    frame = pd.DataFrame({"weight": front[:, 1], "cost": front[:, 0]})
    run_front_study(reference_fronts={"sums": frame}, proved_fronts="sums", out=tmp_path / "a")
    study = run_front_study(out=tmp_path / "a")
    points = study.record("sums", "random", 0).front.values
    assert study.runs.hypervolume[0] == pytest.approx(compute_hypervolume(points, front))
    assert study.reference == {"sums": "proved"}
    study = run_front_study(reference_fronts={"sums": front[:1]}, out=tmp_path / "b")
    assert study.reference == {"sums": "best known"}
    assert "improved the reference front" in study.overview()
    for order in ("ab", "ba"):
        merged = load([tmp_path / name for name in order])
        np.testing.assert_equal(merged.fronts["sums"].values, front)
        assert merged.reference == {"sums": "proved"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference_fronts": {"sums": [1, 2]}}, "rows of 2 finite numbers: cost, weight"),
        ({"reference_fronts": {"sums": [[1, np.nan]]}}, "rows of 2 finite numbers"),
        ({"reference_fronts": {"sums": [[1, 2], [3]]}}, "rows of 2 finite numbers"),
        ({"reference_fronts": {"sum": [[1, 2]]}}, "'sum'"),
        ({"proved_fronts": "sums"}, "not in reference_fronts"),
        ({"best_known": {"sums": 1}}, "takes reference_fronts, not best_known"),
    ],
)
def test_invalid_references_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        run_front_study(**options)


def test_study_file_gives_a_reference_front(tmp_path):
    (path := tmp_path / "study.toml").write_text(
        'optimizers = ["random"]\n[problems.wood]\ndataset = "wood"\nproblem = "pareto-lts"\n'
        'options = { objectives = "rss+psi" }\nreference_front = [[1, 2], [2, 1]]\nproved = true'
    )
    arguments = read_study(path)
    assert arguments["reference_fronts"] == {"wood": [[1, 2], [2, 1]]}
    assert (arguments["proved_fronts"], arguments["lower_bounds"]) == (["wood"], {})


def test_tuning_scores_all_objectives():
    def search(run, last_index=0):
        order = run.problem.X.argsort(axis=0)
        run.evaluate([np.isin(range(12), order[6:, k]) for k in (0, last_index)])

    problems = {"a": build_sums(), "b": build_sums(seed=1)}
    tuned = tune(search, {"last_index": [0, 1]}, problems, trials=6, seeds=2, progress=False)
    assert (tuned.options, tuned.gap) == ({"last_index": 1}, 0)
    assert tuned.trials.gap[0] == pytest.approx(1 - 0.11 / 0.21)
    assert tuned.best == pytest.approx({"a": 0.21, "b": 0.21})


def test_ioh_export_holds_the_hypervolume_gap(study, tmp_path):
    index = json.loads(study.to_ioh(tmp_path)[0].read_text())
    gaps = [run["best"]["y"] for run in index["scenarios"][0]["runs"]]
    assert gaps == pytest.approx(1 - study.runs.hypervolume[:6] / study.best["two"])
    assert "hypervolume" in index["experiment_attributes"][0]["raw_y_is"]


def test_plots_have_a_panel_for_each_pair_of_objectives(study):
    for kind in ("attainment", "front"):
        panels = study.plot(kind).axes
        labels = [(axes.get_xlabel(), axes.get_ylabel()) for axes in panels]
        assert labels == [("cost", "weight"), ("a", "b"), ("a", "c"), ("b", "c")]
    np.testing.assert_equal(panels[0].lines[0].get_xydata(), study.fronts["two"].values)
    curve = study.plot(value="hypervolume").axes[0].lines[0].get_ydata()
    assert curve[-1] == pytest.approx(study.summary().hypervolume[0])
    assert study.plot("scaling", value="igd_plus").axes[0].get_ylabel() == "median IGD+"
    with pytest.raises(ValueError, match="'objective'"):
        study.plot("scaling", value="objective")
    with pytest.raises(ValueError, match="several objectives"):
        run_front_study(problems={"single": build_variance_problem()}).plot("front")


@pytest.mark.parametrize("kind", ["front", "attainment"])
def test_plots_name_the_optimizers_beyond_their_axes(kind):
    (axes,) = run_front_study(reference_fronts={"sums": [[0, 1], [1, 0]]}).plot(kind).axes
    assert axes.get_xlim()[1] < 3
    assert [text.get_text() for text in axes.texts] == ["Points beyond the axes: random"]


@pytest.mark.integration
@pytest.mark.parametrize("optimizers", [[fail], [fail, "sa", sample_masks]])
def test_report_covers_failures_and_refusals(optimizers, tmp_path):
    text = run_front_study(optimizers).report(tmp_path / "report.html").read_text()
    assert "Attainment surfaces" in text
    assert ("sa refused sums" in text) == ("sa" in optimizers)


def test_format_3_round_trips_and_resumes(tmp_path):
    directory = shutil.copytree(ROOT / "tests/reference/study-v3", tmp_path / "study")
    study = load(directory)
    for entry in map(json.loads, read_run_lines(directory)):
        record = study.record(entry["problem"], entry["optimizer"], entry["seed"])
        assert entry.items() <= json.loads(formats.encode_run(record)).items()
    values, masks = study.record("sums", "sample_masks", 0).front
    np.testing.assert_equal(build_sums().objective(masks), values)
    assert run_front_study(evals=20, out=directory).reference == {"sums": "proved"}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("runs.jsonl", '"front"', '"fron"', "Line 1 .* front: this key is missing"),
        ("runs.jsonl", '"masks":["', '"masks":["00', "front.masks: each entry should have length"),
        ("runs.jsonl", '"masks":["', '"masks":["z', r"front\.masks\.0: "),
        ("runs.jsonl", '"values":[[', '"values":[[1,', "front.values: each entry"),
        ("runs.jsonl", '"objectives":[[', '"objectives":[[1,', "trace.objectives: each entry"),
        ("study.json", '"values": [', '"values": [[1],', r"reference_fronts\.sums\.values"),
    ],
)
def test_format_3_errors_name_the_key(tmp_path, name, old, new, message):
    path = shutil.copytree(ROOT / "tests/reference/study-v3", tmp_path / "study") / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        load(path.parent)
