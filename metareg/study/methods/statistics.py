"""Monte Carlo errors and paired tests over the replications of a study of methods."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from metareg.study.analysis.measures import compute_median_interval
from metareg.study.analysis.permutation import run_sign_flip_tests
from metareg.study.analysis.statistics import select_permutation_count
from metareg.support.arrays import Floats

#: Two methods tie on a split if their measures differ by less than this fraction.
TIE_TOLERANCE = 1e-9


class MonteCarloEstimate(NamedTuple):
    """An estimate over replications, and its standard error."""

    value: float = math.nan
    standard_error: float = math.nan


class PairedTest(NamedTuple):
    """A mean difference, with the lowest p-value that its number of pairs allows."""

    pairs: int
    difference: float = math.nan
    difference_se: float = math.nan
    p_value: float = 1.0
    min_p_value: float = 1.0


def estimate_mean(values: Floats) -> MonteCarloEstimate:
    """Estimate the mean of the values that are not NaN."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return MonteCarloEstimate(*values)
    return MonteCarloEstimate(float(values.mean()), math.sqrt(values.var(ddof=1) / len(values)))


def estimate_median(values: Floats) -> MonteCarloEstimate:
    """Estimate the median of the values that are not NaN. Its error needs six of them."""
    if not len(values := values[~np.isnan(values)]):
        return MonteCarloEstimate()
    median, low, high = compute_median_interval(values)
    return MonteCarloEstimate(median, (high - low) / (2 * ndtri(0.975)))


def estimate_squared_bias(deviations: Sequence[Floats]) -> MonteCarloEstimate:
    """Estimate the squared norm of the expected deviation, with the jackknife's error.

    The estimate is the mean inner product of two different replications. Unlike the square of the
    mean, it is unbiased, and so it can be slightly negative.
    """
    if (count := len(deviations)) < 3:
        return MonteCarloEstimate()
    matrix = np.array(deviations)
    products = matrix @ matrix.sum(axis=0) - np.square(matrix).sum(axis=1)  # With all the others
    leave_one_out = (products.sum() - 2 * products) / ((count - 1) * (count - 2))
    return MonteCarloEstimate(
        products.sum() / (count * (count - 1)), math.sqrt((count - 1) * leave_one_out.var())
    )


def run_paired_tests(
    pairs: Sequence[tuple[Floats, Floats]], is_resampled: bool
) -> list[PairedTest]:
    """Test pairs of arrays that have a row for each replication and a column for each split.

    Independent replications get a permutation test of the mean difference, which keeps its power
    under heavy tails. If `is_resampled`, they reuse one table, and get a corrected t-test.
    """
    differences = [
        np.where(np.isclose(first, second, rtol=TIE_TOLERANCE, atol=0), 0, first - second)
        for first, second in pairs
    ]
    if is_resampled or not pairs:
        return list(map(_run_resampled_t_test, differences))
    means = np.ma.masked_invalid(differences).mean(axis=2).filled(math.nan)
    p_values = run_sign_flip_tests(np.nan_to_num(means).T, select_permutation_count(len(pairs)))
    return [
        PairedTest(count, *estimate_mean(values), p_value, 2.0 ** (1 - count))
        for values, p_value in zip(means, p_values, strict=True)
        for count in [int(np.count_nonzero(~np.isnan(values)))]
    ]


def _run_resampled_t_test(differences: Floats) -> PairedTest:
    """Test the mean of differences by replication and fold.

    More replications cannot remove the table's own sampling error. So the variance has the
    correction of Nadeau and Bengio (2003, Machine Learning 52:239), which adds the ratio of
    held-out to training rows to 1 / count.
    """
    is_known = ~np.isnan(differences)
    values, pair_count = differences[is_known], int(is_known.any(axis=1).sum())
    if (count := len(values)) < 2:
        return PairedTest(pair_count, *values)
    mean = float(values.mean())
    error = math.sqrt(values.var(ddof=1) * (1 / count + 1 / (differences.shape[1] - 1)))
    p_value = 2 * stdtr(count - 1, -abs(mean) / error) if error else float(mean == 0)
    # No permutation of the signs gives less. It bounds p where the differences are nearly equal.
    min_p_value = 2.0 ** (1 - count)
    return PairedTest(pair_count, mean, error, max(p_value, min_p_value), min_p_value)
