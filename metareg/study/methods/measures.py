"""The measures of one replication of a method."""

import math
from collections.abc import Sequence

import numpy as np

from metareg.study.methods.data import Sample, TrainingSplit
from metareg.study.methods.estimators import FitOutcome
from metareg.study.truth import compute_detection_errors
from metareg.support.arrays import Floats


def compute_measures(
    splits: Sequence[TrainingSplit], outcomes: Sequence[FitOutcome], trim: float
) -> dict[str, list[float]]:
    """Compute each measure that applies, with a value for each split."""
    pairs = list(zip(splits, outcomes, strict=True))
    by_split = [_compare_with_truth(split.training, outcome) for split, outcome in pairs]
    names = dict.fromkeys(name for each in by_split for name in each)
    measures = {name: [each.get(name, math.nan) for each in by_split] for name in names}
    squares = [np.square(split.held_out.y - outcome.predictions) for split, outcome in pairs]
    return measures | {
        "prediction_error": _split_trimmed_mean(squares, 0),
        "trimmed_prediction_error": _split_trimmed_mean(squares, trim),
    }


def compute_deviations(
    splits: Sequence[TrainingSplit], outcomes: Sequence[FitOutcome]
) -> Floats | None:
    """Compute the mean coefficients less the true ones, or None if either is unknown."""
    truth = splits[0].training.coefficients
    estimates = [each.coefficients for each in outcomes if each.coefficients is not None]
    if truth is None or len(estimates) < len(outcomes):
        return None
    return sum(estimates) / len(estimates) - truth


def _compare_with_truth(training: Sample, outcome: FitOutcome) -> dict[str, float]:
    measures: dict[str, float] = {}
    truth = training.coefficients
    if training.outliers is not None and outcome.outliers is not None:
        measures |= compute_detection_errors(training.outliers, outcome.outliers)
    if truth is not None and outcome.coefficients is not None:
        measures["coefficient_error"] = float(np.square(outcome.coefficients - truth).sum())
    if truth is not None and outcome.bounds is not None and not np.isnan(outcome.bounds).all():
        lower, upper = outcome.bounds.T
        measures["coverage"] = float(np.mean((lower <= truth[1:]) & (truth[1:] <= upper)))
    return measures


def _split_trimmed_mean(squares: Sequence[Floats], trim: float) -> list[float]:
    """Trim the pooled `squares`, and return each split's part, scaled to average to the mean.

    A fold of a small table has too few rows to trim by itself.
    """
    pooled = np.concatenate(squares)
    if not np.isfinite(pooled).all():
        raise ValueError("A held-out prediction, or its squared error, is not finite.")
    kept = np.argsort(pooled)[: math.ceil((1 - trim) * len(pooled) - 1e-9)]
    split_by_row = np.repeat(np.arange(len(squares)), [len(each) for each in squares])
    sums = np.bincount(split_by_row[kept], pooled[kept], len(squares))
    return (sums * len(squares) / len(kept)).tolist()
