"""Each column's median and robust scale, and each row's distance from the medians."""

import numpy as np

from metareg.kernels.compiler import kernel
from metareg.support.arrays import EPSILON, Floats
from metareg.support.units import NORMAL_MAD, Units

SCALE_SAMPLE_SIZE = 20_000  # Enough rows to estimate a median and a spread
ORDER_SAMPLE_SIZE = 2000  # Enough for a median and a spread that only serve to order the rows
MAX_COPY_SIZE = 20_000  # Below this size, copying X is faster than separate calls for X and y.


def compute_location_and_scale(columns: Floats, centred: bool = True) -> tuple[Floats, Floats]:
    """Return each variable's median, and its median nonzero absolute deviation.

    `columns` holds one variable in each row. Unlike the MAD, this spread is positive for a dummy or
    a count that is mostly zero. Only a constant has spread 0. Without `centred`, the location is 0.
    """
    ordered = np.array(columns, dtype=float, order="C")
    ordered.sort()
    centres, spreads = np.empty(len(ordered)), np.empty(len(ordered))
    _compute_medians_and_scales(ordered, bool(centred), centres, spreads)
    return centres, spreads


@kernel
def _compute_medians_and_scales(
    ordered: Floats, centred: bool, centres: Floats, spreads: Floats
) -> None:
    size = ordered.shape[1]
    for j in range(len(ordered)):
        column, ties = ordered[j], 0
        centres[j] = centre = (column[(size - 1) >> 1] + column[size >> 1]) * (0.5 * centred)
        for i in range(size):
            ties += abs(column[i] - centre) <= 4 * EPSILON * abs(centre)
        # The values up to the median deviation are contiguous: find the narrowest such window.
        length, narrowest = (ties + size - 1) >> 1, np.inf
        for i in range(size - length):
            narrowest = min(narrowest, max(centre - column[i], column[i + length] - centre))
        spreads[j] = narrowest if ties < size else 0.0


def _estimate_from_sample(columns: Floats, centred: bool, size: int) -> tuple[Floats, Floats]:
    """Estimate `compute_location_and_scale` from at least `size` evenly spaced observations."""
    stride = max(1, columns.shape[1] // size)
    centre, spread = compute_location_and_scale(columns[:, ::stride], centred)
    for j in np.flatnonzero(spread == 0) if stride > 1 else ():  # A sample may miss a rare value.
        centre[j : j + 1], spread[j : j + 1] = compute_location_and_scale(
            columns[j : j + 1], centred
        )
    return centre, spread


def estimate_units(X: Floats, y: Floats, centred: bool, size: int) -> tuple[Floats, Floats]:
    """Estimate the location and spread of each predictor, and then of y, from a sample."""
    if X.size < MAX_COPY_SIZE:
        return _estimate_from_sample(np.concatenate([X.T, y[None]]), centred, size)
    centre, spread = np.hstack(
        [_estimate_from_sample(part, centred, size) for part in (X.T, y[None])]
    )
    return centre, spread


def estimate_robust_units(X: Floats, y: Floats, intercept: bool) -> Units:
    """Centre by medians, and scale by spreads that estimate a normal standard deviation."""
    centre, spread = estimate_units(X, y, intercept, SCALE_SAMPLE_SIZE)
    return Units(centre, np.where(spread > 0, spread / NORMAL_MAD, 1), intercept)


def compute_outlyingness(X: Floats) -> tuple[Floats, Floats]:
    """Compute the sum and maximum of each row's squared distances from the medians, in spreads.

    A dummy carries no information on a row's distance, so it contributes 0.
    """
    sums, maxima = np.empty(len(X)), np.empty(len(X))
    _add_distances(X, *_estimate_from_sample(X.T, True, ORDER_SAMPLE_SIZE), sums, maxima)
    return sums, maxima


@kernel
def _add_distances(
    X: Floats, centres: Floats, spreads: Floats, sums: Floats, maxima: Floats
) -> None:
    for j in range(len(spreads)):  # Replace each spread by its reciprocal, or by 0 for a dummy.
        i = 0
        while i < len(X) and abs(X[i, j] - centres[j]) <= spreads[j]:
            i += 1
        spreads[j] = 1 / spreads[j] if i < len(X) and spreads[j] > 0 else 0.0
    for i in range(len(X)):
        total = largest = 0.0
        for j in range(len(spreads)):
            square = min(abs(X[i, j] - centres[j]) * spreads[j], 1e100) ** 2
            total, largest = total + square, max(largest, square)
        sums[i], maxima[i] = total, largest
