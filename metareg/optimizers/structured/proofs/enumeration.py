"""Enumerating the feasible masks of a problem that has no bound."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from metareg.optimizers.run import Run
from metareg.problems.base import Limit
from metareg.support.arrays import Mask

BATCH_SIZE = 512  # Masks scored in one call, to amortise Python's overhead


def evaluate_completely(run: Run, masks: Mask) -> None:
    """Evaluate all of `masks`, or raise `BudgetExhausted` so that no proof is claimed."""
    exceeds_budget = run.remaining < len(masks)
    run.evaluate(masks)
    if exceeds_budget or run.remaining_seconds <= 0:
        run.reserve_evaluations(1)


def count_masks(limits: Sequence[Limit], max_count: int) -> float:
    """Count the masks that satisfy `limits`, or return infinity beyond `max_count`."""
    total = 1
    for bits, low, high in limits:
        length, count = bits.stop - bits.start, 0
        for size in range(low, high + 1):
            count += math.comb(length, min(size, length - size, 64))  # Capped for speed
            if total * count > max_count:
                return math.inf
        total *= count
    return total


def generate_masks(limits: Sequence[Limit], bit_count: int) -> Iterator[Mask]:
    """Yield batches of all masks that satisfy `limits`. Other bits are False."""
    combinations = _generate_combinations(limits)
    for batch in itertools.batched(combinations, BATCH_SIZE, strict=False):
        masks = np.zeros((len(batch), bit_count), dtype=bool)
        for mask, set_bits in zip(masks, batch, strict=True):
            mask[list(set_bits)] = True
        yield masks


def _generate_combinations(limits: Sequence[Limit]) -> Iterator[tuple[int, ...]]:
    if not limits:
        yield ()
        return
    bits, low, high = limits[0]
    for size in range(low, high + 1):
        for set_bits in itertools.combinations(range(bits.start, bits.stop), size):
            yield from (set_bits + rest for rest in _generate_combinations(limits[1:]))
