"""Detection of the header and data rows of a grid, excluding titles, units and summary rows."""

import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metareg.support.arrays import Ints, Mask
from metareg.support.errors import InvalidDataError, format_option
from metareg.tables.files import arrow_batches
from metareg.tables.files.arrow_batches import Column, as_mask, match_pattern, take_rows
from metareg.tables.files.cells import HEAD_ROW_COUNT, Grid
from metareg.tables.files.names import build_column_names, normalise_name
from metareg.tables.files.numerals import NUMERAL
from metareg.tables.files.options import ReadOptions
from metareg.tables.files.value_parsing import DASHES, DETECTION_LIMIT, MISSING_MARKERS

# A `_SUMMARY` label marks a summary in any row. A `_STATISTIC` such as SD or Max may be data.
_SUMMARY = r"(grand |sub-?|overall )?(totals?|sum|mean|average|avg|median)"
_STATISTIC = (
    rf"{_SUMMARY}|(st|std|standard)\W*(dev|deviation|err|error)?|(min|max)(imum)?|var(iance)?"
    r"|count|range|mode|n|r?s\.?d|s\.?e\.?m?|c\.?v|iqr|q[13]"
)
_LABEL = r"(?i)^\W*({})\W*(\(.*\)\W*)?$"  # As in "%CV" and "Mean (n = 20):"


def split_header_and_body(grid: Grid, options: ReadOptions) -> tuple[list[str], list[Column]]:
    """Return the columns' names and their data cells. A warning names each row that is skipped."""
    columns = arrow_batches.map_columns(_trim_whitespace, grid.columns)
    filled = arrow_batches.map_to_matrix(lambda c: as_mask(pc.not_equal(c, "")), columns, bool)
    rows = grid.order[np.logical_or.reduce(filled)[grid.order]]
    if len(rows) < 2:
        raise InvalidDataError("The file has no rows below its header.")
    head = _GridSample(columns, rows[:HEAD_ROW_COUNT], options.missing)
    header = _find_header_row(head, options.target) if options.header_row is None else 0
    start = 0 if options.header_row == 0 else header + 1 + _has_units_row(head, header)
    if start == len(rows):
        raise InvalidDataError("The file has no rows below its header.")
    tail = _GridSample(columns, rows[start:][-HEAD_ROW_COUNT:], options.missing)
    footer = _find_footer_labels(tail)
    body = rows[start : len(rows) - len(footer)]
    names = [" ".join(cell.split()) for cell in head.cells[header]]
    filled = filled.take(body, axis=1)
    names = _align_header(names, grid, rows[header], body, filled, has_header=start > 0)
    used = [j for j, is_filled in enumerate(filled.any(axis=1)) if is_filled or names[j]]
    names = [names[j] if start else f"V{k + 1}" for k, j in enumerate(used)]
    columns = take_rows([columns[j] for j in used], body)
    if grid.delimiter:
        _check_quotes(columns, names, grid.delimiter)
    _check_summaries(columns[0])
    _warn_skipped_rows("above the header", head.labels[:header])
    units = [" ".join(filter(None, cells)) for cells in head.cells[header + 1 : start]]
    _warn_skipped_rows("as units", units)
    _warn_skipped_rows("below the table", footer)
    return build_column_names(names), columns


def _trim_whitespace(cells: pa.Array) -> pa.Array:
    cells = cells.fill_null("") if cells.null_count else cells
    if arrow_batches.view_utf8_bytes(cells).view(np.int8).min(initial=127) > ord(" "):
        return cells  # It has only visible ASCII characters.
    return pc.utf8_trim(cells, " \t\r\n\u00a0\ufeff\u200b\x1a")


class _GridSample:
    """A few rows of a grid as a matrix of strings, with masks by type and each row's first text."""

    def __init__(self, columns: list[Column], rows: Ints, missing: list[str]) -> None:
        array = pa.concat_arrays([c for column in take_rows(columns, rows) for c in column.chunks])
        is_marker = as_mask(pc.is_in(array, pa.array([*MISSING_MARKERS, *DASHES, *missing])))
        self.cells = array.to_numpy(zero_copy_only=False).reshape(len(columns), -1).T
        self.is_number = match_pattern(array, NUMERAL).reshape(len(columns), -1).T
        self.is_text = ~self.is_number & ~is_marker.reshape(len(columns), -1).T
        self.has_leading_digit = match_pattern(array, r"^\W{0,3}\d").reshape(len(columns), -1).T
        self.cell_counts = (self.cells != "").sum(axis=1)
        self.labels = [next(filter(None, row)) for row in self.cells]

    def find_numeric_columns_below(self, row: int) -> Mask:
        """Return the mask of the columns with more numeric than text cells below `row`."""
        return self.is_number[row + 1 :].sum(axis=0) > self.is_text[row + 1 :].sum(axis=0)


