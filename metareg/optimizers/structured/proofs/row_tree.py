"""The tree that branches on the kept rows. It is small when few rows are excluded or kept."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from metareg.kernels import linalg
from metareg.kernels.basis import Basis
from metareg.kernels.compiler import any_int, kernel
from metareg.kernels.least_squares import fit_weighted_least_squares
from metareg.problems.bounds import PenaltyBound, compute_excess_penalty
from metareg.support.arrays import Floats, Ints, Mask

MAX_TREE_CELLS = 10**8  # Numbers in the tree's QR factors, which then take 800 MB
MAX_PENALTY_CELLS = 10**7  # Numbers in the table of a penalty's bounds
MAX_LEAF_CELLS, MAX_LEAF_COUNT = 2**20, 512
#: A node is pruned only beyond this multiple of the limit, to allow for rounding error.
LIMIT_MARGIN = 1 + 1e-7
PROBE_COUNT, MAX_ESTIMATE = 16, 1e15


class RowTreeState(NamedTuple):
    """A depth-first search that adds kept rows in order. RSS never decreases as one is added."""

    rows: Floats  # Predictors and response, in the order of branching
    factors: Floats  # The QR factor at each depth
    path: Ints  # The row chosen at each depth
    depths: Ints  # The depth at which this subtree is rooted, and the current one
    row: Floats
    features: Floats  # Those of a `PenaltyBound`, their sums at each depth, and their least sums
    sums: Floats  # over the rows from a given one on, less a given number of them
    min_sums: Floats
    weight: float
    norm: float


class RowTree:
    """A `Subtree` over the masks that keep `h` rows. `mask` sets the order of branching."""

    def __init__(self, basis: Basis, mask: Mask, h: int, penalty: PenaltyBound | None) -> None:
        n, size = basis.n, basis.size + 1
        # Branch on the largest residuals first, so that the largest subtrees are pruned early.
        residuals = fit_weighted_least_squares(basis, ~mask).residuals
        self._order, self.h = np.argsort(-np.abs(residuals), kind="stable"), h
        if penalty is None or penalty.features.size * (n - h + 1) > MAX_PENALTY_CELLS:
            penalty = PenaltyBound(np.empty((n, 0)), 0.0, 2.0)
        features = penalty.features[self._order]
        factors = np.zeros((h + 1, size, size))
        linalg.add_rows_to_qr(factors[0], basis.columns[:, n:].copy(), basis.columns.shape[1] - n)
        self._state = RowTreeState(
            np.ascontiguousarray(basis.columns[:, self._order].T),
            factors,
            np.full(h + 1, -1),
            np.zeros(2, dtype=np.intp),
            np.empty((size, 1)),
            features,
            np.zeros((h + 2, features.shape[1])),  # The last row is a work array.
            _tabulate_min_sums(features, n - h),
            penalty.weight,
            penalty.norm,
        )
        self.seconds_per_eval = 1e-9 * (1.5 * size**2 + 12 * size + 2 * features.shape[1])
        self.byte_count = factors.nbytes + self._state.sums.nbytes

    @property
    def is_finished(self) -> bool:
        """Whether no node is pending."""
        return bool(self._state.depths[1] < self._state.depths[0])

    def expand(self, limits: Floats, max_evals: int) -> tuple[int, Mask]:
        """Search until a batch of leaves is full. A node is one evaluation."""
        n = len(self._order)
        leaves = np.empty((min(MAX_LEAF_COUNT, 1 + MAX_LEAF_CELLS // n), n), dtype=bool)
        limit = limits[self.h] * LIMIT_MARGIN
        eval_count, leaf_count = _expand_rows(self._state, self._order, limit, max_evals, leaves)
        return eval_count, leaves[:leaf_count]

    def split(self) -> Self | None:
        """Give the later siblings at the shallowest depth that has any to a new tree."""
        state, (root, depth) = self._state, self._state.depths
        last_rows = len(self._order) - self.h + np.arange(root, depth)
        if not len(depths := root + np.flatnonzero(state.path[root:depth] < last_rows)):
            return None
        part = copy.copy(self)
        part._state = state._replace(
            **{name: getattr(state, name).copy() for name in ("factors", "path", "row", "sums")},
            depths=np.full(2, depths[0]),
        )
        state.depths[0] = depths[0] + 1
        return part

    def estimate_seconds(self, limit: float) -> float:
        """Estimate the work of a tree that has not started, by Knuth's (1975) random probes."""
        draws = np.random.default_rng(0).random((PROBE_COUNT, self.h))
        children = np.empty(len(self._order), dtype=np.intp)
        node_count = _probe_rows(self._state, limit * LIMIT_MARGIN, draws, children)
        return node_count * self.seconds_per_eval


