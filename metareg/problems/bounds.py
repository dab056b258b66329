"""A lower bound on a penalty for ill conditioning, from sums over the kept rows."""

import math
from typing import NamedTuple

import numpy as np

from metareg.kernels.compiler import kernel
from metareg.support.arrays import Floats

ROUNDING = 1e-9


class PenaltyBound(NamedTuple):
    """A penalty of `weight` times a ratio that is at least 1 and at least Σ aᵢ / ‖Σ bᵢ‖.

    The sums run over the kept rows. Row i of `features` is (aᵢ, bᵢ, −bᵢ), so that the least sums
    of its columns bound the numerator from below and the denominator from above.
    """

    features: Floats
    weight: float
    norm: float

    def compute_min_excess(self, h: int) -> float:
        """Bound the penalty of any `h` rows from below, less its minimum, `weight`."""
        min_sums = np.partition(self.features, h - 1, axis=0)[:h].sum(axis=0)
        return compute_excess_penalty(min_sums, self.weight, self.norm)


def build_penalty_bound(
    numerators: Floats, denominators: Floats, weight: float, norm: float
) -> PenaltyBound:
    """Build the bound from each row's number aᵢ and vector bᵢ."""
    # Each feature is lowered by its own rounding error, which a sum that cancels would magnify.
    features = np.column_stack([numerators, denominators, -denominators])
    return PenaltyBound(features - ROUNDING * np.abs(features), float(weight), float(norm))


@kernel
def compute_excess_penalty(min_sums: Floats, weight: float, norm: float) -> float:
    """Bound the penalty less `weight`, given the least sum of each feature."""
    size, total = len(min_sums) // 2, 0.0
    for k in range(1, size + 1):
        entry = max(-min_sums[k], -min_sums[k + size])
        total = (
            max(total, entry) if norm == math.inf else total + (entry**2 if norm == 2 else entry)
        )
    denominator = math.sqrt(total) if norm == 2 else total
    return weight * max(0.0, min_sums[0] / denominator - 1) if denominator > 0 else 0.0
