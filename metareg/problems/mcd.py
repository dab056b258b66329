"""The minimum covariance determinant."""

import math

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.basis import Basis
from metareg.kernels.concentration import Trimmer
from metareg.kernels.determinant import ScatterBasis, create_scatter_moves, create_scatter_trimmer
from metareg.kernels.moves import Moves
from metareg.problems.base import CompiledProblem
from metareg.problems.relaxation import Relaxation, build_elemental_starts
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.checks import check_integer
from metareg.support.errors import InvalidDataError

# The default search effort, calibrated with benchmarks/mcd.py to match FAST-MCD's determinant in a
# fraction of its time. Above MAX_SMALL_ROWS rows, the effort reaches 1 at FULL_EFFORT_ROWS.
MAX_SMALL_ROWS, FULL_EFFORT_ROWS = 600, 45_000
# Up to MAX_SMALL_ROWS rows, effort × p² has its minimum, MIN_EFFORT, at MIN_EFFORT_ROWS rows.
MIN_EFFORT, MIN_EFFORT_ROWS = 0.9, 260


class MCD(CompiledProblem, Relaxation):
    """Minimum covariance determinant: the h rows that lie in the smallest ellipsoid.

    The objective is det(S)^(1/p), where S is the covariance of the kept rows, with divisor h − 1.
    It orders subsets as the determinant does, but cannot overflow, and its relative gaps depend on
    no unit. It is 0 if the kept rows lie on a hyperplane.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The table. No column may be constant, or a linear function of the others.
    h : int, optional
        The number of rows to keep, more than p. The default, ``(n + p + 1) // 2``, maximises the
        breakdown point.

    References
    ----------
    Rousseeuw and Van Driessen (1999). A fast algorithm for the minimum covariance determinant
    estimator. Technometrics 41, 212-223.

    Examples
    --------
    >>> from metareg import datasets, minimize
    >>> X, _ = datasets.load("hbk")
    >>> minimize(MCD(X, h=61)).mask.nonzero()[0].tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]
    """

    basis: ScatterBasis
    minimises_determinant = True

    def __init__(self, X: ArrayLike, h: int | None = None) -> None:
        self._set_data(X, None, fit_intercept=False)
        if self.n <= self.p:
            raise InvalidDataError(
                f"Too few rows: the covariance of {self.p} columns needs at least {self.p + 1}, "
                f"and X has {self.n}."
            )
        kept_count = self.breakdown_h if h is None else check_integer("h", h, self.p + 1, self.n)
        self._set_limits(self.n - kept_count, self.n - kept_count)
        self.basis = ScatterBasis(self.X)

    @property
    def relaxation(self) -> MCD:
        """The problem itself, since concentration steps lower its own objective."""
        return self

    @property
    def row_cost(self) -> int:
        """The approximate multiplication count per row of one concentration step."""
        return 16 + self.max_rank + self.max_rank**2  # Trim, lengths, whitening and Gram

    @property
    def max_rank(self) -> int:
        """The length of a whitened row: the columns and an intercept."""
        return self.p + 1

    @property
    def start_size(self) -> int:
        """The row count of a random start: the minimum for a nonsingular covariance."""
        return self.p + 1

    @property
    def effort_multiplier(self) -> float:
        """The multiplier of `auto`'s effort for this problem, relative to least squares."""
        if self.n > MAX_SMALL_ROWS:  # The number of near-optimal local minima grows with n.
            return math.sqrt(self.n / FULL_EFFORT_ROWS)
        # For large p, random starts are rarely outlier-free, so more effort gains little.
        return min(
            1, MIN_EFFORT * max(MIN_EFFORT_ROWS / self.n, self.n / MIN_EFFORT_ROWS) / self.p**2
        )

    def _build_moves(self) -> Moves:
        return create_scatter_moves(self.basis)

    def create_trimmer(self, basis: Basis) -> Trimmer:
        """Create an estimate of scatter for concentration steps.

        Parameters
        ----------
        basis : Basis
            The data, or some of its rows, in working coordinates.

        Returns
        -------
        Trimmer
            The estimate.
        """
        assert isinstance(basis, ScatterBasis)
        return create_scatter_trimmer(basis)

    def build_random_starts(self, basis: Basis, order: Ints, draws: Floats) -> Mask:
        """Build elemental starts: masks that keep p + 1 rows that lie on no hyperplane.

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
        return build_elemental_starts(basis, order, draws)


class InterpretedMCD(MCD):
    """MCD with interpreted loops, so that a short search avoids the compilation time.

    The arithmetic still runs in kernels, but only in those that a fit by LTS has compiled.
    """

    relaxation = MCD.relaxation

    def score(self, mask: Mask) -> float:
        """Compute the objective of one mask from scratch."""
        estimate = self.create_trimmer(self.basis)
        np.copyto(estimate.mask, mask)
        return estimate.refit()
