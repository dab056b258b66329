"""A shift in the level of an ordinary fit's residuals."""

import numpy as np

from metareg.kernels.spread import compute_outlyingness
from metareg.regression.diagnostics.serial_correlation import find_sorted_columns, is_monotonic
from metareg.regression.estimate import Estimate
from metareg.regression.steps.detection import detect_steps
from metareg.regression.steps.saturation import format_step_labels
from metareg.support.arrays import Floats
from metareg.support.designs import to_dense
from metareg.support.errors import format_option
from metareg.support.pages import format_list
from metareg.tables import Data

MIN_ROWS = 20
MIN_RANGE = 1.9  # Of the standardised cumulative sum. Independent rows exceed it in 2% of tables.
MAX_POINTS = 1000  # A longer series is averaged in blocks.
#: Time advances by its median increment, within this tolerance, in this fraction of the rows.
GAP_TOLERANCE, MIN_REGULAR_FRACTION = 0.15, 0.7
MAX_DISTANCE = 6.0  # Of a predictor from its median, in median deviations
MIN_SIZE = 0.25  # In standard deviations of the residuals. A smaller shift is not material.


def describe_level_shifts(data: Data, estimate: Estimate) -> str | None:
    """Name the rows where the residuals shift, unless the table is sorted by anything but time.

    Outliers count too, since a fit may exclude a whole level.
    """
    residuals, n = estimate.solution.residuals, len(data.y)
    if data.steps is not None or estimate.classification.exact or n < MIN_ROWS:
        return None
    clipped = residuals.clip(*np.quantile(residuals, [0.05, 0.95]))
    spread = clipped.std()
    if np.ptp((clipped - clipped.mean()).cumsum()) <= MIN_RANGE * spread * n**0.5:
        return None
    X = to_dense(data.design, estimate.solution.columns)
    if _is_sorted(X, data.y):
        return None
    # A run of bad leverage points is no level.
    is_leverage = estimate.classification.outliers & (compute_outlyingness(X)[1] > MAX_DISTANCE**2)
    residuals, clipped = residuals * ~is_leverage, clipped * ~is_leverage
    size = -(-n // MAX_POINTS)
    series = residuals if size == 1 else clipped[: n - n % size].reshape(-1, size).mean(axis=1)
    rows = detect_steps(np.empty((len(series), 0)), series, np.arange(len(series))).rows * size
    if not len(rows) or np.ptp([*map(np.mean, np.split(clipped, rows))]) < MIN_SIZE * spread:
        return None
    return (
        f"The level of the residuals shifts near row{'s' * (len(rows) > 1)} "
        f"{format_list(format_step_labels(data, rows), 5)}. If the rows are in time order, try "
        f"{format_option('steps', True)}; if they come in groups, add the group as a predictor."
    )


def _is_sorted(X: Floats, y: Floats) -> bool:
    """Tell whether the response orders the rows, or a predictor that is not spaced as time is."""
    return is_monotonic(y[:, None])[0] or not all(map(_is_time, X.T[find_sorted_columns(X)]))


def _is_time(x: Floats) -> bool:
    gaps = np.abs(np.diff(x))
    is_regular = np.abs(gaps - (typical := np.median(gaps))) < GAP_TOLERANCE * typical
    return bool(is_regular.mean() > MIN_REGULAR_FRACTION)
