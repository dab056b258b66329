"""Simulated annealing with an adaptive temperature.

The schedule sets a target acceptance rate for uphill moves, which decays geometrically over a
cycle. The temperature decreases after each accepted uphill move and increases after each rejected
one, so the rate tracks its target for any scale or sign of the objective.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metareg.kernels.compiler import compiled_methods
from metareg.kernels.moves import NO_BIT
from metareg.optimizers.operators.starts import (
    MAX_START_FRACTION,
    compute_start_count,
    sample_equal_size_masks,
)
from metareg.optimizers.walk import BitCounts
from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.checks import check_integer, check_number

TEMPERATURE, RATE, DECAY = range(3)  # Indices into `Annealer.cooling`
FIRST_RATE, LAST_RATE = 0.1, 0.002  # Target acceptance rates at the start and end of a cycle
TEMPERATURE_GAIN = 0.2  # The largest relative change of temperature in one step
SWAP_FRACTION = 0.3  # The fraction of moves that are swaps even where a flip is allowed


@compiled_methods
class Annealer(NamedTuple):
    """The move sampler and acceptance rule of one cooling cycle."""

    order: Ints  # The set bits, and then the others
    indices: Ints  # Each bit's index in `order`
    set_bit_count: Ints
    cooling: Floats

    def sample_move(self, counts: BitCounts, mask: Mask, draws: Floats) -> tuple[int, int]:
        """Choose a flip where one is allowed, or else a swap, from three uniform draws."""
        size, split = len(self.order), self.set_bit_count[0]
        bit = self.order[int(draws[0] * size)]
        if split in (0, size) or (
            draws[1] > SWAP_FRACTION and counts.is_feasible_move(mask, bit, NO_BIT)
        ):
            return bit, NO_BIT
        if mask[bit]:
            return bit, self.order[split + int(draws[2] * (size - split))]
        return bit, self.order[int(draws[2] * split)]

    def accepts(self, value: float, current: float, draw: float) -> bool:
        """Apply the Metropolis rule. Every call is one step of the schedule."""
        cooling, increase = self.cooling, value - current
        cooling[RATE] *= cooling[DECAY]
        if not 0 < increase < math.inf:
            return value <= current
        if cooling[TEMPERATURE] == 0:
            cooling[TEMPERATURE] = increase
        exponent = increase / cooling[TEMPERATURE]
        # exp(-x) <= 1 / (1 + x), so the first test rejects most moves without computing exp.
        accepted = draw * (1 + exponent) < 1 and draw < math.exp(-exponent)
        cooling[TEMPERATURE] *= 1 + TEMPERATURE_GAIN * (cooling[RATE] - accepted)
        return accepted

    def record_move(self, counts: BitCounts, mask: Mask, first: int, second: int) -> None:
        """Update `counts` and `order` for a move. Call it before `mask` is changed."""
        counts.count_move(mask, first, second)
        for bit in (first, second):
            if bit == NO_BIT:
                continue
            index, was_set = self.indices[bit], self.indices[bit] < self.set_bit_count[0]
            boundary = self.set_bit_count[0] - 1 if was_set else self.set_bit_count[0]
            self.set_bit_count[0] += -1 if was_set else 1
            boundary_bit = self.order[boundary]
            self.order[boundary], self.order[index] = bit, boundary_bit
            self.indices[bit], self.indices[boundary_bit] = boundary, index


@dataclass(frozen=True)
class Schedule:
    """Cycles that each cool from `first_rate` to `last_rate`. The shortest has `cycle` steps."""

    cycle: int | None = None
    first_rate: float = FIRST_RATE
    last_rate: float = LAST_RATE

    def __post_init__(self) -> None:
        check_number(
            "last_rate",
            self.last_rate,
            1e-12,
            check_number("first_rate", self.first_rate, 1e-12, 1),
        )
        if self.cycle is not None:
            check_integer("cycle", self.cycle, 1)

    def compute_cycle_length(self, problem: SubsetProblem, index: int) -> int:
        """Return the step count of cycle `index`, by Luby's universal restart sequence."""
        bit_count = problem.n_var
        base_length = (
            min(_count_neighbours(problem) * max(1, bit_count // 25), 200 * bit_count) + 20
        )
        return int(self.cycle or base_length) * _compute_luby_term(index + 1)

    def sample_starts(
        self, problem: SubsetProblem, index: int, remaining: float, rng: np.random.Generator
    ) -> Mask:
        """Draw the candidate start masks of cycle `index`. The cycle starts from the best."""
        count = min(3 * _count_neighbours(problem), compute_start_count(problem)) * min(
            _compute_luby_term(index + 1), 8
        )
        return sample_equal_size_masks(
            problem, max(1, int(min(count, MAX_START_FRACTION * remaining))), rng
        )

    def create_annealer(self, mask: Mask, length: int, remaining: float) -> tuple[Annealer, int]:
        """Return an `Annealer` and its step count, which is `remaining` if below 2 × `length`."""
        steps = max(1, int(remaining) if remaining < 2 * length else length)
        order = np.argsort(~mask, kind="stable")
        decay = (self.last_rate / self.first_rate) ** (1 / steps)
        cooling = np.array([0.0, self.first_rate, decay])
        return Annealer(order, order.argsort(), np.array([mask.sum()]), cooling), steps


def _count_neighbours(problem: SubsetProblem) -> int:
    return problem.h * problem.max_outliers if problem.fixed_size else 3 * problem.n_var


def _compute_luby_term(position: int) -> int:
    """Return the term at `position`, from 1, of Luby's sequence: 1, 1, 2, 1, 1, 2, 4, ..."""
    half = 1 << (position.bit_length() - 1)
    return half if position == 2 * half - 1 else _compute_luby_term(position - half + 1)
