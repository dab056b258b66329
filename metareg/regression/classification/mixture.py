"""Mixtures of inliers and outliers: their data, their specification, and their fits."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from metareg.kernels.basis import Basis
from metareg.kernels.dispatch import select_implementation
from metareg.kernels.least_squares import fit_weighted_least_squares
from metareg.kernels.mixture import (
    MixtureInputs,
    MixtureTotals,
    NoiseScales,
    PackedRows,
    allocate_rows,
    allocate_workspace,
    assign_components,
    run_em,
)
from metareg.regression.classification.parameters import COSTS, LIMITS, ROW_PRIORS
from metareg.regression.classification.priors import predict_membership
from metareg.regression.classification.terms import Term
from metareg.regression.columns import ColumnKinds
from metareg.regression.factors import AbsorbedFactor
from metareg.support.arrays import Floats, Ints, Mask

type ClusterKind = Literal["any", "leverage", "direction"]


class MixtureData(NamedTuple):
    """What a mixture is fitted to.

    Attributes
    ----------
    X, y, kinds, absorbed, basis
        The regression, the kinds of its predictors, and its working coordinates.
    active, cell_density, inlier_prior, min_scale
        As in `MixtureInputs`.
    cell_outliers
        The rows with a predictor that the other predictors make improbable.
    high_leverage
        The rows that lie far from the predictors' medians.
    """

    X: Floats
    y: Floats
    kinds: ColumnKinds
    absorbed: AbsorbedFactor
    basis: Basis
    active: Mask
    cell_density: Floats
    inlier_prior: Floats
    min_scale: float
    cell_outliers: Mask
    high_leverage: Mask

    @property
    def occam_count(self) -> float:
        """How many rows' gains from a smaller scale are not counted, of the q that any plane fits.

        The leave-one-out likelihood ignores that the inliers were searched for. That matters as q
        nears half of the rows, where it would reward a scale that collapses.
        """
        rank = self.basis.rank
        return rank * min(1, 2 * rank / self.basis.n) ** 2

    def take(self, rows: Ints) -> Self:
        """Restrict the data to `rows`."""
        names = "X", "y", "active", "cell_density", "inlier_prior", "cell_outliers", "high_leverage"
        by_row = {name: getattr(self, name)[rows] for name in names}
        return self._replace(
            basis=self.basis.take(rows), absorbed=self.absorbed.take(rows), **by_row
        )


class MixtureModel(NamedTuple):
    """The specification of a mixture. `MixtureInputs` describes some of its fields.

    Attributes
    ----------
    mean_terms, scale_terms
        The nonlinear terms of the mean, and the terms of the log scale.
    columns, scale_columns
        The values of the mean's terms with the basis's columns, and those of the scale's terms.
    cluster
        Which rows may belong to a cluster of outliers, if there is one.
    cost
        The sum of the model's `ModelCosts`.
    """

    columns: Floats
    scale_columns: Floats
    gross_prior: Floats
    cluster_prior: Floats
    inverse_df: float = 0.0
    skewed: bool = False
    mean_terms: tuple[Term, ...] = ()
    scale_terms: tuple[Term, ...] = ()
    cluster: ClusterKind | None = None
    cost: float = 0.0

    @property
    def scale_design(self) -> Floats:
        """The constant and the other terms of the scale. `scale_columns` omits a lone constant."""
        return self.scale_columns if self.scale_terms else np.ones((1, len(self.cluster_prior)))

    def add_mean_terms(self, terms: Sequence[Term], values: Floats) -> Self:
        """Add terms whose `values` have been multiplied by the roots of any row weights."""
        columns = np.concatenate([self.columns[:-1], values, self.columns[-1:]])
        return self._replace(columns=columns, mean_terms=(*self.mean_terms, *terms))

    def add_scale_terms(self, terms: Sequence[Term], values: Floats) -> Self:
        """Add terms to the log scale."""
        columns = np.concatenate([self.scale_design, values])
        return self._replace(scale_columns=columns, scale_terms=(*self.scale_terms, *terms))


def build_gaussian_model(
    data: MixtureData,
    cluster: ClusterKind | None = None,
    cost: float = 0.0,
    location: Floats | None = None,
) -> MixtureModel:
    """Specify a linear mean with Gaussian and homoscedastic noise.

    `location` is each row's probability of being an outlier by its predictors, for ``"direction"``.
    """
    n = len(data.active)
    gross_prior = np.where(data.high_leverage, ROW_PRIORS.leverage_factor, 1.0)
    if location is not None:
        cluster_prior = location / location.mean()
        gross_prior = np.maximum(cluster_prior, ROW_PRIORS.min_gross_factor)
    elif cluster == "leverage":
        cluster_prior = data.high_leverage * (n / np.count_nonzero(data.high_leverage))
    else:
        cluster_prior = np.full(n, float(cluster is not None))
    priors = gross_prior, cluster_prior
    return MixtureModel(data.basis.columns, np.empty((0, n)), *priors, cluster=cluster, cost=cost)


class MixtureFit(NamedTuple):
    """A model with its estimates.

    Attributes
    ----------
    beta, theta
        The coefficients of the mean, and of the log scale.
    score
        The criterion by which mixtures are compared: the log-likelihood less the costs.
    """

    model: MixtureModel
    rows: PackedRows
    totals: MixtureTotals
    scales: NoiseScales = NoiseScales()
    beta: Floats = np.empty(0)
    theta: Floats = np.empty(0)
    score: float = -math.inf

    @property
    def outlier_probability(self) -> Floats:
        """Each row's posterior probability of being an outlier."""
        return self.rows.outlier

    def compute_row_log_likelihoods(self) -> Floats:
        """Compute each row's part of the log-likelihood. An inactive row's is a constant."""
        rows, df = self.rows, self.totals.t_df
        inlier_density = rows.inlier_peak * (1 + rows.t * rows.t / df) ** (-(df + 1) / 2)
        return np.log(inlier_density + rows.outlier_density + 1e-290)

    @property
    def admissible(self) -> bool:
        """Whether most rows are inliers. EM gives NaN if it has excluded all rows."""
        return self.totals.outlier_fraction < 0.5 and not math.isnan(self.score)

    def add_cost(self, cost: float) -> Self:
        """Add to the model's cost."""
        model = self.model._replace(cost=self.model.cost + cost)
        return self._replace(model=model, score=self.score - cost)

    def refit(
        self, data: MixtureData, model: MixtureModel | None = None, target: float = -math.inf
    ) -> MixtureFit:
        """Continue EM, or fit another `model` from these estimates. See `run_em` for `target`."""
        rows, totals = PackedRows(self.rows.values.copy()), self.totals
        if model is not None:
            totals = MixtureTotals(totals.gross, totals.cluster, totals.cell)
        start = MixtureFit(model or self.model, rows, totals, self.scales, theta=self.theta)
        return _maximise(data, start, LIMITS.max_iterations, target)

    def compute_target(self, data: MixtureData, cost: float) -> float:
        """Estimate the log-likelihood that a model of this `cost` needs to beat this fit."""
        return self.score + cost - _compute_log_occam_factor(data, self.model, self.scales)

    def extend_to_all_rows(self, data: MixtureData, sample: Ints, values: Floats) -> MixtureFit:
        """Carry a fit from `sample` to all rows of `data`, where its terms have these `values`.

        The first iteration classifies all rows by the sample's fit, and the second refits.
        """
        n, fitted, totals = len(data.active), self.model, self.totals
        location = None
        if fitted.cluster == "direction":
            members, weights = np.zeros((2, n))
            members[sample], weights[sample] = self.outlier_probability, data.active[sample]
            location = predict_membership(data.basis, members, weights)
        model = build_gaussian_model(data, fitted.cluster, fitted.cost, location)
        model = model._replace(inverse_df=fitted.inverse_df, skewed=fitted.skewed)
        if count := len(fitted.mean_terms):
            model = model.add_mean_terms(
                fitted.mean_terms, values[:count] * data.basis.root_weights
            )
        if fitted.scale_terms:
            model = model.add_scale_terms(fitted.scale_terms, values[count:])
        rows, ratio = allocate_rows(n), n / len(sample)
        rows.values[:, sample] = self.rows.values
        totals = totals._replace(
            gross=totals.gross * ratio, cluster=totals.cluster * ratio, cell=totals.cell * ratio
        )
        return _maximise(data, self._replace(model=model, rows=rows, totals=totals), 2, -math.inf)


