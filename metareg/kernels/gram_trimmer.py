"""Least squares for concentration steps: the Gram matrix is updated by the changed rows only."""

from typing import NamedTuple

import numpy as np
from numba import types

from metareg.kernels.addresses import INDICES, MASK, MATRIX, VECTOR, get_function_address, load
from metareg.kernels.basis import Basis
from metareg.kernels.compiler import (
    addressable_kernel,
    any_int,
    compiled_methods,
    inlined_kernel,
    kernel,
    unsigned,
)
from metareg.kernels.linalg import (
    BLOCK,
    SINGULAR,
    add_multiple,
    back_substitute,
    clear,
    copy,
    dot,
)
from metareg.kernels.shared_linalg import SHARED_LINALG, SharedLinalg, get_shared_linalg
from metareg.support.arrays import Floats, Ints, Mask

MIN_PEAK_FRACTION = 1e-3  # A sum below this fraction of its peak has lost too many digits.
_UPDATE = types.FunctionType(
    types.none(SHARED_LINALG, MATRIX, MASK, MASK, MATRIX, VECTOR, MATRIX, INDICES)
)


@compiled_methods
class GramTrimmer(NamedTuple):
    """A least-squares `Trimmer` that updates its Gram matrix between fits."""

    columns: Floats
    mask: Mask
    full_mask: Mask  # `mask`, and then the ridge rows
    gram_mask: Mask  # The mask for which `gram` was last computed
    residuals: Floats
    slopes: Floats
    beta: Floats
    gram: Floats
    factor: Floats
    peaks: Floats
    block: Floats
    changed_rows: Ints
    exact_rss: float
    update_address: int
    linalg: SharedLinalg

    def update_gram(self) -> None:
        """Update `gram` for the rows that `mask` keeps."""
        load(self.update_address, _UPDATE)(
            self.linalg,
            self.columns,
            self.full_mask,
            self.gram_mask,
            self.gram,
            self.peaks,
            self.block,
            self.changed_rows,
        )

    def refit(self) -> float:
        """Fit the kept rows and fill `residuals`. Return the RSS."""
        self.update_gram()
        size, gram, factor, linalg = len(self.beta), self.gram, self.factor, self.linalg
        linalg.cholesky(gram, factor, size + 1)
        copy(factor[size, :size], self.beta)
        back_substitute(factor, self.beta)
        linalg.subtract_fit(self.columns, self.beta, self.columns[size], self.residuals)
        rss = 0.0
        for i in range(len(self.full_mask)):
            rss += 0.0 if self.full_mask[i] else self.residuals[i] ** 2
        for j in range(size):
            if factor[j, j] ** 2 < 2 * SINGULAR * (gram[j, j] + 1):
                _shift_along_null_direction(
                    linalg, self.columns, factor, self.beta[: j + 1], self.slopes, self.residuals
                )
        return 0.0 if rss <= self.exact_rss else rss

    def whiten(self, out: Floats) -> int:
        """Write the whitened rows into the columns of `out`, and return their length."""
        self.linalg.whiten(self.factor, self.columns, any_int(0), out)
        return len(out)


def create_gram_trimmer(basis: Basis) -> GramTrimmer:
    """Allocate a `GramTrimmer` for the rows of `basis`."""
    width, rows = basis.columns.shape
    full_mask = np.zeros(rows, dtype=bool)
    return GramTrimmer(
        columns=basis.columns,
        mask=full_mask[: basis.n],
        full_mask=full_mask,
        gram_mask=np.ones(rows, dtype=bool),
        residuals=np.empty(rows),
        slopes=np.empty(rows),
        beta=np.empty(width - 1),
        gram=np.zeros((width, width)),
        factor=np.empty((width, width)),
        peaks=np.zeros(width),
        block=np.empty((width + 1, min(rows, BLOCK))),
        changed_rows=np.empty(BLOCK + 1, dtype=np.intp),
        exact_rss=float(basis.n * basis.exact_square),
        update_address=get_function_address(_update_gram, _UPDATE),
        linalg=get_shared_linalg(),
    )


