"""Robust weights from held-out residuals, for a penalised fit that nearly interpolates its rows."""

from typing import NamedTuple

import numpy as np

from metareg.problems.trimmed import TrimmedProblem
from metareg.regression.models.base import RegressionModel
from metareg.regression.response import compute_min_scale, find_point_masses, find_resolution
from metareg.support.arrays import Floats, Mask
from metareg.support.units import NORMAL_MAD


class HeldOutParameters(NamedTuple):
    """How held-out residuals become weights. Limits are in robust scales of those residuals."""

    #: The folds for weights; for classification, where a row must not depend on its fold; and for
    #: intervals, where smaller training sets offset the selection of λ and of the weights.
    fold_count: int = 10
    classification_fold_count: int = 50
    interval_fold_count: int = 5
    #: Of reweighting. A third round predicted worse on the data of benchmarks/wide.py.
    round_count: int = 2
    #: Beyond this, a weight falls with the residual's fourth power.
    full_weight_limit: float = 2.5
    #: That limit and the rounds of the search for masked outliers. A lower one swamps inliers.
    strict_limit: float = 2.0
    strict_round_count: int = 8
    #: The largest fraction of rows between `full_weight_limit` and `gross_limit` that is no sign of
    #: masking. Normal residuals have 1.2% there.
    max_borderline_fraction: float = 0.03
    #: Beyond this, a residual is gross and its size is capped.
    gross_limit: float = 4.0
    #: Within this, a row is readmitted to the fit before it is classified.
    readmission_limit: float = 7.0
    #: In standard deviations of a predictor: beyond this, its value is extreme.
    extreme_predictor_limit: float = 6.0


HELD_OUT = HeldOutParameters()


def iterate_weights(model: RegressionModel, trimmed: Mask) -> tuple[Floats, Floats]:
    """Alternate the rows' weights and their held-out residuals, and return the last of both.

    A fit can hide extreme cells by dropping their predictor, so one without their rows is tried.
    """
    problem, weights, fold_count = model.problem, 1.0 - trimmed, HELD_OUT.fold_count
    residuals = model.compute_held_out_residuals(weights, fold_count)
    for round_index in range(HELD_OUT.round_count if problem.h < problem.n else 0):
        options = [compute_weights(problem, residuals)]
        if round_index == 0 and (extreme := find_extreme_predictor_rows(problem)).any():
            options.append(options[0] * ~extreme)
        trials = np.array([model.compute_held_out_residuals(each, fold_count) for each in options])
        best = compute_capped_errors(problem, trials).argmin() if len(options) > 1 else 0
        weights, residuals = options[best], trials[best]
    return weights, residuals


def compute_weights(problem: TrimmedProblem, residuals: Floats, strict: bool = False) -> Floats:
    """Give full weight to the rows whose residuals are within the limit, and less to the others."""
    limit = HELD_OUT.strict_limit if strict else HELD_OUT.full_weight_limit
    return np.maximum(1, compute_sizes(problem, residuals) / limit) ** -4


def compute_sizes(problem: TrimmedProblem, residuals: Floats) -> Floats:
    """Divide the absolute residuals by their robust scale."""
    return np.abs(residuals) / _estimate_scales(problem, residuals[None])


def find_extreme_predictor_rows(problem: TrimmedProblem) -> Mask:
    """Mark the rows, at most n - h, with the most extreme values of the standardised predictors."""
    extremes = np.maximum(problem.X.max(axis=1, initial=0), -problem.X.min(axis=1, initial=0))
    return extremes > max(HELD_OUT.extreme_predictor_limit, np.sort(extremes)[problem.h - 1])


def compute_capped_errors(problem: TrimmedProblem, residuals: Floats) -> Floats:
    """Average each fit's absolute residuals under one cap, so that an outlier costs all alike."""
    cap = HELD_OUT.gross_limit * _estimate_scales(problem, residuals).min()
    return np.minimum(np.abs(residuals), cap).mean(axis=1)


def _estimate_scales(problem: TrimmedProblem, residuals: Floats) -> Floats:
    """Estimate each fit's standard error of prediction, from the median residual that is not gross.

    Ties in y must not shrink it, so point masses are left out and the resolution sets a minimum.
    """
    y, limit = problem.y, HELD_OUT.gross_limit
    min_scale = compute_min_scale(find_resolution(y), problem.basis.exact_square)
    sizes = np.abs(residuals[:, ~np.isin(y, find_point_masses(y))]) / NORMAL_MAD
    medians = [np.median(each[each <= limit * np.median(each) / NORMAL_MAD]) for each in sizes]
    return np.maximum(medians, min_scale)
