"""The base of the problems that keep exactly h rows and have concentration steps."""

import math

from numpy.typing import ArrayLike

from metareg.kernels.least_squares import Refit
from metareg.problems.base import CompiledProblem
from metareg.problems.relaxation import Relaxation
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import check_integer
from metareg.support.errors import InvalidDataError


class TrimmedProblem(CompiledProblem, Relaxation):
    """A regression on exactly h rows. By default it is its own relaxation."""

    def _set_h(self, h: int | None, default_h: int, min_h: int) -> None:
        if min_h > self.n:
            raise InvalidDataError(
                f"Too few rows: {self.q} coefficients need at least {min_h}, and X has {self.n}."
            )
        kept_count = (
            max(min_h, min(default_h, self.n))
            if h is None
            else check_integer("h", h, min_h, self.n)
        )
        self._set_limits(self.n - kept_count, self.n - kept_count)

    @property
    def three_quarters_h(self) -> int:
        """Three quarters of the rows, rounded up: the default h of a penalised problem."""
        return math.ceil(0.75 * self.n)

    @property
    def relaxation(self) -> TrimmedProblem:
        """The problem itself, since concentration steps lower its own objective."""
        return self

    def refit(self, mask: Mask) -> Refit:
        """Fit the kept rows. `mask` need not be feasible.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        Refit
            The fit in working coordinates, with every row's residual and leverage.
        """
        raise NotImplementedError

    def coefficients(self, mask: ArrayLike) -> Floats:
        """Fit the model on the kept rows, with its ridge or lasso penalty if it has one.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        ndarray of shape (q,)
            The coefficients, intercept first.
        """
        return self.basis.coefficients(self.refit(self.as_masks(mask)).beta)
