"""Runs with several objectives, reduced to the scalar gap that the rest of the analysis uses.

Nothing here is stored, since the joint front changes as runs are added.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metareg.optimizers.run import TRACE_DTYPE
from metareg.study.indicators import JointFront, find_front
from metareg.study.records import Record
from metareg.study.storage.manifest import Manifest
from metareg.support.arrays import Floats

INDICATORS = ["hypervolume", "igd_plus"]
#: The indicators of a run that has no point, such as a failed one.
WORST_INDICATORS = {"hypervolume": 0.0, "igd_plus": np.inf}
#: A trace's gap is updated once each time that the evaluations grow by this factor.
CHECKPOINT_RATIO = 1.02


def build_joint_fronts(manifest: Manifest, records: Iterable[Record]) -> dict[str, JointFront]:
    """Join the runs' fronts on each problem, with its reference front if it has one."""
    point_sets = defaultdict(list)
    for run in records:
        point_sets[run.problem].append(get_front_values(run))
    for name, entry in manifest.get("reference_fronts", {}).items():
        if name in point_sets:
            point_sets[name].append(entry["values"])
    return {
        name: JointFront(manifest["problems"][name]["objectives"], sets)
        for name, sets in point_sets.items()
    }


def get_front_values(run: Record) -> Floats:
    """Return the points of a run's final front. A failed run has none."""
    return np.empty(0) if run.front is None else run.front.values


def collect_proved_fronts(manifest: Manifest, records: Iterable[Record]) -> dict[str, list[Floats]]:
    """Return the fronts that a run or the manifest claims to be complete, by problem."""
    claims = defaultdict[str, list[Floats]](list)
    for name, entry in manifest.get("reference_fronts", {}).items():
        claims[name] += [np.array(entry["values"])] * entry["proved"]
    for run in records:
        claims[run.problem] += [get_front_values(run)] * (run.stop_reason == "proved")
    return claims


def score_run(run: Record, joint_front: JointFront) -> Record:
    """Add a run's indicators, and its gap as the `objective` of the run and of its trace."""
    if run.front is None:
        return run
    gap = joint_front.compute_gap(run.front.values)
    return replace(
        run,
        objective=gap,
        hypervolume=joint_front.compute_hypervolume(run.front.values),
        igd_plus=joint_front.compute_igd_plus(run.front.values),
        trace=_add_gaps(run.trace, joint_front, gap),
    )


def _add_gaps(trace: NDArray[Any], joint_front: JointFront, final_gap: float) -> NDArray[Any]:
    points = np.ascontiguousarray(trace["objectives"])
    scored = np.empty(len(trace), [*TRACE_DTYPE.descr, ("objectives", float, points.shape[1:])])
    for name in ("evals", "seconds", "objectives"):
        scored[name] = trace[name]
    bins = np.floor(np.log(trace["evals"]) / np.log(CHECKPOINT_RATIO))
    gaps, archive, start = np.full(len(trace), np.inf), points[:0], 0
    pruned_count = 0
    for end in (np.flatnonzero(np.diff(bins)) + 1).tolist():
        archive, start = np.concatenate([archive, points[start:end]]), end
        if len(archive) > 2 * pruned_count + 100:  # Dominated points only add to the cost.
            pruned_count = len(archive := find_front(archive))
        gaps[end - 1] = joint_front.compute_gap(archive)
    # The trace's values may come from update formulas, but the final front's are recomputed.
    gaps[-1:] = final_gap
    scored["objective"] = np.maximum(np.minimum.accumulate(gaps), final_gap)
    return scored


def compute_indicator_curves(
    run: Record, joint_front: JointFront, time_grid: Floats, by: str
) -> Floats:
    """Return a run's hypervolume and IGD+ (columns) at each evaluation count or time (rows)."""
    if run.front is None:
        return np.full((len(time_grid), len(INDICATORS)), np.nan)
    ends, rows = np.unique(run.trace[by].searchsorted(time_grid, "right"), return_inverse=True)
    fronts = (
        run.front.values if end == len(run.trace) else find_front(run.trace["objectives"][:end])
        for end in ends
    )
    values = [(joint_front.compute_hypervolume(f), joint_front.compute_igd_plus(f)) for f in fronts]
    return np.array(values)[rows]
