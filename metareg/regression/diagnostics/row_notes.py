"""Notes on rows that their labels alone would misrepresent."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from metareg.regression.columns import find_factors, iter_level_rows
from metareg.regression.diagnostics.violations import MIN_DF, compute_residual_scale
from metareg.regression.estimate import Estimate
from metareg.regression.factors import REFERENCE
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.inputs import RowInputs
from metareg.support.arrays import Ints, Mask
from metareg.support.designs import to_dense
from metareg.support.pages import format_cell, format_count, format_list
from metareg.tables import Data

#: A group's scale about its own line is at most this many of the fit's scales, and at most this
#: fraction of its distance from the fit.
MAX_GROUP_SCALE, MAX_GROUP_FRACTION = 2.0, 0.25
MAX_ROWS, MAX_LEVELS = 8, 3  # That the notes name


def generate_row_notes(data: Data, estimate: Estimate, inputs: RowInputs) -> Iterator[str]:
    """Name a group of outliers, the rows that nothing checks, and levels without a majority."""
    if inputs.family is None:  # Working residuals of outliers have no common line.
        yield from _describe_outlier_group(data, estimate)
    indices, classification = np.flatnonzero(data.used), estimate.classification
    if estimate.solution.root is None:  # A lasso's leverages are only estimates.
        return
    singletons = estimate.solution.hat_values > 1 - 1e-6
    if inputs.verified is not None:
        singletons &= ~inputs.verified
    ambiguous = _find_ambiguous_levels(
        data, estimate.solution, classification.suspects | classification.outliers
    )
    for name, rows in islice(ambiguous, MAX_LEVELS):
        singletons[rows] = False
        names = format_list(data.format_row_labels(indices[rows]), MAX_ROWS)
        yield (
            f"The rows of {name} contradict each other, and no two clearly agree: "
            f"{names}. Check them all before trusting that level's effect."
        )
    if singletons.any():
        names = format_list(data.format_row_labels(indices[singletons]), MAX_ROWS)
        yield (
            f"Nothing can check {format_count(int(singletons.sum()), 'row')}: {names}. "
            "Such a row alone fixes a coefficient, as a level's only row does, so any value would "
            "fit. Check it at the source, or merge rare levels."
        )


def _find_ambiguous_levels(
    data: Data, fit: WeightedFit, flagged: Mask
) -> Iterator[tuple[str, Ints]]:
    """Yield the name and the rows of each level of several rows, of which at most one is kept."""
    factors = find_factors(to_dense(data.design, fit.columns), columns=fit.columns)
    for codes, dummies in [*factors, *fit.absorbed.factors]:
        selected = (np.bincount(codes, ~flagged) <= 1) & (np.bincount(codes) > 1)
        for level, rows in iter_level_rows(codes, selected):
            if dummies[level] == REFERENCE:
                yield f"the baseline of {format_cell(data.names[dummies[1]])}", rows
            else:
                yield format_cell(data.names[dummies[level]]), rows


def _describe_outlier_group(data: Data, estimate: Estimate) -> Iterator[str]:
    solution, outliers = estimate.solution, estimate.classification.outliers
    if np.count_nonzero(outliers) <= MIN_DF or not np.ptp(data.y[outliers]):
        return  # One repeated value is a sentinel, not a line.
    X, residuals = to_dense(data.design[outliers], solution.columns), solution.residuals[outliers]
    own = min(compute_residual_scale(X[:, :0], residuals), compute_residual_scale(X, residuals))
    distance = float(np.median(np.abs(residuals)))
    scale = max(float(solution.residuals[~outliers].std()), 1e-9 * distance)
    if own <= min(MAX_GROUP_SCALE * scale, MAX_GROUP_FRACTION * distance):
        yield (
            f"The {len(X):,} outliers agree with each other: as a group they follow another line, "
            f"about {distance:.3g} from this one in {format_cell(data.target)}. Look for what "
            "they share, such as a unit, a batch or a period, and correct it or add it as a "
            "predictor."
        )
