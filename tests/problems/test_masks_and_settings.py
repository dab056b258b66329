"""Sampling, repair and pickling of problems, and validation of their arguments."""

import pickle

import numpy as np
import pytest
from helpers import REGRESSION_PROBLEMS

from metareg import InvalidDataError, UnsupportedProblemError, datasets, minimize
from metareg.problems import ALTSCM, BY_NAME, LTS, JointSelection, OutlierDetection, SubsetProblem


@pytest.mark.parametrize("name", REGRESSION_PROBLEMS)
def test_sample_repair_and_pickling(name):
    problem, rng = BY_NAME[name](*datasets.load("stackloss")), np.random.default_rng(0)
    feasible, random_masks = problem.sample(rng, 20), rng.random((20, problem.n_var)) < 0.8
    assert np.isfinite(problem.objective(problem.repair(random_masks, rng))).all()
    assert np.array_equal(problem.repair(feasible, rng), feasible)
    copy = pickle.loads(pickle.dumps(problem))
    assert np.array_equal(copy.objective(feasible), problem.objective(feasible))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda X, y: LTS(X, y, h=99), "h must be"),
        (lambda X, y: LTS(X, y[1:]), "20 rows, but y has 19"),
        (lambda X, y: LTS(np.where(X[3, 1] == X, np.inf, X), y), "row 3, column 1 is infinite"),
        (lambda X, y: OutlierDetection(X, y, "aicc"), "aic, bic, icomp"),
        (lambda X, y: ALTSCM(np.tile(X, 9), y), "ridge"),
        (lambda X, y: LTS(X, y).objective([True]), "20 entries"),
        (lambda X, y: LTS(X, y).objective([0] * 19 + [2]), "masks must be .* contains 2"),
        (lambda X, y: SubsetProblem(X, y, h=15, max_outliers=3), "h=15 or max_outliers=3"),
    ],
)
def test_errors_name_the_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build(*datasets.contaminated(20, 3)[:2])


@pytest.mark.parametrize("problem_class", [LTS, OutlierDetection, JointSelection])
def test_too_few_rows_raise_invalid_data_error(problem_class):
    with pytest.raises(InvalidDataError, match="Too few rows"):
        problem_class(np.eye(3), np.arange(3))


def test_fast_lts_rejects_a_variable_size_problem():
    with pytest.raises(UnsupportedProblemError, match="OutlierDetection"):
        minimize(OutlierDetection(*datasets.load("stackloss")), "fast-lts")
