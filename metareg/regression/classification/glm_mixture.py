"""A mixture of inliers and outliers in a binomial or count response, fitted by EM.

Inliers may be overdispersed and have excess zeros. Outliers have a diffuse distribution that does
not depend on the predictors. Prior weights take no part: they do not make a response less likely.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metareg.kernels.glm import (
    DevianceSolver,
    LikelihoodBasis,
    Responses,
    create_solver,
    minimise_deviance,
)
from metareg.kernels.glm_distribution import CountNoise
from metareg.kernels.glm_mixture import (
    MixtureRows,
    correct_truncation,
    estimate_dispersion,
    summarise_outliers,
    update_posterior,
)
from metareg.regression.models.glm import Truncation
from metareg.support.arrays import Floats, Mask, compute_median

#: Weak penalties, which keep the fit finite. Outliers can explain any overlap of two classes.
BINARY_RIDGE, COUNT_RIDGE = 0.1, 0.01
#: The outliers' distribution overlaps the inliers', so only clear outliers may raise their fraction
#: above this. Otherwise they would absorb the inliers' tails.
MAX_FRACTION = 0.05
MAX_OUTLIER_FRACTION = 0.4  # With more outliers, it is the model that is wrong.
MIN_OUTLIER_ODDS = 2.0
OUTLIER_COST = 2.5  # What a mixture with outliers must gain over one without, in nats
MASKING_DISPERSION = 5.0  # A larger dispersion may stem from outliers, so EM gets a second start.
START_ZERO_PROBABILITY = 0.1
MAX_OUTLYING_ZEROS = 2.5  # Up to this many unexpected zeros are no excess zeros.
MIN_BINOMIAL_ZERO_PROBABILITY = 0.1  # Fewer unexpected rows without any success are outliers.
START_STEPS, MAX_ITERATIONS = 5, 30
TOLERANCE, TOLERANCE_PER_ROW = 0.03, 1e-4  # In nats
SAMPLE_SIZE, SAMPLE_ROWS_PER_COEFFICIENT = 2000, 100


@dataclass
class CountMixture:
    """The state of EM.

    Attributes
    ----------
    fraction
        The prior probability of an outlier. If it is 0, it stays 0.
    level, inflation
        An outlier's typical response is their product, times a count's exposure. `level` describes
        all responses, and `inflation` is fitted to the outliers.
    """

    solver: DevianceSolver
    rows: MixtureRows
    fraction: float
    level: float
    inflation: float = 1.0
    noise: CountNoise = CountNoise()  # noqa: RUF009
    log_likelihood: float = -math.inf

    @property
    def min_ratio(self) -> float:
        """The value of `compute_ratios` below which a row is an outlier."""
        return self.fraction / (1 - self.fraction) / MIN_OUTLIER_ODDS

    @property
    def outliers(self) -> Mask:
        """The outliers of the last E-step."""
        return self.rows.inlier < 1 / (1 + MIN_OUTLIER_ODDS)

    def converge(self) -> Self:
        """Iterate until the likelihood is steady. The last step is an E-step."""
        solver, rows, n = self.solver, self.rows, len(self.rows.inlier)
        for iteration in range(MAX_ITERATIONS + 1):
            value, outlier_count, zero_count = update_posterior(
                solver, rows, self.noise, self.fraction
            )
            value -= solver.ridge * float(solver.beta @ solver.beta) / 2
            change, self.log_likelihood = abs(value - self.log_likelihood), value
            if change < TOLERANCE + TOLERANCE_PER_ROW * n or iteration == MAX_ITERATIONS:
                break
            minimise_deviance(solver, 1)
            if self.fraction:
                self._update_outliers(outlier_count)
            self._update_noise(zero_count, n - outlier_count)
        return self

    def _update_outliers(self, outlier_count: float) -> None:
        y, _, _, _, is_binomial = self.solver.responses
        clear_count, step = summarise_outliers(y, self.rows)
        count = min(outlier_count, max(MAX_FRACTION * len(y), clear_count))
        self.fraction = max(count, 1e-3) / (len(y) + 1)
        if not is_binomial:
            inflation = max(1.0, self.inflation * math.exp(step))
            self.rows.typical[:] *= inflation / self.inflation
            self.inflation = inflation

    def _update_noise(self, zero_count: float, inlier_count: float) -> None:
        zeros = max(zero_count - MAX_OUTLYING_ZEROS, 0.0) / (inlier_count + 1)
        if self.solver.responses.is_binomial and zeros < MIN_BINOMIAL_ZERO_PROBABILITY:
            zeros = 0.0
        self.noise = CountNoise(
            *estimate_dispersion(self.solver, self.rows.regular, self.noise), zeros
        )

    def transfer(self, basis: LikelihoodBasis) -> Self:
        """Apply the inliers' model to other rows, which count as excluded."""
        solver = create_solver(basis, self.solver.ridge)
        solver.beta[:], solver.factor[:] = self.solver.beta, self.solver.factor
        minimise_deviance(solver, 0)
        rows = _create_rows(basis.responses, self.level, np.ones(basis.n, dtype=bool))
        return replace(self, solver=solver, rows=rows, inflation=1.0, log_likelihood=-math.inf)

    def compute_ratios(self, noise: CountNoise | None = None, refits: bool = True) -> Floats:
        """Compute each row's mass as an inlier over that as an outlier.

        With `refits`, an excluded row may first move the fit towards itself, at a cost.
        """
        inlier = np.maximum(self.rows.inlier, not refits)
        rows = self.rows._replace(inlier=inlier, regular=np.empty(len(inlier)))
        update_posterior(self.solver, rows, noise or self.noise, 0.5)
        return np.maximum(inlier, 1e-16) / np.maximum(1 - inlier, 1e-16)

    def compute_marginal_likelihood(self) -> float:
        """Compute the rows' log-likelihood as outliers, at the better of `level` and their own."""
        responses, no_rows = self.solver.responses, np.zeros(len(self.rows.inlier), dtype=bool)
        return max(
            update_posterior(self.solver, _create_rows(responses, level, no_rows), self.noise, 1.0)[
                0
            ]
            for level in (self.level, _estimate_level(responses))
        )

    def correct_truncation(self, min_ratio: float) -> Truncation:
        """Correct the score for the exclusion of the rows whose ratio is below `min_ratio`."""
        truncation = Truncation(*np.empty((2, len(self.rows.inlier))))
        correct_truncation(self.solver, self.rows.typical, self.noise, min_ratio, *truncation)
        return truncation


