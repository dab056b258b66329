"""Rows that are remote in a predictor, and whether they should have less weight.

A class or a small count says too little to expose each error in a predictor, but a few such errors
determine a slope. So remote rows are tested together, against the fit to the others. Their weights
then do not depend on their responses, which leaves the score unbiased.
"""

import numpy as np

from metareg.kernels.glm_distribution import CountNoise
from metareg.regression.classification.glm_mixture import CountMixture
from metareg.support.arrays import Floats, Mask

SAMPLE_SIZE = 2000
#: A remote row is this many of its side's median deviations from the median: 4.7σ if normal.
REMOTE_DEVIATIONS = 7.0
MAX_REMOTE_FRACTION = 0.25
#: A remote row's influence is unbounded, so excess zeros and a larger slope do not excuse it.
MAX_NOISE_SLOPE = 0.5
ERROR_FRACTIONS = np.array([[0.01], [0.03], [0.1], [0.3], [0.6], [1.0]])
TAIL_INDEX = 2.5  # Of a predictor's Pareto tail, about that of a lognormal's
MIN_EVIDENCE = 3.0  # In nats
FULL_WEIGHT_DISTANCE, WEIGHT_DECAY, MIN_WEIGHT = 0.7, 4.0, 1e-6
MIN_SEPARATION = 2.2  # A unimodal predictor stays below 2, even a skewed one.
MIN_CLUSTER_SIZE, MIN_CLUSTER_FRACTION, MAX_CLUSTER_FRACTION = 5, 0.04, 0.35
MIN_DISTINCT_VALUES = 10  # A predictor with fewer has gaps by design.
CLUSTER_BOUNDARY = 0.6  # The fraction of the way from the other rows' mean to the cluster's
MIN_CLUSTER_EVIDENCE = 1.5  # For each row. A smaller misfit is more probably a nonlinear effect.


def compute_remoteness(X: Floats) -> Floats:
    """Compute each row's largest distance from a median, which exceeds 1 if the row is remote.

    Each side of a predictor has its own scale, which allows for skew and ignores a dummy.
    """
    columns = _sort_sample(X)
    n, distances = columns.shape[1], np.zeros(len(X))
    for values, column in zip(X.T, columns, strict=True):
        median = column[n // 2]
        below, above = column.searchsorted(median), column.searchsorted(median, "right")
        for index in ((below - 1) // 2, (above + n) // 2):
            if 0 <= index < n:
                np.maximum(distances, (values - median) / (column[index] - median), out=distances)
    # Rounding makes a tie with the threshold independent of the predictors' units.
    distances = (np.minimum(distances, 1e100) / REMOTE_DEVIATIONS).round(9)
    if np.count_nonzero(distances > 1) > MAX_REMOTE_FRACTION * len(X):
        distances /= np.quantile(distances, 1 - MAX_REMOTE_FRACTION)
    return distances


def detect_remote_errors(remote: CountMixture, distances: Floats) -> bool:
    """Tell whether the `remote` rows contradict the other rows' fit, or lie beyond a gap."""
    odds = 1 / remote.compute_ratios(_restrict_noise(remote.noise))
    evidence = np.log(1 - ERROR_FRACTIONS + ERROR_FRACTIONS * odds).sum(axis=1)
    # A ratio r between two neighbours with j rows above them has probability r^(-TAIL_INDEX j).
    order = distances.argsort(kind="stable")[::-1]
    gaps = -TAIL_INDEX * np.diff(np.log(distances[order]), append=0)
    gap_evidence = gaps * np.arange(1, len(order) + 1) + np.log(odds[order]).cumsum()
    return bool(max(evidence.max(), gap_evidence.max()) > MIN_EVIDENCE)


def compute_leverage_weights(distances: Floats) -> Floats:
    """Compute weights that fall faster than a row's leverage rises, but stay positive."""
    excess = np.maximum(distances / FULL_WEIGHT_DISTANCE - 1, 0)
    return np.maximum(np.exp(-WEIGHT_DECAY * excess**2), MIN_WEIGHT / (1 + excess**2))


def find_cluster(X: Floats) -> Mask:
    """Mark the minority that is best separated from the other rows in one predictor, if any is.

    It can be so large or so near that its rows are not remote. The separation is the difference of
    the two groups' means, over the sum of their standard deviations.
    """
    columns = _sort_sample(X)
    n, is_step = columns.shape[1], columns[:, 1:] > columns[:, :-1]
    counts = np.arange(1, n)
    sizes = np.minimum(counts, n - counts)
    is_split = is_step & (is_step.sum(axis=1, keepdims=True) >= MIN_DISTINCT_VALUES)
    is_split &= (sizes >= max(MIN_CLUSTER_SIZE, MIN_CLUSTER_FRACTION * n)) & (
        sizes <= MAX_CLUSTER_FRACTION * n
    )
    if not is_split.any():
        return np.zeros(len(X), dtype=bool)
    medians, ranges = columns[:, [n // 2]], columns[:, -1:] - columns[:, :1] + 1e-300
    values = (columns - medians) / ranges
    sums = np.array([values, values**2]).cumsum(axis=2)
    lower, upper = sums[..., :-1] / counts, (sums[..., -1:] - sums[..., :-1]) / (n - counts)
    widths = sum(
        np.sqrt(np.maximum(squares - means**2, 1e-12)) for means, squares in (lower, upper)
    )
    separations = (upper[0] - lower[0]) / widths * is_split
    j, index = np.unravel_index(separations.argmax(), separations.shape)
    means = lower[0, j, index], upper[0, j, index]
    inner, outer = means if 2 * index > n else means[::-1]
    positions = ((X[:, j] - medians[j]) / ranges[j] - inner) / (outer - inner)
    return (positions > CLUSTER_BOUNDARY) & (separations[j, index] > MIN_SEPARATION)


def is_erroneous_cluster(cluster: CountMixture, others: CountMixture, joint: CountMixture) -> bool:
    """Tell whether a `cluster` contradicts the fit to the `others`, and spoils the `joint` fit."""
    gain = others.log_likelihood + cluster.compute_marginal_likelihood() - joint.log_likelihood
    ratios = cluster.compute_ratios(_restrict_noise(cluster.noise), refits=False)
    min_gain = 1 + np.log(len(joint.rows.inlier))  # The cluster's position and level were fitted.
    return bool(gain > min_gain and -np.log(ratios).mean() > MIN_CLUSTER_EVIDENCE)


def _restrict_noise(noise: CountNoise) -> CountNoise:
    return CountNoise(noise.constant, min(noise.slope, MAX_NOISE_SLOPE))


def _sort_sample(X: Floats) -> Floats:
    return np.sort(X[:: 1 + len(X) // SAMPLE_SIZE].T)
