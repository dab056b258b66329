"""The points of a `ParetoLTS` front that the single-objective problems select."""

import numpy as np
import pandas as pd

from metareg.problems import CRITERIA, OutlierDetection, ParetoLTS, SubsetProblem
from metareg.support.arrays import Floats, Mask

#: The problem that adds μ times each of these objectives to the RSS
PENALISED_PROBLEMS = {"psi": "ALTSCM", "condition_number": "MLTSCM"}


def build_selection_table(problem: SubsetProblem, masks: Mask, values: Floats) -> pd.DataFrame:
    """Build the columns of `Front.table` that follow the objectives, if `problem` has any."""
    table = pd.DataFrame(index=pd.RangeIndex(len(masks)))
    columns = dict(zip(problem.objectives, values.T, strict=True))
    for column, penalty in list_mu_columns(problem).items():
        table[column] = compute_smallest_mu(columns["rss"], columns[penalty])
    if list_criteria(problem):
        table[list(CRITERIA)] = scores = _compute_criteria(problem, masks)
        is_best = np.isfinite(scores) & (scores == scores.min(axis=0, initial=np.inf))
        is_best &= is_best.cumsum(axis=0) == 1
        table["selected_by"] = [", ".join(np.array(CRITERIA)[row]) for row in is_best]
    return table


def has_built_in_objectives(problem: SubsetProblem) -> bool:
    """Tell whether the objectives are those of `ParetoLTS`. Overriding them clears `compiled`."""
    return isinstance(problem, ParetoLTS) and problem.compiled


def list_mu_columns(problem: SubsetProblem) -> dict[str, str]:
    """Map each column of μ to its penalty.

    With a count among the objectives there is none: a mask with another count can dominate the
    optimum of ALTSCM or MLTSCM.
    """
    names = problem.objectives
    if not has_built_in_objectives(problem) or set(names) - PENALISED_PROBLEMS.keys() != {"rss"}:
        return {}
    penalties = [name for name in names if name != "rss"]
    if len(penalties) == 1:
        return {"mu": penalties[0]}
    return {f"mu_{PENALISED_PROBLEMS[name].lower()}": name for name in penalties}


def list_criteria(problem: SubsetProblem) -> tuple[str, ...]:
    """List the information criteria, if the objectives include the unpenalised RSS and a count."""
    names = set(problem.objectives)
    has_count = names & {"outlier_count", "predictor_count"}
    applies = has_built_in_objectives(problem) and "rss" in names and has_count
    return tuple(CRITERIA) if applies and not problem.settings()["ridge"] else ()


def compute_smallest_mu(rss: Floats, penalties: Floats) -> Floats:
    """Compute the smallest μ at which each point minimises ``rss + μ * penalties``, or NaN.

    Those points are the vertices of the lower convex hull, and μ is the slope of an edge.
    """
    mu, slope = np.full(len(rss), np.nan), 0.0
    candidates = np.lexsort([penalties, rss])
    candidates = candidates[np.isfinite(rss + penalties)[candidates]]
    slopes = np.zeros(len(candidates))
    while len(candidates):
        vertex, slope = candidates[slopes.argmin()], max(slope, slopes.min())
        mu[vertex] = slope
        candidates = candidates[penalties[candidates] < penalties[vertex]]
        slopes = (rss[candidates] - rss[vertex]) / (penalties[vertex] - penalties[candidates])
    return mu


def _compute_criteria(problem: SubsetProblem, masks: Mask) -> Floats:
    """Score each mask by each criterion, on the predictors that it selects."""
    scores, n = np.full((len(masks), len(CRITERIA)), np.inf), problem.n
    for selection in np.unique(masks[:, n:], axis=0):
        X = problem.X[:, selection] if len(selection) else problem.X
        if X.shape[1] + problem.fit_intercept >= n:
            continue
        indices = np.flatnonzero((masks[:, n:] == selection).all(axis=1))
        for column, name in enumerate(CRITERIA):
            criterion = OutlierDetection(
                X, problem.y, name, fit_intercept=problem.fit_intercept, weights=problem.weights
            )
            scores[indices, column] = [criterion.score(mask) for mask in masks[indices, :n]]
    return np.where(np.isnan(scores), np.inf, scores)
