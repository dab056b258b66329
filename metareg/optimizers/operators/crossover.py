"""Crossover that keeps masks feasible."""

import numpy as np

from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Mask


def uniform_crossover(
    problem: SubsetProblem, first_parents: Mask, second_parents: Mask, rng: np.random.Generator
) -> Mask:
    """Keep the parents' common bits, and set others with probability 1/2, within the limits."""
    children = first_parents & second_parents
    for bits, low, high in problem.limits:
        differing = (first_parents[:, bits] != second_parents[:, bits]).ravel().nonzero()[0]
        rows, columns = np.divmod(differing, bits.stop - bits.start)
        counts, common_counts = (
            np.bincount(rows, minlength=len(children)),
            children[:, bits].sum(axis=1),
        )
        target_counts = np.minimum(
            np.maximum(rng.binomial(counts, 0.5), low - common_counts), high - common_counts
        )
        # Shuffle each child's differing bits, and set the first `target_counts` of them.
        columns = columns[np.lexsort((rng.random(len(rows)), rows))]
        selected = np.arange(len(rows)) < (counts.cumsum() - counts + target_counts)[rows]
        children[rows[selected], bits.start + columns[selected]] = True
    return children
