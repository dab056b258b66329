"""The columns that a search for level shifts appends to a table, and their values in new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from metareg.support.arrays import Floats, Ints
from metareg.support.designs import Design, stack_designs


class Steps(NamedTuple):
    """The level shifts of a series. Rows are counted among the complete rows.

    Attributes
    ----------
    rows, earliest, latest
        The first row of each new level, and the bounds of its 95% interval.
    trend_degree
        The degree of a polynomial trend that the steps need beside the predictors, or 0.
    period
        The length in rows of a cycle that the predictors leave unexplained, or 0.
    """

    rows: Ints = np.arange(0)
    earliest: Ints = np.arange(0)
    latest: Ints = np.arange(0)
    trend_degree: int = 0
    period: int = 0

    @property
    def column_count(self) -> int:
        """The number of appended columns: one for each step, and then any trend's."""
        return len(self.rows) + self.trend_degree

    def build_columns(self, times: Ints) -> Floats:
        """Build the appended columns, for rows at `times`. The trend is 0 in the last row."""
        dummies = times[:, None] >= times[self.rows]
        return np.hstack([dummies, build_trend(times - times[-1], self.trend_degree)])


def build_trend(times: Floats | Ints, degree: int) -> Floats:
    """Build a column for each power of `times`, from 1 to `degree`."""
    return np.vander(times.astype(float), degree + 1, increasing=True)[:, 1:]


@dataclass(frozen=True)
class LastLevelEncoder:
    """Encodes new rows with `encode`, and appends the values `last_row` to each."""

    encode: Callable[[Any], Design]
    last_row: Floats

    def __call__(self, new_data: Any) -> Design:
        """Convert new rows to a matrix, at the last level."""
        design = self.encode(new_data)
        return stack_designs([design, np.tile(self.last_row, (design.shape[0], 1))])
