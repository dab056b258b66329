"""Outlier detection by dummy selection (Alma 2013)."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels import criteria
from metareg.kernels.compiler import compiled_methods
from metareg.kernels.criteria import ICOMP, Criterion
from metareg.kernels.least_squares import TRIAL, SubsetFit, create_subset_fit
from metareg.kernels.moves import Moves
from metareg.problems.base import CompiledProblem
from metareg.problems.lts import LTS
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import check_integer
from metareg.support.errors import InvalidDataError


@compiled_methods
class CriterionMoves(NamedTuple):
    """The LTS move evaluator, scored by an information criterion for dummy selection."""

    mask: Mask
    fit: SubsetFit
    criterion: Criterion
    q: int
    metric: Floats  # I + X'X in working coordinates
    log_det_shift: float  # Converts log det G from working coordinates to the data's units

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped."""
        fit, log_det, trace = self.fit, 0.0, 0.0
        rss = fit.propose(first, second)
        if self.criterion.kind == ICOMP:
            fit.invert_trial()
            log_det, inverse = fit.get_trial_log_det() + self.log_det_shift, fit.inverse[TRIAL]
            for i in range(inverse.size):
                trace += inverse.flat[i] * self.metric.flat[i]
        return self.criterion.evaluate(
            rss, self.q, fit.statistics[TRIAL]["excluded_count"], log_det, trace
        )

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        self.fit.accept()


class OutlierDetection(CompiledProblem):
    """Choose the outliers by an information criterion, with a dummy variable for each.

    A dummy for a row is the same as deleting it. With m dummies and q coefficients, ``"bic"`` is
    log(RSS / (n − q)) + (q + κ m) log(n) / n. docs/mathematics.md gives the other two.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,)
        The response.
    criterion : {"icomp", "aic", "bic"}, default "icomp"
        The criterion to minimise.
    kappa : float, default 3
        Each dummy costs ``kappa * log(n)`` more.
    max_outliers : int, optional
        The maximum number of excluded rows. The default is ``n - (n + q + 1) // 2``.
    fit_intercept : bool, default True
        Whether the model has an intercept.
    weights : array-like of shape (n,), optional
        The rows' precisions, by which their squared residuals are multiplied.

    References
    ----------
    Alma (2013).

    Examples
    --------
    >>> from metareg import datasets
    >>> OutlierDetection(*datasets.load("stackloss"), "bic").max_outliers
    8
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        criterion: str = "icomp",
        kappa: float = 3,
        max_outliers: int | None = None,
        fit_intercept: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        self._set_data(X, y, fit_intercept)
        self._set_weights(weights)
        if self.n <= self.q:
            raise InvalidDataError(
                f"Too few rows: {self.q} coefficients need at least {self.q + 1}, "
                f"and X has {self.n}."
            )
        if max_outliers is None:
            max_outliers = self.n - self.breakdown_h
        self._set_limits(0, check_integer("max_outliers", max_outliers, 0, self.n - self.q - 1))
        self._lts = LTS(self.X, self.y, self.h, fit_intercept=fit_intercept, weights=weights)
        self.basis = self._lts.basis
        self._criterion = criteria.create_criterion(
            criterion, self.n, kappa, self.basis.exact_square
        )
        self.criterion, self.kappa = criterion, kappa
        self.gap_scale = self._criterion.get_log_rss_slope()

    @cached_property
    def _icomp_unit_conversion(self) -> tuple[Floats, float]:
        if self.criterion != "icomp" or self.basis.redundant:
            return np.zeros((self.basis.size, self.basis.size)), -math.inf
        transform, columns = self.basis.map_to_design(np.eye(self.q)), self.basis.columns[:-1]
        log_det = np.log(np.abs(transform.diagonal())).sum()  # It is triangular.
        return transform.T @ transform + columns @ columns.T, -2 * float(log_det)

    @cached_property
    def _spectrum(self) -> tuple[float, list[float]]:
        """For ICOMP' with all rows: log det G, and lower bounds on the trace's eigenvalues."""
        metric, log_det_shift = self._icomp_unit_conversion
        if not math.isfinite(log_det_shift):
            return log_det_shift, []
        factor = np.linalg.qr(self.basis.columns[:-1].T, mode="r")
        inverse = np.linalg.inv(factor)
        eigenvalues = np.linalg.eigvalsh(inverse.T @ metric @ inverse)
        eigenvalues = np.maximum(1, eigenvalues - 1e-10 * eigenvalues[-1])  # Their rounding error
        log_det = 2 * float(np.log(np.abs(factor.diagonal())).sum()) + log_det_shift
        return log_det, eigenvalues.tolist()

    def _build_moves(self) -> Moves:
        fit = create_subset_fit(self.basis)
        return CriterionMoves(fit.mask, fit, self._criterion, self.q, *self._icomp_unit_conversion)

    @property
    def relaxation(self) -> LTS:
        """LTS on the same data: at a given size, a lower RSS lowers AIC' and BIC'."""
        return self._lts

    def rss_limit(self, objective: float, aside: int) -> float:
        """Bound the RSS of a better mask by inverting the criterion, or a lower bound on it.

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
        return criteria.compute_rss_limit(
            self._criterion, objective, self.q, aside, *self._spectrum
        )

    def coefficients(self, mask: ArrayLike) -> Floats:
        """Fit least squares on the kept rows.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        ndarray of shape (q,)
            The coefficients, intercept first.
        """
        return self._lts.coefficients(mask)
