"""Robust selection: classify the rows under the selected terms, and select on those inliers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from metareg.regression.estimate import Estimate
from metareg.regression.inference.post_selection import Evidence, TermSelection
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.models.factory import build_least_squares_model
from metareg.regression.selection.criterion import compute_chow_p_value, select_terms
from metareg.regression.selection.leverage import (
    compute_contamination_limit,
    compute_distances,
    find_extreme_rows,
)
from metareg.regression.selection.terms import Terms, find_terms
from metareg.regression.task import FitTask
from metareg.support.arrays import Mask
from metareg.support.errors import InvalidDataError, format_option

MAX_ROUNDS = 6
CHOW_LEVEL = 0.05


def select_predictors(task: FitTask, fit_task: Callable[[FitTask], Estimate]) -> Estimate:
    """Alternate `fit_task` and BIC, from the full model until the inliers recur."""
    estimate = fit_task(replace(task, reweight=True))
    task = task.drop_columns(np.flatnonzero(~np.isin(task.columns, estimate.solution.columns)))
    if not len(task.columns):
        return estimate if task.reweight else fit_task(task)
    _check_row_count(task, int(np.count_nonzero(estimate.solution.weights)))
    terms, trims = find_terms(task), estimate.settings["h"] < len(task.y)
    selected = np.ones(len(terms.requires), dtype=bool)
    estimates = {selected.tobytes(): estimate}

    distances = compute_distances(task, terms, np.full(len(selected), trims))
    inliers, visited = ~estimate.classification.outliers, list[bytes]()
    while inliers.tobytes() not in visited[1:] and len(visited) < MAX_ROUNDS:
        extreme = find_extreme_rows(task, distances, inliers)
        rows = inliers & ~(extreme & (distances > compute_contamination_limit(distances, inliers)))
        if visited:
            selected, evidence = _select_on_inliers(task, terms, rows, extreme & rows)
        else:
            selected = _select_start(task, terms, rows, extreme & rows)
        visited.append(inliers.tobytes())
        if (key := selected.tobytes()) not in estimates:
            reduced = replace(_keep_terms(task, terms, selected), reweight=True)
            estimates[key] = _fit_reduced(reduced, fit_task, estimate)
        estimate = estimates[key]
        inliers = ~estimate.classification.outliers

    deselected = ~selected[terms.owners]
    if not task.reweight:
        raw = _fit_reduced(_keep_terms(task, terms, selected), fit_task, estimate)
        return replace(raw, unselected=task.columns[deselected])
    # A row with an error in a deselected predictor is an inlier, but not of the full model.
    rows = ~find_extreme_rows(task, compute_distances(task, terms, ~selected & trims), inliers)
    full = _fit_full_model(task, estimate.solution, rows)
    tested = [(task.columns[terms.owners == term], each) for term, each in evidence.items()]
    return replace(
        estimate, unselected=task.columns[deselected], selection=TermSelection(full, tested)
    )


def _check_row_count(task: FitTask, inlier_count: int) -> None:
    if inlier_count < len(task.columns) + task.intercept + 2:
        raise InvalidDataError(
            f"Too few rows: {format_option('select', True)} starts from least squares on all "
            f"{len(task.columns):,} predictors, and there are {inlier_count:,} inliers. Use "
            f"{format_option('method', 'sparse-lts')}, which selects by a lasso penalty."
        )


def _keep_terms(task: FitTask, terms: Terms, selected: Mask) -> FitTask:
    return task.drop_columns(np.flatnonzero(~selected[terms.owners]))


def _select_start(task: FitTask, terms: Terms, inliers: Mask, extreme: Mask) -> Mask:
    """Select without the `extreme` inliers, and let them add one term that the others permit.

    The full model can mask shifted rows, by small slopes on many useless predictors.
    """
    central, _ = select_terms(task, terms, inliers & ~extreme)
    evidence = select_terms(task, terms, inliers)[1] if extreme.any() else {}
    if not (margins := {term: each.margin for term, each in evidence.items() if not central[term]}):
        return central
    extended = central | terms.requires[max(margins, key=margins.__getitem__)]
    p_value = compute_chow_p_value(_keep_terms(task, terms, extended), inliers, extreme)
    return extended if p_value > CHOW_LEVEL else central


def _select_on_inliers(
    task: FitTask, terms: Terms, inliers: Mask, extreme: Mask
) -> tuple[Mask, dict[int, Evidence]]:
    """Select on all `inliers`, unless the extreme ones contradict the others.

    Errors in a predictor fit a slope of 0, so they can pass as inliers and make it look useless.
    """
    pooled = select_terms(task, terms, inliers)
    if not extreme.any():
        return pooled
    central = select_terms(task, terms, inliers & ~extreme)
    union = _keep_terms(task, terms, pooled[0] | central[0])
    return pooled if compute_chow_p_value(union, inliers, extreme) > CHOW_LEVEL else central


def _fit_reduced(
    task: FitTask, fit_task: Callable[[FitTask], Estimate], previous: Estimate
) -> Estimate:
    """Fit the task. With no coefficient there is nothing to search, so keep the classification."""
    if len(task.columns) or task.intercept or task.absorbed.factors:
        return fit_task(task)
    solution = replace(
        previous.solution,
        columns=task.columns,
        coefficients=np.empty(0),
        residuals=task.y,
        hat_values=np.zeros(len(task.y)),
        root=np.empty((0, 0)),
    )
    return replace(previous, solution=solution)


def _fit_full_model(task: FitTask, reduced: WeightedFit, rows: Mask) -> WeightedFit:
    """Fit all predictors to `rows` by least squares, with the weights of the `reduced` fit."""
    weights = reduced.weights / (1.0 if task.weights is None else task.weights)
    full = build_least_squares_model(task).fit_weighted(weights * rows)
    derivatives = None if reduced.derivatives is None else reduced.derivatives * rows
    return replace(full, derivatives=derivatives)
