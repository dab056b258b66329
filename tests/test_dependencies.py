"""Smoke tests of the dependencies, which compile little. CI also runs them on lowest versions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import metareg
from metareg.cli import main
from metareg.estimators import LTSRegressor
from metareg.problems import SubsetProblem


def run_small_study(**options):
    class TrimmedVariance(SubsetProblem):
        def score(self, mask):
            return self.y[~mask].var()

    y = np.r_[np.arange(6.0), 50, 90]
    problems = {"spread": TrimmedVariance(np.arange(8.0)[:, None], y, h=6)}
    optimizers = ["deap-ga", "pymoo-ga", "cma-es", "sa"]
    return metareg.compare(problems, optimizers, evals=300, seeds=2, **options)


def test_a_study_runs_in_workers_and_is_reported(tmp_path):
    study = run_small_study(jobs=2, out=tmp_path)
    assert study.runs.objective.min() == pytest.approx(35 / 12)
    assert list(study.runs.objective) == list(run_small_study().runs.objective)
    assert len(study.plot("ranks").axes[0].texts) == 4
    study.report(tmp_path / "report.html")
    assert "data:image/png" in (tmp_path / "report.html").read_text()


def test_a_study_runs_on_dask():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **settings) as cluster:
        study = run_small_study(scheduler=cluster.scheduler_address)
    assert list(study.runs.objective) == list(run_small_study().runs.objective)


def test_a_study_file_is_validated(tmp_path, capsys):
    (tmp_path / "study.toml").write_text("seeeds = 2")
    assert main(["compare", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")])
    assert "seeeds" in capsys.readouterr().err


def test_a_text_column_of_a_file_becomes_a_factor(frame, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False)
    X, y, _ = metareg.read_table(tmp_path / "table.csv", "y")
    assert list(X.g) == list(frame.g)
    fit = metareg.fit(X, y)
    assert list(fit.params) == pytest.approx(list(metareg.fit("y ~ .", data=frame).params))
    fit.report(tmp_path / "fit.html")
    assert "data:image/png" in (tmp_path / "fit.html").read_text()


def test_an_estimator_is_cross_validated():
    X = pd.DataFrame({"x": np.arange(40.0)})
    y = 2 * X.x + np.random.default_rng(0).normal(0, 0.1, 40)
    assert cross_val_score(LTSRegressor(), X, y, cv=2).min() > 0.99
