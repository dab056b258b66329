"""Duplicate elimination, so that a genetic algorithm does not evaluate a mask twice."""

import math

import numpy as np

from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Ints, Mask

MAX_STORED_HASHES = 1_000_000  # Bounds the memory use


class DuplicateMutation:
    """Stores a hash of each mask that it receives, and mutates duplicates."""

    def __init__(self, problem: SubsetProblem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        self._seen_hashes: set[int] = set()

    def __call__(self, masks: Mask, mutated: Mask | None = None) -> Mask:
        """Mutate the `mutated` masks in place, and then any duplicates, up to three times."""
        if mutated is not None:
            masks[mutated] = mutate_masks(self.problem, masks[mutated], self.rng)
        if len(self._seen_hashes) > MAX_STORED_HASHES:
            self._seen_hashes.clear()
        duplicates = self._find_duplicates(masks, np.arange(len(masks)))
        for _ in range(3):
            if len(duplicates):
                masks[duplicates] = mutate_masks(self.problem, masks[duplicates], self.rng)
                duplicates = self._find_duplicates(masks, duplicates)
        return masks

    def _find_duplicates(self, masks: Mask, rows: Ints) -> Ints:
        duplicates = []
        for row, key in zip(rows, hash_masks(masks[rows]), strict=True):
            if key in self._seen_hashes:
                duplicates.append(row)
            self._seen_hashes.add(key)
        return np.array(duplicates, dtype=np.intp)


def hash_masks(masks: Mask) -> list[int]:
    """Return a 64-bit hash for each mask, valid in this process only."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    return list(map(hash, packed.view(f"V{packed.shape[1]}").ravel().tolist()))


def mutate_masks(problem: SubsetProblem, masks: Mask, rng: np.random.Generator) -> Mask:
    """Flip one bit of each mask. Repair makes that a swap if the size is fixed."""
    changed = masks.copy()
    changed[np.arange(len(masks)), rng.integers(problem.n_var, size=len(masks))] ^= True
    return problem.repair(changed, rng)


def compute_stall_limit(problem: SubsetProblem) -> int:
    """Return the number of generations without improvement after which a population restarts."""
    return 6 + math.ceil(problem.n_var / 10)


def compute_random_key_stall_limit(problem: SubsetProblem) -> int:
    """Return a higher stall limit for random keys, which can change while their masks do not."""
    return 15 + compute_stall_limit(problem)
