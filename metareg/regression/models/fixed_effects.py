"""Least squares with an intercept for each level of an absorbed factor."""

from typing import Any

import numpy as np

from metareg.kernels.least_squares import Refit
from metareg.problems import LTS
from metareg.problems.within_lts import WithinLTS
from metareg.regression.inference.weighted_fit import WeightedFit, WithinFit
from metareg.regression.models.least_squares import LeastSquaresModel
from metareg.regression.task import FitTask
from metareg.support.arrays import Floats, Mask


class FixedEffectsModel(LeastSquaresModel):
    """The within estimator, whose cost does not grow with the number of levels."""

    @staticmethod
    def build_problem(task: FitTask, h: int | None) -> LTS:
        """Build LTS on `h` rows, with the factor as level codes."""
        (factor,) = task.absorbed.factors
        return WithinLTS(task.X, task.y, factor.codes, h, task.weights)

    def fit_weighted(self, weights: Floats | Mask, refit: Refit | None = None) -> WeightedFit:
        """Fit the slopes, and recover the levels' intercepts from the residuals."""
        task, fit = self.task, super().fit_weighted(weights, refit)
        (factor,) = task.absorbed.factors
        effects = task.y - task.X @ fit.coefficients - fit.residuals
        intercepts = factor.compute_means(effects, fit.weights)
        within: dict[str, Any] = {
            "coefficients": np.append(fit.coefficients, factor.contrasts @ intercepts),
            "absorbed": factor,
            "level_weights": factor.compute_sums(fit.weights),
            "level_means": factor.compute_means(task.X, fit.weights),
        }
        return WithinFit(**vars(fit) | within)
