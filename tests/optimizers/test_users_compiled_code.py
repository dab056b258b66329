"""A user's compiled step and objective behave as the same code does in plain Python."""

import math
import sys

import cloudpickle
import numpy as np
import pytest

from metareg import compare, datasets, minimize
from metareg.optimizers import CompiledWalk
from metareg.problems import LTS, NumbaProblem, SubsetProblem
from metareg.testing import check_optimizer

X, Y = datasets.load("wood")
SCALE = 1.0


class NumPySum(SubsetProblem):
    def score(self, mask):
        return (self.y[~mask] - 0.5).sum()


class CompiledSum(NumbaProblem):
    @staticmethod
    def score_mask(X, y, mask):
        total = 0.0
        for i in range(len(y)):
            if y[i] == -1:
                raise ValueError("sentinel value")
            total += 0.0 if mask[i] else y[i] - 0.5
        return total * SCALE


class IncrementalSum(CompiledSum):
    n_totals = 1

    @staticmethod
    def update(X, y, totals, row, sign):
        totals[0] += sign * (y[row] - 0.5)

    @staticmethod
    def score_totals(X, y, totals):
        return totals[0]


class NumPyLTS(LTS):
    def score(self, mask):
        return np.linalg.lstsq(self.design[~mask], self.y[~mask])[1].sum()


def take_better_of_two(cursor, temperature):
    move, other_move = cursor.random_move(), cursor.random_move()
    value, other_value = cursor.score(*move), cursor.score(*other_move)
    if cursor.step() % 50 == 49:
        move = cursor.random_move()  # Not scored yet
    elif other_value < value - 1e-12:
        move, value = other_move, other_value
    if value < cursor.current() - temperature * (1 - cursor.progress()) * math.log(cursor.random()):
        cursor.take(*move)


def search(run):
    walk = CompiledWalk(run, run.problem.sample(run.rng, 1)[0])
    while not run.done:
        walk.repeat(take_better_of_two, 120, 0.001)
        with run.suspend_counting():
            assert walk.value == pytest.approx(run.problem.objective(walk.mask))


@pytest.mark.parametrize("optimizer", [search, "sa"])
@pytest.mark.parametrize(
    ("compiled", "interpreted", "size"),
    [
        (LTS, NumPyLTS, {"h": 14}),
        (CompiledSum, NumPySum, {"h": 9}),
        (IncrementalSum, NumPySum, {"max_outliers": 6}),
    ],
)
def test_compiled_and_interpreted_runs_are_equal(compiled, interpreted, size, optimizer):
    y = Y + np.random.default_rng(0).normal(0, 0.01, len(Y))  # No ties
    actual, expected = (
        minimize(problem_class(X, y, **size), optimizer, evals=400)
        for problem_class in (compiled, interpreted)
    )
    assert actual.n_evals == expected.n_evals == 400 and np.array_equal(actual.mask, expected.mask)
    assert actual.trace["evals"].tolist() == expected.trace["evals"].tolist()
    assert actual.trace["objective"] == pytest.approx(expected.trace["objective"])


def test_step_evaluations_are_counted_and_traced():
    observed = []

    class RecordingSum(NumPySum):
        def score(self, mask):
            observed.append(super().score(mask))
            return observed[-1]

    def descend_forever(cursor):
        while True:
            move = cursor.random_move()
            if cursor.score(*move) < cursor.current():
                cursor.take(*move)

    def walk(run):
        CompiledWalk(run, run.problem.sample(run.rng, 1)[0]).repeat(descend_forever, 1)

    result = minimize(RecordingSum(X, Y), walk, evals=90)
    assert len(observed) == 90 + 1  # The result is recomputed.
    assert result.trace["objective"].tolist() == [observed[k - 1] for k in result.trace["evals"]]
    assert result.objective == pytest.approx(min(observed))


def test_compiled_code_passes_the_contract_and_runs_in_workers(request):
    cloudpickle.register_pickle_by_value(module := sys.modules[__name__])  # As in a notebook
    request.addfinalizer(lambda: cloudpickle.unregister_pickle_by_value(module))
    problem = IncrementalSum(X, Y)
    check_optimizer(search, [problem, NumPySum(X, Y)])
    serial, parallel = (
        compare(problem, [search], evals=50, seeds=1, jobs=jobs, progress=False).runs.objective
        for jobs in (1, 2)
    )
    assert serial.notna().all() and list(serial) == list(parallel)


def test_totals_stay_accurate_with_an_extreme_outlier():
    y = np.append(1e18, Y[1:])
    for seed in range(5):
        result = minimize(IncrementalSum(X, y, h=15), "sa", evals=2000, seed=seed)
        assert result.objective == pytest.approx(np.sort(y - 0.5)[:15].sum())


def test_objective_uses_current_globals_and_propagates_errors(monkeypatch):
    problem, mask = CompiledSum(X, Y, h=20), np.zeros(20)
    before = problem.objective(mask)
    with pytest.raises(ValueError, match="sentinel value"):
        CompiledSum(X, Y.clip(-1, -1), h=20).objective(mask)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert problem.objective(mask) == 2 * before


def test_array_allocation_in_a_step_raises_type_error():
    def walk(run):
        start = run.problem.sample(run.rng, 1)[0]
        CompiledWalk(run, start).repeat(lambda cursor: np.zeros(3).sum(), 1)

    with pytest.raises(TypeError, match="cannot create arrays"):
        minimize(CompiledSum(X, Y), walk)
