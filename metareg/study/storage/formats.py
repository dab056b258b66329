"""The JSON of a stored study: writing it, checking what is read, and migrating format 1.

A key that is added to a format needs a default, and readers ignore unknown keys. Format 3 only
adds keys for several objectives, but a reader that ignored those would report wrong results.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sized
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from metareg.optimizers.archive import get_trace_dtype
from metareg.optimizers.logbook import RESERVED_NAMES, LogColumns
from metareg.optimizers.run import TRACE_DTYPE, UNLIMITED_EVALS
from metareg.study.records import FAILED, Probe, Record, RunFront, get_trace_points
from metareg.study.storage.manifest import Manifest, check_objective_counts, get_bit_count

FORMAT, VERSION = "metareg-study", 3

Count = Annotated[int, Field(ge=0, le=UNLIMITED_EVALS)]
Budget = Annotated[int, Field(ge=1)]


class StoredSchema(BaseModel):
    """The base of the strict schemas of stored JSON."""

    model_config = ConfigDict(strict=True, defer_build=True)


class _StoredBudget(StoredSchema):
    evals: Budget | None
    seconds: float | None


class _StoredProblem(StoredSchema):
    kind: str = Field(alias="class")
    shape: list[Count] = Field(min_length=2, max_length=2)
    data: str
    settings: dict[str, Any]
    truth: str
    features: dict[str, Any] = {}
    n_var: Count = 0
    gap_scale: Annotated[float, Field(gt=0)] | None = None
    objectives: list[str] = Field([], min_length=2)


class _StoredOptimizer(StoredSchema):
    algorithm: str = ""
    structured: bool
    settings: dict[str, Any]


class _StoredSplit(StoredSchema):
    shards: Budget
    problems: list[str]
    optimizers: list[str]
    seeds: list[Annotated[int, Field(ge=0)]]


class _StoredReferenceFront(StoredSchema):
    values: list[list[FiniteFloat]] = Field(min_length=1)
    proved: bool


class _StoredManifest(StoredSchema):
    budget: _StoredBudget
    problems: dict[str, _StoredProblem]
    optimizers: dict[str, _StoredOptimizer]
    best_known: dict[str, float]
    lower_bounds: dict[str, FiniteFloat] = {}
    environments: list[dict[str, str]]
    splits: list[_StoredSplit] = []
    reference_fronts: dict[str, _StoredReferenceFront] = {}


class _StoredTrace(StoredSchema):
    evals: list[Count]
    seconds: list[float]
    objective: list[float] = []
    objectives: list[list[FiniteFloat]] = []

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not len(self.evals) == len(self.seconds) == len(self.objectives or self.objective):
            raise ValueError("its lists differ in length")
        return self

    def to_array(self, objective_count: int) -> NDArray[Any]:
        name = "objective" if objective_count == 1 else "objectives"
        if len(values := getattr(self, name)) != len(self.evals):
            raise ValueError(f"trace.{name}: this key is missing")
        _check_row_lengths("trace.objectives", self.objectives, objective_count)
        dtype = TRACE_DTYPE if objective_count == 1 else get_trace_dtype(objective_count)
        return np.array(list(zip(self.evals, self.seconds, values, strict=True)), dtype)


class _StoredFront(StoredSchema):
    values: list[list[FiniteFloat]]
    masks: list[Annotated[str, Field(pattern="^([0-9a-f]{2})*$")]]

    def to_front(self, objective_count: int, bit_count: int) -> RunFront:
        if len(self.values) != len(self.masks):
            raise ValueError("front: its lists differ in length")
        rows, byte_count = list(map(bytes.fromhex, self.masks)), -(-bit_count // 8)
        _check_row_lengths("front.values", self.values, objective_count)
        _check_row_lengths("front.masks", rows, byte_count)
        packed = np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), byte_count)
        masks = np.unpackbits(packed, axis=1, count=bit_count).view(bool)
        return RunFront(np.reshape(self.values, (-1, objective_count)), masks)


def _check_row_lengths(key: str, rows: Iterable[Sized], length: int) -> None:
    if any(len(row) != length for row in rows):
        raise ValueError(f"{key}: each entry should have length {length}")


class _StoredProbe(StoredSchema):
    evals: Budget
    n_evals: Count
    trace: _StoredTrace


class _StoredInfinity(StoredSchema):
    number: Literal["inf", "-inf"]


class _StoredLogs(StoredSchema):
    evals: list[Count]
    seconds: list[float]
    values: dict[str, list[bool | int | float | str | _StoredInfinity | None]]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if {len(self.seconds), *map(len, self.values.values())} != {len(self.evals)}:
            raise ValueError("its lists differ in length")
        for name in self.values.keys() & RESERVED_NAMES:
            raise ValueError(f"no value may be named {name!r}")
        return self

    def to_columns(self) -> LogColumns:
        decoded = {
            name: [float(v.number) if isinstance(v, _StoredInfinity) else v for v in column]
            for name, column in self.values.items()
        }
        return {"evals": [*self.evals], "seconds": [*self.seconds], **decoded}


class _StoredRunV1(StoredSchema):
    problem: str
    optimizer: str
    seed: Annotated[int, Field(ge=0)]
    objective: float | None
    n_evals: Count
    seconds: float | None
    stop_reason: Literal["evals", "seconds", "converged", "proved", "failed"]
    error: str
    masking: float | None
    swamping: float | None
    coefficient_error: float | None
    bits: list[Count]
    trace: _StoredTrace


class _StoredRun(_StoredRunV1):
    structured: bool
    refused: bool
    good_set_aside: float | None
    probe: _StoredProbe | None = None
    logs: _StoredLogs | None = None
    lower_bound: FiniteFloat | None = None
    front: _StoredFront | None = None


_SCALAR_FIELDS = [
    name
    for name in _StoredRun.model_fields
    if name not in ("bits", "trace", "probe", "logs", "front")
]


def encode_manifest(manifest: Manifest, format_name: str, version: int) -> str:
    """Serialise a manifest as the text of study.json."""
    header = {"format": format_name, "version": version}
    return json.dumps(header | manifest | header, indent=1) + "\n"


def decode_manifest(content: Any, latest_versions: Mapping[str, int]) -> Manifest:
    """Validate the parsed study.json of any format. Its `version` stays as stored."""
    if not isinstance(content, dict) or str(content.get("format")) not in latest_versions:
        raise ValueError(f"format: should be {FORMAT!r}, so the file is not a metareg study")
    latest = latest_versions[content["format"]]
    if (version := content.get("version")) not in range(1, latest + 1):
        raise ValueError(f"version: this metareg reads up to {latest}, not version {version!r}")
    validate_json(_StoredManifest, content)
    check_objective_counts(content["problems"])
    for name, front in content.get("reference_fronts", {}).items():
        objectives = content["problems"].get(name, {}).get("objectives", ())
        _check_row_lengths(f"reference_fronts.{name}.values", front["values"], len(objectives))
    for entry in (*content["problems"].values(), *content["optimizers"].values()):
        entry.pop("code", None)  # Format 1's hash of bytecode
    return content


def encode_run(record: Record) -> str:
    """Serialise a record as a line of runs.jsonl."""
    entry = {name: getattr(record, name) for name in _SCALAR_FIELDS}
    entry |= {k: None for k, v in entry.items() if isinstance(v, float) and not math.isfinite(v)}
    if entry["lower_bound"] is None:
        del entry["lower_bound"]
    if record.front is None:
        entry["bits"] = record.bits.tolist()
    else:
        entry |= {"objective": None, "bits": [], "front": _encode_front(record.front)}
    entry["trace"] = _encode_trace(record.trace)
    if record.probe is not None:
        entry["probe"] = record.probe._asdict() | {"trace": _encode_trace(record.probe.trace)}
    if record.logged:
        entry["logs"] = _encode_logs(record.logged)
    return json.dumps(entry, separators=(",", ":")) + "\n"


def decode_run(entry: Any, manifest: Manifest) -> Record:
    """Validate a parsed line of runs.jsonl, and build its record."""
    # A migration rewrites the runs before the manifest, and may have been interrupted between them.
    is_format_1 = manifest["version"] == 1 and not (isinstance(entry, dict) and "refused" in entry)
    run = validate_json(_StoredRunV1 if is_format_1 else _StoredRun, entry)
    for part in ("problem", "optimizer"):
        if entry[part] not in manifest[f"{part}s"]:
            raise ValueError(f"{part}: the study has none named {entry[part]!r}")
    if not isinstance(run, _StoredRun):
        run = validate_json(_StoredRun, entry | _migrate_run(run, manifest))
    values = {name: value for name in _SCALAR_FIELDS if (value := getattr(run, name)) is not None}
    problem = manifest["problems"][run.problem]
    count = 1 if run.stop_reason == FAILED else len(problem.get("objectives", ["objective"]))
    if count > 1:
        if run.front is None:
            raise ValueError("front: this key is missing")
        values["front"] = run.front.to_front(count, get_bit_count(problem))
    elif run.stop_reason != FAILED:
        values.setdefault("objective", math.inf)
    if (probe := run.probe) is not None:
        values["probe"] = Probe(probe.evals, probe.n_evals, probe.trace.to_array(count))
    if run.logs is not None:
        values["logged"] = run.logs.to_columns()
    return Record(**values, bits=np.array(run.bits, dtype=np.intp), trace=run.trace.to_array(count))


def _migrate_run(run: _StoredRunV1, manifest: Manifest) -> dict[str, Any]:
    """Return the keys of a format 1 run that format 2 adds or redefines."""
    fixed_h = "max_outliers" not in manifest["problems"][run.problem]["settings"]
    return {
        "structured": manifest["optimizers"][run.optimizer]["structured"],
        "refused": run.error.startswith("ValueError:"),  # Format 1 has no `n_evals` for a failure.
        "good_set_aside": run.swamping,
        "swamping": None if fixed_h else run.swamping,
    }


def _encode_trace(trace: NDArray[Any]) -> dict[str, list[Any]]:
    name = "objective" if get_trace_points(trace).shape[1] == 1 else "objectives"
    return {
        "evals": trace["evals"].tolist(),
        "seconds": trace["seconds"].round(8).tolist(),
        name: trace[name].tolist(),
    }


def _encode_front(front: RunFront) -> dict[str, list[Any]]:
    assert front.masks is not None  # A truncated run is never stored.
    masks = [row.tobytes().hex() for row in np.packbits(front.masks, axis=1)]
    return {"values": front.values.tolist(), "masks": masks}


def _encode_logs(logged: LogColumns) -> dict[str, Any]:
    values = {  # JSON has no infinity.
        name: [{"number": str(v)} if v in (math.inf, -math.inf) else v for v in column]
        for name, column in logged.items()
    }
    return {"evals": values.pop("evals"), "seconds": values.pop("seconds"), "values": values}


def validate_json[Model: BaseModel](model: type[Model], content: Any) -> Model:
    """Validate parsed JSON. The error names the first invalid key."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        messages = {"missing": "this key is missing", "model_type": "should be a JSON object"}
        message = messages.get(first["type"], first["msg"]).removeprefix("Value error, ")
        key = ".".join(map(str, first["loc"]))
        raise ValueError(f"{key}: {message}" if key else message) from None
