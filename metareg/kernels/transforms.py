"""Kernels that describe a column's distribution and transform its values."""

import numpy as np

from metareg.kernels.compiler import kernel
from metareg.kernels.linalg import add_multiple
from metareg.support.arrays import Floats

TAIL_FRACTION = 0.1  # Of a column, beyond each of the two quantiles that measure its skew


@kernel
def count_distinct_values(values: Floats, counts: Floats) -> tuple[int, float, float, float]:
    """Reduce sorted `values` to the distinct ones, in place, and count each in `counts`, from 0.

    Return their number, the lower decile, the median and the upper decile. In these quantiles,
    each value's count is capped at the median count.
    """
    last = 0
    for i in range(len(values)):
        last += values[i] != values[last]
        values[last] = values[i]
        counts[last] += 1
    median_count = total = 0.0
    more_frequent = last + 1
    while 2 * more_frequent > last:
        median_count, total, more_frequent = median_count + 1, total + more_frequent, 0
        for k in range(last + 1):
            more_frequent += counts[k] > median_count
    low = median = high = values[0]
    below = position = 0.0
    for k in range(last + 1):
        mass = min(counts[k], median_count)
        low = values[k] if below < TAIL_FRACTION * total else low
        high = values[k] if below < (1 - TAIL_FRACTION) * total else high
        before, position, below = position, below + mass / 2, below + mass
        if k and before <= total / 2 < position:
            step = (values[k] - values[k - 1]) / (position - before)
            median = values[k - 1] + step * (total / 2 - before)
    return last + 1, low, median, high


def apply_shifted_log(
    values: Floats,
    centre: float,
    unit: float,
    curvature: float,
    linear_limit: float,
    log_limit: float,
) -> None:
    """Apply a `ShiftedLog` in place. Beyond `log_limit` units, it is linear."""
    ratios = np.empty(len(values) if curvature else 0)
    _split_at_ends(values, centre, unit, curvature, linear_limit, log_limit, ratios)
    if curvature:  # NumPy's logarithm vectorises, and Numba's does not.
        add_multiple(values, 1 / curvature, np.log(ratios, out=ratios))


@kernel
def _split_at_ends(
    values: Floats,
    centre: float,
    unit: float,
    curvature: float,
    linear_limit: float,
    log_limit: float,
    ratios: Floats,
) -> None:
    """Leave the linear part of each score in `values`, and the log's argument in `ratios`."""
    for i in range(len(values)):
        values[i] = (values[i] - centre) / unit
    for i in range(len(ratios)):
        inner = min(max(values[i], -linear_limit), log_limit)
        ratios[i] = 1 + curvature * inner
        values[i] = (values[i] - inner) / ratios[i]


@kernel
def add_rounded_fit(X: Floats, origin: Floats, slopes: Floats, out: Floats) -> None:
    """Add X's part of the fitted values to `out`. Round, so that ties do not depend on units."""
    for i in range(len(out)):
        total = out[i]
        for j in range(len(slopes)):
            total += (X[i, j] - origin[j]) * slopes[j]
        out[i] = np.float32(min(max(total, -1e30), 1e30))


@kernel
def find_knots(ordered: Floats, fractions: Floats, knots: Floats, ranks: Floats) -> None:
    """Write each sorted row's quantiles, and the fraction below each. A tie counts for half."""
    n = ordered.shape[1]
    for j in range(len(ordered)):
        below = through = 0
        for k in range(len(fractions)):
            knots[j, k] = knot = ordered[j, int(fractions[k] * n)]
            while ordered[j, below] < knot:
                below += 1
            while through < n and ordered[j, through] <= knot:
                through += 1
            ranks[j, k] = (below + through) / (2 * n)


@kernel
def compute_rank_polynomials(variables: Floats, knots: Floats, scores: Floats, out: Floats) -> None:
    """Interpolate each variable's normal score, and write its Hermite polynomials of degree 0 to 3.

    Variable j gets rows 4j to 4j + 3 of `out`. A sum of ramps vectorises, unlike a search.
    """
    for j in range(len(variables)):
        variable, u = variables[j], out[4 * j + 1]
        for i in range(len(u)):
            u[i] = scores[j, 0]
        for k in range(1, knots.shape[1]):
            start, width = knots[j, k - 1], knots[j, k] - knots[j, k - 1]
            slope = (scores[j, k] - scores[j, k - 1]) / (width + 1e-300)
            for i in range(len(u)):
                u[i] += slope * min(max(variable[i] - start, 0.0), width)
        for i in range(len(u)):
            out[4 * j, i] = 1.0
            out[4 * j + 2, i] = 0.7 * (u[i] * u[i] - 1)
            out[4 * j + 3, i] = 0.5 * (u[i] * u[i] - 3) * u[i]
