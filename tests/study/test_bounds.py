"""Proofs and lower bounds in studies: their sources, storage and reporting."""

import json
import math

import pytest
from synthetic_studies import build_synthetic_study

from metareg import compare, datasets, read_study
from metareg.problems import LTS
from metareg.study import Study, load, merge
from metareg.study.output.references import format_lower_bound

STUDY_FILE = """
optimizers = ["random"]
evals = 5
seeds = 1
[problems.p]
dataset = "wood"
problem = "lts"
options = { h = 17 }
"""


def build_bounded_study(best_known, bound, objectives=(4, 5), **overrides):
    study = build_synthetic_study({"p": {"a": objectives}}, best_known, **overrides)
    return Study(study.manifest | {"lower_bounds": {"p": bound}}, study.records["p", "a"])


def sample_with_bound(run):
    run.lower_bound = 1e-6
    run.evaluate(run.problem.sample(run.rng, 10))


def run_study(optimizers, **options):
    problems = {"p": LTS(*datasets.load("wood"), h=17)}  # Not in the shipped collection
    return compare(problems, optimizers, 10, 1, progress=False, **options)


@pytest.mark.parametrize(
    ("best_known", "bound", "reference", "expected_bounds"),
    [
        ({"p": 3}, 3, "proved", {"p": 3}),
        ({"p": 3}, 2.9999999, "best known", {"p": 2.9999999}),
        ({}, 2, "study's best", {"p": 2}),
        ({}, 4, "proved", {"p": 4}),
        ({"p": 4 + 1e-11}, 4 + 1e-11, "proved", {"p": 4}),
        ({"p": 4.000001}, 4.000001, "best known", {}),
        ({"p": 6}, 4.5, "best known", {}),
    ],
)
def test_a_value_is_proved_only_at_a_bound_that_holds(
    best_known, bound, reference, expected_bounds
):
    study = build_bounded_study(best_known, bound)
    assert (study.reference, study.lower_bounds) == ({"p": reference}, expected_bounds)
    assert study.violated_bounds == ({} if expected_bounds else {"p": bound})
    assert ("proved optimum" in study.overview()) == (reference == "proved")
    assert ("below a claimed optimum" in study.overview()) == (not expected_bounds)


def test_a_run_refutes_the_proof_of_another():
    study = build_synthetic_study({"p": {"a": [1, 2]}}, stop_reason=lambda run: "proved")
    assert (study.reference, study.violated_bounds) == ({"p": "study's best"}, {"p": 2})
    assert study.select("p").violated_bounds == {"p": 2}


def test_outputs_give_the_bound_rounded_down(tmp_path):
    study = build_bounded_study({"p": 3}, 1.23456789)
    assert all("1.234567 to 3 on p" in text for text in (study.overview(), study.to_latex()))
    assert "1.234567 to 3 on p" in study.to_latex(table="ert")
    report = run_study(["random"], lower_bounds={"p": 1.23456789e-6}).report(tmp_path / "r.html")
    assert "1.23456789e-06" in report.read_text(encoding="utf-8")
    assert [format_lower_bound(v, 2) for v in (-1.21, 0.3, 0.0)] == ["-1.3", "0.3", "0"]


def test_bounds_are_stored_exported_and_truncated(tmp_path):
    run_study([sample_with_bound, "random"], out=tmp_path)
    lines = (tmp_path / "runs.jsonl").read_text().splitlines()
    assert ["lower_bound" in json.loads(line) for line in lines] == [True, False]
    study = load(tmp_path)
    assert study.runs.lower_bound.tolist() == [1e-6, -math.inf]
    assert study.lower_bounds == study.select(optimizers="random").lower_bounds == {"p": 1e-6}
    index = json.loads(study.to_ioh(tmp_path / "ioh")[0].read_text())
    assert {"lower_bound": "1e-06"} in index["experiment_attributes"]
    assert "lower_bound" in study.truncate(evals=10).runs
    assert "lower_bound" not in study.truncate(evals=9).runs


def test_a_truncated_run_has_no_proof():
    study = build_synthetic_study(
        {"p": {"a": [1]}}, stop_reason=lambda run: "proved", lower_bound=lambda run: 1
    )
    record = study.truncate(evals=50).record("p", "a", 1)
    assert (record.objective, record.stop_reason, record.lower_bound) == (1, "evals", -math.inf)


def test_merging_keeps_the_highest_bound_and_resuming_replaces_it(tmp_path):
    bounds = {"a": {"p": 1e-7}, "b": {"p": 1e-6}, "c": {"p": 1e-8}, "d": {}}
    for name, lower_bounds in bounds.items():
        run_study(["random"], lower_bounds=lower_bounds, out=tmp_path / name)
    merge([tmp_path / name for name in bounds], tmp_path / "merged")
    assert load(tmp_path / "merged").lower_bounds == {"p": 1e-6}
    assert run_study(["random"], out=tmp_path / "merged").lower_bounds == {}


@pytest.mark.parametrize(
    ("keys", "reference", "bound"),
    [("proved = true", "proved", 1e-5), ("lower_bound = 1e-6", "best known", 1e-6)],
)
def test_a_study_file_states_a_proof_or_a_bound(tmp_path, keys, reference, bound):
    (path := tmp_path / "study.toml").write_text(f"{STUDY_FILE}best_known = 1e-5\n{keys}")
    study = compare(**read_study(path), progress=False)
    assert (study.reference, study.lower_bounds) == ({"p": reference}, {"p": bound})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("proved = true", "proved: It requires best_known"),
        ("best_known = 1\nproved = true\nlower_bound = 0", "proved: .* replaces lower_bound"),
        ("best_known = 1\nlower_bound = 2", "lower_bound: 2.0 exceeds best_known"),
        ("lower_bound = nan", "lower_bound: .*finite"),
    ],
)
def test_invalid_bounds_in_a_study_file_are_rejected(tmp_path, keys, message):
    (path := tmp_path / "study.toml").write_text(STUDY_FILE + keys)
    with pytest.raises(ValueError, match=f"problems.p.{message}"):
        read_study(path)


@pytest.mark.parametrize(
    ("bounds", "message"), [({"q": 1}, "Unknown problem"), ({"p": math.nan}, "lower_bounds")]
)
def test_invalid_lower_bounds_are_rejected(bounds, message):
    with pytest.raises(ValueError, match=message):
        run_study(["random"], lower_bounds=bounds)


def test_a_weaker_bound_does_not_replace_a_shipped_proof():
    problems = {"p": LTS(*datasets.load("wood"))}
    study = compare(problems, ["random"], 10, 1, lower_bounds={"p": 0}, progress=False)
    assert study.reference == {"p": "proved"}
