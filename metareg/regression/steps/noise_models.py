"""Models of a series' noise as AR(1) plus white noise: a fixed grid, and their refinement."""

import numpy as np
from scipy.special import expit, logit

from metareg.kernels.steps import whiten_series
from metareg.problems.indicator_saturation import RHO_GRID
from metareg.support.arrays import Floats, Ints

#: Each model's AR(1) coefficient, and the fraction of the variance that is white noise
NOISE_MODELS = np.array(
    [(rho, 0.0) for rho in RHO_GRID]
    + [(0.9, white) for white in (0.1, 0.3, 0.6)]
    + [(0.99, white) for white in (0.01, 0.04, 0.12, 0.3, 0.6, 0.85)]
    + [(0.9995, white) for white in (0.0, 0.003, 0.03, 0.3, 0.85)]
    + [(0.99999, white) for white in (0.0, 0.1, 0.7)]
)
#: On the logit scale. The last pair keeps the ratio of the two kinds of innovation.
DIRECTIONS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, -1), (-1, 1)])
STEP_SIZES, MAX_MOVES = (1.0, 0.4, 0.15), 8
MAX_ROWS = 15_000  # Enough to estimate two parameters


def refine_noise_model(residuals: Floats, times: Ints, weights: Floats, model: Floats) -> Floats:
    """Maximise the likelihood of `residuals` by a pattern search from `model`."""
    times = times[:MAX_ROWS]
    column, whitened = residuals[:MAX_ROWS, None].copy(), np.empty((len(times), 1))

    def compute_deviance(point: Floats) -> float:
        rho, white = expit(point)
        log_det = whiten_series(column, times, weights, rho, white, whitened)
        return len(times) * np.log(np.vdot(whitened, whitened) + 1e-300) + log_det

    point = logit(model.clip([0.1, 1e-4], 0.99999))
    best = compute_deviance(point)
    for size in STEP_SIZES:
        for _ in range(MAX_MOVES):
            values = list(map(compute_deviance, trials := point + size * DIRECTIONS))
            if min(values) > best - 1:
                break
            best, point = min(values), trials[np.argmin(values)]
    return expit(point)
