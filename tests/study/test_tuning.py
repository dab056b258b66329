"""Tuning finds good options, repeatably, by gaps that compare between trials."""

import random
import sys

import numpy as np
import pytest

from metareg import compare, minimize, tune
from metareg.problems import SubsetProblem


def build_row_index_problem(offset=10.0):
    """Build a problem that excludes one row. Its objective is `offset` + that row's index."""

    class RowIndex(SubsetProblem):
        def score(self, mask):
            return offset + mask.argmax()

    return RowIndex(np.arange(100), np.zeros(100), h=99)


def build_row_selector():
    def select_row(run, at=0.9, miss=0, noise=0, gap=None):
        if miss < 0:
            raise ValueError("miss is negative")
        row = round(100 * abs(at - 0.3)) + miss + run.rng.integers(noise + 1)
        run.evaluate(np.arange(100) == row)

    return select_row


def run_tuning(space, optimizer=None, problems=None, trials=12, **options):
    return tune(
        optimizer or build_row_selector(),
        space,
        problems or build_row_index_problem(),
        5,
        trials,
        progress=False,
        **options,
    )


def test_all_trials_are_scored_against_one_reference():
    problems = {"positive": build_row_index_problem(), "negative": build_row_index_problem(-200.0)}
    tuned = run_tuning({"at": (0.0, 1.0)}, problems=problems, trials=30)
    rows = (100 * abs(tuned.trials["at"] - 0.3)).round()
    low = rows.min()
    assert tuned.best == {"positive": 10 + low, "negative": low - 200}
    expected = np.sqrt((1 + (rows - low) / (10 + low)) * (1 + (rows - low) / (200 - low))) - 1
    assert tuned.trials.gap.tolist() == pytest.approx(expected.tolist())
    assert tuned.trials["at"][0] == 0.9
    assert tuned.options["at"] == pytest.approx(0.3, abs=0.03)
    assert rows[15:].median() < rows[:10].median()


def test_a_best_known_value_is_the_reference():
    tuned = run_tuning({"miss": (0, 3)}, trials=2, best_known={"RowIndex": 10})
    assert (tuned.options, tuned.gap) == ({"miss": 0}, pytest.approx(6))


def test_tuning_is_deterministic_and_its_result_runs_on_workers(capfd):
    space = {"at": (0.01, 0.8, "log"), "miss": (0, 5), "gap": [None, np.mean]}
    noisy, state = (build_row_selector(), {"noise": 9}), (random.getstate(), np.random.get_state())
    tuned = run_tuning(space, noisy)
    np.testing.assert_equal((random.getstate(), np.random.get_state()), state)
    assert capfd.readouterr() == ("", "")
    assert run_tuning(space, noisy, jobs=2).trials.equals(tuned.trials)
    assert not run_tuning(space, noisy, seed=1).trials.equals(tuned.trials)
    assert tuned.optimizer.options == {"noise": 9} | tuned.options
    assert set(tuned.trials.option_gap) == {None, np.mean}
    runs = compare(build_row_index_problem(), [tuned.optimizer], 5, 1, jobs=2, progress=False).runs
    assert runs.optimizer.tolist() == ["select_row-tuned"]
    assert (
        runs.objective[0] == minimize(build_row_index_problem(), tuned.optimizer, 5).objective < 70
    )


def test_failed_trial_has_infinite_gap():
    tuned = run_tuning({"miss": [-1, 2, 4]})
    failed = tuned.trials[tuned.trials.miss < 0]
    assert (tuned.options, set(failed.gap), set(failed.failed)) == ({"miss": 2}, {np.inf}, {3})


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "space must be a non-empty dict"),
        ({"mis": (0, 1)}, "Did you mean 'miss'"),
        ({"at": 0.5}, r"space\['at'\] must be"),
        ({"at": []}, r"space\['at'\] must be"),
        ({"at": (1, 0)}, "high end of 'at'"),
        ({"at": (0, 1, "log")}, "above 0"),
        ({"miss": (-5, -1)}, "Every trial .* miss is negative"),
    ],
)
def test_invalid_space_raises(space, message):
    with pytest.raises(ValueError, match=message):
        run_tuning(space)


def test_without_optuna_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ImportError, match=r"\[tune\] extra"):
        run_tuning({"at": (0, 1)})
