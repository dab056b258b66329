"""The tree that branches on the coefficients. Its size is exponential in their number only."""

import copy
from typing import Self

import numpy as np

from metareg.kernels.basis import Basis
from metareg.kernels.box_bounds import CENTRE, HALF_WIDTH, NODE, BoxScratch
from metareg.kernels.box_search import BoxRows, BoxStack, RankTest, expand_boxes
from metareg.kernels.least_squares import fit_weighted_least_squares
from metareg.kernels.linalg import BLOCK
from metareg.support.arrays import Floats, Mask

MAX_COEFFICIENTS = 14
#: Whitening multiplies rounding errors by the condition number, so a worse design gets no tree.
MAX_CONDITION_NUMBER = 1e6
#: The weight of an excluded row in the whitening, which needs them where the kept rows lack rank.
EXCLUDED_WEIGHT = 0.01
#: The response's unit in median absolute residuals. With it, all faces take similar work.
RESPONSE_UNIT = 3.0
INITIAL_STACK_SIZE = 64


class BoxTree:
    """A `Subtree` over the faces of a cube in homogeneous coordinates, which cover every fit.

    The origin of the coefficients is the fit of `mask`. `limits` is the largest that it will get.
    """

    def __init__(self, basis: Basis, mask: Mask, limits: Floats) -> None:
        n, size, sizes = basis.n, basis.size + 1, np.flatnonzero(limits)
        columns, self._unit = _transform_columns(basis, mask, limits)
        lengths = np.linalg.norm(columns[:, :n], axis=0)
        weights = 1 / np.maximum(lengths, np.median(lengths) or 1)
        self._rows = BoxRows(columns[:, :n].copy(), np.arange(n), weights, np.zeros(n, bool))
        nodes, boxes = np.zeros(size, NODE), np.zeros((size, 3, size))
        nodes["count"], nodes["h_low"], nodes["h_high"] = n, sizes[0], sizes[-1]
        max_residuals = np.abs(columns[:, :n]).sum(axis=0)
        nodes["outer"] = 1.001 * np.partition(max_residuals, sizes[-1] - 1)[sizes[-1] - 1]
        # Opposite faces give the same coefficients. The response's is last, and so searched first.
        boxes[:, CENTRE], boxes[:, HALF_WIDTH] = np.eye(size), 1 - np.eye(size)
        grams = np.tile(columns[:, n:] @ columns[:, n:].T, (size, 1, 1))  # A ridge's rows
        self._stack = BoxStack(nodes, boxes, grams, np.array([0, size]))
        self._basis, self._row_weights = basis, _compute_row_weights(basis)
        self.seconds_per_eval = 1e-9 * (6 * size + (1000 + 100 * size) / n)
        self.byte_count = 8 * (n * (size + 8) + 4 * INITIAL_STACK_SIZE * size * (size + 5))
        self._allocate_work_arrays()

    @property
    def is_finished(self) -> bool:
        """Whether no node is pending."""
        return bool(self._stack.span[0] == self._stack.span[1])

    def expand(self, limits: Floats, max_evals: int) -> tuple[int, Mask]:
        """Search until a leaf is found. A node is one evaluation for each undecided row."""
        if self._stack.span[1] == len(self._stack.nodes):
            self._stack = _copy_stack(self._stack, *self._stack.span)
        leaves = np.empty((1, self._basis.n), dtype=bool)
        eval_count, has_leaf = expand_boxes(
            self._stack,
            self._rows,
            self._scratch,
            self._rank_test,
            limits / self._unit**2,
            max_evals,
            leaves[0],
        )
        return eval_count, leaves[: int(has_leaf)]

    def split(self) -> Self | None:
        """Give the oldest pending node to a new tree, unless it is the only one."""
        bottom, top = self._stack.span
        if top - bottom < 2:
            return None
        part = copy.copy(self)
        part._stack = _copy_stack(self._stack, bottom, bottom + 1)
        part._rows = copy.deepcopy(self._rows)
        part._allocate_work_arrays()
        self._stack.span[0] += 1
        return part

    def _allocate_work_arrays(self) -> None:
        basis, size = self._basis, self._basis.size + 1
        self._scratch = BoxScratch(*np.empty((4, basis.n)), *np.empty((3, size)))
        self._rank_test = RankTest(
            basis.columns,
            self._row_weights,
            float(basis.tolerance),
            np.empty_like(self._row_weights),
            np.empty((size, BLOCK)),
            np.empty((size, size)),
        )


def supports_box_tree(basis: Basis, mask: Mask) -> bool:
    """Return whether the design has few enough columns, and is far enough from singular."""
    if basis.size > MAX_COEFFICIENTS:
        return False
    singular_values = np.linalg.svd(_compute_whitening_factor(basis, mask), compute_uv=False)
    return bool(singular_values[0] < MAX_CONDITION_NUMBER * singular_values[-1])


def _compute_row_weights(basis: Basis) -> Floats:
    """Compute weights that bound each row's squared length, so that no far row dominates."""
    typical = 8 * basis.size
    return typical / np.maximum(np.square(basis.columns[:-1]).sum(axis=0), typical)


def _compute_whitening_factor(basis: Basis, mask: Mask) -> Floats:
    weights = _compute_row_weights(basis)
    weights[: basis.n][mask] *= EXCLUDED_WEIGHT
    return np.linalg.qr((basis.columns[:-1] * np.sqrt(weights / np.sum(~mask))).T, mode="r")


def _transform_columns(basis: Basis, mask: Mask, limits: Floats) -> tuple[Floats, float]:
    """Whiten the predictors, and replace the response by the residuals of `mask` in a new unit."""
    predictors, response = basis.columns[:-1], basis.columns[-1]
    residuals = response - fit_weighted_least_squares(basis, ~mask).beta @ predictors
    median = max(np.median(np.abs(residuals[: basis.n])), np.sqrt(limits.max() / basis.n) / 2)
    whitened = np.linalg.solve(_compute_whitening_factor(basis, mask).T, predictors)
    return np.vstack([whitened, residuals / (RESPONSE_UNIT * median)]), RESPONSE_UNIT * median


def _copy_stack(stack: BoxStack, start: int, stop: int) -> BoxStack:
    """Copy the nodes from `start` to `stop` into a stack with room to grow."""
    capacity = max(INITIAL_STACK_SIZE, 2 * (stop - start))
    nodes, boxes, grams = (np.empty((capacity, *each.shape[1:]), each.dtype) for each in stack[:3])
    for target, source in zip((nodes, boxes, grams), stack, strict=False):
        target[: stop - start] = source[start:stop]
    return BoxStack(nodes, boxes, grams, np.array([0, stop - start]))
