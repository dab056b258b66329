"""Least squares on the kept rows: from scratch, and by update formulas for a flip or a swap."""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from metareg.kernels.addresses import MASK, MATRIX, VECTOR, get_function_address, load
from metareg.kernels.basis import Basis
from metareg.kernels.compiler import addressable_kernel, compiled_methods, kernel
from metareg.kernels.factorisation import (
    compute_cholesky_factor,
    compute_hat_diagonal,
    compute_qr_factor,
)
from metareg.kernels.linalg import (
    BLOCK,
    add_multiple,
    back_substitute,
    clear,
    copy,
    factorise_qr,
    find_min_pivot,
    forward_substitute,
    invert_from_factor,
    subtract_fit,
    weighted_dot,
)
from metareg.kernels.moves import NO_BIT, flip_bits
from metareg.kernels.shared_linalg import SHARED_LINALG, SharedLinalg, get_shared_linalg
from metareg.support.arrays import Floats, Ints, Mask

CURRENT, TRIAL = 0, 1  # Indices into the arrays that hold both masks' results
_STATISTICS = np.dtype(
    [
        ("rss", float),
        ("excluded_count", np.intp),
        ("log_det", float),  # Of G at the last fit from scratch
        ("det_ratio", float),  # The factor by which det G has changed since then
        ("error", float),  # The estimated rounding error, in units of machine precision
        ("error_per_move", float),
        ("is_refitted", bool),  # Whether this fit is from scratch
    ],
    align=True,
)
# Refit from scratch above these errors: after accepting a move, and even to score one.
REFRESH_ERROR, MAX_ERROR = 1e5, 1e6
MIN_PIVOT = 1e-6  # Below this relative pivot, Cholesky loses too many digits and QR is used.
_SOLVE = types.FunctionType(
    types.UniTuple(types.float64, 3)(
        SHARED_LINALG,
        MATRIX,
        MASK,
        VECTOR,
        VECTOR,
        VECTOR,
        MATRIX,
        MATRIX,
        MATRIX,
        types.float64,
        types.float64,
    )
)


@compiled_methods
class Solver(NamedTuple):
    """Scratch arrays for one least-squares fit from scratch."""

    weights: Floats
    residuals: Floats
    gram: Floats
    factor: Floats
    block: Floats
    tolerance: float
    exact_rss: float
    linalg: SharedLinalg
    solve_address: int

    def solve(self, columns: Floats, mask: Mask, beta: Floats) -> tuple[float, float, float]:
        """Fill `beta` and `factor`. Return the RSS, log det G and the fit's sensitivity."""
        return load(self.solve_address, _SOLVE)(
            self.linalg,
            columns,
            mask,
            beta,
            self.weights,
            self.residuals,
            self.gram,
            self.factor,
            self.block,
            self.tolerance,
            self.exact_rss,
        )


@addressable_kernel
def _solve_subset(
    linalg: SharedLinalg,
    columns: Floats,
    mask: Mask,
    beta: Floats,
    weights: Floats,
    residuals: Floats,
    gram: Floats,
    factor: Floats,
    block: Floats,
    tolerance: float,
    exact_rss: float,
) -> tuple[float, float, float]:
    size = len(beta)
    for i in range(len(mask)):
        weights[i] = not mask[i]
    clear(gram)
    linalg.add_products(columns, weights, gram)
    linalg.cholesky(gram, factor, size + 1)
    min_pivot = find_min_pivot(gram, factor, size)
    if min_pivot < MIN_PIVOT:
        factorise_qr(columns, weights, tolerance, block, factor)
    copy(factor[size, :size], beta)
    back_substitute(factor, beta)
    # Sum the squared residuals: the last pivot also gives the RSS, but poorly when R² is high.
    linalg.subtract_fit(columns, beta, columns[size], residuals)
    rss = weighted_dot(residuals, residuals, weights)
    if rss <= exact_rss:
        rss = 0.0
    log_det = 0.0
    for j in range(size):
        log_det += 2 * math.log(factor[j, j])
    return rss, log_det, 1 / min_pivot + math.sqrt((gram[size, size] + 1e-300) / rss)


def create_solver(basis: Basis, size: int) -> Solver:
    """Allocate a solver for up to `size` of the columns of `basis`, plus the response."""
    rows = basis.columns.shape[1]
    return Solver(
        weights=np.ones(rows),
        residuals=np.empty(rows),
        gram=np.empty((size + 1, size + 1)),
        factor=np.empty((size + 1, size + 1)),
        block=np.empty((size + 1, min(rows, BLOCK))),
        tolerance=float(basis.tolerance),
        exact_rss=float(basis.n * basis.exact_square),
        linalg=get_shared_linalg(),
        solve_address=get_function_address(_solve_subset, _SOLVE),
    )


