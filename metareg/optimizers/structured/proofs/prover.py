"""Sharing a run's budget between the trees, until no size is left at which a better mask exists."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from metareg.optimizers.run import Run
from metareg.optimizers.structured.proofs.box_tree import BoxTree, supports_box_tree
from metareg.optimizers.structured.proofs.enumeration import evaluate_completely
from metareg.optimizers.structured.proofs.forest import Forest
from metareg.optimizers.structured.proofs.row_tree import RowTree, supports_row_tree
from metareg.optimizers.structured.proofs.rss_bounds import RssBounds
from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Mask

#: A search yields its estimated work in seconds after each round.
type Search = Iterator[float]

#: The row tree's work relative to the box tree's, by the largest estimate of its own seconds.
ROW_SHARES = {3e2: 2.5, 3e4: 0.25}
#: The box tree waits this long for a row tree with a share, so a small problem never compiles it.
BOX_DELAY_SECONDS = 0.02
#: A proof that is unfinished at this fraction of the budget pauses for a pilot search. A pilot
#: can cost as much as the proof, so an earlier one would prevent proofs that the budget allows.
PILOT_START = 0.5
#: The typical work of proving a fraction of the limits, relative to the first, which is the pilot.
WORK_BY_FRACTION = {0.15: 1.0, 0.35: 1.5, 0.55: 2.0, 0.8: 2.8, 0.95: 3.8, 1.0: 4.6}
MAX_CONCENTRATION_STEPS = 20


@dataclass
class _Turn:
    """A search with its share of the work. That with the least `time`, work / share, is next."""

    time: float
    share: float
    search: Search


class Prover:
    """Branch and bound over the rows of `problem`, against the incumbent of `run`.

    `other_bits` follow the rows in the run's masks, and `problem` has them fixed.

    The box tree bounds the least RSS at every size. That settles a problem whose objective depends
    only on the RSS and the size. For any other, the row tree enumerates the sizes that stay open.
    """

    def __init__(self, run: Run, pool: Executor, problem: SubsetProblem, other_bits: Mask) -> None:
        assert problem.relaxation is not None
        self._run, self._pool, self._other_bits = run, pool, other_bits
        self._basis = problem.relaxation.basis
        self.bounds = RssBounds(problem, self._basis, self._best_rows)
        self.bounds.update_limits(run.best_objective)

    @property
    def _best_rows(self) -> Mask:
        assert self._run.best_mask is not None
        return self._run.best_mask[: self._basis.n]

    def prove(self, report_progress: Callable[[], None]) -> bool:
        """Search until the incumbent is proved, the budget ends, or no tree is left to search."""
        bounds = self.bounds
        bounds.update_limits(self._run.best_objective)
        if not len(bounds.list_open_sizes()):
            return True
        searches: list[_Turn] = []
        if supports_row_tree(self._basis):
            share = self._select_row_share()
            searches.append(_Turn(0 if share else math.inf, share or 1, self._search_rows()))
        searches.append(_Turn(BOX_DELAY_SECONDS, 1, self._search_boxes()))
        while searches and len(bounds.list_open_sizes()):
            turn = min(searches, key=lambda each: each.time)
            if (seconds := next(turn.search, None)) is None:
                searches.remove(turn)
            else:
                turn.time += seconds / turn.share
                report_progress()
        return not len(bounds.list_open_sizes())

    def _select_row_share(self) -> float:
        """Select the row tree's share. With 0, it runs only when no other search is left."""
        sizes = self.bounds.list_open_sizes()
        seconds = len(sizes) * max(
            self._build_row_tree(h).estimate_seconds(self.bounds.limits[h])
            for h in {sizes[0], sizes[len(sizes) // 2]}
        )
        return next((share for limit, share in ROW_SHARES.items() if seconds <= limit), 0.0)

    def _build_row_tree(self, h: int) -> RowTree:
        return RowTree(self._basis, self._best_rows, int(h), self.bounds.penalty)

    def _search_rows(self) -> Search:
        bounds = self.bounds
        while len(sizes := bounds.list_open_sizes()):
            forest = Forest(self._build_row_tree(h := sizes[-1]))
            while forest.subtrees and h in bounds.list_open_sizes():
                leaves, seconds = forest.advance(self._run, self._pool, bounds.limits)
                self._evaluate_rows(leaves)
                bounds.is_enumerated[h] = not forest.subtrees
                yield seconds

    def _search_boxes(self) -> Search:
        """Prove the limits or, if the budget is too small for that, a fraction of them."""
        if not supports_box_tree(self._basis, self._best_rows):
            return
        self._concentrate(self._best_rows)
        run, proof, start = self._run, self._prove_fraction(1.0), self._run.progress
        for seconds in proof:
            yield seconds
            if run.progress > PILOT_START:
                break
        else:
            return
        # A depth-first search bounds nothing until it ends, so measure what the budget allows.
        (fractions, works), pause = zip(*WORK_BY_FRACTION.items(), strict=True), run.progress
        yield from self._prove_fraction(fractions[0])
        pilot_work, remaining_work = run.progress - pause, 1 - run.progress
        if remaining_work + pause - start < works[-1] * pilot_work:
            fraction = float(np.interp(remaining_work / pilot_work, works, fractions))
            yield from self._prove_fraction(fraction)
        yield from proof

    def _prove_fraction(self, fraction: float) -> Search:
        """Raise the lower bounds on the RSS to `fraction` times the search's limits."""
        bounds = self.bounds
        if not ((limits := fraction * bounds.compute_search_limits()) > bounds.lower).any():
            return
        forest = Forest(BoxTree(self._basis, self._best_rows, limits))
        while forest.subtrees:
            leaves, seconds = forest.advance(self._run, self._pool, limits)
            for leaf in leaves:
                self._concentrate(leaf)
            # Limits only fall, so every node is pruned at no less than their final values.
            np.minimum(limits, fraction * bounds.compute_search_limits(), out=limits)
            if not forest.subtrees:
                np.maximum(bounds.lower, limits, out=bounds.lower)
            yield seconds

    def _concentrate(self, mask: Mask) -> None:
        """Evaluate a mask, and take concentration steps while they lower the least RSS found."""
        h = np.count_nonzero(~mask)
        for _ in range(MAX_CONCENTRATION_STEPS):
            self._evaluate_rows(mask[None])
            previous_rss, residuals = self.bounds.upper[h], self.bounds.fit_mask(mask)
            if not self.bounds.upper[h] < previous_rss:
                return
            mask = np.ones_like(mask)
            mask[np.argpartition(residuals, h - 1)[:h]] = False

    def _evaluate_rows(self, masks: Mask) -> None:
        if len(masks):
            other_bits = np.tile(self._other_bits, (len(masks), 1))
            evaluate_completely(self._run, np.hstack([masks, other_bits]))
            self.bounds.update_limits(self._run.best_objective)