def fit_mixture(basis: LikelihoodBasis, excluded: Mask, has_outliers: bool = True) -> CountMixture:
    """Run EM from the fit to the rows that are not `excluded`: first on a sample, if many."""
    if (stride := basis.n // max(SAMPLE_SIZE, SAMPLE_ROWS_PER_COEFFICIENT * basis.size)) > 2:
        rows = np.arange(stride // 2, basis.n, stride)
        return (
            fit_mixture(basis.take(rows), excluded[rows], has_outliers).transfer(basis).converge()
        )
    level = _estimate_level(basis.responses)
    solver = create_solver(basis, BINARY_RIDGE if basis.is_binary else COUNT_RIDGE)
    mixture = CountMixture(
        solver, _create_rows(basis.responses, level, excluded), MAX_FRACTION * has_outliers, level
    )
    solver.weights[:] = ~excluded
    minimise_deviance(solver, START_STEPS)
    if not basis.is_binary:  # Trimming has deflated the dispersion.
        constant, slope = estimate_dispersion(solver, mixture.rows.regular, mixture.noise)
        mixture.noise = CountNoise(2 * constant + 1, 2 * slope, START_ZERO_PROBABILITY)
    return mixture.converge()


def select_mixture(basis: LikelihoodBasis, excluded: Mask) -> CountMixture:
    """Fit mixtures with outliers. Return one without, unless the best of them is clearly better."""
    mixture = fit_mixture(basis, excluded)
    if (start := _build_second_start(mixture)) is not None:
        mixture = max(mixture, fit_mixture(basis, start), key=lambda each: each.log_likelihood)
    if not mixture.outliers.any():
        return mixture
    clean = fit_mixture(basis, np.zeros_like(excluded), has_outliers=False)
    is_better = mixture.log_likelihood > clean.log_likelihood + OUTLIER_COST
    return mixture if is_better and mixture.outliers.mean() < MAX_OUTLIER_FRACTION else clean


def _build_second_start(mixture: CountMixture) -> Mask | None:
    """Keep the central half of the nonzero counts' residuals, if dispersion may mask outliers."""
    (y, _, _, _, is_binomial), means = mixture.solver.responses, mixture.solver.variances
    dispersion = 1 + mixture.noise.constant + mixture.noise.slope * compute_median(means)
    if is_binomial or dispersion < MASKING_DISPERSION or not y.any():
        return None
    residuals = np.log((y + 0.5) / (means + 0.5))
    deviations = np.abs(residuals - compute_median(residuals[y > 0]))
    return (y == 0) | (deviations > compute_median(deviations[y > 0]) + 1e-9)


def _estimate_level(responses: Responses) -> float:
    y, trials, _, _, is_binomial = responses
    if is_binomial:
        return float(np.sum(y / trials) + 0.5) / (len(y) + 1)
    # Where most counts are 0, so are as many of the outliers.
    return min(1.0, float(2 * np.count_nonzero(y) + 1) / (np.count_nonzero(y == 0) + 0.5))


def _create_rows(responses: Responses, level: float, excluded: Mask) -> MixtureRows:
    typical = np.full(len(excluded), level)
    if not responses.is_binomial:
        typical *= np.exp(responses.offsets.clip(-30, 30))
    return MixtureRows(typical, 1.0 - excluded, 1.0 - excluded)
