"""Each row's outlier probability, from the mixture with the best score."""

from typing import NamedTuple

import numpy as np

from metareg.kernels.parameters import PRIORS
from metareg.regression.classification.candidates import (
    Candidate,
    generate_flexible_candidates,
    transform_data,
)
from metareg.regression.classification.cell_evidence import compute_cell_evidence
from metareg.regression.classification.mixture import MixtureData, MixtureFit
from metareg.regression.classification.noise import NoiseModel
from metareg.regression.classification.parameters import LIMITS, THRESHOLDS
from metareg.regression.classification.selection import fit_gaussian_mixtures
from metareg.regression.classification.starts import build_starts, find_high_leverage_rows
from metareg.regression.classification.transforms import Transforms
from metareg.regression.columns import classify_columns
from metareg.regression.models.base import RegressionModel
from metareg.regression.response import compute_min_scale, find_point_masses, find_resolution
from metareg.support.arrays import Floats, Ints, Mask


class Posterior(NamedTuple):
    """Each row's outlier probability and its t, with the model of the inliers.

    `linear_t` is the t of a row that a tenable linear Gaussian mixture excludes, and otherwise 0.
    """

    outlier_probability: Floats
    t: Floats
    linear_t: Floats
    noise: NoiseModel


def classify_rows(model: RegressionModel, trimmed: Mask) -> Posterior:
    """Fit mixtures to the data of an unpenalised `model`, starting from the mask `trimmed`."""
    task, basis, flexible = model.task, model.problem.basis, model.task.noise == "auto"
    X, y, n = task.X, task.y, len(task.y)
    sample = _draw_sample(model)
    rows = slice(None) if sample is None else sample
    kinds = classify_columns(X)
    odds, cell_density = compute_cell_evidence(X, y, kinds, rows)
    cell_density /= basis.root_weights
    point_masses = find_point_masses(y[rows]) if flexible else np.empty(0)
    active = ~np.isin(y, point_masses) if len(point_masses) else np.ones(n, dtype=bool)
    if np.count_nonzero(active) <= basis.rank + 1:  # The other rows cannot determine a mixture.
        point_masses, active[:] = point_masses[:0], True
    data = MixtureData(
        *(X, y, kinds, task.absorbed, basis, active, cell_density, np.ones(n)),
        min_scale=compute_min_scale(flexible and find_resolution(y[rows]), basis.exact_square),
        cell_outliers=odds > LIMITS.min_cell_bayes_factor,
        high_leverage=find_high_leverage_rows(X),
    )
    subset, odds = data if sample is None else data.take(sample), odds[~active]

    starts = build_starts(model.problem, subset, trimmed[rows])
    gaussian, first_steps = fit_gaussian_mixtures(subset, starts)
    candidates = [Candidate(fit, subset) for fit in gaussian]
    candidates += generate_flexible_candidates(subset, gaussian) if flexible else ()
    candidates.sort(key=lambda candidate: -candidate.fit.score)
    best = candidates[0] if sample is None else _extend_best_candidate(candidates, data, sample)

    probability = best.fit.outlier_probability
    odds *= (best.fit.totals.cell + PRIORS.cell_count) / n
    probability[~active] = odds / (1 + odds)  # In a point mass, only the predictors are evidence.
    noise = _build_noise_model(best, task.columns, probability < 0.5, point_masses, y[rows])
    linear_t: Floats = np.zeros(n)
    if sample is None and best.basis is not None:
        linear_t = _find_linear_outliers([*gaussian, first_steps[0]], best.fit.score)
    return Posterior(probability, best.t, linear_t, noise)


def _extend_best_candidate(
    candidates: list[Candidate], data: MixtureData, sample: Ints
) -> Candidate:
    """Carry to all rows the first of the `candidates` under which most of them are inliers."""
    for best in candidates:
        whole = data if best.transforms == Transforms() else transform_data(data, best.transforms)
        fit = best.fit.extend_to_all_rows(whole, sample, best.compute_term_values(whole))
        if fit.admissible:
            break
    return best._replace(fit=fit, data=whole)


def _find_linear_outliers(fits: list[MixtureFit], best_score: float) -> Floats:
    """Collect the t of the outliers of the tenable `fits`, which include the search's own.

    The coefficients are the linear model's, so weak evidence for another must not excuse a row.
    """
    min_score = max(fit.score for fit in fits) - THRESHOLDS.max_linear_gap
    min_score = max(min_score, best_score - THRESHOLDS.max_flexible_gap)
    t = np.zeros(len(fits[0].rows.t))
    for fit in fits:
        if fit.score > min_score and fit.admissible:
            larger = (fit.outlier_probability > 0.5) & (np.abs(fit.rows.t) > np.abs(t))
            t[larger] = fit.rows.t[larger]
    return t


def _draw_sample(model: RegressionModel) -> Ints | None:
    """Draw rows by the ranks of y, or return None if they would be most of the table."""
    task, basis = model.task, model.problem.basis
    size = max(LIMITS.sample_size, LIMITS.sample_size_per_coefficient * basis.rank)
    if basis.n <= 1.5 * size:
        return None
    order = task.y.argsort(kind="stable")
    ranks = task.absorbed.take(order).sample_rows(basis.n, size, np.random.default_rng(0))
    return np.sort(order[ranks])


def _build_noise_model(
    best: Candidate, columns: Ints, inliers: Mask, point_masses: Floats, y: Floats
) -> NoiseModel:
    fit, data = best.fit, best.data
    left, right = max(fit.scales.left, data.min_scale), max(fit.scales.right, data.min_scale)
    errors, mass_errors = (fit.rows.t[inliers & rows] for rows in (data.active, ~data.active))
    for each in errors, mass_errors:
        each *= left if left == right else np.where(each > 0, right, left)
    nonlinear = fit.beta[data.basis.size :].tolist()
    return NoiseModel(
        columns=columns,
        coefficients=best.coefficients,
        left=left,
        right=right,
        df=fit.totals.t_df,
        errors=errors,
        transforms=best.transforms,
        basis=best.basis,
        intercepts=best.compute_level_intercepts(),
        term_intercepts=best.term_intercepts,
        mean_terms=dict(zip(fit.model.mean_terms, nonlinear, strict=True)),
        scale_terms=dict(zip(fit.model.scale_terms, fit.theta[1:].tolist(), strict=True)),
        heavy_tailed=fit.model.inverse_df > 0,
        point_masses=point_masses,
        mass_errors=mass_errors,
        floor=min([mass for mass in point_masses if mass == y.min()], default=-np.inf),
        ceiling=max([mass for mass in point_masses if mass == y.max()], default=np.inf),
    )
