"""The selected model of the inliers, applied to any rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from metareg.regression.classification.terms import Term, TermBasis
from metareg.regression.classification.transforms import IDENTITY, Transforms
from metareg.support.arrays import Floats, Ints
from metareg.support.designs import Design

MODEL_WEIGHT = 100  # In a quantile, the fitted distribution counts as this many observed errors.
ONE_SIGMA = 0.16, 0.5, 0.84  # The normal probabilities at -1, 0 and 1


@dataclass(frozen=True)
class NoiseModel:
    """The centre and scale of an inlier's response, and the distribution around them.

    Its methods take the predictors in `columns` and the `indicators` of any absorbed factor, and
    answer in the user's units. Its attributes are on the scale of `transforms`, for a weight of 1.

    Attributes
    ----------
    columns, coefficients
        The user's predictors that the model uses, and its linear part, which starts with an
        intercept (of 0, if the fit has none).
    left, right, df
        The scale of Student's t on each side of the centre, and its degrees of freedom.
    errors
        The inliers' leave-one-out residuals, over their relative scale.
    basis, mean_terms, scale_terms
        The coefficients of the nonlinear terms, and of the terms of the log scale.
    intercepts, term_intercepts
        What each absorbed level adds to the mean, and to the fitted value in those terms.
    heavy_tailed
        Whether `df` is less than an estimated scale alone would make it.
    point_masses, mass_errors
        The values that many responses share, which the model omits; and `errors` for their rows.
    floor, ceiling
        The point mass that is the lowest response, and the one that is the highest, if any.
    """

    columns: Ints
    coefficients: Floats
    left: float
    right: float
    df: float
    errors: Floats
    transforms: Transforms = field(default_factory=Transforms)
    basis: TermBasis | None = None
    mean_terms: dict[Term, float] = field(default_factory=dict)
    scale_terms: dict[Term, float] = field(default_factory=dict)
    intercepts: Floats = field(default_factory=lambda: np.empty(0))
    term_intercepts: Floats = field(default_factory=lambda: np.empty(0))
    heavy_tailed: bool = False
    point_masses: Floats = field(default_factory=lambda: np.empty(0))
    mass_errors: Floats = field(default_factory=lambda: np.empty(0))
    floor: float = -np.inf
    ceiling: float = np.inf

    @property
    def skewed(self) -> bool:
        """Whether the two sides have different scales."""
        return self.left != self.right

    @property
    def logged(self) -> bool:
        """Whether the model is linear in a shifted log of the response."""
        return self.transforms.response != IDENTITY

    @property
    def gaussian(self) -> bool:
        """Whether the mean is linear, and the noise Gaussian and homoscedastic."""
        shaped = self.skewed or self.heavy_tailed or self.logged or len(self.point_masses)
        return not (self.mean_terms or self.scale_terms or shaped)

    def compute_centre_and_scale(self, X: Floats, indicators: Design) -> tuple[Floats, Floats]:
        """Compute the response's median at each row, and about its standard deviation."""
        centre, scale = self._evaluate_terms(X, indicators)
        if self.gaussian:
            return centre, scale * self.left
        low, centre, high = self._add_errors(centre, scale, self._compute_quantiles(ONE_SIGMA))
        return centre, np.maximum(np.abs(high - low) / 2, 1e-150)

    def compute_interval(
        self, X: Floats, indicators: Design, level: float, weights: Floats | float
    ) -> Floats:
        """Compute the lower and the upper bounds of the responses' central interval at `level`."""
        probabilities = (1 - level) / 2, (1 + level) / 2
        errors = self._compute_quantiles(probabilities)
        if len(self.mass_errors):  # A point mass is likelier at some rows, so allow for both cases.
            pooled = np.quantile(np.append(self.errors, self.mass_errors), probabilities)
            errors = [min(errors[0], pooled[0]), max(errors[1], pooled[1])]
        centre, scale = self._evaluate_terms(X, indicators)
        bounds = self._add_errors(centre, scale / np.sqrt(weights), errors)
        if self.transforms.response.unit < 0:
            bounds = bounds[::-1]
        return bounds.clip(self.floor, self.ceiling)

    def _evaluate_terms(self, X: Floats, indicators: Design) -> tuple[Floats, Floats]:
        """Compute each row's centre and relative scale, on the scale of `transforms`."""
        X = self.transforms.apply(X)
        centre = X.dot(self.coefficients[1:]) + self.coefficients[0]
        centre += indicators @ self.intercepts
        if self.basis is None or not (self.mean_terms or self.scale_terms):
            return centre, np.ones(len(X))
        terms, count = [*self.mean_terms, *self.scale_terms], len(self.mean_terms)
        values = self.basis.compute_values(X, indicators @ self.term_intercepts, terms)
        centre += np.dot(list(self.mean_terms.values()), values[:count])
        return centre, np.exp(np.dot(list(self.scale_terms.values()), values[count:]))

    def _add_errors(self, centre: Floats, scale: Floats, errors: list[float]) -> Floats:
        scores = centre + np.array(errors)[:, None] * scale
        return self.transforms.response.invert(scores) if self.logged else scores

    def _compute_quantiles(self, probabilities: Sequence[float]) -> list[float]:
        """Blend the fitted distribution's quantiles with the observed ones, where those exist."""
        below, ordered = self.left / (self.left + self.right), np.sort(self.errors)
        count, quantiles = len(ordered), []
        for probability in probabilities:
            if probability < below:
                quantile = self.left * stdtrit(self.df, probability / below / 2)
            else:
                quantile = -self.right * stdtrit(self.df, (1 - probability) / (1 - below) / 2)
            if min(probability, 1 - probability) * (count + 1) >= 1:
                rank, fraction = divmod(probability * (count + 1), 1)
                low, high = ordered[max(int(rank), 1) - 1], ordered[min(int(rank), count - 1)]
                observed = low + fraction * (high - low)
                quantile += count / (count + MODEL_WEIGHT) * (observed - quantile)
            quantiles.append(quantile)
        return quantiles
