"""The covariance of the coefficients, stored without a matrix of levels by levels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.designs import Design, as_sparse, build_diagonal, build_indicators, to_dense

MIN_EIGENVALUE = 1e-10  # Of a correlation matrix. A smaller one is rounding error.
BLOCK_SIZE = 4096  # The combinations whose variances are computed at a time


@dataclass(frozen=True)
class Covariance:
    """The covariance `root` times its transpose, and each coefficient's degrees of freedom.

    The methods take a `matrix` whose rows are linear combinations of the coefficients.
    """

    root: Floats
    df: Floats

    def compute_errors(self, matrix: Design | None = None) -> Floats:
        """Compute the standard error of each combination, or by default of each coefficient."""
        root = self.root if matrix is None else matrix @ self.root
        return np.sqrt(np.vecdot(root, root))

    def compute_prediction_errors(self, matrix: Design) -> Floats:
        """Compute the errors that a prediction interval adds to the noise of a new row."""
        return self.compute_errors(matrix)

    def find_undefined(self, matrix: Design | None = None) -> Mask:
        """Mark the combinations, or by default the coefficients, whose error is NaN."""
        return np.zeros((self.root if matrix is None else matrix).shape[0], dtype=bool)

    def compute_matrix(self, matrix: Design) -> Floats:
        """Compute the covariance of the combinations."""
        return (root := matrix @ self.root) @ root.T

    def compute_root(self, matrix: Floats) -> Floats:
        """Compute R such that RR' is the covariance of the combinations."""
        return matrix @ self.root

    def embed(self, indices: Ints, count: int) -> Self:
        """Move the coefficients to `indices` among `count`, of which the others are constant."""
        root, df = np.zeros((count, self.root.shape[1])), np.zeros(count)
        root[indices], df[indices] = self.root, self.df
        return replace(self, root=root, df=df)


@dataclass(frozen=True)
class WithinCovariance(Covariance):
    """A covariance plus what the rows of each absorbed level add to the error of its intercept.

    Attributes
    ----------
    contrasts
        The sparse map from the levels' intercepts to the coefficients.
    own
        A sparse root of the covariance of those errors, with a row for each level.
    shared
        The part of `own`, by coefficient, that is correlated with the slopes. `root` has it too.
    """

    contrasts: Design
    own: Design
    shared: Floats

    def compute_errors(self, matrix: Design | None = None) -> Floats:
        """Compute the standard errors, a block at a time."""
        if matrix is None:
            matrix = build_diagonal(np.ones(len(self.root)))
        variances = np.empty(matrix.shape[0])
        for start in range(0, len(variances), BLOCK_SIZE):
            roots = self._compute_roots(matrix[start : start + BLOCK_SIZE])
            root, own, shared = ((each * each).sum(axis=1) for each in roots)
            variances[start : start + BLOCK_SIZE] = root + np.maximum(own - shared, 0)
        return np.sqrt(variances)

    def compute_matrix(self, matrix: Design) -> Floats:
        """Compute the covariance of the combinations."""
        root, own, shared = (to_dense(each @ each.T) for each in self._compute_roots(matrix))
        return root + own - shared

    def compute_root(self, matrix: Floats) -> Floats:
        """Factorise the covariance of the combinations."""
        covariance = self.compute_matrix(as_sparse(matrix))
        errors = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        values, axes = np.linalg.eigh(covariance / errors / errors[:, None])
        return errors[:, None] * axes * np.sqrt(values * (values > MIN_EIGENVALUE))

    def embed(self, indices: Ints, count: int) -> Self:
        """Move the coefficients, and the levels' maps with them."""
        move = as_sparse(build_indicators(indices, count).T)
        embedded = super().embed(indices, count)
        return replace(embedded, contrasts=move @ self.contrasts, shared=move @ self.shared)

    def _compute_roots(self, matrix: Design) -> tuple[Floats, Design, Floats]:
        own = as_sparse(matrix @ self.contrasts) @ self.own
        return matrix @ self.root, own, matrix @ self.shared
