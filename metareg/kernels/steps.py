"""Generalised least squares with step dummies and AR(1) errors, by cumulative sums.

The precision matrix P of AR(1) errors is tridiagonal, also where rows are missing. So the product
of a step dummy with any column is a suffix sum of P times that column, and a fit with other steps
needs no pass over the rows. ``columns[0]`` is the constant, and the response comes last.
"""

from typing import Any

import numpy as np

from metareg.kernels.compiler import allocating_kernel, inlined_kernel, kernel, unsigned
from metareg.kernels.linalg import copy, dot
from metareg.support.arrays import Floats, Ints, Mask

MIN_PIVOT = 1e-10  # A column of which others leave a smaller fraction unexplained is redundant.
BLOCK_ROWS = 1024  # Temporary arrays hold this many rows, so that they stay in the CPU's cache.


@kernel
def _compute_transition(rho: float, gap: int) -> tuple[float, float]:
    """Return the correlation of rows `gap` apart, and the precision of one given the other.

    A `gap` of 0 means that there is no other row.
    """
    if gap == 1:
        return rho, 1.0
    correlation = rho**gap if gap else 0.0
    return correlation, (1 - rho**2) / (1 - correlation**2)


@allocating_kernel
def accumulate_products(
    columns: Floats, roots: Floats, rows: Ints, rho: float, sums: Floats, subdiagonal: Floats
) -> Floats:
    """Return the Gram matrix of `rows` under P. Fill the suffix `sums` and P's `subdiagonal`.

    `roots` holds the square roots of the weights of all rows' innovations. `sums` has one column
    more than there are `rows`, which must be 0.
    """
    size, width = len(columns), min(len(rows), BLOCK_ROWS)
    gram, whitened = np.zeros((size, size)), np.empty((size, width))
    own, previous = np.empty(width), np.empty(width)
    totals = np.zeros(size)
    for stop in range(len(rows), 0, -BLOCK_ROWS):
        first = max(stop - BLOCK_ROWS, 0)
        count, block, preceding = stop - first, rows[first:stop], rows[max(first - 1, 0)]
        before = preceding
        for t in range(count):
            correlation, precision = _compute_transition(rho, block[t] - before)
            own[t], before = precision**0.5 * roots[unsigned(block[t])], block[t]
            previous[t] = -correlation * own[t]
            subdiagonal[unsigned(first + t)] = own[t] * previous[t]
        for j in range(size):
            lagged, total = columns[j, preceding], totals[j]
            for t in range(count):
                value = columns[j, unsigned(block[t])]
                whitened[j, t], lagged = own[t] * value + previous[t] * lagged, value
            for k in range(count):
                row = unsigned(count - 1 - k)
                sums[j, unsigned(stop - 1 - k)] = total + own[row] * whitened[j, row]
                total += (own[row] + previous[row]) * whitened[j, row]
            totals[j] = total
            for k in range(j + 1):
                gram[j, k] = gram[k, j] = gram[j, k] + dot(whitened[j, :count], whitened[k, :count])
    return gram


@allocating_kernel
def solve_steps(gram: Floats, sums: Floats, subdiagonal: Floats, used: Ints, starts: Ints) -> Any:
    """Sweep the Gram matrix of the `used` columns, the steps at `starts` and the response.

    The result's last row holds the coefficients and then the RSS. The block before it is minus the
    inverse Gram matrix. A redundant column's entries are 0.
    """
    q, last = len(used), len(used) + len(starts)
    swept, diagonal = np.empty((last + 1, last + 1)), np.empty(last + 1)
    for i in range(last + 1):
        column = used[i] if i < q else len(gram) - 1
        for j in range(i + 1):
            if j < q or j == last:
                other = used[j] if j < q else column
                value = sums[other, starts[i - q]] if q <= i < last else gram[column, other]
            elif i == last:
                value = sums[column, starts[j - q]]
            else:
                value = sums[0, starts[i - q]] - (i == j) * subdiagonal[starts[i - q]]
            swept[i, j] = swept[j, i] = value
        diagonal[i] = swept[i, i]
    pivot_row = np.empty(last + 1)
    for k in range(last):
        _sweep_column(swept, k, diagonal[k], pivot_row)
    return swept


