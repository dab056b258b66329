"""Simulated data with known outliers and coefficients."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from metareg.problems.base import SubsetProblem
from metareg.support.arrays import Floats, Mask, check_size
from metareg.support.checks import check_choice, check_integer, check_number
from metareg.support.families import get_family


class Simulated(NamedTuple):
    """Simulated data with its true outliers and coefficients, as the generators return it.

    Parameters
    ----------
    X : ndarray of shape (n, p)
        The predictors.
    y : ndarray of shape (n,)
        The response.
    outliers : ndarray of bool, shape (n,)
        True for the planted outliers.
    coefficients : ndarray of shape (p + 1,)
        The true coefficients, intercept first.

    Examples
    --------
    >>> X, y, outliers, coefficients = contaminated(n=20, p=2)
    >>> coefficients.tolist()
    [1.0, 1.0, 1.0]
    """

    X: Floats
    y: Floats
    outliers: Mask
    coefficients: Floats

    def problem(self, build: Callable[..., SubsetProblem], **settings: Any) -> SubsetProblem:
        """Build a problem on this data, with the true outliers and coefficients attached.

        Parameters
        ----------
        build : callable
            A problem class, such as `metareg.problems.LTS`.
        **settings
            Its options, such as `h`.

        Returns
        -------
        SubsetProblem
            A problem for which a study also reports masking, swamping and coefficient error.
        """
        problem = build(self.X, self.y, **settings)
        problem.set_truth(self.outliers, self.coefficients)
        return problem


def _choose_outliers(n: int, fraction: float, rng: np.random.Generator) -> Mask:
    return rng.permutation(n) < math.ceil(check_number("share", fraction, 0, 0.5) * n - 1e-9)


def _sample_equicorrelated_normal(
    n: int, p: int, correlation: float, rng: np.random.Generator
) -> Floats:
    n, p, shared_variance = (
        check_integer("n", n, 2),
        check_integer("p", p, 1),
        check_number("correlation", correlation, 0, 1),
    )
    check_size(n * p)
    X = rng.normal(scale=math.sqrt(1 - shared_variance), size=(n, p))
    X += rng.normal(scale=math.sqrt(shared_variance), size=(n, 1))
    return X


def alma(n: int = 30, share: float = 0.05, collinear: bool = True, seed: int = 0) -> Simulated:
    """Table 2 of Alma (2013): five predictors, four of them collinear.

    The model is y = 0.8 + 0.8 Σ xⱼ + N(0, 1). Then ⌈share · n⌉ responses are raised by U(3, 6)
    standard deviations of y.

    Parameters
    ----------
    n : int, default 30
        The number of rows.
    share : float, default 0.05
        The fraction of the rows that are outliers, from 0 to 0.5.
    collinear : bool, default True
        If False, the predictors keep their means and variances but are independent.
    seed : int, default 0
        The same seed gives the same data.

    Returns
    -------
    Simulated
        `X`, `y`, the mask of `outliers`, and the true `coefficients`.

    References
    ----------
    Alma (2013). Performances comparison of information criteria for outlier detection in multiple
    regression models having multicollinearity problems using genetic algorithms. Matematika
    29:119-131.

    Examples
    --------
    >>> data = alma(n=40, share=0.1)
    >>> data.X.shape, int(data.outliers.sum())
    ((40, 5), 4)
    """
    rng = np.random.default_rng(seed)
    loadings = np.tril(np.full((5, 5), 0.3), -1) + np.diag([1, 0.15, 0.15, 0.15, 2])
    loadings[4, :4] = 0
    if not collinear:
        loadings = np.diag(np.linalg.norm(loadings, axis=1))
    X = 1 + _sample_equicorrelated_normal(n, 5, 0, rng) @ loadings.T
    y = 0.8 + 0.8 * X.sum(axis=1) + rng.normal(size=n)
    outliers = _choose_outliers(n, share, rng)
    y[outliers] += rng.uniform(3, 6, outliers.sum()) * y.std(ddof=1)
    return Simulated(X, y, outliers, np.full(6, 0.8))


def roozbeh(
    n: int = 55, p: int = 450, share: float = 0.25, minor: float = 1.0, seed: int = 0
) -> Simulated:
    """Section 5.2 of Roozbeh et al. (2022): six large coefficients among many minor ones.

    The predictors are independent N(1, 1), and the first six slopes are −1.5, 2, 2.5, 4, −3 and 5.
    The errors are N(0, 1), except for the last ⌈share · n⌉, which are noncentral t with 2 degrees
    of freedom and noncentrality 8.

    Parameters
    ----------
    n : int, default 55
        The number of rows.
    p : int, default 450
        The number of predictors, at least 6.
    share : float, default 0.25
        The fraction of the rows that are outliers, from 0 to 0.5.
    minor : float, default 1.0
        The standard deviation of the other slopes. The paper's is 1; 0 makes the model sparse.
    seed : int, default 0
        The same seed gives the same data.

    Returns
    -------
    Simulated
        `X`, `y`, the mask of `outliers`, and the true `coefficients`.

    References
    ----------
    Roozbeh, Babaie-Kafaki and Maanavi (2022). A heuristic algorithm to combat outliers and
    multicollinearity in regression model analysis. Iranian Journal of Numerical Analysis and
    Optimization 12:173-186.

    Examples
    --------
    >>> roozbeh(p=8, minor=0).coefficients[1:7].tolist()
    [-1.5, 2.0, 2.5, 4.0, -3.0, 5.0]
    """
    rng = np.random.default_rng(seed)
    major = [-1.5, 2, 2.5, 4, -3, 5]
    slopes = np.append(
        major, check_number("minor", minor) * rng.normal(size=check_integer("p", p, 6) - 6)
    )
    X, errors = 1 + _sample_equicorrelated_normal(n, p, 0, rng), rng.normal(size=n)
    outliers = np.sort(_choose_outliers(n, share, rng))
    errors[outliers] = (errors[outliers] + 8) / np.sqrt(rng.chisquare(2, outliers.sum()) / 2)
    return Simulated(X, X @ slopes + errors, outliers, np.append(0, slopes))


def contaminated(
    n: int = 100,
    p: int = 5,
    share: float = 0.2,
    kind: str = "leverage",
    shift: float = 6.0,
    correlation: float = 0.0,
    seed: int = 0,
) -> Simulated:
    """Gaussian predictors and noise, unit coefficients, and a fraction of the rows shifted.

    The model is y = 1 + Σ xⱼ + N(0, 1). Then ⌈share · n⌉ random rows are shifted.

    Parameters
    ----------
    n : int, default 100
        The number of rows.
    p : int, default 5
        The number of predictors.
    share : float, default 0.2
        The fraction of the rows that are outliers, from 0 to 0.5.
    kind : {"leverage", "vertical"}, default "leverage"
        Shift every predictor, which makes bad leverage points, or shift the response.
    shift : float, default 6.0
        The amount added to each shifted value.
    correlation : float, default 0.0
        The correlation between any two predictors, from 0 to 1.
    seed : int, default 0
        The same seed gives the same data.

    Returns
    -------
    Simulated
        `X`, `y`, the mask of `outliers`, and the true `coefficients`.

    Examples
    --------
    >>> int(contaminated(n=50, share=0.1, kind="vertical").outliers.sum())
    5
    """
    check_choice("kind", kind, ["leverage", "vertical"])
    rng = np.random.default_rng(seed)
    X = _sample_equicorrelated_normal(n, p, correlation, rng)
    y, outliers = 1 + X.sum(axis=1) + rng.normal(size=n), _choose_outliers(n, share, rng)
    (X if kind == "leverage" else y)[outliers] += check_number("shift", shift)
    return Simulated(X, y, outliers, np.ones(p + 1))


def clustered(
    n: int = 500,
    p: int = 20,
    share: float = 0.3,
    clusters: int = 1,
    distance: float = 10.0,
    width: float = 0.3,
    shift: float = -40.0,
    correlation: float = 0.0,
    seed: int = 0,
) -> Simulated:
    """Clusters of bad leverage points in random directions, where random starts fail.

    The model is y = 1 + Σ xⱼ + N(0, 1). Then ⌈share · n⌉ random rows are moved into the clusters,
    where y does not depend on the predictors.

    Parameters
    ----------
    n : int, default 500
        The number of rows.
    p : int, default 20
        The number of predictors.
    share : float, default 0.3
        The fraction of the rows that are outliers, from 0 to 0.5.
    clusters : int, default 1
        The number of clusters, among which the outliers are divided equally.
    distance : float, default 10.0
        The Euclidean distance of each cluster's predictors from the centre of the other rows.
    width : float, default 0.3
        The standard deviation, within a cluster, of each predictor and of y.
    shift : float, default -40.0
        The mean of y in a cluster, minus that of the other rows.
    correlation : float, default 0.0
        The correlation between any two predictors, from 0 to 1.
    seed : int, default 0
        The same seed gives the same data.

    Returns
    -------
    Simulated
        `X`, `y`, the mask of `outliers`, and the true `coefficients`.

    Examples
    --------
    >>> X, y, outliers, _ = clustered(n=200, share=0.2)
    >>> int(outliers.sum()), round(y[outliers].mean())
    (40, -39)
    """
    rng = np.random.default_rng(seed)
    X = _sample_equicorrelated_normal(n, p, correlation, rng)
    y, outliers = 1 + X.sum(axis=1) + rng.normal(size=n), _choose_outliers(n, share, rng)
    centres = rng.normal(size=(check_integer("clusters", clusters, 1, n), p))
    centres *= check_number("distance", distance) / np.linalg.norm(centres, axis=1, keepdims=True)
    width, outlier_count = check_number("width", width), outliers.sum()
    X[outliers] = width * X[outliers] + centres[np.arange(outlier_count) % clusters]
    y[outliers] = rng.normal(1 + check_number("shift", shift, -math.inf), width, outlier_count)
    return Simulated(X, y, outliers, np.ones(p + 1))


def heavy_tailed(
    n: int = 150, p: int = 12, correlation: float = 0.6, df: float = 3, seed: int = 0
) -> Simulated:
    """Correlated predictors and Student's t noise. With no clear outliers, LTS is hard to solve.

    The model is y = 1 + Σ xⱼ + t(df). No row is marked as an outlier.

    Parameters
    ----------
    n : int, default 150
        The number of rows.
    p : int, default 12
        The number of predictors.
    correlation : float, default 0.6
        The correlation between any two predictors, from 0 to 1.
    df : float, default 3
        The noise's degrees of freedom, at least 0.5. Fewer give heavier tails.
    seed : int, default 0
        The same seed gives the same data.

    Returns
    -------
    Simulated
        `X`, `y`, the mask of `outliers`, and the true `coefficients`.

    Examples
    --------
    >>> heavy_tailed(n=40, p=3).X.shape
    (40, 3)
    """
    rng = np.random.default_rng(seed)
    X = _sample_equicorrelated_normal(n, p, correlation, rng)
    y = 1 + X.sum(axis=1) + rng.standard_t(check_number("df", df, 0.5), n)
    return Simulated(X, y, np.zeros(n, dtype=bool), np.ones(p + 1))


def level_shifts(
    n: int = 200,
    p: int = 1,
    steps: int = 2,
    size: float = 4.0,
    share: float = 0.02,
    shift: float = 8.0,
    rho: float = 0.0,
    seed: int = 0,
) -> Simulated:
    """A series with steps in its level, outliers and AR(1) noise.

    The model is y = 1 + Σ xⱼ + level + noise of variance 1. Step k starts at row
    ⌊k n / (steps + 1)⌋, with a random sign. Then ⌈share · n⌉ random responses are shifted.

    Parameters
    ----------
    n : int, default 200
        The number of rows.
    p : int, default 1
        The number of predictors.
    steps : int, default 2
        The number of steps.
    size : float, default 4.0
        The absolute size of each step.
    share : float, default 0.02
        The fraction of the rows that are outliers, from 0 to 0.5.
    shift : float, default 8.0
        The amount by which each outlier is raised or lowered.
    rho : float, default 0.0
        The correlation between the noise of consecutive rows, from -1 to 1.
    seed : int, default 0
        The same seed gives the same data.

    Returns
    -------
    Simulated
        `X`, `y`, the mask of `outliers`, and the true `coefficients`, with the first level.

    Examples
    --------
    >>> X, y, *_ = level_shifts(n=100, steps=1, size=50, share=0)
    >>> int(abs(np.diff(y)).argmax()) + 1
    50
    """
    rng = np.random.default_rng(seed)
    X = _sample_equicorrelated_normal(n, p, 0, rng)
    level_count, rho = check_integer("steps", steps, 0, n - 1) + 1, check_number("rho", rho, -1, 1)
    innovations = rng.normal(size=n)
    innovations[1:] *= math.sqrt(1 - rho**2)
    noise = np.array([*accumulate(innovations.tolist(), lambda last, new: rho * last + new)])
    jumps = np.zeros(n)
    jumps[np.arange(1, level_count) * n // level_count] = rng.choice([-1, 1], steps)
    y = 1 + X.sum(axis=1) + check_number("size", size) * jumps.cumsum() + noise
    outliers = _choose_outliers(n, share, rng)
    y[outliers] += check_number("shift", shift) * rng.choice([-1, 1], outliers.sum())
    return Simulated(X, y, outliers, np.ones(p + 1))


def generalized(
    n: int = 200,
    p: int = 3,
    family: str = "binomial",
    share: float = 0.05,
    kind: str = "leverage",
    shift: float = 4.0,
    seed: int = 0,
) -> Simulated:
    """A binary or count response on Gaussian predictors, with a fraction of the rows in error.

    The log odds are 2 Σ xⱼ / √p, and the log of a count's mean is 1 + Σ xⱼ / (2 √p).

    Parameters
    ----------
    n : int, default 200
        The number of rows.
    p : int, default 3
        The number of predictors.
    family : {"binomial", "poisson"}, default "binomial"
        The distribution of the response.
    share : float, default 0.05
        The fraction of the rows that are outliers, from 0 to 0.5.
    kind : {"leverage", "vertical"}, default "leverage"
        Move the outliers' predictors in the direction of the slopes, and set their response to 0.
        Or change only the response: flip the most predictable labels, or raise random counts.
    shift : float, default 4.0
        The distance that the predictors move. A raised count gains ``2 * shift`` times
        √(its mean + 1).
    seed : int, default 0
        The same seed gives the same data.

    Returns
    -------
    Simulated
        `X`, `y`, the mask of `outliers`, and the true `coefficients` of the linear predictor.

    Examples
    --------
    >>> X, y, outliers, _ = generalized(n=100, family="poisson")
    >>> y[outliers].tolist()
    [0.0, 0.0, 0.0, 0.0, 0.0]
    """
    check_choice("kind", kind, ["leverage", "vertical"])
    distribution, shift = get_family(family), check_number("shift", shift)
    rng, is_binary = np.random.default_rng(seed), distribution.has_trials
    X = _sample_equicorrelated_normal(n, p, 0, rng)
    intercept, slope_norm = (0, 2) if is_binary else (1, 0.5)
    coefficients = np.append(intercept, np.full(p, slope_norm / math.sqrt(p)))
    means = distribution.compute_mean(intercept + X @ coefficients[1:])
    y = (rng.binomial(1, means) if is_binary else rng.poisson(means)).astype(float)
    outliers = _choose_outliers(n, share, rng)
    if kind == "leverage":
        X[outliers] += shift / math.sqrt(p)
        y[outliers] = 0
    elif is_binary:
        outliers = np.abs(y - means).argsort().argsort() < outliers.sum()
        y[outliers] = 1 - y[outliers]
    else:
        y[outliers] += np.ceil(2 * shift * np.sqrt(means[outliers] + 1))
    return Simulated(X, y, outliers, coefficients)


GENERATORS: dict[str, Callable[..., Simulated]] = {
    "alma": alma,
    "roozbeh": roozbeh,
    "contaminated": contaminated,
    "clustered": clustered,
    "heavy-tailed": heavy_tailed,
    "level-shifts": level_shifts,
    "generalized": generalized,
}
