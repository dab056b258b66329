"""Transforms of a column that depend on neither its unit nor its origin."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from metareg.kernels.transforms import (
    TAIL_FRACTION,
    apply_shifted_log,
    count_distinct_values,
    find_knots,
)
from metareg.support.arrays import Floats

DECILE_SCORE = -float(ndtri(TAIL_FRACTION))
MIN_SKEW = 1.2  # Chance alone makes one side of a symmetric column this much longer.
KNOTS = ndtr(np.linspace(-3, 3, 19))  # Denser in the tails, where ranks are far apart


class ShiftedLog(NamedTuple):
    """The logarithm, from an origin that makes a column symmetric, with a scale of 1.

    Beyond the short side's decile it is linear, so every value has a score.

    Attributes
    ----------
    centre, unit
        The median, and what the distance from it is divided by. The unit is negative for a
        column that is skewed to the left.
    curvature
        The reciprocal of the origin's distance from the median, in units. At 0 there is no log.
    linear_limit
        The distance, in units, of the short side's decile.
    """

    centre: float
    unit: float
    curvature: float
    linear_limit: float

    def __call__(self, values: Floats) -> Floats:
        """Compute the scores."""
        scores = np.array(values, dtype=float)
        self.apply_in_place(scores)
        return scores

    def apply_in_place(self, values: Floats, max_score: float = math.inf) -> None:
        """Convert a contiguous column to its scores. Beyond `max_score` the transform is linear."""
        log_limit = (
            math.expm1(self.curvature * max_score) / self.curvature if self.curvature else 0.0
        )
        apply_shifted_log(values, *self, log_limit)

    def compute_slope(self, values: Floats) -> Floats:
        """Compute the absolute derivative, which is the Jacobian of a density."""
        inner = np.maximum((values - self.centre) / self.unit, -self.linear_limit)
        return 1 / (abs(self.unit) * (1 + self.curvature * inner))

    def invert(self, scores: Floats) -> Floats:
        """Convert scores back to values."""
        if not self.curvature:
            return self.centre + self.unit * scores
        inner = np.maximum(scores, math.log1p(-self.curvature * self.linear_limit) / self.curvature)
        beyond = (scores - inner) * (1 - self.curvature * self.linear_limit)
        distance = np.expm1(np.minimum(self.curvature * inner, 200)) / self.curvature + beyond
        return self.centre + self.unit * distance


IDENTITY = ShiftedLog(0.0, 1.0, 0.0, 0.0)


class Transforms(NamedTuple):
    """The transforms of the response and of some predictors, on which a model may be linear."""

    response: ShiftedLog = IDENTITY
    predictors: tuple[tuple[int, ShiftedLog], ...] = ()

    def apply(self, X: Floats) -> Floats:
        """Transform the predictors."""
        X = X.copy(order="K") if self.predictors else X
        for j, log in self.predictors:
            X[:, j] = log(X[:, j])
        return X


class ColumnDistribution(NamedTuple):
    """A column's distinct values with their counts, its median, and its deciles' distances."""

    values: Floats
    counts: Floats
    centre: float
    below: float
    above: float

    @property
    def skew(self) -> float:
        """The longer side over the shorter."""
        return max(self.below, self.above) / (min(self.below, self.above) + 1e-300)

    @property
    def scale(self) -> float:
        """The standard deviation of a normal column with the same deciles."""
        return (self.below + self.above) / (2 * DECILE_SCORE)

    def fit_log(self, max_skew: float) -> ShiftedLog:
        """Find the shifted log that equalises the two sides, up to a ratio of `max_skew`."""
        skew, long = min(self.skew, max_skew), max(self.below, self.above)
        if skew < MIN_SKEW or not long:
            return ShiftedLog(self.centre, self.scale or 1.0, 0.0, 0.0)
        unit = long * math.log(skew) / (skew - 1) / DECILE_SCORE
        sign = math.copysign(1, self.above - self.below)
        curvature = math.log(skew) / DECILE_SCORE
        return ShiftedLog(self.centre, sign * unit, curvature, long / skew / unit)


def describe_column(column: Floats) -> ColumnDistribution:
    """Describe a column. Each value's count is capped at the median count.

    So a sentinel for missing values, which can fill many rows, is not taken for the column's tail.
    """
    values, counts = np.array(column, dtype=float), np.zeros(len(column))
    values.sort()
    size, low, centre, high = count_distinct_values(values, counts)
    if low == high:
        low, high = values.item(0), values.item(size - 1)
    centre = min(max(centre, low), high)
    return ColumnDistribution(values[:size], counts[:size], centre, centre - low, high - centre)


def compute_normal_scores(columns: Floats) -> tuple[Floats, Floats]:
    """Find for each column some knots, and the normal quantiles of their ranks."""
    knots, ranks = np.empty((2, len(columns), len(KNOTS)))
    find_knots(np.sort(columns), KNOTS, knots, ranks)
    return knots, ndtri(ranks)
