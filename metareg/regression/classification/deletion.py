"""The fit without given rows, and each row's externally studentised residual."""

import numpy as np

from metareg.kernels.least_squares import Refit
from metareg.regression.classification.result import Classification
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.models.base import RegressionModel
from metareg.support.arrays import Floats, Mask
from metareg.support.shapes import iter_row_blocks

TEMPORARY_COUNT = 8  # About how many temporary arrays studentising a block of rows takes


def fit_fixed_subset(
    model: RegressionModel, outliers: Mask | None = None
) -> tuple[WeightedFit, Classification]:
    """Fit without the `outliers` that a method itself found, and studentise every residual."""
    no_rows = np.zeros(model.problem.n, dtype=bool)
    outliers = no_rows if outliers is None else outliers
    if model.task.verified is not None:
        outliers = outliers & ~model.task.verified
    kept = ~outliers
    refit = model.solve_weighted(kept)
    df = max(1.0, np.count_nonzero(kept) - float(refit.leverage.sum(where=kept)))
    exact = model.is_exact_fit(refit.residuals[kept])
    t = _studentise_residuals(model, refit, outliers, df)
    classification = Classification(outliers, no_rows, t, np.maximum(1, df - kept), exact)
    return model.fit_weighted(kept, refit), classification


def _studentise_residuals(
    model: RegressionModel, refit: Refit, outliers: Mask, df: float
) -> Floats:
    """Divide each residual by its standard error, with the scale of the other kept rows."""
    rss, t = float(np.sum(refit.residuals**2, where=~outliers)), np.empty(len(outliers))
    min_variance = max(model.problem.basis.exact_square, 1e-14 * rss / df, 1e-300)
    for rows in iter_row_blocks(len(t), TEMPORARY_COUNT):
        excluded, residuals, leverage = outliers[rows], refit.residuals[rows], refit.leverage[rows]
        inflation = np.where(excluded, 1 + leverage, 1 - leverage)
        inflation[inflation < 1e-9] = np.inf  # A row that alone determines a coefficient has t = 0.
        squares = residuals**2 / inflation
        # Under a penalty the fall in RSS without a row has no formula, so its square is used.
        reduction = residuals**2 if model.is_penalised else squares
        variance = np.where(excluded, rss / df, (rss - reduction) / max(1.0, df - 1))
        variance = np.maximum(variance, min_variance)
        t[rows] = np.copysign(np.sqrt(squares) / np.sqrt(variance), residuals)
    return t
