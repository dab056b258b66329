"""Correlation between the residuals of consecutive rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander

from metareg.regression.estimate import Estimate
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.designs import to_dense
from metareg.support.errors import format_option
from metareg.tables import Data

MIN_CORRELATION = 0.25  # In an AR(1) series, this makes the mean's error 29% larger.
MIN_Z = 3.1  # Of the correlation, whose standard error is 1/√n
MAX_REVERSALS = 0.1  # The fraction of opposite steps in a column that is sorted, within groups
CURVE_DEGREE, MAX_CURVES = 3, 5


def generate_serial_notes(data: Data, estimate: Estimate, columns: Ints) -> Iterator[str]:
    """Name a lag-1 correlation that no sorting by the response or one of `columns` explains."""
    solution = estimate.solution
    kept = solution.weights > 0
    if estimate.classification.exact or np.count_nonzero(kept) <= MIN_Z**2:
        return
    roots, y = np.sqrt(solution.weights[kept]), data.y[kept]
    residuals, leverage = solution.residuals[kept], float(solution.hat_values[kept].mean())
    correlation = _compute_autocorrelation(roots * residuals)
    if not _is_material(correlation, len(y), leverage):
        return
    X = to_dense(data.design, columns)[kept]
    curves = [_build_curve(x) for x in X.T[find_sorted_columns(X)][:MAX_CURVES]]
    if curves:
        design = np.column_stack([*curves, (y - residuals - y.mean()) / (y.std() or 1)])
        design *= roots[:, None]
        detrended = roots * residuals - design @ np.linalg.lstsq(design, roots * residuals)[0]
        remaining = _compute_autocorrelation(detrended)
        is_curve = detrended.std() < 1e-6 * (roots * residuals).std()
        if is_curve or not _is_material(remaining, len(y), leverage):
            return
    elif is_monotonic(y[:, None])[0]:
        return
    yield (
        f"The residuals of consecutive rows are correlated ({correlation:.2f}), but the standard "
        f"errors assume independent rows. If the rows are in time order, try "
        f"{format_option('cov', 'hac')}; if they come in groups, {format_option('cluster')}."
    )


def _compute_autocorrelation(residuals: Floats) -> float:
    """Compute the lag-1 autocorrelation of the ranks, which bounds the effect of an outlier."""
    ranks = pd.Series(residuals).rank().to_numpy() - (len(residuals) + 1) / 2
    return float(ranks[1:] @ ranks[:-1] / (ranks @ ranks or 1))


def _is_material(correlation: float, row_count: int, mean_leverage: float) -> bool:
    """Allow for chance, and for the negative correlation that fitting itself causes."""
    threshold = max(MIN_CORRELATION, MIN_Z / row_count**0.5)
    return not -threshold - mean_leverage < correlation < threshold


def is_monotonic(X: Floats) -> Mask:
    """Mark the columns that change in one direction, with few reversals."""
    increases, decreases = (X[1:] > X[:-1]).sum(axis=0), (X[1:] < X[:-1]).sum(axis=0)
    return np.minimum(increases, decreases) <= MAX_REVERSALS * (increases + decreases)


def find_sorted_columns(X: Floats) -> Mask:
    """Mark the monotonic columns that have enough values for a curve."""
    return is_monotonic(X) & ((X[1:] != X[:-1]).sum(axis=0) > 1)


def _build_curve(x: Floats) -> Floats:
    """Build polynomials in `x` and in its ranks, which follow a skewed column better."""
    scales = x, pd.Series(x).rank().to_numpy()
    return np.hstack([legvander(2 * (v - v.min()) / np.ptp(v) - 1, CURVE_DEGREE) for v in scales])
