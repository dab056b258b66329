"""The screened, guided black boxes escape the empty mask. All variants stay feasible."""

import numpy as np
import pytest

from metareg import datasets, minimize
from metareg.optimizers import Run, Walk
from metareg.optimizers.blackbox.one_plus_one import mutate_mask
from metareg.optimizers.operators.crossover import uniform_crossover
from metareg.optimizers.operators.effects import BitEffects
from metareg.optimizers.operators.screening import build_screened_start
from metareg.optimizers.strongest import apply_strongest_settings
from metareg.problems import LTS, OutlierDetection, SubsetProblem

OPTIMIZER_NAMES = ["tabu", "memetic", "one-plus-one", "deap-ga", "pymoo-ga"]
WOOD = datasets.load("wood")
WEIGHTS = np.random.default_rng(0).normal(size=20)


class LinearProblem(SubsetProblem):
    def score(self, mask):
        return WEIGHTS @ mask


class FeasibilityCheckingProblem(SubsetProblem):
    """Fails on an infeasible mask, and is infinite on many of the others."""

    def objective(self, masks):
        assert not self.violation(self.as_masks(masks)).any()
        return super().objective(masks)

    def score(self, mask):
        return np.inf if mask[:3].any() else WEIGHTS @ mask


@pytest.mark.parametrize("name", OPTIMIZER_NAMES)
def test_masked_outliers_are_found(name):
    data = datasets.alma(300, 0.1, seed=7)
    problem = OutlierDetection(data.X, data.y, "bic")
    assert problem.objective(np.eye(300, dtype=bool)).min() > problem.objective(np.zeros(300))
    result = minimize(problem, apply_strongest_settings(name), evals=1000)
    assert np.array_equal(result.mask, data.outliers)
    assert not result.structured


@pytest.mark.parametrize("name", OPTIMIZER_NAMES)
@pytest.mark.parametrize("size", [{"h": 20}, {"h": 17}, {"h": 1}, {"max_outliers": 3}], ids=str)
@pytest.mark.parametrize("configure", [str, apply_strongest_settings])
@pytest.mark.filterwarnings("error")
def test_only_feasible_masks_are_scored(name, size, configure):
    problem = FeasibilityCheckingProblem(*WOOD, **size)
    result = minimize(problem, configure(name), evals=400)
    assert result.n_evals == 400
    if problem.max_outliers == 3 and configure is apply_strongest_settings:
        assert result.objective == pytest.approx(np.sort(WEIGHTS[3:])[:3].sum())


@pytest.mark.parametrize("name", OPTIMIZER_NAMES)
@pytest.mark.parametrize("configure", [str, apply_strongest_settings])
def test_a_numpy_objective_gives_the_same_run(name, configure):
    class NumPyLTS(SubsetProblem):
        def score(self, mask):
            return np.linalg.lstsq(self.design[~mask], self.y[~mask])[1][0]

    compiled, interpreted = (
        minimize(problem_class(*datasets.load("hbk")), configure(name), evals=1500)
        for problem_class in (LTS, NumPyLTS)
    )
    assert np.array_equal(compiled.trace["evals"], interpreted.trace["evals"])
    assert np.array_equal(compiled.mask, interpreted.mask)


@pytest.mark.parametrize(("low", "size", "high"), [(5, 5, 5), (0, 0, 5), (0, 3, 5), (0, 5, 5)])
def test_a_linear_objective_is_measured_exactly(low, size, high):
    run = Run(LinearProblem(*WOOD, **({"h": 15} if low else {"max_outliers": high})))
    effects, walk = BitEffects(run), Walk(run, np.arange(20) < size)
    effects.measure_bits(walk, np.arange(20), low, high)
    moves = effects.sample_unique_moves(walk.mask, 200)
    assert effects.predict_changes(moves) == pytest.approx(walk.scores(moves) - walk.value)


def test_effect_ranking_is_learned_from_moves():
    run = Run(LinearProblem(*WOOD, h=12))
    effects, walk = BitEffects(run), Walk(run, np.arange(20) < 8)
    for _ in range(100):
        moves = effects.sample_unique_moves(walk.mask, 16)
        effects.update_estimates(moves, walk.value, walk.scores(moves))
    assert np.array_equal(effects.rank_bits(np.arange(20)), WEIGHTS.argsort())


@pytest.mark.parametrize("size", [{"h": 12}, {"max_outliers": 8}], ids=str)
def test_crossover_is_feasible_and_unbiased(size):
    problem, rng = LinearProblem(*WOOD, **size), np.random.default_rng(0)
    first_parents, second_parents = (
        np.tile(np.roll(np.arange(20) < 8, k), (20_000, 1)) for k in (0, 5)
    )
    children = uniform_crossover(problem, first_parents, second_parents, rng)
    assert not problem.violation(children).any()
    common_bits = first_parents == second_parents
    assert np.array_equal(children[common_bits], first_parents[common_bits])
    assert np.ptp(children.mean(axis=0)[~common_bits[0]]) < 0.02


def test_a_start_leaves_budget_for_the_search():
    run = Run(LTS(*datasets.alma(2000)[:2]), evals=1000)
    build_screened_start(run, BitEffects(run))
    assert run.remaining > 450


def test_repair_does_not_undo_a_mutation():
    problem, parent, rng = LinearProblem(*WOOD, h=18), np.arange(20) < 2, np.random.default_rng(0)
    assert {(mutate_mask(problem, parent, 1, rng) != parent).sum() for _ in range(50)} == {2}


def test_tied_keys_decode_to_a_feasible_size():
    keys = np.random.default_rng(0).integers(3, size=(50, 20)) / 2
    masks = LinearProblem(*WOOD, h=12).decode(keys)
    assert (masks.sum(axis=1) == 8).all()
    assert all(row[mask].min() >= row[~mask].max() for row, mask in zip(keys, masks, strict=True))
