"""Cellwise error attribution: which cell of an outlier is in error, and by which kind of error.

Each pair of a cell and a kind of data-entry error gets a posterior probability under a joint model
of the inliers.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from metareg.regression.columns import classify_columns
from metareg.regression.diagnostics.joint import (
    DEGREES_OF_FREEDOM,
    Conditionals,
    JointModel,
    compute_log_t,
)
from metareg.support.arrays import Floats, Ints, Mask
from metareg.tables.data import Data


class ErrorPriors(NamedTuple):
    """Prior probabilities. They are round figures, and matter only where the data is ambiguous."""

    #: The error is in the response, which includes a mistaken level or an omitted predictor.
    response: float = 0.6
    several_predictors: float = 0.02
    #: The decimal point is moved by this many digits to the right.
    decimal_shifts: dict[int, float] = {1: 0.15, -1: 0.15, 2: 0.05, -2: 0.05, 3: 0.05, -3: 0.05}  # noqa: RUF012
    #: The value is another row's.
    swap: float = 0.1
    #: The error is of no known kind, and Cauchy with this scale in its column's deviations.
    other: float = 0.4
    other_scale: float = 4.0
    #: How much likelier an erroneous cell is to hold a sentinel than a value near it.
    sentinel_odds: float = 100.0


ERRORS = ErrorPriors()
MIN_HINT_PROBABILITY = 0.75
MAX_ERROR_RATIO = (
    0.9  # The joint model gives `expected` if its error is less than this × the fit's.
)

LONG_SENTINELS = [sign * (10.0**digits - 1) for digits in range(3, 10) for sign in (1, -1)]
SHORT_SENTINELS = [0, -1, 9, -9, 99, -99]  # These are ordinary values inside a column's range.
HINTS = [
    "code for missing",
    *(
        f"decimal point: {10 ** abs(k)} times too {'large' if k > 0 else 'small'}"
        for k in ERRORS.decimal_shifts
    ),
]

# These bound the time and memory.
MAX_ROWS, MAX_PREDICTORS, MAX_DUMMIES, BLOCK_CELLS = 5000, 100, 50, 100_000
ROWS_PER_DUMMY = 8


def attribute_errors(
    data: Data, outliers: Mask, coefficients: Floats, effects: Floats | float = 0.0
) -> pd.DataFrame:
    """Find the cell that is most probably in error in each outlier.

    Parameters
    ----------
    data : Data
        The fitted rows.
    outliers : ndarray of bool
        For each of them, whether it is an outlier.
    coefficients : ndarray
        The fit's intercept, if it has one, and a slope for each column of X.
    effects : ndarray, optional
        What an absorbed factor adds to each fitted value.

    Returns
    -------
    DataFrame
        A row for each outlier, indexed by its position in `data`: that cell's `column`, the value
        `expected` there, and a `hint` at the kind of error, which is empty if there is none.
    """
    rows, kept = np.flatnonzero(outliers), np.flatnonzero(~outliers)
    slopes = coefficients[int(data.fit_intercept) :]
    fitted = data.X @ slopes + effects + (coefficients[0] if data.fit_intercept else 0.0)
    names, expected = np.full(len(rows), data.target, dtype=object), fitted[rows]
    hints = np.full(len(rows), "", dtype=object)
    if len(rows) and len(kept) > 1:
        continuous, dummies, others = _select_predictors(data, slopes, len(kept))
        sample = np.random.default_rng(0).permutation(kept)[:MAX_ROWS]
        needed = np.append(rows, sample)
        table = np.column_stack([data.X[np.ix_(needed, continuous)], data.y[needed]])
        groups = _build_groups(data.X, dummies, others, slopes, effects)[needed]
        (cells, table), (own, groups) = (np.split(each, [len(rows)]) for each in (table, groups))
        model = JointModel(table, groups)
        sentinels = _find_sentinels(cells, [*(data.X[:, j] for j in continuous), data.y], ~outliers)
        blocks = np.array_split(np.arange(len(rows)), 1 + sentinels.size // BLOCK_CELLS)
        results = [_attribute_block(model, cells[b], own[b], sentinels[b]) for b in blocks]
        columns, values, hints = map(np.concatenate, zip(*results, strict=True))
        names = pd.Series([*(data.names[j] for j in continuous), data.target]).to_numpy()[columns]
        if _predicts_better(model, table, groups, fitted[sample]):
            expected = values
        else:
            expected = np.where(columns == len(continuous), expected, values)
    return pd.DataFrame({"column": names, "expected": expected, "hint": hints}, index=rows)


def _select_predictors(data: Data, slopes: Floats, inlier_count: int) -> tuple[Ints, Ints, Ints]:
    """List the predictors to test, the dummies, and those in excess of either."""
    # Test first the predictors that can move a fitted value furthest.
    effect_range = np.abs(slopes) * np.ptp(data.X, axis=0)
    order = np.argsort(-effect_range, kind="stable")
    order = order[effect_range[order] > 0]
    binary = np.isin(np.arange(len(slopes)), classify_columns(data.X).dummies)
    continuous, excess = np.split(
        order[~(binary | _find_derived_terms(data))[order]], [MAX_PREDICTORS]
    )
    dummies, rest = np.split(
        order[binary[order]], [min(MAX_DUMMIES, inlier_count // ROWS_PER_DUMMY)]
    )
    return continuous, dummies, np.concatenate([excess, rest])


def _find_derived_terms(data: Data) -> Mask:
    """Mark the terms, such as squares and interactions, whose variables other terms have.

    An error affects all terms of its variable, which would then be consistent with each other.
    """
    variables = set(getattr(data.encode, "columns", ()))  # Arrays have no named variables.
    seen: set[Any] = variables & set(data.names)
    derived = np.zeros(len(data.names), dtype=bool)
    for j, name in enumerate(data.names):
        if variables and name not in variables:
            words = re.findall(r"`([^`]+)`|([\w.]+)", str(name))
            used = variables & {*str(name).split(":"), *map("".join, words)}
            derived[j] = bool(used) and used <= seen
            seen |= used
    return derived


def _build_groups(X: Floats, dummies: Ints, others: Ints, slopes: Floats, effects: Any) -> Floats:
    """Build a constant, the dummies, and the other predictors' joint effect on the fitted value."""
    weights = np.zeros_like(slopes)
    weights[others] = slopes[others]
    columns = np.column_stack([X[:, dummies], X @ weights + effects])
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    return np.column_stack(
        [np.ones(len(X)), (columns - columns.mean(axis=0)) / columns.std(axis=0)]
    )


