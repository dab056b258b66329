"""The joint distribution of a table's columns, from which any cell follows given the others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri, gammaln

from metareg.regression.classification.transforms import ShiftedLog, describe_column
from metareg.support.arrays import MAX_MAGNITUDE, Floats, Mask

DEGREES_OF_FREEDOM = 10.0  # Real columns have heavier tails than the normal's.
OUTLIER_LEVEL = 1e-3  # A row this improbable holds an error that the fit has not detected.
MAX_SKEW = 100.0
LOG_OFFSET = 0.1  # As a fraction of the median. It is added before a logarithm, so that 0 has one.
SHRINKAGE = 0.1  # The ridge on the correlations where there are as many columns as rows
MIN_VARIANCE = 1e-6  # As a fraction of a column's variance. It keeps an exact fit invertible.
MAX_SCORE = 1e4  # Beyond this, one cell's square would absorb the others in rounding.


class Conditionals(NamedTuple):
    """For each cell, a t distribution of its score given the row's other cells."""

    centre: Floats
    scale: Floats
    df: float
    log_others: Floats  # The log density of those other cells


class ColumnScaler:
    """A transform for each column, to scores whose mean is 0 and variance 1 in `table`."""

    def __init__(self, transforms: list[ShiftedLog], table: Floats) -> None:
        self.transforms = transforms
        scores = self._apply(ShiftedLog.__call__, table)
        # In a constant column, every other value is far.
        self.means, self.units = (
            scores.mean(axis=0),
            np.maximum(scores.std(axis=0), 1 / MAX_MAGNITUDE),
        )

    def compute_scores(self, table: Floats) -> Floats:
        """Convert values to scores."""
        scores = (self._apply(ShiftedLog.__call__, table) - self.means) / self.units
        return scores.clip(-MAX_SCORE, MAX_SCORE)

    def compute_values(self, scores: Floats) -> Floats:
        """Convert scores back to values."""
        return self._apply(ShiftedLog.invert, scores * self.units + self.means)

    def compute_log_slopes(self, table: Floats) -> Floats:
        """Compute the log of each score's derivative by its value."""
        return np.log(self._apply(ShiftedLog.compute_slope, table) / self.units)

    def _apply(self, method: Callable[[ShiftedLog, Floats], Floats], table: Floats) -> Floats:
        return np.column_stack(list(map(method, self.transforms, table.T, strict=True)))


class JointModel:
    """A multivariate t distribution of the columns, each on a linear or a logarithmic scale.

    Its centre is linear in the rows' `groups`, which are a constant and any dummies.
    """

    def __init__(self, table: Floats, groups: Floats) -> None:
        self.distinct_counts = np.array([len(np.unique(column)) for column in table.T])
        self._fit(table, groups)
        if (outliers := self._find_outliers(table, groups)).any():
            self._fit(table[~outliers], groups[~outliers])

    def _fit(self, table: Floats, groups: Floats) -> None:
        n, m = table.shape
        transforms = [
            each for kind in zip(*map(_list_transforms, table.T), strict=True) for each in kind
        ]
        copies = np.tile(table, len(transforms) // m)
        candidates = ColumnScaler(transforms, copies)
        scores = candidates.compute_scores(copies)
        effects, _, rank, _ = np.linalg.lstsq(groups, scores)
        residuals, df = scores - groups @ effects, max(n - rank, 1)
        covariance = residuals.T @ residuals / df
        # Few rows cannot establish a high correlation among many columns.
        covariance += np.diag(SHRINKAGE * (m / df) ** 2 * covariance.diagonal() + MIN_VARIANCE)
        chosen = _select_transforms(
            covariance, candidates.compute_log_slopes(copies).mean(axis=0), n, m
        )
        self.scaler = ColumnScaler([transforms[k] for k in chosen], table)
        self.effects, self.covariance = effects[:, chosen], covariance[np.ix_(chosen, chosen)]

    def _find_outliers(self, table: Floats, groups: Floats) -> Mask:
        scores = self.scaler.compute_scores(table)
        given = self.compute_conditionals(scores, groups)
        squares = ((scores - given.centre) / given.scale) ** 2
        return squares.max(axis=1) > fdtri(1, given.df, 1 - OUTLIER_LEVEL)

    def compute_conditionals(self, scores: Floats, groups: Floats) -> Conditionals:
        """Find each cell's distribution given the other cells of its row."""
        nu, others = DEGREES_OF_FREEDOM, scores.shape[1] - 1
        precision = np.linalg.inv(self.covariance)
        diagonal = precision.diagonal()
        residuals = scores - groups @ self.effects
        weighted = residuals @ precision
        distance = np.sum(weighted * residuals, axis=1, keepdims=True)
        without = np.maximum(distance - weighted**2 / diagonal, 0)
        log_determinant = np.linalg.slogdet(self.covariance)[1] + np.log(diagonal)
        return Conditionals(
            scores - weighted / diagonal,
            np.sqrt((nu + without) / (nu + others) / diagonal),
            nu + others,
            compute_log_t(without, nu, others) - log_determinant / 2,
        )

    def compute_marginals(self, groups: Floats) -> Conditionals:
        """Find each cell's distribution given only its row's groups."""
        centre, scale = groups @ self.effects, np.sqrt(self.covariance.diagonal())
        return Conditionals(centre, scale, DEGREES_OF_FREEDOM, np.zeros_like(centre))


def compute_log_t(squares: Floats, df: float, dimensions: int = 1) -> Floats:
    """Compute the log density of the standard t distribution, at these squared distances."""
    peak = gammaln((df + dimensions) / 2) - gammaln(df / 2) - dimensions / 2 * np.log(df * np.pi)
    return peak - (df + dimensions) / 2 * np.log1p(squares / df)


def _list_transforms(column: Floats) -> list[ShiftedLog]:
    """List the linear scale, the one that makes the column symmetric, and the log if it has one."""
    distribution = describe_column(column)
    linear = log = distribution.fit_log(1)
    if column.min() >= 0 and distribution.centre > 0:
        log = ShiftedLog(
            distribution.centre, distribution.centre * (1 + LOG_OFFSET), 1.0, 1 / (1 + LOG_OFFSET)
        )
    return [linear, distribution.fit_log(MAX_SKEW), log]


def _select_transforms(covariance: Floats, log_slopes: Floats, n: int, m: int) -> list[int]:
    """Choose one version of each column by normal likelihood, as Box and Cox choose a power."""

    def compute_bic(chosen: list[int]) -> float:
        log_determinant = np.linalg.slogdet(covariance[np.ix_(chosen, chosen)])[1]
        log_count = sum(version >= m for version in chosen)
        return n * (log_determinant - 2 * log_slopes[chosen].sum()) + log_count * np.log(n)

    versions = np.arange(len(covariance)).reshape(-1, m)
    best = min(versions.tolist(), key=compute_bic)
    for j in range(m):
        best = min(
            ([*best[:j], version, *best[j + 1 :]] for version in versions[:, j]), key=compute_bic
        )
    return best
