"""The classical and the sandwich estimator of the coefficients' covariance."""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from metareg.kernels.factorisation import compute_eigenpairs
from metareg.kernels.sandwich import add_variance_parts, convert_parts_to_df, correct_scores
from metareg.regression.inference.autoregression import estimate_innovations
from metareg.regression.inference.covariance import Covariance
from metareg.regression.inference.dependence import Dependence
from metareg.regression.inference.weighted_fit import MIN_CURVATURE, WeightedFit
from metareg.support.arrays import Floats
from metareg.support.designs import Design, to_dense
from metareg.support.shapes import iter_row_blocks

NO_LEVELS = np.arange(0)
NORMAL_DF = 1e6  # With this many degrees of freedom, Student's t is normal.


def estimate_classical_covariance(fit: WeightedFit, df_resid: float) -> Covariance:
    """Compute s² (X'WX)⁻¹."""
    assert fit.root is not None
    s = fit.estimate_scale(df_resid)
    root = fit.root * s
    df = np.full(len(fit.coefficients), NORMAL_DF if fit.has_known_scale else df_resid)
    intercepts = -fit.level_means.reshape(len(fit.level_weights), len(root)) @ root
    own = s / np.sqrt(fit.level_weights)
    return fit.build_covariance(root, intercepts, own, intercepts[:, :0], df)


def estimate_sandwich_covariance(
    fit: WeightedFit, X: Floats, df_resid: float, dependence: Dependence, nested_df: int
) -> Covariance:
    """Compute a covariance that holds under heteroscedasticity, and under `dependence`.

    For independent rows it is HC3 (MacKinnon and White 1985), for clusters Liang and Zeger's with
    the usual correction for their number, and for lags Newey and West's. That correction does not
    count the `nested_df` fixed effects that are nested in the clusters. For an autoregression it
    is White's, with the innovations in place of the errors.

    Where the weights depend on the residuals, the bread has their derivative, as for any
    M-estimator. For independent rows, only leverage beyond the average then gets HC3's full
    correction, so that a balanced design is not overcorrected; and a coefficient that few rows
    determine gets few degrees of freedom, by Satterthwaite's approximation.

    With `fit.scale` it is lmrob's (Croux, Dhaene and Hoorelbeke 2003): each row also acts through
    the scale, which matters under skew, and there is no correction for leverage.
    """
    if fit.has_known_scale:
        return estimate_classical_covariance(fit, df_resid)
    weights, residuals = fit.weights, fit.residuals
    kept, variance = weights > 0, float(weights @ residuals**2 / df_resid)
    sensitivity = _compute_sensitivity(fit, X)
    df = np.full(len(fit.coefficients), df_resid)
    if independent := dependence.cov == "robust":
        scores = _compute_corrected_scores(fit, variance, df_resid)
        if fit.derivatives is not None:
            df = _compute_satterthwaite_df(fit, sensitivity, df_resid)
    else:
        scores = weights * residuals
        if dependence.clusters is not None:
            df[:] = dependence.count_clusters(kept) - 1

    # Each row of `sources` is one source of error, and `slopes` and `levels` are their effects.
    sources, penalty, slopes, levels, own = sensitivity
    if fit.scale is not None:
        assert fit.derivatives is not None
        through_scale = residuals * (weights - fit.derivatives)
        shift = sources @ through_scale
        slopes = np.column_stack([slopes, slopes @ shift])
        levels = np.column_stack([levels, levels @ shift + own @ through_scale])
    if dependence.cov == "ar":
        sources, own, scores, df[:] = _convert_to_innovations(fit, sources, own, df_resid)
    sources *= scores  # In place, since it is as large as the table
    if fit.scale is not None:
        sources = np.vstack([sources, fit.scale.influence])
    sources = dependence.pool_scores(sources, kept, df_resid + nested_df)
    meat = sources @ sources.T
    if fit.penalties:
        meat[: len(penalty), : len(penalty)] += variance * penalty
    values, axes = compute_eigenpairs(meat)
    lengths = np.sqrt(np.maximum(values, fit.min_score_variance))
    root = axes * lengths
    if not fit.absorbed.factors:
        return Covariance(slopes @ root, df)
    own = dependence.pool_scores(own * scores, kept, df_resid + nested_df)
    nonzero = lengths > 1e-7 * lengths.max(initial=0)
    shared = own @ sources.T @ (axes / np.where(nonzero, lengths, np.inf))
    if independent:  # No two levels share a row.
        own = np.sqrt((own * own).sum(axis=1))
    return fit.build_covariance(slopes @ root, levels @ root + shared, own, shared, df)


