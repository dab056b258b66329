"""Atomic file writing, and CSV that is safe to open in a spreadsheet."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

FilePath = str | PathLike[str]
CSV_BATCH_ROWS = 2**15  # The number of rows formatted in one batch
_needs_quotes = re.compile(r'[",\r\n]').search


def write_text(path: FilePath, text: str) -> Path:
    """Write UTF-8 text atomically, as `write_bytes` does."""
    return write_bytes(path, text.encode("utf-8"))


def write_bytes(path: FilePath, data: bytes) -> Path:
    """Replace a file atomically, so that a failure leaves no partly written file."""
    return _write_chunks(path, [data])


def _write_chunks(path: FilePath, chunks: Iterable[bytes]) -> Path:
    target = Path(path)
    with _add_path_to_errors(target):
        if target.exists() and not target.is_file():  # A device or a pipe cannot be replaced.
            with target.open("wb") as file:
                file.writelines(chunks)
            return target
        resolved_path = target.resolve()
        temporary_path = resolved_path.with_name(
            f".{resolved_path.name[:100]}.{secrets.token_hex(4)}.tmp"
        )
        is_overwrite = resolved_path.exists()
        opener = partial(os.open, mode=0o600 if is_overwrite else 0o666)
        try:
            with open(temporary_path, "xb", opener=opener) as file:
                if is_overwrite:
                    _copy_permissions(resolved_path, temporary_path)
                file.writelines(chunks)
            os.replace(temporary_path, resolved_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    return target


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the group, mode, ACL and owner. On failure, `destination` stays private."""
    status = source.stat()
    with suppress(OSError):
        if status.st_gid != destination.stat().st_gid:  # Otherwise the mode admits another group.
            os.chown(destination, -1, status.st_gid)
        shutil.copystat(source, destination)
        os.utime(destination)
        if status.st_uid != destination.stat().st_uid:
            os.chown(destination, status.st_uid, -1)


def append_text(path: FilePath, text: str) -> None:
    """Add UTF-8 text to the end of a file."""
    with _add_path_to_errors(path), open(path, "ab") as file:
        file.write(text.encode("utf-8"))


@contextmanager
def _add_path_to_errors(path: FilePath) -> Iterator[None]:
    """Add `path` to the message of an OSError, which lacks it when the disk is full."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}") from None


def write_csv(path: FilePath, table: pd.DataFrame) -> Path:
    """Write a table without its index, escaping text that a spreadsheet would run as a formula."""
    header = pd.DataFrame([table.columns])
    batches = (
        table.iloc[start : start + CSV_BATCH_ROWS] for start in range(0, len(table), CSV_BATCH_ROWS)
    )
    return _write_chunks(path, map(_format_csv_lines, chain([header], batches)))


def _format_csv_lines(table: pd.DataFrame) -> bytes:
    """Format rows as `DataFrame.to_csv` does, five times faster. Arrow would quote all text."""
    columns = (_format_csv_column(column).fill_null("") for _, column in table.items())
    lines = pc.binary_join_element_wise(*columns, ",")
    return "".join(f"{line}\n" for line in lines.to_pylist()).encode()


def _format_csv_column(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iu":
        return pa.array(column).cast(pa.string())
    if column.dtype.kind == "f":
        cells = pa.array(column).cast(pa.string())
        is_integer = pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-"))
        return pc.binary_join_element_wise(cells, pc.if_else(is_integer, ".0", ""), "")
    codes, values = pd.factorize(column)
    return pa.array(map(_escape_csv_cell, values.tolist()), pa.string()).take(
        pa.array(codes, mask=codes < 0)
    )


def _escape_csv_cell(cell: object) -> str:
    text = str(cell)
    if isinstance(cell, str) and text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text