def fit_mixture(
    data: MixtureData,
    model: MixtureModel,
    excluded: Mask,
    cluster: Mask | None = None,
    max_iterations: int = LIMITS.max_iterations,
    target: float = -math.inf,
) -> MixtureFit:
    """Run EM from the start that the `excluded` rows are outliers, some of them in a `cluster`."""
    rows = allocate_rows(len(excluded))
    members = np.zeros(len(excluded), dtype=bool) if cluster is None else cluster
    counts = assign_components(data.active, excluded, members, data.cell_outliers, rows.values)
    start = MixtureFit(model, rows, MixtureTotals(*counts))
    return _maximise(data, start, max_iterations, target)


def _maximise(
    data: MixtureData, start: MixtureFit, max_iterations: int, target: float
) -> MixtureFit:
    """Run EM in `start.rows`, and score the result. A new term of the scale starts at 0."""
    (model, rows, totals, scales), n = start[:4], len(data.active)
    theta = np.zeros(len(model.scale_columns))
    if len(theta):
        theta[: len(start.theta)] = start.theta
    priors = data.inlier_prior, model.gross_prior, model.cluster_prior
    shape = model.cluster in ("leverage", "direction"), model.inverse_df, model.skewed
    inputs = MixtureInputs(data.active, data.cell_density, *priors, *shape, data.min_scale)
    # The kernel fits the mean only if `beta` has room for it.
    fits_mean = select_implementation(data.basis, run_em, _fit_mean) is run_em
    beta: Floats = np.empty(len(model.columns) - 1 if fits_mean else 0)
    terms = model.columns, beta, model.scale_columns, theta
    workspace = allocate_workspace(len(beta), len(theta), n)
    for iteration_count in [max_iterations] if fits_mean else [1] * max_iterations:
        if not fits_mean:
            beta = _fit_mean(data, model, rows)
        arguments = inputs, rows.values, scales, totals, *terms, iteration_count, target, *workspace
        done, scales, totals = run_em(*arguments)
        if done:
            break
    score = totals.log_likelihood + _compute_log_occam_factor(data, model, scales)
    score -= model.cost + _compute_contamination_cost(model, totals, n)
    return MixtureFit(model, rows, totals, scales, beta, theta, score)


def _fit_mean(data: MixtureData, model: MixtureModel, rows: PackedRows) -> Floats:
    fit = fit_weighted_least_squares(data.basis, rows.precision, model.columns)
    rows.residual[:], rows.leverage[:] = fit.residuals, fit.leverage
    return fit.beta


def _compute_log_occam_factor(data: MixtureData, model: MixtureModel, scales: NoiseScales) -> float:
    """Integrating out a coefficient gives the scale over the root of Student's information."""
    scale = max((scales.left + scales.right) / 2, data.min_scale)
    information = (1 + model.inverse_df) / (1 + 3 * model.inverse_df)
    return data.occam_count * math.log(scale / math.sqrt(information))


def _compute_contamination_cost(model: MixtureModel, totals: MixtureTotals, n: int) -> float:
    """Charge for many outliers. A cluster alone is free, unless its location pays for it."""
    free_count = 0.0 if model.cluster == "direction" else totals.cluster
    scattered = ((totals.gross + totals.cluster) ** 2 - free_count**2) / n
    excess = max(0.0, totals.outlier_fraction - COSTS.max_usual_contamination)
    return COSTS.contamination * scattered + COSTS.excess_contamination * n * excess**2
