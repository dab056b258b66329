"""Bounds on the trimmed sum of squares over a box of coefficients.

Coordinates are homogeneous: z stands for the coefficients −z[:-1] / z[-1], and a row's residual is
its inner product with z, over z[-1]. A mask is below an RSS limit at z if its squared inner
products sum to less than the limit times z[-1]². docs/mathematics.md derives the bounds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from metareg.kernels.compiler import kernel
from metareg.kernels.linalg import add_multiple, clear, dot
from metareg.support.arrays import Floats

#: The scalars of a node. Its `count` undecided rows come first in the columns.
NODE = np.dtype(
    [
        ("count", np.intp),
        ("kept_count", np.intp),
        ("h_low", np.intp),  # The range of sizes h at which a better mask may exist
        ("h_high", np.intp),
        ("inner", float),  # Rows with a smaller absolute residual are kept,
        ("outer", float),  # and those with a larger one are excluded.
        ("cutoff", float),  # The root of the Lagrange multiplier on the number of rows
        ("row", np.intp),  # A branch on the copies of this row keeps `row_change` of them,
        ("row_change", np.intp),  # or excludes as many if that is negative.
    ]
)
#: The rows of a node's box: its centre, its half-widths, and the estimate of its minimiser.
CENTRE, HALF_WIDTH, POINT = range(3)

BISECTION_STEPS, MAX_BOUND_STEPS = 6, 12
#: Allowances for the relative rounding error of an inner product, and of a sum over the rows.
PRODUCT_ROUNDING, SUM_ROUNDING = 1e-14, 1e-12
#: A bound is abandoned once it is short by this many multipliers for each row of imbalance.
ABANDON_MARGIN = 2.5


class BoxScratch(NamedTuple):
    """Work arrays. The first four have an entry for each row, and the others for each column."""

    centres: Floats  # The centre and the radius of each undecided row's interval of residuals
    radii: Floats
    residuals: Floats
    slopes: Floats
    linear: Floats
    minimiser: Floats
    gradient: Floats


@kernel
def compute_intervals(columns: Floats, box: Floats, centres: Floats, radii: Floats) -> None:
    """Compute the range of each of the first len(centres) rows' residuals over `box`."""
    clear(centres)
    clear(radii)
    for j in range(len(columns)):
        column, centre = columns[j], box[CENTRE, j]
        half_width = box[HALF_WIDTH, j] + PRODUCT_ROUNDING * (abs(centre) + box[HALF_WIDTH, j])
        for i in range(len(centres)):
            centres[i] += centre * column[i]
            radii[i] += half_width * abs(column[i])


@kernel
def narrow_thresholds(node: Any, centres: Floats, radii: Floats) -> None:
    """Raise `inner` and lower `outer`, by bisection on counts, which vectorise unlike a selection.

    If at most k rows can lie below a value, any row that does is among the k smallest.
    """
    min_count, max_count = node.h_low - node.kept_count, node.h_high - node.kept_count
    inner, inner_end, outer, outer_end = node.inner, node.outer, node.outer, node.inner
    for _ in range(BISECTION_STEPS):
        inner_trial, outer_trial = (inner + inner_end) / 2, (outer + outer_end) / 2
        possible_count = certain_count = 0
        for i in range(len(centres)):
            possible_count += abs(centres[i]) - radii[i] < inner_trial
            certain_count += abs(centres[i]) + radii[i] <= outer_trial
        if possible_count <= min_count:
            inner = inner_trial
        else:
            inner_end = inner_trial
        if certain_count >= max_count:
            outer = outer_trial
        else:
            outer_end = outer_trial
    # They cross in a gap between the kept and the excluded rows, where any value serves as both.
    node.inner, node.outer = min(inner, (inner + outer) / 2), max(outer, (inner + outer) / 2)


@kernel
def _evaluate_envelopes(scratch: BoxScratch, count: int, cutoff: float) -> tuple[float, float]:
    """Evaluate the convex envelope of min(r², cutoff²) on each row's interval, and its slope.

    Return the envelopes' sum, and the number of rows that they exclude, which is fractional.
    """
    centres, radii, residuals, slopes = scratch[:4]
    square, total, excluded_count = cutoff * cutoff, 0.0, 0.0
    for i in range(count):
        sign, size = math.copysign(1.0, residuals[i]), abs(residuals[i])
        near, far = sign * centres[i] - radii[i], max(sign * centres[i] + radii[i], cutoff)
        # The envelope follows r² up to `contact`, and then a line to (far, cutoff²).
        contact = max(near, square / (far + math.sqrt(max(far * far - square, 0.0))))
        # Every row takes the division, since a conditional one would not vectorise.
        excess, inverse_length = max(size - contact, 0.0), 1.0 / max(far - contact, 1e-150)
        line_slope, is_beyond = max(square - contact**2, 0.0) * inverse_length, near >= cutoff
        total += min(min(size, contact) ** 2, square) + line_slope * excess
        excluded_count += max(excess * inverse_length, 1.0 * is_beyond)
        slopes[i] = sign * (line_slope if is_beyond | (size > contact) else 2 * size)
    return total, excluded_count


