"""Which new rows the design can predict: those that satisfy its linear dependencies."""

import numpy as np

from metareg.regression.factors import AbsorbedFactor
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.designs import Design, to_dense

RANGE_TOLERANCE = 1e-7  # Relative to a redundant column's range
ROUNDING_TOLERANCE = 1e-11  # Relative to the magnitude of the terms of a dependency


class Dependencies:
    """Each `redundant` column as a function of the `independent` ones and the intercepts.

    Both are ascending indices into `design`, without the dummies of the `absorbed` factor.
    """

    def __init__(
        self,
        design: Design,
        intercept: bool,
        absorbed: AbsorbedFactor,
        independent: Ints,
        redundant: Ints,
    ) -> None:
        self.absorbed, self.independent, self.redundant = absorbed, independent, redundant
        table = self._extract_columns(design)
        self.centre = table.mean(axis=0) * (intercept or bool(absorbed.factors))
        centred = table - self.centre
        self.level_means = absorbed.compute_means(centred, np.ones(len(table)))
        X, Y = np.hsplit(centred - absorbed.expand_levels(self.level_means), [len(independent)])
        scales = np.abs(X).max(axis=0, initial=1e-300)
        slopes = np.linalg.lstsq(X / scales, Y, rcond=1e-14)[0] / scales[:, None]
        self.null_space = np.vstack([-slopes, np.eye(len(redundant))])
        rounding = np.abs(Y - X @ slopes).max(axis=0)
        self.tolerance = RANGE_TOLERANCE * np.ptp(table[:, len(independent) :], axis=0)
        self.tolerance += 10 * rounding

    def find_violations(self, design: Design) -> Mask:
        """Mark, by row of `design` and by redundant column, where a dependency does not hold."""
        table = self._extract_columns(design)
        deviations = (table - self.centre) @ self.null_space
        deviations -= self.absorbed.extract_indicators(design) @ (
            self.level_means @ self.null_space
        )
        rounding = ROUNDING_TOLERANCE * np.abs(table) @ np.abs(self.null_space)
        return np.abs(deviations) > self.tolerance + rounding

    def _extract_columns(self, design: Design) -> Floats:
        return np.hstack([to_dense(design, self.independent), to_dense(design, self.redundant)])
