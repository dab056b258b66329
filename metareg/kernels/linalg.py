"""Dense linear algebra for small systems, where the overhead of a LAPACK call would dominate.

Data is stored by column: ``columns[j]`` is a whole column, and the response comes last.
Factors are lower triangular, so a factor's last row holds the rotated response.
"""

import math
from typing import Any

from metareg.kernels.compiler import addressable_kernel, any_int, kernel
from metareg.support.arrays import Floats

BLOCK = 256  # Rows handled at a time, so that they stay in cache.
SINGULAR = 1e-13  # A Cholesky pivot this small, relative to its diagonal, is rounding error.


@kernel
def copy(source: Any, target: Any) -> None:
    """Copy an array into another of the same size."""
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@kernel
def clear(array: Any) -> None:
    """Fill an array with zeros."""
    for i in range(array.size):
        array.flat[i] = 0


@kernel
def dot(a: Floats, b: Floats) -> float:
    """Return the inner product over the length of `a`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def weighted_dot(a: Floats, b: Floats, weights: Floats) -> float:
    """Return the weighted inner product over the length of `weights`."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * a[i] * b[i]
    return total


@kernel
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    """Add `factor` times `source` to `target`."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@addressable_kernel
def add_products(columns: Floats, weights: Floats, gram: Floats) -> None:
    """Add the weighted products of the first len(weights) rows to the lower triangle of `gram`."""
    last = len(columns) - 1
    for start in range(0, len(weights), 4 * BLOCK):
        w = weights[start : start + 4 * BLOCK]
        # Work in tiles of 2 × 4 columns to reuse loaded values. Edge tiles repeat the last column.
        for j in range(0, last + 1, 2):
            a, b = columns[j, start:], columns[min(j + 1, last), start:]
            for k in range(0, min(j + 1, last) + 1, 4):
                c0, c1 = columns[k, start:], columns[min(k + 1, last), start:]
                c2, c3 = columns[min(k + 2, last), start:], columns[min(k + 3, last), start:]
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
                for i in range(len(w)):
                    u, v = w[i] * a[i], w[i] * b[i]
                    a0, a1, a2, a3 = a0 + u * c0[i], a1 + u * c1[i], a2 + u * c2[i], a3 + u * c3[i]
                    b0, b1, b2, b3 = b0 + v * c0[i], b1 + v * c1[i], b2 + v * c2[i], b3 + v * c3[i]
                for step in range(4):
                    if k + step <= j:
                        gram[j, k + step] += (a0, a1, a2, a3)[step]
                    if k + step <= j + 1 <= last:
                        gram[j + 1, k + step] += (b0, b1, b2, b3)[step]


@addressable_kernel
def subtract_fit(columns: Floats, beta: Floats, target: Floats, out: Floats) -> None:
    """Set `out` to `target` minus the first len(beta) columns weighted by `beta`."""
    last = len(beta) - 1
    for start in range(0, len(out), 4 * BLOCK):
        part, source = out[start : start + 4 * BLOCK], target[start:]
        for i in range(len(part)):
            part[i] = source[i]
        for j in range(0, last + 1, 4):  # Four columns at a time. The last may repeat, unweighted.
            k, m, r = min(j + 1, last), min(j + 2, last), min(j + 3, last)
            c0, c1 = columns[j, start:], columns[k, start:]
            c2, c3 = columns[m, start:], columns[r, start:]
            b0, b1, b2, b3 = beta[j], beta[k] * (k > j), beta[m] * (m > k), beta[r] * (r > m)
            for i in range(len(part)):
                part[i] -= b0 * c0[i] + b1 * c1[i] + b2 * c2[i] + b3 * c3[i]


@addressable_kernel
def cholesky(gram: Floats, factor: Floats, start: int, stop: int) -> None:
    """Factorise rows `start` to `stop`. A vanishing pivot is raised to a floor."""
    for k in range(stop):  # A column's entries, unlike a row's, have no data dependency.
        row = factor[k, :k]
        for j in range(max(start, k), stop):
            remainder = gram[j, k] - dot(row, factor[j])
            if j == k:
                factor[k, k] = math.sqrt(max(remainder, SINGULAR * (gram[k, k] + 1)))
            else:
                factor[j, k] = remainder / factor[k, k]


@kernel
def find_min_pivot(gram: Floats, factor: Floats, size: int) -> float:
    """Return the smallest fraction of a column that the preceding columns leave unexplained."""
    min_pivot = 1.0
    for j in range(size):
        min_pivot = min(min_pivot, factor[j, j] ** 2 / (gram[j, j] + 1))
    return min_pivot


@kernel
def back_substitute(factor: Floats, vector: Floats) -> None:
    """Solve factor' x = vector in place. A zero pivot gets a zero."""
    for j in range(len(vector) - 1, -1, -1):
        vector[j] = vector[j] / factor[j, j] if factor[j, j] != 0 else 0.0
        add_multiple(vector[:j], -vector[j], factor[j])


