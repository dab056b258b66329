"""The hypervolume and IGD+ of a set of points, normalised by a problem's joint front."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy import moocore

from metareg.support.arrays import Floats

#: Each coordinate of the hypervolume's reference point. The joint front spans 0 to 1.
REFERENCE_POINT = 1.1
#: A smaller relative difference between two values of an objective is rounding error.
TIE_TOLERANCE = 1e-8
#: A set covers a front if no normalised objective of a point of the front is better by more.
COVER_TOLERANCE = 1e-6


def find_front(points: Floats) -> Floats:
    """Return the non-dominated points in lexicographic order. Rounding errors count as ties."""
    if not len(points):
        return points
    # Otherwise a far worse point that is lower by rounding in one objective would set the nadir.
    order = points.argsort(axis=0)
    ordered, levels = np.take_along_axis(points, order, axis=0), np.empty(points.shape)
    is_step = np.diff(ordered, axis=0, prepend=ordered[:1]) > TIE_TOLERANCE * np.abs(ordered)
    np.put_along_axis(levels, order, is_step.cumsum(axis=0), axis=0)
    front = points[moocore.is_nondominated(levels)]
    return front[np.lexsort(front.T[::-1])]


class JointFront:
    """The non-dominated points of all runs on a problem, and of any reference front.

    Parameters
    ----------
    objectives : sequence of str
        The objectives' names.
    point_sets : iterable of array_like of shape (k, n_obj)
        The fronts to join.

    Attributes
    ----------
    values : ndarray of shape (k, n_obj)
        The points, by increasing first objective.
    ideal, scale : ndarray of shape (n_obj,)
        A point is normalised as (point − ideal) / scale. `ideal` has each objective's lowest
        value, and `scale` its range on the front. A range of 0 is replaced by |ideal|, or by 1.
    hypervolume : float
        That of `values`, which no run exceeds.
    """

    def __init__(self, objectives: Sequence[str], point_sets: Iterable[ArrayLike]) -> None:
        self.objectives, count = tuple(objectives), len(objectives)
        sets = [np.reshape(each, (-1, count)) for each in point_sets]
        self.values = find_front(np.vstack([np.empty((0, count)), *sets]))
        extremes = self.values if len(self.values) else np.zeros((1, count))
        self.ideal, ranges = extremes.min(axis=0), np.ptp(extremes, axis=0)
        magnitudes = np.abs(self.ideal)
        fallback = np.where(magnitudes > 0, magnitudes, 1)
        self.scale = np.where(ranges > TIE_TOLERANCE * magnitudes, ranges, fallback)
        self.hypervolume = self.compute_hypervolume(self.values)

    def __repr__(self) -> str:
        return f"<JointFront of {', '.join(self.objectives)} with {len(self.values)} points>"

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point, with a column for each objective."""
        return pd.DataFrame(self.values, columns=list(self.objectives))

    def normalise_points(self, points: ArrayLike) -> Floats:
        """Map objectives to the scale on which the front spans 0 to 1."""
        return (np.asarray(points, dtype=float) - self.ideal) / self.scale

    def compute_hypervolume(self, points: Floats) -> float:
        """Return the normalised volume that `points` dominate, up to `REFERENCE_POINT`."""
        if not len(points):
            return 0.0
        reference_point = np.full(len(self.objectives), REFERENCE_POINT)
        return float(moocore.hypervolume(self.normalise_points(points), reference_point))

    def compute_igd_plus(self, points: Floats) -> float:
        """Return the mean normalised distance from this front to the region `points` dominate."""
        if not len(points):
            return math.inf
        return float(moocore.igd_plus(*map(self.normalise_points, (points, self.values))))

    def compute_gap(self, points: Floats) -> float:
        """Return the fraction of this front's hypervolume that `points` lack.

        Sets with no hypervolume would all tie at 1, so they add their distance from the region
        that dominates the reference point.
        """
        if hypervolume := self.compute_hypervolume(points):
            return max(0.0, 1 - hypervolume / self.hypervolume)
        if not len(points):
            return math.inf
        excess = np.maximum(self.normalise_points(points) - REFERENCE_POINT, 0)
        return 1 + float(np.hypot.reduce(excess, axis=1).min())

    def is_covered_by(self, points: ArrayLike) -> bool:
        """Return whether `points` hold, or dominate, every point of this front."""
        if not np.size(points):
            return not len(self.values)
        normalised = map(self.normalise_points, (points, self.values))
        return bool(moocore.epsilon_additive(*normalised) <= COVER_TOLERANCE)
