"""A start that screens the bits one at a time, and then sets the best of them together.

Under masking, excluding one outlier lowers the objective by less than its penalty, so single moves
converge to the empty mask. The outliers still rank first, so a prefix of the ranking excludes all.
"""

import math

import numpy as np

from metareg.optimizers.operators.effects import BitEffects, is_improvement
from metareg.optimizers.operators.starts import build_random_start
from metareg.optimizers.run import Run
from metareg.optimizers.walk import Walk
from metareg.problems.base import build_objective_count_error
from metareg.support.arrays import Ints

MAX_SCREEN_FRACTION = 0.5  # The maximum fraction of the remaining evaluations used for screening
MAX_SIZES_PER_ROUND = 512
RESCREEN_FACTOR = 10  # The number of bits screened again for each bit that a round changed


def build_screened_start(run: Run, effects: BitEffects) -> Walk:
    """Screen a random start until a round does not improve the objective."""
    if run.problem.n_obj > 1:
        raise build_objective_count_error("The screened start", run.problem)
    walk = build_random_start(run)
    evaluation_limit = run.n_evals + math.ceil(MAX_SCREEN_FRACTION * run.remaining)
    for segment, low, high in run.problem.limits:
        bits = active_bits = run.rng.permutation(np.arange(segment.start, segment.stop))
        while len(active_bits := active_bits[: max(0, evaluation_limit - run.n_evals)]):
            previous_mask = walk.mask.copy()
            inactive_set_count = int(previous_mask[bits].sum() - previous_mask[active_bits].sum())
            _screen_bits(
                walk,
                effects,
                active_bits,
                max(0, low - inactive_set_count),
                min(len(active_bits), high - inactive_set_count),
            )
            # Only bits that rank near the boundary between set and clear are likely to cross it.
            distances = np.abs(np.arange(len(bits)) + 0.5 - walk.mask[bits].sum())
            nearest = effects.rank_bits(bits)[np.argsort(distances, kind="stable")]
            active_bits = nearest[: RESCREEN_FACTOR * np.count_nonzero(previous_mask != walk.mask)]
    return walk


def _screen_bits(walk: Walk, effects: BitEffects, bits: Ints, low: int, high: int) -> None:
    """Measure `bits`, and set the best k of them for the best k from `low` to `high`."""
    if high == 0 or low == len(bits):
        return
    effects.measure_bits(walk, bits, low, high)
    ranked, mask = effects.rank_bits(bits), walk.mask.copy()
    best_mask, best_value = None, walk.value
    mask[bits] = False
    sizes = np.linspace(
        low, high, min(MAX_SIZES_PER_ROUND, math.ceil(MAX_SCREEN_FRACTION * walk.run.remaining))
    )
    for size in np.unique(sizes.round().astype(int)):
        mask[ranked[:size]] = True
        if is_improvement(value := walk.run.evaluate(mask), best_value):
            best_mask, best_value = mask.copy(), value
    if best_mask is not None:
        walk.jump(best_mask)
