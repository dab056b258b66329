"""The multi-objective suite's reference fronts and stored runs are correct, and join a study."""

import moocore
import numpy as np
import pytest
from helpers import compute_reference_rss, prepend_ones

from metareg import compare, load_suite, minimize
from metareg.problems.pareto_lts import OBJECTIVES
from metareg.study import load
from metareg.study.indicators import JointFront
from metareg.study.running import build_plan
from metareg.study.storage.manifest import build_manifest, describe_difference
from metareg.study.suites.baselines import read_baselines
from metareg.study.suites.suite import list_suites

NAME = "suite-1-pareto"
BASELINES = {"auto", "nsga2", "sms-emoa", "moead", "spea2", "random"}


def sample_twice(run):
    run.evaluate(run.problem.sample(run.rng, 2))


def compute_objectives(problem, mask):
    rows = mask[: problem.n]
    X = problem.X[:, mask[problem.n :]] if problem.n_var > problem.n else problem.X
    design = prepend_ones(X)[~rows]
    norms = np.linalg.norm(design.T @ design, axis=0)
    values = {
        "rss": compute_reference_rss(X, problem.y, rows),
        "psi": norms.max() / norms.min(),
        "condition_number": np.linalg.cond(design) ** 2,
        "outlier_count": rows.sum(),
        "predictor_count": X.shape[1],
    }
    return [values[name] for name in problem.objectives]


@pytest.fixture(scope="module")
def suite():
    return load_suite(NAME)


@pytest.mark.integration
def test_reference_masks_are_non_dominated_and_score_their_values(suite):
    assert {name for problem in suite.values() for name in problem.objectives} == set(OBJECTIVES)
    for name, problem in suite.items():
        masks, values = suite.get_front_masks(name), suite.reference_fronts[name]
        np.testing.assert_allclose(problem.objective(masks), values, rtol=1e-9)
        assert moocore.is_nondominated(values).all()
        for index in np.linspace(0, len(masks) - 1, 10, dtype=int):
            assert compute_objectives(problem, masks[index]) == pytest.approx(values[index])


@pytest.mark.parametrize("name", ["rss-cond-wood", "rss-psi-cond-coleman"])
def test_proved_front_matches_enumeration(suite, name):
    assert name in suite.proved_fronts
    values = minimize(suite[name], "exact").front.values
    np.testing.assert_allclose(values, suite.reference_fronts[name], rtol=1e-9)


def test_stored_runs_match_the_instances_and_extend_no_front(suite):
    manifest, records = read_baselines(list_suites()[NAME], suite)
    current = build_manifest(build_plan(suite, "random", suite.evals, None), {}, {})
    assert manifest["budget"] == current["budget"]
    assert len({run.key for run in records}) == len(suite) * len(BASELINES) * 10
    for name, problem in suite.items():
        assert not describe_difference(manifest["problems"][name], current["problems"][name])
        runs = [run for run in records if run.problem == name]
        joint_front = JointFront(problem.objectives, [run.front.values for run in runs])
        assert joint_front.is_covered_by(suite.reference_fronts[name])
        for values, masks in (run.front for run in runs if run.seed == 0):
            np.testing.assert_allclose(problem.objective(masks), values, rtol=1e-8)


def test_only_the_new_optimizer_runs(suite, tmp_path):
    selection = f"{NAME}:instance=rss-cond-wood|rss-cond-hbk"
    study = compare(selection, {"mine": sample_twice}, out=tmp_path, progress=False)
    assert set(study.runs.query("stored").optimizer) == BASELINES
    assert study.reference == {"rss-cond-wood": "proved", "rss-cond-hbk": "best known"}
    assert study.friedman().ranks.index[-1] == "mine"
    for name, front in study.fronts.items():
        np.testing.assert_allclose(front.values, suite.reference_fronts[name], rtol=1e-8)
    assert load(tmp_path).runs.hypervolume.equals(study.runs.hypervolume)
    assert study.truncate(evals=100).runs.hypervolume.le(study.runs.hypervolume + 1e-6).all()
    with pytest.raises(ValueError, match="have no times"):
        study.indicators(by="seconds")


def test_selection_and_masks_of_the_other_kind(suite):
    selected = load_suite(f"{NAME}:objectives=rss+psi:proved=True")
    assert list(selected) == list(selected.reference_fronts) == ["rss-psi-salinity"]
    with pytest.raises(ValueError, match="Use get_front_masks"):
        suite.get_best_mask("rss-cond-wood")
    with pytest.raises(ValueError, match="Use get_best_mask"):
        load_suite("suite-1").get_front_masks("lts-wood")
