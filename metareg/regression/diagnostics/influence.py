"""How far each row moves a weighted least-squares fit (Belsley, Kuh and Welsch 1980)."""

from typing import NamedTuple

import numpy as np

from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.support.arrays import Floats


class Influence(NamedTuple):
    """Each row's hat value, Cook's distance and DFFITS, and its DFBETAS for each coefficient."""

    hat: Floats
    cooks_d: Floats
    dffits: Floats
    dfbetas: Floats


def compute_influence(
    fit: WeightedFit, design: Floats, precisions: Floats | float, df_resid: float, exact: bool
) -> Influence:
    """Compare the fit that gives a row its full weight with the fit without it.

    The other rows keep their weights, so outliers cannot mask each other. A measure is NaN where
    it is undefined: in an exact fit, and for a row that alone determines a coefficient.
    """
    weights, residuals, root = fit.weights, fit.residuals, fit.root
    assert root is not None
    whitened = design @ root
    leverage, directions = (whitened**2).sum(axis=1), whitened @ root.T
    leverage += fit.absorbed.expand_levels(1 / fit.level_weights)
    size = len(fit.coefficients)
    unexplained = 1 - weights * leverage
    errors = residuals / np.where(
        (unexplained > 1e-9) & (not exact), unexplained, np.nan
    )  # Without the row

    # Sherman and Morrison's update of the inverse of X'WX, for the weight that the row lacks
    missing_weight = precisions - weights
    growth = 1 + missing_weight * leverage
    hat = precisions * leverage / growth
    variances = (root**2).sum(axis=1) - directions**2 * (missing_weight / growth)[:, None]

    rss, df = weights @ residuals**2, df_resid - (weights > 0)
    others = np.maximum(rss - weights * residuals * errors, 1e-14 * rss)
    scales = np.sqrt(others / np.where(df > 1e-6, df, np.nan))
    shifts = errors * np.sqrt(precisions * hat)
    changes = directions * (precisions * errors / growth / scales)[:, None]
    return Influence(
        hat,
        shifts**2 * df_resid / max(float(rss * size), 1e-300),
        shifts / scales,
        changes / np.sqrt(np.where(variances > 0, variances, np.nan)),
    )
