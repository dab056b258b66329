"""Variance inflation factors and the condition number."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
lazy from scipy.sparse.linalg import svds

from metareg.kernels.factorisation import add_rows, compute_inverse_root
from metareg.regression.factors import AbsorbedFactor
from metareg.support.arrays import MAX_MAGNITUDE, Floats, Ints
from metareg.support.shapes import iter_row_blocks

MIN_PIVOT = 1e-17  # A column that others explain exactly still gets a finite, huge VIF.
MAX_SVD_COLUMNS = 300  # Columns up to which all singular values are computed


class Collinearity:
    """How nearly the columns of X, weighted and perhaps `centred`, depend on each other.

    Attributes
    ----------
    vif : ndarray
        Each column's variance inflation factor, given the other columns and any `absorbed` factor.
    condition_number : float
        That of the correlation matrix, within that factor's levels.
    """

    def __init__(self, X: Floats, centred: bool, weights: Floats, absorbed: AbsorbedFactor) -> None:
        p = X.shape[1]
        self.vif, self.condition_number = np.full(p, np.inf), math.inf if p else 1.0
        if p == 0 or p + centred > np.count_nonzero(weights):
            return
        centre = weights @ X / weights.sum() * centred
        total = within = _factorise(X, weights, lambda rows: centre)
        for factor in absorbed.factors:
            means = factor.compute_means(X, weights)
            within = _factorise(X, weights, partial(_select_level_means, means, factor.codes))
        total_norms, within_norms = _compute_row_norms(total), _compute_row_norms(within)
        inverse = compute_inverse_root(_clip_pivots(within / within_norms))
        largest = _compute_spectral_norm(within / within_norms)
        self.condition_number = (largest * _compute_spectral_norm(inverse)) ** 2
        # Square roots of the correlation matrix and of its inverse, by row
        self._roots = total / total_norms, inverse * (total_norms / within_norms)
        self.vif = np.einsum("ij,ij->i", self._roots[1], self._roots[1])

    def compute_gvif(self, columns: Ints) -> float:
        """Compute Fox and Monette's (1992) GVIF of k columns, to the power 1/k.

        That is on the scale of a VIF, and does not depend on how a factor is coded.
        """
        if not len(columns):
            return math.nan
        if len(columns) == 1 or math.isinf(self.condition_number):
            return float(self.vif[columns[0]])
        lengths = [np.linalg.svd(root[columns], compute_uv=False) for root in self._roots]
        return float(np.exp(2 * np.log(np.maximum(lengths[0] * lengths[1], 1e-100)).mean()))


def _factorise(X: Floats, weights: Floats, centres: Callable[[slice], Floats]) -> Floats:
    """Factorise the centred rows, a block at a time, so that the table is never copied."""
    factor = np.zeros((X.shape[1], X.shape[1]))
    for rows in iter_row_blocks(*X.shape):
        add_rows(factor, (X[rows] - centres(rows)) * np.sqrt(weights[rows])[:, None])
    return factor


def _select_level_means(means: Floats, codes: Ints, rows: slice) -> Floats:
    return means[codes[rows]]


def _compute_row_norms(factor: Floats) -> Floats:
    return np.maximum(np.linalg.norm(factor, axis=1, keepdims=True), 1e-300)


def _clip_pivots(factor: Floats) -> Floats:
    np.fill_diagonal(factor, np.maximum(factor.diagonal(), MIN_PIVOT))
    return factor


def _compute_spectral_norm(matrix: Floats) -> float:
    """Find the largest singular value. Among many, iterating is quicker than finding them all."""
    if not np.abs(matrix).max() < MAX_MAGNITUDE**0.5:
        return math.inf
    if len(matrix) <= MAX_SVD_COLUMNS:
        return float(np.linalg.norm(matrix, 2))
    start = np.random.default_rng(0).normal(size=len(matrix))
    return float(svds(matrix, 1, tol=1e-5, v0=start, return_singular_vectors=False)[0])