def supports_row_tree(basis: Basis) -> bool:
    """Return whether the tree's factors fit in `MAX_TREE_CELLS`."""
    return basis.n * (basis.size + 1) ** 2 <= MAX_TREE_CELLS


def _tabulate_min_sums(features: Floats, max_omitted: int) -> Floats:
    """Tabulate each feature's least sum, by first row and by the number of rows omitted."""
    table = np.full((len(features) + 1, max_omitted + 1, features.shape[1]), np.inf)
    table[-1, 0] = 0
    for start in reversed(range(len(features) if table.size else 0)):
        table[start] = table[start + 1] + features[start]
        np.minimum(table[start, 1:], table[start + 1, :-1], out=table[start, 1:])
    return table


@kernel
def _add_row(state: RowTreeState, depth: int, index: int, limit: float) -> bool:
    """Keep the row `index` at `depth`. Return whether the node's bound is within `limit`."""
    factor, sums = state.factors[depth + 1], state.sums
    linalg.copy(state.factors[depth], factor)
    linalg.copy(state.rows[index], state.row)
    linalg.add_rows_to_qr(factor, state.row, any_int(1))
    bound = factor[-1, -1] ** 2
    if state.weight and bound <= limit:
        min_sums = state.min_sums[index + 1, state.min_sums.shape[1] - 1 - (index - depth)]
        for k in range(len(min_sums)):
            sums[depth + 1, k] = sums[depth, k] + state.features[index, k]
            sums[-1, k] = sums[depth + 1, k] + min_sums[k]
        bound += compute_excess_penalty(sums[-1], state.weight, state.norm)
    return not bound > limit


@kernel
def _expand_rows(
    state: RowTreeState, order: Ints, limit: float, max_nodes: int, leaves: Mask
) -> tuple[int, int]:
    """Visit up to `max_nodes` nodes. Return their number, and the leaf count within `limit`."""
    path, n, h = state.path, len(order), len(state.path) - 1
    depth, node_count, leaf_count = state.depths[1], 0, 0
    while depth >= state.depths[0] and node_count < max_nodes and leaf_count < len(leaves):
        path[depth] += 1
        if n - path[depth] < h - depth:
            depth -= 1
            continue
        node_count += 1
        if not _add_row(state, depth, path[depth], limit):
            continue
        if depth + 1 < h:
            depth += 1
            path[depth] = path[depth - 1]
        else:
            for i in range(n):
                leaves[leaf_count, i] = True
            for level in range(h):
                leaves[leaf_count, order[path[level]]] = False
            leaf_count += 1
    state.depths[1] = depth
    return node_count, leaf_count


@kernel
def _probe_rows(state: RowTreeState, limit: float, draws: Floats, children: Ints) -> float:
    """Estimate the number of nodes, from a random descent for each row of `draws`."""
    total, n, h = 0.0, len(children), draws.shape[1]
    for probe in range(len(draws)):
        weight, start = 1.0 / len(draws), 0
        for depth in range(h):
            child_count, stop = 0, n - h + depth + 1
            total += weight * (stop - start)
            for index in range(start, stop):
                children[child_count] = index
                child_count += _add_row(state, depth, index, limit)
            if total > MAX_ESTIMATE:
                return math.inf
            if not child_count:
                break
            weight *= child_count
            start = children[int(draws[probe, depth] * child_count)] + 1
            _add_row(state, depth, start - 1, limit)
    return total
