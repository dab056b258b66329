import numpy as np
import pytest
from helpers import PAPER_PROBLEMS, REGRESSION_PROBLEMS, compute_reference_objective

from metareg import datasets
from metareg.optimizers import Run, Walk
from metareg.problems import BY_NAME, LTS


@pytest.mark.parametrize(
    ("name", "p", "settings"),
    [
        *[(name, 4, {}) for name in REGRESSION_PROBLEMS],
        *[(name, 4, {"ridge": 2.0}) for name in PAPER_PROBLEMS[:3]],
        ("altscm", 4, {"norm": 1}),
        ("altscm", 4, {"norm": np.inf}),
        ("altscm", 70, {"ridge": 3.0}),
        ("lts", 70, {"ridge": 3.0}),
        ("sparse-lts", 70, {}),
    ],
)
def test_update_formulas_match_numpy_reference(name, p, settings):
    problem = BY_NAME[name](*datasets.contaminated(30, p)[:2], **settings)
    run = Run(problem, seed=1)
    walk = Walk(run, problem.sample(run.rng, 1)[0])
    for _ in range(25):
        walk.take(walk.random_moves(2))
        assert walk.value == pytest.approx(
            compute_reference_objective(name, problem, walk.mask), rel=1e-8
        )


@pytest.mark.parametrize("dataset", ["longley", "hbk"])
@pytest.mark.parametrize("name", ["lts", "altscm", "icomp"])
def test_a_million_moves_do_not_drift(name, dataset):
    problem = BY_NAME[name](*datasets.load(dataset))
    rng = np.random.default_rng(0)
    mask = (
        np.arange(problem.n) < min(4, problem.max_outliers)
        if name == "icomp"
        else problem.sample(rng, 1)[0]
    )
    run = Run(problem)
    walk, sides = Walk(run, mask), [np.flatnonzero(mask).tolist(), np.flatnonzero(~mask).tolist()]
    moves = []
    for i, j in rng.integers([len(side) for side in sides], size=(10_000, 2)).tolist():
        sides[0][i], sides[1][j] = sides[1][j], sides[0][i]
        moves.append((sides[0][i], sides[1][j]))
    round_trip = np.array(moves + moves[::-1])
    for batch in [round_trip] * 50 + [round_trip[:777]]:
        walk.take(batch)
    assert run.n_evals > 1_000_000
    assert walk.value == pytest.approx(problem.objective(walk.mask), rel=1e-8)


def test_infeasible_moves_score_infinity_and_are_not_counted():
    run = Run(LTS(*datasets.load("wood"), h=16))
    walk = Walk(run, np.arange(20) < 4)
    assert walk.scores(np.array([[0, -1], [0, 1], [10, 11]])).tolist() == [np.inf] * 3
    assert run.n_evals == 1


def test_improve_returns_whether_the_move_was_taken():
    run = Run(LTS(*datasets.load("wood"), h=16))
    walk = Walk(run, np.isin(np.arange(20), [0, 5, 7, 18]))
    swap = np.array([0, 3])  # To the optimum, and then away from it
    assert [walk.improve(swap), walk.improve(swap)] == [True, False]
    assert np.flatnonzero(walk.mask).tolist() == [3, 5, 7, 18]
