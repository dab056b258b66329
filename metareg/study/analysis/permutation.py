"""Two-sided permutation tests that hold with ties, where normal approximations reject too often.

Each counts the permutations that are at least as extreme as the data. Where there are too many to
enumerate, it samples them from a fixed seed and counts the data as one more, which keeps the
level (Phipson and Smyth, 2010, Stat. Appl. Genet. Mol. Biol. 9:39).
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import bdtr

from metareg.support.arrays import Floats, Mask

#: The largest pooled sample size n for the exact test, whose cost is O(n⁴).
MAX_EXACT_SIZE = 60
PERMUTATION_COUNT = 19_999
BATCH_ELEMENTS = 1_000_000  # Array elements in one batch of permutations.


def run_rank_sum_tests(
    pairs: Sequence[tuple[Floats, Floats]], permutation_count: int = PERMUTATION_COUNT
) -> tuple[Floats, Floats]:
    """Return A12 and the p-value of Mann and Whitney's test for each pair of samples.

    A12 is the probability that a value of the first is lower than one of the second, with ties as
    halves. Pairs of the same sizes share their permutations, for speed.
    """
    a12, p_values = np.empty(len(pairs)), np.empty(len(pairs))
    by_sizes = defaultdict(list)
    for index, (first, second) in enumerate(pairs):
        by_sizes[len(first), len(second)].append(index)
    for (m, n), indices in by_sizes.items():
        scores = _compute_centred_ranks(np.array([np.concatenate(pairs[k]) for k in indices]))
        sums = scores[:, :m].sum(axis=1)
        a12[indices] = 0.5 - sums / (2 * m * n)
        scores.sort(axis=1)
        if m + n <= MAX_EXACT_SIZE:
            p_values[indices] = [
                _compute_exact_p_value(tuple(row), min(m, n), abs(total))
                for row, total in zip(scores.astype(int).tolist(), sums, strict=True)
            ]
        else:
            batches = _generate_permutations(
                np.arange(m + n) < min(m, n), permutation_count, max(m + n, len(indices))
            )
            extreme_count = sum(
                (np.abs(each @ scores.T) >= np.abs(sums)).sum(axis=0) for each in batches
            )
            p_values[indices] = (1 + extreme_count) / (1 + permutation_count)
    return a12, p_values


def compute_min_p_value(m: int, n: int) -> float:
    """Return the lowest p-value that samples of these sizes can give, with or without ties."""
    return (2 if m == n else 1) / math.comb(m + n, m)


def run_sign_test(differences: Floats) -> float:
    """Return the p-value of the sign test, which excludes differences of zero."""
    wins, losses = np.sum(differences < 0), np.sum(differences > 0)
    return 1.0 if wins == losses else float(2 * bdtr(min(wins, losses), wins + losses, 0.5))


def run_sign_flip_tests(differences: Floats, permutation_count: int) -> Floats:
    """Return, for each column of paired differences, the p-value that their sum is 0."""
    count = len(differences)
    # The slack lets a sum tie with itself, though it is added up in another order.
    observed = np.abs(differences.sum(axis=0)) - 1e-12 * np.abs(differences).sum(axis=0)
    if count <= math.log2(permutation_count):
        signs = 1.0 - 2 * (np.arange(2**count)[:, None] >> np.arange(count) & 1)
        return np.mean(np.abs(signs @ differences) >= observed, axis=0)
    rng, extreme_count = np.random.default_rng(0), np.zeros(differences.shape[1])
    batch_size = max(1, BATCH_ELEMENTS // max(differences.shape))
    for start in range(0, permutation_count, batch_size):
        shape = min(batch_size, permutation_count - start), count
        signs = 1.0 - 2 * rng.integers(2, size=shape, dtype=bool)
        extreme_count += np.sum(np.abs(signs @ differences) >= observed, axis=0)
    return (1 + extreme_count) / (1 + permutation_count)


def run_friedman_test(table: Floats) -> float:
    """Return the p-value of Friedman's test that the columns rank alike within the rows."""
    scores = _compute_centred_ranks(table)
    scores = scores[scores.any(axis=1)]
    if scores.shape[1] == 2 or not len(scores):
        return run_sign_test(scores[:, 0])
    observed = np.square(scores.sum(axis=0)).sum()
    # Makes the result independent of row order.
    ordered = np.array(sorted(np.sort(scores).tolist()))
    tables = _generate_permutations(ordered, PERMUTATION_COUNT, scores.size)
    extreme_count = sum(
        np.sum(np.square(each.sum(axis=1)).sum(axis=1) >= observed) for each in tables
    )
    return float(1 + extreme_count) / (1 + PERMUTATION_COUNT)


def _compute_centred_ranks(rows: Floats) -> Floats:
    """Rank within rows, centred and doubled to integers, so that their sums compare exactly."""
    return 2 * pd.DataFrame(rows).rank(axis=1).to_numpy() - (rows.shape[1] + 1)


@lru_cache(maxsize=4096)
def _compute_exact_p_value(scores: tuple[int, ...], size: int, observed: float) -> float:
    """Return the fraction of `size`-subsets of the sorted `scores` with |sum| ≥ `observed`."""
    offsets = [score - scores[0] for score in scores]
    counts = np.zeros((size + 1, size * offsets[-1] + 1))  # By subset size and sum.
    counts[0, 0] = 1
    for index, offset in enumerate(offsets):
        rows = min(index + 1, size)
        width = (rows - 1) * offset + 1
        counts[1 : rows + 1, offset : offset + width] += counts[:rows, :width]
    sums = np.arange(counts.shape[1]) + size * scores[0]
    return float(counts[size, np.abs(sums) >= observed].sum() / counts[size].sum())


def _generate_permutations(
    values: Floats | Mask, permutation_count: int, copy_size: int
) -> Iterator[Floats]:
    """Yield batches of copies, permuted along the last axis. Each needs `copy_size` elements."""
    rng, batch_size = np.random.default_rng(0), max(1, BATCH_ELEMENTS // copy_size)
    for start in range(0, permutation_count, batch_size):
        copies = np.repeat(
            values[None].astype(float), min(batch_size, permutation_count - start), axis=0
        )
        yield rng.permuted(copies, axis=-1, out=copies)
