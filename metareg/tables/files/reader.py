"""Reading a file into a frame with typed columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from metareg.support.errors import format_option
from metareg.support.files import FilePath
from metareg.tables.files import arrow_batches, cells, numerals
from metareg.tables.files.arrow_batches import Column, as_mask, map_to_matrix, match_pattern
from metareg.tables.files.formats import Content, read_typed_content
from metareg.tables.files.layout import split_header_and_body
from metareg.tables.files.names import find_column, find_columns
from metareg.tables.files.numerals import parse_floats, replace_commas_with_points
from metareg.tables.files.options import ReadOptions
from metareg.tables.files.quantities import strip_unit
from metareg.tables.files.value_parsing import DASHES, MISSING_MARKERS, SAMPLE_SIZE


def read_content(source: FilePath, options: ReadOptions) -> Content:
    """Read a file of any supported format."""
    data = cells.read_source_bytes(source)
    if (content := read_typed_content(data, options)) is None:
        encoding, skip_count = None, (options.header_row or 1) - 1
        if data.startswith(cells.WORKBOOK_MAGIC):
            grid = cells.read_workbook_grid(data, options.sheet, skip_count)
        else:
            data, encoding = cells.transcode_to_utf8(data, options.encoding)
            grid = cells.read_text_grid(data, options.delimiter, skip_count)
        del data
        names, columns = split_header_and_body(grid, options)
        delimiter = grid.delimiter
        del grid
        content = _parse_columns(columns, names, options, delimiter)._replace(encoding=encoding)
        del columns
    pa.default_memory_pool().release_unused()  # Arrow would keep the memory that the fit needs.
    return content


def _parse_columns(
    raw_columns: list[Column], names: list[str], options: ReadOptions, delimiter: str
) -> Content:
    """Convert columns of cells to numbers or text. The id stays text, and factors keep units."""
    id_name = options.id and find_column(options.id, names)
    verbatim = {id_name, *find_columns(options.factors, names)}
    columns = _mask_missing(raw_columns, [*MISSING_MARKERS, *options.missing, *DASHES])
    # Assume that any comma or point is a decimal mark. The other columns are parsed again below.
    values = map_to_matrix(lambda c: parse_floats(replace_commas_with_points(c)), columns, float)
    has_text = np.isnan(values).sum(axis=1) > [column.null_count for column in columns]
    unitless = [
        strip_unit(column) if has_text[j] and names[j] not in verbatim else column
        for j, column in enumerate(columns)
    ]
    marks = [options.decimal] * len(names) if options.decimal else None
    marks = marks or numerals.detect_decimal_marks(unitless, names, delimiter != ";")
    text_columns = {}
    for j, (name, column, mark) in enumerate(zip(names, unitless, marks, strict=True)):
        if name == id_name:
            text_columns[name] = raw_columns[j]
        elif has_text[j] or arrow_batches.may_contain(column, numerals.OTHER_MARK[mark]):
            column = numerals.normalise_numbers(column, name, mark)
            if column is not columns[j] or not has_text[j]:
                values[j] = map_to_matrix(parse_floats, [column], float)
            if np.count_nonzero(np.isnan(values[j])) > column.null_count:
                text_columns[name] = _restore_levels(column, raw_columns[j], options.missing)
    frame, errors = pd.DataFrame(values.T, columns=names, copy=False), {}
    for name, column in text_columns.items():
        frame[name] = column.combine_chunks().to_pandas()  # Chunks would pin the parser's memory.
        if name not in verbatim and (row := pc.index(column, "NA").as_py() + 1):
            fix = f"{format_option('factors', [name])} or {format_option('missing', ['NA'])}"
            errors[name] = f"Row {row}, column {name!r}: 'NA' may be a level or missing. Use {fix}."
    return Content(frame, errors, {})


def _mask_missing(columns: list[Column], markers: list[str]) -> list[Column]:
    """Set the cells that equal one of `markers` to null. Unlike `if_else`, this copies no text."""
    marker_array, max_length = pa.array(markers), max(len(marker.encode()) for marker in markers)

    def mark_missing(array: pa.Array) -> pa.Array:
        if pc.binary_length(array).to_numpy().min() > max_length:
            return array
        present = np.pad(~as_mask(pc.is_in(array, marker_array)), (array.offset, 0))
        buffers = [pa.py_buffer(np.packbits(present, bitorder="little")), *array.buffers()[1:]]
        return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)

    return arrow_batches.map_columns(mark_missing, columns)


def _restore_levels(column: Column, raw_column: Column, missing: list[str]) -> Column:
    """Unmask the default markers that resemble the other levels: - beside +, and NA beside EU."""
    sample = column.drop_null()[:SAMPLE_SIZE] if column.null_count else None
    if sample is None or match_pattern(sample, r"^\W?\d").mean() > 0.5:  # Numbers, dates or times
        return column
    is_code = match_pattern(sample, r"^[A-Z]{2,5}$")
    has_codes = is_code.mean() > 0.5 and not match_pattern(sample, "^(TRUE|FALSE|YES)$").any()
    markers = [marker for marker in MISSING_MARKERS if not (has_codes and marker == "NA")]
    return pc.coalesce(column, *_mask_missing([raw_column], [*markers, *missing]))
