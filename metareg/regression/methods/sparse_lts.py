"""Reweighted sparse LTS."""

from typing import Any

import numpy as np

from metareg.kernels.spread import SCALE_SAMPLE_SIZE, estimate_robust_units
from metareg.optimizers import registry
from metareg.optimizers.registry import Optimizer
from metareg.optimizers.run import Run
from metareg.optimizers.structured.auto import build_warm_started_auto
from metareg.optimizers.structured.trimmed_search import TrimmedSearch
from metareg.regression.classification.reweighting import SEARCH_EFFORT, reweight_rows
from metareg.regression.estimate import Estimate
from metareg.regression.methods.registry import register_method
from metareg.regression.models.factory import build_lasso_model
from metareg.regression.models.lam_selection import is_automatic, select_lam, trace_start_mask
from metareg.regression.models.lasso import LassoModel
from metareg.regression.task import FitTask
from metareg.support.arrays import Floats, Mask
from metareg.support.shapes import iter_row_blocks
from metareg.support.units import Units

TRIM_LIMIT = 5  # In upper quartiles of the distance from the median: 5.8 normal standard deviations


@register_method("sparse-lts", "Sparse least trimmed squares, reweighted")
def fit_sparse_lts(
    task: FitTask, h: int | None = None, lam: Any = "auto", cv: int | None = None
) -> Estimate:
    """Minimise RSS + h λ Σ|slopes| over h rows (Alfons, Croux and Gelper 2013), then reweight."""
    task = task.standardise(_compute_trimmed_units)
    model = build_lasso_model(task, h, None if is_automatic(lam) else lam)
    path = mask = None
    if is_automatic(lam):
        model, path, mask = select_lam(model, 5 if lam == "cv" and cv is None else cv)
    if model.follows_path:
        mask = trace_start_mask(model) if mask is None else mask
        if h is None and (kept_count := int(np.sum(~mask))) > model.problem.h:
            model = build_lasso_model(task, kept_count, model.problem.lam)  # For the many slopes
    problem, model = model.problem, model.enable_warm_start()
    if task.optimizer is None:
        raw = task.run_search(model.problem, _build_optimizer(model, mask))
    else:
        raw = task.run_search(problem)
    return Estimate("sparse-lts", *reweight_rows(model, raw.mask), {"h": problem.h}, raw, path)


def _build_optimizer(model: LassoModel, mask: Mask | None) -> Optimizer:
    """Build the search at the final λ, from the path's `mask` if there was a path."""
    problem = model.problem
    if mask is None:
        return registry.get("auto")
    if not model.follows_path:
        return build_warm_started_auto(mask[None], SEARCH_EFFORT * problem.effort_multiplier)
    if np.sum(~mask) > problem.h:  # The path kept more rows than the given h.
        sizes = np.abs(problem.refit(mask).residuals)
        mask = sizes.argsort(kind="stable").argsort() >= problem.h
    problem.score(mask)  # The search, its result and the reweighting all start from this fit.

    def descend_from_mask(run: Run) -> None:
        if run.budgeted:  # Set `run.best_mask`, in case the budget expires.
            run.evaluate(problem.repair(mask, run.rng))
        TrimmedSearch(run, problem, SEARCH_EFFORT).improve(mask[None].copy())

    return Optimizer("auto", descend_from_mask, structured=True, evals=None)


def _compute_trimmed_units(X: Floats, y: Floats, intercept: bool) -> Units:
    """Scale each predictor by the standard deviation of its values that are not extreme.

    The lasso favours a column whose scale is underestimated, as the MAD does with two modes or
    a long tail. The limit withstands a quarter of outliers, like the default h.
    """
    centre, scale, _ = estimate_robust_units(X, y, intercept)
    sample = X[:: max(1, len(X) // SCALE_SAMPLE_SIZE)].T
    typical, variance = np.empty(sample.shape, dtype=bool), np.empty((2, len(sample)))
    for block in iter_row_blocks(*sample.shape):
        values = np.subtract(sample[block], centre[:-1][block, None], order="C")
        values /= scale[:-1][block, None]
        distances = np.abs(values)
        quartile = np.quantile(distances, 0.75, axis=1, keepdims=True)
        typical[block] = distances <= TRIM_LIMIT * np.maximum(quartile, 1)
        variance[:, block] = [
            _compute_variance(values, used, intercept) for used in (typical[block], True)
        ]
    long_tailed = typical.all(axis=0).mean() < 0.75  # Too many rows to be outliers
    chosen = variance[int(long_tailed)]
    scale[:-1] *= np.sqrt(np.where(chosen > 1e-12, chosen, 1))
    return Units(centre, scale, intercept)


def _compute_variance(values: Floats, used: Mask | bool, centred: bool) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):  # An extreme value may overflow.
        return values.var(axis=1, where=used) if centred else (values**2).mean(axis=1, where=used)