@kernel
def _sweep_column(swept: Floats, k: int, square: float, pivot_row: Floats) -> None:
    """Add column `k`, whose own sum of squares is `square`, to the fit `swept`."""
    reciprocal = 1 / swept[k, k] if swept[k, k] > MIN_PIVOT * square else 0.0
    for i in range(len(swept)):
        pivot_row[i] = swept[k, i]
    for i in range(len(swept)):
        factor = pivot_row[i] * reciprocal
        for j in range(len(swept)):
            swept[i, j] -= factor * pivot_row[j]
    for i in range(len(swept)):
        swept[i, k] = swept[k, i] = pivot_row[i] * reciprocal
    swept[k, k] = -reciprocal


@kernel
def sweep_columns(fits: Floats, squares: Floats, columns: Ints, pivot_row: Floats) -> None:
    """Add `columns` to each of `fits`, in place. `squares` has the diagonals before any sweep."""
    for model in range(len(fits)):
        for k in columns:
            _sweep_column(fits[model], k, squares[model, k], pivot_row)


@allocating_kernel
def eliminate_steps(
    fits: Floats, factors: Floats, min_rss: float, forced_count: int
) -> tuple[Ints, Ints, Floats]:
    """Remove the steps one by one from `fits`, which this overwrites.

    `fits` has each model's swept block of the steps and the response. A set of steps is valued at
    the least product of a model's RSS and its element of `factors`. The first `forced_count` steps
    are removed first, and then always the weakest. Return the order of removal, and the best model
    and its value before each removal and at the end.
    """
    last = fits.shape[1] - 1
    order, models = np.empty(last, np.intp), np.empty(last + 1, np.intp)
    values = np.empty(last + 1)
    for k in range(last):
        order[k] = k
    for stage in range(last + 1):
        values[stage], models[stage] = np.inf, 0
        least, weakest = np.inf, stage
        for model in range(len(fits)):
            rss = fits[model, last, last]
            value = max(rss, min_rss) * factors[model]
            if value < values[stage]:
                values[stage], models[stage] = value, model
            if stage >= forced_count and value < least:  # A removal cannot lower the RSS.
                for rank in range(stage, last):
                    k = order[rank]
                    loss = fits[model, last, k] ** 2 / max(-fits[model, k, k], 1e-300)
                    value = max(rss + loss, min_rss) * factors[model]
                    if value < least:
                        least, weakest = value, rank
        if stage == last:
            break
        k = order[weakest]
        for rank in range(weakest, stage, -1):
            order[rank] = order[rank - 1]
        order[stage] = k
        for model in range(len(fits)):
            reciprocal = 1 / min(fits[model, k, k], -1e-300)
            for rank in range(stage + 1, last + 1):
                i = order[rank] if rank < last else last
                factor = fits[model, k, i] * reciprocal
                for j in range(last + 1):
                    fits[model, i, j] -= factor * fits[model, k, j]
    return order, models, values


