"""The interface of a regression model, with defaults that suit penalised least squares."""

from typing import ClassVar, Protocol

import numpy as np

from metareg.kernels.factorisation import compute_inverse_root
from metareg.kernels.lasso import estimate_solve_cost
from metareg.kernels.least_squares import (
    Refit,
    compute_deletion_residuals,
    fit_weighted_least_squares,
)
from metareg.problems.trimmed import TrimmedProblem
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.task import FitTask
from metareg.support.arrays import Floats, Mask
from metareg.support.shapes import exceeds_rows

#: From these sizes on, the leave-one-out formula is accurate, and folds would take seconds.
LARGE_ROWS, LARGE_COLUMNS, LARGE_COST = 200, 20, 8e6


class RegressionModel(Protocol):
    """A way to fit the weighted rows of a task. A subclass defines at least the two methods first.

    Attributes
    ----------
    problem
        The model's objective over h rows. Its `basis` holds the working coordinates.
    is_linear
        Whether the fitted values are linear in y, so that leverages give exact deletion residuals.
    """

    task: FitTask
    problem: TrimmedProblem
    is_linear: ClassVar[bool] = True

    @property
    def penalties(self) -> dict[str, float]:
        """The value of each penalty, by its option's name."""

    def drop_penalty(self) -> RegressionModel:
        """Build least squares on the same predictors, in the user's units."""

    @property
    def is_penalised(self) -> bool:
        """Whether the fit differs from least squares."""
        return bool(self.penalties)

    def solve_weighted(self, weights: Floats | Mask) -> Refit:
        """Fit the weighted rows, in working coordinates."""
        return fit_weighted_least_squares(self.problem.basis, weights)

    def tune_penalty(self, inliers: Mask) -> RegressionModel:
        """Return the model with any automatic penalty selected again, on the `inliers`."""
        return self

    def compute_held_out_residuals(self, weights: Floats, fold_count: int) -> Floats:
        """Compute each row's residual from a fit without it, by folds if no formula is accurate."""
        refit = self.solve_weighted(weights)
        return compute_deletion_residuals(refit.residuals, weights * refit.leverage)

    def fit_weighted(self, weights: Floats | Mask, refit: Refit | None = None) -> WeightedFit:
        """Fit the weighted rows, in the user's units. `refit` may give their `solve_weighted`."""
        task, basis = self.task, self.problem.basis
        beta, residuals, leverage, factor = refit or self.solve_weighted(weights)
        coefficients, root = basis.coefficients(beta), None
        if factor is not None and not exceeds_rows(*task.X.shape):
            root = basis.map_to_design(compute_inverse_root(factor))
        if (units := task.units) is not None:
            coefficients, residuals = (
                units.unscale_coefficients(coefficients),
                residuals * units.scale[-1],
            )
            root = None if root is None else units.unscale_directions(root) / units.scale[-1]
        return WeightedFit(
            columns=task.columns,
            coefficients=coefficients,
            weights=weights * basis.root_weights**2,
            residuals=residuals / basis.root_weights,
            hat_values=weights * leverage,
            root=root,
            penalties=self.penalties,
        )

    def is_exact_fit(self, inlier_residuals: Floats) -> bool:
        """Tell whether these working residuals are rounding error, on two or more spare rows."""
        basis, rss = self.problem.basis, np.vecdot(inlier_residuals, inlier_residuals)
        return bool(len(inlier_residuals) > basis.rank + 1 and rss <= basis.n * basis.exact_square)


def is_large(problem: TrimmedProblem) -> bool:
    """Tell whether folds and repeated searches would cost much, and add little, at this size."""
    n, p = problem.n, problem.p
    return n >= LARGE_ROWS and p >= LARGE_COLUMNS and estimate_solve_cost(n, p) >= LARGE_COST
