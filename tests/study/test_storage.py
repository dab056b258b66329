"""Storing and resuming."""

import os

import numpy as np
import pytest
from small_studies import OUTCOME_COLUMNS, build_sampler, read_run_lines, run_wood_study

from metareg import InvalidDataError, compare, datasets
from metareg.problems import LTS
from metareg.study import load


def test_resume_executes_only_missing_runs(tmp_path):
    calls = []
    first = run_wood_study([build_sampler(8, calls)], tmp_path)
    run_wood_study([build_sampler(8, calls), "sa"], tmp_path, seeds=3)
    assert (len(calls), len(read_run_lines(tmp_path))) == (3 + 1, 6)  # One stored run is replayed.
    assert len(run_wood_study(["sa"], tmp_path).runs) == 2
    stored, original = (study.record("wood", "mine", 1) for study in (load(tmp_path), first))
    assert np.array_equal(stored.trace["objective"], original.trace["objective"])
    assert np.array_equal(stored.bits, original.bits)


def test_rejected_resume_leaves_files_unchanged(tmp_path):
    optimizers = {"a": build_sampler(8), "b": "sa"}
    run_wood_study(optimizers, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    X, y = datasets.load("wood")
    changes = {
        "evals = 100, not 200": lambda: run_wood_study(optimizers, tmp_path, evals=200),
        "h = 13, not 15": lambda: run_wood_study(optimizers, tmp_path, h=15),
        "optimizer='a'.* different trace": lambda: run_wood_study({"a": "tabu"}, tmp_path),
        "cycle = None, not 5": lambda: run_wood_study({"b": "sa:cycle=5"}, tmp_path),
        "different data": lambda: compare(
            {"wood": LTS(X, y + 1e-9)}, optimizers, 100, out=tmp_path
        ),
    }
    for message, change in changes.items():
        with pytest.raises(ValueError, match=message):
            change()
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_fixed_optimizer_replaces_its_failures(tmp_path):
    assert (
        run_wood_study({"mine": lambda run: 1 / 0}, tmp_path).runs.error.str.contains("Zero").all()
    )
    assert run_wood_study({"mine": build_sampler(8)}, tmp_path).runs.objective.notna().all()
    assert len(read_run_lines(tmp_path)) == 2


def test_failures_run_again_on_request(tmp_path):
    calls = []

    def flaky(run):
        calls.append(run)
        raise OSError

    for retry in (False, False, True):
        run_wood_study([flaky], tmp_path, retry_failed=retry)
    # The second call retries one.
    assert (len(calls), len(read_run_lines(tmp_path))) == (2 + 1 + 2, 2)


def test_run_with_a_partial_last_line_is_repeated(tmp_path):
    expected = run_wood_study(["sa"], tmp_path).runs[OUTCOME_COLUMNS]
    os.truncate(tmp_path / "runs.jsonl", (tmp_path / "runs.jsonl").stat().st_size - 20)
    assert len(load(tmp_path).runs) == 1
    run_wood_study(["sa"], tmp_path)
    assert load(tmp_path).runs[OUTCOME_COLUMNS].equals(expected)


def test_directory_is_locked_while_its_study_runs(tmp_path):
    def second_study(run):
        run_wood_study(["random"], tmp_path)

    errors = run_wood_study([second_study], tmp_path, seeds=1).runs.error
    assert "Another study is running" in errors[0]
    assert load(tmp_path).optimizers == ["second_study"]
    # The lock has been released.
    assert run_wood_study(["random"], tmp_path).runs.objective.notna().all()


def test_corrupt_line_error_names_the_line(tmp_path):
    run_wood_study(["sa"], tmp_path)
    first, second = read_run_lines(tmp_path)
    (tmp_path / "runs.jsonl").write_bytes(first[:-20] + b"\n" + second + b"\n")
    with pytest.raises(InvalidDataError, match=r"Line 1 of .* is corrupt"):
        load(tmp_path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_names_the_file(tmp_path):
    def fill_disk(run):
        (tmp_path / "runs.jsonl").symlink_to("/dev/full")

    with pytest.raises(OSError, match=r"Cannot write .*runs\.jsonl: No space"):
        run_wood_study([fill_disk], tmp_path)


def test_directory_with_foreign_results_is_rejected(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"holds a runs\.csv"):
        run_wood_study(["sa"], tmp_path)
