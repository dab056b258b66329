"""Evaluations on thread pools count against the budget, and those in other processes fail."""

import copy
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import joblib
import numpy as np
import pytest

from metareg import datasets, minimize
from metareg.problems import LTS, SubsetProblem


class CountedVariance(SubsetProblem):
    def __init__(self):
        super().__init__(np.ones((30, 1)), np.random.default_rng(0).random(30), h=20)
        self.values = []

    def score(self, mask):
        self.values.append(value := self.y[~mask].var())
        return value


def map_serially(function, masks):
    return list(map(function, masks))


def map_on_thread_pool(function, masks):
    with ThreadPool(3) as pool:
        return pool.map(function, masks)


def map_on_executor(function, masks):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(function, masks))


def map_on_joblib(function, masks, backend="threading"):
    return joblib.Parallel(2, backend=backend)(joblib.delayed(function)(mask) for mask in masks)


SCORERS = {
    "run": lambda run: run.evaluate,
    "fitness": lambda run: run.problem.fitness,
    "score": lambda run: run.problem.score,
    "pymoo": lambda run: run.problem.evaluate,
    "nested": lambda run: lambda mask: minimize(run.problem, "random", evals=7).objective,
    "nested DEAP": lambda run: lambda mask: minimize(run.problem, "deap-ga", evals=7).objective,
}


def build_optimizer(map_function, get_scorer):
    return lambda run: map_function(get_scorer(run), list(run.problem.sample(run.rng, 200)))


@pytest.mark.parametrize("map_function", [map_on_thread_pool, map_on_executor, map_on_joblib])
@pytest.mark.parametrize("scorer", SCORERS)
def test_thread_pool_stops_at_the_budget(map_function, scorer):
    problem, serial_problem = CountedVariance(), CountedVariance()
    minimize(serial_problem, build_optimizer(map_serially, SCORERS[scorer]), evals=50)
    result = minimize(problem, build_optimizer(map_function, SCORERS[scorer]), evals=50)
    assert (result.n_evals, result.stop_reason) == (50, "evals")
    assert len(problem.values) == len(serial_problem.values) <= 52  # Results may be rescored.
    assert result.objective == min(problem.values)


@pytest.mark.parametrize("copy_problem", [copy.copy, copy.deepcopy])
def test_copies_are_counted_on_threads(copy_problem):
    optimizer = build_optimizer(map_on_executor, lambda run: copy_problem(run.problem).objective)
    assert minimize(CountedVariance(), optimizer, evals=500).n_evals == 200


def test_problem_may_score_a_batch_on_its_own_threads():
    class Parallel(CountedVariance):
        def objective(self, masks):
            return np.array(map_on_executor(self.score, np.atleast_2d(masks)))

    def search(run):
        run.problem.objective(run.problem.sample(run.rng, 10))

    assert minimize(Parallel(), search, evals=50).n_evals == 10


def test_independent_use_of_the_problem_on_another_thread_is_not_counted():
    problem, started, finished = CountedVariance(), threading.Event(), threading.Event()
    expected = minimize(problem, "random", evals=40).objective

    def wait_for_other_run(run):
        run.evaluate(run.problem.sample(run.rng, 3))
        started.set()
        assert finished.wait(30)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(minimize, problem, wait_for_other_run, 5)
        assert started.wait(30)
        result = minimize(problem, "random", evals=40)
        assert problem.objective(result.mask) == expected
        finished.set()
        assert future.result().n_evals == 3


def test_problem_is_unmetered_after_its_run():
    problems = []

    def search(run):
        problems.extend([run.problem, copy.copy(run.problem)])
        run.evaluate(run.problem.sample(run.rng, 1))

    result = minimize(CountedVariance(), search, evals=1)
    assert [problem.objective(result.mask) for problem in problems] == [result.objective] * 2


@pytest.mark.integration
@pytest.mark.parametrize("method", [*multiprocessing.get_all_start_methods(), "loky"])
@pytest.mark.parametrize("scorer", ["run", "fitness"])
def test_process_pool_fails_the_run(method, scorer, hbk_lts):
    def map_on_processes(function, masks):
        if method == "loky":
            return map_on_joblib(function, masks[:2], "loky")
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            return pool.submit(function, masks[0]).result()

    with pytest.raises(Exception, match=r"another process|Could not pickle"):
        minimize(hbk_lts, build_optimizer(map_on_processes, SCORERS[scorer]), evals=50)


@pytest.fixture
def hbk_lts():
    return LTS(*datasets.load("hbk"))
