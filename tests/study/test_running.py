import numpy as np
import pytest
from small_studies import run_wood_study

from metareg import compare, datasets, minimize
from metareg.problems import LTS, SubsetProblem


def test_study_equals_minimize_for_each_seed():
    problem = LTS(*datasets.load("hbk"))
    runs = compare({"hbk": problem}, ["sa", "deap-ga"], 300, [3, 8], progress=False).runs
    assert runs.objective.tolist() == [
        minimize(problem, name, 300, seed=seed).objective
        for name in ("sa", "deap-ga")
        for seed in (3, 8)
    ]


def test_settings_and_grids():
    specs = ["sa", ("eda", {"rate": [0.2, 0.6], "pop_size": 10}), "tabu:tenure=2|3"]
    result = compare(LTS(*datasets.load("wood")), specs, 50, 1, progress=False)
    assert result.optimizers == [
        "sa",
        "eda:pop_size=10:rate=0.2",
        "eda:pop_size=10:rate=0.6",
        "tabu:tenure=2",
        "tabu:tenure=3",
    ]
    assert result.manifest["optimizers"]["tabu:tenure=3"]["settings"]["tenure"] == 3


def test_failures_are_recorded_and_rank_last(study):
    rows = study.summary().query("optimizer == '<i>broken'")
    assert (rows["rank"].tolist(), rows.failed.tolist()) == ([4, 4], [6, 6])
    assert "KeyError: 'oops'" in study.overview()


def test_errors_against_the_truth(study):
    X, y, planted, truth = datasets.alma(40, 0.1)
    record = study.record("=aic", "random", 2)
    excluded = np.isin(np.arange(40), record.bits)
    beta = np.linalg.lstsq(np.c_[np.ones(40), X][~excluded], y[~excluded])[0]
    assert record.masking == (planted & ~excluded).sum() / 4
    assert record.swamping == (excluded & ~planted).sum() / 36
    assert record.coefficient_error == pytest.approx(np.sum((beta - truth) ** 2))


@pytest.mark.parametrize(("noise", "shift", "swamped_count"), [(0, 0, 0), (0.1, 0, 0), (0.1, 9, 1)])
def test_a_fixed_h_swamps_only_rows_far_from_its_fit(noise, shift, swamped_count):
    x = np.arange(20.0)
    y = 0.3 * x + noise * (-1) ** x
    y[:2] += 50
    y[2] += shift
    problem = SubsetProblem(x[:, None], y, h=12)
    problem.score = lambda mask: 1.0
    problem.has_own_coefficients = True  # Least squares
    problem.set_truth([0, 1])
    runs = compare(problem, lambda run: run.evaluate(x < 8), 1, 1, progress=False).runs
    assert (runs.masking[0], runs.swamping[0]) == (0, swamped_count / 18)


def test_a_refusal_is_an_explicit_value_error_before_any_score():
    def refuse(run):
        raise ValueError("It needs a variable size.")

    def fail_after_evaluating(run):
        run.evaluate(run.problem.sample(run.rng, 1))
        raise ValueError

    optimizers = {
        "early": refuse,
        "bug": lambda run: int("x"),
        "library": lambda run: run.evaluate([True]),
        "option": ("eda", {"rate": -1}),
        "late": fail_after_evaluating,
        "other": lambda run: 1 / 0,
    }
    result = run_wood_study(optimizers, None, seeds=1)
    assert result.refusals == [("wood", "early")]
    assert set(result.runs.stop_reason) == {"failed"}


def test_gaps_are_measured_from_the_best_known_value():
    runs = run_wood_study(["sa"], None, best_known={"wood": 1e-5}).runs
    assert runs.gap.tolist() == pytest.approx(runs.objective / 1e-5 - 1)


def test_duplicate_seeds_raise():
    with pytest.raises(ValueError, match=r"seeds must be non-empty and distinct, not \[1, 1\]"):
        run_wood_study(["sa"], None, seeds=[1, 1])
