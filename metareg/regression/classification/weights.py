"""The two rounds of reweighting that give the final fit's weights."""

import numpy as np
from scipy.special import ndtri

from metareg.kernels.parameters import WEIGHTS
from metareg.kernels.weights import compute_flat_bisquare, standardise_residuals
from metareg.regression.classification.classifier import Posterior
from metareg.regression.classification.parameters import THRESHOLDS
from metareg.regression.models.base import RegressionModel
from metareg.support.arrays import Floats, Mask, compute_median


def compute_smooth_weights(model: RegressionModel, posterior: Posterior) -> tuple[Floats, Floats]:
    """Reweight by the mixture's t, and then by the residuals of that linear fit.

    Return the weights, and the derivative of each weighted residual.
    """
    (probability, t, linear_t, noise), basis = posterior, model.problem.basis
    task, unit = model.task.restore_units(), model.task.response_unit
    ramp = THRESHOLDS.suspect_probability / 2, 0.5
    priors = np.interp(probability, ramp, [1, WEIGHTS.min_weight]) * (probability <= 0.5)
    in_mass = np.isin(task.y, noise.point_masses) if len(noise.point_masses) else None
    # Convert t to a normal score (Wallace 1959), so that a small table loses no more efficiency.
    df, min_sizes = max(2, priors.sum() - basis.rank - 1), np.abs(linear_t)
    z = np.sqrt((df - 0.5) * np.log1p(_rescale_rows(t, in_mass) ** 2 / df))
    weights, derivatives = np.empty(len(t)), np.empty(len(t))
    compute_flat_bisquare(np.maximum(z, min_sizes), priors, weights, derivatives)

    _, residuals, leverage, _ = model.solve_weighted(weights)
    centres, scales = noise.compute_centre_and_scale(task.X, task.absorbed.indicators)
    # Under nonlinearity the linear fit is biased, which must not lower the inliers' weights.
    biases = (residuals - (task.y - centres) * basis.root_weights / unit)[priors > 0] ** 2
    bias = float(np.minimum(biases, 9 * _estimate_median(biases)).sum()) / len(biases)
    scales /= unit
    typical = _estimate_median(scales), basis.rank / basis.n, bias
    np.maximum(np.minimum(z, WEIGHTS.max_t), min_sizes, out=min_sizes)
    standardise_residuals(residuals, leverage, weights, min_sizes, scales, *typical)
    compute_flat_bisquare(_rescale_rows(residuals, in_mass), priors, weights, derivatives)
    # A derivative holds only nearby, so one row must not cancel the curvature that the others give.
    min_derivatives = weights - THRESHOLDS.max_curvature_loss / (leverage + 1e-300)
    return weights, np.maximum(derivatives, min_derivatives)


def _rescale_rows(z: Floats, in_mass: Mask | None) -> Floats:
    """Give the rows of a point mass a scale of their own, since the noise model omits them."""
    if in_mass is None:
        return z
    return np.where(in_mass, z / max(1, np.quantile(np.abs(z[in_mass]), 0.9) / ndtri(0.95)), z)


def _estimate_median(values: Floats) -> float:
    return compute_median(values[:: 1 + len(values) // 2000])
