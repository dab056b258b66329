"""Evaluations are counted equally for every optimizer, and the result reports them."""

import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from metareg import datasets, minimize
from metareg.optimizers import Optimizer, Run, Walk
from metareg.optimizers import run as run_module
from metareg.problems import LTS, SubsetProblem

HBK = datasets.load("hbk")


class NumPyLTS(SubsetProblem):
    """LTS in NumPy. `values` is a class attribute, so that copies append to it too."""

    values = None

    def score(self, mask):
        X, y = self.design[~mask], self.y[~mask]
        NumPyLTS.values.append(((y - X @ np.linalg.lstsq(X, y)[0]) ** 2).sum())
        return NumPyLTS.values[-1]


@pytest.fixture(autouse=True)
def reset_recorded_values():
    NumPyLTS.values = []


def score_by_moves(problem, mask):
    moves = problem.moves()
    moves.mask[:] = mask
    return moves.propose(-1, -1)


SCORING_PATHS = {
    "objective": lambda problem, mask: problem.objective(mask),
    "evaluate": lambda problem, mask: problem.evaluate(mask[None])[0].item(),
    "fitness": lambda problem, mask: problem.fitness(mask.tolist())[0],
    "score": lambda problem, mask: problem.score(mask),
    "moves": score_by_moves,
    "nested": lambda problem, mask: minimize(problem, lambda run: run.evaluate(mask)).objective,
}


@pytest.mark.parametrize("path", SCORING_PATHS)
@pytest.mark.parametrize("problem_class", [LTS, NumPyLTS])
@pytest.mark.parametrize("get_problem", [lambda problem: problem, copy.deepcopy])
def test_every_scoring_path_is_counted_and_traced(path, problem_class, get_problem):
    problem, observed = problem_class(*HBK), []

    def search(run):
        custom = get_problem(problem)
        for mask in custom.sample(run.rng, 100):
            observed.append(SCORING_PATHS[path](custom, mask))

    result = minimize(problem, search, evals=30)
    assert (result.n_evals, len(observed), result.structured) == (30, 30, False)
    assert result.objective == pytest.approx(min(observed))
    assert result.trace["evals"][-1] == np.argmin(observed) + 1


def test_infeasible_individuals_count_against_the_budget():
    def search(run):
        run.evaluate(run.problem.sample(run.rng, 1))
        for _ in range(50):
            run.problem.fitness([1] * run.problem.n_var)

    assert minimize(LTS(*HBK), search, evals=20).n_evals == 20


def test_variant_problem_is_counted_but_not_traced():
    problem, variant = LTS(*HBK, ridge=1e4), LTS(*HBK)
    masks = problem.sample(np.random.default_rng(0), 10)
    expected, observed = variant.objective(masks), []

    def search(run):
        run.evaluate(masks[0])
        observed.extend(variant.objective(masks))

    result = minimize(problem, search)
    assert observed == expected.tolist()
    assert (result.n_evals, result.structured) == (11, True)
    assert result.trace["objective"].tolist() == [problem.objective(masks[0])]


def test_other_threads_and_other_data_are_not_counted():
    problem, other = LTS(*HBK), LTS(*datasets.load("wood"))

    def search(run):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(minimize, problem, "random", 50).result().n_evals == 50
        assert minimize(other, "random", evals=50).n_evals == 50
        run.evaluate(problem.sample(run.rng, 1))

    assert minimize(problem, search, evals=5).n_evals == 1


def test_global_generators_are_seeded_and_restored():
    def script(run):
        run.evaluate(run.problem.decode(np.random.rand(run.problem.n_var) + random.random()))

    problem, before = LTS(*HBK), pickle.dumps((random.getstate(), np.random.get_state()))
    first, repeated, other = (minimize(problem, script, seed=s).objective for s in (1, 1, 2))
    assert first == repeated != other
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before


@pytest.fixture
def fake_clock(monkeypatch):
    """Advance the run's clock by one second for each evaluation."""
    monkeypatch.setattr(run_module, "clock", lambda: float(len(NumPyLTS.values)))


