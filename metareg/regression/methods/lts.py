"""Reweighted least trimmed squares, and its variants that penalise collinearity."""

from functools import partial
from typing import Any

import numpy as np

from metareg.problems import ALTSCM, LTS, MLTSCM
from metareg.regression.classification.reweighting import reweight_rows
from metareg.regression.estimate import Estimate
from metareg.regression.methods.registry import register_method
from metareg.regression.models.base import RegressionModel
from metareg.regression.models.factory import build_least_squares_model, build_ridge_model
from metareg.regression.selection.alternation import select_predictors
from metareg.regression.task import FitTask


@register_method("lts", "Least trimmed squares, reweighted", absorbs=True)
def fit_lts(task: FitTask, h: int | None = None, ridge: Any = 0, select: bool = False) -> Estimate:
    """Minimise the sum of the h smallest squared residuals (Rousseeuw 1984), then reweight."""
    return search_lts(task, h, ridge, "auto", select)


def search_lts(
    task: FitTask, h: int | None, ridge: Any, optimizer: Any, select: bool = False
) -> Estimate:
    """Do the work of `fit_lts`, with `optimizer` unless the user names one."""
    if not isinstance(select, bool | np.bool):
        raise ValueError(f"select must be True or False, not {select!r}.")
    if select:
        return select_predictors(task, partial(search_lts, h=h, ridge=ridge, optimizer=optimizer))
    model: RegressionModel
    if ridge:
        task = task.standardise()
        ridge = _resolve_ridge(task, ridge)
        problem = LTS(task.X, task.y, h, ridge, **task.problem_options)
        model = build_ridge_model(task, problem, ridge)
    else:
        model = build_least_squares_model(task, h)
    raw = task.run_search(model.problem, optimizer)
    return Estimate("lts", *reweight_rows(model, raw.mask), {"h": model.problem.h}, raw)


@register_method("altscm", "ALTSCM, reweighted")
def fit_altscm(
    task: FitTask, h: int | None = None, mu: float | None = None, ridge: Any = None, norm: float = 2
) -> Estimate:
    """Minimise RSS + μ Ψ(G) over h rows (Roozbeh et al. 2022), then reweight."""
    if ridge is None:  # Where any h rows fit exactly, only a ridge distinguishes the subsets.
        n, p = task.X.shape
        ridge = "auto" if p + 1 >= (h if isinstance(h, int) else 0.75 * n) else 0
    return _search_conditioned("altscm", ALTSCM, task, ridge, h=h, mu=mu, norm=norm)


@register_method("mltscm", "MLTSCM, reweighted")
def fit_mltscm(
    task: FitTask, h: int | None = None, mu: float | None = None, ridge: Any = 0
) -> Estimate:
    """Minimise RSS + μ λmax(G) / λmin(G) over h rows (Roozbeh et al. 2022), then reweight."""
    return _search_conditioned("mltscm", MLTSCM, task, ridge, h=h, mu=mu)


def _resolve_ridge(task: FitTask, ridge: Any) -> Any:
    """Replace ``"auto"`` by 0 if no predictor is left to shrink."""
    return 0 if ridge == "auto" and not len(task.columns) else ridge


def _search_conditioned(
    name: str, problem_class: Any, task: FitTask, ridge: Any, **options: Any
) -> Estimate:
    task = task.standardise()  # The penalty depends on the units.
    ridge = _resolve_ridge(task, ridge)
    problem = problem_class(task.X, task.y, ridge=ridge, **options, **task.problem_options)
    raw, model = task.run_search(problem), build_ridge_model(task, problem.relaxation, ridge)
    return Estimate(name, *reweight_rows(model, raw.mask), {"h": problem.h, "mu": problem.mu}, raw)
