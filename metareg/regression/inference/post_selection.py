"""A covariance that allows for the selection of predictors.

It is the full model's covariance, plus two terms. The outer product of the difference between the
two estimates allows for the bias from omitted predictors. A multiple of each selected term's own
covariance allows for its having passed a threshold, so that its test holds given its selection.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, chdtri

from metareg.regression.inference.covariance import Covariance
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.designs import Design


class Evidence(NamedTuple):
    """A term's χ² statistic, and the value that it had to exceed to be selected."""

    statistic: float
    threshold: float

    @property
    def margin(self) -> float:
        """How far the statistic exceeds the threshold."""
        return self.statistic - self.threshold

    def compute_variance_factor(self, df: int) -> float:
        """Compute the variance factor that gives the test its p-value conditional on selection.

        That factor is unbounded at the threshold, so the adjusted statistic is at least `df`.
        """
        if not (p_value := chdtrc(df, max(self.statistic, 0))):
            return 1.0
        conditional = p_value / max(chdtrc(df, max(self.threshold, 0)), p_value)
        return max(1.0, self.statistic / max(float(chdtri(df, conditional)), df))


class TermSelection(NamedTuple):
    """The fit of all predictors, and the user's columns and the evidence of each selected term."""

    full: WeightedFit
    terms: Sequence[tuple[Ints, Evidence]]


@dataclass(frozen=True)
class WidenedCovariance(Covariance):
    """The sum of `base` and of the covariance whose root is `root`."""

    base: Covariance

    def compute_errors(self, matrix: Design | None = None) -> Floats:
        """Compute the standard errors."""
        return np.hypot(self.base.compute_errors(matrix), super().compute_errors(matrix))

    def compute_prediction_errors(self, matrix: Design) -> Floats:
        """Compute the errors that a prediction interval adds to the noise of a new row."""
        return np.hypot(self.base.compute_prediction_errors(matrix), super().compute_errors(matrix))

    def find_undefined(self, matrix: Design | None = None) -> Mask:
        """Mark what is undefined in `base`."""
        return self.base.find_undefined(matrix)

    def compute_matrix(self, matrix: Design) -> Floats:
        """Compute the covariance of the combinations."""
        return self.base.compute_matrix(matrix) + super().compute_matrix(matrix)

    def compute_root(self, matrix: Floats) -> Floats:
        """Join the two roots."""
        return np.hstack([self.base.compute_root(matrix), super().compute_root(matrix)])

    def embed(self, indices: Ints, count: int) -> Self:
        """Move the coefficients in both covariances."""
        return replace(super().embed(indices, count), base=self.base.embed(indices, count))


def estimate_selection_covariance(
    selection: TermSelection,
    solution: WeightedFit,
    slope_start: int,
    estimate_covariance: Callable[[WeightedFit], Covariance],
) -> Covariance:
    """Widen the full model's covariance. `estimate_covariance` gives one of all coefficients."""
    base = estimate_covariance(selection.full)
    difference = np.zeros((len(base.df), 1))
    for sign, fit in (1, solution), (-1, selection.full):
        difference[slope_start + fit.coefficient_columns, 0] += sign * fit.coefficients
    roots = [difference]
    if selection.terms:
        root = estimate_covariance(solution).root
        for columns, evidence in selection.terms:
            # Projecting moves correlated coefficients too, so no origin or coding matters.
            axes = np.linalg.qr(root[slope_start + columns].T)[0]
            roots.append(root @ axes * (evidence.compute_variance_factor(len(columns)) - 1) ** 0.5)
    return WidenedCovariance(np.hstack(roots), base.df, base)
