"""The stored runs of a study of methods: their JSON, and checking them by replay."""

import json
import math
from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from metareg.study.protocols import StudyPlan
from metareg.study.records import MethodRecord
from metareg.study.storage import formats, replay
from metareg.study.storage.manifest import Manifest

#: Iterative solvers amplify rounding, which differs between machines.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-12


class _StoredMethodRun(formats.StoredSchema):
    dataset: str
    method: str
    replication: Annotated[int, Field(ge=0)]
    seconds: float | None
    error: str
    measures: dict[str, list[float | None]]
    deviations: list[float] | None


def encode_run(record: MethodRecord) -> str:
    """Serialise a record as a line of runs.jsonl."""
    entry = dict(zip(("dataset", "method", "replication"), record.key, strict=True)) | {
        "seconds": None if record.failed else record.seconds,
        "error": record.error,
        "measures": {
            name: [None if math.isnan(value) else value for value in values]
            for name, values in record.measures.items()
        },
        "deviations": None if record.deviations is None else record.deviations.tolist(),
    }
    return json.dumps(entry, separators=(",", ":")) + "\n"


def decode_run(entry: Any, manifest: Manifest) -> MethodRecord:
    """Validate a parsed line of runs.jsonl, and build its record."""
    run = formats.validate_json(_StoredMethodRun, entry)
    for key, part in ("dataset", "problems"), ("method", "optimizers"):
        if entry[key] not in manifest[part]:
            raise ValueError(f"{key}: the study has none named {entry[key]!r}")
    return MethodRecord(
        run.dataset,
        run.method,
        run.replication,
        {name: np.array(values, dtype=float).tolist() for name, values in run.measures.items()},
        None if run.deviations is None else np.array(run.deviations),
        seconds=math.nan if run.seconds is None else run.seconds,
        error=run.error,
    )


def select_replay_runs(plan: StudyPlan[Any], records: Iterable[MethodRecord]) -> list[MethodRecord]:
    """Select a method's runs to replay: the last on each data set, within the time limit."""
    ordered = sorted(records, key=lambda record: record.seed)
    last_runs = {each.problem: each for each in ordered if each.problem in plan.problems}
    total_seconds = sum(map(_estimate_seconds, ordered))
    return replay.limit_replay_time(last_runs.values(), _estimate_seconds, total_seconds)


def have_same_measures(one: MethodRecord, other: MethodRecord) -> bool:
    """Return whether two records of a run have the same measures, rounding aside."""
    return one.measures.keys() == other.measures.keys() and all(
        np.allclose(values, other.measures[name], RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, True)
        for name, values in one.measures.items()
    )


def describe_mismatch(
    plan: StudyPlan[Any], stored: MethodRecord, first: MethodRecord, second: MethodRecord
) -> str:
    """Describe why the replays `first` and `second` differ from a stored run."""
    if have_same_measures(first, second):
        return "gave different measures"
    return "twice gave two results, so the method is not deterministic. It needs a fixed seed"


def _estimate_seconds(record: MethodRecord) -> float:
    return record.seconds * len(record.measures["prediction_error"])
