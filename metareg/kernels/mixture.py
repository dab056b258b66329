"""EM for a regression whose rows are a mixture of inliers and outliers.

An inlier's noise is two-piece Student's t, with a scale that is log-linear in given terms.
An outlier has a gross error in the response, belongs to a cluster, or has an error in a predictor.
Each row is classified by the fit without it, so the log-likelihood is a leave-one-out one.
"""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from metareg.kernels.compiler import inlined_kernel, kernel
from metareg.kernels.densities import compute_gross_density, compute_t_peak
from metareg.kernels.linalg import (
    BLOCK,
    back_substitute,
    clear,
    compute_squared_lengths,
    copy,
    dot,
    forward_substitute,
)
from metareg.kernels.parameters import PRIORS
from metareg.kernels.shared_linalg import SharedLinalg, get_shared_linalg
from metareg.support.arrays import Floats, Mask

TOLERANCE = 0.01  # Times √n. A smaller change in log-likelihood changes no decision.
MAX_INFLATION = 1e6  # The largest factor by which leverage inflates a variance in the likelihood
MIN_PROBABILITY = 1e-3  # A smaller one becomes 0, so that an extreme row has no effect at all.


class MixtureInputs(NamedTuple):
    """The data and the model, which EM does not change.

    Attributes
    ----------
    active
        The rows that the model describes.
    cell_density
        The density of each response if one of the row's predictors is in error, times the Bayes
        factor for that from the other predictors.
    inlier_prior, gross_prior, cluster_prior
        Each row's factor in the prior probability of that component.
    located
        Whether the cluster's rows are close in the predictors. They then share the error of their
        fitted values, which the cluster's centre absorbs.
    inverse_df, skewed
        The reciprocal of the noise's degrees of freedom, and whether its two sides may differ.
    min_scale
        The smallest scale that the response's resolution allows.
    """

    active: Mask
    cell_density: Floats
    inlier_prior: Floats
    gross_prior: Floats
    cluster_prior: Floats
    located: bool
    inverse_df: float
    skewed: bool
    min_scale: float


class RowState(NamedTuple):
    """What EM estimates for each row, in place.

    Attributes
    ----------
    inlier, gross, cluster, cell
        The posterior probabilities of the four components.
    outlier
        The sum of the last three.
    precision, tail_weight
        The row's weight in the fit of the mean, and the factor in it that Student's t gives.
    residual, leverage
        From that fit. The leverage is x'G⁻¹x.
    relative_scale, scale_leverage
        The noise's scale at the row over its common scale, and the row's leverage on that.
    t
        The studentised residual, by the fit without the row.
    inlier_peak, outlier_density
        The inliers' density at t = 0, and the outliers' at the response, each times its prior.
    """

    inlier: Floats
    gross: Floats
    cluster: Floats
    cell: Floats
    outlier: Floats
    precision: Floats
    tail_weight: Floats
    residual: Floats
    leverage: Floats
    relative_scale: Floats
    scale_leverage: Floats
    t: Floats
    inlier_peak: Floats
    outlier_density: Floats


class PackedRows:
    """A `RowState` in one array, which is several times quicker to copy and to pass to a kernel."""

    __slots__ = ("values",)
    _INDICES: ClassVar = {name: index for index, name in enumerate(RowState._fields)}

    def __init__(self, values: Floats) -> None:
        self.values = values

    def __getattr__(self, name: str) -> Floats:
        if name not in self._INDICES:
            raise AttributeError(name)
        return self.values[self._INDICES[name]]


@inlined_kernel
def name_rows(v: Floats) -> RowState:
    """View the values of `PackedRows` by name, in a kernel."""
    return RowState(
        v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10], v[11], v[12], v[13]
    )


class NoiseScales(NamedTuple):
    """The inliers' scale on each side and its degrees of freedom, and the cluster's residuals."""

    left: float = 0.0
    right: float = 0.0
    df: float = 0.0
    cluster_centre: float = 0.0
    cluster_scale: float = 0.0


class MixtureTotals(NamedTuple):
    """The sums of an E step.

    Attributes
    ----------
    gross, cluster, cell
        The expected number of rows in each component of outliers.
    outlier_fraction
        The fraction of the active rows that are more probably outliers than inliers.
    t_df
        The degrees of freedom of an inlier's t.
    """

    gross: float = 0.0
    cluster: float = 0.0
    cell: float = 0.0
    outlier_fraction: float = 0.0
    t_df: float = 0.0
    log_likelihood: float = -math.inf