@allocating_kernel
def scan_steps(
    sums: Floats, subdiagonal: Floats, used: Ints, starts: Ints, swept: Floats, low: int, high: int
) -> tuple[Floats, Floats]:
    """Compute the decrease in the RSS from one more step, at each row from `low` to `high`.

    Also return each step's product with the residuals. No element of `starts` may lie in the range.
    """
    q, last, count = len(used), len(swept) - 1, high - low
    # A step's products with the fitted columns are linear in its suffix sums and a constant.
    loadings, reduced = np.zeros((q + 2, last + 1)), np.zeros((q + 2, last + 1))
    for j in range(last):
        if j < q or starts[j - q] < low:
            loadings[min(j, q), j] = 1.0
        else:
            loadings[q + 1, j] = sums[0, starts[j - q]]
    for j in range(q + 2):
        for i in range(last + 1):
            reduced[j, i] = dot(loadings[j], swept[i])
    gains, products = np.empty(count), np.empty(count)
    features = np.ones((q + 2, min(count, BLOCK_ROWS)))
    for first in range(0, count, BLOCK_ROWS):
        width, start = min(count - first, BLOCK_ROWS), low + first
        # A step's gain overwrites its squared length.
        lengths, numerators, squares = gains[first:], products[first:], features[q]
        responses, offsets = sums[len(sums) - 1, start:], subdiagonal[start:]
        for j in range(q + 1):
            copy(sums[used[j] if j < q else 0, start : start + width], features[j, :width])
        for t in range(width):
            numerators[t], lengths[t] = responses[t], squares[t] - offsets[t]
        for j in range(q + 2):
            coefficient = reduced[j, last]
            for t in range(width):
                numerators[t] -= coefficient * features[j, t]
            for k in range(j + 1):
                entry = dot(reduced[j], loadings[k]) * (1 + (k < j))
                for t in range(width):
                    lengths[t] += entry * features[j, t] * features[k, t]
        for t in range(width):
            is_independent = lengths[t] > 10 * MIN_PIVOT * (squares[t] - offsets[t])
            lengths[t] = numerators[t] ** 2 / lengths[t] if is_independent else 0.0
    return gains, products


