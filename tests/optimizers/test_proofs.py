"""`exact` against enumeration, from bad incumbents, so that no heuristic can hide a false proof."""

import itertools

import numpy as np
import pytest
from awkward_problems import generate_data, generate_problem, list_masks

from metareg import datasets, minimize
from metareg.optimizers.structured import exact
from metareg.optimizers.structured.proofs import prover
from metareg.problems import ALTSCM, LTS, MLTSCM, JointSelection, OutlierDetection, SparseLTS


@pytest.fixture
def without_heuristic(monkeypatch):
    monkeypatch.setattr(exact, "auto", lambda run: None)


@pytest.fixture(params=["boxes first", "rows only"])
def tree(request, monkeypatch, without_heuristic):
    if request.param == "boxes first":
        monkeypatch.setattr(prover, "ROW_SHARES", {})
    else:
        monkeypatch.setattr(prover, "supports_box_tree", lambda *_: False)
    return request.param


def check_against_enumeration(seeds):
    """Return the fraction proved. The incumbent is the worst mask, or else the second best."""
    outcomes = []
    for seed in seeds:
        problem, rng = generate_problem(seed), np.random.default_rng(seed)
        masks = list_masks(problem)
        values = problem.objective(masks)
        optimum = values.min()
        tolerance = 1e-7 * abs(optimum) + 1e-18
        if not len(worse := np.flatnonzero((values > optimum + tolerance) & (values < np.inf))):
            continue
        start = masks[worse[rng.choice([values[worse].argmin(), values[worse].argmax()])]]
        result = minimize(problem, "exact", evals=100_000, start=start, workers=1)
        evals = rng.integers(1, result.n_evals)
        stopped = minimize(problem, "exact", evals=evals, start=start, workers=1)
        assert max(result.lower_bound, stopped.lower_bound) <= optimum + tolerance, seed
        assert not result.proved or result.lower_bound == result.objective
        outcomes.append(result.proved)
    return np.mean(outcomes)


def test_awkward_problems_get_no_false_proof_or_bound(tree):
    assert check_against_enumeration(range(180)) > 0.9


@pytest.mark.integration
def test_thousands_of_awkward_problems_get_no_false_proof_or_bound(tree):
    assert check_against_enumeration(range(1000, 2200)) > 0.9


def solve_simple_lts(x, y, h):
    """Between two slopes at which residuals cross, the best subset is a window of their order."""
    first, second = np.triu_indices(len(x), 1)
    distinct = x[first] != x[second]
    crossings = np.unique((y[first] - y[second])[distinct] / (x[first] - x[second])[distinct])
    slopes = np.r_[crossings[0] - 1, (crossings[1:] + crossings[:-1]) / 2, crossings[-1] + 1]
    order = np.argsort(y - slopes[:, None] * x, axis=1)
    u, v = (np.lib.stride_tricks.sliding_window_view(each[order], h, axis=1) for each in (x, y))
    u, v = u - u.mean(axis=2, keepdims=True), v - v.mean(axis=2, keepdims=True)
    slope = (u * v).sum(axis=2) / np.maximum((u * u).sum(axis=2), 1e-200)
    return np.square(v - slope[..., None] * u).sum(axis=2).min()


