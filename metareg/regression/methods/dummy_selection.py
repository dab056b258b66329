"""Outlier detection by an information criterion: `aic`, `bic` and `icomp`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from metareg.problems import CRITERIA, JointSelection, OutlierDetection
from metareg.regression.classification.deletion import fit_fixed_subset
from metareg.regression.estimate import Estimate
from metareg.regression.inference.post_selection import Evidence, TermSelection
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.methods.registry import register_method
from metareg.regression.models.factory import build_least_squares_model
from metareg.regression.task import FitTask
from metareg.support.arrays import Ints, Mask
from metareg.support.errors import format_option

MAX_SELECTED = 500  # Each trial of a predictor is a whole fit, so more could take hours.


def fit_by_criterion(
    criterion: str,
    task: FitTask,
    kappa: float = 3,
    max_outliers: int | None = None,
    select: bool = False,
    max_predictors: int | None = None,
) -> Estimate:
    """Fit least squares without the rows that the criterion gives a dummy (Alma 2013)."""
    if max_predictors is not None and not select:
        raise ValueError(f"max_predictors={max_predictors} needs {format_option('select', True)}.")
    task = task.standardise()
    arguments = task.X, task.y, criterion, kappa, max_outliers
    problem: JointSelection | OutlierDetection
    if select:
        problem = JointSelection(*arguments, max_predictors, **task.problem_options)
        if task.evals is None and task.seconds is None and problem.max_predictors > MAX_SELECTED:
            raise ValueError(
                f"{format_option('select', True)} chooses at most {MAX_SELECTED} predictors, not "
                f"{problem.max_predictors}. Lower max_predictors, set a budget with "
                f"{format_option('seconds')}, or use {format_option('method', 'sparse-lts')}."
            )
    else:
        problem = OutlierDetection(*arguments, **task.problem_options)
    raw, n = task.run_search(problem), problem.n
    dropped = np.flatnonzero(~raw.mask[n:])
    model = build_least_squares_model(task.drop_columns(dropped), n)
    solution, classification = fit_fixed_subset(model, raw.mask[:n])
    settings = {"kappa": kappa, "max_outliers": problem.max_outliers}
    unselected = task.columns[dropped]
    estimate = Estimate(criterion, solution, classification, settings, raw, unselected=unselected)
    if not isinstance(problem, JointSelection) or not task.reweight:
        return estimate
    kept = ~classification.outliers
    if np.count_nonzero(kept) <= len(task.columns) + task.intercept:
        # Without a fit of all predictors, no standard error can allow for their selection.
        return replace(estimate, solution=replace(solution, root=None))
    full = build_least_squares_model(task, n).fit_weighted(kept)
    terms = list(_weigh_predictors(criterion, problem, raw.mask, task, solution))
    return replace(estimate, selection=TermSelection(full, terms))


def _weigh_predictors(
    criterion: str, problem: JointSelection, mask: Mask, task: FitTask, solution: WeightedFit
) -> Iterator[tuple[Ints, Evidence]]:
    """Yield each fitted predictor's evidence, whose margin is the criterion's rise without it."""
    assert solution.root is not None
    n, score, first = problem.n, problem.score(mask), int(task.intercept)
    df = max(1, int(np.count_nonzero(solution.weights)) - len(solution.coefficients))
    rss = max(float(solution.weights @ solution.residuals**2), 1e-300)
    with np.errstate(over="ignore"):
        ratios = (solution.coefficients / np.linalg.norm(solution.root, axis=1)) ** 2 / rss
    for column, ratio in zip(solution.columns, ratios[first:], strict=True):
        reduced = mask.copy()
        reduced[n + np.searchsorted(task.columns, column)] = False
        rise = (problem.score(reduced) - score) / (1 if criterion == "bic" else n)  # For each row
        statistic = df * math.log1p(ratio)
        yield np.array([column]), Evidence(statistic, statistic - df * rise)


for _name in CRITERIA:
    _title = f"Dummy selection by {_name.upper()}'"
    register_method(_name, _title)(partial(fit_by_criterion, _name))