def _convert_to_innovations(
    fit: WeightedFit, sources: Floats, own: Design, df_resid: float
) -> tuple[Floats, Floats, Floats, float]:
    """Return `sources` and `own` by innovation instead of by row, the innovations, and their df."""
    roots = np.sqrt(fit.weights)
    sources, own = sources * roots, to_dense(own) * roots
    smooth_count = max(float(np.vecdot(sources[:, 1:], sources[:, :-1]).sum()), 0) + bool(len(own))
    innovations = estimate_innovations(roots * fit.residuals, roots > 0, smooth_count, df_resid)
    sources, own = innovations.propagate(sources), innovations.propagate(own)
    return sources, own, innovations.values, innovations.df


class _Sensitivity(NamedTuple):
    """How the coefficients respond to each row's score.

    Attributes
    ----------
    whitened, penalty
        The rows by column, and any ridge, in coordinates where they add up to the identity.
    slopes, levels
        The maps from `whitened` to the change in the coefficients, and in the absorbed intercepts.
    own
        Each row's further effect on the intercept of its own level.
    """

    whitened: Floats
    penalty: Floats
    slopes: Floats
    levels: Floats
    own: Design


def _compute_sensitivity(fit: WeightedFit, X: Floats) -> _Sensitivity:
    """Apply the bread of the sandwich."""
    root, weights = fit.root, fit.weights
    assert root is not None
    whitened = np.empty((len(root), len(X)))
    for rows in iter_row_blocks(*X.shape):
        np.matmul(root.T, fit.build_design(X, rows).T, out=whitened[:, rows])
        whitened[:, rows] *= weights[rows] > 0
    penalty = np.zeros((len(root), len(root)))
    if fit.penalties:
        penalty = np.eye(len(root)) - _compute_gram(whitened, weights)
    derivatives = weights if fit.derivatives is None else fit.derivatives
    derivatives, means, own = fit.centre_scores(whitened, derivatives)
    if fit.derivatives is None:
        return _Sensitivity(whitened, penalty, root, -means, own)
    bread, axes = compute_eigenpairs(_compute_gram(whitened, derivatives) + penalty)
    # Negative derivatives can cancel a direction's curvature, which would make its error infinite.
    inverse = (axes / np.maximum(bread, MIN_CURVATURE)) @ axes.T
    return _Sensitivity(whitened, penalty, root @ inverse, -means @ inverse, own)


def _compute_gram(columns: Floats, weights: Floats) -> Floats:
    blocks = iter_row_blocks(len(weights), len(columns))
    return reduce(add, ((columns[:, rows] * weights[rows]) @ columns[:, rows].T for rows in blocks))


def _compute_corrected_scores(fit: WeightedFit, variance: float, df_resid: float) -> Floats:
    """Compute the scores of independent rows, with HC3's correction unless the fit has a scale."""
    hc3, scores = fit.scale is None, np.empty(len(fit.weights))
    correct_scores(fit.weights, fit.residuals, fit.hat_values, variance, hc3, scores)
    if hc3 and fit.derivatives is not None:
        scores *= (df_resid / int(np.count_nonzero(fit.weights))) ** 0.5
    return scores


def _compute_satterthwaite_df(
    fit: WeightedFit, sensitivity: _Sensitivity, df_resid: float
) -> Floats:
    """Compute each coefficient's degrees of freedom, from the rows' parts of its variance."""
    slopes, weights, hat_values = sensitivity.slopes, fit.weights, fit.hat_values
    slopes = slopes / np.abs(slopes).max(axis=1, initial=1e-300, keepdims=True)
    sums = np.zeros((len(slopes), 3))
    for rows in iter_row_blocks(len(weights), len(slopes)):
        effects = slopes @ sensitivity.whitened[:, rows]
        add_variance_parts(effects, weights[rows], hat_values[rows], NO_LEVELS, sums)
    for factor in fit.absorbed.factors:
        by_level, effects = np.zeros((len(factor.dummies), 3)), sensitivity.own.sum(axis=0)[None]
        add_variance_parts(effects, weights, hat_values, factor.codes, by_level)
        through_slopes = np.sum((factor.contrasts @ sensitivity.levels) ** 2, axis=1)
        by_level = abs(factor.contrasts) @ by_level
        sums = np.vstack([sums, by_level + np.outer(through_slopes, [1, 0, 1])])
    df = np.empty(len(sums))
    convert_parts_to_df(sums, float(df_resid), df)
    return df
