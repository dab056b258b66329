"""A tree search as a set of subtrees, which advance in rounds on the run's threads."""

from concurrent.futures import Executor
from typing import Protocol, Self

import numpy as np

from metareg.optimizers.run import Run
from metareg.support.arrays import Floats, Mask

MAX_SUBTREES = 16  # It is independent of the thread count, so that the results are too.
MAX_FOREST_BYTES = 2**28
SUBTREE_SECONDS = 0.003  # The estimated work of one subtree in one round


class Subtree(Protocol):
    """A depth-first search that can be suspended and split."""

    @property
    def is_finished(self) -> bool:
        """Whether no node is pending."""

    @property
    def seconds_per_eval(self) -> float:
        """An estimate from the problem's size alone, by which work is shared reproducibly."""

    @property
    def byte_count(self) -> int:
        """The memory that a split takes."""

    def expand(self, limits: Floats, max_evals: int) -> tuple[int, Mask]:
        """Search for masks below `limits`, which has an RSS for each number of kept rows.

        Return the number of evaluations, and the masks that no bound excluded.
        """

    def split(self) -> Self | None:
        """Give the shallowest pending work to a new subtree, if there is any to spare."""


class Forest:
    """The unfinished subtrees of one search."""

    def __init__(self, root: Subtree) -> None:
        self.subtrees = [root]
        self._seconds_per_eval = root.seconds_per_eval
        self._max_count = min(MAX_SUBTREES, MAX_FOREST_BYTES // root.byte_count)

    def advance(self, run: Run, pool: Executor, limits: Floats) -> tuple[Mask, float]:
        """Expand every subtree once. Return the leaves to evaluate, and the estimated seconds."""
        count = len(self.subtrees)
        seconds = min(SUBTREE_SECONDS, run.remaining_seconds / (2 * count))
        evals = run.reserve_evaluations(int(count * seconds / self._seconds_per_eval) + count)
        active = self.subtrees[:evals]
        apply = pool.map if run.workers > 1 and len(active) > 1 else map
        results = list(apply(lambda tree: tree.expand(limits, evals // len(active)), active))
        # A subtree ends its last node, which may take it past its share.
        used_evals = min(sum(eval_count for eval_count, _ in results), run.remaining)
        run.count_evaluations(used_evals)
        self.subtrees = [tree for tree in self.subtrees if not tree.is_finished]
        for tree in self.subtrees.copy():
            if len(self.subtrees) < self._max_count and (part := tree.split()) is not None:
                self.subtrees.append(part)
        return np.concatenate(
            [leaves for _, leaves in results]
        ), used_evals * self._seconds_per_eval
