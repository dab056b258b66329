import json
import math

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from small_studies import logger

from metareg import compare, datasets, minimize, problems
from metareg.optimizers import logbook
from metareg.study import load

WOOD = problems.LTS(*datasets.load("wood"))


def test_a_result_has_a_row_for_each_call():
    result = minimize(WOOD, logger, evals=25)
    logs = result.logs
    assert list(logs) == ["evals", "seconds", "best", "phase", "count", "odd"]
    assert logs.evals.tolist() == [0, 10, 20, 25]
    assert logs.seconds.is_monotonic_increasing
    assert (logs.best[0], logs.best.min()) == (math.inf, result.objective)
    assert logs.phase.notna().tolist() == [True, False, False, False]
    assert minimize(WOOD, "random", evals=5).logs.shape == (0, 2)


def test_logs_survive_workers_and_storage(tmp_path):
    arguments = {"evals": 25, "seeds": 2, "progress": False}
    serial = compare(WOOD, ["random", logger], **arguments).logs
    assert list(serial)[:5] == ["problem", "optimizer", "seed", "evals", "seconds"]
    assert serial.seed.tolist() == [0] * 4 + [1] * 4
    assert set(serial.optimizer) == {"logger"}
    parallel = compare(WOOD, ["random", logger], **arguments, jobs=2, out=tmp_path).logs
    assert_frame_equal(serial.drop(columns="seconds"), parallel.drop(columns="seconds"))
    assert_frame_equal(parallel, load(tmp_path).logs, check_exact=True)
    for line in (tmp_path / "runs.jsonl").read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)


def test_logs_have_the_features_and_options():
    def cooling(run, rate=0.5, size=3):
        run.evaluate(run.problem.sample(run.rng, size))
        run.log(rate=rate / 2, p=0.1)

    study = compare(WOOD, [cooling, "eda"], evals=9, seeds=1, progress=False)
    values = {"rate": 0.25, "p": 0.1, "n": 20, "instance_p": 5, "option_rate": 0.5, "size": 3}
    assert study.logs.iloc[0, 5:].to_dict() == values
    with pytest.raises(ValueError, match=r"value is required.*: rate, p\.$"):
        study.plot("log")


def test_a_failed_run_keeps_its_logs():
    def broken(run):
        run.log(step=1)
        raise KeyError

    assert compare(WOOD, [broken], seeds=1, progress=False).logs.step.tolist() == [1]


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ({"seed": 1}, ValueError, "name 'seed'"),
        ({"sizes": np.arange(3)}, TypeError, "'sizes', of type ndarray"),
        ({"root": 1j}, TypeError, "'root', of type complex"),
        ({"note": "x" * 201}, ValueError, "200 characters"),
        (dict.fromkeys("abcd", 0), RuntimeError, "may log 3 values"),
    ],
)
def test_invalid_log_values_raise(values, error, message, monkeypatch):
    monkeypatch.setattr(logbook, "MAX_VALUES", 3)
    with pytest.raises(error, match=message):
        minimize(WOOD, lambda run: run.log(**values))
