"""Least squares with an intercept for each level of a factor, and without a dummy for any.

The slopes are those of the columns less their weighted means in each level (Frisch, Waugh and
Lovell). So the work for a row does not grow with the number of levels.
"""

from typing import Self

import numpy as np

from metareg.kernels.basis import Basis
from metareg.kernels.compiler import kernel
from metareg.kernels.linalg import clear
from metareg.support.arrays import Floats, Ints
from metareg.support.groups import subtract_group_medians


class WithinBasis(Basis):
    """Working coordinates in which the levels' intercepts replace the common one.

    They have no columns, so `size` and the coefficients refer to the slopes only.

    Attributes
    ----------
    codes, levels
        Each row's level, and the number of levels.
    """

    def __init__(self, X: Floats, y: Floats, codes: Ints, weights: Floats | None = None) -> None:
        self.codes, self.levels = codes, int(codes.max()) + 1
        super().__init__(X, y, intercept=True, rotate=False, weights=weights)
        self._roots, self.columns, self.intercept = self.columns[0], self.columns[1:], False
        self.units = self.units._replace(centre=np.zeros(len(self.columns)), intercept=False)
        self._rotate()

    def sum_level_weights(self, weights: Floats) -> Floats:
        """Sum the weights of each level's rows, with their precisions."""
        return np.bincount(self.codes, weights * self._roots**2, self.levels).astype(float)

    def subtract_level_means(self, columns: Floats, weights: Floats) -> Floats:
        """Subtract from each column its weighted mean in each level that has any weight."""
        totals, out = self.sum_level_weights(weights), np.empty(columns.shape)
        inverses = np.divide(1, totals, out=np.zeros(self.levels), where=totals > 0)
        columns = np.ascontiguousarray(columns)
        _subtract_level_means(
            columns, self.codes, self._roots, weights * self._roots, inverses, totals, out
        )
        return out

    def compute_level_leverage(self, weights: Floats) -> Floats:
        """Compute what each row's own intercept adds to its x'G⁻¹x."""
        return (
            self._roots**2 / np.maximum(self.sum_level_weights(weights), self.tolerance)[self.codes]
        )

    def centre_empty_levels(self, residuals: Floats, weights: Floats) -> None:
        """Centre the `residuals` of each level without any weight at their median, in place."""
        rows = np.flatnonzero((self.sum_level_weights(weights) == 0)[self.codes])
        if len(rows):
            roots = self._roots[rows]
            residuals[rows] = roots * subtract_group_medians(
                residuals[rows] / roots, self.codes[rows]
            )

    def take(self, rows: Ints) -> Self:
        """Restrict the basis to some of the rows. A level may be left without any."""
        part = super().take(rows)
        part.codes, part._roots = self.codes[rows], self._roots[rows]
        return part


@kernel
def _subtract_level_means(
    columns: Floats,
    codes: Ints,
    roots: Floats,
    weights: Floats,
    inverses: Floats,
    sums: Floats,
    out: Floats,
) -> None:
    for j in range(len(columns)):
        clear(sums)
        for i in range(len(codes)):
            sums[codes[i]] += weights[i] * columns[j, i]
        for i in range(len(codes)):
            out[j, i] = columns[j, i] - roots[i] * sums[codes[i]] * inverses[codes[i]]
