"""The non-dominated masks of a run with several objectives, and when each was found."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metareg.kernels.dominance import insert_points
from metareg.support.arrays import Floats, Ints, Mask


def get_trace_dtype(objective_count: int) -> np.dtype[Any]:
    """Return the type of an archive's trace, whose `objectives` has an entry for each."""
    return np.dtype([("evals", int), ("seconds", float), ("objectives", float, (objective_count,))])


class Archive:
    """The masks that no other mask so far dominates. Of equal points, the first stays.

    Attributes
    ----------
    masks : ndarray of bool, shape (k, n_var)
        The masks, in no particular order.
    values : ndarray of shape (k, n_obj)
        Their objectives.
    """

    def __init__(self, bit_count: int, objective_count: int) -> None:
        self.masks, self.values = np.empty((0, bit_count), bool), np.empty((0, objective_count))
        self._trace = [np.empty(0, get_trace_dtype(objective_count))]

    def add(
        self,
        values: Floats,
        build_masks: Callable[[Ints], Mask],
        previous_evals: int,
        interval: tuple[float, float],
    ) -> None:
        """Offer candidates that were scored in turn, over an `interval` of the run's seconds.

        ``build_masks(indices)`` gives the masks of those that enter.
        """
        points, start = np.vstack([self.values, values]), len(self.values)
        members, inserted = np.empty((2, len(points)), dtype=np.intp)
        member_count, inserted_count = insert_points(points, members, start, inserted)
        if not inserted_count:
            return
        members, counts = np.sort(members[:member_count]), inserted[:inserted_count] - start + 1
        new_masks = build_masks(members[members >= start] - start)
        self.masks = np.vstack([self.masks[members[members < start]], new_masks])
        self.values = points[members]
        entries: NDArray[Any] = np.empty(inserted_count, self._trace[0].dtype)
        entries["evals"], entries["objectives"] = previous_evals + counts, values[counts - 1]
        entries["seconds"] = np.interp(counts, (0, len(values)), interval)
        self._trace.append(entries)

    def build_trace(self) -> NDArray[Any]:
        """List every point that was non-dominated when it was scored, in that order."""
        return np.concatenate(self._trace, dtype=self._trace[0].dtype)