@pytest.mark.parametrize("kind", ["normal", "cluster", "integers", "rare dummy", "far rows"])
def test_simple_regression_on_many_rows_equals_a_sweep_over_slopes(kind, without_heuristic):
    X, y = generate_data(kind, 70, 1, np.random.default_rng(1))
    result = minimize(LTS(X, y, 45), "exact")
    assert result.proved
    assert result.objective == pytest.approx(solve_simple_lts(X[:, 0], y, 45), rel=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_boxes_and_rows_agree_beyond_enumeration(seed, monkeypatch, without_heuristic):
    kind = ["normal", "cluster", "dummies", "integers", "copies", "rare dummy"][seed]
    problem = LTS(*generate_data(kind, 32, 3, np.random.default_rng(seed)))
    monkeypatch.setattr(prover, "ROW_SHARES", {})
    by_boxes = minimize(problem, "exact")
    monkeypatch.setattr(prover, "supports_box_tree", lambda *_: False)
    by_rows = minimize(problem, "exact")
    assert by_boxes.proved and by_rows.proved
    assert by_boxes.objective == pytest.approx(by_rows.objective, rel=1e-7, abs=1e-20)


@pytest.mark.parametrize(("h", "optimum"), [(40, 2.94730239589), (57, 12.0704026591)])
def test_hbk_is_proved_from_a_random_mask(h, optimum, without_heuristic):
    result = minimize(LTS(*datasets.load("hbk"), h), "exact")
    assert result.proved
    assert result.objective == pytest.approx(optimum)


@pytest.mark.parametrize("criterion", ["aic", "bic", "icomp"])
def test_criteria_are_proved_on_almas_design(criterion):
    data = datasets.alma(60, 0.1, seed=2)
    result = minimize(OutlierDetection(data.X, data.y, criterion), "exact")
    assert result.proved
    assert result.mask.tolist() == data.outliers.tolist()


def test_altscm_is_proved_on_hbk():
    problem = ALTSCM(*datasets.load("hbk"))
    result = minimize(problem, "exact")
    assert result.proved
    assert result.objective == pytest.approx(minimize(problem, effort=3).objective)


@pytest.mark.parametrize("criterion", ["bic", "icomp"])
def test_joint_selection_by_trees_equals_enumeration(criterion, monkeypatch, without_heuristic):
    X, y = generate_data("normal", 11, 2, np.random.default_rng(3))
    problem = JointSelection(X, y, criterion, kappa=1)
    predictors = itertools.product([False, True], repeat=2)
    masks = [np.r_[rows, bits] for bits in predictors for rows in list_masks(problem)]
    monkeypatch.setattr(exact, "MIN_TREE_MASKS", 0)
    result = minimize(problem, "exact")
    assert result.proved and result.structured
    assert result.objective == pytest.approx(problem.objective(np.array(masks)).min())


@pytest.mark.parametrize("problem_class", [ALTSCM, MLTSCM, SparseLTS])
def test_a_penalised_problem_is_bounded_by_the_proved_lts(problem_class):
    X, y, *_ = datasets.contaminated(200, 2, seed=4)
    result = minimize(problem_class(X, y, h=150), "exact", evals=1_000_000)
    lts = minimize(LTS(X, y, 150), "exact")
    assert lts.proved and not result.proved
    assert 0.999 * lts.objective < result.lower_bound < result.objective


def test_an_unfinished_search_gives_a_useful_bound():
    problem = LTS(*datasets.contaminated(3000, 2, seed=5)[:2])
    complete = minimize(problem, "exact")
    stopped = minimize(problem, "exact", evals=int(0.7 * complete.n_evals))
    assert not stopped.proved
    assert 0.1 * complete.objective < stopped.lower_bound < complete.objective


def test_other_optimizers_give_no_bound():
    assert minimize(LTS(*datasets.load("wood")), "random", 10).lower_bound == -np.inf


def test_threads_do_not_change_the_search(without_heuristic):
    problem = LTS(*datasets.load("hbk"))
    one, two = (minimize(problem, "exact", workers=workers) for workers in (1, 2))
    assert one.n_evals == two.n_evals
    assert one.trace[["evals", "objective"]].tolist() == two.trace[["evals", "objective"]].tolist()


def test_progress_shows_the_bounds(monkeypatch, capsys):
    monkeypatch.setattr(exact, "PROGRESS_SECONDS", 0)
    problem = LTS(*datasets.load("hbk"))
    minimize(problem, "exact", evals=100_000)
    assert "exact:" not in capsys.readouterr().err
    minimize(problem, "exact", evals=100_000, progress=True)
    assert "best 2.9473024, lower bound 0" in capsys.readouterr().err


def test_proof_ends_within_twice_its_evaluations():
    problem = datasets.alma(100, 0.05).problem(OutlierDetection, criterion="bic")
    required_count = minimize(problem, "exact", progress=False).n_evals
    assert minimize(problem, "exact", int(2.1 * required_count), progress=False).proved
