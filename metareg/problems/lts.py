"""Least trimmed squares."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.basis import Basis
from metareg.kernels.concentration import Trimmer
from metareg.kernels.gram_trimmer import create_gram_trimmer
from metareg.kernels.least_squares import Refit, create_subset_fit, fit_weighted_least_squares
from metareg.kernels.moves import Moves
from metareg.kernels.ridge import choose_ridge
from metareg.problems.relaxation import build_elemental_starts
from metareg.problems.trimmed import TrimmedProblem
from metareg.support.arrays import Floats, Ints, Mask, select_rows
from metareg.support.checks import check_number
from metareg.support.errors import InvalidDataError, format_option

Ridge = float | Literal["auto"]


class LTS(TrimmedProblem):
    """Least trimmed squares: the residual sum of squares over the h kept rows.

    The objective is the minimum over β of Σ (yᵢ − xᵢ'β)² + ridge Σ βⱼ², where i runs over the kept
    rows and j over the slopes.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,)
        The response.
    h : int, optional
        The number of rows to keep. The default, ``(n + q + 1) // 2``, maximises the breakdown
        point. With ridge and more than n / 2 coefficients it is three quarters of the rows.
    ridge : float or "auto", default 0
        The ridge penalty. ``"auto"`` chooses it on the rows that a robust pilot fit keeps.
    fit_intercept : bool, default True
        Whether the model has an intercept.
    weights : array-like of shape (n,), optional
        The rows' precisions, by which their squared residuals are multiplied.

    References
    ----------
    Rousseeuw (1984). Least median of squares regression. Journal of the American Statistical
    Association 79, 871-880.

    Examples
    --------
    >>> from metareg import datasets, minimize
    >>> minimize(LTS(*datasets.load("stackloss"), h=17)).mask.nonzero()[0].tolist()
    [0, 2, 3, 20]
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        h: int | None = None,
        ridge: Ridge = 0,
        fit_intercept: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        self._set_data(X, y, fit_intercept)
        self._set_weights(weights)
        if ridge == "auto":
            self._set_ridge(h, self.select_ridge(np.ones(self.n, dtype=bool)))
            for _ in range(2):
                self._set_ridge(h, self.select_ridge(~self.fit_pilot()[0]))
        else:
            self._set_ridge(h, check_number("ridge", ridge))

    def select_ridge(self, kept: Mask) -> float:
        """Find the ridge penalty of highest marginal likelihood.

        Parameters
        ----------
        kept : ndarray of bool
            The rows on which the likelihood is computed.

        Returns
        -------
        float
            That penalty.
        """
        weights = select_rows(self.weights, kept)
        return choose_ridge(self.X[kept], self.y[kept], self.fit_intercept, weights)

    def _set_ridge(self, h: int | None, ridge: float) -> None:
        self.ridge = ridge
        if not ridge and self.p >= min(self.n, h if isinstance(h, int) and h > 0 else self.n):
            raise InvalidDataError(
                f"Too few rows: {self.p} predictors fit any h = {h or self.n} rows exactly, so "
                "outliers cannot be distinguished from inliers. Increase h, pass "
                f"{format_option('ridge', 'auto')} or a ridge above 0, or use sparse LTS."
            )
        self.basis = Basis(self.X, self.y, self.fit_intercept, ridge, weights=self.weights)
        self._set_h(h, self._compute_default_h(), 2 if ridge else self.basis.size + 1)

    def _compute_default_h(self) -> int:
        return min(self.breakdown_h, self.three_quarters_h) if self.ridge else self.breakdown_h

    @property
    def row_cost(self) -> int:
        """The approximate multiplication count per row of one concentration step."""
        size = self.basis.size
        return 16 + size + size**2 // 8 + size**3 // self.n  # Trim, residuals, Gram, Cholesky

    @property
    def start_size(self) -> int:
        """The row count of a random start: one for each coefficient, or fewer with ridge."""
        return max(2, min(self.basis.size, self.h // 8)) if self.ridge else self.basis.size

    def _build_moves(self) -> Moves:
        return create_subset_fit(self.basis)

    def create_trimmer(self, basis: Basis) -> Trimmer:
        """Create a least-squares fit for concentration steps.

        Parameters
        ----------
        basis : Basis
            The data, or some of its rows, in working coordinates.

        Returns
        -------
        Trimmer
            The fit.
        """
        return create_gram_trimmer(basis)

    def build_random_starts(self, basis: Basis, order: Ints, draws: Floats) -> Mask:
        """Build elemental starts: masks that keep just enough rows to determine a fit.

        Parameters
        ----------
        basis : Basis
            The data, or some of its rows, in working coordinates.
        order : ndarray of int
            A permutation of the rows of `basis`.
        draws : ndarray of shape (k, start_size)
            Numbers in [0, 1) that select indices into `order`.

        Returns
        -------
        ndarray of bool
            One mask for each row of `draws`.
        """
        if self.ridge:
            return super().build_random_starts(basis, order, draws)
        return build_elemental_starts(basis, order, draws)

    def rss_limit(self, objective: float, aside: int) -> float:
        """Bound the RSS of a better mask by the objective itself.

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
        return objective

    def refit(self, mask: Mask) -> Refit:
        """Fit the kept rows from scratch. `mask` need not be feasible.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        Refit
            The fit in working coordinates, with every row's residual and leverage.
        """
        return fit_weighted_least_squares(self.basis, ~mask)
