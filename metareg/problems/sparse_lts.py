"""Sparse least trimmed squares (Alfons, Croux and Gelper 2013)."""

import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.basis import Basis
from metareg.kernels.block_lasso import BlockLasso
from metareg.kernels.factorisation import compute_hat_diagonal
from metareg.kernels.lasso import (
    Lasso,
    build_screening_rows,
    create_lasso,
    estimate_solve_cost,
    get_max_active_count,
)
from metareg.kernels.least_squares import Refit, compute_deletion_residuals
from metareg.kernels.moves import Moves
from metareg.kernels.spread import compute_location_and_scale
from metareg.problems.metering import RescoringMoves
from metareg.problems.trimmed import TrimmedProblem
from metareg.support.arrays import MAX_COLUMNS, Floats, Ints, Mask
from metareg.support.checks import check_number
from metareg.support.errors import InvalidDataError
from metareg.support.shapes import iter_row_blocks

WINSOR_LIMIT = 4  # In robust standard deviations: inliers are rarely clipped.
MAX_COMPILED_WORK = 2e8  # Above this, one compiled solve could delay a KeyboardInterrupt.


class SparseLTS(TrimmedProblem):
    """The lowest RSS + h λ Σ|slopes| over the h kept rows. At h = n this is the lasso.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,)
        The response.
    h : int, optional
        The number of rows to keep; three quarters by default.
    lam : float, optional
        The penalty λ, which is twice scikit-learn's alpha. The default is a tenth of `lam_max`.
    fit_intercept : bool, default True
        Whether the model has an intercept.
    weights : array-like of shape (n,), optional
        The rows' precisions, by which their squared residuals are multiplied.

    References
    ----------
    Alfons, Croux and Gelper (2013). Sparse least trimmed squares regression for analyzing
    high-dimensional large data sets. Annals of Applied Statistics 7, 226-248.

    Examples
    --------
    >>> from metareg import datasets
    >>> SparseLTS(*datasets.load("stackloss"), lam=0.5).h
    16
    """

    _warm_solver: BlockLasso | None = None

    has_own_coefficients = True  # `score` below is the inherited objective.
    confirmed_stall_limit = 128  # Later perturbations seldom improve, and each takes many solves.

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        h: int | None = None,
        lam: float | None = None,
        fit_intercept: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        self._set_data(X, y, fit_intercept)
        self._set_weights(weights)
        if min(self.n, self.p) > 5 * MAX_COLUMNS:
            raise InvalidDataError(
                f"Sparse LTS needs at most {5 * MAX_COLUMNS:,} rows or predictors, but X has shape "
                f"({self.n}, {self.p})."
            )
        self._set_h(h, self.three_quarters_h, 2)
        self.basis = Basis(self.X, self.y, self.fit_intercept, rotate=False, weights=self.weights)
        self._screening_rows = build_screening_rows(self.basis) if self.compiled else None
        self.lam = self.lam_max() / 10 if lam is None else check_number("lam", lam)
        if self.lam == 0 and self.p >= self.h:
            raise ValueError(
                f"With {self.p} predictors and h = {self.h}, lam must be above 0, not {lam!r}."
            )

    def lam_max(self) -> float:
        """Estimate the smallest λ that leaves every slope zero.

        Returns
        -------
        float
            That λ, computed on winsorised data so that outliers do not inflate it.
        """
        columns = self.basis.columns[int(self.fit_intercept) :]
        bound = WINSOR_LIMIT * compute_location_and_scale(columns[-1:])[1][0]
        response = np.clip(columns[-1], -bound, bound)
        response -= response.mean() * self.fit_intercept
        gradient = np.empty(self.p)
        for block in iter_row_blocks(self.p, self.n):  # Blocks of columns bound the memory use.
            gradient[block] = np.abs(columns[block].clip(-WINSOR_LIMIT, WINSOR_LIMIT) @ response)
        scales = np.where(np.isfinite(self.basis.scale), self.basis.scale, 0)
        return float(2 * (gradient * scales).max(initial=0) / self.n) or 1.0

    def with_lam(self, lam: float) -> Self:
        """Change the penalty, without copying the data.

        Parameters
        ----------
        lam : float
            The new λ.

        Returns
        -------
        SparseLTS
            A new problem.
        """
        problem = copy.copy(self)
        problem.lam = check_number("lam", lam)
        return problem

    def with_warm_start(self) -> Self:
        """Return a warm-starting copy for repeated fits to a large table. It is not thread-safe.

        Returns
        -------
        SparseLTS
            A new problem, each of whose refits starts from the one before, even after `with_lam`.
        """
        problem = copy.copy(self)
        problem._warm_solver = BlockLasso(self.basis, self.lam)
        return problem

    @property
    def compiled(self) -> bool:  # type: ignore[override]
        """Whether the lasso is solved by compiled code, and not by matrix products."""
        return (
            self._warm_solver is None and estimate_solve_cost(self.n, self.p) <= MAX_COMPILED_WORK
        )

    @property
    def effort_multiplier(self) -> float:
        """The multiplier of `auto`'s effort, which is below 1 if a lasso solve is expensive."""
        return min(1, MAX_COMPILED_WORK / max(1, estimate_solve_cost(self.n, self.p)))

    @property
    def row_cost(self) -> int:
        """The approximate multiplication count per row of one concentration step."""
        return 2000 + self.p

    @property
    def max_rank(self) -> int:
        """The maximum size of the active set, or 0 to disable pairwise exchange."""
        return get_max_active_count(self.basis) if self.compiled else 0

    def create_trimmer(self, basis: Basis) -> Lasso | BlockLasso:
        """Create a lasso fit for concentration steps.

        Parameters
        ----------
        basis : Basis
            The data, or some of its rows, in working coordinates.

        Returns
        -------
        Lasso or BlockLasso
            The fit.
        """
        if not self.compiled:
            return BlockLasso(basis, self.lam, self._warm_solver if basis is self.basis else None)
        return create_lasso(
            basis,
            self._screening_rows if basis is self.basis else build_screening_rows(basis),
            self.lam,
        )

    def _build_moves(self) -> Moves:
        fit = self.create_trimmer(self.basis)
        return fit if isinstance(fit, Lasso) else RescoringMoves(fit.score, self.n)

    def _prepare_solver(self, weights: Floats) -> Lasso | BlockLasso:
        if self._warm_solver is not None:
            self._warm_solver.lam = self.lam
        fit = self._warm_solver or self.create_trimmer(self.basis)
        fit.mask[:], fit.case_weights[:] = False, weights
        return fit

    def score(self, mask: Mask) -> float:
        """Compute the objective of one mask from scratch.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        float
            The objective; lower is better.
        """
        fit = self._prepare_solver(np.ones(self.n))
        fit.mask[:] = self.as_masks(mask)
        return fit.refit()

    def rss_limit(self, objective: float, aside: int) -> float:
        """Bound the RSS of a better mask by the objective, if q < h / 2.

        Parameters
        ----------
        objective : float
            The objective of the incumbent mask.
        aside : int
            The number of rows that the mask excludes.

        Returns
        -------
        float
            The largest RSS that such a mask can have; infinite if no bound is known.
        """
        return objective if self.q < self.h / 2 else np.inf

    def refit(self, mask: Mask) -> Refit:
        """Fit the lasso on the kept rows. `mask` need not be feasible.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        Refit
            The fit in working coordinates, with every row's residual and leverage.
        """
        return self.refit_weighted(1.0 - np.asarray(mask, dtype=bool))

    def refit_weighted(self, weights: Floats) -> Refit:
        """Minimise Σ w r² + Σ w × λ × Σ|slopes|.

        Parameters
        ----------
        weights : ndarray of shape (n,)
            Each row's w, from 0 to 1.

        Returns
        -------
        Refit
            The fit in working coordinates, with every row's residual and leverage.
        """
        fit, beta = self._prepare_solver(weights), np.zeros(self.basis.size)
        fit.refit()
        active, beta[active], factor = fit.solution()
        leverage = compute_hat_diagonal(factor, self.basis.columns[active], self.n)
        return Refit(beta, fit.residuals.copy(), leverage, None)

    def estimate_deletion_residuals(self, weights: Floats) -> tuple[Floats, Floats, float]:
        """Fit the weighted lasso, and apply the leave-one-out formula to its active columns.

        Parameters
        ----------
        weights : ndarray of shape (n,)
            Each row's weight, from 0 to 1.

        Returns
        -------
        beta : ndarray
            The coefficients in working coordinates.
        residuals : ndarray of shape (n,)
            Each row's approximate residual from a fit without it.
        residual_df : float
            The residual degrees of freedom. With few, the approximation fails.
        """
        fit = (self if self._warm_solver else self.with_warm_start())._prepare_solver(weights)
        assert isinstance(fit, BlockLasso)
        fit.refit()
        beta, hat_values = fit.beta.copy(), fit.gram.compute_hat_values(fit.active)
        residuals = compute_deletion_residuals(fit.residuals, hat_values)
        return beta, residuals, float(weights @ (1 - hat_values))

    def compute_held_out_errors(self, weights: Floats, folds: Ints) -> Floats:
        """Predict each fold from the weighted lasso on the other folds.

        Parameters
        ----------
        weights : ndarray of shape (n,)
            Each row's weight, from 0 to 1.
        folds : ndarray of int, shape (n,)
            Each row's fold, counted from 0.

        Returns
        -------
        ndarray of shape (n,)
            Each row's response minus its prediction.
        """
        fit, errors = self._prepare_solver(weights), np.empty(self.n)
        for fold in range(folds.max() + 1):
            fit.mask[:] = folds == fold
            fit.refit()
            errors[fit.mask] = fit.residuals[fit.mask]
        return errors
