"""Standardisation of the data, and conversion of coefficients back to the original units."""

from typing import NamedTuple

import numpy as np

from metareg.support.arrays import Floats, Ints

NORMAL_MAD = 0.6744897501960817  # The median absolute deviation of a standard normal


class Units(NamedTuple):
    """The centre and scale of each predictor and, last, of the response."""

    centre: Floats
    scale: Floats
    intercept: bool

    def standardise(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return standardised copies of the predictors and the response."""
        standardised = np.subtract(X, self.centre[:-1], order="C")
        standardised /= self.scale[:-1]
        return standardised, (y - self.centre[-1]) / self.scale[-1]

    def standardise_by_column(self, X: Floats, y: Floats, out: Floats) -> None:
        """Write the standardised predictors, and then the response, into the rows of `out`."""
        out[:-1], out[-1] = X.T, y
        out -= self.centre[:, None]
        out /= self.scale[:, None]

    def drop_predictors(self, predictors: Ints) -> Units:
        """Return the units with the given predictors removed."""
        centre, scale = np.delete([self.centre, self.scale], predictors, axis=1)
        return Units(centre, scale, self.intercept)

    def unscale_directions(self, standardised: Floats) -> Floats:
        """Map standardised coefficients, or each column of them, to the original units.

        This is the linear part of the map: the response's centre is not added to the intercept. So
        it also applies to a factor of the covariance matrix.
        """
        mapped, first_slope = standardised * self.scale[-1], int(self.intercept)
        slopes = mapped[first_slope:].T
        slopes /= self.scale[:-1]
        if first_slope:
            mapped[0] -= slopes.dot(self.centre[:-1])
        return mapped

    def unscale_coefficients(self, standardised: Floats) -> Floats:
        """Map standardised coefficients to the original units."""
        coefficients = self.unscale_directions(standardised)
        coefficients[0] += self.centre[-1]
        return coefficients


def compute_classical_units(X: Floats, y: Floats, intercept: bool) -> Units:
    """Centre by means, and scale by standard deviations."""
    table = np.column_stack([X, y])
    centre = table.mean(axis=0) * intercept
    scale = np.sqrt(np.mean((table - centre) ** 2, axis=0))
    return Units(centre, np.where(scale > 0, scale, 1), intercept)
