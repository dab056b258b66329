"""Mutation of a population by single moves, which also makes duplicates unique."""

import numpy as np

from metareg.kernels.compiler import kernel
from metareg.kernels.moves import flip_bits
from metareg.optimizers.operators.duplicates import MAX_STORED_HASHES, hash_masks
from metareg.optimizers.operators.move_sampling import MoveSampler
from metareg.support.arrays import Floats, Ints, Mask

MAX_MUTATION_ROUNDS = 5  # The maximum number of moves applied to a child to make it unique


@kernel
def _apply_moves(masks: Mask, moves: Ints) -> None:
    for k in range(len(masks)):
        flip_bits(masks[k], moves[k, 0], moves[k, 1])


class MoveMutation:
    """Mutates children by the moves of `sampler`, and reports their objectives back to it."""

    def __init__(self, sampler: MoveSampler) -> None:
        self.problem, self.rng, self._sampler = sampler.problem, sampler.rng, sampler
        self._values: dict[int, float] = {}  # NaN until the mask is scored
        self._keys: list[int] = []  # The hashes of the masks last returned
        self._origins: dict[int, tuple[int, list[int]]] = {}  # By child: parent hash and last move

    def __call__(self, masks: Mask, mutated: Mask | None = None) -> Mask:
        """Mutate the `mutated` masks and duplicates in place. `record_objectives` must follow."""
        if len(self._values) > MAX_STORED_HASHES:
            self._values.clear()
        self._keys, self._origins = hash_masks(masks), {}
        is_mutated = [False] * len(masks) if mutated is None else mutated.tolist()
        rows = [k for k, key in enumerate(self._keys) if is_mutated[k] or not self._add_key(key)]
        for _ in range(MAX_MUTATION_ROUNDS):
            if not rows:
                break
            indices = np.array(rows)
            children = masks.take(indices, axis=0)
            moves = self._sampler.sample_moves(children)
            _apply_moves(children, moves)
            masks[indices] = children
            for row, move, key in zip(rows, moves.tolist(), hash_masks(children), strict=True):
                self._origins[row], self._keys[row] = (self._keys[row], move), key
            rows = [row for row in rows if not self._add_key(self._keys[row])]
        return masks

    def _add_key(self, key: int) -> bool:
        """Store a mask's hash, and return whether it is new."""
        if key in self._values:
            return False
        self._values[key] = np.nan
        return True

    def record_objectives(self, values: Floats) -> None:
        """Update the sampler from `values`, the objectives of the masks last returned."""
        if not self._sampler.is_guided:
            return
        self._values.update(zip(self._keys, values.tolist(), strict=True))
        if self._origins:
            keys, moves = zip(*self._origins.values(), strict=True)
            parent_values = np.array([self._values.get(key, np.nan) for key in keys])
            self._sampler.update_estimates(
                np.array(moves), parent_values, values[list(self._origins)]
            )
