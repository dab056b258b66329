"""A depth-first search over boxes of coefficients, for masks whose RSS is below a limit.

It relies on two properties of some mask of least RSS: it keeps the rows with the smallest residuals
from its own fit, and they have full rank.
"""

import math
from typing import Any, NamedTuple

from metareg.kernels.box_bounds import (
    CENTRE,
    HALF_WIDTH,
    POINT,
    PRODUCT_ROUNDING,
    BoxScratch,
    compute_intervals,
    narrow_thresholds,
    tighten_node,
)
from metareg.kernels.compiler import kernel
from metareg.kernels.linalg import add_multiple, copy, factorise_qr
from metareg.support.arrays import Floats, Ints, Mask

#: With so few distinct undecided rows, or so narrow a box, the search branches on a row.
MAX_BRANCHING_ROWS, MIN_HALF_WIDTH = 3, 100 * PRODUCT_ROUNDING
#: Rows whose Gram matrix has a smaller relative pivot get an accurate test of their rank.
SUSPECT_PIVOT = 1e-9


class BoxStack(NamedTuple):
    """The pending nodes, from index `span[0]` up to `span[1]`."""

    nodes: Any
    boxes: Floats
    grams: Floats  # The products of each node's kept rows
    span: Ints


class BoxRows(NamedTuple):
    """The rows in the search's coordinates, which it permutes so that the undecided come first.

    A node's descendants permute only its undecided rows, so pending nodes stay valid.
    """

    columns: Floats
    indices: Ints
    weights: Floats  # They keep far rows from dominating the choice of a coordinate to split.
    is_kept: Mask


class RankTest(NamedTuple):
    """The basis's columns, a weight that bounds each row's length, and work arrays."""

    columns: Floats
    row_weights: Floats
    tolerance: float
    weights: Floats
    block: Floats
    factor: Floats


@kernel
def expand_boxes(
    stack: BoxStack,
    rows: BoxRows,
    scratch: BoxScratch,
    rank_test: RankTest,
    limits: Floats,
    max_visits: int,
    leaf: Mask,
) -> tuple[int, bool]:
    """Process nodes until `max_visits` rows are visited, a leaf is found, or the stack is full.

    Return the number of visits, and whether `leaf` has received a mask that may be below `limits`,
    which is indexed by the number of kept rows.
    """
    top, visit_count, has_leaf = stack.span[1], 0, False
    while stack.span[0] < top < len(stack.nodes) and visit_count < max_visits and not has_leaf:
        top -= 1
        node, box, gram = stack.nodes[top], stack.boxes[top], stack.grams[top]
        visit_count += node.count + 1
        row_count = node.count + node.kept_count
        _apply_row_branch(node, gram, rows, scratch, rank_test.columns)
        if not _decide_rows(node, box, gram, rows, scratch, limits):
            continue
        tighten_node(node, box, gram, rows.columns, scratch, limits)
        if node.h_low > node.h_high:
            continue
        # No bound excludes a box at infinity in a direction that all its rows are orthogonal to.
        is_unbounded = abs(box[CENTRE, -1]) <= box[HALF_WIDTH, -1]
        has_lost_rows = node.count + node.kept_count < row_count
        if is_unbounded and has_lost_rows and _is_rank_deficient(node, gram, rows, rank_test):
            continue
        has_leaf = node.count == 0
        if has_leaf:
            for i in range(len(leaf)):
                leaf[rows.indices[i]] = not rows.is_kept[i]
        else:
            stack.nodes[top + 1] = node
            copy(box, stack.boxes[top + 1])
            copy(gram, stack.grams[top + 1])
            _branch(node, box, stack.nodes[top + 1], stack.boxes[top + 1], rows, rank_test.columns)
            top += 2
    stack.span[1] = top
    return visit_count, has_leaf


@kernel
def _decide_row(
    node: Any, gram: Floats, rows: BoxRows, scratch: BoxScratch, i: int, is_kept: bool
) -> None:
    """Move the undecided row at position `i` behind the others, as kept or excluded."""
    node.count -= 1
    last, row = node.count, scratch.gradient
    for j in range(len(row)):
        row[j] = rows.columns[j, i]
        rows.columns[j, i], rows.columns[j, last] = rows.columns[j, last], row[j]
    rows.indices[i], rows.indices[last] = rows.indices[last], rows.indices[i]
    rows.weights[i], rows.weights[last] = rows.weights[last], rows.weights[i]
    scratch.centres[i], scratch.radii[i] = scratch.centres[last], scratch.radii[last]
    rows.is_kept[last] = is_kept
    if is_kept:
        node.kept_count += 1
        for j in range(len(row)):
            add_multiple(gram[j], row[j], row)


@kernel
def _apply_row_branch(
    node: Any, gram: Floats, rows: BoxRows, scratch: BoxScratch, columns: Floats
) -> None:
    i = node.count
    while node.row_change:
        i -= 1
        if _are_equal_rows(columns, rows.indices[i], node.row):
            _decide_row(node, gram, rows, scratch, i, node.row_change > 0)
            node.row_change -= 1 if node.row_change > 0 else -1