def allocate_rows(row_count: int) -> PackedRows:
    """Allocate a state in which no row has any weight."""
    rows = PackedRows(np.zeros((len(RowState._fields), row_count)))
    rows.tail_weight.fill(1)
    rows.relative_scale.fill(1)
    return rows


@kernel
def assign_components(
    active: Mask, excluded: Mask, cluster: Mask, cell_outliers: Mask, values: Floats
) -> tuple[float, float, float]:
    """Start from the `excluded` rows, some in a `cluster`. Count the three kinds of outliers."""
    rows, gross_count, cluster_count, cell_count = name_rows(values), 0.0, 0.0, 0.0
    for i in range(len(active)):
        is_scattered = active[i] & excluded[i] & ~cluster[i]
        rows.inlier[i] = rows.precision[i] = active[i] & ~excluded[i]
        rows.gross[i] = is_scattered & ~cell_outliers[i]
        rows.cluster[i], rows.cell[i] = cluster[i], is_scattered & cell_outliers[i]
        gross_count, cell_count = gross_count + rows.gross[i], cell_count + rows.cell[i]
        cluster_count += rows.cluster[i]
    return gross_count, cluster_count, cell_count


def allocate_workspace(
    mean_size: int, scale_size: int, row_count: int
) -> tuple[Floats, Floats, Floats, Floats, SharedLinalg]:
    """Allocate the last five arguments of `run_em`."""
    size = max(mean_size + 1, scale_size)
    block = np.empty((mean_size, min(row_count, 2 * BLOCK)))
    return (
        np.empty((size, size)),
        np.empty((size, size)),
        block,
        np.empty((2, max(row_count, size))),
        get_shared_linalg(),
    )


@kernel
def run_em(
    inputs: MixtureInputs,
    values: Floats,
    scales: NoiseScales,
    totals: MixtureTotals,
    columns: Floats,
    beta: Floats,
    scale_terms: Floats,
    theta: Floats,
    max_iterations: int,
    target: float,
    gram: Floats,
    factor: Floats,
    block: Floats,
    scratch: Floats,
    linalg: SharedLinalg,
) -> tuple[bool, NoiseScales, MixtureTotals]:
    """Alternate M and E steps from the rows' `values`. Update those, `beta` and `theta`.

    `columns` holds the terms of the mean and then the response, and `scale_terms` those of the log
    scale. If `beta` is empty, the caller has fitted the mean. The first result is True if EM has
    converged, or if the log-likelihood rises too slowly to reach `target`.
    """
    rows, tolerance = name_rows(values), TOLERANCE * math.sqrt(len(inputs.active))
    for _ in range(max_iterations):
        previous = totals.log_likelihood
        if len(beta):
            _fit_mean(
                columns,
                rows.precision,
                beta,
                rows.residual,
                rows.leverage,
                gram,
                factor,
                block,
                linalg,
            )
        if len(theta):
            _fit_log_scale(
                scale_terms, theta, rows, scales, inputs.min_scale, gram, factor, scratch[0], linalg
            )
        scales = _fit_scales(rows, inputs.skewed, inputs.min_scale)
        _studentise_rows(rows, scales, inputs.inverse_df, inputs.min_scale, scratch[0], scratch[1])
        # An estimated scale makes the tails heavier, as in Student's t.
        t_df = 1 / (inputs.inverse_df + max(1, len(theta)) / max(1.0, scales.df - 1))
        totals = _compute_posteriors(inputs, rows, scales, totals, t_df, scratch[0], scratch[1])
        change = abs(totals.log_likelihood - previous)
        if change < tolerance or totals.log_likelihood + 4 * change < target:
            return True, scales, totals
    return False, scales, totals


@inlined_kernel
def _fit_mean(
    columns: Floats,
    weights: Floats,
    beta: Floats,
    residuals: Floats,
    leverage: Floats,
    gram: Floats,
    factor: Floats,
    block: Floats,
    linalg: SharedLinalg,
) -> None:
    """Fit weighted least squares, with every row's residual and x'G⁻¹x."""
    size = len(beta)
    clear(gram)
    linalg.add_products(columns, weights, gram)
    linalg.cholesky(gram, factor, size + 1)
    copy(factor[size, :size], beta)
    back_substitute(factor, beta)
    linalg.subtract_fit(columns, beta, columns[size], residuals)
    n, width = len(weights), block.shape[1]
    for first in range(0, n, width):
        first = min(first, n - width)
        linalg.whiten(factor, columns, first, block)
        compute_squared_lengths(block, leverage[first : first + width])


