"""A joint model of a row's cells, and the evidence that one predictor's value is an error.

The model is of m predictors' scores and, last, the response's, given a constant and some dummies.
"""

import math

from metareg.kernels.compiler import kernel
from metareg.kernels.densities import compute_gross_density, compute_t_peak
from metareg.kernels.linalg import back_substitute, dot, forward_substitute
from metareg.kernels.parameters import CELLS
from metareg.kernels.shared_linalg import SharedLinalg
from metareg.support.arrays import Floats


@kernel
def fit_cell_model(
    columns: Floats,
    weights: Floats,
    gram: Floats,
    factor: Floats,
    means: Floats,
    whitening: Floats,
    linalg: SharedLinalg,
) -> None:
    """Fit the model to the design and then the scores in `columns`. The other arrays start as 0.

    `means` maps the design to the scores' centres. `whitening` maps centred scores to each
    predictor's standardised error given the other predictors, and the response's given them all.
    """
    m, first = len(means) - 1, means.shape[1]
    linalg.add_products(columns, weights, gram)
    df = max(gram[0, 0] - first, 1.0)
    for j in range(first):
        gram[j, j] += 1e-6
    linalg.cholesky(gram, factor, len(gram))
    shrinkage = max(1 - m / df, 0.0)  # Few rows leave the correlations uncertain.
    for j in range(m + 1):  # The covariance overwrites the Gram matrix.
        for k in range(first):
            means[j, k] = factor[first + j, k]
        for k in range(j + 1):
            covariance = (gram[first + j, first + k] - dot(means[j], factor[first + k])) / df
            gram[j, k] = covariance * shrinkage if k < j else covariance + CELLS.min_scale**2
        back_substitute(factor, means[j])
    linalg.cholesky(gram, factor, m + 1)
    for j in range(m + 1):
        row = whitening[j, : m + (j == m)]
        row[j] = 1.0
        forward_substitute(factor, row)
        back_substitute(factor, row)
        root = math.sqrt(row[j])
        for k in range(len(row)):
            row[k] /= root


@kernel
def add_evidence(
    j: int,
    cells: Floats,
    shape: tuple[Floats, Floats, float, float, float],
    whitening: Floats,
    errors: Floats,
    distances: Floats,
    size: int,
    count: int,
    odds: Floats,
    density: Floats,
) -> None:
    """Add to `odds` and `density` the evidence of the `cells` of predictor j.

    `shape` holds the column's distinct values, their counts and total, its centre and its scale.
    `distances` are the rows' squared Mahalanobis distances, by a model of `size` rows. Any of
    `count` predictors may be in error.
    """
    values, counts, total, centre, scale = shape
    df, response_df = CELLS.predictor_df, CELLS.response_df
    m, peak, response_peak = (
        len(errors) - 1,
        compute_t_peak(1.0 * df),
        compute_t_peak(1.0 * response_df),
    )
    # Without the cell, the response is predicted from the others, with a larger variance.
    slope = -whitening[m, j] / whitening[j, j]
    inflation = math.sqrt(1 + slope * slope)
    for i in range(len(cells)):
        error = errors[j, i]
        if abs(error) <= CELLS.min_error:
            continue
        # A far value may be correct, and more probably if other rows share it.
        index, width = 0, len(values) if len(values) < total else 1
        while width > 1:
            index += (width >> 1) * (values[index + (width >> 1)] <= cells[i])
            width -= width >> 1
        fraction = (counts[index] - 1) * (values[index] == cells[i]) / total
        if fraction >= CELLS.max_sentinel_fraction:
            continue
        proximity = CELLS.sentinel_distance * scale / (abs(cells[i] - centre) + 1e-9 * scale)
        # Rows that share a value are all correct or all errors, so distance counts for more.
        far_density = CELLS.far_fraction * proximity + fraction * proximity**4
        variance = max((df + distances[i] - error * error) / (df + m - 1), 1.0)
        t = abs(error) / math.sqrt(variance * (1 + (m + 4) / size))
        inlier_density = peak / math.sqrt(1 + t * t / df) ** (df + 1)
        factor = 1 / (count * inlier_density / compute_gross_density(t + 1e-9) + far_density)
        t = (errors[m, i] + slope * error) / inflation
        response = response_peak / math.sqrt(1 + t * t / response_df) ** (response_df + 1)
        odds[i] += factor
        density[i] += factor * response * whitening[m, m] / inflation
