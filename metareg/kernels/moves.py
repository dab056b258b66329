"""The interface through which a search scores flips and swaps."""

from typing import Protocol

import numpy as np

from metareg.kernels.compiler import any_int, kernel
from metareg.kernels.linalg import copy
from metareg.support.arrays import Floats, Ints, Mask

NO_BIT = -1  # The placeholder in a move that flips fewer than two bits


class Moves(Protocol):
    """A current mask, and the objective of its neighbours."""

    @property
    def mask(self) -> Mask:
        """The current mask."""

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped. With none, rescore `mask`."""

    def accept(self) -> None:
        """Make the last proposal the current mask."""


@kernel
def flip_bits(mask: Mask, first: int, second: int) -> None:
    """Flip up to two bits in place."""
    if first != NO_BIT:
        mask[first] = not mask[first]
    if second != NO_BIT:
        mask[second] = not mask[second]


def apply_moves(mask: Mask, moves: Ints) -> Mask:
    """Build a copy of `mask` after each of `moves`. `NO_BIT` flips a spare last column."""
    masks = np.tile(np.append(mask, False).astype(bool), (len(moves), 1))
    for bits in np.transpose(moves):
        masks[np.arange(len(moves)), bits] ^= True
    return masks[:, :-1]


@kernel
def score_feasible(moves: Moves, masks: Mask, values: Floats) -> None:
    """Score the masks whose entry in `values` is 0. The caller marks infeasible ones as inf."""
    for k in range(len(masks)):
        if values[k] == 0:
            copy(masks[k], moves.mask)
            values[k] = moves.propose(any_int(NO_BIT), any_int(NO_BIT))


@kernel
def score_neighbours(state: Moves, masks: Mask, moves: Ints, values: Floats) -> None:
    """Write into each row of `values` a mask's objective, and then that after each of `moves`."""
    for k in range(len(masks)):
        copy(masks[k], state.mask)
        for j in range(-1, len(moves)):  # One call site, since each is compiled separately.
            first, second = (NO_BIT, NO_BIT) if j < 0 else (moves[j, 0], moves[j, 1])
            values[k, j + 1] = state.propose(first, second)
            if j < 0 < len(moves):
                state.accept()
