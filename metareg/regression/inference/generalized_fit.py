"""A binomial or Poisson fit, as the last step of iteratively reweighted least squares."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from metareg.kernels.glm_distribution import CountNoise, compute_quantiles
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.support.arrays import Floats, Ints
from metareg.support.families import Family

MIN_SPARE_ROWS = 10  # Fewer rows beyond the coefficients' count cannot show underdispersion.


@dataclass(frozen=True, kw_only=True)
class GeneralizedFit(WeightedFit):
    """A fit whose `weights` include the working weights, and whose `residuals` are working ones.

    Attributes
    ----------
    linear_predictor
        Each row's fitted value on the link scale, with any offset.
    robustness_weights
        0 for an outlier, and 1 for a row with full weight.
    dispersion
        Pearson's statistic of the inliers, over its degrees of freedom.
    separated
        The indices of the user's predictors that separate the response; -1 is the intercept. If
        there are any, the coefficients have Firth's correction.
    noise
        The inliers' overdispersion and excess zeros.
    is_binary
        Whether every row has one trial, so that no overdispersion is possible.
    """

    row_fields: ClassVar = *WeightedFit.row_fields, "linear_predictor", "robustness_weights"

    family: Family
    linear_predictor: Floats
    robustness_weights: Floats
    dispersion: float
    separated: Ints
    noise: CountNoise
    is_binary: bool

    @property
    def min_score_variance(self) -> float:
        """The model's variance, if the residuals are near 0 from separation or from few rows."""
        if len(self.separated):
            return max(1.0, self.dispersion)
        return float(self._spare_row_count < MIN_SPARE_ROWS)

    @property
    def has_known_scale(self) -> bool:
        """Whether the model is saturated, as that of a contingency table can be."""
        return self._spare_row_count <= 0

    @property
    def _spare_row_count(self) -> int:
        return int(np.count_nonzero(self.robustness_weights)) - len(self.coefficients)

    def estimate_scale(self, df_resid: float) -> float:
        """Compute the root of the dispersion, which is 1 for a binary response."""
        if self.is_binary or self.has_known_scale:
            return 1.0
        return super().estimate_scale(df_resid)

    def compute_response_bounds(
        self, means: Floats, trials: Any, level: float
    ) -> tuple[Floats, Floats]:
        """Compute the central range of new inliers' counts or successes.

        `means` are those of one trial, and `trials` may be None for 1.
        """
        means, trials = np.broadcast_arrays(means, 1.0 if trials is None else np.round(trials))
        predictor, bounds = self.compute_regular_predictor(means.ravel()), np.empty((2, means.size))
        arguments = predictor, trials.astype(float).ravel(), self.family.has_trials, self.noise
        for probability, quantiles in zip(((1 - level) / 2, (1 + level) / 2), bounds, strict=True):
            compute_quantiles(*arguments, probability, quantiles)
        lower, upper = np.where(np.isnan(means + trials), np.nan, bounds.reshape(2, *means.shape))
        return lower, upper

    def compute_regular_predictor(self, means: Floats) -> Floats:
        """Compute the linear predictor of the responses that are no excess zeros."""
        limit = 1 - 1e-15 if self.family.has_trials else None
        return self.family.compute_link(
            (means / (1 - self.noise.zero_probability)).clip(1e-300, limit)
        )
