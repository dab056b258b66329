"""An autoregressive model of the errors, for standard errors that allow for serial correlation."""

from typing import NamedTuple

import numpy as np

from metareg.kernels.steps import filter_backwards
from metareg.support.arrays import Floats, Mask

MAX_ORDER, ROWS_PER_LAG = 12, 10
BIAS_ROUNDS = 3
MIN_DF = 4.0


class Innovations(NamedTuple):
    """The errors as uncorrelated `values`, and the AR `coefficients` that propagate them.

    `df` is the degrees of freedom of the long-run variance that these imply.
    """

    values: Floats
    coefficients: Floats
    df: float

    def propagate(self, effects: Floats) -> Floats:
        """Convert the effects of each row's error, in that column, to those of its innovation."""
        filtered = np.array(effects, order="C")
        filter_backwards(filtered, self.coefficients)
        return filtered


def estimate_innovations(
    errors: Floats, kept: Mask, smooth_count: float, df_resid: float
) -> Innovations:
    """Fit an autoregression to the `kept` rows' `errors` by Yule-Walker, with its order by BIC.

    Each of `smooth_count` fitted columns that vary slowly lowers every autocovariance by about the
    long-run variance over n, which is added back.
    """
    n, rows = len(errors), np.flatnonzero(kept)
    errors = np.interp(np.arange(n), rows, errors[rows])
    lags = range(min(MAX_ORDER, max(1, n // ROWS_PER_LAG)) + 1)
    covariances = np.array([errors[lag:] @ errors[: n - lag] for lag in lags]) / n
    if not covariances[0]:
        return Innovations(errors, np.zeros(1), df_resid)
    fits = _solve_yule_walker(covariances)
    order = 1 + int(np.argmin([n * np.log(v) + len(c) * np.log(n) for c, v in fits]))
    coefficients, variance = fits[order - 1]
    for _ in range(BIAS_ROUNDS):
        bias = smooth_count * variance / (1 - coefficients.sum()) ** 2 / n
        bias = min(bias, covariances[0])  # It diverges near a unit root.
        coefficients, variance = _solve_yule_walker(covariances[: order + 1] + bias)[-1]
    values = np.convolve(errors, np.append(1, -coefficients))[:n]
    values *= np.sqrt(len(rows) / max(df_resid - order, 1))
    persistence = max(float(coefficients.sum()), 0)
    df = df_resid / (1 + 2 * (1 + persistence) / (1 - persistence))
    return Innovations(values, coefficients, min(max(df, MIN_DF), df_resid))


def _solve_yule_walker(covariances: Floats) -> list[tuple[Floats, float]]:
    """List the coefficients and innovation variance of each order, by Levinson's recursion."""
    fits: list[tuple[Floats, float]] = []
    coefficients, variance = np.zeros(0), covariances[0]
    for order in range(1, len(covariances)):
        partial = (covariances[order] - coefficients @ covariances[order - 1 : 0 : -1]) / variance
        coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
        variance *= 1 - partial**2
        fits.append((coefficients, variance))
    return fits
