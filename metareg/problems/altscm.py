"""ALTSCM: LTS with a penalty on the ratio of column norms (Roozbeh et al. 2022)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.compiler import compiled_methods
from metareg.kernels.conditioning import (
    Gram,
    KernelNorms,
    create_gram,
    create_kernel_norms,
)
from metareg.kernels.least_squares import SubsetFit, create_subset_fit
from metareg.problems.bounds import PenaltyBound, build_penalty_bound
from metareg.problems.lts import Ridge
from metareg.problems.penalised import PenalisedLTS
from metareg.support.arrays import Mask
from metareg.support.checks import check_choice
from metareg.support.shapes import exceeds_rows


@compiled_methods
class PsiMoves(NamedTuple):
    """The LTS move evaluator, extended with incremental updates of G's column norms."""

    mask: Mask
    fit: SubsetFit
    norms: Gram | KernelNorms
    mu: float

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped."""
        return self.propose_fit(first, second) + self.mu * self.compute_penalty()

    def propose_fit(self, first: int, second: int) -> float:
        """Return the RSS with up to two bits flipped."""
        return self.fit.propose(first, second)

    def compute_penalty(self) -> float:
        """Return Ψ for the last proposal."""
        return self.norms.compute_psi(self.fit)

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        self.fit.accept()
        self.norms.commit(self.fit)


class ALTSCM(PenalisedLTS):
    """RSS + μ Ψ(G), where Ψ is G's largest column norm over its smallest.

    RSS and G = X'X are taken over the kept rows. Ψ is a lower bound on G's condition number.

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
        As for `LTS`. It is needed when there are h or more predictors.
    norm : {1, 2, inf}, default 2
        The norm of a column. With more predictors than rows, only 2.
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
    >>> ALTSCM(*datasets.load("stackloss"), mu=0.5).h
    16
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        h: int | None = None,
        mu: float | None = None,
        ridge: Ridge = 0,
        norm: float = 2,
        fit_intercept: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        super().__init__(X, y, h, ridge, fit_intercept, weights)
        uses_kernel = exceeds_rows(self.n, self.p)
        check_choice("norm", norm, [2] if uses_kernel else [1, 2, math.inf])
        self.norm = norm
        design = self._compute_weighted_design()
        design = design[:, design.any(axis=0)]  # A column of zeros would make every Ψ infinite.
        self._kernel = design @ design.T if uses_kernel else None
        self._design = np.ascontiguousarray(design if uses_kernel else design.T)
        self._set_mu(mu)

    def _build_penalised_moves(self, mu: float) -> PsiMoves:
        fit = create_subset_fit(self.basis)
        if self._kernel is None:
            return PsiMoves(fit.mask, fit, create_gram(self._design, self.norm), mu)
        return PsiMoves(fit.mask, fit, create_kernel_norms(self._design, self._kernel), mu)

    def build_penalty_bound(self, mask: Mask) -> PenaltyBound | None:
        """Bound Ψ by the ratio of the two columns of G that give it at `mask`.

        Parameters
        ----------
        mask : ndarray of bool, shape (n,)
            A good mask, at which the bound is exact.

        Returns
        -------
        PenaltyBound or None
            The bound, or None with more predictors than rows.
        """
        if self._kernel is not None:
            return None
        design = self._design
        gram = design[:, ~mask] @ design[:, ~mask].T
        norms = np.linalg.norm(gram, self.norm, axis=0)
        largest, smallest = norms.argmax(), norms.argmin()
        # By Hölder's inequality, a column's norm is at least its product with this direction.
        column = gram[largest] / (norms[largest] or 1)
        direction = np.sign(column) if self.norm == 1 else column
        if self.norm == math.inf:
            direction = np.sign(column) * (np.arange(len(column)) == np.abs(column).argmax())
        numerators = design[largest] * (direction @ design)
        return build_penalty_bound(numerators, (design[smallest] * design).T, self.mu, self.norm)
