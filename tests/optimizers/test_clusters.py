"""`auto` excludes clusters of outliers that contaminate every random start."""

import numpy as np
import pytest

from metareg import minimize
from metareg.datasets.generators import clustered
from metareg.optimizers.structured.clusters import iter_cluster_starts
from metareg.problems import ALTSCM, LTS, MLTSCM, SparseLTS


def excludes_outliers(starts, outliers):
    return any(mask[outliers].all() and mask.mean() < 0.5 for mask in starts)


@pytest.mark.parametrize(
    "design",
    [
        {"n": 400, "p": 25, "share": 0.4, "distance": 4, "shift": -80},
        {"n": 2000, "p": 100, "share": 0.2},
        {"n": 600, "p": 30, "share": 0.4, "width": 1, "shift": -80},
        {"n": 600, "p": 30, "share": 0.4, "clusters": 2, "distance": 4, "shift": -80},
        {"n": 600, "p": 30, "correlation": 0.8, "shift": -200},
        {"n": 20_000, "p": 25, "share": 0.35},
    ],
    ids=str,
)
def test_short_search_matches_a_start_from_the_inliers(design):
    for seed in range(2):
        X, y, outliers, _ = clustered(**design, seed=seed)
        problem = LTS(X, y)
        oracle_objective = problem.concentrate(np.array([outliers]), problem.h, steps=500)[0]
        result = minimize(problem, effort=0.1, seed=seed)
        assert result.objective < 1.01 * oracle_objective
        assert result.mask[outliers].all()


@pytest.mark.parametrize(
    ("problem_class", "settings"),
    [(LTS, {"ridge": 1}), (ALTSCM, {"mu": 1}), (MLTSCM, {"mu": 1}), (SparseLTS, {"lam": 0.01})],
)
def test_cluster_is_excluded_in_penalised_problems(problem_class, settings):
    X, y, outliers, _ = clustered(300, 25, share=0.4, distance=4, shift=-80)
    assert minimize(problem_class(X, y, h=170, **settings), effort=0.1).mask[outliers].all()


def test_cluster_along_a_minor_axis_is_found_without_a_response_shift():
    X, y, outliers, _ = clustered(600, 20, distance=2, width=1, shift=0, correlation=0.98)
    assert excludes_outliers(iter_cluster_starts(X, y), outliers)


def test_cluster_is_found_despite_dummies_duplicate_columns_and_gross_errors():
    X, y, outliers, _ = clustered()
    X[0, 0], X[1, 1], y[2] = 1e100, -1e9, 1e6
    dummies = np.random.default_rng(0).random((len(y), 12)) < 0.3
    assert excludes_outliers(
        iter_cluster_starts(np.c_[X, dummies, X[:, 5], np.ones(len(y))], y), outliers
    )


def test_starts_are_scale_invariant():
    X, y, _, _ = clustered(clusters=2)
    rescaled = iter_cluster_starts((X + 100) * np.geomspace(1e-80, 1e80, 20), -1e-9 * y)
    assert np.array_equal(list(rescaled), list(iter_cluster_starts(X, y)))


def test_a_table_of_dummies_has_no_cluster():
    table = np.random.default_rng(0).integers(2, size=(100, 10)).astype(float)
    assert not list(iter_cluster_starts(table[:, 1:], table[:, 0]))
