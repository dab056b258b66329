"""The starts of EM. The trimmed optimum can mislead, so it is one among several."""

import math

import numpy as np
from scipy.special import chdtri, ndtri

from metareg.kernels.basis import Basis
from metareg.kernels.least_squares import fit_weighted_least_squares
from metareg.kernels.spread import compute_outlyingness
from metareg.optimizers.structured.descent import expand_masks
from metareg.problems.trimmed import TrimmedProblem
from metareg.regression.classification.levels import generate_level_starts
from metareg.regression.classification.mixture import MixtureData
from metareg.regression.classification.parameters import LIMITS
from metareg.support.arrays import Floats, Mask

#: The squared distance that 2% of normal rows exceed, over the median one, for 1 to 5 predictors.
#: More predictors, being correlated, behave like 5.
LEVERAGE_RATIOS = [chdtri(df, 0.02) / chdtri(df, 0.5) for df in range(1, 6)]
COLUMN_LIMIT = 6.5  # In median absolute deviations: 4.4 normal standard deviations


def find_high_leverage_rows(X: Floats) -> Mask:
    """Mark the rows that lie far from the predictors' medians, in all columns or in one."""
    distances, maxima = compute_outlyingness(X)
    sample = np.sort(distances[:: 1 + len(X) // 2000])
    ratio = LEVERAGE_RATIOS[min(max(1, X.shape[1]), len(LEVERAGE_RATIOS)) - 1]
    return (distances > sample[len(sample) // 2] * ratio) | (maxima > COLUMN_LIMIT**2)


def build_starts(problem: TrimmedProblem, data: MixtureData, trimmed: Mask) -> list[Mask]:
    """Build masks of initial outliers: none, and the rows far from each of several robust fits.

    `trimmed` is the trimmed optimum on the rows of `data`, which may be a sample of the problem's.
    """
    if np.count_nonzero(data.active) < len(trimmed):
        return _build_active_starts(problem, data, trimmed)
    basis, no_rows = data.basis, np.zeros(len(trimmed), dtype=bool)
    n, size, far = basis.n, basis.rank, data.high_leverage
    fit = fit_weighted_least_squares(basis, ~trimmed)
    cutoff = _compute_cutoff(basis, fit.residuals, trimmed, n)
    excluded = np.abs(fit.residuals) > cutoff
    starts = [excluded | data.cell_outliers, no_rows]
    if np.count_nonzero(data.cell_outliers & ~excluded):
        starts.append(data.cell_outliers)

    # If the trimmed optimum fits a cluster of outliers, its complement avoids that cluster.
    if (trimmed_count := int(np.count_nonzero(trimmed))) > size + 2:
        complement = ~trimmed[None]
        problem.concentrate(complement, n - trimmed_count, 1, basis)
        cluster = _find_large_residuals(basis, complement[0], n)
        if np.count_nonzero(cluster & ~trimmed) > LIMITS.min_cluster_fraction * n:
            starts.append(cluster)

    # A bare majority may lie on a plane. Any `size` rows do, so some more must.
    majority, h = trimmed[None].copy(), max(n // 2 + 1, size + max(3, size // 2))
    squares = np.sort(fit.residuals[~trimmed] ** 2)  # The other kept rows would hold most of these.
    is_plausible = h < len(squares) and squares[h:].sum() >= squares[:h].sum()
    if is_plausible and problem.concentrate(majority, h, 8, basis)[0] == 0:
        starts.append(_find_large_residuals(basis, majority[0], n))

    # A plane through bad leverage points can have the lowest trimmed sum, so fit the central rows.
    central = (~far).nonzero()[0]
    tilted = fit.leverage[far & ~excluded].sum() > LIMITS.min_total_leverage
    if tilted and len(central) >= max(0.55 * n, 2 * size + 2):
        masks = np.array([excluded[central], no_rows[central], ~excluded[central]])
        values = problem.concentrate(masks, (len(central) + size + 1) // 2, 20, basis.take(central))
        outer = far.copy()
        outer[central] = masks[values.argmin()]
        starts.append(_find_large_residuals(basis, outer, len(central)) | far)

    starts += generate_level_starts(data, fit, excluded, cutoff)
    return list({mask.tobytes(): mask for mask in starts}.values())


def _build_active_starts(problem: TrimmedProblem, data: MixtureData, trimmed: Mask) -> list[Mask]:
    """Trim again without the point masses, which trimming favours."""
    rows = np.flatnonzero(data.active)
    active = data.take(rows)
    masks = np.array([trimmed[rows], active.high_leverage, ~active.active])
    h = min(len(rows), (len(rows) + active.basis.rank + 1) // 2)
    best = problem.concentrate(masks, h, 20, active.basis).argmin()
    return list(
        expand_masks(np.array(build_starts(problem, active, masks[best])), rows, len(trimmed))
    )


def _find_large_residuals(basis: Basis, trimmed: Mask, row_count: int) -> Mask:
    residuals = fit_weighted_least_squares(basis, ~trimmed).residuals
    return np.abs(residuals) > _compute_cutoff(basis, residuals, trimmed, row_count)


def _compute_cutoff(basis: Basis, residuals: Floats, trimmed: Mask, row_count: int) -> float:
    """Estimate the scale from the largest residual that trimming kept of `row_count` rows."""
    kept = np.abs(residuals[~trimmed])
    quantile = ndtri(0.5 + 0.5 * len(kept) / (row_count + 0.5))
    return LIMITS.start_cutoff * max(kept.max(initial=0) / quantile, math.sqrt(basis.exact_square))
