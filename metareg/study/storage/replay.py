"""Detecting changed problems and optimizers, by rescoring stored masks and replaying stored runs.

A hash of the source would miss changes in callees, caches and libraries, and would flag comments.
"""

import math
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metareg.study.plan import Plan, RunTask
from metareg.study.records import Probe, Record, get_trace_points
from metareg.study.storage.manifest import Manifest
from metareg.support.arrays import Floats, Mask

#: Tolerances for rounding, as fractions of a value and of the largest value in its run's trace.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-7, 1e-13
#: The maximum number of masks that are rescored for one problem.
MAX_RESCORED_MASKS = 16
#: One optimizer's replays may take this fraction of its stored time, or this duration if greater.
REPLAY_FRACTION, REPLAY_SECONDS = 0.02, 1.0


def describe_objective_change(plan: Plan, name: str, records: Iterable[Record]) -> str:
    """Rescore stored masks, from the best to the worst, and describe the first that differs."""
    problem = plan.problems[name]
    distinct = {
        mask.tobytes(): (values, mask, record)
        for record in records
        for values, mask in _list_stored_masks(record, problem.n_var)
    }
    ordered = sorted(distinct.values(), key=lambda entry: entry[0][0])
    for index in np.linspace(0, len(ordered) - 1, min(MAX_RESCORED_MASKS, len(ordered))).round():
        stored, mask, record = ordered[int(index)]
        current = np.atleast_1d(problem.objective(mask))
        tolerance = _compute_absolute_tolerance(get_trace_points(record.trace))
        if not np.allclose(current, stored, RELATIVE_TOLERANCE, tolerance):
            before, after = (", ".join(f"{v:.9g}" for v in each) for each in (stored, current))
            return f"a different objective: a mask that scored {before} scores {after}"
    return ""


def _list_stored_masks(record: Record, bit_count: int) -> list[tuple[Floats, Mask]]:
    """List the objectives and the mask of a run's best point, or of each point of its front."""
    if record.front is None:
        return [(np.array([record.objective]), np.isin(np.arange(bit_count), record.bits))]
    assert record.front.masks is not None
    return list(zip(record.front.values, record.front.masks, strict=True))


def select_replay_runs(plan: Plan, records: Iterable[Record]) -> list[Record]:
    """Select an optimizer's runs to replay: one for each problem, within the time limit."""
    by_problem: dict[str, list[Record]] = {}
    for record in records:
        by_problem.setdefault(record.problem, []).append(record)
    total_seconds = np.nansum([record.seconds for runs in by_problem.values() for record in runs])
    selected = [
        max(runs, key=_get_replay_priority) for k, runs in by_problem.items() if k in plan.problems
    ]
    selected = sorted(
        (each for each in selected if get_expected_result(each).n_evals),
        key=_estimate_replay_seconds,
    )
    if plan.seconds is not None:  # Replay a timed run without a probe only if none has one.
        selected = [each for each in selected if each.probe is not None] or selected[:1]
    return limit_replay_time(selected, _estimate_replay_seconds, total_seconds)


def limit_replay_time[R](
    records: Iterable[R], estimate_seconds: Callable[[R], float], total_seconds: float
) -> list[R]:
    """Keep the quickest records that fit the time limit for `total_seconds`, and at least one."""
    ordered = sorted(records, key=estimate_seconds)
    time_limit = max(REPLAY_SECONDS, REPLAY_FRACTION * total_seconds)
    count = sum(elapsed <= time_limit for elapsed in accumulate(map(estimate_seconds, ordered)))
    return ordered[: max(1, count)]


def build_replay_task(plan: Plan, record: Record) -> RunTask:
    """Build the task that should reproduce a stored run, or its probe if it has one."""
    if record.probe is not None:
        return RunTask(record.key, record.probe.evals)
    is_time_limited = record.stop_reason == "seconds" or plan.evals is None
    return RunTask(record.key, record.n_evals if is_time_limited else plan.evals)


def get_expected_result(record: Record) -> Record | Probe:
    """Return the result that a replay of `record` must match: its probe, or else itself."""
    return record if record.probe is None else record.probe


def is_reproduced(stored: Record, replayed: Record) -> bool:
    """Return whether a replay has the trace of a stored run, or of its probe."""
    return have_same_trace(get_expected_result(stored), replayed)


def describe_mismatch(plan: Plan, stored: Record, first: Record, second: Record) -> str:
    """Describe why the replays `first` and `second` differ from a stored run."""
    if not have_same_trace(first, second):
        return (
            "twice gave two traces, so the optimizer is not deterministic. It must draw "
            "from run.rng, keep no state between runs, and base any schedule on run.progress"
        )
    if plan.seconds is not None and stored.probe is None:
        return "gave a different trace: it has changed, or depends on elapsed time"
    return "gave a different trace"


def are_consistent(one: Record, other: Record, manifest: Manifest) -> bool:
    """Return whether two successes of one run agree. Timed runs are compared by their probes."""
    if manifest["budget"]["seconds"] is None:
        return have_same_trace(one, other)
    if one.probe is None or other.probe is None or one.probe.evals != other.probe.evals:
        return True
    return have_same_trace(one.probe, other.probe)


def get_completeness(record: Record) -> tuple[bool, bool, bool, bool]:
    """Rank the records of one run by completeness. Ranking by objective would bias a study."""
    has_bound = record.lower_bound > -math.inf
    return not record.failed, bool(record.logged), record.probe is not None, has_bound


def have_same_trace(one: Record | Probe, other: Record | Probe) -> bool:
    """Return whether two runs have equal `n_evals` and the same best values at each evaluation.

    Masks and the traces' own entries are not compared, since rounding breaks ties between masks.
    """
    return (
        one.n_evals == other.n_evals
        and _is_attained(one.trace, other.trace)
        and _is_attained(other.trace, one.trace)
    )


def _is_attained(trace: NDArray[Any], other: NDArray[Any]) -> bool:
    """Return whether `other` has, as early, a point as good as each of `trace` up to rounding."""
    points, other_points = get_trace_points(trace), get_trace_points(other)
    magnitudes = np.abs(np.where(np.isfinite(points), points, 0))
    limits = points + RELATIVE_TOLERANCE * magnitudes + _compute_absolute_tolerance(points)
    candidates = np.vstack(
        [np.full(points.shape[1], np.inf), other_points.reshape(-1, points.shape[1])]
    )
    latest = np.searchsorted(other["evals"], trace["evals"], "right")
    unmatched = np.flatnonzero((candidates[latest] > limits).any(axis=1))
    return all((candidates[: latest[k]] <= limits[k]).all(axis=1).any() for k in unmatched)


def _compute_absolute_tolerance(points: Floats) -> Floats:
    return ABSOLUTE_TOLERANCE * np.abs(points).max(axis=0, where=np.isfinite(points), initial=0)


def _get_replay_priority(record: Record) -> tuple[bool, int]:
    """Rank a run for replay: first by having a probe, then by its last improvement's index."""
    return record.probe is not None, get_expected_result(record).trace["evals"].max(initial=0)


def _estimate_replay_seconds(record: Record) -> float:
    return record.seconds * get_expected_result(record).n_evals / max(record.n_evals, 1)
