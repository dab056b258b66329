"""The determinant of the kept rows' covariance, for swaps and for concentration steps.

With G the Gram matrix of an intercept and all p columns over h rows, that determinant is
det G / (h (h − 1)^p), and a row's Mahalanobis distance grows with its leverage x'G⁻¹x. So the work
is that of least squares, with the last column as the response.

The methods here only call the least-squares kernels, so they are also fast when interpreted.
"""

import math
from typing import NamedTuple

import numpy as np

from metareg.kernels.basis import Basis
from metareg.kernels.compiler import any_int, compiled_methods
from metareg.kernels.gram_trimmer import GramTrimmer, create_gram_trimmer
from metareg.kernels.least_squares import (
    MIN_PIVOT,
    TRIAL,
    SubsetFit,
    count_set_bits,
    create_subset_fit,
)
from metareg.kernels.linalg import (
    BLOCK,
    compute_squared_lengths,
    dot,
    factorise_qr,
    find_min_pivot,
)
from metareg.kernels.moves import flip_bits
from metareg.support.arrays import Floats, Mask
from metareg.support.errors import InvalidDataError


class ScatterBasis(Basis):
    """Working coordinates for a table without a response. Its last column serves as one.

    Attributes
    ----------
    log_unit
        The offset that converts log det G to the data's units.
    """

    def __init__(self, X: Floats) -> None:
        super().__init__(X, np.zeros(len(X)), intercept=True)
        if self.redundant:
            raise InvalidDataError(
                f"Column {self.redundant[0]} is constant, or a linear function of the columns "
                "before it, so every subset's determinant is 0. Leave it out."
            )
        self.columns, self.exact_square = self.columns[:-1], self.tolerance**2
        log_scale = 0.0 if self._rotation is None else np.linalg.slogdet(self._rotation)[1]
        self.log_unit = 2 * float(np.log(self.scale).sum() - log_scale)


@compiled_methods
class Determinant(NamedTuple):
    """Converts a factor of G to the objective, and factorises rows that are nearly singular."""

    columns: Floats
    weights: Floats
    block: Floats
    factor: Floats
    tolerance: float
    log_unit: float

    def compute_mean_variance(self, log_det: float, kept: int) -> float:
        """Convert log det G to the p-th root of the covariance's determinant."""
        if kept < len(self.columns):
            return 0.0
        total = log_det + self.log_unit - math.log(kept)
        return math.exp(total / (len(self.columns) - 1)) / (kept - 1)

    def compute_log_det(self) -> float:
        """Return log det G from `factor`."""
        total = 0.0
        for j in range(len(self.factor)):
            total += math.log(self.factor[j, j])
        return 2 * total

    def compute_log_det_by_qr(self, mask: Mask) -> float:
        """Fill `factor` for the kept rows. Return log det G: −∞ if they lie on a hyperplane."""
        # One extreme row makes the others appear singular. Scaling rows preserves the rank, so the
        # rank is tested with every row normalised to length 1.
        compute_squared_lengths(self.columns, self.weights)
        for i in range(len(mask)):
            self.weights[i] = (not mask[i]) / self.weights[i]
        singular = self.factorise()
        for i in range(len(mask)):
            self.weights[i] = not mask[i]
        self.factorise()
        return -math.inf if singular else self.compute_log_det()

    def factorise(self) -> bool:
        """Factorise the weighted rows. Clamp pivots to their rounding error; return if any was."""
        factorise_qr(self.columns, self.weights, self.tolerance, self.block, self.factor)
        clamped = False
        for j in range(len(self.factor)):
            row = self.factor[j, : j + 1]
            floor = self.tolerance * math.sqrt(dot(row, row) + 1)
            if row[j] <= floor:
                row[j], clamped = floor, True
        return clamped


def create_determinant(basis: ScatterBasis) -> Determinant:
    """Allocate a `Determinant` for the rows of `basis`."""
    width = len(basis.columns)
    return Determinant(
        columns=basis.columns,
        weights=np.empty(basis.n),
        block=np.empty((width, min(basis.n, BLOCK))),
        factor=np.empty((width, width)),
        tolerance=float(basis.tolerance),
        log_unit=basis.log_unit,
    )


@compiled_methods
class ScatterMoves(NamedTuple):
    """The moves of MCD. The update formulas of least squares give both factors of det G."""

    mask: Mask
    fit: SubsetFit
    determinant: Determinant

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped. With none, rescore the mask."""
        rss = self.fit.propose(first, second)
        log_det = self.fit.get_trial_log_det() + math.log(rss)
        if not log_det > -1e300:  # Singular, exactly or because of one extreme row
            flip_bits(self.mask, first, second)
            log_det = self.determinant.compute_log_det_by_qr(self.mask)
            flip_bits(self.mask, first, second)
        kept = len(self.mask) - self.fit.statistics[TRIAL]["excluded_count"]
        return self.determinant.compute_mean_variance(log_det, kept)

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        self.fit.accept()


def create_scatter_moves(basis: ScatterBasis) -> ScatterMoves:
    """Allocate `ScatterMoves` for the rows of `basis`."""
    fit = create_subset_fit(basis)
    return ScatterMoves(fit.mask, fit, create_determinant(basis))


@compiled_methods
class ScatterTrimmer(NamedTuple):
    """A `Trimmer` whose residuals are leverages, so that a step keeps the h nearest rows."""

    mask: Mask
    residuals: Floats
    whitened: Floats
    trimmer: GramTrimmer
    determinant: Determinant

    def refit(self) -> float:
        """Estimate the kept rows' scatter and fill `residuals`. Return the objective."""
        trimmer, factor = self.trimmer, self.determinant.factor
        trimmer.update_gram()
        trimmer.linalg.cholesky(trimmer.gram, factor, len(factor))
        if find_min_pivot(trimmer.gram, factor, len(factor)) < MIN_PIVOT:
            log_det = self.determinant.compute_log_det_by_qr(self.mask)
        else:
            log_det = self.determinant.compute_log_det()
        n, length = len(self.mask), self.whitened.shape[1]
        for offset in range(0, n, length):
            start = min(offset, n - length)
            trimmer.linalg.whiten(factor, trimmer.columns, start, self.whitened)
            compute_squared_lengths(self.whitened, self.residuals[start : start + length])
        return self.determinant.compute_mean_variance(log_det, n - count_set_bits(self.mask))

    def whiten(self, out: Floats) -> int:
        """Write the whitened rows into the columns of `out`, and return their length."""
        self.trimmer.linalg.whiten(self.determinant.factor, self.trimmer.columns, any_int(0), out)
        return len(out)


def create_scatter_trimmer(basis: ScatterBasis) -> ScatterTrimmer:
    """Allocate a `ScatterTrimmer` for the rows of `basis`."""
    trimmer, blocks = create_gram_trimmer(basis), math.ceil(basis.n / (2 * BLOCK))
    whitened = np.empty((len(basis.columns), math.ceil(basis.n / blocks)))
    return ScatterTrimmer(
        trimmer.mask, trimmer.residuals, whitened, trimmer, create_determinant(basis)
    )
