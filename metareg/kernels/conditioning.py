"""Measures of the conditioning of G, the kept rows' X'X, with update formulas for a move."""

import math
from typing import NamedTuple

import numpy as np

from metareg.kernels.compiler import allocating_kernel, compiled_methods
from metareg.kernels.least_squares import CURRENT, TRIAL, SubsetFit
from metareg.kernels.linalg import add_multiple, clear, copy, dot, subtract_fit
from metareg.kernels.moves import NO_BIT
from metareg.support.arrays import Floats, Mask

MIN_PEAK_FRACTION = 1e-4  # A sum below this fraction of its peak has lost too many digits.


@compiled_methods
class Gram(NamedTuple):
    """G in the data's own units. It is recomputed whenever its `SubsetFit` is."""

    columns: Floats
    matrix: Floats
    norm: float

    def update_trial(self, fit: SubsetFit) -> None:
        """Fill the lower triangle of the trial matrix."""
        matrix, columns = self.matrix, self.columns
        if fit.statistics[TRIAL]["is_refitted"]:
            clear(matrix[TRIAL])
            weights = fit.solver.weights[: len(fit.mask)]
            fit.solver.linalg.add_products(columns, weights, matrix[TRIAL])
            return
        first, second = fit.move[0], fit.move[1]
        sign, other_sign = fit.get_row_sign(first), fit.get_row_sign(second)
        for j in range(len(columns)):
            u, v = sign * columns[j, first], other_sign * columns[j, second]
            for k in range(j + 1):
                change = u * columns[k, first] + v * columns[k, second]
                matrix[TRIAL, j, k] = matrix[CURRENT, j, k] + change

    def compute_psi(self, fit: SubsetFit) -> float:
        """Return Ψ of the trial matrix: its largest column norm over its smallest."""
        self.update_trial(fit)
        size, largest, smallest = len(self.columns), 0.0, math.inf
        for j in range(size):
            total = 0.0
            for k in range(size):
                entry = abs(self.matrix[TRIAL, max(j, k), min(j, k)])
                if self.norm == math.inf:
                    total = max(total, entry)
                else:
                    total += entry * entry if self.norm == 2 else entry
            largest, smallest = max(largest, total), min(smallest, total)
        ratio = largest / smallest if smallest > 0 else math.inf
        return math.sqrt(ratio) if self.norm == 2 else ratio

    def commit(self, fit: SubsetFit) -> None:
        """Apply the move that `fit` has just accepted."""
        if fit.statistics[TRIAL]["is_refitted"]:
            self.update_trial(fit)
        copy(self.matrix[TRIAL], self.matrix[CURRENT])


def create_gram(columns: Floats, norm: float = 2) -> Gram:
    """Allocate a `Gram` for a design that is stored by column."""
    return Gram(columns, np.zeros((2, len(columns), len(columns))), float(norm))


@compiled_methods
class KernelNorms(NamedTuple):
    """G's squared column norms for wide data, from the kernel K = XX' and never from G.

    With `products` = K[:, kept] X[kept], a move changes every norm in constant time.
    """

    rows: Floats
    kernel: Floats
    products: Floats
    squares: Floats
    peaks: Floats
    scratch: Floats
    weights: Floats
    recomputed: Mask

    def compute_psi(self, fit: SubsetFit) -> float:
        """Return Ψ after the move that `fit` has proposed."""
        first, second = fit.move[0], fit.move[1]
        s, t = fit.get_row_sign(first), fit.get_row_sign(second)
        trial, inaccurate = self.squares[TRIAL], first == NO_BIT
        if not inaccurate:
            a, b, kernel = self.rows[first], self.rows[second], self.kernel
            aa, ab, bb = kernel[first, first], 2 * kernel[first, second], kernel[second, second]
            for j in range(len(trial)):
                u, v = s * a[j], t * b[j]
                change = 2 * (u * self.products[first, j] + v * self.products[second, j])
                trial[j] = self.squares[CURRENT, j] + change + aa * u * u + ab * u * v + bb * v * v
                inaccurate |= trial[j] < MIN_PEAK_FRACTION * self.peaks[j]
        self.recomputed[0] = inaccurate
        if inaccurate:
            self.recompute(fit)
        largest, smallest = 0.0, math.inf
        for j in range(len(trial)):
            largest, smallest = max(largest, trial[j]), min(smallest, trial[j])
        return math.sqrt(largest / smallest) if smallest > 0 else math.inf

    def recompute(self, fit: SubsetFit) -> None:
        """Compute the trial's squared norms from scratch."""
        n, trial, weights = len(self.rows), self.squares[TRIAL], self.weights
        clear(trial)
        for i in range(n):
            for k in range(n):
                excluded = fit.mask[k] != (k == fit.move[0] or k == fit.move[1])
                weights[k] = 0.0 if excluded else -self.kernel[i, k]
            row = self.scratch[i]
            clear(row)
            subtract_fit(self.rows, weights, row, row)
            if fit.mask[i] == (i == fit.move[0] or i == fit.move[1]):
                for j in range(len(trial)):
                    trial[j] += self.rows[i, j] * row[j]

    def commit(self, fit: SubsetFit) -> None:
        """Apply the move that `fit` has just accepted."""
        if self.recomputed[0]:
            copy(self.scratch, self.products)
            clear(self.peaks)
        else:
            for row in (fit.move[0], fit.move[1]):
                for i in range(len(self.rows)):  # The mask has already flipped.
                    weight = -fit.get_row_sign(row) * self.kernel[i, row]
                    add_multiple(self.products[i], weight, self.rows[row])
        copy(self.squares[TRIAL], self.squares[CURRENT])
        for j in range(len(self.peaks)):
            self.peaks[j] = max(self.peaks[j], self.squares[CURRENT, j])


def create_kernel_norms(rows: Floats, kernel: Floats) -> KernelNorms:
    """Allocate `KernelNorms` for a design, stored by row, and its kernel XX'."""
    n, size = rows.shape
    products, scratch = np.empty((2, n, size))
    squares, peaks = np.empty((2, size)), np.zeros(size)
    return KernelNorms(
        rows, kernel, products, squares, peaks, scratch, np.empty(n), np.ones(1, bool)
    )


@allocating_kernel
def compute_extreme_eigenvalues(lower: Floats) -> tuple[float, float]:
    """Return a symmetric matrix's smallest and largest eigenvalue, from its lower triangle."""
    values = np.linalg.eigvalsh(lower)
    return values[0], values[-1]


@allocating_kernel
def compute_inverse_norm(working_inverse: Floats, transform: Floats) -> float:
    """Compute λmax(G⁻¹) in the data's units."""
    size = len(transform)
    half, inverse = np.empty((size, size)), np.empty((size, size))
    for j in range(size):
        for k in range(size):
            half[j, k] = dot(transform[j], working_inverse[k])
    for j in range(size):
        for k in range(size):
            inverse[j, k] = dot(half[j], transform[k])
    if not abs(inverse.sum()) < math.inf:
        return math.inf
    return compute_extreme_eigenvalues(inverse)[1]
