"""The mixtures that are compared: Gaussian ones, their extensions, and one on log scales."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from metareg.regression.classification.mixture import MixtureData, MixtureFit
from metareg.regression.classification.parameters import COSTS, LIMITS
from metareg.regression.classification.priors import compute_gap_priors
from metareg.regression.classification.selection import ForwardSelection, fit_gaussian_mixtures
from metareg.regression.classification.terms import TermBasis
from metareg.regression.classification.transforms import (
    IDENTITY,
    MIN_SKEW,
    Transforms,
    describe_column,
)
from metareg.support.arrays import Floats, Mask


class Candidate(NamedTuple):
    """A mixture with its data, the basis of its terms, and the transforms of that data.

    `term_intercepts` holds what each absorbed level adds to the fitted value in those terms.
    """

    fit: MixtureFit
    data: MixtureData
    basis: TermBasis | None = None
    term_intercepts: Floats = np.empty(0)
    transforms: Transforms = Transforms()

    @property
    def t(self) -> Floats:
        """Each row's t, with the sign of its untransformed residual."""
        return self.fit.rows.t * math.copysign(1, self.transforms.response.unit)

    @property
    def coefficients(self) -> Floats:
        """The mean's linear part: an intercept, which may be 0, and the predictors' slopes."""
        basis = self.data.basis
        coefficients = basis.coefficients(self.fit.beta[: basis.size])
        return coefficients if basis.intercept else np.append(0, coefficients)

    def compute_term_values(self, data: MixtureData) -> Floats:
        """Compute the model's terms on the rows of `data`: the mean's, and then the scale's."""
        if self.basis is None:
            return np.empty((0, len(data.y)))
        model, offsets = self.fit.model, data.absorbed.expand_levels(self.term_intercepts)
        return self.basis.compute_values(data.X, offsets, model.mean_terms + model.scale_terms)

    def compute_level_intercepts(self) -> Floats:
        """Compute each absorbed level's intercept: the fitted values less the other terms."""
        fit, data = self.fit, self.data
        for factor in data.absorbed.factors:
            effects = data.y - fit.rows.residual / data.basis.root_weights
            effects -= data.X @ self.coefficients[1:]
            mean_values = self.compute_term_values(data)[: len(fit.model.mean_terms)]
            effects -= fit.beta[data.basis.size :] @ mean_values
            return factor.compute_means(effects, fit.rows.precision)
        return np.empty(0)


def generate_flexible_candidates(
    data: MixtureData, gaussian: list[MixtureFit]
) -> Iterator[Candidate]:
    """Yield extensions of the Gaussian mixtures, and models on log scales.

    The best Gaussian mixture is the reference. Rows that a gap separates from its plane are
    improbable as inliers, and the few rows that gain most over it earn a model nothing.
    """
    leader, *others = sorted(gaussian, key=lambda fit: -fit.score)
    data = data._replace(inlier_prior=compute_gap_priors(leader.rows.t * data.active))
    extended = [*_extend_fits(data, leader, others), *_fit_log_models(data, leader)]
    if not (extended := [each for each in extended if each.fit.score > leader.score]):
        return
    reference = leader.compute_row_log_likelihoods()
    for candidate in extended:
        gains = candidate.fit.compute_row_log_likelihoods() - reference
        if (log := candidate.transforms.response) is not IDENTITY:
            gains += np.log(log.compute_slope(data.y)) * data.active
        gains.sort()
        largest = gains[len(gains) - COSTS.uncredited_row_count :].tolist()
        yield candidate._replace(fit=candidate.fit.add_cost(sum(max(gain, 0) for gain in largest)))


def _extend_fits(
    data: MixtureData, leader: MixtureFit, others: list[MixtureFit]
) -> list[Candidate]:
    """Extend the leader and, if it still has outliers, the mixtures that may explain them."""
    candidate_outliers = leader.outlier_probability > 0.5
    for fit in others:
        candidate_outliers |= fit.outlier_probability > 0.5
    # Use the leader's intercepts: one that an outlier has biased would inflate the scale there.
    intercepts = Candidate(leader, data).compute_level_intercepts()
    extended = [_extend_fit(data, leader, intercepts, candidate_outliers)]
    best = max(leader, extended[0].fit, key=lambda fit: fit.score)
    if not best.totals.outlier_fraction:
        return extended
    if best is leader:  # It needs no extension, so none will make up for a large deficit.
        others = [fit for fit in others if fit.score > leader.score - LIMITS.max_gap * len(data.y)]
    extended += [_extend_fit(data, fit, intercepts, candidate_outliers) for fit in others]
    return extended


def _fit_log_models(data: MixtureData, leader: MixtureFit) -> Iterator[Candidate]:
    """Fit models on log scales, if the response is skewed even without the leader's outliers."""
    # A fit through the origin, and weights, hold on the response's own scale only.
    if not (data.basis.intercept or data.basis.levels) or np.ndim(data.basis.root_weights):
        return
    y, max_skew = data.y[data.active], LIMITS.max_log_skew
    response = describe_column(y)
    if response.skew < LIMITS.min_log_skew or len(response.values) <= 5:
        return
    if describe_column(data.y[leader.rows.inlier > 0.5]).skew < MIN_SKEW:
        return
    logs = [(j, describe_column(data.X[:, j]).fit_log(max_skew)) for j in data.kinds.continuous]
    transforms = Transforms(response.fit_log(max_skew), tuple(logs))
    logged = transform_data(data, transforms)
    # The Occam factor has the unit of the response too.
    log_jacobian = np.log(transforms.response.compute_slope(y)).mean() * (len(y) - data.occam_count)
    for fit in fit_gaussian_mixtures(logged, [np.zeros(len(data.y), dtype=bool)])[0]:
        fit = fit.add_cost(COSTS.log_transform - float(log_jacobian))
        if fit.score < leader.score - LIMITS.max_gap * len(y):
            continue
        intercepts = Candidate(fit, logged).compute_level_intercepts()
        # A log and the heaviest tail together would make any error an inlier.
        outliers, inverse_dfs = fit.outlier_probability > 0.5, LIMITS.inverse_dfs[:1]
        extended = _extend_fit(logged, fit, intercepts, outliers, inverse_dfs)
        yield extended._replace(transforms=transforms)


def _extend_fit(
    data: MixtureData,
    start: MixtureFit,
    intercepts: Floats,
    candidate_outliers: Mask,
    inverse_dfs: Sequence[float] = LIMITS.inverse_dfs,
) -> Candidate:
    offsets = data.absorbed.expand_levels(intercepts)
    basis = TermBasis(data.X, offsets, data.kinds, Candidate(start, data).coefficients[1:])
    fit = ForwardSelection(data, start, basis, offsets).select_model(
        inverse_dfs, candidate_outliers
    )
    return Candidate(fit, data, basis, intercepts)


def transform_data(data: MixtureData, transforms: Transforms) -> MixtureData:
    """Transform the data, with its densities and its least scale."""
    X, y = transforms.apply(data.X), transforms.response(data.y)
    slopes = transforms.response.compute_slope(data.y)
    return data._replace(
        X=X,
        y=y,
        basis=data.absorbed.build_basis(X, y),
        cell_density=data.cell_density / slopes,
        min_scale=data.min_scale * float(slopes.max()),
    )
