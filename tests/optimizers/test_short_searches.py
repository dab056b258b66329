"""The default fit's search, by random starts on all rows or on a sample, and by `auto`."""

import numpy as np
import pytest

from metareg import datasets, minimize
from metareg.optimizers.structured.short_searches import build_short_search
from metareg.problems import LTS

SHAPES = [(60, 3), (400, 4), (300, 9), (1500, 3)]


@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_short_search_matches_a_start_from_the_inliers(shape, ridge):
    X, y, outliers, _ = datasets.contaminated(*shape, seed=3)
    problem = LTS(X, y, ridge=ridge)
    oracle_objective = problem.concentrate(np.array([outliers]), problem.h, steps=500)[0]
    result = minimize(problem, build_short_search(0.1))
    assert result.objective == pytest.approx(problem.objective(result.mask))
    assert result.objective < 1.01 * oracle_objective
    assert result.mask[outliers].all()


@pytest.mark.parametrize("evals", [1, 50, 400])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_short_search_returns_feasible_mask_within_budget(shape, evals):
    problem = LTS(*datasets.contaminated(*shape, seed=3)[:2])
    result = minimize(problem, build_short_search(0.1), evals)
    assert result.n_evals <= evals
    assert result.objective == pytest.approx(problem.objective(result.mask))
