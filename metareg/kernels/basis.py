"""The working coordinates of a regression, in which subsets of rows are well conditioned."""

import copy
import math
from typing import Self

import numpy as np

from metareg.kernels.factorisation import (
    compute_cholesky_factor,
    compute_inverse_root,
    compute_qr_factor,
)
from metareg.kernels.linalg import BLOCK, compute_squared_lengths
from metareg.kernels.spread import estimate_units
from metareg.support.arrays import EPSILON, MAX_COLUMNS, MAX_MAGNITUDE, Floats, Ints
from metareg.support.errors import InvalidDataError
from metareg.support.shapes import exceeds_rows
from metareg.support.units import Units


class Basis:
    """X and y stored by column: centred, scaled and, if collinear, rotated.

    This changes no residual, and uses robust estimates that outliers cannot distort. A ridge
    penalty becomes extra rows that are always kept. With more predictors than rows, a ridge fit
    lies in the span of the rows, so the factor of their kernel XX' replaces X.

    Attributes
    ----------
    columns
        The intercept, the predictors and the centred response, one in each row of the array.
    root_weights
        The multiplier of each row and of its residual. 1 without weights.
    redundant
        The predictors that rotation left out because earlier ones explain them.
    tolerance
        The relative size of rounding error in `columns`.
    exact_square
        A squared residual that rounding error alone can explain.
    """

    #: The levels of an absorbed factor, each of which has an intercept outside `columns`
    levels = 0

    def __init__(
        self,
        X: Floats,
        y: Floats,
        intercept: bool,
        ridge: float = 0.0,
        rotate: bool = True,
        weights: Floats | None = None,
    ) -> None:
        self.n, self.intercept, self.ridge = len(y), intercept, ridge
        if rotate and min(X.shape) > MAX_COLUMNS:
            raise InvalidDataError(
                f"This method takes at most {MAX_COLUMNS:,} predictors (or, with ridge, rows), "
                f"and the data is {len(X):,} x {X.shape[1]:,}. Sparse LTS has no such limit."
            )
        self._axes: Floats | None = None
        self._rotation: Floats | None = None
        self.redundant: list[int] = []
        if ridge > 0 and exceeds_rows(*X.shape):
            self._origin = np.median(X, axis=0) * intercept
            axes, triangle = np.linalg.qr((X - self._origin).T)
            self._axes, X = axes.T, triangle.T
        self._standardise(X, y)
        self.root_weights: Floats | float = 1.0
        if weights is not None:
            self.root_weights = np.sqrt(weights)
            self.columns[:, : self.n] *= self.root_weights
        if rotate:
            self._rotate()

    @property
    def size(self) -> int:
        """The number of working coefficients."""
        return len(self.columns) - 1

    @property
    def rank(self) -> int:
        """The number of coefficients, with the levels' intercepts."""
        return self.size + self.levels

    @property
    def scale(self) -> Floats:
        """The divisor of each predictor. It is infinite for a constant."""
        return self.units.scale[:-1]

    def _standardise(self, X: Floats, y: Floats) -> None:
        n, p = X.shape
        centre, spread = estimate_units(X, y, self.intercept, BLOCK)
        # For so few numbers, Python floats are faster than arrays.
        centres, spreads = np.abs(centre).tolist(), spread.tolist()
        for j, each in enumerate(spreads):
            if 0 < each < 1 / MAX_MAGNITUDE:
                raise InvalidDataError(
                    f"{'y' if j == p else f'Column {j} of X'} varies by less than "
                    f"{1 / MAX_MAGNITUDE:g}: its scale is {each:g}. Rescale it."
                )
        offsets = [a / b for a, b in zip(centres[:p], spreads, strict=False) if b]
        self.tolerance: float = 1e-12 + min(8 * EPSILON * max(offsets, default=0), 1e-5)
        self.exact_square = (self.tolerance * spreads[p] + 4 * EPSILON * centres[p]) ** 2
        penalty = math.sqrt(self.ridge / n)
        # A constant column becomes zeros.
        scales = [math.hypot(each, penalty) or math.inf for each in spreads[:p]]
        self.units = Units(centre, np.array([*scales, 1.0]), self.intercept)

        first = int(self.intercept)
        self.columns = np.empty((first + p + 1, n + (p if self.ridge else 0)))
        self.columns[:first, :n] = 1
        for start in range(0, n, 16 * BLOCK):
            rows = slice(start, min(n, start + 16 * BLOCK))
            self.units.standardise_by_column(X[rows], y[rows], self.columns[first:, rows])
        if self.ridge:
            self.columns[:, n:] = 0
            self.columns[first:-1, n:] = np.diag(np.sqrt(self.ridge) / self.scale)

    def _rotate(self) -> None:
        size, rows, typical = self.size, self.columns.shape[1], 8 * max(self.size, 1)
        predictors = self.columns[:-1]
        weights = np.empty(rows)
        compute_squared_lengths(predictors, weights)
        np.maximum(weights, typical, out=weights)
        np.divide(typical, weights, out=weights)  # Bounds each row's weighted squared length
        centred = self.subtract_level_means(self.columns, weights)
        if compute_cholesky_factor(centred[:-1], weights) is not None:
            return
        factor = compute_qr_factor(centred, weights, 10 * self.tolerance)
        pivots = factor.diagonal()[:-1]
        used = np.flatnonzero(pivots)
        if not len(used) and not self.levels:
            raise InvalidDataError("There is nothing to fit: every predictor is zero.")
        self.redundant = (np.flatnonzero(pivots == 0) - self.intercept).tolist()
        self._rotation = np.zeros((size, len(used)))
        self._rotation[used] = compute_inverse_root(factor[np.ix_(used, used)]) * np.sqrt(rows)
        for start in range(0, rows, 16 * BLOCK):
            part = predictors[:, start : start + 16 * BLOCK]
            part[size - len(used) :] = self._rotation.T @ part
        self.columns = self.columns[size - len(used) :]
        max_entry = np.abs(self._rotation).max(initial=0)
        self.tolerance = min(1e-5, max(self.tolerance, 16 * EPSILON * max_entry))

    # These three are no-ops here. `WithinBasis` overrides them to add an intercept for each level.

    def subtract_level_means(self, columns: Floats, weights: Floats) -> Floats:
        """Subtract from `columns` what the levels' intercepts explain."""
        return columns

    def compute_level_leverage(self, weights: Floats) -> Floats | float:
        """Compute what each row's own intercept adds to its x'G⁻¹x."""
        return 0.0

    def centre_empty_levels(self, residuals: Floats, weights: Floats) -> None:
        """Choose the intercept of each level without any weight, and adjust its residuals."""

    def map_to_design(self, working: Floats) -> Floats:
        """Map working coefficients, or columns of them, to the design's, without y's centre."""
        standard = working if self._rotation is None else self._rotation @ working
        mapped, first = self.units.unscale_directions(standard), int(self.intercept)
        if self._axes is None:
            return mapped
        slopes = self._axes.T @ mapped[first:]
        return np.concatenate([mapped[:first] - self._origin @ slopes, slopes])

    def coefficients(self, beta: Floats) -> Floats:
        """Convert working coefficients to the design's."""
        coefficients = self.map_to_design(beta)
        coefficients[:1] += self.units.centre[-1]
        return coefficients

    def take(self, rows: Ints) -> Self:
        """Restrict the basis to some of the rows, with the ridge penalty in proportion."""
        part = copy.copy(self)
        part.n, part.columns = len(rows), self.columns.take(rows, axis=1)
        if self.ridge:
            penalty = self.columns[:, self.n :] * math.sqrt(len(rows) / self.n)
            part.columns = np.hstack([part.columns, penalty])
        if isinstance(self.root_weights, np.ndarray):
            part.root_weights = self.root_weights[rows]
        return part