@inlined_kernel
def _fit_log_scale(
    terms: Floats,
    theta: Floats,
    rows: RowState,
    scales: NoiseScales,
    min_scale: float,
    gram: Floats,
    factor: Floats,
    scratch: Floats,
    linalg: SharedLinalg,
) -> None:
    """Take one step of Fisher scoring for `theta`, under a weak prior towards 0."""
    size, inlier = len(theta), rows.inlier
    compute_squared_lengths(terms[1:], rows.scale_leverage)  # The terms are about orthonormal.
    values, step = rows.t, scratch[:size]  # `rows.t` is recomputed afterwards.
    for i in range(len(values)):
        values[i] = inlier[i] * (1 - rows.precision[i] * rows.leverage[i])
    clear(gram)
    linalg.add_products(terms, values, gram)
    for i in range(len(values)):
        residual = rows.residual[i]
        side = scales.right if residual > 0 else scales.left
        z = residual / max(side * rows.relative_scale[i], min_scale)
        values[i] = inlier[i] * rows.tail_weight[i] * z * z - values[i]
    for j in range(size):
        gram[j, j] += 1.0
        step[j] = dot(terms[j], values) / 2 - theta[j]
    linalg.cholesky(gram, factor, size)
    forward_substitute(factor, step)
    back_substitute(factor, step)
    damping = 1 / max(1.0, 2 * math.sqrt(dot(step[1:], step[1:])))
    for j in range(1, size):  # The first term is the constant, which `_fit_scales` estimates.
        theta[j] += damping * step[j]
    clear(values)
    linalg.subtract_fit(terms, theta, values, values)
    for i in range(len(values)):
        rows.relative_scale[i] = math.exp(-values[i])


@inlined_kernel
def _fit_scales(rows: RowState, skewed: bool, min_scale: float) -> NoiseScales:
    """Estimate the noise's scale on each side, and the cluster's centre and scale."""
    df = left = right = size = total = squares = 0.0
    for i in range(len(rows.inlier)):
        residual, member = rows.residual[i], rows.cluster[i]
        square = rows.inlier[i] * rows.tail_weight[i] * (residual / rows.relative_scale[i]) ** 2
        left += square * (residual <= 0)
        right += square * (residual > 0)
        df += rows.inlier[i] - rows.precision[i] * rows.leverage[i]
        size, total = size + member, total + member * residual
        squares += member * residual**2
    df, ratio = max(df, 1.0), 1.0
    if skewed:
        pseudo_row = (left + right) / df + 1e-300
        ratio = ((right + pseudo_row) / (left + pseudo_row)) ** (1 / 3)
        ratio = min(max(ratio, 1 / PRIORS.max_skew), PRIORS.max_skew)
    left = math.sqrt((left + right / ratio**2) / df) + 1e-150
    right = ratio * left
    centre = total / (size + 1e-300)
    deviation = math.sqrt(max(squares / (size + 1e-300) - centre**2, 0.0))
    side = max(right if centre > 0 else left, min_scale)
    remoteness = abs(centre) - PRIORS.cluster_remote_distance * side
    max_deviation = max(PRIORS.cluster_max_scale * side, remoteness / 4)
    centre = math.copysign(max(abs(centre), PRIORS.cluster_min_distance * side), centre)
    return NoiseScales(left, right, df, centre, max(side, min(deviation, max_deviation)))


@inlined_kernel
def _studentise_rows(
    rows: RowState,
    scales: NoiseScales,
    inverse_df: float,
    min_scale: float,
    jacobians: Floats,
    inflations: Floats,
) -> None:
    """Compute each row's t by the fit without it, its derivative by y, and its variance inflation.

    This loop has no branch, so that it vectorises.
    """
    left, right, df = scales.left, scales.right, scales.df
    mean_scale = max((left + right) / 2, min_scale)
    for i in range(len(rows.inlier)):
        weight, residual, leverage = rows.inlier[i], rows.residual[i], rows.leverage[i]
        hat = min(rows.precision[i] * leverage, 1 - 1e-12)
        per_scale = 1 / max((right if residual > 0 else left) * rows.relative_scale[i], min_scale)
        z, deletion = residual * per_scale, 1 / (1 - hat)
        own_square = weight * rows.tail_weight[i] * z * z * deletion
        # The variance that the other rows give here, relative to the fitted one
        own_effect = max(0.5, 1 + rows.scale_leverage[i] * (own_square - weight) / df)
        variance = (df - own_square) / (max(df - weight, 1.0) * own_effect)
        variance = max(max(variance, (min_scale * per_scale) ** 2), 1e-12)
        inflation = 1 + (mean_scale * per_scale) ** 2 * leverage * deletion
        rows.t[i] = z * deletion / math.sqrt(variance * inflation)
        rows.tail_weight[i] = (1 + inverse_df) / (1 + inverse_df * z * z)
        jacobians[i] = per_scale / math.sqrt(variance * min(inflation, MAX_INFLATION))
        inflations[i] = inflation


