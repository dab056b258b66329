"""The choice of a ridge penalty from the data."""

import numpy as np

from metareg.support.arrays import Floats
from metareg.support.shapes import exceeds_rows, iter_row_blocks

MAX_DF_FRACTION = 0.75  # The largest fraction of the degrees of freedom that the fit may use
MAX_SVD_WORK = 2e7  # Beyond this, the eigenvalues of a Gram matrix are far quicker.
MIN_EIGENVALUE_RATIO = (
    1e-12  # Eigenvalues under this fraction of the largest are mostly rounding error.
)


def choose_ridge(X: Floats, y: Floats, intercept: bool, weights: Floats | None = None) -> float:
    """Find the penalty of highest marginal likelihood when slopes are independent normals.

    The choice is limited to penalties that leave a quarter of the degrees of freedom to the
    residuals: wide data could otherwise be interpolated, with all residuals zero.
    """
    if intercept:
        X, y = X - np.average(X, 0, weights), y - np.average(y, 0, weights)
    if weights is not None:
        X, y = X * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    if not X.any() or not y.any():
        return 1.0
    squares, projection, fitted = _compute_principal_components(X, y)
    df, rss = len(y) - intercept, np.sum((y - fitted) ** 2)
    ridges = squares.max() * np.logspace(-14, 2, 257)
    shrinkage = ridges[:, None] / (ridges[:, None] + squares)
    deviance = df * np.log(rss + shrinkage @ projection**2) - np.log(shrinkage).sum(axis=1)
    deviance[(1 - shrinkage).sum(axis=1) > MAX_DF_FRACTION * df] = np.inf
    return float(ridges[deviance.argmin()])


def _compute_principal_components(X: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the squared singular values, y's coordinates along them, and its fitted part."""
    if X.size * min(X.shape) <= MAX_SVD_WORK:
        left, lengths, _ = np.linalg.svd(X, full_matrices=False)
        return lengths**2, left.T @ y, left @ (left.T @ y)
    tall = X.T if exceeds_rows(*X.shape) else X
    blocks = (tall[rows] for rows in iter_row_blocks(*tall.shape))  # Interruptible
    squares, axes = np.linalg.eigh(sum(block.T @ block for block in blocks))
    used = squares > MIN_EIGENVALUE_RATIO * squares[-1]
    squares, axes = squares[used], axes[:, used]
    if tall is not X:
        return squares, y @ axes, axes @ (y @ axes)
    projection = y @ X @ axes / np.sqrt(squares)
    return squares, projection, X @ (axes @ (projection / np.sqrt(squares)))
