"""The densities of an inlier's and of an outlier's studentised residual."""

import math

from metareg.kernels.compiler import kernel
from metareg.kernels.parameters import PRIORS


@kernel
def compute_t_peak(df: float) -> float:
    """Return the density of Student's t at 0."""
    return math.exp(math.lgamma((df + 1) / 2) - math.lgamma(df / 2)) / math.sqrt(df * math.pi)


@kernel
def compute_gross_density(absolute_t: float) -> float:
    """Return the density of a gross error: Cauchy in log |t|, and damped for a small |t|."""
    log_ratio = math.log(absolute_t / PRIORS.gross_median_t)
    cauchy = 1 / (2 * math.pi * absolute_t * (1 + log_ratio**2))
    return cauchy / (1 + (PRIORS.gross_min_t / absolute_t) ** 4) / 0.73  # 0.73 normalises it.
