"""Robust centres of the levels of a factor, for all levels at once."""

import numpy as np

from metareg.support.arrays import Floats, Ints

MAX_MODE_CANDIDATES = 16  # The maximum number of a level's rows that are tried as its mode


def _sort_by_level(values: Floats, codes: Ints, level_count: int) -> tuple[Floats, Ints, Ints]:
    """Sort by level and then by value. Also return each level's start index and size."""
    order, sizes = values.argsort(kind="stable"), np.bincount(codes, minlength=level_count)
    return values[order[codes[order].argsort(kind="stable")]], sizes.cumsum() - sizes, sizes


def subtract_group_medians(values: Floats, codes: Ints) -> Floats:
    """Subtract each level's median. Of two middle values, use that nearer the overall median."""
    ordered, starts, sizes = _sort_by_level(values, codes, 0)
    low, high = (ordered.take(starts + k // 2, mode="clip") for k in (sizes - 1, sizes))
    centre = np.median(values)
    return values - np.where(centre - low < high - centre, low, high)[codes]


def subtract_group_modes(u: Floats, codes: Ints, sqrt_weights: Floats | float = 1.0) -> Floats:
    """Recentre each level on a residual with |u| > 1, if that lowers the level's bisquare loss.

    The median of a small level can be an outlier. `u` holds residuals in units of the bisquare's
    cutoff, multiplied by `sqrt_weights`, the square roots of the precision weights.
    """
    best_scores, beyond_cutoff = np.bincount(codes, _compute_bisquare_score(u)), np.abs(u) > 1
    rows = np.flatnonzero((np.bincount(codes, beyond_cutoff) > best_scores)[codes])
    if not len(rows):
        return u
    residuals, codes = u[rows], codes[rows]
    sqrt_weights = np.broadcast_to(sqrt_weights, len(u))[rows]
    beyond_cutoff, shifts = beyond_cutoff[rows], np.zeros(len(best_scores))
    ordered, starts, sizes = _sort_by_level(
        (residuals / sqrt_weights)[beyond_cutoff], codes[beyond_cutoff], len(best_scores)
    )
    for k in range(candidate_count := min(MAX_MODE_CANDIDATES, int(sizes.max()))):
        candidates = ordered.take(starts + k * sizes // candidate_count, mode="clip")
        row_scores = _compute_bisquare_score(residuals - candidates[codes] * sqrt_weights)
        scores = np.bincount(codes, row_scores, len(best_scores))
        improved = scores > best_scores + 1e-6
        shifts[improved], best_scores[improved] = candidates[improved], scores[improved]
    recentred = u.copy()
    recentred[rows] -= shifts[codes] * sqrt_weights
    return recentred


def _compute_bisquare_score(u: Floats) -> Floats:
    """Compute 1 − ρ(u) for Tukey's bisquare."""
    return (1 - np.minimum(np.abs(u), 1) ** 2) ** 3
