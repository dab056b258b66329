"""Prior probabilities that differ between rows: by a gap in the residuals, or by location."""

import math

import numpy as np
from scipy.special import expit

from metareg.kernels.basis import Basis
from metareg.kernels.least_squares import compute_deletion_residuals, fit_weighted_least_squares
from metareg.regression.classification.parameters import ROW_PRIORS
from metareg.support.arrays import Floats


def compute_gap_priors(t: Floats) -> Floats:
    """Compute each row's prior factor of being an inlier, given the gaps below its |t|.

    Under a curve or a long tail the |t| from a linear fit are continuous. If their tail has Pareto
    index a, a ratio r between two neighbours with j rows above them has probability r^(-a j). Those
    rows share that evidence, so that no flexible term can absorb them at any distance.
    """
    priors, sizes = np.ones(len(t)), np.abs(t)
    if not len(rows := (sizes > ROW_PRIORS.gap_min_t).nonzero()[0]):
        return priors
    rows = rows[sizes[rows].argsort()]
    logs = np.log(sizes[rows])
    logs[1:], logs[:1] = logs[1:] - logs[:-1], logs[:1] - math.log(ROW_PRIORS.gap_min_t)
    costs = ROW_PRIORS.gap_tail_index * logs - ROW_PRIORS.gap_chance / np.arange(len(rows), 0, -1)
    priors[rows] = np.exp(-np.maximum(costs, 0).cumsum().clip(max=200))
    return priors


def predict_membership(basis: Basis, members: Floats, weights: Floats) -> Floats:
    """Predict each row's probability of being one of the `members` from its predictors.

    This is linear discriminant analysis of the weighted rows, with each row left out in turn. So it
    finds a shift along one direction, which a distance over all columns would dilute.
    """
    fit = fit_weighted_least_squares(basis, weights, np.vstack([basis.columns[:-1], members]))
    scores = members - compute_deletion_residuals(fit.residuals, weights * fit.leverage)
    scores = scores.clip(-1, 2)  # One extreme row must not set the variance.
    inside, outside = weights * members + 1e-300, weights * (1 - members) + 1e-300
    high, low = inside @ scores / inside.sum(), outside @ scores / outside.sum()
    variance = (inside @ (scores - high) ** 2 + outside @ (scores - low) ** 2) / weights.sum()
    # Without any signal, leaving a member out lowers its score. That must not identify it.
    log_ratios = max(float(high - low), 0.0) * (scores - (high + low) / 2) / (variance + 1e-9)
    return expit((log_ratios + math.log(inside.sum() / outside.sum())).clip(-30, 30))
