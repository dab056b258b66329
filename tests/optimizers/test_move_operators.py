import numpy as np
import pytest

from metareg.kernels.moves import NO_BIT, apply_moves
from metareg.optimizers.initialization import Initializer
from metareg.optimizers.operators.duplicates import hash_masks
from metareg.optimizers.operators.move_mutation import MoveMutation
from metareg.optimizers.run import Run
from metareg.problems import IndicatorSaturation, SubsetProblem

X, Y = np.zeros((10, 0)), np.arange(10.0) ** 2


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize(
    "problem",
    [
        SubsetProblem(X, Y, h=7),
        SubsetProblem(X, Y, max_outliers=3),
        IndicatorSaturation(X, Y, max_outliers=2, max_steps=2),
    ],
)
def test_sampled_moves_are_all_the_feasible_flips_and_swaps(problem, guided):
    run = Run(problem)
    masks = problem.sample(run.rng, 6)
    moves = Initializer(run, "random", guided).sampler.sample_moves(masks, 20_000)
    for mask, sampled in zip(masks, moves.reshape(len(masks), -1, 2), strict=True):
        expected = set()
        for limit in problem.limits:
            bits = np.arange(problem.n_var)[limit.bits]
            expected |= {
                (bit_to_clear, bit_to_set)
                for bit_to_clear in [NO_BIT, *bits[mask[bits]]]
                for bit_to_set in [NO_BIT, *bits[~mask[bits]]]
                if not problem.violation(apply_moves(mask, [(bit_to_clear, bit_to_set)]))
            }
        assert {(NO_BIT, NO_BIT), *map(tuple, sampled.tolist())} == expected


@pytest.mark.parametrize("bit_count", [1, 8, 9, 200])
@pytest.mark.parametrize("order", ["C", "F"])
def test_hashes_are_equal_only_for_equal_masks(bit_count, order):
    masks = np.array(np.random.default_rng(0).random((60, bit_count)) < 0.02, order=order)
    hashes = np.array(hash_masks(masks))
    assert np.array_equal(hashes[:, None] == hashes, (masks[:, None] == masks).all(axis=2))


def test_mutation_keeps_the_first_copy_and_makes_the_others_unique():
    problem = SubsetProblem(np.zeros((60, 0)), np.arange(60.0), h=40)
    mask = np.arange(60) < 20
    mutation = MoveMutation(Initializer(Run(problem), "random").sampler)
    masks = mutation(np.tile(mask, (30, 1)))
    assert np.array_equal(masks[0], mask)
    assert len(np.unique(masks, axis=0)) == 30
    assert not problem.violation(masks).any()
