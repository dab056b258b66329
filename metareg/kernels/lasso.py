"""The lasso on the kept rows, solved exactly by an active-set method from a warm start.

Between full scans, only a pool of candidate columns is checked. The scans use single precision:
they only fill the pool, in which optimality is checked in double precision.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from metareg.kernels.basis import Basis
from metareg.kernels.compiler import any_int, compiled_methods, kernel
from metareg.kernels.concentration import trim_rows
from metareg.kernels.linalg import (
    add_multiple,
    back_substitute,
    cholesky,
    clear,
    copy,
    dot,
    forward_substitute,
    subtract_fit,
    weighted_dot,
)
from metareg.kernels.moves import NO_BIT, flip_bits
from metareg.support.arrays import Floats, Ints, Mask

EXTRA_POOL_SIZE = 96  # Columns in the pool beyond the active ones
SCAN_THRESHOLD = 0.99  # A scanned gradient above this fraction of its limit may violate it.


@compiled_methods
class Lasso(NamedTuple):
    """Minimises Σ w r² + Σ w × λ × Σ|slopes| over the kept rows. Serves as moves and as trimmer."""

    columns: Floats
    rows: Any  # The predictors by row in single precision; empty if all fit in the pool
    scales: Floats  # Convert working gradients to the data's; 0 for the intercept and constants
    lam: float
    intercept: int
    mask: Mask
    case_weights: Floats  # Each row's weight while it is kept
    weights: Floats
    residuals: Floats
    kept_residuals: Floats  # The weighted residuals, with 0 for the excluded rows
    move: Ints  # The last proposal
    active_count: Ints  # One entry, as in `pool_size`
    pool_size: Ints
    active: Ints
    beta: Floats  # This and the next three have one entry for each active column.
    signs: Floats
    products: Floats
    target: Floats
    gram: Floats
    factor: Floats
    pool: Ints
    outside: Mask
    gradient: Floats
    sums: Any  # The gradient in single precision

    def refit(self) -> float:
        """Fit the kept rows and fill `residuals`. Return the objective."""
        return _solve_lasso(self)

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped."""
        self.move[0], self.move[1] = first, second
        flip_bits(self.mask, first, second)
        value = _solve_lasso(self)
        flip_bits(self.mask, first, second)
        return value

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        flip_bits(self.mask, self.move[0], self.move[1])

    def whiten(self, out: Floats) -> int:
        """Write the whitened active columns into `out`, and return their number."""
        size = self.active_count[0]
        for j in range(size):
            subtract_fit(out, self.factor[j, :j], self.columns[self.active[j]], out[j])
            for i in range(out.shape[1]):
                out[j, i] /= self.factor[j, j]
        return size

    def solution(self) -> tuple[Ints, Floats, Floats]:
        """Return the active columns, their coefficients, and the factor of their Gram matrix."""
        size = self.active_count[0]
        return self.active[:size], self.beta[:size], self.factor

    def fill_gram_row(self, slot: int) -> None:
        """Compute an active column's products with the earlier ones and with the response."""
        column = self.columns[self.active[slot]]
        for k in range(slot + 1):
            self.gram[slot, k] = weighted_dot(column, self.columns[self.active[k]], self.weights)
        self.products[slot] = weighted_dot(column, self.columns[-1], self.weights)

    def drop_column(self, slot: int) -> None:
        """Remove a column from the active set."""
        self.active_count[0] = size = self.active_count[0] - 1
        for j in range(slot, size):
            self.active[j], self.beta[j] = self.active[j + 1], self.beta[j + 1]
            self.signs[j], self.products[j] = self.signs[j + 1], self.products[j + 1]
            for k in range(j + 1):
                self.gram[j, k] = self.gram[j + 1, k + (k >= slot)]

    def minimise_on_active(self, first_stale: int, threshold: float) -> None:
        """Minimise with the current signs, and drop each coefficient that reaches zero."""
        while True:
            size = self.active_count[0]
            cholesky(self.gram, self.factor, first_stale, size)
            target = self.target[:size]
            for j in range(size):
                shrink = threshold * self.signs[j] / self.scales[self.active[j]]
                target[j] = self.products[j] - (shrink if j >= self.intercept else 0.0)
            forward_substitute(self.factor, target)
            back_substitute(self.factor, target)
            fraction, first_stale = 1.0, size
            for j in range(self.intercept, size):
                if (
                    target[j] * self.signs[j] < 0
                    and self.beta[j] / (self.beta[j] - target[j]) < fraction
                ):
                    fraction, first_stale = self.beta[j] / (self.beta[j] - target[j]), j
            for j in range(size):
                self.beta[j] += fraction * (target[j] - self.beta[j])
            if first_stale == size:
                return
            self.drop_column(first_stale)

    def update_residuals(self) -> None:
        """Recompute the residuals from the active coefficients."""
        copy(self.columns[-1], self.residuals)
        for j in range(self.active_count[0]):
            add_multiple(self.residuals, -self.beta[j], self.columns[self.active[j]])
        for i in range(len(self.kept_residuals)):
            self.kept_residuals[i] = self.weights[i] * self.residuals[i]

    def find_worst_violator(self, threshold: float) -> tuple[int, float]:
        """Find the pooled column that most violates optimality, or -1, and its gradient."""
        best, largest, gradient = -1, threshold * (1 + 1e-9), 0.0
        for j in self.pool[: self.pool_size[0]]:
            correlation = dot(self.kept_residuals, self.columns[j])
            if abs(correlation) * self.scales[j] > largest and not _contains(
                self.active, self.active_count[0], j
            ):
                best, largest, gradient = j, abs(correlation) * self.scales[j], correlation
        return best, gradient

    def refill_pool(self, threshold: float) -> bool:
        """Scan all columns. If one outside the pool may violate optimality, refill the pool."""
        gradient, candidate_count = self.gradient, 0
        unit = _scan_gradient(self.rows, self.kept_residuals, self.sums)
        for j in range(len(gradient)):
            gradient[j] = abs(self.sums[j]) * self.scales[j] * unit
            candidate_count += self.outside[j] & (gradient[j] > SCAN_THRESHOLD * threshold)
        if not candidate_count:
            return False
        for j in range(len(gradient)):
            gradient[j] = 1 / (1e-200 + gradient[j])
        size = min(len(gradient), self.active_count[0] + EXTRA_POOL_SIZE)
        trim_rows(
            gradient, size, gradient[self.active[max(0, self.active_count[0] - 1)]], self.outside
        )
        self.pool_size[0] = 0
        for j in range(len(gradient)):
            if not self.outside[j]:
                self.pool[self.pool_size[0]] = j
                self.pool_size[0] += 1
        return True