@inlined_kernel
def _find_best_interval(
    products: Floats, sums: Floats, subdiagonal: Floats, low: int, min_length: int
) -> tuple[float, int, int]:
    """Find the interval whose own level most decreases the RSS, with all else held fixed.

    `products` is from `scan_steps` at `low`. Lengths grow geometrically, so the cost is linear.
    """
    best_gain, best_start, best_stop, length = 0.0, 0, 0, min_length
    while length < len(products):
        for start in range(low, low + len(products) - length, 1 + length // 8):
            stop = start + length
            square = sums[0, start] - sums[0, stop] - subdiagonal[start] - subdiagonal[stop]
            gain = (products[start - low] - products[stop - low]) ** 2 / square
            if gain > best_gain:
                best_gain, best_start, best_stop = gain, start, stop
        length += 1 + length // 3
    return best_gain, best_start, best_stop


@allocating_kernel
def propose_steps(
    sums: Floats, subdiagonal: Floats, used: Ints, starts: Ints, swept: Floats, min_length: int
) -> Floats:
    """Find each level's best new step or pair of steps.

    Return a row for each level: the gain for each new step, and two rows, of which any 0 is none.
    """
    proposals = np.zeros((len(starts) + 1, 3))
    for level in range(len(proposals)):
        low = (starts[level - 1] if level else 0) + min_length
        high = (starts[level] if level < len(starts) else len(subdiagonal)) - min_length + 1
        if low < high:
            gains, products = scan_steps(sums, subdiagonal, used, starts, swept, low, high)
            index = _find_maximum(gains)
            gain, start, stop = _find_best_interval(products, sums, subdiagonal, low, min_length)
            if gain <= 2 * gains[index]:
                gain, start, stop = 2 * gains[index], low + index, 0
            proposals[level, 0], proposals[level, 1], proposals[level, 2] = gain / 2, start, stop
    return proposals


@allocating_kernel
def profile_step(
    gram: Floats,
    sums: Floats,
    subdiagonal: Floats,
    used: Ints,
    starts: Ints,
    index: int,
    margin: int,
    min_rss: float,
) -> tuple[int, Floats]:
    """Compute the RSS with step `index` at each row at least `margin` from its neighbours.

    Return the first such row, and the values.
    """
    others = np.empty(len(starts) - 1, np.intp)
    for k in range(len(others)):
        others[k] = starts[k + (k >= index)]
    low = (others[index - 1] if index else 0) + margin
    high = max(low, (others[index] if index < len(others) else len(subdiagonal)) - margin + 1)
    swept = solve_steps(gram, sums, subdiagonal, used, others)
    rss = scan_steps(sums, subdiagonal, used, others, swept, low, high)[0]
    for t in range(len(rss)):
        rss[t] = max(swept[-1, -1] - rss[t], min_rss)
    return low, rss


@inlined_kernel
def _find_maximum(values: Floats) -> int:
    index = 0
    for t in range(len(values)):
        index = t if values[t] > values[index] else index
    return index


@allocating_kernel
def compute_impulse_gains(residuals: Floats, roots: Floats, excluded: Mask, rho: float) -> Floats:
    """Compute each row's part of the RSS, given the nearest kept row on either side."""
    n = len(residuals)
    gains, following = np.empty(n), np.empty(n, np.intp)
    neighbour = -1
    for t in range(n - 1, -1, -1):
        following[t] = t if neighbour < 0 else neighbour
        neighbour = neighbour if excluded[t] else t
    neighbour = -1
    for t in range(n):
        before, after = t if neighbour < 0 else neighbour, following[t]
        left, left_precision = _compute_transition(rho, t - before)
        right, right_precision = _compute_transition(rho, after - t)
        left_precision *= roots[t] ** 2
        right_precision *= roots[after] ** 2
        score = left_precision * (residuals[t] - left * residuals[before])
        score -= right_precision * right * (residuals[after] - right * residuals[t])
        gains[t] = score**2 / (left_precision + right_precision * right**2)
        neighbour = neighbour if excluded[t] else t
    return gains


@allocating_kernel
def subtract_running_medians(columns: Floats, width: int) -> Floats:
    """Subtract from each value the median of the `width` nearest rows of its column."""
    size, n = columns.shape
    deviations, window = np.empty((size, n)), np.empty(width)
    for j in range(size):
        for t in range(n):
            start = min(max(t - width // 2, 0), n - width)
            for i in range(width):  # An insertion sort without branches
                value = columns[j, start + i]
                for k in range(i):
                    window[k], value = min(window[k], value), max(window[k], value)
                window[i] = value
            deviations[j, t] = columns[j, t] - window[width // 2]
    return deviations


@kernel
def whiten_series(
    columns: Floats, times: Ints, weights: Floats, rho: float, white_fraction: float, out: Floats
) -> float:
    """Write into `out` the standardised innovations of AR(1) plus white noise, by Kalman's filter.

    `columns` and `out` have a row for each of `times`. The white noise has `white_fraction` of the
    variance, and `weights` divide both kinds of noise. Return the covariance's log determinant.
    """
    variance, lag, log_det, error, root, log_error = 0.0, 0.0, 0.0, 1.0, 1.0, 0.0
    for t in range(len(times)):
        correlation = _compute_transition(rho, times[t] - times[max(t - 1, 0)])[0]
        white = white_fraction / weights[t]
        variance *= correlation**2
        variance += (1 - white_fraction) * (1 - correlation**2) / weights[t]
        if variance + white != error:  # It converges, and logarithms are slow.
            error = variance + white
            root, log_error = error**0.5, np.log(error)
        for j in range(columns.shape[1]):
            state = columns[t - 1, j] - lag * out[t - 1, j] if t else 0.0
            out[t, j] = (columns[t, j] - correlation * state) * (1 / root)
        variance, lag = variance * white / error, white / root
        log_det += log_error
    return log_det


@kernel
def filter_backwards(columns: Floats, coefficients: Floats) -> None:
    """Add to each value its filtered successors times `coefficients`, in place."""
    for j in range(len(columns)):
        for t in range(columns.shape[1] - 2, -1, -1):
            columns[j, t] += dot(columns[j, t + 1 : t + 1 + len(coefficients)], coefficients)


@kernel
def compute_seasonal_squares(values: Floats, totals: Floats, squares: Floats) -> None:
    """Write into ``squares[period]`` the sum of squares that a mean for each phase explains."""
    n = len(values)
    for period in range(2, len(squares)):
        for phase in range(period):
            totals[phase] = 0.0
        for start in range(0, n, period):
            cycle = values[start : start + period]
            for phase in range(len(cycle)):
                totals[phase] += cycle[phase]
        squares[period] = 0.0
        for phase in range(period):
            squares[period] += totals[phase] ** 2 / (n // period + (phase < n % period))
