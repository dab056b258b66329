"""The rows whose predictors may be errors, which must not decide whether a predictor is useful."""

import numpy as np
from scipy.special import chdtri, ndtri

from metareg.kernels.parameters import CELLS
from metareg.kernels.spread import compute_outlyingness
from metareg.regression.classification.transforms import describe_column
from metareg.regression.columns import classify_columns, find_factors
from metareg.regression.selection.terms import Terms
from metareg.regression.task import FitTask
from metareg.support.arrays import Floats, Ints, Mask

COLUMN_LIMIT = 5  # In median absolute deviations: 3.4 normal standard deviations
TAIL_PROBABILITY = 0.01  # Of a normal row's squared distance over all columns
MAX_DF = 15  # More columns, being correlated, behave like this many.
MAX_FRACTION = 0.25
MIN_SPARE_ROWS = 5
MIN_LEVEL_ROWS = 2
SAMPLE_SIZE = 2000
SIDE_QUANTILES = np.array([0.25, 0.02])
MIN_LOG_SKEW = 6  # Times √n: over two standard errors of a normal column's log ratio of sides


def compute_distances(task: FitTask, terms: Terms, included: Mask) -> Floats:
    """Compute each row's squared distance in the `included` terms. Above 1 it is extreme."""
    continuous = classify_columns(task.X).continuous
    owners = terms.owners[continuous]
    groups = [continuous[owners == term] for term in np.unique(owners[included[owners]])]
    if not groups:
        return np.zeros(len(task.y))
    scores = np.ascontiguousarray(task.X.T[[_select_column(task.X, group) for group in groups]])
    for column in scores:
        _remove_skew(column)
    sums, maxima = compute_outlyingness(np.ascontiguousarray(scores.T))
    df = min(len(scores), MAX_DF)
    limit = np.median(sums) * chdtri(df, TAIL_PROBABILITY) / chdtri(df, 0.5)
    return np.maximum(sums / max(limit, COLUMN_LIMIT**2), maxima / COLUMN_LIMIT**2)


def _select_column(X: Floats, columns: Ints) -> int:
    """Represent a term by its column with the shortest tails. A spline's others are mostly 0."""
    if len(columns) == 1:
        return columns[0]
    low, inner_low, inner_high, high = np.quantile(X[:, columns], [0.05, 0.25, 0.75, 0.95], axis=0)
    return columns[np.argmax((inner_high - inner_low) / np.maximum(high - low, 1e-300))]


def find_extreme_rows(task: FitTask, distances: Floats, inliers: Mask) -> Mask:
    """Mark the `inliers` with extreme `distances`, unless the user keeps them.

    Enough inliers are left unmarked to fit all columns, and every level of a factor.
    """
    distances = distances * (inliers if task.verified is None else inliers & ~task.verified)
    coefficient_count = task.X.shape[1] + (len(task.absorbed.dummies) or task.intercept)
    spare_count = np.count_nonzero(inliers) - coefficient_count - MIN_SPARE_ROWS
    max_count = int(max(0, min(MAX_FRACTION * len(inliers), spare_count / 2)))
    extreme = distances > max(1, np.sort(distances)[-1 - max_count])
    for codes, _ in [*find_factors(task.X), *task.absorbed.factors]:
        extreme &= np.bincount(codes, inliers & ~extreme)[codes] >= MIN_LEVEL_ROWS
    return extreme


def compute_contamination_limit(distances: Floats, inliers: Mask) -> float:
    """Compute the distance beyond which an inlier lies among the bad leverage points.

    Such a row probably has their error, and a small residual only by chance.
    """
    outlying = distances[~inliers & (distances > 1)]
    return float(np.median(outlying)) / 2 if len(outlying) > 1 else np.inf


def _remove_skew(column: Floats) -> None:
    """Apply in place the log that equalises the quartiles' distances, if the skew is significant.

    The classifier's deciles would take 10% of errors on one side for a long tail. So the test
    compares the longer quartile with the other, and with the short side's whole tail.
    """
    sample = column[:: 1 + len(column) // SAMPLE_SIZE]
    centre = float(np.median(sample))
    sides = np.abs(np.quantile(sample, [SIDE_QUANTILES, 1 - SIDE_QUANTILES]) - centre)
    below, above = sides[:, 0].tolist()
    normal_sides = sides[int(above < below)] * ndtri(SIDE_QUANTILES[0]) / ndtri(SIDE_QUANTILES)
    if max(below, above) > normal_sides.min() * np.exp(MIN_LOG_SKEW / len(sample) ** 0.5):
        shape = describe_column(sample)._replace(centre=centre, below=below, above=above)
        shape.fit_log(CELLS.max_skew).apply_in_place(column, 2 * CELLS.log_limit)