def _find_sentinels(cells: Floats, columns: list[Floats], kept: Mask) -> Mask:
    """Mark the cells that hold a value that commonly stands for a missing one."""
    sentinels, short = np.isin(cells, LONG_SENTINELS), np.isin(cells, SHORT_SENTINELS)
    for j in np.flatnonzero(short.any(axis=0)):
        inlier_values = columns[j][kept]
        sentinels[:, j] |= short[:, j] & (
            (cells[:, j] < inlier_values.min()) | (cells[:, j] > inlier_values.max())
        )
    return sentinels


def _attribute_block(
    model: JointModel, cells: Floats, groups: Floats, sentinels: Mask
) -> tuple[Any, Any, Any]:
    """Find for each row the column in error, the value expected there and the hint."""
    n, m = cells.shape
    scores, rows = model.scaler.compute_scores(cells), np.arange(n)
    given = model.compute_conditionals(scores, groups)
    densities = _compute_error_densities(model, cells, sentinels, given)
    prior = np.append(
        np.full(m - 1, (1 - ERRORS.response - ERRORS.several_predictors) / max(m - 1, 1)),
        ERRORS.response,
    )
    posterior = np.log(prior) + given.log_others + logsumexp(densities, axis=0)
    columns, centre = posterior.argmax(axis=1), given.centre

    if m > 2:  # Where several predictors are in error, each must be tested marginal.
        marginal = model.compute_marginals(groups)
        marginal_densities = _compute_error_densities(model, cells, sentinels, marginal)
        correct, erroneous = (
            _compute_log_density(scores, marginal),
            logsumexp(marginal_densities, axis=0),
        )
        either = np.logaddexp(correct, erroneous) - np.log(2)
        several = np.log(ERRORS.several_predictors) + either[:, :-1].sum(axis=1) + correct[
            :, -1
        ] > posterior.max(axis=1)
        columns[several] = (erroneous - correct)[several, :-1].argmax(axis=1)
        centre[several], densities[:, several] = (
            marginal.centre[several],
            marginal_densities[:, several],
        )

    kinds = densities[:, rows, columns]
    probable = kinds.max(axis=0) - logsumexp(kinds, axis=0) > np.log(MIN_HINT_PROBABILITY)
    hints = np.array(["", *HINTS], dtype=object)[kinds.argmax(axis=0) * probable]
    return columns, model.scaler.compute_values(centre)[rows, columns], hints


def _compute_error_densities(
    model: JointModel, cells: Floats, sentinels: Mask, truth: Conditionals
) -> Floats:
    """Compute the log density of each score with each kind of error: any, then as in HINTS."""
    scores = model.scaler.compute_scores(cells)
    # The fewer values a column takes, the likelier that an error gives another of them.
    swap = np.maximum(ERRORS.swap, 1 / np.maximum(model.distinct_counts - 1, 1))
    other = np.logaddexp(
        np.log(ERRORS.other / ERRORS.other_scale)
        + compute_log_t(((scores - truth.centre) / ERRORS.other_scale) ** 2, 1),
        np.log(swap) + compute_log_t(scores**2, DEGREES_OF_FREEDOM),
    )
    kinds = [other, np.where(sentinels, other + np.log(ERRORS.sentinel_odds), -np.inf)]
    log_slopes = model.scaler.compute_log_slopes(cells)
    for digits, prior in ERRORS.decimal_shifts.items():
        corrected = cells / 10.0**digits
        log_jacobian = model.scaler.compute_log_slopes(corrected) - log_slopes - digits * np.log(10)
        density = (
            np.log(prior)
            + _compute_log_density(model.scaler.compute_scores(corrected), truth)
            + log_jacobian
        )
        kinds.append(np.where(cells == 0, -np.inf, density))
    return np.array(kinds)


def _compute_log_density(scores: Floats, truth: Conditionals) -> Floats:
    return compute_log_t(((scores - truth.centre) / truth.scale) ** 2, truth.df) - np.log(
        truth.scale
    )


def _predicts_better(model: JointModel, table: Floats, groups: Floats, fitted: Floats) -> bool:
    """Tell whether the joint model predicts the response clearly better than the fit."""
    centre = model.compute_conditionals(model.scaler.compute_scores(table), groups).centre
    errors = np.abs(table[:, -1] - [model.scaler.compute_values(centre)[:, -1], fitted]).mean(
        axis=1
    )
    free = 1 - (table.shape[1] + groups.shape[1]) / len(table)  # Its errors are in-sample.
    return bool(errors[0] < MAX_ERROR_RATIO * free * errors[1])