@compiled_methods
class SubsetFit(NamedTuple):
    """The RSS of a current mask and of a trial one. These are the moves of LTS.

    A move changes G⁻¹ by one outer product for each row. Where that would lose digits, as when
    an extreme outlier is removed or the rank drops, the trial is fitted from scratch.
    """

    columns: Floats
    mask: Mask
    solver: Solver
    statistics: NDArray[np.void]
    beta: Floats
    inverse: Floats
    move: Ints
    rows: Floats
    directions: Floats
    gains: Floats

    def propose(self, first: int, second: int) -> float:
        """Return the RSS with up to two bits flipped. With none, fit the mask from scratch."""
        # Add before removing, so that the rank cannot drop in between.
        if second != NO_BIT and self.mask[second]:
            first, second = second, first
        self.move[0], self.move[1] = first, second
        if first == NO_BIT or not self.try_update():
            flip_bits(self.mask, first, second)
            _refit(self)
            flip_bits(self.mask, first, second)
        return self.statistics[TRIAL]["rss"]

    def get_row_sign(self, row: int) -> float:
        """Return 1 if flipping `row` adds it to the fit, -1 if it removes it, 0 for `NO_BIT`."""
        return 0.0 if row == NO_BIT else 2.0 * self.mask[row] - 1.0

    def try_update(self) -> bool:
        """Score the move by update formulas. Return whether the result is accurate."""
        current, trial, size = self.statistics[CURRENT], self.statistics[TRIAL], self.beta.shape[1]
        rss, excluded_count = current["rss"], current["excluded_count"]
        peak, ratio, growth = rss, 1.0, 1.0
        for k in range(2):
            row = self.move[k]
            if row == NO_BIT:
                self.gains[k] = 0.0
                break
            sign = self.get_row_sign(row)
            residual, cross = self.columns[size, row], 0.0
            for j in range(size):
                self.rows[k, j] = self.columns[j, row]
                residual -= self.rows[k, j] * self.beta[TRIAL if k else CURRENT, j]
                cross += self.rows[k, j] * self.directions[0, j]
            cross = cross * self.gains[0] if k else 0.0
            leverage = 0.0
            for j in range(size):
                entry = -cross * self.directions[0, j] if k else 0.0
                for m in range(size):
                    entry += self.inverse[CURRENT, j, m] * self.rows[k, m]
                self.directions[k, j] = entry
                leverage += entry * self.rows[k, j]
            pivot = 1 + sign * leverage
            self.gains[k] = gain = sign / pivot
            for j in range(size):
                shift = gain * residual * self.directions[k, j]
                self.beta[TRIAL, j] = self.beta[TRIAL if k else CURRENT, j] + shift
            rss += gain * residual * residual
            peak, ratio, excluded_count = max(peak, rss), ratio * pivot, excluded_count - int(sign)
            growth *= max(pivot, abs(gain))
        error = (current["error"] + current["error_per_move"]) * growth * peak / rss
        trial["rss"], trial["excluded_count"], trial["error"] = rss, excluded_count, error
        trial["log_det"] = current["log_det"]
        trial["det_ratio"] = current["det_ratio"] * ratio
        trial["error_per_move"], trial["is_refitted"] = current["error_per_move"], False
        return 0 < error < MAX_ERROR and ratio > 0

    def get_trial_log_det(self) -> float:
        """Return log det G for the last proposal."""
        return self.statistics[TRIAL]["log_det"] + math.log(self.statistics[TRIAL]["det_ratio"])

    def invert_trial(self) -> None:
        """Compute G⁻¹ for the last proposal."""
        inverse, size = self.inverse, self.beta.shape[1]
        if self.statistics[TRIAL]["is_refitted"]:
            invert_from_factor(self.solver.factor, size, inverse[TRIAL])
        else:
            second = 0 if self.move[1] == NO_BIT else 1
            for j in range(size):
                u = self.gains[0] * self.directions[0, j]
                v = self.gains[1] * self.directions[second, j]
                for k in range(size):
                    change = u * self.directions[0, k] + v * self.directions[second, k]
                    inverse[TRIAL, j, k] = inverse[CURRENT, j, k] - change

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        flip_bits(self.mask, self.move[0], self.move[1])
        if self.statistics[TRIAL]["error"] > REFRESH_ERROR:
            _refit(self)
        self.invert_trial()
        copy(self.inverse[TRIAL], self.inverse[CURRENT])
        copy(self.beta[TRIAL], self.beta[CURRENT])
        self.statistics[CURRENT] = self.statistics[TRIAL]


@kernel
def _refit(fit: SubsetFit) -> None:
    trial = fit.statistics[TRIAL]
    trial["rss"], trial["log_det"], trial["error_per_move"] = fit.solver.solve(
        fit.columns, fit.mask, fit.beta[TRIAL]
    )
    trial["excluded_count"], trial["det_ratio"], trial["error"], trial["is_refitted"] = (
        count_set_bits(fit.mask),
        1.0,
        0.0,
        True,
    )


@kernel
def count_set_bits(mask: Mask) -> int:
    """Count the set bits."""
    total = 0
    for i in range(len(mask)):
        total += mask[i]
    return total


