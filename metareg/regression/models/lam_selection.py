"""The selection of sparse LTS's λ, by the held-out residuals of the reweighted fits."""

from dataclasses import replace
from functools import partial

import numpy as np

from metareg.optimizers.structured.descent import expand_masks
from metareg.regression.models.factory import build_lasso_model
from metareg.regression.models.held_out import compute_capped_errors
from metareg.regression.models.lasso import LassoModel
from metareg.regression.models.path import PenaltyPath, describe_criterion
from metareg.support.arrays import Ints, Mask, select_rows
from metareg.support.checks import check_integer

SAMPLE_SIZE = 10_000


def is_automatic(lam: object) -> bool:
    """Tell whether the option `lam` leaves λ to be selected from the data."""
    return lam is None or (isinstance(lam, str) and lam in ("auto", "cv"))


def select_lam(model: LassoModel, cv: int | None) -> tuple[LassoModel, PenaltyPath, Mask]:
    """Return the model at its best λ, the path, and a mask for the search to start from.

    A long table's path is traced on a sample, since the best λ falls with the root of the rows.
    """
    n, size = model.problem.n, max(SAMPLE_SIZE, 100 * model.problem.p)
    if n <= size:
        path, mask = _validate_path(model, cv)
        return model.replace_lam(path.lams[path.chosen]), path, mask
    rows = np.random.default_rng(model.task.seed).choice(n, size, replace=False)
    path, mask = _validate_path(_take_rows(model, rows), cv)
    lam = path.lams[path.chosen] * (size / n) ** 0.5
    return model.replace_lam(lam), path, expand_masks(mask[None], rows, n)[0]


def trace_start_mask(model: LassoModel) -> Mask:
    """Find a mask for the search to start from, by following the path down to the model's λ."""
    lams, lam = model.build_grid(model.problem.lam_max()), model.problem.lam
    *_, last = model.trace_path(np.append(lams[lams > lam], lam))
    return last.mask


def _validate_path(model: LassoModel, cv: int | None) -> tuple[PenaltyPath, Mask]:
    """Score each λ by its held-out residuals. With `cv`, search each training set anew."""
    problem, fold_count = model.problem, model.fold_count
    score = partial(compute_capped_errors, problem)
    trace = model.trace_path(model.build_grid(problem.lam_max()))
    lams, masks, slopes, residuals = model.collect_steps(trace, score)
    if cv is not None:
        fold_count = check_integer("cv", cv, 2, problem.n)
        folds = np.random.default_rng(model.task.seed).permutation(problem.n) % fold_count
        for fold in range(fold_count):
            held_out = folds == fold
            steps = _take_rows(model, np.flatnonzero(~held_out)).trace_path(lams)
            coefficients = np.array([step.coefficients for step in steps])
            # A path that ends early, at interpolation, predicts alike at every smaller λ.
            coefficients = np.pad(
                coefficients, [(0, len(lams) - len(coefficients)), (0, 0)], "edge"
            )
            errors = problem.y - coefficients @ problem.design.T
            residuals[:, held_out] = (errors * problem.basis.root_weights)[:, held_out]
    path = PenaltyPath(lams, slopes, score(residuals), "robust " + describe_criterion(fold_count))
    return path, masks[path.chosen]


def _take_rows(model: LassoModel, rows: Ints) -> LassoModel:
    """Restrict the model to `rows`, of which it keeps the same fraction."""
    task, problem = model.task, model.problem
    task = replace(task, X=task.X[rows], y=task.y[rows], weights=select_rows(task.weights, rows))
    return build_lasso_model(task, max(2, round(problem.h * len(rows) / problem.n)), problem.lam)
