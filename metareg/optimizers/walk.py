"""A current mask and its neighbours, scored by update formulas where the problem has them."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from metareg.kernels.compiler import compiled_methods, kernel
from metareg.kernels.dispatch import select_implementation
from metareg.kernels.moves import NO_BIT, Moves, flip_bits
from metareg.optimizers.pacing import Pacer
from metareg.optimizers.run import RELATIVE_TOLERANCE, Run
from metareg.problems.base import SubsetProblem, build_objective_count_error
from metareg.problems.metering import RescoringMoves
from metareg.support.arrays import Floats, Ints, Mask

# Modes of `_try_moves`: score a move, apply it if it improves the objective, always apply it, or
# score it even if it is infeasible (and never record it as the best).
SCORE, IMPROVE, TAKE, PROBE = range(4)
MIN_SWAP_CANDIDATES = 8  # The minimum number of set bits, and of clear bits, paired exhaustively
SHUFFLE_BLOCK_SIZE = 4096  # Rows that fit in the CPU cache together
FIRST_BATCH_SIZE = 16  # In moves
SCORE_CACHE_SIZE = 16  # The number of recent `scores` calls whose values `take` reuses


@compiled_methods
class BitCounts(NamedTuple):
    """Counts a mask's set bits, to tell which moves keep it feasible.

    There is one count for the rows and, if the mask also chooses predictors, one for those.
    """

    row_count: int
    totals: Ints
    lower_bounds: Ints
    upper_bounds: Ints

    def compute_count_change(self, mask: Mask, bit: int, segment: int) -> int:
        """Return the change in ``totals[segment]`` if `bit` is flipped: 1, -1 or 0."""
        in_segment = bit != NO_BIT and (bit >= self.row_count) == (segment == 1)
        return (-1 if mask[bit] else 1) if in_segment else 0

    def is_feasible_move(self, mask: Mask, first: int, second: int) -> bool:
        """Return whether the mask is feasible after this move."""
        for k in range(len(self.totals)):
            count = (
                self.totals[k]
                + self.compute_count_change(mask, first, k)
                + self.compute_count_change(mask, second, k)
            )
            if not self.lower_bounds[k] <= count <= self.upper_bounds[k]:
                return False
        return True

    def count_move(self, mask: Mask, first: int, second: int) -> None:
        """Update `totals` for a move. Call it before `mask` is changed."""
        for k in range(len(self.totals)):
            self.totals[k] += self.compute_count_change(mask, first, k) + self.compute_count_change(
                mask, second, k
            )


def count_set_bits(problem: SubsetProblem, mask: Mask) -> BitCounts:
    """Count the set bits of `mask` against the problem's limits."""
    counts_and_bounds = [
        (np.count_nonzero(mask[bits]), low, high) for bits, low, high in problem.limits
    ]
    return BitCounts(problem.n, *np.array(counts_and_bounds, dtype=np.intp).T.copy())


class MoveLog(NamedTuple):
    """The moves that a loop tried, their objectives (NaN if not scored), and which it applied."""

    moves: Ints
    values: Floats
    taken: Mask


