"""Batch sizes that amortise Python's overhead, and keep Ctrl-C and the time budget responsive."""

import math
from collections.abc import Iterator
from typing import Protocol

MAX_BATCH_SIZE, TARGET_BATCH_SECONDS = 16_384, 0.002


class Budget(Protocol):
    """The part of a run's interface that `Pacer` uses."""

    @property
    def remaining_seconds(self) -> float:
        """The remaining time."""

    @property
    def seconds(self) -> float:
        """The elapsed time."""

    def reserve_evaluations(self, requested_count: int) -> int:
        """Return how many evaluations the budget covers."""


class Pacer:
    """Grows the batch size until a batch takes `TARGET_BATCH_SECONDS` or the deadline is near.

    Under a time budget the size is 1, unless the steps have a predictable duration, which a user's
    objective does not.
    """

    def __init__(self, initial_size: int, predictable_duration: bool) -> None:
        self._size, self._predictable_duration = initial_size, predictable_duration

    def generate_batch_sizes(self, run: Budget, step_count: int) -> Iterator[int]:
        """Split `step_count` steps into batches, each of which the budget covers."""
        has_time_budget = run.remaining_seconds < math.inf
        while step_count > 0:
            size = 1 if has_time_budget and not self._predictable_duration else self._size
            count, start_seconds = run.reserve_evaluations(min(step_count, size)), run.seconds
            yield count
            step_count -= count
            elapsed = run.seconds - start_seconds
            if count == self._size < MAX_BATCH_SIZE and elapsed < TARGET_BATCH_SECONDS:
                self._size *= 4
            if has_time_budget:
                max_size = count * run.remaining_seconds / (elapsed + 1e-9)
                self._size = max(1, int(min(self._size, max_size / 2)))
