"""Each count's or class's distance from the fit without it, as a normal score."""

import numpy as np
from scipy.special import ndtri_exp

from metareg.kernels.glm_distribution import compute_log_tails
from metareg.kernels.glm_mixture import compute_shifts
from metareg.regression.inference.generalized_fit import GeneralizedFit
from metareg.regression.models.glm import GeneralizedModel
from metareg.support.arrays import Floats

MIN_UNEXPLAINED = (
    1e-8  # A row with a hat value closer to 1 determines a coefficient, and has t = 0.
)


def compute_normal_scores(model: GeneralizedModel, fit: GeneralizedFit) -> Floats:
    """Approximate each row's mid-p quantile residual from the fit without it.

    Its square is that from the fit with the row, plus the squared shift between the two fits over
    that shift's variance. For a linear model, this is the usual deletion residual.
    """
    basis, noise = model.problem.basis, fit.noise
    predictor = fit.compute_regular_predictor(fit.family.compute_mean(fit.linear_predictor))
    y, trials, _, _, is_binomial = basis.responses
    dispersion = 1.0 if basis.is_binary else max(1.0, fit.dispersion)
    unexplained = np.maximum(1 - fit.hat_values, MIN_UNEXPLAINED)
    pearson = fit.weights * fit.residuals**2 / unexplained
    costs = pearson * fit.hat_values / dispersion
    is_excluded = fit.robustness_weights < 0.5
    if len(rows := np.flatnonzero(is_excluded)):
        assert fit.root is not None
        whitened = fit.build_design(model.task.X[rows]) @ fit.root
        variances, shifts = dispersion * np.vecdot(whitened, whitened) + 1e-300, np.empty(len(rows))
        compute_shifts(
            y[rows], predictor[rows], variances, trials[rows], is_binomial, noise, shifts
        )
        predictor[rows] += shifts
        costs[rows] = shifts**2 / variances
    log_tails, signs = np.empty((2, basis.n))
    compute_log_tails(basis.responses, predictor, noise, log_tails, signs)
    squares = ndtri_exp(log_tails) ** 2
    signs = np.where(is_excluded | (costs > squares), np.sign(fit.residuals), signs)
    squares += costs
    if noise.constant or noise.slope:  # A row must not excuse itself by raising the dispersion.
        df = max(2, int(np.count_nonzero(fit.robustness_weights)) - basis.size)
        squares *= dispersion / np.maximum(1, (df * dispersion - pearson) / (df - 1)).clip(
            max=dispersion
        )
    return signs * np.sqrt(squares) * (unexplained > MIN_UNEXPLAINED)
