"""Triangular factors of weighted columns: by kernels if they are few, and otherwise by LAPACK.

Rows go to LAPACK in blocks, so that Ctrl-C is handled between two calls.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from metareg.kernels.linalg import (
    BLOCK,
    add_products,
    cholesky,
    compute_squared_lengths,
    drop_dependent_columns,
    factorise_qr,
    find_min_pivot,
    whiten,
)
from metareg.support.arrays import Floats
from metareg.support.shapes import iter_row_blocks

MIN_LAPACK_COLUMNS = 48  # From this column count, LAPACK's speed outweighs its call overhead.
MIN_UNEXPLAINED_FRACTION = (
    1e-3  # The fraction of each column that earlier ones must leave unexplained
)


def _iter_weighted_blocks(columns: Floats, weights: Floats) -> Iterator[Floats]:
    """Yield rows times the roots of their weights, in Fortran order, omitting zero weights."""
    for rows in iter_row_blocks(len(weights), len(columns)):
        used = weights[rows] > 0
        if used.any():
            block = columns[:, rows].compress(used, axis=1)
            block *= np.sqrt(weights[rows][used])
            yield block.T


def compute_cholesky_factor(columns: Floats, weights: Floats) -> Floats | None:
    """Factorise the weighted Gram matrix. Return None unless it is well conditioned."""
    size = len(columns)
    gram, factor = np.zeros((size, size)), np.zeros((size, size))
    if size < MIN_LAPACK_COLUMNS:
        add_products(columns, weights, gram)
        cholesky(gram, factor, 0, size)
    else:
        for block in _iter_weighted_blocks(columns, weights):
            blas.dsyrk(1.0, block, 1.0, gram.T, trans=True, overwrite_c=True)
        upper, failed = lapack.dpotrf(gram.T)
        if failed:
            return None
        factor = upper.T
    return factor if find_min_pivot(gram, factor, size) > MIN_UNEXPLAINED_FRACTION else None


def compute_qr_factor(columns: Floats, weights: Floats, tolerance: float) -> Floats:
    """Factorise the weighted rows. A predictor that earlier ones explain gets a zero pivot."""
    size = len(columns)
    factor, block = np.zeros((size, size)), np.empty((size, min(len(weights), BLOCK)))
    if size < MIN_LAPACK_COLUMNS:
        factorise_qr(columns, weights, tolerance, block, factor)
        return factor
    for rows in _iter_weighted_blocks(columns, weights):
        add_rows(factor, rows)
    for start in range(0, size - 1, BLOCK):
        drop_dependent_columns(factor, tolerance, block, start, min(start + BLOCK, size - 1))
    return factor


def add_rows(factor: Floats, rows: Floats) -> None:
    """Add `rows` to a QR factor in place, overwriting them."""
    lapack.dtpqrt(0, min(32, len(factor)), factor.T, rows, overwrite_a=True, overwrite_b=True)
    factor *= np.copysign(1, factor.diagonal())


def compute_hat_diagonal(factor: Floats, columns: Floats, n: int) -> Floats:
    """Compute x'G⁻¹x for the first n rows, from G's Cholesky factor."""
    leverage, size = np.empty(n), len(columns)
    if size >= MIN_LAPACK_COLUMNS:
        upper = np.asfortranarray(factor[:size, :size].T)
        for rows in iter_row_blocks(n, size):
            whitened = blas.dtrsm(1.0, upper, columns[:, rows].T, side=True)
            leverage[rows] = np.einsum("ij,ij->i", whitened, whitened)
        return leverage
    block = np.empty((size, min(n, 4 * BLOCK)))
    for start in range(0, n, block.shape[1]):
        start = min(start, n - block.shape[1])
        whiten(factor, columns, start, block)
        compute_squared_lengths(block, leverage[start : start + block.shape[1]])
    return leverage


def compute_eigenpairs(symmetric: Floats) -> tuple[Floats, Floats]:
    """Find eigenvalues and eigenvectors, without the overhead that `numpy.linalg.eigh` has."""
    values, axes, failed = lapack.dsyevd(symmetric)
    if failed:
        raise np.linalg.LinAlgError(f"The eigenvalues did not converge (dsyevd info={failed}).")
    return values, axes


def compute_inverse_root(factor: Floats) -> Floats:
    """Invert the transpose of a factor, which gives a root of the Gram matrix's inverse."""
    return lapack.dtrtri(factor.T)[0] if len(factor) else factor
