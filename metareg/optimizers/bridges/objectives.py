"""Objective values as pymoo and DEAP need them: finite, and on comparable scales."""

import numpy as np
lazy import moocore

from metareg.support.arrays import Floats

MAX_OBJECTIVE = 1e150  # Replaces infinity, on which the frameworks' arithmetic gives NaN.


def cap_objectives(values: Floats) -> Floats:
    """Return a row for each mask, with `MAX_OBJECTIVE` throughout if any objective exceeds it.

    Such a mask is on no front, so every other mask must dominate it.
    """
    if values.ndim == 1:
        return np.minimum(values, MAX_OBJECTIVE)[:, None]
    return np.where((np.abs(values) < MAX_OBJECTIVE).all(axis=1)[:, None], values, MAX_OBJECTIVE)


def compute_objective_ranges(values: Floats) -> Floats:
    """Return a positive scale for each column of capped `values`, which changes with its units.

    That is the range of the non-dominated rows or, where it is 0, of all the uncapped rows.
    """
    uncapped = values[values[:, 0] < MAX_OBJECTIVE]
    if not len(uncapped):
        return np.ones(values.shape[1])
    front = uncapped[moocore.is_nondominated(uncapped)]
    ranges = np.ones(values.shape[1])
    for fallback in (np.abs(front[0]), np.ptp(uncapped, axis=0), np.ptp(front, axis=0)):
        ranges = np.where(fallback > 0, fallback, ranges)
    return ranges
