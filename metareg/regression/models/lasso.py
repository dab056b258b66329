"""The lasso, validated by folds."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.linear_model import LassoCV, lasso_path
lazy from sklearn.model_selection import KFold

from metareg.kernels.least_squares import Refit
from metareg.optimizers import minimize
from metareg.optimizers.structured.auto import build_warm_started_auto
from metareg.problems import SparseLTS
from metareg.regression.models.base import RegressionModel
from metareg.regression.models.held_out import HELD_OUT, iterate_weights
from metareg.regression.models.least_squares import build_unpenalised_model
from metareg.regression.models.path import PathStep, PenaltyPath, describe_criterion
from metareg.regression.task import FitTask
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import check_integer
from metareg.support.shapes import exceeds_rows
from metareg.support.warning_filters import preserve_warning_filters

PATH_RATIO, PATH_STEPS = 100, 12  # A path divides λ by PATH_RATIO in PATH_STEPS steps.
PATH_EFFORT = 0.02  # Of the search at each λ


@dataclass
class LassoModel(RegressionModel):
    """Least squares plus Σ weights × λ Σ|slopes|, on standardised predictors."""

    task: FitTask
    problem: SparseLTS
    _held_out: dict[tuple[bytes, int], Floats] = field(default_factory=dict, init=False)
    is_linear: ClassVar[bool] = False

    @property
    def penalties(self) -> dict[str, float]:
        """The penalty λ."""
        return {"lam": self.problem.lam}

    @property
    def fold_count(self) -> int | None:
        """The folds of `trace_path`, or None if it uses a formula."""
        return min(HELD_OUT.fold_count, self.problem.n)

    @property
    def follows_path(self) -> bool:
        """Whether random starts cost too much, so that a search only descends from the path."""
        return False

    def drop_penalty(self) -> RegressionModel:
        """Build least squares on the same predictors."""
        return build_unpenalised_model(self.task)

    def replace_lam(self, lam: float) -> Self:
        """Return the model at another λ."""
        return replace(self, problem=self.problem.with_lam(lam))

    def enable_warm_start(self) -> Self:
        """Return a model for a series of similar fits."""
        return self

    def solve_weighted(self, weights: Floats | Mask) -> Refit:
        """Fit the lasso to the weighted rows."""
        return self.problem.refit_weighted(1.0 * weights)

    def compute_held_out_residuals(self, weights: Floats, fold_count: int) -> Floats:
        """Refit each fold. The leave-one-out formula ignores selection, which matters on few rows.

        Folds are assigned in the order of y, which balances them whatever the order of the rows.
        """
        if (key := (weights.tobytes(), fold_count)) not in self._held_out:
            folds = self.problem.y.argsort(kind="stable").argsort() % fold_count
            self._held_out[key] = self.problem.compute_held_out_errors(weights, folds)
        return self._held_out[key]

    def build_grid(self, max_lam: float) -> Floats:
        """List the values of λ to try."""
        return max_lam * np.geomspace(1, 1 / PATH_RATIO**2, 2 * PATH_STEPS + 1)

    def trace_path(self, lams: Floats) -> Iterator[PathStep]:
        """Search at each λ from the last two masks, and reweight."""
        masks: list[Mask] = []
        for lam in lams:
            model, starts = self.replace_lam(lam), [*masks[-2:], np.zeros(self.problem.n, bool)]
            search = build_warm_started_auto(np.array(starts), PATH_EFFORT)
            result = minimize(model.problem, search, seed=self.task.seed, workers=self.task.workers)
            masks.append(result.mask)
            weights, residuals = iterate_weights(model, result.mask)
            coefficients = model.problem.basis.coefficients(model.solve_weighted(weights).beta)
            yield PathStep(lam, result.mask, coefficients, residuals)

    def is_path_complete(self, steps: list[PathStep], score: Callable[[Floats], Floats]) -> bool:
        """Tell whether the lowest `score` of the residuals is more than two steps back."""
        if len(steps) <= PATH_STEPS:
            return False
        return int(score(np.array([step.residuals for step in steps])).argmin()) < len(steps) - 2

    def validate_untrimmed_path(self, cv: int | None) -> PenaltyPath:
        """Cross-validate the lasso on all rows, by scikit-learn, whose alpha is half of λ."""
        task, X, y = self.task, self.task.X, self.task.y
        fold_count = self.fold_count if cv is None else check_integer("cv", cv, 2, len(y))
        state = int(np.random.default_rng(task.seed).integers(2**31))
        folds = KFold(fold_count, shuffle=True, random_state=state)
        eps = 1 / PATH_RATIO if exceeds_rows(*X.shape) else 1 / PATH_RATIO**2
        with preserve_warning_filters():
            warnings.simplefilter("ignore", ConvergenceWarning)
            search = LassoCV(
                eps=eps, alphas=50, fit_intercept=task.intercept, cv=folds, random_state=state
            ).fit(X, y, task.weights)
            if (weights := task.weights) is not None:
                root = np.sqrt(weights / weights.mean())
                X, y = ((v - np.average(v, 0, weights) * task.intercept).T * root for v in (X, y))
                X = X.T
            slopes = lasso_path(X, y, alphas=search.alphas_, random_state=state)[1].T
        errors = np.sqrt(search.mse_path_.mean(axis=1))
        lams = 2 * search.alphas_ * (1 if weights is None else weights.mean())
        return PenaltyPath(lams, slopes, errors, describe_criterion(fold_count))

    def collect_steps(
        self, trace: Iterator[PathStep], score: Callable[[Floats], Floats]
    ) -> tuple[Floats, Mask, Floats, Floats]:
        """Take steps until the path is complete. Return their λ, masks, slopes and residuals."""
        steps = []
        for step in trace:
            steps.append(step)
            if self.is_path_complete(steps, score):
                break
        lams, masks, coefficients, residuals = map(np.array, zip(*steps, strict=True))
        return lams, masks, coefficients[:, int(self.task.intercept) :], residuals
