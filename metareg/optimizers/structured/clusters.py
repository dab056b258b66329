"""Starts that exclude a cluster of rows, in any direction.

With many predictors, nearly every random start contains a row of the cluster. After the predictors
and the response are whitened together, a distant cluster is separable: along one direction the rows
form two groups, and the gap between them explains nearly all the variance. Two-means converges to
that split from any nearby direction.

This module uses NumPy, not Numba: matrix products dominate its time, and it needs no compilation.
"""

from collections.abc import Iterator

import numpy as np

from metareg.support.arrays import Floats, Mask

ROW_DIRECTIONS = 6  # Rows tried as directions, spaced from the most central to the farthest
MAX_DIRECTIONS = 128  # With more columns and components, those with the best splits are tried.
REFINED_SPLITS, TWO_MEANS_STEPS = 6, 3  # The number of splits refined, and the steps for each
STARTS_PER_ROUND = 3
# The threshold for a cluster. A split explains 64% of a normal's variance and 75% of a uniform's.
MIN_EXPLAINED_FRACTION = 0.8
DISTANCE_CUTOFF = 5  # In standard deviations of a normal row's squared distance
MAX_ROUNDS = 8  # Each round removes one cluster, or the gross outliers that mask one.
MIN_COMPONENT_VARIANCE = 1e-10  # A principal component with less variance is rounding error.


def iter_cluster_starts(X: Floats, y: Floats | None) -> Iterator[Mask]:
    """Yield masks that exclude the smaller group of a split, and the rows beyond DISTANCE_CUTOFF.

    If a split reaches MIN_EXPLAINED_FRACTION and the remaining rows are the majority, they are
    split again.
    """
    columns, removed = X.T if y is None else np.vstack([X.T, y]), np.zeros(len(X), dtype=bool)
    for _ in range(MAX_ROUNDS):
        rows = np.flatnonzero(~removed)
        standardised, points, axes = _whiten_columns(columns.take(rows, axis=1))
        if not len(points):
            return
        distances = np.einsum("ij,ij->j", points, points)
        labels, explained = _run_two_means(
            points, _propose_directions(standardised, points, axes, distances)
        )
        masks = np.ones((len(labels), len(X)), dtype=bool)
        masks[:, rows] = labels | (
            distances > len(points) + DISTANCE_CUTOFF * np.sqrt(2 * len(points))
        )
        yield from masks
        removed = masks[0]
        if explained < MIN_EXPLAINED_FRACTION or 2 * removed.sum() > len(X):
            return


def _whiten_columns(columns: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the standardised columns and principal components, and each column's direction.

    Binary columns are dropped: they split the rows perfectly but do not indicate outliers.
    """
    columns = columns - columns.min(axis=1, keepdims=True)
    ranges = columns.max(axis=1, keepdims=True)
    is_nonbinary = ((columns > 0) & (columns < ranges)).any(axis=1)
    columns = columns[is_nonbinary] / ranges[is_nonbinary]  # Prevents overflow in the squares
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= np.sqrt(np.einsum("ij,ij->i", columns, columns) / columns.shape[1])[:, None]
    variances, vectors = np.linalg.eigh(columns @ columns.T / columns.shape[1])
    used = variances > MIN_COMPONENT_VARIANCE
    scales, vectors = np.sqrt(variances[used]), vectors[:, used]
    return columns, (vectors / scales).T @ columns, vectors * scales


def _propose_directions(columns: Floats, points: Floats, axes: Floats, distances: Floats) -> Floats:
    """Return candidate unit directions: columns, components, the skewness vector and rows."""
    ranks = np.arange(ROW_DIRECTIONS) * (len(distances) - 1) // (ROW_DIRECTIONS - 1)
    rows = points[:, distances.argsort(kind="stable")[ranks]].T
    directions = np.concatenate([axes, np.eye(len(points))])
    if len(directions) > MAX_DIRECTIONS:
        explained = np.concatenate(
            [_compute_explained_fractions(columns), _compute_explained_fractions(points)]
        )
        directions = directions[
            np.sort(np.argsort(-explained.round(9), kind="stable")[:MAX_DIRECTIONS])
        ]
    directions = np.concatenate([directions, [points @ distances], rows])
    return directions / np.maximum(
        np.linalg.norm(directions, axis=1, keepdims=True), MIN_COMPONENT_VARIANCE
    )


def _split_scores(scores: Floats) -> Mask:
    """Split standardised scores at half their skewness, a two-point distribution's midpoint."""
    cubes = np.einsum("ij,ij,ij->i", scores, scores, scores)
    return scores > cubes[:, None] / (2 * scores.shape[1])


def _compute_explained_fractions(scores: Floats) -> Floats:
    """Compute the fraction of each variable's variance that its own split explains."""
    labels = _split_scores(scores)
    sizes = labels.sum(axis=1)
    return scores.sum(axis=1, where=labels) ** 2 / np.maximum(sizes * (scores.shape[1] - sizes), 1)


def _run_two_means(points: Floats, directions: Floats) -> tuple[Mask, float]:
    """Run two-means from each direction.

    Return the smaller groups of the best distinct splits, and the fraction of variance that the
    first explains along its direction.
    """
    n, labels = points.shape[1], _split_scores(directions @ points)
    for step in range(TWO_MEANS_STEPS + 2):
        members = labels.astype(float)
        sizes, sums = members.sum(axis=1), members @ points.T
        explained = np.einsum("ij,ij->i", sums, sums) / np.maximum(sizes * (n - sizes), 1)
        if step in (1, TWO_MEANS_STEPS + 1):
            # Rounding deduplicates a split and its complement.
            best = np.unique(-explained.round(9), return_index=True)[1][:REFINED_SPLITS]
            labels, sizes, sums, explained = labels[best], sizes[best], sums[best], explained[best]
        if step <= TWO_MEANS_STEPS:  # Each row joins the nearer of the two means.
            labels = sums @ points > (explained * (n / 2 - sizes))[:, None]
    return (labels ^ (2 * sizes > n)[:, None])[:STARTS_PER_ROUND], float(explained[0])
