"""A study's directory: the manifest in study.json, and one line for each run in runs.jsonl."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from metareg.study.records import BaseRecord, Key
from metareg.study.storage import formats
from metareg.study.storage.kinds import KINDS, get_kind
from metareg.study.storage.manifest import Manifest, merge_manifests
from metareg.support.errors import InvalidDataError, format_option
from metareg.support.files import FilePath, append_text, write_text

MANIFEST, RUNS = "study.json", "runs.jsonl"


def read_study_directory(directory: FilePath) -> tuple[Manifest, dict[Key, Any]]:
    """Read a directory's manifest, and its runs by key. Nothing is written."""
    path = Path(directory, MANIFEST)
    if not path.is_file():
        raise ValueError(f"{directory} holds no study: it has no {MANIFEST}.")
    latest_versions = {name: kind.version for name, kind in KINDS.items()}
    try:
        manifest = formats.decode_manifest(json.loads(path.read_bytes()), latest_versions)
    except ValueError as error:
        raise InvalidDataError(f"Cannot read {path}: {error}.") from None
    return manifest, {
        record.key: record for record in _read_records(Path(directory, RUNS), manifest)
    }


def _read_records(path: Path, manifest: Manifest) -> Iterator[BaseRecord]:
    if not path.exists():
        return
    with path.open("rb") as file:
        for line_number, line in enumerate(file, start=1):
            try:
                yield get_kind(manifest).decode_run(json.loads(line), manifest)
            except json.JSONDecodeError, UnicodeDecodeError:
                # Ignore an unfinished last line, which a killed process may leave.
                if line.endswith(b"\n") and line.strip():
                    raise _build_corrupt_line_error(path, line_number, "it is not JSON") from None
            except ValueError as error:
                raise _build_corrupt_line_error(path, line_number, str(error)) from None


def _build_corrupt_line_error(path: Path, line_number: int, reason: str) -> InvalidDataError:
    return InvalidDataError(
        f"Line {line_number} of {path} is corrupt: {reason}. "
        "Correct it, or delete it to repeat the run."
    )


class Store:
    """A study's manifest and records. If `directory` is None, they are only held in memory."""

    def __init__(self, manifest: Manifest, directory: Path | None = None) -> None:
        self.manifest, self.directory = manifest, directory
        self.kind = get_kind(manifest)
        self.records: dict[Key, Any] = {}

    def prepare_for_runs(self, manifest: Manifest, dropped: set[Key]) -> None:
        """Drop some runs, merge in a new manifest, and migrate the files to the current format."""
        merged_manifest = merge_manifests(self.manifest, manifest)
        self.records = {key: each for key, each in self.records.items() if key not in dropped}
        needs_migration = self.manifest.get("version", self.kind.version) < self.kind.version
        # Write the runs first, so that a kill never leaves stale runs under a new manifest.
        if self.directory is not None and (
            dropped or needs_migration or _has_partial_last_line(self.directory / RUNS)
        ):
            self.replace_records(self.records)
        self._write_manifest(merged_manifest)

    def replace_records(self, records: dict[Key, Any]) -> None:
        """Replace all the records atomically."""
        if self.directory is not None:
            lines = map(self.kind.encode_run, records.values())
            write_text(self.directory / RUNS, "".join(lines))
        self.records = records

    def add(self, record: BaseRecord) -> None:
        """Add a run, and append it to runs.jsonl if there is a directory."""
        if self.directory is not None:
            append_text(self.directory / RUNS, self.kind.encode_run(record))
        self.records[record.key] = record

    def add_environments(self, environments: list[dict[str, str]]) -> None:
        """Add the workers' environments to the manifest."""
        if any(each not in self.manifest["environments"] for each in environments):
            self._write_manifest(
                merge_manifests(self.manifest, self.manifest | {"environments": environments})
            )

    def _write_manifest(self, manifest: Manifest) -> None:
        if self.directory is not None:
            text = formats.encode_manifest(manifest, self.kind.format, self.kind.version)
            write_text(self.directory / MANIFEST, text)
        self.manifest = manifest


@contextmanager
def open_store(directory: FilePath | None, manifest: Manifest) -> Iterator[Store]:
    """Lock a directory and yield its store. A new store starts from `manifest`."""
    if directory is None:
        yield Store(manifest)
        return
    path = Path(directory)
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(
            f"Another study is running in {format_option('out', str(directory))}. "
            "Each study needs its own directory."
        ) from None
    with lock:
        store = Store(manifest, path)
        if (path / MANIFEST).exists():
            store.manifest, store.records = read_study_directory(path)
            if (stored_kind := get_kind(store.manifest)) is not store.kind:
                raise ValueError(
                    f"{format_option('out', str(path))} holds a study of "
                    f"{stored_kind.terms.optimizer}s, not of {store.kind.terms.optimizer}s. "
                    "Use another directory."
                )
        elif foreign_files := [n for n in (RUNS, "runs.csv", "report.html") if (path / n).exists()]:
            raise ValueError(
                f"{format_option('out', str(path))} holds a {foreign_files[0]}, but no {MANIFEST}. "
                "Use another directory."
            )
        yield store


def _has_partial_last_line(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() != b"\n"
