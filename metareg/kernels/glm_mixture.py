"""The steps of EM for a mixture of inliers and outliers in a binomial or count response."""

import math
from typing import NamedTuple

from metareg.kernels.compiler import kernel
from metareg.kernels.glm import DevianceSolver
from metareg.kernels.glm_distribution import (
    NEGLIGIBLE_MASS,
    CountNoise,
    advance_block,
    build_distribution,
    compute_log_mass,
)
from metareg.kernels.linalg import dot, forward_substitute
from metareg.support.arrays import Floats

MAX_SHIFT_STEPS, MAX_SHIFT_STEP = 12, 3.0
MAX_CLEAR_INLIER_PROBABILITY = 0.1
MIN_VARIANCE_FRACTION = 1e-3  # With less, a kept response is as good as certain.


class MixtureRows(NamedTuple):
    """Each row's data and posterior.

    Attributes
    ----------
    typical
        The location of an outlier's distribution: a count's median, or a trial's probability.
    inlier, regular
        The probability of being an inlier, and of being an inlier that is no excess zero.
    """

    typical: Floats
    inlier: Floats
    regular: Floats


@kernel
def compute_outlier_mass(y: float, typical: float, trials: float) -> float:
    """Return an outlier's probability of y.

    A count is log-logistic. Successes have a linear density, and point masses at both ends.
    """
    if trials == math.inf:
        return typical / ((y + typical) * (y + typical + 1))
    linear = 2 * (typical * y + (1 - typical) * (trials - y)) / (trials * (trials + 1))
    return (linear + typical * (y == trials) + (1 - typical) * (y == 0)) / 2


@kernel
def summarise_outliers(y: Floats, rows: MixtureRows) -> tuple[int, float]:
    """Return the count of clear outliers, and a step for the log of their typical count."""
    clear_count, total, score = 0, 1.0, 0.0
    for i in range(len(y)):
        clear_count += rows.inlier[i] < MAX_CLEAR_INLIER_PROBABILITY
        total += 1 - rows.inlier[i]
        score += (1 - rows.inlier[i]) * (y[i] - rows.typical[i]) / (y[i] + rows.typical[i] + 0.5)
    return clear_count, 3 * score / total  # A logistic location's information is 1/3.


@kernel
def compute_shift(
    y: float, predictor: float, variance: float, trials: float, is_binomial: bool, noise: CountNoise
) -> float:
    """Return how far including a row would move its linear predictor, which has this variance."""
    shift = 0.0
    for _ in range(MAX_SHIFT_STEPS):
        row = build_distribution(predictor + shift, trials, is_binomial, noise)
        score = variance * (y - row.mean) / row.dispersion - shift
        step = score / (1 + variance * row.variance / row.dispersion)
        shift += min(max(step, -MAX_SHIFT_STEP), MAX_SHIFT_STEP)
        if abs(step) < 0.01:
            break
    return shift


@kernel
def compute_shifts(
    y: Floats,
    predictor: Floats,
    variances: Floats,
    trials: Floats,
    is_binomial: bool,
    noise: CountNoise,
    shifts: Floats,
) -> None:
    """Write `compute_shift` of each row."""
    for i in range(len(y)):
        shifts[i] = compute_shift(y[i], predictor[i], variances[i], trials[i], is_binomial, noise)


@kernel
def update_posterior(
    solver: DevianceSolver, rows: MixtureRows, noise: CountNoise, fraction: float
) -> tuple[float, float, float]:
    """Take an E-step, given the `fraction` of outliers, and write the solver's weights.

    Return the log-likelihood, and the expected counts of outliers and of excess zeros.
    """
    y, trials, _, _, is_binomial = solver.responses
    log_likelihood = outlier_count = zero_count = 0.0
    zeros = noise.zero_probability
    for i in range(len(y)):
        shift = cost = 0.0
        # An excluded row is scored as if it were included, so that a rare level can return.
        if rows.inlier[i] < 0.5:
            for j in range(len(solver.step)):
                solver.step[j] = solver.columns[j, i]
            forward_substitute(solver.factor, solver.step)
            variance = dot(solver.step, solver.step) + 1e-300
            shift = compute_shift(
                y[i], solver.predictor[i], variance, trials[i], is_binomial, noise
            )
            cost = shift * shift / (2 * variance)
        row = build_distribution(solver.predictor[i] + shift, trials[i], is_binomial, noise)
        regular = (1 - fraction) * (1 - zeros) * math.exp(compute_log_mass(row, y[i]) - cost)
        regular += 1e-300
        zero = (1 - fraction) * zeros * (y[i] == 0)
        outlier = fraction * compute_outlier_mass(y[i], rows.typical[i], row.trials)
        mass = regular + zero + outlier
        log_likelihood += math.log(mass)
        rows.inlier[i], rows.regular[i] = (regular + zero) / mass, regular / mass
        solver.weights[i] = rows.regular[i] / row.dispersion
        outlier_count += outlier / mass
        zero_count += zero / mass
    return log_likelihood, outlier_count, zero_count


