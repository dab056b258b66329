"""Parsing of numbers with decimal commas, thousands separators and currency signs."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metareg.support.arrays import Floats, Ints
from metareg.support.errors import InvalidDataError, format_option
from metareg.tables.files.arrow_batches import Column, map_columns, match_pattern, may_contain

NUMERAL = r"^[^\pL/:]*\d[^\pL/:]*([eE][-+]?\d+)?$"  # A number in any format
FLOAT_LITERAL = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
OTHER_MARK = {".": ",", ",": "."}
PROBE_ROW_COUNT = 20  # These rows determine the decimal mark, unless all are ambiguous.
_GROUP_SEPARATORS = " '’\u00a0\u202f\u2009"
_UNITS = "$€£¥%"


def _build_number_pattern(decimal: str) -> str:
    """Build the pattern of a formatted number whose decimal mark is `decimal`."""
    mark, group = re.escape(decimal), f"[{_GROUP_SEPARATORS}{OTHER_MARK[decimal]}]"
    minus, sign, unit = "[-\u2212]", "[-+\u2212]", f"[{_UNITS}]"
    digits = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    return (
        rf"^({sign}|{minus}{unit} *|{unit} *{sign}?)?({digits}({mark}\d*)?|{mark}\d+)"
        rf"([eE]{sign}?\d+)?([{_GROUP_SEPARATORS}]*{unit})?$"
    )


def parse_floats(cells: pa.Array) -> Floats:
    """Parse numbers such as -1.5e3. Any other cell gives NaN."""
    try:
        cells[:PROBE_ROW_COUNT].cast(pa.float64())  # Fail early: a full failing cast is slow.
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        values = pc.if_else(match_pattern(cells, FLOAT_LITERAL), cells, None).cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)


def replace_commas_with_points(cells: pa.Array) -> pa.Array:
    """Replace each comma by a point. Doing so in the bytes is five times as fast as by cell."""
    *layout, data = cells.buffers()
    text = np.frombuffer(data, np.uint8)
    if not (commas := text == ord(",")).any():
        return cells
    data = pa.py_buffer(text + commas * np.uint8(ord(".") - ord(",")))
    return pa.Array.from_buffers(cells.type, len(cells), [*layout, data], offset=cells.offset)


def detect_decimal_marks(
    columns: list[Column], names: list[str], points_by_default: bool
) -> list[str]:
    """Find each column's decimal mark.

    The mark in 1,234 or 1.234 may also be a thousands separator. The rest of the column decides,
    then the other columns, then the default for the type of file.
    """
    with_commas = (column for column in columns if may_contain(column, ","))
    if points_by_default and not any(match_pattern(each, NUMERAL).any() for each in with_commas):
        return ["."] * len(columns)
    scores = _score_decimal_commas([column.slice(0, PROBE_ROW_COUNT) for column in columns])
    undecided = [j for j in np.flatnonzero(scores == 0) if may_contain(columns[j], ".,")]
    for j in undecided:
        scores[j] = _score_decimal_commas([pa.chunked_array([columns[j].unique()])])[0]
    if not points_by_default and not scores.min() < 0 < scores.max():
        scores[scores == 0] = scores.sum()
    assume_points = points_by_default and scores.max() <= 0
    patterns = [*map(_build_number_pattern, ".,"), "," if assume_points else "[.,]"]
    problem = f"is ambiguous. Set the decimal mark with {format_option('decimal')}"
    for j in undecided:
        if scores[j] == 0 and not (assume_points and scores.min() < 0):
            ambiguous = np.all([match_pattern(columns[j], pattern) for pattern in patterns], axis=0)
            _reject_cells(columns[j], names[j], ambiguous, problem)
    return np.where(scores > 0, ",", ".").tolist()


def _score_decimal_commas(columns: list[Column]) -> Ints:
    """Count in each column the numbers that need a decimal comma, minus those needing a point."""
    cells = pa.concat_arrays([chunk for column in columns for chunk in column.chunks])
    point, comma = (match_pattern(cells, _build_number_pattern(mark)) for mark in ".,")
    return (comma.astype(int) - point).reshape(len(columns), -1).sum(axis=1)


def normalise_numbers(cells: Column, name: str, mark: str) -> Column:
    """Rewrite a column's formatted numbers, such as $1,234.50, as float literals."""
    is_number = match_pattern(cells, _build_number_pattern(mark))
    if mark == "," and may_contain(cells, "."):  # Such a cell would later parse as a number.
        invalid = match_pattern(cells, _build_number_pattern(".")) & ~is_number
        _reject_cells(cells, name, invalid, "has a decimal point among decimal commas")
    if may_contain(cells, "%") and (is_number & ~(percent := match_pattern(cells, "%$"))).any():
        is_number &= ~percent  # In a column that also has 0.12, 12% must not become 12.
    if not is_number.any():
        return cells
    digits = cells
    for character in f"{_GROUP_SEPARATORS}{_UNITS}{OTHER_MARK[mark]}\u2212":
        if may_contain(cells, character):
            digits = pc.replace_substring(digits, character, "-" if character == "\u2212" else "")
    return pc.if_else(is_number, map_columns(replace_commas_with_points, [digits])[0], cells)


def _reject_cells(cells: Column, name: str, invalid: np.ndarray, problem: str) -> None:
    for row in np.flatnonzero(invalid)[:1].tolist():
        raise InvalidDataError(f"Row {row + 1}, column {name!r}: {cells[row].as_py()!r} {problem}.")
