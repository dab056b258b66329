"""Robust distances among the predictors."""

import math

import numpy as np
from scipy.special import chdtri, fdtri

from metareg.kernels.basis import Basis
from metareg.kernels.spread import compute_location_and_scale
from metareg.optimizers.run import Run
from metareg.optimizers.structured.auto import auto
from metareg.problems.mcd import InterpretedMCD
from metareg.support.arrays import Floats, Mask
from metareg.support.shapes import is_wide

SAMPLE_SIZE = 1500
EFFORT = 0.1  # Reweighting follows, so the distances need no long search for the optimum.
MAX_DIMENSIONS, BLOCK_ROWS = 30, 2**16


def compute_robust_distances(X: Floats, slopes: Floats) -> tuple[Floats, float]:
    """Compute distances by the reweighted minimum covariance determinant, and their 97.5% cutoff.

    Dummies, and any column that is half ties, would make that determinant zero and are left
    out. Of many predictors, those with the largest standardised slopes count.
    """
    n = len(X)
    rng = np.random.default_rng(0)  # The distances do not depend on the fit's seed.
    sample = X[rng.choice(n, SAMPLE_SIZE, replace=False)] if n > SAMPLE_SIZE else X
    centre, spread = compute_location_and_scale(sample.T)
    ordered = np.sort(sample, axis=0)
    half = (len(sample) - 1) // 2
    continuous = (ordered[half:] != ordered[: len(sample) - half]).all(axis=0) & (spread > 0)
    weight = np.abs(slopes) * spread
    if is_wide(*X.shape):
        continuous &= weight > 0
    max_count = min(MAX_DIMENSIONS, n // (5 if is_wide(*X.shape) else 3))
    columns = np.flatnonzero(continuous)
    columns = columns[np.argsort(-weight[columns], kind="stable")[:max_count]]
    if not len(columns):
        return np.zeros(n), math.inf
    Z = np.clip((sample[:, columns] - centre[columns]) / spread[columns], -1e6, 1e6)
    kept = _readmit_rows(Z, _find_mcd_subset(Z, rng))
    p, count = len(columns), int(kept.sum())
    squares = np.empty(n)
    for start in range(0, n, BLOCK_ROWS):
        rows = (X[start : start + BLOCK_ROWS, columns] - centre[columns]) / spread[columns]
        squares[start : start + BLOCK_ROWS] = _compute_squares(Z, kept, rows)
    # A row outside the estimate has a scaled F distribution, which is χ² in large samples.
    cutoff = p * (count + 1) / (count - p) * fdtri(p, count - p, 0.975)
    return np.sqrt(squares), math.sqrt(cutoff)


def _compute_squares(Z: Floats, subset: Mask, rows: Floats) -> Floats:
    """Compute the squared Mahalanobis distances of `rows` from a subset of Z."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(Z[subset].T)))
    variances = np.maximum(variances, 1e-14 * (1 + variances[-1]))
    scores = (rows - Z[subset].mean(axis=0)) @ (axes / np.sqrt(variances))
    return np.einsum("ij,ij->i", scores, scores)


def _find_mcd_subset(Z: Floats, rng: np.random.Generator) -> Mask:
    """Find the rows of least covariance determinant, in the columns that others do not explain."""
    redundant = Basis(Z, np.zeros(len(Z)), intercept=True).redundant
    problem = InterpretedMCD(np.delete(Z, redundant, axis=1), h=(sum(Z.shape) + 1) // 2)
    run = Run(problem, seed=rng)
    run.perform(auto, effort=EFFORT / problem.effort_multiplier)
    return ~run.build_result().mask


def _readmit_rows(Z: Floats, subset: Mask) -> Mask:
    """Admit the rows that the estimate does not reject, until it stops growing."""
    n, p = Z.shape
    squares = _compute_squares(Z, subset, Z)
    kept = subset | (squares <= chdtri(p, 0.025) * np.median(squares) / chdtri(p, 0.5))
    for _ in range(5):
        count = int(kept.sum())
        limit = p * (count + 1) / (count - p) * fdtri(p, count - p, 1 - 0.1 / n**0.5 / 5)
        kept = kept | (_compute_squares(Z, kept, Z) <= limit)
    return kept
