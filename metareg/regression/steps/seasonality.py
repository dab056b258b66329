"""Detection and removal of a cycle, whose edges would otherwise be taken for steps."""

import math

import numpy as np

from metareg.kernels.spread import compute_location_and_scale
from metareg.kernels.steps import compute_seasonal_squares
from metareg.support.arrays import Floats

MIN_CYCLES = 3
CLIP = 4.0  # In median absolute deviations. A step or an outlier is an extreme difference.


def find_period(values: Floats, max_period: int) -> int:
    """Select a period, or 0, by a criterion that charges 3 for each phase and 2 log n for any."""
    n, centred = len(values), clip_rows(values[None])[0]
    centred -= centred.mean()
    squares = np.zeros(min((n + 1) // MIN_CYCLES, max_period) + 1)
    if len(squares) < 3 or not (total := centred @ centred):
        return 0
    compute_seasonal_squares(centred, np.empty(len(squares)), squares)
    gains = -n * np.log(np.maximum(1 - squares / total, 1e-9))
    gains -= 3 * np.arange(len(squares)) + 2 * math.log(n)
    return int(gains.argmax()) if gains.max() > 0 else 0


def subtract_cycles(columns: Floats, period: int) -> Floats:
    """Subtract from each row of `columns` its cycle of `period` values."""
    if not period:
        return columns
    cycles = np.array([_estimate_cycle(each, period) for each in np.diff(columns)])
    return columns - cycles[:, np.arange(columns.shape[1]) % period]


def clip_rows(values: Floats) -> Floats:
    """Centre each row of `values` at its median, and clip it at `CLIP` deviations."""
    centres, spreads = compute_location_and_scale(values)
    bounds = CLIP * spreads[:, None]
    return (values - centres[:, None]).clip(-bounds, bounds)


def _estimate_cycle(differences: Floats, period: int) -> Floats:
    """Accumulate each phase's mean difference, clipped about the median of that phase."""
    phases = np.arange(len(differences)) % period
    medians = np.array([np.median(differences[phase::period]) for phase in range(period)])
    deviations = clip_rows((differences - medians[phases])[None])[0]
    means = medians + np.bincount(phases, deviations) / np.bincount(phases)
    return np.append(0, (means - means.mean()).cumsum()[:-1])