@pytest.mark.parametrize("name", ["sa", "ils", "tabu", "eda", "random", "deap-ga", "de", "exact"])
@pytest.mark.usefixtures("fake_clock")
def test_values_after_the_deadline_are_discarded(name):
    for seconds in (2.5, 7.5, 30.5):
        NumPyLTS.values = []
        result = minimize(NumPyLTS(*HBK), name, seconds=seconds)
        assert result.n_evals == int(seconds) + 1
        assert result.objective == min(NumPyLTS.values[: int(seconds)])


@pytest.mark.usefixtures("fake_clock")
@pytest.mark.parametrize("budget", [{"evals": 4}, {"seconds": 4}, {"evals": 4, "seconds": 99}])
def test_progress_follows_either_budget(budget):
    run, observed = Run(NumPyLTS(*HBK), **budget), []
    while not run.done:
        observed.append(run.progress)
        run.evaluate(run.problem.sample(run.rng, 1))
    assert [*observed, run.progress] == [0, 0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("name", ["sa", "tabu", "ils", "eda", "random"])
def test_black_box_result_is_the_same_on_a_compiled_problem(name):
    compiled, interpreted = (
        minimize(problem_class(*HBK), name, evals=1000) for problem_class in (LTS, NumPyLTS)
    )
    assert np.array_equal(compiled.mask, interpreted.mask)
    assert not compiled.structured
    assert len(NumPyLTS.values) <= 1001  # The best mask is scored again for the result.


def test_structured_flag_reflects_the_run():
    assert minimize(LTS(*HBK), "auto").structured
    assert not minimize(NumPyLTS(*HBK), "auto", evals=300).structured
    custom = Optimizer(
        "mine", lambda run: run.evaluate(run.problem.decode(run.problem.y)), {}, True
    )
    assert minimize(NumPyLTS(*HBK), custom).structured


@pytest.mark.parametrize("problem_class", [LTS, NumPyLTS])
def test_taking_a_scored_move_costs_no_evaluation(problem_class):
    run = Run(problem_class(*HBK))
    walk = Walk(run, run.problem.sample(run.rng, 1)[0])
    moves = walk.random_moves(10)
    walk.scores(moves)
    walk.take(moves[3])
    assert run.n_evals == 11
    assert walk.value == pytest.approx(run.problem.objective(walk.mask))
    walk.take(moves[3])  # From the new mask it is another candidate.
    assert run.n_evals == 12
    assert walk.value == pytest.approx(run.problem.objective(walk.mask))


@pytest.mark.parametrize("n", [200, 2000])
def test_fast_lts_uses_its_budget(n):
    problem = LTS(*datasets.contaminated(n, 4)[:2])
    unbudgeted = minimize(problem, "fast-lts")
    result = minimize(problem, "fast-lts", evals=3 * unbudgeted.n_evals)
    assert (unbudgeted.stop_reason, result.stop_reason) == ("converged", "evals")


@pytest.mark.parametrize("name", ["auto", "fast-lts"])
@pytest.mark.parametrize("n", [200, 5000])
def test_trace_is_ordered_and_consistent_with_a_smaller_budget(name, n):
    problem = LTS(*datasets.heavy_tailed(n, 10)[:2])
    trace, repeated = (minimize(problem, name, evals=6000, workers=k).trace for k in (1, 3))
    assert np.array_equal(trace[["evals", "objective"]], repeated[["evals", "objective"]])
    assert (np.diff(trace["evals"]) > 0).all()
    assert (np.diff(trace["seconds"]) >= 0).all()
    best_at_1000_evals = trace["objective"][trace["evals"] <= 1000].min()
    assert best_at_1000_evals <= 1.5 * minimize(problem, name, evals=1000).objective


def test_decode_takes_one_vector():
    problem, keys = LTS(*HBK), np.linspace(0, 0.4, 75)
    assert np.array_equal(problem.decode(keys.tolist()), np.arange(75) >= problem.h)
    with pytest.raises(ValueError, match="needs 75 keys"):
        problem.decode(keys[1:])
