"""The trimmed likelihood of a binomial or count response."""

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.basis import Basis
from metareg.kernels.concentration import Trimmer
from metareg.kernels.glm import LikelihoodBasis, create_subset_likelihood
from metareg.kernels.moves import Moves
from metareg.problems.trimmed import TrimmedProblem
from metareg.support.arrays import Floats, as_numbers, check_finite
from metareg.support.checks import check_number
from metareg.support.errors import InvalidDataError
from metareg.support.families import get_family

NEWTON_STEPS = 4  # The typical number in one fit
EXPONENTIAL_COST = 40  # That of a row's exponential and logarithm, in multiplications


class TrimmedLikelihood(TrimmedProblem):
    """The h rows on which a logistic or Poisson regression has the least penalised deviance.

    Trimming a binary response tends to separate it, so the objective adds `ridge` times the squared
    length of the standardised coefficients. Each predictor is measured from its median, in median
    absolute deviations, and the intercept from the median of the responses' links. Nearly collinear
    predictors are also decorrelated.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,)
        The counts, or the successes.
    family : {"poisson", "binomial"}, default "poisson"
        The distribution of y, with its canonical link.
    h : int, optional
        The number of rows to keep. The default excludes a quarter of the rows, but no more than
        half as many as have a nonzero y, or as have a failure. So a rare class stays in the fit.
    trials : array_like of shape (n,), optional
        The number of trials of a binomial response. The default is 1.
    offset : array_like of shape (n,), optional
        A known part of the linear predictor.
    weights : array_like of shape (n,), optional
        The multiplier of each row's deviance.
    ridge : float, default 1
        The penalty. With 0, the objective is the deviance.
    fit_intercept : bool, default True
        Whether the model has an intercept.

    References
    ----------
    Müller and Neykov (2003). Breakdown points of trimmed likelihood estimators and related
    estimators in generalized linear models. Journal of Statistical Planning and Inference 116,
    503-519.

    Examples
    --------
    >>> from metareg import minimize
    >>> X, y = np.arange(8.0)[:, None], [1, 2, 2, 40, 5, 7, 9, 14]
    >>> minimize(TrimmedLikelihood(X, y, h=7)).mask.nonzero()[0].tolist()
    [3]
    """

    basis: LikelihoodBasis
    is_linear_model = False

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        family: str = "poisson",
        h: int | None = None,
        trials: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        ridge: float = 1.0,
        fit_intercept: bool = True,
    ) -> None:
        self._set_data(X, y, fit_intercept)
        self._set_weights(weights)
        self.family, self.ridge, n = family, check_number("ridge", ridge), self.n
        self.trials, self.offset = _as_column("trials", trials, n), _as_column("offset", offset, n)
        distribution = get_family(family)
        distribution.check_response(self.y, self.trials)
        self.basis = LikelihoodBasis(
            self.X,
            self.y.round(),
            self.fit_intercept,
            distribution,
            np.ones(n) if self.trials is None else self.trials.round(),
            np.zeros(n) if self.offset is None else self.offset,
            np.ones(n) if self.weights is None else self.weights,
        )
        counts, totals, *_ = self.basis.responses
        rare_count = np.count_nonzero(counts)
        if distribution.has_trials:
            rare_count = min(rare_count, np.count_nonzero(totals - counts))
        default_h = max(self.three_quarters_h, self.breakdown_h, n - int(rare_count) // 2)
        self._set_h(h, default_h, self.basis.size)

    @property
    def row_cost(self) -> int:
        """The approximate multiplication count per row of one concentration step."""
        return NEWTON_STEPS * (EXPONENTIAL_COST + self.max_rank * (self.max_rank + 5) // 2)

    @property
    def move_cost(self) -> int:
        """The approximate multiplication count of scoring one swap, which takes a new fit."""
        return self.n * self.row_cost

    @property
    def start_size(self) -> int:
        """The row count of a random start. Counts and classes say less than measurements do."""
        return min(self.h, 2 * self.max_rank)

    @property
    def effort_multiplier(self) -> float:
        """The multiplier of `auto`'s effort for this problem, relative to least squares."""
        return 0.1

    def _build_moves(self) -> Moves:
        return create_subset_likelihood(self.basis, self.ridge)

    def create_trimmer(self, basis: Basis) -> Trimmer:
        """Create a fit for concentration steps.

        Parameters
        ----------
        basis : Basis
            The data, or some of its rows, in working coordinates.

        Returns
        -------
        Trimmer
            The fit, whose residuals are deviance residuals.
        """
        assert isinstance(basis, LikelihoodBasis)
        return create_subset_likelihood(basis, self.ridge)

    def coefficients(self, mask: ArrayLike) -> Floats:
        """Fit the kept rows, with the penalty.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        ndarray of shape (q,)
            The coefficients of the linear predictor, intercept first.
        """
        fit = create_subset_likelihood(self.basis, self.ridge)
        fit.mask[:] = self.as_masks(mask)
        fit.minimise(True)
        return self.basis.coefficients(fit.solver.beta)


def _as_column(name: str, values: ArrayLike | None, n: int) -> Floats | None:
    if values is None:
        return None
    column = as_numbers(values, name)
    if column.shape not in ((), (n,)):
        raise InvalidDataError(f"{name} needs {n} values, but has shape {column.shape}.")
    column = np.full(n, column)
    check_finite(column[:, None], [name])
    return column