@addressable_kernel
def _update_gram(
    linalg: SharedLinalg,
    columns: Floats,
    full_mask: Mask,
    gram_mask: Mask,
    gram: Floats,
    peaks: Floats,
    block: Floats,
    changed_rows: Ints,
) -> None:
    """Update `gram` from the rows that `gram_mask` keeps to those that `full_mask` keeps."""
    width, n = columns.shape
    differing = kept = np.int32(0)
    for i in range(n):
        differing = np.int32(differing + (full_mask[i] != gram_mask[i]))
        kept = np.int32(kept + (not full_mask[i]))
    restart = bool(kept < differing)
    while True:  # At most twice, since a recomputed sum has no cancellation.
        if restart:
            clear(gram)
            clear(peaks)
            for i in range(n):
                gram_mask[i] = True
        row = 0
        while row < n:
            count, stop = 0, row
            while stop < n and count < block.shape[1]:
                row, stop = stop, min(n, stop + block.shape[1] - count)
                for i in range(row, stop):
                    changed_rows[unsigned(count)] = i
                    count += full_mask[unsigned(i)] != gram_mask[unsigned(i)]
                if 2 * count > block.shape[1]:
                    break
            row = stop
            for slot in range(count):
                i = unsigned(changed_rows[slot])
                block[width, slot] = 1.0 - 2.0 * full_mask[i]
                for j in range(width):
                    block[j, slot] = columns[j, i]
            linalg.add_products(block[:width], block[width, :count], gram)
        copy(full_mask, gram_mask)
        # Subtracting a huge row leaves its rounding error, so recompute a sum that has shrunk.
        restart = False
        for j in range(width):
            peaks[j] = max(peaks[j], gram[j, j])
            restart |= gram[j, j] < MIN_PEAK_FRACTION * peaks[j]
        if not restart:
            return


@inlined_kernel
def _shift_along_null_direction(
    linalg: SharedLinalg,
    columns: Floats,
    factor: Floats,
    free: Floats,
    slopes: Floats,
    residuals: Floats,
) -> None:
    """Move a rank-deficient fit along its null direction until one more row fits exactly.

    The next step then keeps that row. This restores a factor's level whose rows were all trimmed.
    """
    clear(free)
    free[-1] = factor[len(free) - 1, len(free) - 1]
    back_substitute(factor, free)
    clear(slopes)
    linalg.subtract_fit(columns, free, slopes, slopes)
    shift = np.inf
    for i in range(len(slopes)):
        if abs(slopes[i]) > 1e-4 and abs(residuals[i]) < abs(shift * slopes[i]):
            shift = residuals[i] / slopes[i]
    if abs(shift) < np.inf:
        add_multiple(residuals, -shift, slopes)


@kernel
def keep_independent_rows(
    columns: Floats, order: Ints, indices: Ints, masks: Mask, null_space: Floats
) -> None:
    """Clear one bit for each predictor in every mask, at rows that are linearly independent.

    The rows ``order[indices]`` are tried first. `null_space` holds the directions that the
    selected rows leave undetermined, so one inner product rejects a dependent row.
    """
    size, n = indices.shape[1], len(order)
    row = null_space[size]
    for k in range(len(masks)):
        clear(null_space)
        for j in range(size):
            null_space[j, j] = 1.0
        for j in range(size):
            free, index = null_space[j, : j + 1], indices[k, j]
            threshold = 1e-10 * dot(free, free)
            for _ in range(n):
                i = order[index]
                slope = 0.0
                for m in range(j + 1):
                    row[m] = columns[m, i]
                    slope += row[m] * free[m]
                if slope * slope > threshold and masks[k, i]:
                    masks[k, i] = False
                    for m in range(j + 1, size):
                        component = columns[m, i] + dot(row[:j], null_space[m])
                        add_multiple(null_space[m, : j + 1], -component / slope, free)
                    break
                index = (index + 2654435761) % n  # A prime stride visits every row.