@kernel
def _scan_gradient(rows: Any, residuals: Floats, sums: Any) -> float:
    """Sum the rows times their residuals, in single precision. Return the unit of the sums."""
    unit = 1e-300
    for i in range(len(residuals)):
        unit = max(unit, abs(residuals[i]))
    clear(sums)
    last, i = len(rows) - 1, _skip_zeros(residuals, any_int(0))
    while i <= last:  # Four kept rows at a time, to load and store the sums less often
        k = _skip_zeros(residuals, i + 1)
        m = _skip_zeros(residuals, k + 1)
        q = _skip_zeros(residuals, m + 1)
        a = np.float32(residuals[i] / unit)
        b = np.float32(residuals[min(k, last)] / unit * (k <= last))
        c = np.float32(residuals[min(m, last)] / unit * (m <= last))
        d = np.float32(residuals[min(q, last)] / unit * (q <= last))
        k, m, q = min(k, last), min(m, last), min(q, last)
        for j in range(len(sums)):
            sums[j] += a * rows[i, j] + b * rows[k, j] + c * rows[m, j] + d * rows[q, j]
        i = _skip_zeros(residuals, q + 1)
    return unit


@kernel
def _skip_zeros(values: Floats, index: int) -> int:
    while index < len(values) and values[index] == 0:
        index += 1
    return index


