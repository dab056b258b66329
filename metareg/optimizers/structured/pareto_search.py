"""`auto` for several objectives: LTS seeds, descents on weighted sums, and Pareto local search."""

import itertools
import math
from collections.abc import Callable

import numpy as np
lazy import moocore

from metareg.kernels.moves import NO_BIT, apply_moves
from metareg.optimizers.run import Run
from metareg.optimizers.structured.descent import Descent
from metareg.optimizers.structured.trimmed_search import MAX_EXCHANGE_ROWS
from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Floats, Ints, Mask

#: The evaluations at an effort of 1, with update formulas and without.
COMPILED_EVALS, INTERPRETED_EVALS = 2_000_000, 30_000
#: Beyond this many swaps of rows, only the rows whose own flips look best are paired.
MAX_SWAPS = 400
#: A budget should cover at least this many neighbourhoods.
MIN_NEIGHBOURHOODS = 100
#: The search ends after this many restarts without a new point, at an effort of 1.
MAX_IDLE_RESTARTS = 200
WEIGHT_DIVISIONS = {2: 6, 3: 3}
MIN_SEED_EVALS = 600
MAX_PATH_SIZES, PATH_STEPS = 256, 20


class ParetoSearch:
    """A search whose every evaluation is offered to the run's archive.

    ``solve(problem, effort)`` returns the best mask that it finds for one objective.
    """

    def __init__(
        self, run: Run, effort: float, solve: Callable[[SubsetProblem, float], Mask]
    ) -> None:
        assert run.archive is not None
        self.run, self.problem, self.archive, self.effort = run, run.problem, run.archive, effort
        self._solve = solve
        self._max_swaps = min(MAX_SWAPS, 16 + run.remaining // MIN_NEIGHBOURHOODS)
        self._explored: set[bytes] = set()
        self._effort_by_predictors: dict[bytes, float] = {}

    def search(self) -> None:
        """Search until restarts find nothing new, or the evaluations for `effort` are used."""
        run, problem = self.run, self.problem
        run.evaluate(problem.sample(run.rng, 1))
        all_predictors = problem.decode(np.arange(problem.n_var) >= problem.n)
        self._seed_rows(all_predictors, self.effort / 10)  # A rough front first
        for weights in _list_weights(problem.n_obj) if problem.compiled else ():
            self._exchange_blocks(self._select_start(weights), weights)
        self._seed_rows(all_predictors, self.effort)
        evals = COMPILED_EVALS if problem.compiled else INTERPRETED_EVALS
        with run.limit_budget(math.ceil(self.effort * evals)):
            for weights in _list_weights(problem.n_obj):
                self._descend(self._select_start(weights), weights)
            idle_count = 0
            while idle_count < self.effort * MAX_IDLE_RESTARTS:
                previous_values = self.archive.values
                self._explore_archive()
                weights = run.rng.dirichlet(np.full(problem.n_obj, 0.5))
                self._descend(self._perturb(self._select_start(weights)), weights)
                idle_count = idle_count + 1 if self.archive.values is previous_values else 0

    def _seed_rows(self, mask: Mask, effort: float) -> None:
        """Solve LTS on the predictors of `mask` at every size, unless done with as much effort."""
        run, n = self.run, self.problem.n
        key, lts = mask[n:].tobytes(), self.problem.row_problem(mask)
        if self._effort_by_predictors.get(key, 0) >= effort or not lts or not lts.relaxation:
            return
        self._effort_by_predictors[key] = effort
        with run.limit_budget(max(MIN_SEED_EVALS, run.remaining // 3)):
            self._solve_sizes(lts, mask, effort)

    def _solve_sizes(self, lts: SubsetProblem, mask: Mask, effort: float) -> None:
        assert lts.relaxation is not None
        run, n, solution = self.run, self.problem.n, self._solve(lts, effort)[None]
        self._evaluate_rows(solution, mask)
        _, low, high = self.problem.limits[0]
        sizes = np.unique(np.linspace(n - high, n - low, MAX_PATH_SIZES).round().astype(np.intp))
        for start in (solution, np.zeros_like(solution)) if low < high else ():
            rows = start.repeat(len(sizes), axis=0)
            Descent(run, lts.relaxation)(rows, PATH_STEPS, n <= MAX_EXCHANGE_ROWS, sizes=sizes)
            self._evaluate_rows(rows, mask)

    def _evaluate_rows(self, rows: Mask, mask: Mask) -> None:
        """Evaluate masks of `rows` with the predictors of `mask`."""
        self.run.evaluate(np.hstack([rows, np.tile(mask[self.problem.n :], (len(rows), 1))]))

    def _scalarise(self, values: Floats, weights: Floats) -> Floats:
        """Weigh the objectives in units of the archive's ranges."""
        ranges = np.ptp(self.archive.values, axis=0) if len(self.archive.values) else 0
        with np.errstate(invalid="ignore"):
            sums = values @ ((weights + 1e-6) / np.where(ranges, ranges, 1))
        return np.where(np.isnan(sums), np.inf, sums)

    def _select_start(self, weights: Floats) -> Mask:
        if not len(self.archive.masks):
            return self.problem.sample(self.run.rng, 1)[0]
        return self.archive.masks[self._scalarise(self.archive.values, weights).argmin()]

    def _perturb(self, mask: Mask) -> Mask:
        """Flip a random number of bits, from a few up to nearly a new mask."""
        rng, bit_count = self.run.rng, self.problem.n_var
        flip_count = math.exp(rng.uniform(math.log(2), math.log(min(bit_count, 40) / 2 + 2)))
        return self.problem.repair(mask ^ (rng.permutation(bit_count) < flip_count), rng)

    def _exchange_blocks(self, mask: Mask, weights: Floats) -> None:
        """Swap the 1, 2, 4, ... rows whose own flips are best under `weights`, while that helps."""
        rows, values = np.arange(self.problem.n), self.run.evaluate(mask)
        while True:
            order = self._scalarise(self._probe_flips(mask, rows), weights).argsort(kind="stable")
            excluded, kept = order[mask[order]], order[~mask[order]]
            candidates = np.tile(mask, (1 + min(len(excluded), len(kept)).bit_length(), 1))
            for exponent, candidate in enumerate(candidates[1:]):
                candidate[excluded[: 2**exponent]], candidate[kept[: 2**exponent]] = False, True
            candidate_values = np.vstack([values, self.run.evaluate(candidates[1:])])
            if not (best := self._scalarise(candidate_values, weights).argmin()):
                return
            mask, values = candidates[best], candidate_values[best]

    def _descend(self, mask: Mask, weights: Floats) -> None:
        """Take the best move under `weights` until none improves, or the path is a known one."""
        values = self.run.evaluate(mask)
        for step in itertools.count():
            if step and mask.tobytes() in self._explored:
                return
            moves, neighbour_values = self._explore(mask)
            sums = self._scalarise(np.vstack([values, neighbour_values]), weights)
            if not (best := sums.argmin()) or math.isclose(sums[best], sums[0]):
                return
            mask, values = apply_moves(mask, moves[best - 1 : best])[0], neighbour_values[best - 1]

    def _explore_archive(self) -> None:
        """Explore the neighbours of every member, also of those that this adds."""
        while pending := [m for m in self.archive.masks if m.tobytes() not in self._explored]:
            for index in self.run.rng.permutation(len(pending))[: 1 + len(pending) // 8]:
                self._explore(pending[index])

    def _explore(self, mask: Mask) -> tuple[Ints, Floats]:
        """Score feasible neighbours of `mask`, and return the moves with their objectives."""
        self._explored.add(mask.tobytes())
        self._seed_rows(mask, self.effort / 10)
        row_moves, *other_moves = (
            self._list_moves(mask, k) for k in range(len(self.problem.limits))
        )
        values = [self._score_row_moves(mask, row_moves)]
        values += [self.run.evaluate(apply_moves(mask, moves)) for moves in other_moves]
        return np.vstack([row_moves, *other_moves]), np.vstack(values)

    def _list_moves(self, mask: Mask, limit_index: int) -> Ints:
        """List the feasible flips, and swaps, within one of the problem's limits."""
        bits, low, high = self.problem.limits[limit_index]
        indices = np.arange(bits.start, bits.stop)
        set_bits, clear_bits = indices[mask[bits]], indices[~mask[bits]]
        flips = np.r_[
            set_bits[: len(mask) * (len(set_bits) > low)],
            clear_bits[: len(mask) * (len(set_bits) < high)],
        ]
        if len(set_bits) * len(clear_bits) > self._max_swaps:
            set_bits, clear_bits = (
                self._select_bits(mask, each) for each in (set_bits, clear_bits)
            )
        swaps = np.column_stack(
            [set_bits.repeat(len(clear_bits)), np.tile(clear_bits, len(set_bits))]
        )
        return np.vstack([_build_flips(flips), swaps])

    def _select_bits(self, mask: Mask, bits: Ints) -> Ints:
        """Select bits to swap: by the Pareto rank of their flips if compiled, else at random."""
        bits, count = self.run.rng.permutation(bits), math.isqrt(self._max_swaps)
        if self.problem.compiled and bits[0] < self.problem.n and len(bits) > count:
            values = np.nan_to_num(self._probe_flips(mask, bits), nan=np.finfo(float).max)
            bits = bits[moocore.pareto_rank(values).argsort(kind="stable")]
        return bits[:count]

    def _probe_flips(self, mask: Mask, rows: Ints) -> Floats:
        """Score flips that may be infeasible, so they are counted but not archived."""
        values = self._apply_update_formulas(mask, _build_flips(rows))
        self.run.count_evaluations(len(values))
        return self._pad_values(values, len(rows))

    def _score_row_moves(self, mask: Mask, moves: Ints) -> Floats:
        if not self.problem.compiled:
            return self.run.evaluate(apply_moves(mask, moves))
        start_seconds, values = self.run.seconds, self._apply_update_formulas(mask, moves)
        self.run.record_points(values, lambda k: apply_moves(mask, moves[k]), start_seconds)
        return self._pad_values(values, len(moves))

    def _apply_update_formulas(self, mask: Mask, moves: Ints) -> Floats:
        """Score as many of `moves` as the budget covers. The caller counts them."""
        count, self.run.structured = self.run.reserve_evaluations(len(moves)), True
        with self.run.suspend_counting():
            return self.problem.score_moves(mask, moves[:count])

    def _pad_values(self, values: Floats, count: int) -> Floats:
        return np.vstack([values, np.full((count - len(values), self.problem.n_obj), np.inf)])


def _build_flips(bits: Ints) -> Ints:
    return np.column_stack([bits, np.full(len(bits), NO_BIT)])


def _list_weights(objective_count: int) -> Floats:
    """List weights on a grid over the simplex, the corners first, since they set the ranges."""
    divisions = WEIGHT_DIVISIONS.get(objective_count, 1)
    picks = itertools.combinations_with_replacement(range(objective_count), divisions)
    grid = np.array([np.bincount(each, minlength=objective_count) for each in picks]) / divisions
    return grid[np.argsort(-grid.max(axis=1), kind="stable")]
