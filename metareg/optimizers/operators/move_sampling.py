"""Random flips and swaps that keep a mask feasible."""

import numpy as np

from metareg.kernels.compiler import kernel
from metareg.kernels.moves import NO_BIT
from metareg.optimizers.run import Run
from metareg.support.arrays import Floats, Ints, Mask

FLIP_FRACTION = 0.5  # The fraction of moves that are flips, where the size may change either way


@kernel
def _select_rank(count: int, draw: float, is_guided: bool) -> int:
    """Map a uniform `draw` to a rank below `count`.

    If `is_guided`, rank r, from 1, has a probability proportional to log(1 + 1 / r).
    """
    return min(count - 1, int((count + 1) ** draw) - 1 if is_guided else int(count * draw))


@kernel
def _select_moves(
    masks: Mask,
    order: Ints,
    start: int,
    stop: int,
    low: int,
    high: int,
    is_guided: bool,
    random_bits: Ints,
    draws: Floats,
    candidates: Ints,
    moves: Ints,
) -> None:
    """Fill the `moves` whose entry in `random_bits` is from `start` to below `stop`.

    `order` ranks those bits, from the best to set to the best to clear. The rows of `draws` select
    the bit to clear, the bit to set, and whether to flip only one. `candidates` is a work array.
    """
    for row in range(len(masks)):
        # The clear bits by rank, followed by the set bits in reverse order
        clear_count = size = 0
        for bit in order:
            candidates[len(order) - 1 - size if masks[row, bit] else clear_count] = bit
            size += masks[row, bit]
            clear_count += not masks[row, bit]
        moves_per_mask = len(moves) // len(masks)
        for k in range(row * moves_per_mask, (row + 1) * moves_per_mask):
            if not start <= random_bits[k] < stop:
                continue
            bit_to_clear = bit_to_set = NO_BIT
            if size and not (size < high and draws[2, k] < FLIP_FRACTION / 2):
                bit_to_clear = candidates[clear_count + _select_rank(size, draws[0, k], is_guided)]
            if clear_count and not (size > low and draws[2, k] > 1 - FLIP_FRACTION / 2):
                bit_to_set = candidates[_select_rank(clear_count, draws[1, k], is_guided)]
            if low <= size + (bit_to_set != NO_BIT) - (bit_to_clear != NO_BIT) <= high:
                moves[k, 0], moves[k, 1] = bit_to_clear, bit_to_set


class MoveSampler:
    """Draws moves whose bits are uniform. `BitEffects` is the guided implementation.

    A move here is the bit to clear and then the bit to set. Either may be `NO_BIT`.
    """

    is_guided = False  # Whether it learns from scored moves, and favours the first ranks
    draws_per_bit = 8  # A mask counts as a local optimum after this many failed draws for each bit.

    def __init__(self, run: Run) -> None:
        self.problem, self.rng = run.problem, run.rng
        self._orders = [np.arange(bits.start, bits.stop) for bits, _, _ in self.problem.limits]

    def update_estimates(self, moves: Ints, old_values: Floats | float, new_values: Floats) -> None:
        """Learn from scored moves. A uniform sampler has nothing to learn."""

    def may_improve(self, moves: Ints, current_value: float, best_value: float) -> Mask:
        """Return which moves may lead from `current_value` to below `best_value`."""
        return np.ones(len(moves), dtype=bool)

    def sample_moves(self, masks: Mask, moves_per_mask: int = 1) -> Ints:
        """Draw `moves_per_mask` feasible moves for each mask."""
        count = len(masks) * moves_per_mask
        moves = np.full((count, 2), NO_BIT)
        random_bits = self.rng.integers(self.problem.n_var, size=count)
        for (bits, low, high), order in zip(self.problem.limits, self._orders, strict=True):
            self._sort_bits(order)
            limit, draws = (bits.start, bits.stop, low, high), self.rng.random((3, count))
            _select_moves(
                masks,
                order,
                *limit,
                self.is_guided,
                random_bits,
                draws,
                np.empty_like(order),
                moves,
            )
        return moves

    def sample_unique_moves(self, mask: Mask, draw_count: int) -> Ints:
        """Draw moves for one mask, and drop duplicates and empty moves."""
        moves = dict.fromkeys(map(tuple, self.sample_moves(mask[None], draw_count).tolist()))
        moves.pop((NO_BIT, NO_BIT), None)
        return np.array(list(moves), dtype=np.intp).reshape(-1, 2)

    def _sort_bits(self, bits: Ints) -> None:
        """Sort `bits` in place, from the best to set to the best to clear."""
