"""Starts of EM for factors, whose small levels can be fitted to their outliers."""

from collections.abc import Iterator

import numpy as np

from metareg.kernels.least_squares import Refit
from metareg.kernels.within import WithinBasis
from metareg.problems.within_lts import fit_central_slopes
from metareg.regression.classification.level_intercepts import subtract_level_intercepts
from metareg.regression.classification.mixture import MixtureData
from metareg.regression.classification.parameters import LIMITS
from metareg.regression.columns import find_factors
from metareg.support.arrays import Floats, Mask


def generate_level_starts(
    data: MixtureData, fit: Refit, excluded: Mask, cutoff: float
) -> Iterator[Mask]:
    """Yield starts from robust slopes, with the levels' intercepts estimated anew.

    The trimmed `fit` can keep a level's outliers, so that its inliers are `excluded`.
    """
    basis, scale = data.basis, max(cutoff / LIMITS.start_cutoff, 1e-150)
    if (len(data.kinds.dummies) or basis.levels) and np.count_nonzero(excluded):
        yield np.abs(_recentre_levels(data, fit, excluded, scale)) > LIMITS.start_cutoff
    if isinstance(basis, WithinBasis):  # Bad leverage points can have biased the trimmed slopes.
        effects = basis.columns[-1] - fit_central_slopes(basis) @ basis.columns[:-1]
        effects /= scale * basis.root_weights
        z = subtract_level_intercepts(effects, basis.codes, basis.root_weights)
        yield np.abs(z) > LIMITS.start_cutoff


def _recentre_levels(data: MixtureData, fit: Refit, excluded: Mask, scale: float) -> Floats:
    """Standardise the residuals, and recentre each factor with a level that is half `excluded`."""
    basis, continuous, z = data.basis, data.kinds.continuous, fit.residuals / scale
    for codes, _ in [*find_factors(data.X, data.kinds.dummies), *data.absorbed.factors]:
        sizes = np.maximum(np.bincount(codes), 1)
        if np.count_nonzero(2 * np.bincount(codes, excluded) >= sizes):
            slopes = basis.coefficients(fit.beta)[int(basis.intercept) :][continuous]
            effects = (data.y - data.X[:, continuous] @ slopes) / scale
            residuals = z / basis.root_weights
            intercepts = np.bincount(codes, effects - residuals) / sizes
            z = subtract_level_intercepts(intercepts[codes] + residuals, codes, basis.root_weights)
    return z