@kernel
def estimate_dispersion(
    solver: DevianceSolver, regular: Floats, noise: CountNoise
) -> tuple[float, float]:
    """Regress the squared Pearson residuals on the rows' sizes. Return CountNoise's first two."""
    _, trials, _, _, is_binomial = solver.responses
    total = sizes = squares = excesses = products = count = 0.0
    for i in range(len(regular)):
        count += regular[i]
    inflation = count / max(count - len(solver.beta), 1.0)
    for i in range(len(regular)):
        variance = solver.variances[i]
        size = trials[i] - 1 if is_binomial else variance
        if size > 0 and regular[i] > 1e-9:
            dispersion = 1 + noise.constant + noise.slope * size
            # The inverse of the variance of `excess`, which includes a small count's kurtosis
            weight = regular[i] / (dispersion**2 * (2 + dispersion / variance))
            excess = inflation * solver.errors[i] ** 2 / variance - 1
            total, sizes, squares = (
                total + weight,
                sizes + weight * size,
                squares + weight * size**2,
            )
            excesses, products = excesses + weight * excess, products + weight * size * excess
    if not squares > 0:
        return 0.0, 0.0
    determinant = total * squares - sizes * sizes
    constant, slope = squares * excesses - sizes * products, total * products - sizes * excesses
    if determinant > 1e-6 * total * squares and constant > 0 and slope > 0:
        return constant / determinant, slope / determinant
    constant, slope = max(excesses / total, 0.0), max(products / squares, 0.0)
    return (constant, 0.0) if constant * excesses > 1.000001 * slope * products else (0.0, slope)


@kernel
def correct_truncation(
    solver: DevianceSolver,
    typical: Floats,
    noise: CountNoise,
    min_ratio: float,
    responses: Floats,
    factors: Floats,
) -> None:
    """Write the responses and weight factors whose score is unbiased given that a row is kept.

    A row is kept if its mass as an inlier is at least `min_ratio` times its mass as an outlier.
    The mean of a kept response is linearised about the solver's fit: its slope is the fraction of
    the variance that remains. So a binary row with an unlikely outcome gets a factor of 0.
    """
    y, trials, _, _, is_binomial = solver.responses
    zeros = noise.zero_probability
    for i in range(len(y)):
        row = build_distribution(solver.predictor[i], trials[i], is_binomial, noise)
        mean, origin = row.mean * (1 - zeros), 1.0 * math.floor(row.mean)
        log_mass = compute_log_mass(row, origin)
        origin_mass = math.exp(log_mass) * (1 - zeros)
        total = kept = _add_moments((1e-300, 0.0, 0.0), zeros, -mean)
        for direction in (1.0, -1.0):
            last, width, mass = origin, max(direction, 0.0), 1.0
            while True:
                count, probability = last - direction * (width - 1) / 2, mass * origin_mass
                total = _add_moments(total, probability * width, count - mean)
                outlier_mass = compute_outlier_mass(count, typical[i], row.trials)
                if probability + zeros * (count == 0) >= min_ratio * outlier_mass:
                    kept = _add_moments(kept, probability * width, count - mean)
                if width > 0 and not probability * width > NEGLIGIBLE_MASS * total[0]:
                    break
                last, width, mass = advance_block(row, origin, log_mass, direction, last, mass)
                if width == 0:
                    break
        responses[i], factors[i] = y[i], 1.0
        if kept[0] < total[0]:
            kept_mean, total_mean = kept[1] / kept[0], total[1] / total[0]
            factor = (kept[2] / kept[0] - kept_mean**2) / (total[2] / total[0] - total_mean**2)
            factors[i] = factor if factor > MIN_VARIANCE_FRACTION else 0.0
            if factors[i]:
                responses[i] = mean + (y[i] - mean - kept_mean + total_mean) / factor


@kernel
def _add_moments(
    sums: tuple[float, float, float], mass: float, error: float
) -> tuple[float, float, float]:
    return sums[0] + mass, sums[1] + mass * error, sums[2] + mass * error * error
