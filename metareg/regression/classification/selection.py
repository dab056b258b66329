"""Model selection: Gaussian mixtures from each start, and forward selection of further terms."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from metareg.kernels.score_tests import (
    compute_score_errors,
    compute_shape_statistics,
    find_best_term,
)
from metareg.regression.classification.mixture import (
    MixtureData,
    MixtureFit,
    MixtureModel,
    build_gaussian_model,
    fit_mixture,
)
from metareg.regression.classification.parameters import COSTS, LIMITS
from metareg.regression.classification.priors import predict_membership
from metareg.regression.classification.terms import FITTED, Term, TermBasis
from metareg.support.arrays import Floats, Mask


def fit_gaussian_mixtures(
    data: MixtureData, starts: Sequence[Mask]
) -> tuple[list[MixtureFit], list[MixtureFit]]:
    """Fit Gaussian, homoscedastic noise from each start, with and without a cluster.

    Return the best fit for each set of outliers, and each start's first iteration.
    """
    fits: dict[bytes, MixtureFit] = {}
    first_steps, model = [], build_gaussian_model(data)
    for excluded in starts:
        first_steps.append(first := fit_mixture(data, model, excluded, max_iterations=1))
        if (flagged := first.outlier_probability > 0.5).tobytes() in fits:
            continue
        options = [first.refit(data)]
        for clustered, members in _propose_clusters(data, first, excluded & flagged):
            target = max(options, key=lambda fit: fit.score).compute_target(data, clustered.cost)
            options.append(fit_mixture(data, clustered, excluded, members, target=target))
        if admissible := [fit for fit in options if fit.admissible]:
            best = max(admissible, key=lambda fit: fit.score)
            key = (best.outlier_probability > 0.5).tobytes()
            if key not in fits or fits[key].score < best.score:
                fits[key] = best
    if not fits:
        return [min(first_steps, key=lambda fit: fit.outlier_probability.sum())], first_steps
    return list(fits.values()), first_steps


def _propose_clusters(
    data: MixtureData, first: MixtureFit, outliers: Mask
) -> Iterator[tuple[MixtureModel, Mask | None]]:
    """Yield models in which some of the `outliers` form a cluster, each with its first members."""
    if np.count_nonzero(outliers) < 2:
        return
    residuals = first.rows.residual
    # The cost in BIC of a direction among the predictors, in which absorbed levels have no part
    cost = COSTS.cluster + data.basis.size * math.log(len(outliers)) / 2
    if (location := _locate_outliers(data, outliers, cost)) is not None:
        members = _find_cluster(residuals, outliers & (location > location.mean()))
        yield build_gaussian_model(data, "direction", cost, location), members
    if (members := _find_cluster(residuals, outliers)) is not None:
        yield build_gaussian_model(data, "any", COSTS.cluster), members
    if (members := _find_cluster(residuals, outliers & data.high_leverage)) is not None:
        yield build_gaussian_model(data, "leverage", COSTS.leverage_cluster), members


def _locate_outliers(data: MixtureData, outliers: Mask, cost: float) -> Floats | None:
    """Predict the `outliers` from the predictors, if that saves more than `cost` nats."""
    fraction = np.count_nonzero(outliers) / len(outliers)
    # At most the labels' entropy can be saved, so most tables need no prediction.
    entropy = len(outliers) * (entr(fraction) + entr(1 - fraction))
    if entropy < cost or fraction < LIMITS.min_located_fraction:
        return None
    location = predict_membership(data.basis, 1.0 * outliers, 1.0 * data.active)
    log_likelihood = np.log(np.where(outliers, location, 1 - location)) @ data.active
    return location if entropy + log_likelihood > cost else None


def _find_cluster(residuals: Floats, eligible: Mask) -> Mask | None:
    """Mark the `eligible` rows whose residual is near their median one, if there are several."""
    if len(ordered := residuals[eligible]) < 2:
        return None
    ordered.sort()
    centre = ordered.item(len(ordered) // 2)
    members = eligible & (np.abs(residuals - centre) < 0.7 * abs(centre))
    return members if np.count_nonzero(members) > 1 else None


class _CandidateTerms(NamedTuple):
    """The candidate terms of the mean or of the scale, their values, and their costs."""

    terms: Sequence[Term]
    values: Floats
    costs: Floats
    add: Callable[..., MixtureModel]

    def propose(self, index: int, margin: float) -> _ProposedTerm:
        """Propose the term at `index`."""
        terms, values = self.terms[index : index + 1], self.values[index : index + 1]
        return _ProposedTerm(
            margin, self.costs.item(index), lambda model: self.add(model, terms, values)
        )


class _ProposedTerm(NamedTuple):
    """A term's estimated gain over its `cost`, and the function that adds it to a model."""

    margin: float
    cost: float
    add: Callable[[MixtureModel], MixtureModel]


