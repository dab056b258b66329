"""The MM estimate, with the defaults of R's lmrob."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from metareg.kernels.bisquare import M_CUTOFF, S_CUTOFF, compute_s_estimate, run_m_step
from metareg.kernels.dispatch import select_implementation
from metareg.kernels.least_squares import InterpretedSolver, create_solver
from metareg.optimizers.structured.short_searches import build_candidate_search
from metareg.regression.classification.parameters import THRESHOLDS
from metareg.regression.classification.result import Classification
from metareg.regression.classification.reweighting import SEARCH_EFFORT
from metareg.regression.columns import find_factors
from metareg.regression.estimate import Estimate
from metareg.regression.inference.weighted_fit import RobustScale
from metareg.regression.methods.registry import register_method
from metareg.regression.models.base import RegressionModel
from metareg.regression.models.factory import build_least_squares_model
from metareg.regression.task import FitTask
from metareg.support.arrays import Floats, Mask
from metareg.support.errors import InvalidDataError
from metareg.support.groups import subtract_group_modes

SUSPECT_SCALES = 3  # A row this far from the fit has about a third of its weight left.


@register_method("mm", "MM estimate", absorbs=True, has_raw_estimator=False)
def fit_mm(task: FitTask) -> Estimate:
    """Find a bisquare S-estimate, then take a 95% efficient M-step at its scale (Yohai 1987)."""
    n, p = task.X.shape
    if n <= p + task.intercept:
        raise InvalidDataError(
            f"Too few rows: an MM estimate of {p + task.intercept} coefficients needs more rows "
            f"than that, and there are {n}. The default method takes wide data."
        )
    model = build_least_squares_model(task)
    masks: list[Mask] = []
    raw, basis = (
        task.run_search(model.problem, build_candidate_search(masks, SEARCH_EFFORT)),
        model.problem.basis,
    )
    starts = np.array([raw.mask, *masks[1:], np.zeros(n, dtype=bool)])
    weights, scale = _compute_weights_and_scale(model, starts)

    refit = model.solve_weighted(weights)
    outliers, kept = weights < THRESHOLDS.outlier_weight, refit.residuals[weights > 0]
    # The derivative of u (1 − u²)² is (1 − u²)(1 − 5u²), and the weight's root is 1 − u².
    derivatives = (5 * weights - 4 * np.sqrt(weights)) * basis.root_weights**2
    solution = replace(model.fit_weighted(weights, refit), derivatives=derivatives, scale=scale)
    t = refit.residuals / (scale.value if scale else math.sqrt(kept @ kept / len(kept)) or 1.0)
    suspects = ~outliers & (weights < (1 - (SUSPECT_SCALES / M_CUTOFF) ** 2) ** 2)
    classification = Classification(outliers, suspects, t, n - basis.rank, model.is_exact_fit(kept))
    return Estimate("mm", solution, classification, raw=raw)


def _compute_weights_and_scale(
    model: RegressionModel, starts: Mask
) -> tuple[Floats, RobustScale | None]:
    """Compute the robustness weights, and the S-scale unless it is 0."""
    task, basis = model.task, model.problem.basis
    verified = np.zeros(basis.n, dtype=bool) if task.verified is None else task.verified
    work = select_implementation(basis, partial(create_solver, size=basis.size), InterpretedSolver)(
        basis
    )
    estimate_scale = partial(select_implementation(basis, compute_s_estimate), work, basis.columns)
    beta, scratch = np.empty(basis.rank), np.empty(basis.n)
    scale = estimate_scale(starts, beta, scratch)
    if scale and len(start := _recentre_levels(model, work.residuals / (S_CUTOFF * scale))):
        scale = estimate_scale(np.vstack([starts, start]), beta, scratch)
    if not scale:  # Most rows lie on a plane, and any other is infinitely many scales away.
        return 1.0 * (verified | (np.abs(work.residuals) <= math.sqrt(work.exact_rss))), None
    # A weight's root is 1 − u², so ρ(u) is 1 − root³, and u ρ'(u) is 6 (1 − root) root².
    roots = np.sqrt(work.weights)
    cubes = roots * work.weights
    influence = (cubes.sum() / basis.n - cubes) / (6 * (1 - roots) @ work.weights)
    select_implementation(basis, run_m_step)(work, basis.columns, scale, verified, beta, scratch)
    return work.weights, RobustScale(scale, influence)


def _recentre_levels(model: RegressionModel, u: Floats) -> Mask:
    """Build a new start, if some levels of a factor fit better around rows that have no weight.

    Random starts seldom fit all levels at once. `u` holds the residuals over the S cutoff.
    """
    centred = u
    for factor in [*find_factors(model.task.X), *model.task.absorbed.factors]:
        centred = subtract_group_modes(centred, factor.codes, model.problem.basis.root_weights)
    return np.empty((0, len(u)), dtype=bool) if (centred == u).all() else np.abs(centred[None]) > 1
