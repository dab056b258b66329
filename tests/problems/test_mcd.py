"""MCD against NumPy's slogdet and brute force."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

from metareg import datasets, minimize
from metareg.optimizers import Run, Walk
from metareg.problems import MCD
from metareg.problems.mcd import InterpretedMCD
from metareg.regression.diagnostics.distances import compute_robust_distances


def compute_reference_objective(X, mask):
    return np.exp(np.linalg.slogdet(np.atleast_2d(np.cov(X[~mask].T)))[1] / X.shape[1])


def generate_data(n, p, seed=0):
    """Generate correlated rows, of which the first fifth are shifted."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    X[: n // 5] += 12 / np.sqrt(p)
    return X @ (np.eye(p) + 0.5)


@pytest.mark.parametrize("problem_class", [MCD, InterpretedMCD])
@pytest.mark.parametrize(
    "X", [generate_data(30, 1), generate_data(700, 4), datasets.load("longley")[0]]
)
def test_objective_is_pth_root_of_determinant(problem_class, X):
    problem = problem_class(X)
    assert problem.h == (sum(X.shape) + 1) // 2
    masks = problem.sample(np.random.default_rng(0), 5)
    assert problem.objective(masks) == pytest.approx(
        [compute_reference_objective(problem.X, m) for m in masks], rel=1e-7
    )


@pytest.mark.parametrize("optimizer", ["auto", "fast-lts", "exact", "sa"])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_optimizers_match_brute_force_optimum(optimizer, p):
    X = generate_data(12, p, seed=p).round(1)  # With ties
    problem = MCD(X)
    masks = [np.isin(np.arange(12), rows) for rows in combinations(range(12), 12 - problem.h)]
    best = min(compute_reference_objective(X, mask) for mask in masks)
    assert minimize(problem, optimizer).objective == pytest.approx(best, rel=1e-10)


@pytest.mark.parametrize(("n", "p"), [(100, 3), (300, 15), (5000, 4)])
def test_optimum_is_concentration_fixed_point_and_excludes_outliers(n, p):
    X = generate_data(n, p)
    mask = minimize(MCD(X)).mask
    centred = X - X[~mask].mean(axis=0)
    squares = np.sum(centred @ np.linalg.inv(np.cov(X[~mask].T)) * centred, axis=1)
    assert mask[: n // 5].all()
    assert squares[~mask].max() <= squares[mask].min()


def test_units_only_scale_the_objective():
    X, units = generate_data(60, 6), np.array([1e90, 1e90, 1e90, 1e90, 1e-60, 1])
    first, second = minimize(MCD(X)), minimize(MCD((X + 1000) * units))
    assert np.array_equal(first.mask, second.mask)
    assert second.objective == pytest.approx(first.objective * 1e100, rel=1e-9)


@pytest.mark.parametrize("problem_class", [MCD, InterpretedMCD])
@pytest.mark.parametrize("magnitude", [1e8, 1e14, 1e30, 1e99])
def test_extreme_rows_do_not_cause_false_singularity(problem_class, magnitude):
    X = generate_data(40, 3)
    expected = minimize(MCD(X)).objective
    X[0], X[1, 1], X[2, :2] = magnitude, -magnitude, magnitude
    problem = problem_class(X)
    assert problem.objective(problem.sample(np.random.default_rng(0), 50)).min() > expected
    assert minimize(problem).objective == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("optimizer", ["auto", "fast-lts", "sa"])
@pytest.mark.parametrize("degeneracy", ["plane", "tied column", "tied rows"])
def test_rows_on_a_hyperplane_have_objective_zero(optimizer, degeneracy):
    X = generate_data(20, 3)
    if degeneracy == "plane":
        X[6:, 2] = 0.3 * X[6:, 0] - X[6:, 1] + 7
    else:
        X[6:, 0 if degeneracy == "tied column" else slice(None)] = 0.1
    result = minimize(MCD(X), optimizer)
    assert result.objective == 0
    assert np.linalg.matrix_rank(np.c_[np.ones(20), X][~result.mask]) < 4


def test_swaps_match_exact_arithmetic_with_singular_subsets_and_extreme_rows():
    X = generate_data(12, 2)
    X[3:, 1], X[0, 0] = 2.0, 1e9
    problem = MCD(X)
    run, zero_count = Run(problem), 0
    walk = Walk(run, problem.sample(run.rng, 1)[0])
    for _ in range(400):
        walk.take(walk.random_moves(1))
        zero_count += walk.value == 0
        kept = np.vectorize(Fraction)(X[~walk.mask])  # Too ill conditioned for slogdet
        centred = kept - kept.mean(axis=0)
        (a, b), (_, c) = centred.T @ centred / (problem.h - 1)
        assert walk.value == pytest.approx(float(a * c - b * b) ** 0.5, rel=1e-6)
    assert zero_count


@pytest.mark.parametrize(
    ("X", "h", "message"),
    [
        (generate_data(3, 3), None, "Too few rows"),
        (generate_data(20, 3), 3, "h must"),
        (np.c_[generate_data(20, 2), np.ones(20)], None, "Column 2 is constant"),
        (generate_data(20, 2) @ [[1, 0, 1, 0], [0, 1, 1, 1]], None, "Column 2 .* linear function"),
        (np.r_[generate_data(20, 2), [[1, np.nan]]], None, "row 20, column 1 is missing"),
    ],
)
def test_invalid_input_errors_name_the_cause(X, h, message):
    with pytest.raises(ValueError, match=message):
        MCD(X, h)


def test_robust_distances_unmask_a_cluster_despite_a_redundant_column():
    X = generate_data(200, 3)
    distances, cutoff = compute_robust_distances(np.c_[X, X[:, 0] - X[:, 1]], np.ones(4))
    assert (distances[:40] > cutoff).all()
    assert (distances[40:] > cutoff).mean() < 0.06
