"""A study at a smaller budget, and its measures against options."""

import json

import numpy as np
import pytest
from synthetic_studies import build_synthetic_study

from metareg import compare, datasets
from metareg.problems import LTS


def sample_one_by_one(run):
    while True:
        run.log(value=run.evaluate(run.problem.sample(run.rng, 1)[0]))


def test_truncated_study_equals_one_run_at_that_budget(tmp_path):
    problem = datasets.contaminated(30, 2, seed=0).problem(LTS)
    full = compare(problem, [sample_one_by_one], evals=200, seeds=8, progress=False)
    expected = compare(
        problem, [sample_one_by_one], evals=40, seeds=8, best_known=full.best, progress=False
    )
    study = full.truncate(evals=40)
    columns = ["objective", "gap", "n_evals", "stop_reason"]
    assert study.runs[columns].equals(expected.runs[columns])
    assert study.logs.value.equals(expected.logs.value)
    assert study.ert().ert_evals.equals(expected.ert().ert_evals)
    assert (study.runs.seconds < full.runs.seconds).all()
    assert not study.summary().ended_early.any()
    assert "masking" in full.runs
    assert not {"masking", "swamping", "coefficient_error"} & set(study.runs)
    (runs,), (expected_runs,) = study.records.values(), expected.records.values()
    assert any(run.bits is None for run in runs)
    for run, other in zip(runs, expected_runs, strict=True):
        assert run.bits is None or np.array_equal(run.bits, other.bits)
    assert "40 evaluations" in study.overview()
    assert (
        json.loads(study.to_ioh(tmp_path)[0].read_text())["scenarios"][0]["runs"][0]["evals"] == 40
    )
    assert full.truncate(evals=200).runs.equals(full.runs)


def test_truncation_by_seconds_and_invalid_budgets():
    full = build_synthetic_study({"p": {"a": [3, 2, 1], "b": [None]}})  # Run k improves at k/10 s.
    study = full.truncate(seconds=0.25)
    assert study.runs.gap.tolist() == [2, 1, np.inf, np.inf]
    assert study.runs.stop_reason.tolist() == ["seconds"] * 3 + ["failed"]
    assert study.runs.n_evals.tolist() == pytest.approx([25, 25, 25, 0], abs=1)
    for budget in ({}, {"evals": 101}, {"evals": 0}, {"seconds": -1}):
        with pytest.raises(ValueError, match=r"evals|seconds"):
            full.truncate(**budget)


@pytest.fixture(scope="module")
def grid_study():
    def sample(run, size=1, rounds=1):
        run.evaluate(run.problem.sample(run.rng, size * rounds))

    optimizers = [(sample, {"size": [1, 2, 5], "rounds": [1, 10]}), "random"]
    return compare(LTS(*datasets.load("wood")), optimizers, evals=60, seeds=3, progress=False)


def test_a_line_joins_optimizers_that_differ_only_in_the_option(grid_study):
    figure = grid_study.plot("scaling", by="size", value="n_evals")
    labels = [text.get_text() for text in figure.legends[0].texts]
    lines = dict(zip(labels, (list(k.get_ydata()) for k in figure.axes[0].lines), strict=True))
    assert lines == {
        "sample:rounds=1": [1, 2, 5],
        "sample:rounds=10": [10, 20, 50],
        "random": [60, 60],
    }


def test_heatmap_has_a_cell_for_each_pair_of_options(grid_study):
    figure = grid_study.plot("heatmap", by=("size", "rounds"), value="n_evals")
    assert figure.axes[0].images[0].get_array().tolist() == [[1, 2, 5], [10, 20, 50]]
    figure = grid_study.plot("heatmap", by=("size", "rounds"), value="mean_rank")
    expected = grid_study.summary("optimizer").set_index("optimizer").mean_rank
    assert figure.axes[0].images[0].get_array()[1, 2] == expected["sample:rounds=10:size=5"]
    for kind, by in [("heatmap", "size"), ("heatmap", ("size", "sise")), ("scaling", ("n", "p"))]:
        with pytest.raises(ValueError, match=r"two|sise"):
            grid_study.plot(kind, by=by)