@kernel
def _contains(items: Ints, size: int, item: int) -> bool:
    for k in range(size):  # noqa: SIM110 (Numba has no generator expressions)
        if items[k] == item:
            return True
    return False


@kernel
def _solve_lasso(lasso: Lasso) -> float:
    kept, total, active_count = 0, 0.0, lasso.active_count
    for i in range(len(lasso.mask)):
        lasso.weights[i] = 0.0 if lasso.mask[i] else lasso.case_weights[i]
        kept += lasso.weights[i] > 0
        total += lasso.weights[i]
    if active_count[0] > kept:
        active_count[0] = lasso.intercept
    threshold, first_stale = total * lasso.lam / 2, any_int(0)
    for _ in range(100 + 30 * len(lasso.active)):
        for slot in range(first_stale, active_count[0]):
            lasso.fill_gram_row(slot)
        lasso.minimise_on_active(first_stale, threshold)
        lasso.update_residuals()
        column, gradient = lasso.find_worst_violator(threshold)
        if column < 0 and len(lasso.rows) and lasso.refill_pool(threshold):
            column, gradient = lasso.find_worst_violator(threshold)
        first_stale = active_count[0]
        if column < 0 or first_stale == len(lasso.active):
            break
        lasso.active[first_stale], lasso.beta[first_stale] = column, 0.0
        lasso.signs[first_stale] = math.copysign(1.0, gradient)
        active_count[0] += 1
    size = 0.0
    for j in range(lasso.intercept, active_count[0]):
        size += abs(lasso.beta[j]) / lasso.scales[lasso.active[j]]
    return dot(lasso.kept_residuals, lasso.residuals) + 2 * threshold * size


def build_screening_rows(basis: Basis) -> Any:
    """Copy the predictors by row in single precision, if they are too many for the pool."""
    rows = basis.columns[:-1, : basis.n if basis.size > 2 * EXTRA_POOL_SIZE else 0].T
    return np.clip(rows, -1e30, 1e30).astype(np.float32, order="C")


def get_max_active_count(basis: Basis) -> int:
    """Return the largest active set: up to n + 1, as one enters before another leaves."""
    return min(basis.size, basis.n + 1)


def estimate_solve_cost(n: int, p: int) -> int:
    """Estimate the multiplications of a solve with the largest active set."""
    return n * min(n, p) ** 2


def create_lasso(basis: Basis, rows: Any, lam: float) -> Lasso:
    """Allocate a `Lasso` with no active slope. `rows` comes from `build_screening_rows`."""
    n, size, max_active, first = (
        basis.n,
        basis.size,
        get_max_active_count(basis),
        int(basis.intercept),
    )
    scales = np.zeros(size)
    scales[first:] = np.where(np.isfinite(basis.scale), basis.scale, 0)
    return Lasso(
        basis.columns,
        rows,
        scales,
        float(lam),
        intercept=first,
        mask=np.zeros(n, dtype=bool),
        case_weights=np.ones(n),
        weights=np.empty(n),
        residuals=np.empty(n),
        kept_residuals=np.empty(n),
        move=np.full(2, NO_BIT, dtype=np.intp),
        active_count=np.array([first], dtype=np.intp),
        pool_size=np.array([0 if len(rows) else size], dtype=np.intp),
        active=np.zeros(max_active, dtype=np.intp),
        beta=np.zeros(max_active),
        signs=np.zeros(max_active),
        products=np.zeros(max_active),
        target=np.zeros(max_active),
        gram=np.empty((max_active, max_active)),
        factor=np.empty((max_active, max_active)),
        pool=np.arange(size),
        outside=np.ones(size, dtype=bool),
        gradient=np.empty(size),
        sums=np.empty(size, dtype=np.float32),
    )
