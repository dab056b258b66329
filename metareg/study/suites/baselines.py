"""A suite's stored runs: a study's manifest and runs without their times, in one xz file."""

import json
import lzma
import math
from collections.abc import Container, Iterable
from pathlib import Path

from metareg.study.records import Record
from metareg.study.storage import formats
from metareg.study.storage.manifest import Manifest
from metareg.support.files import write_bytes

BASELINES_FILE = "baselines.jsonl.xz"
#: The significant digits of a stored point. Their rounding is below `indicators.TIE_TOLERANCE`.
POINT_DIGITS = 10


def write_baselines(directory: Path, manifest: Manifest, records: Iterable[Record]) -> None:
    """Write the manifest as the first line, and then each run without its times, probe and logs."""
    entries = [json.loads(formats.encode_manifest(manifest, formats.FORMAT, formats.VERSION))]
    for record in records:
        entry = json.loads(formats.encode_run(record)) | {"seconds": None}
        del entry["trace"]["seconds"]
        if record.front is not None:
            entry["trace"]["objectives"] = _round_points(entry["trace"]["objectives"])
            entry["front"]["values"] = _round_points(entry["front"]["values"])
        entries.append({k: v for k, v in entry.items() if k not in ("probe", "logs")})
    text = "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries)
    write_bytes(directory / BASELINES_FILE, lzma.compress(text.encode()))


def _round_points(points: list[list[float]]) -> list[list[float]]:
    return [[float(f"{value:.{POINT_DIGITS}g}") for value in point] for point in points]


def read_baselines(directory: Path, problems: Container[str]) -> tuple[Manifest, list[Record]]:
    """Read the manifest, and the runs on `problems`. All their times are NaN."""
    with lzma.open(directory / BASELINES_FILE) as file:
        manifest = formats.decode_manifest(
            json.loads(next(file)), {formats.FORMAT: formats.VERSION}
        )
        records = []
        for entry in map(json.loads, file):
            if entry["problem"] in problems:
                entry["trace"]["seconds"] = [math.nan] * len(entry["trace"]["evals"])
                records.append(formats.decode_run(entry, manifest))
    return manifest, records
