"""The final fit's weights, which fall with a row's residual and with its leverage."""

import math

from metareg.kernels.compiler import kernel
from metareg.kernels.parameters import WEIGHTS
from metareg.support.arrays import Floats


@kernel
def compute_flat_bisquare(z: Floats, priors: Floats, weights: Floats, derivatives: Floats) -> None:
    """Write `priors` times Tukey's weights with a flat top, and the derivative of weight × z."""
    width = WEIGHTS.zero_weight_limit - WEIGHTS.full_weight_limit
    for i in range(len(z)):
        size = min(abs(z[i]), WEIGHTS.zero_weight_limit)
        excess = max(size - WEIGHTS.full_weight_limit, 0.0) / width
        root = 1 - excess * excess
        weights[i] = priors[i] * max(root * root, WEIGHTS.min_weight)
        derivatives[i] = weights[i] - priors[i] * 4 * size * excess * root / width


@kernel
def standardise_residuals(
    residuals: Floats,
    leverage: Floats,
    weights: Floats,
    min_sizes: Floats,
    scales: Floats,
    median_scale: float,
    mean_leverage: float,
    squared_bias: float,
) -> None:
    """Convert a weighted fit's residuals to arguments of `compute_flat_bisquare`, in place."""
    for i in range(len(residuals)):
        unexplained = max(1 - weights[i] * leverage[i], 1e-3)
        # The rows of largest scale are the likeliest to have inflated their own scale.
        discount = min(max(scales[i] / median_scale, 1.0), WEIGHTS.max_scale_discount**2)
        variance = scales[i] * scales[i] / discount + squared_bias
        variance *= unexplained * (unexplained + leverage[i])
        size = max(abs(residuals[i]) / math.sqrt(variance), min_sizes[i])
        excess = min(max(leverage[i] - mean_leverage, 0.0), 1.0)
        residuals[i] = size * math.sqrt(1 + WEIGHTS.leverage_factor * excess)
