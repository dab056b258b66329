"""Empirical Bayes estimates of the intercepts of a factor's levels, given the slopes.

A small level can consist mostly of outliers, so its own rows do not identify its inliers. The other
levels do: they show the sign and size of the errors, and the distribution of the intercepts.
"""

import numpy as np

from metareg.regression.classification.parameters import LIMITS
from metareg.support.arrays import Floats, Ints, compute_median

MAX_CANDIDATES = 8  # The number of a level's order statistics that are tried as its intercept
ITERATION_COUNT = 3
INTERCEPT_DF = 4  # Of Student's t, the prior of the intercepts
#: The bins of the residuals' histogram are equally wide in asinh z. The last ones are unbounded.
BIN_WIDTH, BINS_PER_SIDE = 0.1, 120
BIN_CENTRES = np.sinh(BIN_WIDTH * np.arange(-BINS_PER_SIDE, BINS_PER_SIDE + 1))
BIN_SIZES = BIN_WIDTH * np.hypot(1, BIN_CENTRES)
OUTLIER_BINS: Floats = 1.0 * (np.abs(BIN_CENTRES) > LIMITS.start_cutoff)
SMOOTHING_KERNEL = np.bartlett(11) / np.bartlett(11).sum()
NORMAL_DENSITY = np.exp(-np.minimum(BIN_CENTRES**2 / 2, 700)) / np.sqrt(2 * np.pi)
#: The histogram's prior: two outliers of either sign, with log-uniform sizes
PRIOR_COUNTS = np.full(len(BIN_CENTRES), 2 / len(BIN_CENTRES))


def subtract_level_intercepts(effects: Floats, codes: Ints, root_weights: Floats | float) -> Floats:
    """Return each row's weighted residual from the posterior mode of its level's intercept.

    `effects` holds the responses less all other terms, in units of the inliers' scale. The density
    of the residuals is normal, plus a histogram of the outliers of all levels. It alternates with
    the intercepts.
    """
    codes = np.unique(codes, return_inverse=True)[1]
    candidates = _propose_intercepts(effects, codes, root_weights)
    residuals = (effects - candidates[:, codes]) * root_weights
    bins = np.rint(np.arcsinh(residuals) / BIN_WIDTH).clip(-BINS_PER_SIDE, BINS_PER_SIDE)
    bins = bins.astype(np.intp) + BINS_PER_SIDE
    # Levels that are fitted to their outliers support each other, so start from either sign.
    starts = (PRIOR_COUNTS * (sign * BIN_CENTRES > 0) * len(codes) / 4 for sign in (-1, 1))
    modes = [_find_mode(candidates, bins, codes, effects, counts) for counts in starts]
    best = max(modes, key=lambda mode: mode[0])[1]
    return residuals[best[codes], np.arange(len(codes))]


def _find_mode(
    candidates: Floats, bins: Ints, codes: Ints, intercepts: Floats, counts: Floats
) -> tuple[float, Ints]:
    """Alternate from the outliers' `counts` by bin and each row's `intercepts`.

    Return the log posterior, and the index of each level's best candidate.
    """
    rows = np.arange(len(codes))
    for _ in range(ITERATION_COUNT):
        # Leave one row out, so that a level's misclassified inlier cannot support itself.
        smoothed = np.convolve(counts, SMOOTHING_KERNEL, "same") - SMOOTHING_KERNEL.max()
        smoothed = np.maximum(smoothed, 0) + PRIOR_COUNTS
        density = (len(codes) - counts.sum()) * NORMAL_DENSITY + smoothed / BIN_SIZES
        scores = _sum_by_level(np.log(density)[bins], codes)
        scores += _compute_log_prior(candidates, intercepts)
        best = scores.argmax(axis=0)
        counts = OUTLIER_BINS * np.bincount(bins[best[codes], rows], minlength=len(counts))
        intercepts = candidates[best[codes], codes]
    return float(scores.max(axis=0).sum()), best


def _propose_intercepts(effects: Floats, codes: Ints, root_weights: Floats | float) -> Floats:
    """Move order statistics of each level to the mean of the rows near them."""
    sizes = np.bincount(codes)
    count = min(MAX_CANDIDATES, int(sizes.max()))
    ranks = (2 * np.arange(count)[:, None] + 1) * sizes // (2 * count)
    candidates = effects[np.lexsort((effects, codes))[sizes.cumsum() - sizes + ranks]]
    deviations = effects - candidates[:, codes]
    weights = (np.abs(deviations * root_weights) <= LIMITS.start_cutoff) * root_weights**2
    return candidates + _sum_by_level(weights * deviations, codes) / _sum_by_level(weights, codes)


def _sum_by_level(values: Floats, codes: Ints) -> Floats:
    return np.array([np.bincount(codes, row) for row in values])


def _compute_log_prior(candidates: Floats, intercepts: Floats) -> Floats:
    """Evaluate Student's t, with the median and the median deviation of `intercepts`."""
    centre = compute_median(intercepts)
    scale = max(1.0, 1.5 * compute_median(np.abs(intercepts - centre)))
    z = (candidates - centre) / scale
    return -(INTERCEPT_DF + 1) * np.log(np.hypot(np.sqrt(INTERCEPT_DF), z)) - np.log(scale)