class ForwardSelection:
    """Forward selection of terms and of the noise's shape, from one Gaussian mixture.

    `offsets` is what an absorbed factor adds to each fitted value.
    """

    def __init__(
        self, data: MixtureData, start: MixtureFit, basis: TermBasis, offsets: Floats | float
    ) -> None:
        self._data, self._start, self._best = data, start, start
        self._row_count = int(np.count_nonzero(data.active))
        self._size_cost = COSTS.per_log_rows * math.log(self._row_count)
        values = basis.compute_values(data.X, offsets, basis.mean_terms + basis.scale_terms)
        mean_values, scale_values = values[: len(basis.mean_terms)], values[len(basis.mean_terms) :]
        mean_values *= data.basis.root_weights
        costs = self._compute_costs(basis.mean_terms, COSTS.mean_term)
        self._mean = _CandidateTerms(
            basis.mean_terms, mean_values, costs, MixtureModel.add_mean_terms
        )
        costs = self._compute_costs(basis.scale_terms, COSTS.scale_term)
        self._scale = _CandidateTerms(
            basis.scale_terms, scale_values, costs, MixtureModel.add_scale_terms
        )

    def select_model(self, inverse_dfs: Sequence[float], candidate_outliers: Mask) -> MixtureFit:
        """Add what raises the score. `candidate_outliers` are those of any Gaussian mixture."""
        self._add_terms()
        before = self._best
        self._select_shape(inverse_dfs, candidate_outliers)
        if self._best is not before:
            self._add_terms()
        return self._best.add_cost(COSTS.flexibility * self._row_count / self._start.scales.df)

    def _compute_costs(self, terms: Sequence[Term], cost: float) -> Floats:
        general = cost + self._size_cost
        specific = general + COSTS.per_log_candidates * math.log(len(terms))
        costs = [general if j == FITTED and level is None else specific for j, _, level in terms]
        return np.array(costs)

    def _try_model(self, model: MixtureModel, cost: float) -> bool:
        best, total = self._best, model.cost + cost
        target = best.compute_target(self._data, total)
        trial = best.refit(self._data, model._replace(cost=total), target)
        if improved := trial.score > best.score and trial.admissible:
            self._best = trial
        return improved

    def _select_shape(self, inverse_dfs: Sequence[float], candidate_outliers: Mask) -> None:
        """Try skew and heavier tails, where the inliers' statistics suggest them.

        The outliers do not count, or a few moderate errors would be taken for a heavy tail.
        """
        cost = COSTS.shape + self._size_cost
        count, skew_z, tail_z = compute_shape_statistics(self._best.rows, candidate_outliers)
        if count < LIMITS.df_per_term:
            return
        if skew_z > LIMITS.min_skew_z:
            self._try_model(self._best.model._replace(skewed=True), cost)
        if tail_z > LIMITS.min_tail_z or self._best.model.skewed:  # These often go together.
            for inverse_df in inverse_dfs:
                if not self._try_model(self._best.model._replace(inverse_df=inverse_df), cost):
                    break

    def _add_terms(self) -> None:
        for _ in range(LIMITS.max_terms):
            model = self._best.model
            spare_count = self._best.scales.df / LIMITS.df_per_term - 1
            spare_count -= len(model.mean_terms) + len(model.scale_terms)
            if spare_count < 1:
                return
            best, other = sorted(self._propose_terms(), key=lambda term: -term.margin)
            trials = [[term] for term in (best, other) if term.margin > LIMITS.min_term_margin]
            if other.margin > LIMITS.min_joint_margin and spare_count >= 2:
                trials.insert(0, [best, other])
            if not any(map(self._try_terms, trials)):
                return

    def _try_terms(self, terms: list[_ProposedTerm]) -> bool:
        model = self._best.model
        for term in terms:
            model = term.add(model)
        return self._try_model(model, sum(term.cost for term in terms))

    def _propose_terms(self) -> tuple[_ProposedTerm, _ProposedTerm]:
        """Find the best term of the mean and of the scale by score tests."""
        data, (model, rows, _, scales, *_) = self._data, self._best
        errors, scale = np.empty((3, len(data.y))), (scales.left + scales.right) / 2
        compute_score_errors(rows.values, data.high_leverage, max(scale, data.min_scale), errors)
        weights = errors[0]
        new = data.basis.subtract_level_means(self._mean.values, weights)
        present = data.basis.subtract_level_means(model.columns[:-1], weights)
        mean = find_best_term(new, self._mean.costs, present, weights, errors[1])
        log_scale = find_best_term(*self._scale[1:3], model.scale_design, rows.inlier, errors[2])
        return self._mean.propose(*mean), self._scale.propose(*log_scale)
