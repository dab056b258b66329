"""Logistic and Poisson regression, by maximum likelihood or, under separation, by Firth's."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from metareg.kernels.glm import MAX_STEPS, DevianceSolver, create_solver, minimise_deviance
from metareg.kernels.glm_distribution import CountNoise
from metareg.kernels.least_squares import Refit, fit_weighted_least_squares
from metareg.problems.trimmed_likelihood import TrimmedLikelihood
from metareg.regression.inference.generalized_fit import GeneralizedFit
from metareg.regression.models.base import RegressionModel
from metareg.regression.task import FitTask
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.errors import InvalidDataError
from metareg.support.families import get_family

#: At a maximum, a further Newton step moves no row. Under separation it moves some by about 1.
MIN_DIVERGENT_STEP, MAX_CONVERGED_STEP = 0.5, 0.01
MAX_ROW_LENGTH = 100  # A longer row is scaled down, or the step's rounding error would move it.
MAX_FIRTH_STEPS, FIRTH_TOLERANCE = 200, 1e-9
MAX_ELIMINATION_WORK = 2e8  # In multiplications per Newton step, over all fits


class Truncation(NamedTuple):
    """The responses and weight factors that keep the score unbiased where rows are excluded."""

    responses: Floats
    factors: Floats


@dataclass
class GeneralizedModel(RegressionModel):
    """A regression with a canonical link, and what classification has found out about its rows.

    Attributes
    ----------
    noise, truncation
        The inliers' distribution, and any correction for the exclusion of unlikely responses.
    start
        Working coefficients near the fit.
    ridge
        The problem's penalty for the raw estimator, and otherwise 0.
    """

    task: FitTask
    problem: TrimmedLikelihood
    noise: CountNoise = CountNoise()  # noqa: RUF009
    truncation: Truncation | None = None
    start: Floats | float = 0.0
    ridge: float = 0.0
    is_linear = False

    @classmethod
    def from_task(cls, task: FitTask, h: int | None = None) -> Self:
        """Build the model with the trimmed likelihood of `h` rows, without redundant predictors."""
        assert task.family is not None
        if not task.can_have_full_rank:
            raise InvalidDataError(
                f"{task.X.shape[1] + task.intercept:,} coefficients are too many for a "
                f"{task.family.title} on {len(task.y):,} rows."
            )
        problem = TrimmedLikelihood(
            task.X, task.y, task.family.name, h, task.trials, task.offset, **task.problem_options
        )
        if redundant := problem.basis.redundant:
            return cls.from_task(task.drop_columns(task.find_redundant_columns() or redundant), h)
        return cls(task, problem)

    @property
    def penalties(self) -> dict[str, float]:
        """The ridge of a raw fit."""
        return {"ridge": self.ridge} if self.ridge else {}

    def drop_penalty(self) -> RegressionModel:
        """Return maximum likelihood on the same predictors."""
        return GeneralizedModel(self.task, self.problem)

    def solve_weighted(self, weights: Floats | Mask) -> Refit:
        """Fit the weighted rows. The residuals are working ones."""
        return self._solve(weights)[1]

    def fit_weighted(self, weights: Floats | Mask, refit: Refit | None = None) -> GeneralizedFit:
        """Fit the rows with these robustness weights, in the user's units."""
        basis, family = self.problem.basis, get_family(self.problem.family)
        solver, refit, separated = self._solve(weights)
        step = super().fit_weighted(solver.weights * solver.variances, refit)
        errors = basis.responses.y - (solver.responses.y - solver.errors)
        pearson = (weights * basis.prior_weights) @ (errors**2 / solver.variances)
        return GeneralizedFit(
            **vars(replace(step, derivatives=step.weights)),
            family=family,
            linear_predictor=basis.responses.offsets + refit.beta @ solver.columns,
            robustness_weights=1.0 * weights,
            dispersion=float(pearson / max(1, int(np.count_nonzero(weights)) - basis.size)),
            separated=separated,
            noise=self.noise,
            is_binary=basis.is_binary,
        )

    def _solve(self, weights: Floats | Mask) -> tuple[DevianceSolver, Refit, Ints]:
        """Return the converged solver, the last least-squares step, and the separated columns."""
        basis = self.problem.basis
        solver = create_solver(basis, self.ridge)
        solver.beta[:], solver.weights[:] = self.start, weights * basis.prior_weights
        if self.truncation is not None:
            solver = solver._replace(responses=basis.responses._replace(y=self.truncation[0]))
            solver.weights[:] *= self.truncation.factors
        minimise_deviance(solver, MAX_STEPS)
        step = self._solve_step(solver)
        if self.ridge:
            return solver, _replace_step(step, solver), np.arange(0)
        if not (diverging := self._find_diverging_rows(solver, step.beta)).any():
            return solver, step._replace(beta=solver.beta + step.beta), np.arange(0)
        separated = self._find_separating_columns(solver, step.beta, diverging)
        solver.weights[:] = weights * basis.prior_weights
        solver = self._apply_firth_correction(solver._replace(responses=basis.responses))
        return solver, _replace_step(self._solve_step(solver), solver), separated

    def _solve_step(self, solver: DevianceSolver) -> Refit:
        """Regress the working residuals on the predictors, accurately."""
        columns = np.vstack([solver.columns, solver.errors / solver.variances])
        weights = solver.weights * solver.variances
        return fit_weighted_least_squares(self.problem.basis, weights, columns)

    def _find_diverging_rows(self, solver: DevianceSolver, step: Floats) -> Mask:
        """Find the rows that `step` moves, if it moves each towards a response at a bound."""
        y, trials, _, _, is_binomial = self.problem.basis.responses
        changes = (step @ solver.columns) * (solver.weights > 0)
        changes /= np.maximum(1, np.abs(solver.columns).max(axis=0) / MAX_ROW_LENGTH)
        moved = np.abs(changes) > MAX_CONVERGED_STEP
        if np.abs(changes).max() < MIN_DIVERGENT_STEP:
            return np.zeros_like(moved)
        at_bound = np.where(changes > 0, is_binomial & (y == trials), y == 0)
        return moved & at_bound[moved].all()

    def _find_separating_columns(
        self, solver: DevianceSolver, step: Floats, diverging: Mask
    ) -> Ints:
        """Find the columns that `step` changes, less those without which as many rows diverge."""
        task, basis, first = self.task, self.problem.basis, int(self.task.intercept)
        direction = basis.map_to_design(step)
        sizes = np.abs(direction[first:]) * basis.scale
        involved = np.flatnonzero(sizes > 1e-4 * np.abs(step).max())
        if 1 < len(involved) <= MAX_ELIMINATION_WORK / (basis.n * basis.size**2):
            for j in involved[sizes[involved].argsort(kind="stable")]:
                if not len(others := involved[involved != j]) + first:
                    break
                reduced = self.from_task(task.drop_columns(np.setdiff1d(range(len(sizes)), others)))
                trial = create_solver(reduced.problem.basis, 0)
                trial.weights[:] = solver.weights
                minimise_deviance(trial, MAX_STEPS)
                trial_step = reduced._solve_step(trial).beta
                if reduced._find_diverging_rows(trial, trial_step).sum() >= diverging.sum():
                    involved, direction = others, reduced.problem.basis.map_to_design(trial_step)
        has_intercept = bool(first and abs(direction[0]) > MAX_CONVERGED_STEP)
        return np.append(np.arange(-has_intercept, 0), task.columns[involved])

    def _apply_firth_correction(self, solver: DevianceSolver) -> DevianceSolver:
        """Maximise the likelihood times Jeffreys' prior, which adds half a hat value to a count."""
        responses = solver.responses
        solver.beta[:] = 0
        minimise_deviance(solver._replace(ridge=self.problem.ridge), MAX_STEPS)
        for _ in range(MAX_FIRTH_STEPS):
            extra = solver.variances * self._solve_step(solver).leverage * (solver.weights > 0)
            adjusted = responses._replace(
                y=responses.y + extra / 2, trials=responses.trials + extra
            )
            previous = solver.beta.copy()
            minimise_deviance(solver._replace(responses=adjusted), 1)
            minimise_deviance(solver, 0)
            if np.abs(solver.beta - previous).max() < FIRTH_TOLERANCE:
                break
        return solver


def _replace_step(step: Refit, solver: DevianceSolver) -> Refit:
    """Give `step` the coefficients and residuals of a penalised fit, from which it would move."""
    return step._replace(beta=solver.beta, residuals=solver.errors / solver.variances)
