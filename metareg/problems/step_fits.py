"""Fits of step dummies on fixed rows under a fixed autocorrelation, and a local search of them."""

import math

import numpy as np

from metareg.kernels import steps
from metareg.support.arrays import Floats, Ints

MIN_VARIANCE = 1e-12  # In robust units of y. A smaller residual variance is rounding error.
MAX_FAILURES = 3  # Forward selection stops after this many additions without a new best.

#: The first row of each new level, in ascending order, counted among the kept rows
Starts = tuple[int, ...]


class StepFits:
    """Generalised least squares on the kept `rows`, with the `used` columns and any steps.

    `columns` and `roots` are as in `metareg.kernels.steps`. `fit_count` counts the fits so far.
    """

    def __init__(self, columns: Floats, roots: Floats, rows: Ints, rho: float, used: Ints) -> None:
        self.columns, self.rows, self.used, self.n = columns, rows, used, len(roots)
        self.sums, self.subdiagonal = np.zeros((len(columns), len(rows) + 1)), np.empty(len(rows))
        self.roots, self.min_rss, self.fit_count = roots, MIN_VARIANCE * self.n, 0
        self.set_rho(rho)

    def set_rho(self, rho: float) -> None:
        """Change the autocorrelation in place: new arrays cost a long series many page faults."""
        self.gram = steps.accumulate_products(
            self.columns, self.roots, self.rows, rho, self.sums, self.subdiagonal
        )

    def locate_steps(self, step_rows: Ints) -> Starts:
        """Move each step to the next kept row, and drop those that then have no effect."""
        indices = set(self.rows.searchsorted(step_rows).tolist())
        return tuple(sorted(indices - {len(self.rows)}))

    def solve(self, starts: Starts) -> Floats:
        """Return the swept Gram matrix of `solve_steps`, with the RSS at or above its floor."""
        self.fit_count += 1
        indices = np.array(starts, np.intp)
        swept = steps.solve_steps(self.gram, self.sums, self.subdiagonal, self.used, indices)
        swept[-1, -1] = max(swept[-1, -1], self.min_rss)
        return swept

    def compute_residuals(self, starts: Starts, swept: Floats) -> Floats:
        """Compute the residuals of all rows, also the excluded ones."""
        q, jumps = len(self.used), np.zeros(self.n)
        jumps[self.rows[list(starts)]] = swept[-1, q:-1]
        return self.columns[-1] - swept[-1, :q] @ self.columns[self.used] - jumps.cumsum()

    def profile_position(
        self, starts: Starts | Ints, index: int, margin: int
    ) -> tuple[int, Floats]:
        """Call `profile_step` for the step `index` of `starts`."""
        self.fit_count += 1
        products, indices = (self.gram, self.sums, self.subdiagonal), np.asarray(starts, np.intp)
        return steps.profile_step(*products, self.used, indices, index, margin, self.min_rss)


class StepSearch:
    """Minimise n log RSS plus `penalty` for each step, over levels of `min_length` rows or more."""

    def __init__(self, fits: StepFits, penalty: float, min_length: int, max_steps: int) -> None:
        self.fits, self.penalty = fits, penalty
        self.min_length, self.max_steps = min_length, max_steps

    def improve(self, starts: Starts) -> Starts:
        """Add steps, move each to its best row, and remove those that do not pay their penalty."""
        starts = self._add_steps(self._drop_short_levels(starts))
        while (pruned := self._remove_steps(starts := self._move_steps(starts))) != starts:
            starts = pruned
        return starts

    def _score(self, step_count: int, rss: float) -> float:
        return self.fits.n * math.log(rss) + self.penalty * step_count

    def _drop_short_levels(self, starts: Starts) -> Starts:
        kept = [0]
        for start in starts:
            if kept[-1] + self.min_length <= start <= len(self.fits.rows) - self.min_length:
                kept.append(start)
        return tuple(kept[1:])

    def _add_steps(self, starts: Starts) -> Starts:
        """Select forward until additions stop paying. Some pay only together with later ones."""
        best_value, failure_count = math.inf, 0
        while True:
            swept = self.fits.solve(starts)
            value = self._score(len(starts), swept[-1, -1])
            failure_count = 0 if value < best_value else failure_count + 1
            best_value = min(best_value, value)
            if failure_count == MAX_FAILURES or value > best_value + self.penalty / 2:
                return starts
            additions = self._propose_steps(starts, swept)
            # Levels hardly interact, so each gets its step at once if that clearly pays.
            min_gain = self.penalty * swept.item(-1) / self.fits.n
            added = [
                int(start)
                for rank, (gain, *new) in enumerate(additions)
                if not rank or gain > max(min_gain, additions[0][0] / 4)
                for start in new
                if gain > 0 and start
            ][: self.max_steps - len(starts)]
            if not added:
                return starts
            starts = tuple(sorted([*starts, *added]))

    def _propose_steps(self, starts: Starts, swept: Floats) -> list[list[float]]:
        """List the rows of `propose_steps`, by decreasing gain."""
        fits, indices = self.fits, np.array(starts, np.intp)
        proposals = steps.propose_steps(
            fits.sums, fits.subdiagonal, fits.used, indices, swept, self.min_length
        )
        return sorted(proposals.tolist(), reverse=True)

    def _move_steps(self, starts: Starts) -> Starts:
        moved = np.array(starts, np.intp)
        for index in range(len(moved)):
            low, rss = self.fits.profile_position(moved, index, self.min_length)
            moved[index] = low + rss.argmin()
        return tuple(moved.tolist())

    def _remove_steps(self, starts: Starts) -> Starts:
        """Eliminate backward, and return the best set on the way.

        Some steps are superfluous only together, so it continues until the loss is clear.
        """
        fits, q = self.fits, len(self.fits.used)
        block = fits.solve(starts)[None, q:, q:].copy()
        order, _, rss = steps.eliminate_steps(block, np.ones(1), fits.min_rss, 0)
        best_value, best_count = self._score(len(starts), rss[0]), 0
        for count in range(1, len(rss)):
            fits.fit_count += 1
            value = self._score(len(starts) - count, rss[count])
            if value > best_value + MAX_FAILURES * self.penalty:
                break
            if value < best_value:
                best_value, best_count = value, count
        return tuple(sorted(starts[index] for index in order[best_count:].tolist()))
