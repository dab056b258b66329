"""Every format of a stored study opens, and a format error names its location."""

import json
import shutil

import numpy as np
import pytest
from helpers import ROOT
from small_studies import read_run_lines, run_wood_study

from metareg import datasets
from metareg.problems import LTS
from metareg.study import compare, load
from metareg.study.storage import formats


def copy_reference_study(version, tmp_path):
    return shutil.copytree(ROOT / f"tests/reference/study-v{version}", tmp_path / "study")


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_format_1_loads_read_only_and_migrates_on_resume(tmp_path):
    directory = copy_reference_study(1, tmp_path)
    before, entries = {p: p.read_bytes() for p in directory.iterdir()}, read_run_lines(directory)
    study = load(directory)
    assert {path: path.read_bytes() for path in directory.iterdir()} == before
    assert study.runs.stop_reason.tolist() == ["evals", "evals", "failed", "failed"]
    for record in study.records["wood", "sa"]:
        mask = np.isin(np.arange(20), record.bits)
        assert LTS(*datasets.load("wood")).objective(mask) == pytest.approx(record.objective)
    run_wood_study(["random"], directory, seeds=1)
    assert (load(directory).manifest["version"], len(read_run_lines(directory))) == (3, 5)
    for old, new in zip(entries, read_run_lines(directory), strict=False):
        assert json.loads(old).items() <= json.loads(new).items()
    replace_in_file(directory / "study.json", '"version": 3', '"version": 1')  # As if killed midway
    assert len(load(directory).runs) == 5


@pytest.mark.parametrize(("size", "swamping"), [("h", np.nan), ("max_outliers", 0.25)])
def test_format_1_swamping_migrates_by_problem_type(tmp_path, size, swamping):
    directory = copy_reference_study(1, tmp_path)
    replace_in_file(directory / "runs.jsonl", '"swamping":null', '"swamping":0.25')
    replace_in_file(directory / "study.json", '"h"', f'"{size}"')
    record = load(directory).record("wood", "sa", 0)
    np.testing.assert_equal([record.good_set_aside, record.swamping], [0.25, swamping])
    assert load(directory).runs["good_set_aside" if size == "h" else "swamping"][0] == 0.25


def test_format_2_round_trips_every_key():
    directory = ROOT / "tests/reference/study-v2"
    study = load(directory)
    for line in read_run_lines(directory):
        entry = json.loads(line)
        record = study.record(entry["problem"], entry["optimizer"], entry["seed"])
        assert entry.items() <= json.loads(formats.encode_run(record)).items()
    assert study.record("wood", "picky", 0).refused
    assert study.record("wood", "sa", 0).probe.evals == 100
    assert (study.logs.best[0], study.logs.phase[0], study.logs.batch[1]) == (np.inf, "start", 3)
    with pytest.warns(UserWarning, match="from shard 2 of 2"):
        load([directory])


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("study.json", '"budget"', '"budge"', r"study\.json: budget: this key is missing"),
        ("study.json", '"shape"', '"size"', r"study\.json: problems\.wood\.shape: this key"),
        ("study.json", '"budget":', '"budget"', r"study\.json: .* line 4"),
        ("study.json", '"version": ', '"version": 9', "not version 9"),
        ("study.json", '"sa": {', '"as": {', r"Line 1 of .*runs\.jsonl.* optimizer: .* 'sa'"),
        ("runs.jsonl", '"seed":1', '"seed":"1"', r"Line 3 of .*runs\.jsonl.* seed: .* integer"),
        ("runs.jsonl", '"bits":[]', '"bit":[]', r"Line 2 of .* bits: this key is missing"),
        ("runs.jsonl", '"evals":[]', '"evals":[1]', r"Line 2 of .* trace: its lists differ"),
    ],
)
def test_format_errors_name_file_and_key(tmp_path, version, name, old, new, message):
    directory = copy_reference_study(version, tmp_path)
    replace_in_file(directory / name, old, new)
    with pytest.raises(ValueError, match=message):
        load(directory)


def test_format_2_migrates_on_resume_without_loss(tmp_path):
    directory = copy_reference_study(2, tmp_path)
    entries = read_run_lines(directory)
    problems, budget = {"new": LTS(*datasets.load("wood"))}, load(directory).manifest["budget"]
    compare(problems, "random", seeds=1, out=directory, progress=False, **budget)
    assert load(directory).manifest["version"] == 3
    for old, new in zip(entries, read_run_lines(directory)[:-1], strict=True):
        assert json.loads(old).items() <= json.loads(new).items()
