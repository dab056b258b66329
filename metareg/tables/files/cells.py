"""Splitting a text file or a workbook into a grid of text cells."""

import gzip
import io
import re
import statistics
import sys
import warnings
import zipfile
import zlib
from itertools import groupby, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa
from pyarrow import csv
lazy from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from metareg.support.arrays import MAX_ROWS, Ints, check_size
from metareg.support.checks import build_unknown_name_error
from metareg.support.errors import InvalidDataError, format_option
from metareg.support.files import FilePath
from metareg.tables.files.arrow_batches import Column

MAX_BYTES = 2_000_000_000
MAX_FILE_COLUMNS = 200_000
BLOCK_BYTES = 2**22  # The parser's block size, multiplied for tables of 500 columns or more
HEAD_ROW_COUNT = 60  # The number of leading rows searched for the delimiter and the header
DELIMITERS = "\t;|,"  # On a tie the earlier wins, as it is less likely to occur inside a cell.
GZIP_MAGIC, ZIP_MAGIC = b"\x1f\x8b", b"PK\x03\x04"
WORKBOOK_MAGIC = ZIP_MAGIC, b"\xd0\xcf\x11\xe0"


class Grid(NamedTuple):
    """All cells of a file, with nulls past the end of a short row."""

    columns: list[Column]
    order: Ints  # The indices into `columns` of the rows, in file order
    delimiter: str = ""  # A workbook has none.
    is_quoted: bool = False  # Whether data rows start with a quotation mark


def read_source_bytes(source: FilePath) -> bytes:
    """Read the bytes of a file, or of standard input for "-", and unpack any gzip or zip."""
    if source == "-":
        data = _read_limited(sys.stdin.buffer)
    else:
        _check_limit(size := Path(source).stat().st_size, MAX_BYTES, "bytes")
        with open(source, "rb") as file:
            data = _read_limited(file, size)
    try:
        if data.startswith(GZIP_MAGIC):
            return _read_limited(gzip.open(io.BytesIO(data)))
        return _extract_zip(data) if data.startswith(ZIP_MAGIC) else data
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InvalidDataError(f"The workbook, zip or gzip file is corrupt: {error}.") from None


