"""The outliers of a binomial or count response, and the fit without them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metareg.kernels.glm import LikelihoodBasis
from metareg.regression.classification.glm_leverage import (
    compute_leverage_weights,
    compute_remoteness,
    detect_remote_errors,
    find_cluster,
    is_erroneous_cluster,
)
from metareg.regression.classification.glm_mixture import CountMixture, fit_mixture, select_mixture
from metareg.regression.classification.glm_residuals import compute_normal_scores
from metareg.regression.classification.raw import OUTLIER_CUTOFF
from metareg.regression.classification.result import Classification
from metareg.regression.inference.estimators import NORMAL_DF
from metareg.regression.inference.generalized_fit import GeneralizedFit
from metareg.regression.models.glm import GeneralizedModel, Truncation
from metareg.support.arrays import Floats, Ints, Mask

MIN_REMOTE_RATIO = 0.1  # Once the remote rows are known to include errors
CLUSTER_DISTANCE = 3.0  # The remoteness that an erroneous cluster gets, for a negligible weight
SUSPECT_T, SUSPECT_WEIGHT = 3.0, 0.5


class RowGroup(NamedTuple):
    """Rows, their mixture, and the value of its `compute_ratios` below which one is an outlier."""

    rows: Ints
    mixture: CountMixture
    min_ratio: float

    def find_outliers(self) -> Ints:
        """Find the excluded rows that stay unlikely if the fit may move towards them."""
        if not (excluded := self.mixture.outliers).any():
            return self.rows[:0]
        return self.rows[excluded & (self.mixture.compute_ratios() < self.min_ratio)]


def reweight_responses(
    model: GeneralizedModel, excluded: Mask
) -> tuple[GeneralizedFit, Classification]:
    """Classify every row, starting from the rows that a search `excluded`, and fit the inliers."""
    basis, verified = model.problem.basis, model.task.verified
    groups, weights = _fit_groups(basis, model.task.X, excluded)
    for group in groups:
        weights[group.find_outliers()] = 0
    if verified is not None:
        weights[verified] = 1
    model, outliers = replace(model, noise=groups[0].mixture.noise), weights == 0
    if verified is None and len(groups[0].rows) == basis.n:  # Other rows may lie far off this fit.
        model.start = groups[0].mixture.solver.beta
    if outliers.any():
        model.truncation = _correct_truncation(basis, groups, verified)
    fit = model.fit_weighted(weights)
    t = compute_normal_scores(model, fit)
    suspects = ~outliers & ((np.abs(t) > SUSPECT_T) | (weights < SUSPECT_WEIGHT))
    return fit, Classification(outliers, suspects, t, NORMAL_DF)


def fit_kept_responses(
    model: GeneralizedModel, excluded: Mask
) -> tuple[GeneralizedFit, Classification]:
    """Fit the rows that are not `excluded`. The others are outliers if |t| exceeds the cutoff."""
    is_trimmed = bool(excluded.any())
    noise = fit_mixture(model.problem.basis, excluded, has_outliers=is_trimmed).noise
    model = replace(model, noise=noise, ridge=model.problem.ridge * is_trimmed)
    fit = model.fit_weighted(~excluded)
    t = compute_normal_scores(model, fit)
    outliers, no_rows = excluded & (np.abs(t) > OUTLIER_CUTOFF), np.zeros_like(excluded)
    return fit, Classification(outliers, no_rows, t, NORMAL_DF, trimmed=excluded & ~outliers)


def _fit_groups(basis: LikelihoodBasis, X: Floats, excluded: Mask) -> tuple[list[RowGroup], Floats]:
    """Return the central rows, any remote rows that include errors, and each row's weight."""
    distances, has_errors = compute_remoteness(X), False
    central = np.flatnonzero(distances <= 1)
    mixture = select_mixture(basis.take(central), excluded[central])
    if (in_cluster := find_cluster(X[central])).any():
        cluster, others = central[in_cluster], central[~in_cluster]
        reduced = select_mixture(basis.take(others), excluded[others])
        if is_erroneous_cluster(reduced.transfer(basis.take(cluster)), reduced, mixture):
            mixture, central, distances[cluster], has_errors = (
                reduced,
                others,
                CLUSTER_DISTANCE,
                True,
            )
    groups, weights = [RowGroup(central, mixture, mixture.min_ratio)], np.ones(basis.n)
    if len(rows := np.flatnonzero(distances > 1)):
        remote = mixture.transfer(basis.take(rows))
        if has_errors or detect_remote_errors(remote, distances[rows]):
            groups.append(RowGroup(rows, remote, MIN_REMOTE_RATIO))
            weights[:] = compute_leverage_weights(distances)
            # An extrapolated mean must not make up for a small weight.
            weights[rows] /= np.maximum(
                1, remote.solver.variances / mixture.solver.variances.mean()
            )
    return groups, weights


def _correct_truncation(
    basis: LikelihoodBasis, groups: list[RowGroup], verified: Mask | None
) -> Truncation:
    responses, factors = basis.responses.y.copy(), np.ones(basis.n)
    for rows, mixture, min_ratio in groups:
        responses[rows], factors[rows] = mixture.correct_truncation(min_ratio)
    if verified is not None:
        responses[verified], factors[verified] = basis.responses.y[verified], 1
    return Truncation(responses, factors)
