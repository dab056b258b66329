"""The combinations of coefficients that rest on one cluster, and so have no clustered error.

If a direction of the design is nonzero in one cluster only, the residuals of that cluster are
orthogonal to it. Its score is then 0 whatever the noise, and the sandwich omits its variance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metareg.kernels.factorisation import compute_eigenpairs
from metareg.regression.columns import iter_level_rows
from metareg.regression.inference.covariance import MIN_EIGENVALUE, Covariance
from metareg.regression.inference.estimators import (
    estimate_classical_covariance,
)
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.designs import Design, as_sparse, build_indicators

MAX_LEVERAGE = 0.99  # A direction rests on a cluster that holds more of its information.
MAX_OMITTED = 0.05  # The fraction of a combination's classical variance in such directions


@dataclass(frozen=True)
class PartialCovariance(Covariance):
    """A `clustered` covariance that is NaN where `omitted` is a material part of `classical`."""

    clustered: Covariance
    classical: Covariance
    omitted: Covariance

    def find_undefined(self, matrix: Design | None = None) -> Mask:
        """Mark the combinations, or by default the coefficients, that rest on one cluster."""
        limits = MAX_OMITTED**0.5 * self.classical.compute_errors(matrix)
        return self.omitted.compute_errors(matrix) > limits

    def compute_errors(self, matrix: Design | None = None) -> Floats:
        """Compute the clustered errors, or NaN."""
        return np.where(self.find_undefined(matrix), np.nan, self.clustered.compute_errors(matrix))

    def compute_prediction_errors(self, matrix: Design) -> Floats:
        """Compute the clustered errors, or else the classical ones."""
        errors = self.compute_errors(matrix)
        return np.where(np.isnan(errors), self.classical.compute_errors(matrix), errors)

    def compute_matrix(self, matrix: Design) -> Floats:
        """Compute the covariance, with NaN in the row and column of an undefined combination."""
        covariance, undefined = self.clustered.compute_matrix(matrix), self.find_undefined(matrix)
        covariance[undefined] = covariance[:, undefined] = np.nan
        return covariance

    def compute_root(self, matrix: Floats) -> Floats:
        """Factorise the covariance. It is NaN if anything in the span of `matrix` is undefined."""
        rows = as_sparse(matrix)
        if not self.find_undefined(rows).any():
            classical = self.classical.compute_matrix(rows)
            errors = np.sqrt(np.maximum(classical.diagonal(), 1e-300))
            excess = self.omitted.compute_matrix(rows) - MAX_OMITTED * classical
            if (np.linalg.eigvalsh(excess / errors / errors[:, None]) <= MIN_EIGENVALUE).all():
                return self.clustered.compute_root(matrix)
        return np.full((len(matrix), 1), np.nan)

    def embed(self, indices: Ints, count: int) -> Self:
        """Move the coefficients in all three covariances."""
        clustered = self.clustered.embed(indices, count)
        return replace(
            self,
            root=clustered.root,
            df=clustered.df,
            clustered=clustered,
            classical=self.classical.embed(indices, count),
            omitted=self.omitted.embed(indices, count),
        )


def mask_single_clusters(
    clustered: Covariance, fit: WeightedFit, X: Floats, clusters: Ints, df_resid: float
) -> Covariance:
    """Make `clustered` NaN for the combinations that rest on one cluster, if there are any."""
    assert fit.root is not None
    whitened = fit.build_design(X) @ fit.root * np.sqrt(fit.weights)[:, None]
    values, axes = np.linalg.eigh(whitened.T @ whitened)  # The identity, unless there is a ridge
    axes, lengths = axes[:, values > MIN_EIGENVALUE], np.sqrt(values[values > MIN_EIGENVALUE])
    cells = _Cells(fit, clusters)
    found = list(_iter_directions(whitened @ (axes / lengths), clusters, cells))
    if not found and not cells.nested.any():
        return clustered
    scale, root = fit.estimate_scale(df_resid), fit.root @ (axes * lengths)
    directions = np.hstack([np.empty((len(lengths) + len(cells.nested), 0)), *found]) * scale
    slopes = root @ directions[: len(lengths)]
    means = fit.level_means.reshape(len(cells.nested), len(root))
    intercepts = directions[len(lengths) :] - means @ slopes
    own = scale * cells.nested / np.sqrt(fit.level_weights)
    omitted = fit.build_covariance(slopes, intercepts, own, intercepts[:, :0], clustered.df)
    classical = estimate_classical_covariance(fit, df_resid)
    return PartialCovariance(clustered.root, clustered.df, clustered, classical, omitted)


class _Cells:
    """The intersections of an absorbed factor's levels with the clusters. None without a factor.

    Attributes
    ----------
    levels, clusters, outside_weights
        Each cell's level and cluster, and the weight of its level in the other clusters.
    members
        A sparse row for each cell, with the roots of its rows' weights.
    nested
        For each level, whether it rests on one cluster.
    """

    def __init__(self, fit: WeightedFit, clusters: Ints) -> None:
        self.level_weights = fit.level_weights
        self.levels = self.clusters = np.arange(0)
        self.members: Design = np.empty((0, len(clusters)))
        for factor in fit.absorbed.factors:
            cluster_count = int(clusters.max()) + 1
            keys, codes = np.unique(factor.codes * cluster_count + clusters, return_inverse=True)
            self.levels, self.clusters = np.divmod(keys, cluster_count)
            self.members = as_sparse(build_indicators(codes, len(keys)).T * np.sqrt(fit.weights))
        totals = self.level_weights[self.levels]
        outside = totals - self.members @ np.sqrt(fit.weights)
        self.nested = np.zeros(len(self.level_weights), dtype=bool)
        self.nested[self.levels[outside <= (1 - MAX_LEVERAGE) * totals]] = True
        self.outside_weights = np.where(outside > MIN_EIGENVALUE * totals, outside, np.inf)


def _iter_directions(basis: Floats, clusters: Ints, cells: _Cells) -> Iterator[Floats]:
    """Yield orthonormal directions of each cluster that the other clusters do not determine.

    A direction is a column: its coefficients in the orthonormal `basis`, then those of the levels.
    """
    # Without a cluster, the Gram matrix loses its rows, and the shift in the means of its levels.
    shifts = cells.members @ basis / np.sqrt(cells.outside_weights)[:, None]
    rows, owners = np.vstack([basis, shifts]), np.append(clusters, cells.clusters)
    traces = np.bincount(owners, np.vecdot(rows, rows))
    for _, members in iter_level_rows(owners, traces > MAX_LEVERAGE):
        _, lengths, axes = np.linalg.svd(rows[members], full_matrices=False)
        if not (slopes := axes[lengths**2 > MAX_LEVERAGE].T).size:
            continue
        own = members[members >= len(basis)] - len(basis)
        levels = np.zeros((len(cells.nested), slopes.shape[1]))
        levels[cells.levels[own]] = shifts[own] @ slopes / cells.outside_weights[own, None] ** 0.5
        values, axes = compute_eigenpairs(
            slopes.T @ slopes + levels.T * cells.level_weights @ levels
        )
        yield np.vstack([slopes, levels]) @ (axes / np.sqrt(values))