@inlined_kernel
def _compute_posteriors(
    inputs: MixtureInputs,
    rows: RowState,
    scales: NoiseScales,
    previous: MixtureTotals,
    t_df: float,
    jacobians: Floats,
    inflations: Floats,
) -> MixtureTotals:
    """Compute each row's posterior probabilities given the other rows, and sum the likelihood."""
    left, right, min_scale, n = scales.left, scales.right, inputs.min_scale, 0
    for i in range(len(inputs.active)):
        n += inputs.active[i]
    peak, power, per_df = compute_t_peak(t_df), -(t_df + 1) / 2, 1 / t_df
    mean_scale, per_row, likelihood, bases = (left + right) / 2, 1 / (n + 4), 1.0, 1.0
    log_likelihood = gross_count = cluster_count = cell_count = outlier_count = 0.0
    for i in range(len(inputs.active)):
        if not inputs.active[i]:
            continue
        t, jacobian, relative_scale = rows.t[i], jacobians[i], rows.relative_scale[i]
        scale = max((right if rows.residual[i] > 0 else left) * relative_scale, min_scale)
        # Each mixing proportion is estimated from the other rows.
        gross = (max(previous.gross - rows.gross[i], 0.0) + PRIORS.gross_count) * per_row
        cell = (max(previous.cell - rows.cell[i], 0.0) + PRIORS.cell_count) * per_row
        cluster = max(previous.cluster - rows.cluster[i], 0.0) * per_row
        gross = min(0.9, inputs.gross_prior[i] * gross)
        cluster = min(0.9, inputs.cluster_prior[i] * cluster)
        inlier = max(1 - gross - cell - cluster, 0.05) * inputs.inlier_prior[i]
        inlier *= peak * jacobian * scale / max(mean_scale * relative_scale, min_scale)
        rows.inlier_peak[i], rows.outlier_density[i] = inlier, 0.0
        if abs(t) <= 2 and inputs.cell_density[i] == 0:
            # Most rows can only be inliers. Many of them share one power and one logarithm.
            likelihood, bases = likelihood * inlier, bases * (1 + t * t * per_df)
            inlier, gross, cell, cluster = 1.0, 0.0, 0.0, 0.0
        else:
            hat = min(rows.precision[i] * rows.leverage[i], 1 - 1e-12)
            inlier *= math.exp(power * math.log(1 + t * t * per_df))
            gross *= compute_gross_density(abs(t)) * jacobian if abs(t) > 2 else 0.0
            cell *= inputs.cell_density[i]
            cluster *= abs(t) > 2
            if cluster > 0:
                fit_variance = 0.0 if inputs.located else (inflations[i] - 1) * scale**2
                width = math.sqrt(scales.cluster_scale**2 + fit_variance)
                z = (rows.residual[i] / (1 - hat) - scales.cluster_centre) / width
                cluster *= math.exp(max(-z * z / 2, -700.0))  # Underflow is slow.
                cluster /= math.sqrt(2 * math.pi) * width * (1 + (PRIORS.cluster_min_t / t) ** 4)
            rows.outlier_density[i] = gross + cluster + cell
            total = inlier + gross + cluster + cell + 1e-290
            likelihood *= total
            inlier, gross = inlier / total, gross / total
            cell, cluster = cell / total, cluster / total
            # Rows of high leverage inflate each other's t, so their weights fall gradually.
            inlier = max(inlier, rows.inlier[i] * min(hat, 0.5) * (1 - cell))
            inlier *= inlier > MIN_PROBABILITY
            cluster *= cluster > MIN_PROBABILITY
            gross_count, cell_count = gross_count + gross, cell_count + cell
            cluster_count += cluster
            outlier_count += gross + cluster + cell > 0.5
        if not (1e-15 < likelihood < 1e100 and bases < 1e100):
            log_likelihood += math.log(likelihood) + power * math.log(bases)
            likelihood = bases = 1.0
        rows.inlier[i], rows.gross[i], rows.cell[i], rows.cluster[i] = inlier, gross, cell, cluster
        rows.outlier[i] = gross + cluster + cell
        rows.precision[i] = inlier * rows.tail_weight[i] * (max(mean_scale, min_scale) / scale) ** 2
    log_likelihood += math.log(likelihood) + power * math.log(bases)
    return MixtureTotals(
        gross_count, cluster_count, cell_count, outlier_count / n, t_df, log_likelihood
    )
