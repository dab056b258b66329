"""The inliers' distribution and the correction for truncation, against SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from metareg.kernels.glm import Responses, create_solver, minimise_deviance
from metareg.kernels.glm_distribution import CountNoise, compute_log_tails, compute_quantiles
from metareg.kernels.glm_mixture import compute_outlier_mass, correct_truncation
from metareg.problems import TrimmedLikelihood

#: The linear predictor, the trials (None for a count) and the noise
CASES = [
    (1.0, None, CountNoise()),
    (-2.0, None, CountNoise(0.5, 0.0)),
    (2.0, None, CountNoise(1.0, 0.4, 0.3)),
    (7.0, None, CountNoise(0.0, 0.05)),
    (5.0, None, CountNoise(0.0, 2.0)),
    (-1.0, 30, CountNoise()),
    (0.5, 40, CountNoise(0.0, 0.1)),
    (0.5, 900, CountNoise(0.0, 0.02, 0.2)),
]


def compute_masses(predictor, trials, noise):
    """Return the counts up to a negligible tail, and their probabilities."""
    constant, slope, zeros = noise
    if trials is None:
        mean = np.exp(predictor)
        excess = constant + slope * mean
        frozen = stats.nbinom(mean / excess, 1 / (1 + excess)) if excess else stats.poisson(mean)
    elif slope:
        frozen = stats.betabinom(trials, *(1 / slope - 1) * expit([predictor, -predictor]))
    else:
        frozen = stats.binom(trials, expit(predictor))
    counts = np.arange((trials or frozen.ppf(1 - 1e-12)) + 1.0)
    return counts, (1 - zeros) * frozen.pmf(counts) + zeros * (counts == 0)


@pytest.mark.parametrize(("predictor", "trials", "noise"), CASES)
def test_tails_are_mid_p_values(predictor, trials, noise):
    counts, masses = compute_masses(predictor, trials, noise)
    lower, upper = masses.cumsum() - masses / 2, masses[::-1].cumsum()[::-1] - masses / 2
    ones, (log_tails, signs) = np.ones(len(counts)), np.empty((2, len(counts)))
    responses = Responses(counts, ones * (trials or 1), ones, ones, trials is not None)
    compute_log_tails(responses, ones * predictor, noise, log_tails, signs)
    tails = np.minimum(lower, upper)
    checked = (tails > 1e-8) & (tails < 0.49)
    np.testing.assert_allclose(np.exp(log_tails[checked]), tails[checked], rtol=0.01)
    np.testing.assert_array_equal(signs[checked], np.sign(lower - upper)[checked])


@pytest.mark.parametrize(("predictor", "trials", "noise"), CASES)
@pytest.mark.parametrize("probability", [0.005, 0.25, 0.975])
def test_quantiles_invert_cumulative_probability(predictor, trials, noise, probability):
    _, masses = compute_masses(predictor, trials, noise)
    quantile, totals = np.empty(1), np.array([trials or 1.0], dtype=float)
    compute_quantiles(np.array([predictor]), totals, bool(trials), noise, probability, quantile)
    assert quantile[0] == pytest.approx(masses.cumsum().searchsorted(probability), rel=0.005)


@pytest.mark.parametrize(("predictor", "trials", "noise"), CASES)
def test_truncated_score_is_unbiased(predictor, trials, noise):
    counts, masses = compute_masses(predictor, trials, noise)
    n, family = len(counts), "binomial" if trials else "poisson"
    options = {"offset": predictor, "trials": trials, "fit_intercept": False}
    solver = create_solver(TrimmedLikelihood(np.ones((n, 1)), counts, family, **options).basis, 0)
    minimise_deviance(solver, 0)
    mean, typical = masses @ counts, 0.5 if trials else np.exp(predictor)
    outlier_masses = np.array(
        [compute_outlier_mass(y, typical, float(trials or np.inf)) for y in counts]
    )
    kept, (responses, factors) = masses >= 0.5 * outlier_masses, np.empty((2, n))
    correct_truncation(solver, np.full(n, typical), noise, 0.5, responses, factors)
    uncorrected = (masses * kept) @ (counts - mean)
    corrected = (masses * kept * factors) @ (responses - mean)
    deviation = np.sqrt(masses @ (counts - mean) ** 2)
    if deviation < 30:
        assert abs(corrected) < 0.01 * abs(uncorrected)
    else:  # The sum is over blocks of counts, which a cutoff can split.
        assert abs(corrected) < 0.003 * deviation