def _find_header_row(head: _GridSample, target: str | None) -> int:
    """Find the row that names `target` above the most numbers, or else the first full text row."""
    counts, is_target = head.cell_counts, np.zeros_like(head.is_text)
    if target:
        is_name, key = ~head.is_number & (counts > 1)[:, None], normalise_name(target)
        is_target[is_name] = [normalise_name(cell) == key for cell in head.cells[is_name]]
    rows = np.flatnonzero(is_target.any(axis=1)).tolist()
    if above_numbers := [r for r in rows if head.find_numeric_columns_below(r)[is_target[r]].any()]:
        names = head.cells[above_numbers[np.diff([*above_numbers, len(counts)]).argmax()]]
        return next(row for row in rows if (head.cells[row] == names).all())  # It may be repeated.
    # Titles fill fewer cells than data rows. A header may leave one empty, above the row names.
    is_full = counts >= min(int(counts.max()), max(2, float(np.median(counts)) - 1))
    text_counts = counts * (is_full & (head.is_text.sum(axis=1) == counts))
    row = rows[0] if rows else int((text_counts if text_counts.any() else is_full).argmax())
    digits = head.has_leading_digit  # This includes dates, times and numbers with units.
    numeric = 2 * digits[row + 1 :].sum(axis=0) > (digits | head.is_text)[row + 1 :].sum(axis=0)
    if digits[row, numeric].sum() > (head.is_text & ~digits)[row, numeric].sum():
        fix = f"Use {format_option('header_row', 0)} if there is no header, or else give its line"
        raise InvalidDataError(f"The first row, from {head.labels[row]!r}, looks like data. {fix}.")
    return row


def _has_units_row(head: _GridSample, header: int) -> bool:
    """Return whether the row below `header` has units in the numeric columns."""
    row = header + 1
    if row + 1 >= len(head.cells) or head.is_number[row].any():
        return False
    cells, is_text = head.cells[row], head.is_text[row]
    numeric = head.find_numeric_columns_below(row)
    units = cells[numeric & is_text]
    if any(re.match(DETECTION_LIMIT, unit) for unit in units):
        return False
    # A row with a label and one repeated value, such as "S1, failed, failed", is data.
    has_label = not all(re.match(r"(?i)units?\b|[(\[]", cell) for cell in cells[~numeric & is_text])
    has_unit = len(units) > 0 or any(cell in DASHES for cell in cells[numeric])
    return len(set(units)) > 1 or (has_unit and not has_label)


def _find_footer_labels(tail: _GridSample) -> list[str]:
    """Return the labels of the last rows that are notes or statistics of the rows above."""
    labels, is_lone_text = tail.labels, (tail.cell_counts == 1) & tail.is_text.any(axis=1)
    start, statistics = len(labels), []
    while start > 1:
        label = labels[start - 1]
        if not (is_lone_text[start - 1] and re.search(r"^\W|\s|:", label)):  # Not a note
            if not re.match(_LABEL.format(_STATISTIC), label) or labels.count(label) > 1:
                break  # A label that recurs is a factor's level.
            statistics.append(start - 1)
        start -= 1
    if len(statistics) == 1 and not re.match(_LABEL.format(_SUMMARY), labels[statistics[0]]):
        start = statistics[0] + 1
    return labels[start:]


def _check_summaries(labels: Column) -> None:
    """Reject a summary row among the data. A repeated label may be a level, so it only warns."""
    if not len(rows := np.flatnonzero(match_pattern(labels, _LABEL.format(_SUMMARY)))):
        return
    label, row = labels[int(rows[0])].as_py(), rows[0] + 1
    if len(labels.take(rows).unique()) == len(rows):
        raise InvalidDataError(
            f"Row {row} is named {label!r}, yet other rows follow. "
            "Delete the rows that are summaries, or rename it if it is data."
        )
    warnings.warn(f"Rows named like {label!r} are read as data, from row {row}.", stacklevel=1)


def _warn_skipped_rows(location: str, labels: list[str]) -> None:
    if labels:
        listed = ", ".join(repr(label[:40]) for label in labels)
        rows = "1 row is" if len(labels) == 1 else f"{len(labels)} rows are"
        warnings.warn(f"{rows} skipped {location}: {listed}.", stacklevel=1)


def _align_header(
    names: list[str], grid: Grid, header: int, body: Ints, filled: Mask, has_header: bool
) -> list[str]:
    """Reject rows that are longer than the header, unless the extra cell is a row name.

    R's write.table has no header cell for the row names. An empty header cell is still a cell.
    """
    width = sum(column[header].is_valid for column in grid.columns) if not names[-1] else len(names)
    if width == len(names):
        return names
    named_count = max(j for j, name in enumerate(names) if name) + 1
    is_long = as_mask(grid.columns[width].is_valid())[body] & filled[named_count:].any(axis=0)
    if not is_long.any():
        return names
    if has_header and is_long.mean() > 0.5 and not filled[width + 1 :].any():
        labels = _trim_whitespace(grid.columns[0].take(body).combine_chunks())
        is_counter = any(labels == pa.arange(k, k + len(body)).cast("string") for k in (0, 1))
        is_text = grid.is_quoted or not match_pattern(labels, NUMERAL).all()
        if named_count == width and (is_counter or is_text) and len(labels.unique()) == len(body):
            return ["", *names[:-1]]
    row = int(is_long.argmax())
    cell_count = sum(column[body[row]].is_valid for column in grid.columns)
    raise InvalidDataError(
        f"Row {row + 1} has {cell_count} cells, and the header {width}. Name each column, quote a "
        f"{grid.delimiter!r} inside a value, or see {format_option('header_row')}."
    )


def _check_quotes(columns: list[Column], names: list[str], delimiter: str) -> None:
    """Reject an unclosed quotation mark, which would merge the following rows into one cell."""
    swallowed_row = rf"\n([^\n]*\x{{{ord(delimiter):x}}}){{{min(max(2, len(names) - 1), 100)}}}"
    for name, column in zip(names, columns, strict=True):
        if arrow_batches.may_contain(column, "\n"):
            for row in np.flatnonzero(match_pattern(column, swallowed_row)) + 1:
                raise InvalidDataError(f"Row {row}, column {name!r}: unclosed quotation mark.")
