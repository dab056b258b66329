"""MLTSCM: LTS with a penalty on the condition number (Roozbeh et al. 2022)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.basis import Basis
from metareg.kernels.compiler import compiled_methods
from metareg.kernels.conditioning import (
    Gram,
    compute_extreme_eigenvalues,
    compute_inverse_norm,
    create_gram,
)
from metareg.kernels.least_squares import TRIAL, SubsetFit, create_subset_fit
from metareg.kernels.linalg import copy
from metareg.kernels.moves import NO_BIT
from metareg.problems.bounds import PenaltyBound, build_penalty_bound
from metareg.problems.lts import Ridge
from metareg.problems.penalised import PenalisedLTS
from metareg.support.arrays import Floats, Mask
from metareg.support.errors import InvalidDataError, format_option

MAX_DIRECT_CONDITION = 1e4  # Above it, G's smallest eigenvalue loses too many digits to rounding.


@compiled_methods
class ConditionMoves(NamedTuple):
    """The LTS move evaluator, extended with G's condition number."""

    mask: Mask
    fit: SubsetFit
    unpenalised_fit: SubsetFit  # The source of G⁻¹. It is `fit` itself if there is no ridge.
    has_ridge: bool
    gram: Gram
    transform: Floats
    mu: float

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped."""
        return self.propose_fit(first, second) + self.mu * self.compute_penalty()

    def propose_fit(self, first: int, second: int) -> float:
        """Return the RSS with up to two bits flipped."""
        if self.has_ridge and first == NO_BIT:
            copy(self.mask, self.unpenalised_fit.mask)
        if self.has_ridge:
            self.unpenalised_fit.propose(first, second)
        return self.fit.propose(first, second)

    def compute_penalty(self) -> float:
        """Return G's condition number for the last proposal."""
        unpenalised_fit, (size, rank) = self.unpenalised_fit, self.transform.shape
        self.gram.update_trial(unpenalised_fit)
        if rank < size or not abs(unpenalised_fit.get_trial_log_det()) < math.inf:
            return math.inf
        smallest, largest = compute_extreme_eigenvalues(self.gram.matrix[TRIAL])
        if largest < MAX_DIRECT_CONDITION * smallest:
            return largest / smallest
        unpenalised_fit.invert_trial()  # Use 1 / λmin(G) = λmax(G⁻¹), which is accurate.
        return largest * compute_inverse_norm(unpenalised_fit.inverse[TRIAL], self.transform)

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        self.fit.accept()
        if self.has_ridge:
            self.unpenalised_fit.accept()
        self.gram.commit(self.unpenalised_fit)


class MLTSCM(PenalisedLTS):
    """RSS + μ λmax(G) / λmin(G).

    RSS and G = X'X are taken over the kept rows, so the penalty is G's condition number.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,)
        The response.
    h : int, optional
        The number of rows to keep: three quarters by default, and no fewer than LTS keeps.
    mu : float, optional
        The penalty's weight. By default both terms are equal at a robust pilot fit.
    ridge : float or "auto", default 0
        As for `LTS`. It changes the RSS, and not G.
    fit_intercept : bool, default True
        Whether the model has an intercept.
    weights : array-like of shape (n,), optional
        The rows' precisions, by which their squared residuals are multiplied.

    References
    ----------
    Roozbeh, Babaie-Kafaki and Maanavi (2022).

    Examples
    --------
    >>> from metareg import datasets
    >>> MLTSCM(*datasets.load("stackloss"), mu=0.5).h
    16
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        h: int | None = None,
        mu: float | None = None,
        ridge: Ridge = 0,
        fit_intercept: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        super().__init__(X, y, h, ridge, fit_intercept, weights)
        if self.q > self.h:
            raise InvalidDataError(
                f"G is singular for every h = {self.h} rows of {self.q} columns, so its condition "
                f"number is infinite. Use ALTSCM with {format_option('ridge', 'auto')}."
            )
        self._unpenalised_basis = self.basis
        if self.ridge:
            self._unpenalised_basis = Basis(
                self.X, self.y, self.fit_intercept, weights=self.weights
            )
        self._transform = self._unpenalised_basis.map_to_design(
            np.eye(self._unpenalised_basis.size)
        )
        self._design = np.ascontiguousarray(self._compute_weighted_design().T)
        self._set_mu(mu)

    @property
    def move_cost(self) -> int:
        """The approximate multiplication count of computing G's eigenvalues."""
        return 4 * self.q**3

    def _build_penalised_moves(self, mu: float) -> ConditionMoves:
        fit, has_ridge = create_subset_fit(self.basis), self.ridge > 0
        unpenalised_fit = create_subset_fit(self._unpenalised_basis) if has_ridge else fit
        return ConditionMoves(
            fit.mask,
            fit,
            unpenalised_fit,
            has_ridge,
            create_gram(self._design),
            self._transform,
            mu,
        )

    def build_penalty_bound(self, mask: Mask) -> PenaltyBound | None:
        """Bound the condition number by G's Rayleigh quotients at the eigenvectors of `mask`.

        Parameters
        ----------
        mask : ndarray of bool, shape (n,)
            A good mask, at which the bound is exact.

        Returns
        -------
        PenaltyBound or None
            The bound.
        """
        design = self._design
        directions = np.linalg.svd(design[:, ~mask], full_matrices=False).U[:, [0, -1]].T
        largest, smallest = np.abs(directions @ design)
        smallest += 1e-14 * np.abs(directions[1]) @ np.abs(design)  # Its rounding error
        return build_penalty_bound(largest**2, smallest**2, self.mu, 1)
