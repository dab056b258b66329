"""The only place where a task's model is selected."""

from typing import Any

import numpy as np

from metareg.problems import LTS, SparseLTS, SubsetProblem
from metareg.regression.models.base import RegressionModel, is_large
from metareg.regression.models.fixed_effects import FixedEffectsModel
from metareg.regression.models.large_lasso import LargeLassoModel
from metareg.regression.models.lasso import LassoModel
from metareg.regression.models.least_squares import LeastSquaresModel
from metareg.regression.models.problem import ProblemModel
from metareg.regression.models.ridge import RidgeModel
from metareg.regression.task import FitTask
from metareg.support.arrays import Mask


def build_least_squares_model(task: FitTask, h: int | None = None) -> LeastSquaresModel:
    """Build least squares, within the levels of any absorbed factor."""
    return (FixedEffectsModel if task.absorbed.factors else LeastSquaresModel).from_task(task, h)


def build_ridge_model(task: FitTask, problem: LTS, ridge: Any) -> RegressionModel:
    """Build the model of `problem`, which the option `ridge` gave its penalty, if any."""
    if problem.ridge:
        return RidgeModel(task, problem, automatic=ridge == "auto")
    return LeastSquaresModel(task, problem)


def build_lasso_model(task: FitTask, h: int | None, lam: float | None) -> LassoModel:
    """Build the lasso on `h` rows."""
    problem = SparseLTS(task.X, task.y, h, lam, **task.problem_options)
    return (LargeLassoModel if is_large(problem) else LassoModel)(task, problem)


def build_problem_model(task: FitTask, problem: SubsetProblem, mask: Mask) -> ProblemModel:
    """Build the model of a user's `problem` on the task's data, after a search found `mask`."""
    unselected = np.flatnonzero(~mask[problem.n :])
    standard = task.drop_columns(unselected).standardise()
    n, p = standard.X.shape
    h = min(n, max(problem.h, 2 if standard.is_wide else p + task.intercept + 1))
    ridge: Any = "auto" if standard.is_wide and p else 0
    reference = LTS(standard.X, standard.y, h, ridge, **task.problem_options)
    return ProblemModel(standard, reference, task, problem, mask[n:])
