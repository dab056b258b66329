"""The distribution of an inlier's count or successes, with overdispersion and excess zeros."""

import math
from typing import NamedTuple

import numpy as np

from metareg.kernels.compiler import kernel
from metareg.kernels.glm import Responses, compute_moments
from metareg.support.arrays import Floats

MAX_MEAN_PREDICTOR = 36.0  # Beyond exp(36), consecutive counts are the same float.
MAX_CORRELATION = 0.95  # Between two trials of a row
MAX_PRODUCT_LENGTH = 12  # Up to this many factors, a product is faster than `lgamma`.
#: A sum over the support takes this many single counts, and then blocks of growing width.
SINGLE_COUNTS = 64
NEGLIGIBLE_MASS = 1e-6  # Relative to the mass summed so far


class CountNoise(NamedTuple):
    """A row's variance is its family's times 1 + constant + slope × size, unless it is a zero.

    The size is the mean of a count, and the trials minus 1 of a binomial response. So these are the
    negative binomial and beta-binomial distributions.
    """

    constant: float = 0.0
    slope: float = 0.0
    zero_probability: float = 0.0


@kernel
def _compute_log_rising(start: float, step: float, length: float) -> float:
    """Return the log of the product of `length` factors: start, start + step, and so on."""
    if length <= MAX_PRODUCT_LENGTH:
        product = 1.0
        for j in range(int(length + 0.5)):
            product *= start + j * step
        return math.log(product)
    if step * length < 1e-5 * start:
        return length * math.log(start + step * (length - 1) / 2)
    return length * math.log(step) + math.lgamma(start / step + length) - math.lgamma(start / step)


class RowDistribution(NamedTuple):
    """One row's distribution without excess zeros. `trials` is infinite for a count."""

    mean: float
    variance: float
    dispersion: float
    trials: float


@kernel
def compute_log_mass(row: RowDistribution, y: float) -> float:
    """Return the log of the probability of y."""
    mean, variance, dispersion, trials = row
    excess = dispersion - 1
    if trials == 1:
        return math.log(mean if y > 0.5 else variance / mean)
    if trials == math.inf:
        log_dispersion = math.log(dispersion)
        rate = log_dispersion / excess if excess > 1e-8 else 1.0
        ratio = _compute_log_rising(mean, excess, y) - _compute_log_rising(1.0, 1.0, y)
        return ratio - y * log_dispersion - mean * rate
    step, total = excess / (trials - dispersion), 0.0
    for start, length, sign in (
        (mean / trials, y, 1.0),
        (variance / mean, trials - y, 1.0),
        (1.0, trials, -1.0),
    ):
        total += sign * (_compute_log_rising(start, step, length) - math.lgamma(length + 1))
    return total


@kernel
def compute_mass_ratio(row: RowDistribution, y: float) -> float:
    """Return the probability of y + 1 over that of y."""
    mean, variance, dispersion, trials = row
    if trials == math.inf:
        return (mean + (dispersion - 1) * y) / ((y + 1) * dispersion)
    step = (dispersion - 1) / (trials - dispersion) if trials > 1 else 0.0
    failures = variance / mean + step * (trials - y - 1)
    return (trials - y) * (mean / trials + step * y) / ((y + 1) * failures)


@kernel
def advance_block(
    row: RowDistribution,
    origin: float,
    origin_log_mass: float,
    direction: float,
    last: float,
    mass: float,
) -> tuple[float, float, float]:
    """Step from the block of counts that ends at `last` to the next one, away from `origin`.

    Return its last count, its width, and its mean mass relative to that of `origin`. The width
    is 0 at the end of the support.
    """
    remaining = last if direction < 0 else row.trials - last
    if remaining < 0.5:
        return last, 0.0, 0.0
    distance = abs(last - origin)
    if distance < SINGLE_COUNTS:
        ratio = compute_mass_ratio(row, min(last, last + direction))
        return last + direction, 1.0, mass * ratio if direction > 0 else mass / ratio
    width = 1 + 2 * math.floor(min(distance / 32, remaining / 16))
    log_mass = compute_log_mass(row, last + direction * (width + 1) / 2)
    return last + direction * width, 1.0 * width, math.exp(log_mass - origin_log_mass)


@kernel
def build_distribution(
    predictor: float, trials: float, is_binomial: bool, noise: CountNoise
) -> RowDistribution:
    """Build the distribution of a row with this linear predictor."""
    predictor = min(max(predictor, -MAX_MEAN_PREDICTOR), MAX_MEAN_PREDICTOR)
    mean, variance = compute_moments(predictor, trials, is_binomial)
    if not is_binomial:
        return RowDistribution(mean, variance, 1 + noise.constant + noise.slope * mean, math.inf)
    excess = min(noise.constant + noise.slope * (trials - 1), MAX_CORRELATION * (trials - 1))
    return RowDistribution(mean, variance, 1 + excess, trials)


@kernel
def _compute_log_tail(
    row: RowDistribution, zero_probability: float, y: float, own_fraction: float
) -> tuple[float, float]:
    """Return the log probability of the tail beyond y, away from the mean, and its direction.

    `own_fraction` of the mass at y counts as lying below y.
    """
    direction, log_mass = math.copysign(1.0, y - row.mean), compute_log_mass(row, y)
    last, width, mass = y, 1.0, 1.0
    total = own_fraction if direction < 0 else 1 - own_fraction
    while width * mass > NEGLIGIBLE_MASS * total:
        last, width, mass = advance_block(row, y, log_mass, direction, last, mass)
        total += width * mass
    log_tail = log_mass + math.log(total * (1 - zero_probability))
    if zero_probability > 0 and direction < 0:
        log_tail = math.log(math.exp(log_tail) + zero_probability * (1 if y else own_fraction))
    return log_tail, direction


@kernel
def compute_log_tails(
    responses: Responses, predictor: Floats, noise: CountNoise, log_tails: Floats, signs: Floats
) -> None:
    """Write the log of each row's smaller mid-p tail probability, and 1 if it is the upper one."""
    for i in range(len(predictor)):
        row = build_distribution(predictor[i], responses.trials[i], responses.is_binomial, noise)
        log_tail, direction = _compute_log_tail(row, noise.zero_probability, responses.y[i], 0.5)
        if log_tail > math.log(0.5):
            log_tail, direction = math.log(max(-math.expm1(log_tail), 1e-16)), -direction
        log_tails[i], signs[i] = log_tail, direction


@kernel
def compute_quantiles(
    predictor: Floats,
    trials: Floats,
    is_binomial: bool,
    noise: CountNoise,
    probability: float,
    quantiles: Floats,
) -> None:
    """Write each row's smallest response whose cumulative probability reaches `probability`."""
    for i in range(len(predictor)):
        row = build_distribution(predictor[i], trials[i], is_binomial, noise)
        # By Cantelli's inequality, the quantile is at most this far above the mean.
        margin = math.sqrt(row.variance * row.dispersion * probability / (1 - probability))
        low, high = -1.0, min(np.ceil(row.mean + margin), row.trials)
        while high - low > max(1.0, 1e-9 * high):
            middle = np.floor((low + high) / 2)
            log_tail, direction = _compute_log_tail(row, noise.zero_probability, middle, 1.0)
            cumulative = math.exp(log_tail) if direction < 0 else -math.expm1(log_tail)
            low, high = (middle, high) if cumulative < probability else (low, middle)
        quantiles[i] = high
