"""From a series to its steps: remove any cycle, search, confirm, and bound each position."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from metareg.kernels.spread import estimate_robust_units
from metareg.optimizers import Optimizer, Result, minimize, registry
from metareg.problems import SubsetProblem
from metareg.problems.indicator_saturation import IndicatorSaturation
from metareg.problems.step_fits import Starts, StepFits
from metareg.regression.steps.confirmation import MAX_TREND_DEGREE, Series, confirm_steps
from metareg.regression.steps.seasonality import clip_rows, find_period, subtract_cycles
from metareg.regression.steps.volatility import adjust_weights
from metareg.support.arrays import Floats, Ints, Mask
from metareg.tables.steps import Steps, build_trend

SEARCH_KAPPA = 2.5  # Below the cost in the confirmation, which can only remove steps
SEARCH_EFFORT = 0.01  # The problem's own descents, without a local search of single bits
#: The 95% quantile of the likelihood ratio statistic for a position (Siegmund 1988)
POSITION_QUANTILE = 7.35
MIN_ROWS = 12
MAX_PERIOD = 400
#: With this many steps, a cycle of at most this period is tried in their place.
MIN_CYCLE_STEPS, MAX_STEP_PERIOD = 2, 60
PATCH_LENGTH, MAX_SHORT_LENGTH = 3, 12


@cache
def build_short_auto() -> Optimizer:
    """Build `auto` with `SEARCH_EFFORT`."""
    return registry.get("auto").using(effort=SEARCH_EFFORT)


def _search_briefly(problem: SubsetProblem) -> Result:
    return minimize(problem, build_short_auto())


def detect_steps(
    X: Floats,
    y: Floats,
    times: Ints,
    intercept: bool = True,
    weights: Floats | None = None,
    search: Callable[[SubsetProblem], Result] = _search_briefly,
) -> Steps:
    """Find the level shifts of the rows at `times`, with `search` on `IndicatorSaturation`."""
    X, y = estimate_robust_units(X, y, intercept).standardise(X, y)
    columns, offsets = np.vstack([X.T, y]), times - times[0]
    if offsets[-1] >= len(y):  # A cycle's phase also advances over missing rows.
        columns = np.array([np.interp(np.arange(offsets[-1] + 1), offsets, c) for c in columns])

    given_weights = np.ones(len(y)) if weights is None else weights

    def detect_without_cycle(period: int) -> Steps:
        adjusted = subtract_cycles(columns, period)[:, offsets]
        precisions = adjust_weights(_compute_rough_residuals(adjusted), given_weights)
        problem = IndicatorSaturation(
            adjusted[:-1].T, adjusted[-1], SEARCH_KAPPA, fit_intercept=intercept, weights=precisions
        )
        return _extract_steps(problem, search(problem).mask, times, period)

    residuals = _compute_rough_residuals(columns)
    steps = detect_without_cycle(find_period(np.diff(residuals), MAX_PERIOD))
    # Differences show a cycle despite steps, but not one that itself consists of a few jumps.
    if len(steps.rows) >= MIN_CYCLE_STEPS and not steps.period:
        period = find_period(residuals, MAX_STEP_PERIOD)
        if period and 2 * len((seasonal := detect_without_cycle(period)).rows) < len(steps.rows):
            return seasonal
    return steps


def _compute_rough_residuals(columns: Floats) -> Floats:
    """Take the slopes from clipped differences, on which steps and outliers have little effect."""
    if len(columns) == 1:
        return columns[0]
    differences = clip_rows(np.diff(columns))
    return columns[-1] - np.linalg.lstsq(differences[:-1].T, differences[-1])[0] @ columns[:-1]


def _extract_steps(problem: IndicatorSaturation, mask: Mask, times: Ints, period: int) -> Steps:
    """Keep the steps of `mask` that `confirm_steps` selects, and bound their positions."""
    outliers, is_step = problem.split(mask)
    if not is_step.any():
        return Steps(period=period)
    rows = np.flatnonzero(~outliers | _find_rounding_changes(problem))
    starts = np.setdiff1d(rows.searchsorted(np.flatnonzero(is_step)), [0, len(rows)])
    assert problem.weights is not None
    roots, first = np.sqrt(problem.weights), int(not problem.fit_intercept)
    trend = build_trend((times - times[-1]) / np.ptp(times), MAX_TREND_DEGREE)
    columns = np.array([np.ones(problem.n), *problem.X.T, *trend.T, problem.y])
    dummies = np.arange(len(rows)) >= starts[:, None]
    table = np.vstack([columns[first:-1, rows], dummies, problem.y[rows]])
    kept = ~_find_patches(columns[:, rows], starts)
    df = max(1, int(kept.sum()) - problem.q - period)
    by_row = times[rows[kept]], problem.weights[rows[kept]]
    selection = confirm_steps(Series(table.T[kept], *by_row, len(starts), df, not first))
    if not selection.indices:
        return Steps(period=period)
    rho, white_fraction = selection.model
    used = np.arange(first, problem.p + 1 + selection.trend_degree, dtype=np.intp)
    fits = StepFits(columns, roots, rows, rho * (1 - white_fraction), used)
    positions = _locate_steps(fits, tuple(starts[selection.indices].tolist()))
    return Steps(*positions, selection.trend_degree, period)


def _find_rounding_changes(problem: IndicatorSaturation) -> Mask:
    """Mark the rows of a count or a rating that lie one unit from its median.

    They are no outliers, though the search can reach an exact fit by excluding them.
    """
    values = np.unique(problem.y)
    if not 1 < len(values) <= problem.n / 10:
        return np.zeros(problem.n, dtype=bool)
    return np.abs(problem.y - np.median(problem.y)) < 1.5 * np.diff(values).min()


def _find_patches(columns: Floats, starts: Ints) -> Mask:
    """Mark the patch of rows that most supports each short level, which must hold without it."""
    patches, bounds = np.zeros(columns.shape[1], dtype=bool), [0, *starts, columns.shape[1]]
    short = [(a, b) for a, b in pairwise(bounds) if PATCH_LENGTH < b - a < MAX_SHORT_LENGTH]
    if not short:
        return patches
    residuals = _compute_rough_residuals(np.delete(columns, np.s_[-1 - MAX_TREND_DEGREE : -1], 0))
    for start, stop in short:
        before, after = residuals[:start][-MAX_SHORT_LENGTH:], residuals[stop:][:MAX_SHORT_LENGTH]
        deviations = residuals[start:stop] - np.median(np.append(before, after))
        sums = np.convolve(deviations, np.ones(PATCH_LENGTH), "valid")
        patches[start + np.abs(sums).argmax() :][:PATCH_LENGTH] = True
    return patches


def _locate_steps(fits: StepFits, starts: Starts) -> tuple[Ints, Ints, Ints]:
    """Return each step's row, and the bounds of the rows that a likelihood ratio test accepts."""
    rows, swept = fits.rows, fits.solve(starts)
    residuals, positions, earliest, latest = fits.compute_residuals(starts, swept), [], [], []
    for index, start in enumerate(starts):
        # The excluded rows just before the step join the level that they are nearer to.
        gap = residuals[rows[start - 1] + 1 : rows[start]][::-1]
        changes = np.abs(gap - swept[-1, len(fits.used) + index]) - np.abs(gap)
        positions.append(rows[start] - np.append(0, changes.cumsum()).argmin())
        low, rss = fits.profile_position(starts, index, 1)
        statistics = len(rows) * np.log(rss / rss[start - low])
        accepted = low + np.flatnonzero(statistics <= POSITION_QUANTILE)
        earliest.append(rows[accepted[0] - 1] + 1)  # An outlier could belong to either level.
        latest.append(rows[accepted[-1]])
    return np.array(positions), np.array(earliest), np.array(latest)
