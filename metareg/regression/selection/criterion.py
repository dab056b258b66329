"""BIC on given rows, with a check of each selected term against the sandwich variance."""

import math

import numpy as np
from scipy.special import fdtrc

from metareg.kernels.factorisation import compute_qr_factor
from metareg.regression.inference.post_selection import Evidence
from metareg.regression.selection.subset_search import SubsetCriterion, find_best_subset
from metareg.regression.selection.terms import Terms
from metareg.regression.task import FitTask
from metareg.support.arrays import EPSILON, Floats, Mask

RANK_TOLERANCE = 1e-8
MIN_RELATIVE_SCALE = 1e-11  # Smaller residuals, relative to the response's spread, are rounding.
MIN_INFLATION_Z = 1.5  # A variance ratio within this many standard errors of 1 counts as 1.


def select_terms(task: FitTask, terms: Terms, rows: Mask) -> tuple[Mask, dict[int, Evidence]]:
    """Minimise BIC on `rows`.

    BIC assumes many independent rows of one variance. So terms are then removed while a statistic
    that allows for few rows and for the sandwich variance is below their penalty. Return the
    selected terms, and the evidence for each that could have been removed.
    """
    columns, row_count = _standardise_columns(task, rows), int(np.count_nonzero(rows))
    factor = compute_qr_factor(columns, np.ones(len(rows)), RANK_TOLERANCE)
    used = np.append(factor.diagonal()[:-1] > 0, True)  # Some may be redundant on these rows.
    sizes = np.bincount(terms.owners)
    criterion = SubsetCriterion(
        np.linalg.qr(factor[used].T, mode="r"),
        terms._replace(owners=terms.owners[used[:-1]]),
        sizes * math.log(row_count),
        row_count,
        _compute_min_rss(task.y[rows]),
    )
    selected, columns = find_best_subset(criterion), columns if used.all() else columns[used]
    while True:
        evidence = _weigh_terms(task, criterion, columns, rows, selected)
        weakest = min(evidence, key=lambda term: evidence[term].margin, default=None)
        if weakest is None or evidence[weakest].margin >= 0:
            return selected, evidence
        selected[weakest] = False


def compute_chow_p_value(task: FitTask, rows: Mask, extreme: Mask) -> float:
    """Test that the `extreme` ones among `rows` have the others' coefficients (Chow 1960)."""
    table = _standardise_columns(task, rows).T
    if task.intercept or task.absorbed.factors:
        roots = np.ones(len(rows)) if task.weights is None else np.sqrt(task.weights)
        table = np.column_stack([roots / np.linalg.norm(roots), table])

    def fit_rows(part: Mask) -> tuple[float, int]:
        X, y = table[part, :-1], table[part, -1]
        slopes, _, rank, _ = np.linalg.lstsq(X, y, rcond=RANK_TOLERANCE)
        return float(np.sum((y - X @ slopes) ** 2)), int(rank)

    (pooled, rank), (inner, inner_rank), (outer, outer_rank) = map(
        fit_rows, (rows, rows & ~extreme, extreme)
    )
    df = max(1, inner_rank + outer_rank - rank)
    inner_count = int(np.count_nonzero(rows & ~extreme))
    df_resid = max(1, inner_count - inner_rank - len(task.absorbed.dummies))
    variance = (inner + _compute_min_rss(task.y[rows])) / df_resid
    return float(fdtrc(df, df_resid, max(0, pooled - inner - outer) / df / variance))


def _compute_min_rss(y: Floats) -> float:
    """Compute the RSS that rounding explains, for a response that was scaled to length 1."""
    offset = np.abs(y).max() / spread if (spread := np.ptp(y)) else 0
    return float(MIN_RELATIVE_SCALE + 100 * EPSILON * offset) ** 2


def _standardise_columns(task: FitTask, rows: Mask) -> Floats:
    """Store X and y by column: without the intercepts, weighted, of length 1, and 0 off `rows`."""
    weights = rows * (1.0 if task.weights is None else task.weights)
    table = np.column_stack([task.X, task.y])
    table[~rows] = 0
    magnitudes = np.abs(table).max(axis=0, initial=1e-300)
    table /= magnitudes
    if task.absorbed.factors:
        table -= task.absorbed.expand_levels(task.absorbed.compute_means(table, weights))
    elif task.intercept:
        table -= weights @ table / weights.sum()
    columns = np.multiply(table.T, np.sqrt(weights), order="C")
    lengths = np.sqrt(np.vecdot(columns, columns))
    is_constant = lengths <= 16 * EPSILON * math.sqrt(weights.sum())
    columns /= np.where(is_constant, np.inf, lengths)[:, None]
    return columns


def _weigh_terms(
    task: FitTask, criterion: SubsetCriterion, columns: Floats, rows: Mask, selected: Mask
) -> dict[int, Evidence]:
    """Compute the evidence for each `selected` term that no other requires."""
    swept, owners = criterion.sweep_terms(selected), criterion.terms.owners
    removable, inside = criterion.terms.find_removable(selected), np.flatnonzero(selected[owners])
    predictors = columns[inside]
    residuals = columns[-1] - swept[inside, -1] @ predictors
    directions = -swept[np.ix_(inside, inside)] @ predictors  # Each is orthogonal to the others.
    residuals /= np.sqrt(np.maximum(1 - np.vecdot(directions.T, predictors.T), 1e-3))
    intercept_count = len(task.absorbed.dummies) or task.intercept
    df = max(1, criterion.row_count - len(inside) - intercept_count)
    to_chi_square, evidence = df / criterion.row_count, {}  # Bartlett's correction
    for term, loss in zip(
        removable.tolist(), criterion.compute_removal_losses(swept, removable), strict=True
    ):
        own = directions[owners[inside] == term]
        if len(own) and task.noise == "auto" and swept[-1, -1] > criterion.min_rss:
            loss /= _estimate_variance_ratio(task, own, residuals, rows)
        evidence[term] = Evidence(float(loss * to_chi_square), float(criterion.penalties[term]))
    return evidence


def _estimate_variance_ratio(
    task: FitTask, directions: Floats, residuals: Floats, rows: Mask
) -> float:
    """Divide a term's sandwich variance by its classical one, and shrink that ratio towards 1."""
    basis, row_count = np.linalg.qr(directions.T)[0].T, int(np.count_nonzero(rows))
    scores = basis * residuals
    if task.input_order is not None:
        scores, rows = scores[:, task.input_order], rows[task.input_order]
    scores = task.dependence.pool_scores(scores, rows, row_count - 1)
    excess = np.sum(scores**2) / len(basis) / (residuals @ residuals / row_count) - 1
    # Under the null, its variance is 4 / n for n normal rows or clusters, and more with leverage.
    concentration = np.sum(np.mean(basis**2, axis=0) ** 2) - 1 / row_count
    limit = MIN_INFLATION_Z * math.sqrt(max(4 / scores.shape[1], 2 * concentration))
    return float(1 + excess - limit**2 / excess) if excess > limit else 1.0
