"""The estimator that a problem defines by its `coefficients`."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from metareg.kernels.least_squares import Refit
from metareg.problems import LTS, SubsetProblem
from metareg.regression.classification.parameters import THRESHOLDS
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.models.base import RegressionModel
from metareg.regression.models.least_squares import build_unpenalised_model
from metareg.regression.task import FitTask
from metareg.support.arrays import Floats, Mask, add_intercept

#: Coefficients are least squares if their residuals differ from its by this fraction of the RSS.
LEAST_SQUARES_TOLERANCE = 1e-12


@dataclass
class ProblemModel(RegressionModel):
    """A fit by `estimator.coefficients`, which takes a mask and so only weights of 0 and 1.

    Attributes
    ----------
    task, problem
        The standardised data, and least squares on it (ridge, if it is wide) for the leverages.
    original, estimator
        The data in the user's units with all its predictors, and the user's problem on that.
    other_bits
        The bits of the search's mask that are not rows, such as a selection of predictors.
    """

    task: FitTask
    problem: LTS
    original: FitTask
    estimator: SubsetProblem
    other_bits: Mask
    is_linear: ClassVar[bool] = False

    @property
    def penalties(self) -> dict[str, float]:
        """None that is known by name."""
        return {}

    @property
    def is_penalised(self) -> bool:
        """True, since `estimator` may be."""
        return True

    def drop_penalty(self) -> RegressionModel:
        """Build least squares on the same predictors."""
        return build_unpenalised_model(self.task)

    def solve_weighted(self, weights: Floats | Mask) -> Refit:
        """Fit the rows that are no outliers. `beta` is in the user's units."""
        kept = _round_weights(weights)
        coefficients, residuals = self._fit_rows(kept)
        return Refit(coefficients, residuals, super().solve_weighted(kept).leverage, None)

    def compute_held_out_residuals(self, weights: Floats, fold_count: int) -> Floats:
        """Refit each fold. Folds are assigned in the order of y, which balances them."""
        kept, residuals = weights > 0.5, np.empty(len(weights))
        folds = self.task.y.argsort(kind="stable").argsort() % fold_count
        for fold in np.unique(folds):
            held_out = folds == fold
            residuals[held_out] = self._fit_rows(kept & ~held_out)[1][held_out]
        return residuals

    def fit_weighted(self, weights: Floats | Mask, refit: Refit | None = None) -> WeightedFit:
        """Fit the rows that are no outliers. Only a least-squares result has standard errors."""
        kept = _round_weights(weights)
        coefficients, residuals, *_ = refit or self.solve_weighted(kept)
        reference = super().solve_weighted(kept)
        fit = super().fit_weighted(kept, reference)
        difference = np.sum((residuals - reference.residuals)[kept] ** 2)
        rounding_error = len(kept) * self.problem.basis.exact_square
        is_least_squares = (
            not self.problem.ridge
            and len(fit.coefficients) == len(coefficients)
            and difference
            <= LEAST_SQUARES_TOLERANCE * np.sum(residuals[kept] ** 2) + rounding_error
        )
        return replace(
            fit,
            columns=self.original.columns,
            coefficients=coefficients,
            residuals=residuals * self.task.response_unit / self.problem.basis.root_weights,
            root=fit.root if is_least_squares else None,
        )

    def _fit_rows(self, kept: Mask) -> tuple[Floats, Floats]:
        """Return the problem's coefficients, and every row's residual in working coordinates."""
        original, name = self.original, type(self.estimator).__name__
        design = add_intercept(original.X, original.intercept)
        mask = np.append(~kept, self.other_bits)
        coefficients = np.array(self.estimator.coefficients(mask), dtype=float)
        if coefficients.shape != design.shape[1:]:
            raise ValueError(
                f"{name}.coefficients returned shape {coefficients.shape}, but fit needs a linear "
                f"model's {design.shape[1]} coefficients"
                + (", intercept first." if original.intercept else ", with no intercept.")
            )
        if not np.isfinite(coefficients).all():
            raise ValueError(
                f"{name}.coefficients returned NaN or infinity for a mask that keeps "
                f"{np.count_nonzero(kept)} of {len(kept)} rows."
            )
        residuals = (original.y - design @ coefficients) / self.task.response_unit
        return coefficients, residuals * self.problem.basis.root_weights


def _round_weights(weights: Floats | Mask) -> Mask:
    return weights >= THRESHOLDS.outlier_weight
