"""Score tests, which estimate what a term or a shape would add to a mixture's likelihood."""

import math

import numpy as np
from scipy.linalg import lapack

from metareg.kernels.compiler import kernel
from metareg.kernels.factorisation import MIN_LAPACK_COLUMNS
from metareg.kernels.linalg import dot, forward_substitute, weighted_dot
from metareg.kernels.mixture import PackedRows, name_rows
from metareg.kernels.shared_linalg import SharedLinalg, get_shared_linalg
from metareg.support.arrays import Floats, Mask

GEARY_SD = 0.2123  # Of Geary's ratio in normal samples, times √n


def compute_shape_statistics(
    rows: PackedRows, candidate_outliers: Mask
) -> tuple[int, float, float]:
    """Count a mixture's inliers, and compute z statistics of their skewness and tail weight.

    The latter is Geary's ratio of the rows that are not `candidate_outliers`. Kurtosis would be
    dominated by borderline outliers.
    """
    count, total, squares, cubes, other_count, sizes, other_squares = _sum_powers(
        rows.t, rows.inlier, candidate_outliers
    )
    if not count:
        return 0, 0.0, 0.0
    mean = total / count
    variance = squares / count - mean**2
    skew = (cubes / count - 3 * mean * variance - mean**3) / max(variance, 1e-12) ** 1.5
    geary = sizes / math.sqrt(other_count * other_squares + 1e-300)
    shortfall = (math.sqrt(2 / math.pi) - geary) * math.sqrt(other_count) / GEARY_SD
    return int(count), abs(skew) * math.sqrt(count / 6), shortfall


@kernel
def _sum_powers(t: Floats, inlier: Floats, candidate_outliers: Mask) -> tuple[float, ...]:
    count = total = squares = cubes = other_count = sizes = other_squares = 0.0
    for i in range(len(t)):
        if inlier[i] > 0.5:
            value, is_other = t[i], 1.0 - candidate_outliers[i]
            count, total, squares = count + 1, total + value, squares + value * value
            cubes += value * value * value
            other_count, sizes = other_count + is_other, sizes + is_other * abs(value)
            other_squares += is_other * value * value
    return count, total, squares, cubes, other_count, sizes, other_squares


@kernel
def compute_score_errors(values: Floats, high_leverage: Mask, scale: float, out: Floats) -> None:
    """Write the weights and errors that test a term of the mean, and the errors for the scale."""
    rows = name_rows(values)
    for i in range(len(high_leverage)):
        # Nonlinearity must show among the central rows, or it could model bad leverage points.
        out[0, i] = rows.precision[i] * (1.0 - high_leverage[i])
        out[1, i] = rows.residual[i] / scale
        # The square of a standard normal has a variance of 2.
        out[2, i] = (rows.tail_weight[i] * min(rows.t[i] * rows.t[i], 16.0) - 1) / math.sqrt(2)


def find_best_term(
    candidates: Floats, costs: Floats, present: Floats, weights: Floats, errors: Floats
) -> tuple[int, float]:
    """Find the candidate whose estimated gain most exceeds its cost. Return it, and that margin.

    By Rao's score test, the gain is half the weighted sum of squared `errors` that a candidate
    explains beyond the `present` terms.
    """
    size = len(present)
    scratch = np.zeros((2 * size + 2, size))
    if factorised := size >= MIN_LAPACK_COLUMNS:
        gram = (present * weights) @ present.T
        gram.flat[:: size + 1] += 1e-9 * (1 + gram.diagonal())
        scratch[:size] = lapack.dpotrf(gram, lower=True)[0]
    return _find_best_term(
        candidates, costs, present, weights, errors, scratch, factorised, get_shared_linalg()
    )


@kernel
def _find_best_term(
    candidates: Floats,
    costs: Floats,
    present: Floats,
    weights: Floats,
    errors: Floats,
    scratch: Floats,
    factorised: bool,
    linalg: SharedLinalg,
) -> tuple[int, float]:
    size = len(present)
    factor, gram, explained, overlap = scratch[:size], scratch[size:], scratch[-2], scratch[-1]
    if not factorised:
        linalg.add_products(present, weights, gram)
        linalg.cholesky(gram, factor, size)
    for j in range(len(present)):
        explained[j] = weighted_dot(present[j], errors, weights)
    forward_substitute(factor, explained)
    min_length = 1e-6  # A candidate that the present terms explain must gain nothing from rounding.
    for i in range(len(weights)):
        min_length += 1e-6 * weights[i]
    best, margin = 0, -math.inf
    for k in range(len(candidates)):
        term = candidates[k]
        for j in range(len(present)):
            overlap[j] = weighted_dot(present[j], term, weights)
        forward_substitute(factor, overlap)
        length = max(weighted_dot(term, term, weights) - dot(overlap, overlap), 0.0) + min_length
        gain = (weighted_dot(term, errors, weights) - dot(overlap, explained)) ** 2 / length / 2
        if gain - costs[k] > margin + 1e-6:  # Of equivalent terms, the first is chosen.
            best, margin = k, gain - costs[k]
    return best, margin
