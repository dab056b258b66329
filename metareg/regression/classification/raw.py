"""The raw estimator: the fit to the rows that the search keeps, with no reweighting."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import chdtr, ndtri

from metareg.regression.classification.deletion import fit_fixed_subset
from metareg.regression.classification.result import Classification
from metareg.regression.inference.weighted_fit import RobustScale, WeightedFit
from metareg.regression.models.base import RegressionModel
from metareg.support.arrays import Mask

OUTLIER_CUTOFF = 2.5  # In scales (Rousseeuw and Leroy 1987)


def fit_raw(model: RegressionModel, excluded: Mask) -> tuple[WeightedFit, Classification]:
    """Fit the h kept rows. An `excluded` row is an outlier only if its |t| exceeds the cutoff.

    The kept rows have the smallest residuals, so their scale is corrected for that truncation.
    """
    solution, classification = fit_fixed_subset(model, excluded)
    kept_count = np.count_nonzero(~excluded)
    deflation = math.sqrt(compute_truncated_variance(kept_count / len(excluded)))
    df = max(1.0, float(kept_count - solution.hat_values.sum()))
    scale = math.sqrt(solution.weights @ solution.residuals**2 / df) / deflation
    t = classification.t * deflation
    outliers = excluded & (np.abs(t) > OUTLIER_CUTOFF)
    return (
        replace(solution, scale=RobustScale(scale, influence=np.empty(0))),
        classification._replace(outliers=outliers, t=t, trimmed=excluded & ~outliers),
    )


def compute_truncated_variance(fraction: float) -> float:
    """Compute the variance of the central `fraction` of a standard normal distribution."""
    return float(chdtr(3, ndtri((1 + fraction) / 2) ** 2) / fraction)