@kernel
def _bound_quadratic(gram: Floats, box: Floats, scratch: BoxScratch) -> float:
    """Bound z'Gz + linear'z over `box`, by its tangent plane after a coordinate sweep."""
    linear, z, gradient = scratch.linear, scratch.minimiser, scratch.gradient
    for j in range(len(z)):
        gradient[j] = linear[j] + 2 * dot(gram[j], z)
    for j in range(len(z)):
        centre, half_width = box[CENTRE, j], box[HALF_WIDTH, j]
        target = z[j] - gradient[j] / (2 * gram[j, j] + 1e-300)
        target = min(max(target, centre - half_width), centre + half_width)
        add_multiple(gradient, 2 * (target - z[j]), gram[j])
        z[j] = target
    bound = 0.0
    for j in range(len(z)):
        bound += (gradient[j] + linear[j]) * z[j] / 2 + gradient[j] * (box[CENTRE, j] - z[j])
        bound -= abs(gradient[j]) * box[HALF_WIDTH, j]
    return bound


@kernel
def tighten_node(
    node: Any, box: Floats, gram: Floats, columns: Floats, scratch: BoxScratch, limits: Floats
) -> None:
    """Remove the sizes h, and the parts of `box`, where the RSS cannot be below `limits[h]`.

    `gram` has the kept rows' products. For any t, the k smallest of m squares sum to at least
    Σ min(r², t) − (m − k) t. Tangents to its envelopes, and averages of them, bound that sum.
    """
    point, count, size = box[POINT], node.count, len(gram)
    residuals, slopes, linear = scratch.residuals[:count], scratch.slopes[:count], scratch.linear
    limit_factor = (abs(box[CENTRE, size - 1]) + box[HALF_WIDTH, size - 1]) ** 2
    magnitude = 0.0
    for j in range(size):
        centre, half_width = box[CENTRE, j], box[HALF_WIDTH, j]
        point[j] = min(max(point[j], centre - half_width), centre + half_width)
        scratch.minimiser[j], linear[j] = point[j], 0.0
        magnitude += size * gram[j, j] * (abs(centre) + half_width) ** 2
    cutoff = min(max(node.cutoff, node.inner, node.outer / 50), node.outer)
    row_count, step, constant, multiplier, bound = node.kept_count + count, 0, 0.0, 0.0, 0.0
    while step < MAX_BOUND_STEPS:
        clear(residuals)
        for j in range(size):
            add_multiple(residuals, point[j], columns[j])
        total, excluded_count = _evaluate_envelopes(scratch, count, cutoff)
        weight, intercept, estimate = 2 / (step + 2), total, total
        tangent_magnitude = count * cutoff**2
        for j in range(size):
            slope = dot(slopes, columns[j])
            linear[j] += weight * (slope - linear[j])
            intercept -= slope * point[j]
            estimate += point[j] * dot(gram[j], point)
            tangent_magnitude += abs(slope) * (abs(box[CENTRE, j]) + box[HALF_WIDTH, j])
        constant += weight * (intercept - SUM_ROUNDING * tangent_magnitude - constant)
        multiplier += weight * (cutoff**2 - multiplier)
        # The bound for size h is `bound` + h × `multiplier`.
        bound = constant + _bound_quadratic(gram, box, scratch)
        bound -= SUM_ROUNDING * magnitude + row_count * multiplier
        h_low, h_high = node.h_low, node.h_high
        while h_low <= h_high and bound + h_low * multiplier >= limits[h_low] * limit_factor:
            h_low += 1
        while h_low <= h_high and bound + h_high * multiplier >= limits[h_high] * limit_factor:
            h_high -= 1
        # The steps aim at `h_low`, and start again when it changes.
        step = 0 if h_low > node.h_low else step + 1
        node.h_low, node.h_high = h_low, h_high
        if h_low > h_high:
            return
        imbalance = excluded_count - (row_count - h_low)
        estimate += (ABANDON_MARGIN * abs(imbalance) - (row_count - h_low)) * cutoff**2
        if step and estimate < limits[h_low] * limit_factor:
            break
        change = imbalance / (count / 2 + 1) * min(cutoff, node.outer - node.inner)
        cutoff = min(max(cutoff + change, node.inner, 0.3 * cutoff), node.outer)
        for j in range(size):  # A Frank-Wolfe step
            point[j] += (scratch.minimiser[j] - point[j]) / (step + 2)
    node.cutoff, threshold = cutoff, -math.inf
    for h in range(node.h_low, node.h_high + 1):
        threshold = max(threshold, limits[h] * limit_factor - h * multiplier)
    slack = abs(threshold - bound)
    for j in range(size):  # The tangent plane rises from one face, and passes the limit at `slack`.
        half_width = slack / (2 * abs(scratch.gradient[j])) + PRODUCT_ROUNDING
        if half_width < box[HALF_WIDTH, j]:
            box[CENTRE, j] -= math.copysign(box[HALF_WIDTH, j] - half_width, scratch.gradient[j])
            box[HALF_WIDTH, j] = half_width
