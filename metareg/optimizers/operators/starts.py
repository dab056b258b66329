"""Random starts for the optimizers that use only objective values."""

import numpy as np

from metareg.optimizers.run import Run
from metareg.optimizers.walk import Walk
from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Mask

MAX_START_FRACTION = 0.25  # The maximum fraction of a budget used for random starts
START_BITS = 12_000  # Random starts × bits in a mask: many starts for small problems only


def build_random_start(run: Run) -> Walk:
    """Start a walk at the best of some random masks."""
    count = int(min(compute_start_count(run.problem), MAX_START_FRACTION * run.remaining))
    masks = run.with_start(sample_equal_size_masks(run.problem, max(1, count), run.rng))
    return Walk(run, masks[run.evaluate(masks).argmin() if count > 1 else 0])


def sample_equal_size_masks(problem: SubsetProblem, count: int, rng: np.random.Generator) -> Mask:
    """Draw random masks that all set the same number of bits.

    With mixed sizes, the masks that exclude the fewest rows would score best and dominate the
    search before any mask had found the outliers.
    """
    masks = np.tile(problem.sample(rng, 1), (count, 1))
    for bits, _, _ in problem.limits:
        rng.permuted(masks[:, bits], axis=1, out=masks[:, bits])
    return masks


def compute_start_count(problem: SubsetProblem) -> int:
    """Return how many random masks to score before a search starts from the best.

    When outliers mask each other, the objective improves only once all of them are excluded. In a
    small problem, random sampling finds such a mask more often than local search does.
    """
    return START_BITS // problem.n_var
