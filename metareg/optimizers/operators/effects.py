"""Estimates of each bit's effect on the objective, and move sampling guided by them.

Near a local optimum few moves improve the objective, so uniform sampling rarely finds one. A move's
change in the objective is about the sum of its bits' effects, so n estimates rank all moves.
"""

import math
from typing import Any

import numpy as np

from metareg.kernels.moves import NO_BIT
from metareg.optimizers.operators.move_sampling import MoveSampler
from metareg.optimizers.run import RELATIVE_TOLERANCE, Run
from metareg.optimizers.walk import Walk
from metareg.support.arrays import Floats, Ints, Mask


class BitEffects(MoveSampler):
    """Estimates by how much setting each bit changes the objective, and biases moves by that.

    It scores feasible masks only.
    """

    is_guided = True
    draws_per_bit = 1

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # The last entries are indexed by NO_BIT, whose effect is 0.
        self._effects = np.zeros(self.problem.n_var + 1)
        self._measured_at = np.zeros(self.problem.n_var + 1)
        self._update_count = 0
        self._tie_ranks = np.arange(self.problem.n_var)

    def shuffle_ties(self) -> None:
        """Rank bits of equal effect at random, so that unmeasured bits are not tried by index."""
        self.rng.shuffle(self._tie_ranks)

    def rank_bits(self, bits: Ints) -> Ints:
        """Sort `bits` by estimated effect, in ascending order."""
        return bits[np.argsort(self._effects[bits], kind="stable")]

    def measure_bits(self, walk: Walk, bits: Ints, low: int, high: int) -> None:
        """Score one move for each of `bits`, of which from `low` to `high` may be set.

        A bit is flipped alone or, if that is infeasible, with the first bit of the opposite value.
        """
        is_set = walk.mask[bits]
        first_set, first_clear = is_set.argmax(), is_set.argmin()
        bit_to_clear = bits[first_set] if is_set.sum() == high else NO_BIT
        bit_to_set = bits[first_clear] if is_set.sum() == low else NO_BIT
        values = walk.scores(np.column_stack([bits, np.where(is_set, bit_to_set, bit_to_clear)]))
        with np.errstate(invalid="ignore"):
            effects = np.where(is_set, walk.value - values, values - walk.value)
            # Subtract the paired bits' effects. With two, only their difference is identifiable.
            if bit_to_clear != NO_BIT:
                effects[~is_set] += (
                    self._effects[bit_to_clear] if low == high else effects[first_set]
                )
            if bit_to_set != NO_BIT:
                effects[is_set] += effects[first_clear]
        if len(finite_effects := effects[np.isfinite(effects)]):
            effects = np.clip(effects, finite_effects.min(), finite_effects.max())
            self._effects[bits] = np.where(np.isnan(effects), self._effects[bits], effects)
            self._measured_at[bits] = self._update_count

    def update_estimates(self, moves: Ints, old_values: Floats | float, new_values: Floats) -> None:
        """Split each move's prediction error between its bits, by the age of their estimates."""
        effects, measured_at = self._effects, self._measured_at
        with np.errstate(invalid="ignore"):
            changes = new_values - old_values
        for (bit_to_clear, bit_to_set), change in zip(
            moves.tolist(), changes.tolist(), strict=True
        ):
            if not math.isfinite(change) or bit_to_clear == bit_to_set:
                continue
            self._update_count += 1
            measured_at[NO_BIT] = self._update_count
            ages = (
                self._update_count - measured_at[bit_to_clear],
                self._update_count - measured_at[bit_to_set],
            )
            error = (change - effects[bit_to_set] + effects[bit_to_clear]) / (ages[0] + ages[1])
            effects[bit_to_clear] -= error * ages[0]
            effects[bit_to_set] += error * ages[1]
            measured_at[bit_to_clear] = measured_at[bit_to_set] = self._update_count

    def predict_changes(self, moves: Ints) -> Floats:
        """Estimate each move's change of the objective."""
        return self._effects[moves[:, 1]] - self._effects[moves[:, 0]]

    def may_improve(self, moves: Ints, current_value: float, best_value: float) -> Mask:
        """Return which moves are predicted to lead from `current_value` to below `best_value`."""
        return is_improvement(current_value + self.predict_changes(moves), best_value)

    def _sort_bits(self, bits: Ints) -> None:
        # The previous order is nearly sorted, so sorting is fast. Complex numbers sort by their
        # real part first, so `_tie_ranks` only breaks ties.
        bits[:] = bits[np.argsort(self._effects[bits] + 1j * self._tie_ranks[bits], kind="stable")]


def is_improvement(values: Floats | float, best_value: float) -> Any:
    """Return whether `values` are below `best_value` by more than rounding error."""
    return values < best_value * (1 - math.copysign(RELATIVE_TOLERANCE, best_value))
