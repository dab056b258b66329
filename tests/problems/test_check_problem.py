"""`check_problem` accepts valid problems, and detects each documented fault."""

import itertools
import runpy
import threading

import numpy as np
import pytest
from helpers import ROOT
from sklearn.linear_model import LogisticRegression

from metareg import datasets
from metareg.problems import LTS, NumbaProblem, SubsetProblem
from metareg.testing import check_problem

X, Y = datasets.load("wood")
CALL_COUNTER = itertools.count()


class ValidProblem(SubsetProblem):
    def score(self, mask):
        return self.X[~mask, 0].sum()


class ValidNumbaProblem(NumbaProblem):
    n_totals = 1

    def score_mask(X, mask):
        total = 0.0
        for i in range(len(X)):
            total += 0.0 if mask[i] else X[i, 0]
        return total

    def update(X, totals, row, sign):
        totals[0] += sign * X[row, 0]

    def score_totals(X, totals):
        return totals[0]


def test_valid_problems_pass():
    for problem in LTS(X, Y), ValidProblem(X, max_outliers=5), ValidNumbaProblem(X):
        check_problem(problem)


def score_and_mutate_data(self, mask):
    self.X = self.X + 1
    return 1.0


def update_ignoring_sign(X, totals, row, sign):
    totals[0] += X[row, 0]


def get_corrupted_state(self):
    return vars(self) | {"X": self.X + 1}


FAULTS = [
    (
        ValidProblem,
        {"sample": lambda self, rng, size: np.ones((size, 20), bool)},
        "sample gave an inf",
    ),
    (ValidProblem, {"repair": lambda self, masks, rng: masks}, "repair gave an infeasible"),
    (ValidProblem, {"decode": lambda self, keys: keys > 0.5}, "(repair|decode) gave an infeasible"),
    (ValidProblem, {"score": lambda self, mask: self.y[~mask].sum()}, "scoring failed: TypeError"),
    (ValidProblem, {"score": lambda self, mask: np.nan}, "no mask had a finite"),
    (ValidProblem, {"score": score_and_mutate_data}, "changed its data"),
    (ValidProblem, {"score": lambda self, mask: next(CALL_COUNTER)}, "scored again"),
    (ValidProblem, {"objective": lambda self, masks: masks.sum(-1)}, "score and objective differ"),
    (
        ValidNumbaProblem,
        {"score_mask": lambda X, mask: X[len(X), 0]},
        "plain Python failed: IndexError",
    ),
    (
        ValidNumbaProblem,
        {"score_mask": lambda X, mask: 2**62 * len(X) / 3},
        "Numba and plain Python",
    ),
    (ValidNumbaProblem, {"update": update_ignoring_sign}, "update formulas differ"),
    (ValidProblem, {"__getstate__": lambda self: threading.Lock()}, "to a worker failed"),
    (ValidProblem, {"__getstate__": get_corrupted_state}, "worker's copy"),
]


@pytest.mark.parametrize(("base", "members", "fault"), FAULTS)
def test_faults_are_detected(base, members, fault):
    with pytest.raises(AssertionError, match=fault):
        check_problem(type("Faulty", (base,), members)(X))


def test_example_plugin_matches_scikit_learn():
    plugin = runpy.run_path(str(ROOT / "examples/plugin/metareg_logistic.py"))
    problem_class = plugin["TrimmedLogistic"]
    problem, mask = problem_class(X, np.median(Y) < Y, h=17), np.arange(20) < 3
    check_problem(problem)
    A, y = problem.design[~mask], problem.y[~mask]
    model = LogisticRegression(alpha=problem.ridge, fit_intercept=False, tol=1e-10).fit(A, y)
    loss = -model.predict_log_proba(A)[np.arange(17), y.astype(int)].sum()
    assert problem.objective(mask) == pytest.approx(loss + 0.005 * np.sum(model.coef_**2))
