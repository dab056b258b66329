"""Performance measures: the gap at a fixed budget, and the time to reach a fixed target."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr

from metareg.study.records import Record
from metareg.support.arrays import Floats

SUCCESS_GAP = 1e-6  # A run whose gap is no larger has reached the best value.
TARGET_GAPS = np.logspace(0, -6, 13)
CLOCK_LABELS = {"evals": "evaluations", "seconds": "seconds"}
#: A run ended early if more than this fraction of its budget is unused. Part of a batch is less.
EARLY_END_FRACTION = 0.05


class GapReference(NamedTuple):
    """What a problem's gaps are measured against: its `best` value, and its `gap_scale` if any."""

    best: float
    scale: float | None = None

    @property
    def divisor(self) -> float:
        """The difference of objectives that is a gap of 1."""
        return self.scale or abs(self.best) or 1


def compute_gaps(objectives: ArrayLike, reference: GapReference) -> Floats:
    """Return (objective − best) / `reference.divisor`, or inf for a failure."""
    with np.errstate(invalid="ignore"):
        excess = (np.asarray(objectives, dtype=float) - reference.best) / reference.divisor
    return np.where(np.isnan(excess), np.inf, np.where(excess < 1e-10, 0, excess))


def compute_median(values: ArrayLike) -> Floats:
    """Return the median over runs (the first axis), as every table and curve shows it."""
    return np.median(np.asarray(values), axis=0)


def compute_median_interval(values: ArrayLike) -> tuple[float, float, float]:
    """Return the median and its distribution-free 95% interval, NaN for fewer than six values."""
    ordered = np.sort(values)
    count = len(ordered)
    tail_count = np.count_nonzero(bdtr(np.arange(count // 2), count, 0.5) <= 0.025)
    low, high = (
        (ordered[tail_count - 1], ordered[-tail_count]) if tail_count else (math.nan, math.nan)
    )
    return float(compute_median(ordered)), float(low), float(high)


def get_used_budgets(records: Sequence[Record], by: str) -> Floats:
    """Return the evaluations or seconds that each run used."""
    return np.nan_to_num([run.n_evals if by == "evals" else run.seconds for run in records])


def has_ended_early(run: Record, budget: Mapping[str, float | None]) -> bool:
    """Return whether a run terminated with over `EARLY_END_FRACTION` of each budget unused."""
    used = {"evals": run.n_evals, "seconds": run.seconds}
    has_unused_budget = all(
        used[by] < (1 - EARLY_END_FRACTION) * (budget[by] or math.inf) for by in CLOCK_LABELS
    )
    return has_unused_budget and not run.failed and run.stop_reason not in CLOCK_LABELS


def compute_hitting_times(
    records: Sequence[Record], reference: GapReference, targets: ArrayLike, by: str
) -> Floats:
    """Return when each run first came within each target gap, or infinity if it never did."""
    negated_targets = -np.atleast_1d(np.asarray(targets, dtype=float))
    first_indices = (
        np.searchsorted(-compute_gaps(run.trace["objective"], reference), negated_targets)
        for run in records
    )
    return np.array(
        [np.append(run.trace[by], np.inf)[k] for run, k in zip(records, first_indices, strict=True)]
    )


def compute_expected_running_time(
    records: Sequence[Record], reference: GapReference, target: float, by: str
) -> float:
    """Return the ERT: the total cost of all runs, divided by the number that reached the target.

    A run that reached the target counts only its cost until then.
    """
    times = compute_hitting_times(records, reference, target, by)[:, 0]
    reached = np.isfinite(times)
    if not reached.any():
        return math.inf
    return float(np.where(reached, times, get_used_budgets(records, by)).sum() / reached.sum())


def compute_gap_curves(
    records: Sequence[Record], reference: GapReference, time_grid: Floats, by: str
) -> Floats:
    """Return each run's gap at each of the given evaluation counts or times."""
    last_indices = (np.searchsorted(run.trace[by], time_grid, side="right") for run in records)
    objectives = [
        np.append(np.inf, run.trace["objective"])[k]
        for run, k in zip(records, last_indices, strict=True)
    ]
    return compute_gaps(objectives, reference)


def compute_quartiles(values: ArrayLike) -> Floats:
    """Return the lower quartile, the median and the upper quartile over runs (the first axis).

    They are interpolated linearly, except next to an infinite value, where the outer one is used.
    """
    runs = np.asarray(values, dtype=float)
    with np.errstate(invalid="ignore"):
        interpolated = np.quantile(runs, [0.25, 0.75], axis=0)
    lower = np.quantile(runs, 0.25, axis=0, method="lower")
    higher = np.quantile(runs, 0.75, axis=0, method="higher")
    low, high = np.where(np.isfinite(interpolated), interpolated, [lower, higher])
    return np.array([low, compute_median(runs), high])
