"""Gaps that are free of units, and the attribution of a problem's errors."""

import json

import numpy as np
import pytest

from metareg import compare, datasets, tune
from metareg.problems import JointSelection, OutlierDetection, SubsetProblem
from metareg.study import load

X, Y = map(np.asarray, datasets.load("stackloss"))


class LogVariance(SubsetProblem):
    gap_scale = 2

    def score(self, mask):
        return 2 * np.log(self.y[~mask].var())


def run_study(problem, **options):
    return compare({"p": problem}, ["random"], evals=3, seeds=4, progress=False, **options)


@pytest.mark.parametrize(
    "build_problem",
    [
        lambda y: LogVariance(X, y),
        *(lambda y, k=k: OutlierDetection(X, y, k) for k in ("aic", "bic")),
    ],
)
def test_gaps_and_targets_do_not_depend_on_the_unit(build_problem):
    first, second = (run_study(build_problem(Y * unit)) for unit in (0.27, 1000))
    assert first.runs.gap.max() > 0
    assert first.runs.gap.tolist() == pytest.approx(second.runs.gap.tolist())
    assert first.ecdf().equals(second.ecdf())
    assert first.ert(0.1).ert_evals.equals(second.ert(0.1).ert_evals)


def test_gap_is_the_log_ratio_of_the_losses():
    study = run_study(LogVariance(X, Y))
    variances = np.array([np.delete(Y, run.bits).var() for run in study.records["p", "random"]])
    assert study.runs.gap.tolist() == pytest.approx(np.log(variances / variances.min()))


def test_tuning_does_not_depend_on_the_unit():
    pytest.importorskip("optuna")
    first, second = (
        tune("eda", {"rate": (0.1, 0.9)}, LogVariance(X, Y * unit), 30, 2, progress=False)
        for unit in (0.27, 1000)
    )
    assert first.gap == pytest.approx(second.gap)
    assert first.gap > 0


def test_older_manifest_gives_the_same_gaps_and_all_bits(tmp_path):
    problem = JointSelection(X, Y, "aic")
    expected = run_study(problem, out=tmp_path / "study")
    path = tmp_path / "study" / "study.json"
    manifest = json.loads(path.read_text())
    del manifest["problems"]["p"]["gap_scale"], manifest["problems"]["p"]["n_var"]
    path.write_text(json.dumps(manifest))
    for study in (expected, load(tmp_path / "study")):
        assert study.runs.gap.tolist() == pytest.approx(
            (study.runs.objective - study.best["p"]) / 21
        )
        (scenario,) = json.loads(study.to_ioh(tmp_path)[0].read_text())["scenarios"]
        best = scenario["runs"][0]["best"]
        assert scenario["dimension"] == 24
        assert problem.objective(best["x"]) == pytest.approx(study.runs.objective[0])


def test_invalid_gap_scale_is_an_error():
    problem = LogVariance(X, Y)
    problem.gap_scale = 0
    with pytest.raises(ValueError, match=r"LogVariance\.gap_scale"):
        run_study(problem)


def test_error_in_score_names_the_problem_and_the_line():
    class Broken(SubsetProblem):
        def score(self, mask):
            return np.linalg.inv(self.design)

    study = run_study(Broken(X, Y))
    line = Broken.score.__wrapped__.__code__.co_firstlineno + 1
    assert not study.refusals
    expected = f"The problem 'p' raised in Broken.score (test_gaps.py, line {line}): LinAlgError"
    assert expected in " ".join(study.overview().split())