def _extract_zip(data: bytes) -> bytes:
    """Return the only file in a zip archive. A workbook, which is also a zip, is unchanged."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", name)]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        return data
    if len(names) != 1:
        raise InvalidDataError(f"The zip has {len(names)} files: {names[:10]}. Extract the table.")
    return _read_limited(archive.open(names[0]))


def _read_limited(stream: IO[bytes] | gzip.GzipFile, known_size: int = 0) -> bytes:
    buffer = io.BytesIO(stream.read(known_size))  # One read avoids copying a regular file.
    buffer.seek(0, io.SEEK_END)
    while block := stream.read(2**20):
        buffer.write(block)
        _check_limit(buffer.tell(), MAX_BYTES, "bytes")
    return buffer.getvalue()


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InvalidDataError(f"The file has at least {count:,} {unit}; the limit is {limit:,}.")


def check_shape(row_count: int, column_count: int) -> None:
    """Reject a table that exceeds a size limit, before it is loaded."""
    _check_limit(row_count, MAX_ROWS, "rows")
    _check_limit(column_count, MAX_FILE_COLUMNS, "columns")
    check_size(row_count * column_count)


def read_workbook_grid(data: bytes, name: str | None, skip_count: int) -> Grid:
    """Read the cells below the first `skip_count` rows of a sheet."""
    has_merged_ranges = b"opendocument" not in data[:100]  # calamine cannot list them in ODS.
    try:
        sheet = _load_sheet(data, name, has_merged_ranges)
    except CalamineError as error:
        raise InvalidDataError(f"The file is not a workbook that can be read: {error}.") from None
    check_shape(sheet.end[0] + 1, sheet.end[1] + 1)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merged_ranges else ():
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    columns = [pa.chunked_array([list(map(_as_text, cells))]) for cells in zip(*rows, strict=True)]
    return Grid(columns, np.arange(skip_count, len(rows)))


def _load_sheet(data: bytes, name: str | None, load_merged_cells: bool) -> Any:
    """Load the sheet `name`, or else the only visible sheet that contains a table."""
    book, option = CalamineWorkbook.from_filelike(io.BytesIO(data)), format_option("sheet")
    if name is not None and name not in book.sheet_names:
        raise build_unknown_name_error("sheet", name, book.sheet_names)
    hidden = [s.name for s in book.sheets_metadata if s.visible != SheetVisibleEnum.Visible]
    names = [name] if name else [each for each in book.sheet_names if each not in hidden]
    sheets = [book.get_sheet_by_name(each, load_merged_cells=load_merged_cells) for each in names]
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 2]
    note = f" Hidden sheets are read only with {option}: {hidden}." if hidden and not name else ""
    if not tables:
        raise InvalidDataError(f"No sheet of the workbook contains a table.{note}")
    if len(tables) > 1:
        listed = ", ".join(repr(sheet.name) for sheet in tables)
        raise InvalidDataError(f"Several sheets have tables: {listed}. Choose one with {option}.")
    if note:
        warnings.warn(f"Sheet {tables[0].name!r} is read.{note}", stacklevel=1)
    return tables[0]


def _as_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = str(cell).removesuffix(".0")
    # A trailing zero stops the point in 1.234 from being parsed as a thousands separator.
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text


def transcode_to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """Return text as UTF-8, and its original encoding if that is another."""
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "utf_32", "cp1252"]
    # An empty sample disables the scoring as prose, so the first encoding that is valid wins.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=encodings, preemptive_behaviour=False
    ).best()
    if match is None:
        expected = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InvalidDataError(f"The file is not {expected} text. Set {format_option('encoding')}.")
    return (data, None) if match.encoding == "utf_8" else (match.output(), match.encoding)


def read_text_grid(text: bytes, delimiter: str | None, skip_count: int) -> Grid:
    """Read the cells below the first `skip_count` lines of delimited UTF-8 text."""
    if skip_count:
        text = re.sub(rb"\A([^\r\n]*+(\r\n?|\n)){,%d}" % skip_count, b"", text, count=1)
    stream = io.TextIOWrapper(io.BytesIO(text), "utf-8-sig")
    if not (lines := list(islice(filter(str.strip, stream), HEAD_ROW_COUNT))):
        raise InvalidDataError(f"The file is empty{' from header_row on' if skip_count else ''}.")
    head = "".join(lines).encode()
    delimiter = delimiter or _detect_delimiter(head)
    widths = _count_cells(head, delimiter)
    blocks = np.array_split(np.frombuffer(text, np.uint8), 256)  # Faster than `text.count`
    check_shape(sum(int(np.count_nonzero(b == ord("\n"))) for b in blocks) - 1, max(widths))
    typical_width = statistics.median_high(widths[-HEAD_ROW_COUNT // 3 :])
    columns, order = _split_columns(_strip_padding(text, delimiter), delimiter, typical_width)
    return Grid(columns, order, delimiter, is_quoted=lines[-1].startswith('"'))


def _detect_delimiter(head: bytes) -> str:
    """Return the delimiter that splits the most rows into the same number of cells."""
    for candidates in (DELIMITERS, " "):
        widths = {each: _count_cells(head, each) for each in candidates if each.encode() in head}
        if valid := [each for each in widths if statistics.median_high(widths[each]) > 1]:
            return max(valid, key=lambda each: np.bincount(widths[each]).max())
    if re.fullmatch(rb"[-+\d.eE]+", head.split()[-1]):  # One column of numbers, such as a series
        return "\t"
    option = format_option("delimiter")
    raise InvalidDataError(f"No comma, semicolon, tab, bar or space splits the rows. Set {option}.")


def _count_cells(head: bytes, delimiter: str) -> list[int]:
    """Count the cells in each row of `head`."""
    table, other_rows = _parse_rows_of_width(1, _strip_padding(head, delimiter), delimiter)
    widths = {index: width for width, index, _ in other_rows}
    return [widths.get(index, 1) for index in range(len(table) + len(widths))]


def _strip_padding(text: bytes, delimiter: str) -> bytes:
    """Remove the spaces that align columns or precede a quoted cell. Arrow treats them as data."""
    if delimiter == " ":
        rows = (row for line in io.BytesIO(text) for row in line.splitlines())
        (collapsed := io.BytesIO()).writelines(b" ".join(row.split()) + b"\n" for row in rows)
        return collapsed.getvalue()
    if text.find(b' "', 0, text.rfind(b'"') + 1) < 0:
        return text
    quoted_cell = rb'(?<![^%b\r\n]) *+("(?:[^"]++|"")*+")' % re.escape(delimiter.encode())
    return re.sub(quoted_cell, rb"\1", text)


def _split_columns(text: bytes, delimiter: str, typical_width: int) -> tuple[list[Column], Ints]:
    """Parse text into columns, and the order of their rows.

    Arrow parses rows of one width, so rows of any other width, such as a title, are appended.
    """
    table, other_rows = _parse_rows_of_width(typical_width, text, delimiter)
    tables, other_rows = [table], sorted(other_rows)
    for width, rows in groupby(other_rows, key=lambda row: row[0]):
        check_shape(len(table) + len(other_rows) - 1, width)
        lines = "\n".join(line for _, _, line in rows)
        tables.append(_parse_rows_of_width(width, lines.encode(), delimiter)[0])
    other_indices = np.array([index for _, index, _ in other_rows], dtype=np.intp)
    typical_indices = np.delete(np.arange(len(table) + len(other_indices)), other_indices)
    order = np.argsort(np.append(typical_indices, other_indices), kind="stable")
    return pa.concat_tables(tables, promote_options="default").columns, order


def _parse_rows_of_width(
    width: int, text: bytes, delimiter: str, block_size: int = 0
) -> tuple[pa.Table, list[tuple[int, int, str]]]:
    """Parse the rows of one width. Also return the width, index and text of each other row."""
    names, other_rows = list(map(str, range(width))), []

    def record_row(row: Any) -> str:
        other_rows.append((row.actual_columns, row.number - 1, row.text))
        return "skip"

    size = block_size or BLOCK_BYTES * (1 + width // 500)
    read_options = csv.ReadOptions(use_threads=False, block_size=size, column_names=names)
    parse_options = csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
    )
    parse_options.invalid_row_handler = record_row
    types = csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string()))
    try:
        return csv.read_csv(pa.BufferReader(text), read_options, parse_options, types), other_rows
    except pa.ArrowInvalid:  # A row is longer than a block, as after an unclosed quotation mark.
        if block_size:
            raise
        return _parse_rows_of_width(width, text + b"\n", delimiter, len(text) + 2)
