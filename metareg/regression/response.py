"""The ties in a response: its resolution, and point masses such as a floor or a ceiling."""

import numpy as np

from metareg.support.arrays import Floats, compute_median

#: With fewer other rows than both of these, those rows are exceptions and not a distribution.
MIN_OTHER_COUNT, MIN_OTHER_FRACTION = 10, 0.1
MIN_MASS_FRACTION = 0.05
MIN_SCALE_STEPS = 0.6  # With this least scale, a row that is two steps off is no outlier.


def find_resolution(y: Floats) -> float:
    """Find the step to which y was rounded: the smallest gap that recurs, or the only gap."""
    ordered = np.sort(y)
    gaps = ordered[1:] - ordered[:-1]
    gaps.sort()
    size = min(max(-ordered[0], ordered[-1]), 1e3 * compute_median(np.abs(y)))
    gaps = gaps[gaps.searchsorted(1e-13 * size, "right") :]
    if len(gaps) < 2:
        return float(gaps.sum())
    recurring = gaps[1:] - gaps[:-1] <= 1e-6 * gaps[1:]
    return float(gaps[first]) if recurring[first := recurring.argmax()] else 0.0


def compute_min_scale(step: float, exact_square: float) -> float:
    """Bound the noise's scale from below, so that neither ties nor an exact fit make it zero.

    `step` is the response's resolution, and `exact_square` the squared residual that counts as 0.
    """
    return float(max(MIN_SCALE_STEPS * step, exact_square**0.5, 1e-150))


def find_point_masses(y: Floats) -> Floats:
    """Find a floor, a ceiling, or a value that most rows share.

    No density describes the rows there, so they say nothing about the noise. A value that lies
    apart from the others, as a sentinel such as 999 does, is no floor or ceiling.
    """
    ordered, n = np.sort(y), len(y)
    probes = ordered[[0, (n - 1) // 2, n // 2, -1]]
    first, *middle, last = (
        ordered.searchsorted(probes, "right") - ordered.searchsorted(probes)
    ).tolist()
    if max(first, last) < max(3, MIN_MASS_FRACTION * n) and 2 * max(first, *middle, last) < n:
        return np.empty(0)
    values, counts = np.unique(y, return_counts=True)
    is_mass = np.zeros(len(values), dtype=bool)
    for k in {0, int(counts.argmax()), len(values) - 1} if len(values) > 2 else ():
        others, at_end = y[y != values[k]], k in (0, len(values) - 1)
        nearest = np.abs(others - values[k]).min()
        if 2 * counts[k] >= len(y) and at_end:
            is_mass[k] = len(others) >= min(MIN_OTHER_COUNT, MIN_OTHER_FRACTION * len(y))
        elif 2 * counts[k] >= len(y):  # Unless it is only the middle of a coarse scale
            is_mass[k] = (
                len(others) >= MIN_OTHER_COUNT
                and np.median(np.abs(others - values[k])) > 2 * nearest
            )
        elif at_end and counts[k] >= max(3, MIN_MASS_FRACTION * len(y), 2 * counts[-2 if k else 1]):
            low, high = np.quantile(others, [0.1, 0.9])
            is_mass[k] = nearest <= (high - low) / 2
    return values[is_mass]