class Walk:
    """Flips and swaps from a current mask, counted by the run.

    A move is a pair of bits to flip, and the second may be -1 for none. Moves are scored by update
    formulas where the problem has them, which is much faster than `Run.evaluate`.

    Parameters
    ----------
    run : Run
        The run whose budget the moves use.
    mask : ndarray of bool
        A feasible mask to start from.
    structured : bool, default False
        Whether `descend` may rank bits by scoring infeasible masks, which the built-in problems
        allow. A run in which it does so is marked as structured.

    Attributes
    ----------
    mask : ndarray of bool
        The current mask, which must not be modified.
    value : float
        Its objective.

    Examples
    --------
    >>> from metareg import datasets, problems
    >>> problem = problems.LTS(*datasets.load("stackloss"), h=17)
    >>> run = Run(problem)
    >>> walk = Walk(run, problem.sample(run.rng, 1)[0])
    >>> walk.improve(walk.random_moves(50))
    True
    """

    def __init__(self, run: Run, mask: Mask, structured: bool = False) -> None:
        self.run, self.problem = run, run.problem
        if self.problem.n_obj > 1:
            raise build_objective_count_error("A Walk", self.problem)
        with run.suspend_counting():
            self._state = run.problem.moves()
        self._can_probe = structured and self.problem.compiled and self.problem.scores_infeasible
        batch_size = (
            1 if run.remaining_seconds < math.inf else FIRST_BATCH_SIZE
        )  # A move may be slow.
        self._pacer = Pacer(batch_size, predictable_duration=self.problem.compiled)
        self._score_cache: deque[tuple[Ints, Floats]] = deque(maxlen=SCORE_CACHE_SIZE)
        self.mask = self._state.mask
        self.jump(mask)

    def jump(self, mask: Mask) -> None:
        """Move to any feasible mask.

        Parameters
        ----------
        mask : ndarray of bool
            The new current mask.
        """
        self.mask[:] = mask
        self._counts = count_set_bits(self.problem, self.mask)
        self.value = math.inf
        self._try_in_batches(np.array([[NO_BIT, NO_BIT]]), TAKE)

    def take(self, moves: Ints) -> None:
        """Apply one move, or several in order, even if the objective increases.

        A move that `scores` has just scored from this mask is not counted again.

        Parameters
        ----------
        moves : ndarray of int, shape (k, 2)
            The bits that each move flips; -1 means no bit.
        """
        moves = self._validate_moves(moves)
        if len(moves) and (value := self._get_cached_value(moves[0])) is not None:
            self._apply_cached_move(moves[:1], value)
            moves = moves[1:]
        self._try_in_batches(moves, TAKE)

    def _get_cached_value(self, move: Ints) -> float | None:
        for moves, values in reversed(self._score_cache):
            matches = (moves == move).all(axis=1) | (moves == move[::-1]).all(axis=1)
            if len(cached_values := values[matches & ~np.isnan(values)]):
                return float(cached_values[0])
        return None

    def _apply_cached_move(self, move: Ints, value: float) -> None:
        """Apply a move with a cached `value`, and update the evaluator without counting it."""
        if isinstance(self._state, RescoringMoves):
            self._counts.count_move(self.mask, *move[0])
            flip_bits(self.mask, *move[0])
        else:
            self._run_loop(_try_moves, move, TAKE)
        self.value = value
        self._score_cache.clear()

    def scores(self, moves: Ints) -> Floats:
        """Score moves without applying any.

        Parameters
        ----------
        moves : ndarray of int, shape (k, 2)
            The bits that each move flips; -1 means no bit.

        Returns
        -------
        ndarray of shape (k,)
            The objective after each move; infinite if it is infeasible.
        """
        moves = self._validate_moves(moves)
        values = self._try_in_batches(moves, SCORE)
        self._score_cache.append((moves, values))
        return np.where(np.isnan(values), np.inf, values)

    def improve(self, moves: Ints) -> bool:
        """Try the moves in order, and apply each one that lowers the objective.

        Parameters
        ----------
        moves : ndarray of int, shape (k, 2)
            The bits that each move flips; -1 means no bit.

        Returns
        -------
        bool
            Whether the objective decreased.
        """
        previous_value = self.value
        self._try_in_batches(self._validate_moves(moves), IMPROVE)
        return self.value < previous_value

    def random_moves(self, count: int) -> Ints:
        """Draw random swaps and, where the size may vary, mostly flips.

        Parameters
        ----------
        count : int
            The number of moves.

        Returns
        -------
        ndarray of int, shape (count, 2)
            The moves.
        """
        rng, moves = self.run.rng, np.full((count, 2), NO_BIT)
        moves[:, 0] = rng.integers(len(self.mask), size=count)
        bit_groups = np.flatnonzero(self.mask), np.flatnonzero(~self.mask)
        if len(bit_groups[0]) and len(bit_groups[1]):
            swaps = moves if self.problem.fixed_size else moves[: count // 4]
            for column, bit_group in enumerate(bit_groups):
                swaps[:, column] = bit_group[rng.integers(len(bit_group), size=len(swaps))]
        return moves

    def flips(self, first: int = 0) -> Ints:
        """List the flips of single bits.

        Parameters
        ----------
        first : int, default 0
            The lowest bit to flip.

        Returns
        -------
        ndarray of int, shape (k, 2)
            The moves, shuffled within blocks whose rows fit in cache.
        """
        bits = np.arange(first, len(self.mask))
        for start in range(0, len(bits), SHUFFLE_BLOCK_SIZE):
            self.run.rng.shuffle(bits[start : start + SHUFFLE_BLOCK_SIZE])
        return np.column_stack([bits, np.full(len(bits), NO_BIT)])

    def promising_swaps(self) -> Ints:
        """List swaps between the bits with the lowest objective when flipped alone.

        Returns
        -------
        ndarray of int, shape (k, 2)
            The moves, ordered by their bits' ranks. They are random unless the walk is `structured`
            and the problem scores infeasible masks.
        """
        if not self._can_probe:
            return self.random_moves(4 * len(self.mask))
        flips, self.run.structured = self.flips(), True
        bits = flips[np.argsort(self._try_in_batches(flips, PROBE), kind="stable"), 0]
        candidate_count = max(MIN_SWAP_CANDIDATES, len(bits) // 16 if len(bits) < 1024 else 64)
        clear_bits, set_bits = bits[~self.mask[bits]], bits[self.mask[bits]]
        ranks = np.add.outer(
            np.arange(len(clear_bits[:candidate_count])), np.arange(len(set_bits[:candidate_count]))
        )
        i, j = np.unravel_index(np.argsort(ranks, axis=None, kind="stable"), ranks.shape)
        # A long mask needs more swaps, so bits of equal rank beyond `candidate_count` are paired.
        remaining_ranks = np.arange(
            candidate_count, min(len(clear_bits), len(set_bits), len(bits) // 16)
        )
        return np.column_stack(
            [clear_bits[np.append(i, remaining_ranks)], set_bits[np.append(j, remaining_ranks)]]
        )

    def descend(self) -> None:
        """Run local search until no flip and none of `promising_swaps` lowers the objective."""
        while True:
            flipped = not self.problem.fixed_size and self.improve(self.flips())
            if not flipped and not self.improve(self.promising_swaps()):
                return

    def _validate_moves(self, moves: Ints) -> Ints:
        moves = np.array(moves, dtype=np.intp, order="C").reshape(-1, 2)
        if len(moves) and not NO_BIT <= moves.min() <= moves.max() < len(self.mask):
            raise ValueError(
                f"moves must contain bit indices from 0 to {len(self.mask) - 1}, or -1 for no bit, "
                f"but ranges from {moves.min()} to {moves.max()}."
            )
        return moves

    def _try_in_batches(self, moves: Ints, mode: int) -> Floats:
        values, start = np.empty(len(moves)), 0
        for count in self.batches(len(moves)):
            batch = slice(start, start + count)
            values[batch] = self.drive(_try_moves, moves[batch], mode, recorded=mode != PROBE)
            start += count
        return values

    def _run_loop(self, loop: Callable[..., float], moves: Ints, *args: Any) -> MoveLog:
        log = MoveLog(moves, np.full(len(moves), np.nan), np.zeros(len(moves), dtype=bool))
        implementation = select_implementation(None, loop, state_is_compiled=self.problem.compiled)
        # Only an interpreted loop calls the problem's metered methods.
        with nullcontext() if implementation is loop else self.run.suspend_counting():
            self.value = implementation(self._state, self._counts, self.value, log, *args)
        if self._score_cache and log.taken.any():
            self._score_cache.clear()
        return log

    def batches(self, total: int) -> Iterator[int]:
        """Split steps into batches, between which Ctrl-C and the time budget are checked.

        Parameters
        ----------
        total : int
            The number of steps.

        Yields
        ------
        int
            The size of the next batch, which the budget covers.
        """
        yield from self._pacer.generate_batch_sizes(self.run, total)

    def drive(
        self, loop: Callable[..., float], moves: Ints, *args: Any, recorded: bool = True
    ) -> Floats:
        """Run a search loop, compiled if the problem is, and report its work to the run.

        Parameters
        ----------
        loop : callable
            A kernel ``loop(state, counts, value, log, *args)`` that returns the new current value.
        moves : ndarray of int, shape (k, 2)
            The moves for the loop to read, or an array for it to write them in.
        *args
            Further arguments of `loop`.
        recorded : bool, default True
            Whether a scored mask may become the run's best.

        Returns
        -------
        ndarray of shape (k,)
            The objective of each move; NaN if it was not scored.
        """
        run, start_time, best_mask = self.run, self.run.seconds, self.mask.copy()
        log = self._run_loop(loop, moves, *args)
        scored = ~np.isnan(log.values)
        improvement_indices = run.find_improvements(log.values) if recorded else np.arange(0)
        if not len(improvement_indices):
            run.count_evaluations(int(np.count_nonzero(scored)))
            if recorded and run.best_mask is None:
                run.best_mask = best_mask
            return log.values
        applied_moves = np.append(
            moves[: improvement_indices[-1]][log.taken[: improvement_indices[-1]]],
            moves[improvement_indices[-1]],
        )
        np.logical_xor.at(best_mask, applied_moves[applied_moves != NO_BIT], True)
        evaluation_counts = np.cumsum(scored)
        run.record_improvements(
            int(evaluation_counts[-1]),
            start_time,
            evaluation_counts[improvement_indices] - 1,
            log.values[improvement_indices],
            best_mask,
        )
        return log.values


@kernel
def _try_moves(state: Moves, counts: BitCounts, current: float, log: MoveLog, mode: int) -> float:
    for k in range(len(log.moves)):
        first, second = max(log.moves[k, 0], log.moves[k, 1]), min(log.moves[k, 0], log.moves[k, 1])
        if first == second != NO_BIT or not (
            mode == PROBE or counts.is_feasible_move(state.mask, first, second)
        ):
            continue
        value = state.propose(first, second)
        log.values[k] = value = value if value < math.inf else math.inf
        if mode == TAKE or (mode == IMPROVE and value + RELATIVE_TOLERANCE * abs(value) < current):
            counts.count_move(state.mask, first, second)
            state.accept()
            log.taken[k], current = True, value
    return current
