"""`ParetoLTS` against plain NumPy, and problems of a user with several objectives."""

import itertools

import numpy as np
import pytest

from metareg import datasets
from metareg.problems import ParetoLTS, SubsetProblem
from metareg.problems.pareto_lts import OBJECTIVES

X, y, *_ = datasets.contaminated(18, 3, correlation=0.6, seed=2)


def compute_objectives(mask):
    kept, selected = ~mask[:18], mask[18:] if len(mask) > 18 else np.ones(3, dtype=bool)
    design = np.c_[np.ones(18), X[:, selected]][kept]
    gram, residuals = design.T @ design, y[kept] - design @ np.linalg.lstsq(design, y[kept])[0]
    norms = np.linalg.norm(gram, axis=0)
    values = residuals @ residuals, norms.max() / norms.min(), np.linalg.cond(gram)
    return dict(zip(OBJECTIVES, [*values, 18 - kept.sum(), selected.sum()], strict=True))


@pytest.mark.parametrize("names", [*itertools.combinations(OBJECTIVES, 3), ("psi", "rss")])
def test_objectives_and_update_formulas_equal_numpy(names):
    problem = ParetoLTS(X, y, names)
    masks = problem.sample(np.random.default_rng(0), 6)
    expected = [[compute_objectives(mask)[name] for name in names] for mask in masks]
    assert problem.objective(masks) == pytest.approx(np.array(expected))
    assert problem.fitness(masks[0]) == problem.score(masks[0]) == pytest.approx(expected[0])
    moves = np.array([[0, -1], [1, 2], [5, 17]])
    for move, values in zip(moves, problem.score_moves(masks[0], moves), strict=True):
        neighbour = masks[0] ^ np.isin(np.arange(problem.n_var), move)
        assert values == pytest.approx([compute_objectives(neighbour)[name] for name in names])


def test_coefficients_are_zero_for_unselected_predictors():
    problem = ParetoLTS(X, y, "rss+predictor_count", h=16)
    mask = np.r_[np.arange(18) < 2, False, True, False]
    intercept, slope = np.linalg.lstsq(np.c_[np.ones(16), X[2:, 1]], y[2:])[0]
    assert problem.coefficients(mask) == pytest.approx([intercept, 0, slope, 0])


def test_an_infeasible_mask_is_infinite_in_every_objective():
    assert ParetoLTS(X, y).objective(np.zeros(18)).tolist() == [np.inf, np.inf]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["rss"], "two or three different names"),
        (["rss", "rss"], "two or three different names"),
        (["rss", "condition"], "Did you mean 'condition_number'"),
    ],
)
def test_invalid_objectives_are_rejected(names, message):
    with pytest.raises(ValueError, match=message):
        ParetoLTS(X, y, names)


def test_a_tuple_from_score_needs_objectives():
    class Unnamed(SubsetProblem):
        def score(self, mask):
            return 1.0, 2.0

    problem = Unnamed(X, y, h=18)
    with pytest.raises(ValueError, match=r"Unnamed.score returned 2 values.* Set objectives"):
        problem.objective(np.zeros(18))