def create_subset_fit(basis: Basis) -> SubsetFit:
    """Allocate a `SubsetFit` for the rows of `basis`."""
    size = basis.size
    return SubsetFit(
        columns=basis.columns,
        mask=np.zeros(basis.n, dtype=bool),
        solver=create_solver(basis, size),
        statistics=np.zeros(2, dtype=_STATISTICS),
        beta=np.zeros((2, size)),
        inverse=np.empty((2, size, size)),
        move=np.empty(2, dtype=np.intp),
        rows=np.empty((2, size)),
        directions=np.zeros((2, size)),
        gains=np.zeros(2),
    )


def compute_deletion_residuals(residuals: Floats, hat_values: Floats) -> Floats:
    """Compute each row's residual from the fit without it: the leave-one-out error."""
    return residuals / np.maximum(1 - hat_values, 1e-6)


class Refit(NamedTuple):
    """A fit in working coordinates, with every row's residual and x'G⁻¹x.

    `factor` is the lower Cholesky factor of G, or None if standard errors do not derive from it.
    """

    beta: Floats
    residuals: Floats
    leverage: Floats
    factor: Floats | None


def fit_weighted_least_squares(
    basis: Basis, weights: Floats | Mask, columns: Floats | None = None
) -> Refit:
    """Fit weighted least squares accurately. An undetermined coefficient is zero.

    `columns` may replace those of `basis`, with further terms before the response.
    """
    all_weights = np.empty(basis.columns.shape[1])
    all_weights[: basis.n] = weights
    if basis.ridge:  # Its rows keep their full weight.
        all_weights[basis.n :] = 1
    centred = basis.subtract_level_means(basis.columns if columns is None else columns, all_weights)
    beta, residuals, factor = _solve_weighted(centred, all_weights, basis.tolerance)
    leverage = compute_hat_diagonal(factor, centred[:-1], basis.n)
    if basis.levels:
        basis.centre_empty_levels(residuals, all_weights)
        leverage += basis.compute_level_leverage(all_weights)
    return Refit(beta, residuals[: basis.n], leverage, factor)


def _solve_weighted(
    columns: Floats, weights: Floats, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Find the coefficients, the residuals and the predictors' factor."""
    predictors, residuals = columns[:-1], columns[-1].copy()
    if (factor := compute_cholesky_factor(predictors, weights)) is None:
        full_factor = compute_qr_factor(columns, weights, tolerance)
        beta = full_factor[-1, :-1].copy()
        back_substitute(full_factor, beta)
        subtract_fit(columns, beta, residuals, residuals)
        factor = full_factor[:-1, :-1].copy()
        pivots = factor.reshape(-1)[:: len(beta) + 1]
        pivots[pivots == 0] = math.sqrt(tolerance)  # Rows outside the span get a huge leverage.
        return beta, residuals, factor
    beta = np.zeros(len(predictors))
    _solve_normal_equations(
        get_shared_linalg(), columns, weights, factor, beta, residuals, np.empty(len(beta))
    )
    return beta, residuals, factor


@kernel
def _solve_normal_equations(
    linalg: SharedLinalg,
    columns: Floats,
    weights: Floats,
    factor: Floats,
    beta: Floats,
    residuals: Floats,
    step: Floats,
) -> None:
    """Add to `beta` the fit of `residuals`, and subtract it from them."""
    for _ in range(2):  # A second pass recovers the digits that Cholesky loses.
        for j in range(len(step)):
            step[j] = weighted_dot(columns[j], residuals, weights)
        forward_substitute(factor, step)
        back_substitute(factor, step)
        linalg.subtract_fit(columns, step, residuals, residuals)
        add_multiple(beta, 1.0, step)


class InterpretedSolver:
    """Replaces a `Solver` or a `Trimmer` in an interpreted loop, on any basis."""

    def __init__(self, basis: Basis) -> None:
        self.basis, self.exact_rss = basis, basis.n * basis.exact_square
        self.mask, self.weights = np.zeros(basis.n, dtype=bool), np.ones(basis.n)
        self.residuals = np.empty(basis.n)

    def solve(self, columns: Floats, mask: Mask, beta: Floats | None = None) -> None:
        """Fill `residuals` for the kept rows or, if `mask` is empty, for the current `weights`."""
        basis, weights = self.basis, self.weights
        weights[: len(mask)] = ~mask
        self.residuals[:] = _solve_weighted(
            basis.subtract_level_means(columns, weights), weights, basis.tolerance
        )[1]
        basis.centre_empty_levels(self.residuals, weights)

    def refit(self) -> float:
        """Fit the rows that `mask` keeps and fill `residuals`. Return the RSS."""
        self.solve(self.basis.columns, self.mask)
        rss = weighted_dot(self.residuals, self.residuals, self.weights)
        return 0.0 if rss <= self.exact_rss else rss

    def whiten(self, out: Floats) -> int:
        """Raise: pairwise exchange would need a column for each level's intercept."""
        raise NotImplementedError