@kernel
def forward_substitute(factor: Floats, vector: Floats) -> None:
    """Solve factor x = vector in place."""
    for j in range(len(vector)):
        vector[j] = (vector[j] - dot(vector[:j], factor[j])) / factor[j, j]


@kernel
def compute_squared_lengths(columns: Floats, out: Floats) -> None:
    """Write into `out` the sum of squares of each of the first len(out) rows."""
    clear(out)
    for j in range(len(columns)):
        for i in range(len(out)):
            out[i] += columns[j, i] ** 2


@addressable_kernel
def whiten(factor: Floats, columns: Floats, start: int, out: Floats) -> None:
    """Solve factor x = row for rows from `start`. Products of the x are the hat matrix."""
    for j in range(len(out)):
        subtract_fit(out, factor[j, :j], columns[j, start:], out[j])
        scale = 1 / factor[j, j]
        for i in range(out.shape[1]):
            out[j, i] *= scale


@kernel
def invert_from_factor(factor: Floats, size: int, inverse: Floats) -> None:
    """Write into `inverse` the inverse of factor factor'."""
    for j in range(size):
        row = inverse[j, :size]
        clear(row)
        row[j] = 1.0
        forward_substitute(factor, row)
        back_substitute(factor, row)


@kernel
def add_rows_to_qr(factor: Floats, block: Floats, count: int) -> None:
    """Add the first `count` rows of `block` to a QR factor by Householder reflections."""
    for j in range(len(block)):
        column = block[j, :count]
        square, pivot = dot(column, column), factor[j, j]
        if square == 0:
            continue
        length = math.sqrt(pivot * pivot + square)
        head = pivot + length
        for k in range(j + 1, len(block)):
            shift = (head * factor[k, j] + dot(column, block[k])) / (head * length)
            factor[k, j] = shift * head - factor[k, j]
            add_multiple(block[k, :count], -shift, column)
        factor[j, j] = length


@kernel
def factorise_qr(
    columns: Floats, weights: Floats, tolerance: float, block: Floats, factor: Floats
) -> None:
    """Factorise the weighted rows. A predictor that earlier ones explain gets a zero pivot."""
    size = len(columns)
    block = block[:size]
    clear(factor)
    for start in range(0, len(weights), block.shape[1]):
        w = weights[start : start + block.shape[1]]
        for j in range(size):
            source = columns[j, start:]
            for i in range(len(w)):
                block[j, i] = math.sqrt(w[i]) * source[i]
        add_rows_to_qr(factor, block, len(w))
    drop_dependent_columns(factor, tolerance, block, any_int(0), size - 1)


@kernel
def drop_dependent_columns(
    factor: Floats, tolerance: float, block: Floats, start: int, stop: int
) -> None:
    """Give a zero pivot to each column, from `start` to `stop`, that earlier ones explain."""
    for j in range(start, stop):
        row = factor[j, : j + 1]
        if row[j] <= tolerance * math.sqrt(dot(row, row) + 1):
            # This direction is only rounding error: drop it, and add the later columns'
            # components along it back to the factor.
            row[j] = 0.0
            for k in range(len(block)):
                block[k, 0] = factor[k, j]
                factor[k, j] = 0.0
            add_rows_to_qr(factor, block, any_int(1))
