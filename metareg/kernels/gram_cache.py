"""The Gram matrix of a changing set of columns under changing weights, and its Cholesky factor."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from metareg.kernels.compiler import kernel, unsigned
from metareg.kernels.factorisation import MIN_UNEXPLAINED_FRACTION, add_rows
from metareg.support.arrays import Floats, Ints
from metareg.support.shapes import iter_row_blocks

PANEL = 1024  # Columns factorised in one call
JITTER = 1e-11  # This fraction of the diagonal is added, so that dependent columns factorise.
MAX_CANCELLATION = 1e3  # A diagonal entry that falls by more has lost too many digits.
MAX_SINGLE_DIAGONAL = 1e30  # Beyond this, single precision could overflow.
PREFETCH_FRACTION = 0.25  # The pool grows by at least this, since each extension reads all of it.
MAX_UPDATED_FRACTION = 0.1  # If more of the columns change, a new factor is cheaper than an update.


class GramCache:
    """Caches the products of the recently requested columns, which form the `pool`.

    Its arrays are replaced and never written to, so a shallow copy is independent.
    """

    def __init__(self, columns: Floats) -> None:
        self.columns = columns
        self.weights: Floats = np.zeros(columns.shape[1])
        self._clear()

    def _clear(self) -> None:
        self.pool: Ints = np.arange(0)
        self.matrix: Floats = np.empty((0, 0))  # Only its lower triangle is valid.
        self.peak: Floats = np.empty(0)  # Each diagonal entry's maximum so far
        #: The last factor under the current weights, after its columns' indices in the pool
        self._last: tuple[Ints, Floats] | None = None

    def update_weights(self, weights: Floats, column_count: int) -> None:
        """Update by the changed rows, unless recomputing `column_count` columns is cheaper."""
        change, self.weights = weights - self.weights, weights
        cost = np.count_nonzero(change) * len(self.pool) ** 2
        if cost > np.count_nonzero(weights) * column_count**2:
            self._clear()
        elif cost:
            self.matrix, self._last = self.matrix.copy(), None
            for sign in (1, -1):
                for _, block in self._iter_blocks(self.pool, sign * change):
                    blas.dsyrk(sign, block, 1.0, self.matrix.T, trans=True, overwrite_c=True)
            self.peak = np.maximum(self.peak, self.matrix.diagonal())
            if (self.peak > MAX_CANCELLATION * (self.matrix.diagonal() + 1)).any():
                self._clear()

    def factorise(self, chosen: Ints, candidates: Ints | None = None) -> tuple[Ints, Floats]:
        """Factorise the columns `chosen`. Return them in the factor's order, and the lower factor.

        `candidates` ranks the columns that later calls may add.
        """
        if len(new := chosen[~np.isin(chosen, self.pool)]):
            if candidates is not None:
                candidates = candidates[~np.isin(candidates, np.append(self.pool, new))]
                extra_count = max(0, int(PREFETCH_FRACTION * len(self.pool)) - len(new))
                new = np.append(new, candidates[:extra_count])
            self._extend_pool(new)
        indices = np.flatnonzero(np.isin(self.pool, chosen))
        self._last = self._update_factor(indices) or (indices, self._compute_factor(indices))
        return self.pool[self._last[0]], self._last[1]

    def compute_hat_values(self, chosen: Ints) -> Floats:
        """Compute each row's w x'G⁻¹x, in the faster single precision if G is well conditioned."""
        chosen, factor = self.factorise(chosen)
        diagonal = np.vecdot(factor, factor)
        is_accurate = factor.diagonal() ** 2 > MIN_UNEXPLAINED_FRACTION * diagonal
        is_single = (is_accurate & (diagonal < MAX_SINGLE_DIAGONAL)).all()
        upper = factor.T.astype(np.float32 if is_single else float, copy=False)
        solve, hat_values = blas.get_blas_funcs("trsm", [upper]), np.zeros(len(self.weights))
        for rows, block in self._iter_blocks(chosen, self.weights, upper.dtype):
            whitened = solve(1.0, upper, block, side=True, overwrite_b=True)
            hat_values[rows] = np.einsum("ij,ij->i", whitened, whitened)
        return hat_values

    def _compute_factor(self, indices: Ints) -> Floats:
        gram, jitter = np.empty((len(indices), len(indices))), JITTER
        while True:
            _copy_lower_triangle(self.matrix, indices, gram)
            _add_jitter(gram, jitter)
            if _factorise_in_place(gram):
                return gram
            jitter *= 100

    def _update_factor(self, indices: Ints) -> tuple[Ints, Floats] | None:
        """Delete and append columns in the last factor. Return None if a new one is needed."""
        if self._last is None:
            return None
        old_indices, old_factor = self._last
        is_retained, new = np.isin(old_indices, indices), indices[~np.isin(indices, old_indices)]
        retained, deleted = np.flatnonzero(is_retained), np.flatnonzero(~is_retained)
        if not len(deleted) + len(new):
            return self._last
        if len(deleted) + len(new) > MAX_UPDATED_FRACTION * len(retained):
            return None
        indices, size = np.append(old_indices[retained], new), len(retained)
        factor = np.empty((len(indices), len(indices)))
        _copy_lower_triangle(old_factor, retained, factor)
        factor[size:] = np.eye(len(new), len(indices), size)  # Pads it, so LAPACK needs no copy.
        if len(deleted):
            rows = np.zeros((len(indices), len(deleted)))
            rows[:size] = old_factor[np.ix_(retained, deleted)]
            add_rows(factor, rows.T)
        if len(new):
            products = self.matrix[np.maximum.outer(new, indices), np.minimum.outer(new, indices)]
            border = blas.dtrsm(1.0, factor.T, products.T, trans_a=True)[:size]
            corner = np.tril(products[:, size:])
            _add_jitter(corner, JITTER)
            blas.dsyrk(-1.0, border, 1.0, corner.T, trans=True, overwrite_c=True)
            if not _factorise_in_place(corner):
                return None
            factor[size:, :size], factor[size:, size:] = border.T, corner
        return indices, factor

    def _extend_pool(self, new: Ints) -> None:
        old, self.pool = self.pool, np.append(self.pool, new)
        size = len(old)
        border, corner = np.zeros((len(new), size)), np.zeros((len(new), len(new)))
        for _, block in self._iter_blocks(self.pool, self.weights):
            new_block = block[:, size:]
            blas.dsyrk(1.0, new_block, 1.0, corner.T, trans=True, overwrite_c=True)
            if size:
                blas.dgemm(1.0, block[:, :size], new_block, 1.0, border.T, True, overwrite_c=True)
        self.matrix = np.block([[self.matrix, np.zeros((size, len(new)))], [border, corner]])
        self.peak = np.append(self.peak, corner.diagonal())

    def _iter_blocks(
        self, chosen: Ints, weights: Floats, dtype: Any = float
    ) -> Iterator[tuple[Ints, Floats]]:
        """Yield blocks of the rows of positive weight: their indices, and √w x in Fortran order."""
        used = np.flatnonzero(weights > 0)
        for part in iter_row_blocks(len(used), len(chosen)):
            block = np.empty((len(chosen), len(rows := used[part])), dtype)
            _gather_block(self.columns, chosen, rows, np.sqrt(weights[rows]), block)
            yield rows, block.T


@kernel
def _gather_block(columns: Floats, chosen: Ints, rows: Ints, roots: Floats, out: Any) -> None:
    for j in range(len(chosen)):
        source, target = columns[chosen[j]], out[j]
        for i in range(len(rows)):
            target[i] = source[unsigned(rows[i])] * roots[i]


@kernel
def _copy_lower_triangle(matrix: Floats, indices: Ints, out: Floats) -> None:
    """Fill the first rows of `out` with the lower triangle at the ascending `indices`, and 0."""
    for i in range(len(indices)):
        source, target = matrix[indices[i]], out[i]
        for j in range(i + 1):
            target[j] = source[unsigned(indices[j])]
        for j in range(i + 1, len(target)):
            target[unsigned(j)] = 0.0


def _add_jitter(gram: Floats, fraction: float) -> None:
    gram.flat[:: len(gram) + 1] += fraction * (np.abs(gram.diagonal()) + 1)


def _factorise_in_place(gram: Floats) -> bool:
    """Overwrite the lower triangle with its Cholesky factor, and return whether it exists."""
    upper = gram.T
    for start in range(0, len(gram), PANEL):
        panel, rest = slice(start, start + PANEL), slice(start + PANEL, None)
        rows = upper[panel, start:]
        if start:
            done = np.asfortranarray(upper[:start, start:])
            rows = blas.dgemm(-1.0, done[:, :PANEL], done, 1.0, rows, trans_a=True)
        upper[panel, panel], failed = lapack.dpotrf(rows[:, :PANEL], overwrite_a=True)
        if failed:
            return False
        if start + PANEL < len(gram):
            upper[panel, rest] = blas.dtrsm(1.0, upper[panel, panel], rows[:, PANEL:], trans_a=True)
    return True
