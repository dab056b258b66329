"""Runs as they stood at a smaller budget, reconstructed from their traces."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from metareg.study.indicators import find_front
from metareg.study.records import Record, RunFront

_UNKNOWN_ERRORS: dict[str, Any] = dict.fromkeys(
    ("masking", "swamping", "coefficient_error", "good_set_aside"), math.nan
)


def truncate_records(records: Sequence[Record], limits: Mapping[str, float]) -> list[Record]:
    """Cut runs at `limits`, which has a budget of "evals", "seconds" or both."""
    truncated = list(records)
    for clock, limit in limits.items():
        truncated = [_truncate_record(record, clock, limit) for record in truncated]
    if all(record.bits is not None for record in truncated):
        return truncated
    # Means over only the runs that had found their final mask would be biased towards easy runs.
    return [replace(record, **_UNKNOWN_ERRORS) for record in truncated]


def _truncate_record(record: Record, clock: str, limit: float) -> Record:
    row_count = int((np.array(record.logged.get(clock, []), float) <= limit).sum())
    logged = {name: column[:row_count] for name, column in record.logged.items() if row_count}
    totals = {"evals": record.n_evals, "seconds": record.seconds}
    if record.failed or totals[clock] <= limit:
        return replace(record, logged=logged)
    known = {name: np.r_[0, record.trace[name], total] for name, total in totals.items()}
    used = {name: np.interp(limit, known[clock], values) for name, values in known.items()}
    used[clock] = limit
    trace = record.trace[record.trace[clock] <= limit]
    changes: dict[str, Any] = {"n_evals": int(used["evals"]), "seconds": float(used["seconds"])}
    if len(trace) < len(record.trace):
        changes |= {"objective": float(trace["objective"].min(initial=math.inf)), "bits": None}
        if record.front is not None:  # The study scores a run whose `hypervolume` is NaN.
            front = RunFront(find_front(trace["objectives"]), None)
            changes |= {"front": front, "hypervolume": math.nan}
    changes["lower_bound"] = -math.inf  # The trace does not record when the bound was reached.
    return replace(record, **changes, stop_reason=clock, trace=trace, logged=logged, probe=None)