@kernel
def _decide_rows(
    node: Any, box: Floats, gram: Floats, rows: BoxRows, scratch: BoxScratch, limits: Floats
) -> bool:
    """Keep or exclude the rows that `box` decides. Return whether a better mask may remain."""
    while node.h_low <= node.h_high and limits[node.h_low] == 0:
        node.h_low += 1
    while node.h_low <= node.h_high and limits[node.h_high] == 0:
        node.h_high -= 1
    if node.h_low > node.h_high:
        return False
    max_limit = 0.0
    for h in range(node.h_low, node.h_high + 1):
        max_limit = max(max_limit, limits[h])
    max_residual = math.sqrt(max_limit) * (abs(box[CENTRE, -1]) + box[HALF_WIDTH, -1])
    node.inner, node.outer = min(node.inner, max_residual), min(node.outer, max_residual)
    centres, radii = scratch.centres[: node.count], scratch.radii[: node.count]
    compute_intervals(rows.columns, box, centres, radii)
    narrow_thresholds(node, centres, radii)
    for i in range(node.count - 1, -1, -1):
        is_kept = abs(centres[i]) + radii[i] < node.inner
        if is_kept or abs(centres[i]) - radii[i] > node.outer:
            _decide_row(node, gram, rows, scratch, i, is_kept)
    node.h_low = max(node.h_low, node.kept_count)
    node.h_high = min(node.h_high, node.kept_count + node.count)
    return node.h_low <= node.h_high


@kernel
def _branch(
    node: Any, box: Floats, other: Any, other_box: Floats, rows: BoxRows, columns: Floats
) -> None:
    """Make two children of a node and its copy `other`, which is searched first."""
    if 2 * (node.h_high - node.h_low) > node.count:  # The range of h leaves the rows undecided.
        node.h_high = (node.h_low + node.h_high) // 2
        other.h_low = node.h_high + 1
        return
    widest, max_score = 0, -1.0
    for j in range(len(rows.columns)):
        score = 0.0
        for i in range(node.count):
            score += abs(rows.columns[j, i]) * rows.weights[i]
        if score * box[HALF_WIDTH, j] > max_score:
            widest, max_score = j, score * box[HALF_WIDTH, j]
    half_width = box[HALF_WIDTH, widest] / 2
    if half_width > MIN_HALF_WIDTH and _has_many_rows(columns, rows.indices[: node.count]):
        shift = math.copysign(half_width, box[POINT, widest] - box[CENTRE, widest])
        box[HALF_WIDTH, widest] = other_box[HALF_WIDTH, widest] = half_width
        other_box[CENTRE, widest] += shift
        box[CENTRE, widest] -= shift
        return
    # Copies are interchangeable, so either at least half of them are kept, or fewer.
    node.row = other.row = rows.indices[0]
    copy_count = 0
    for i in range(node.count):
        copy_count += _are_equal_rows(columns, rows.indices[i], node.row)
    other.row_change = (copy_count + 1) // 2
    node.row_change = other.row_change - 1 - copy_count


@kernel
def _are_equal_rows(columns: Floats, first: int, second: int) -> bool:
    j = 0
    while j < len(columns) and columns[j, first] == columns[j, second]:
        j += 1
    return j == len(columns)


@kernel
def _has_many_rows(columns: Floats, indices: Ints) -> bool:
    """Return whether `indices` has more than `MAX_BRANCHING_ROWS` distinct rows."""
    distinct_count = 0
    for i in range(len(indices)):
        earlier = 0
        while not _are_equal_rows(columns, indices[earlier], indices[i]):
            earlier += 1
        distinct_count += earlier == i
        if distinct_count > MAX_BRANCHING_ROWS:
            return True
    return False


@kernel
def _is_rank_deficient(node: Any, gram: Floats, rows: BoxRows, test: RankTest) -> bool:
    """Return whether the predictors of the kept and the undecided rows are linearly dependent."""
    size, factor = len(gram) - 1, test.factor
    is_suspect = False
    for j in range(size):  # A quick Cholesky factorisation rules most nodes out.
        for k in range(j + 1):
            product = gram[j, k]
            for i in range(node.count):
                product += rows.columns[j, i] * rows.columns[k, i]
            remainder = product
            for earlier in range(k):
                remainder -= factor[j, earlier] * factor[k, earlier]
            factor[j, k] = remainder / factor[k, k] if k < j else math.sqrt(abs(remainder))
        is_suspect |= not remainder > SUSPECT_PIVOT * (product + 1)
    if not is_suspect:
        return False
    copy(test.row_weights, test.weights)
    for i in range(node.count, len(rows.indices)):
        test.weights[rows.indices[i]] *= rows.is_kept[i]
    factorise_qr(test.columns, test.weights, test.tolerance, test.block, factor)
    min_pivot = math.inf
    for j in range(size):
        min_pivot = min(min_pivot, factor[j, j])
    return min_pivot == 0
