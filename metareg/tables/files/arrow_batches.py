"""Arrow operations on columns of text cells, efficient for both long and wide tables.

The cells are processed in column-major order, in batches of similar size.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metareg.support.arrays import Ints, Mask

BATCH_CELLS = 2**14  # Enough to make the cost of a call to Arrow negligible
type Column = pa.ChunkedArray


def map_columns(function: Callable[[pa.Array], pa.Array], columns: list[Column]) -> list[Column]:
    """Apply an elementwise `function` to all `columns`."""
    cells, row_count = pa.chunked_array(list(_map_batches(function, columns))), len(columns[0])
    return [cells.slice(start, row_count) for start in range(0, len(cells), row_count)]


def map_to_matrix(
    function: Callable[[pa.Array], Any], columns: list[Column], dtype: type
) -> np.ndarray:
    """Collect the results of an elementwise `function` in an array with a row for each column."""
    values: np.ndarray = np.empty(len(columns) * len(columns[0]), dtype)
    start = 0
    for batch_values in _map_batches(function, columns):
        values[start : (start := start + len(batch_values))] = batch_values
    return values.reshape(len(columns), -1)


def _map_batches(function: Callable[[pa.Array], Any], columns: list[Column]) -> Iterator[Any]:
    chunks = [chunk for column in columns for chunk in column.chunks if len(chunk)]
    batches = batched(chunks, max(1, BATCH_CELLS // max(map(len, chunks))), strict=False)
    arrays = (pa.concat_arrays(batch) if batch[1:] else batch[0] for batch in batches)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        yield from pool.map(function, arrays, buffersize=64)


def take_rows(columns: list[Column], rows: Ints) -> list[Column]:
    """Select `rows`. Arrow copies a whole column to do so, so a few contiguous runs are sliced."""
    gaps = np.flatnonzero(np.diff(rows) != 1) + 1
    if len(gaps) > len(columns[0]) // 1000:
        indices = pa.array(rows)
        return [column.take(indices) for column in columns]
    runs = [(int(run[0]), len(run)) for run in np.split(rows, gaps)]
    slices = ([column.slice(*run) for run in runs] for column in columns)
    return [pa.chunked_array([c for part in parts for c in part.chunks]) for parts in slices]


def view_utf8_bytes(cells: pa.Array) -> np.ndarray:
    """Return a view of the bytes of all `cells`, which is faster to search than each cell."""
    _, offsets, data = cells.buffers()
    bounds = memoryview(offsets).cast("i")
    return np.frombuffer(data, np.uint8)[bounds[cells.offset] : bounds[cells.offset + len(cells)]]


def may_contain(column: Column, characters: str) -> bool:
    """Return whether any of `characters` may occur in `column`. Exact for ASCII without nulls."""
    last_bytes = [character.encode()[-1] for character in characters]
    return any((view_utf8_bytes(c) == byte).any() for c in column.chunks for byte in last_bytes)


def match_pattern(cells: pa.Array | Column, pattern: str) -> Mask:
    """Return the mask of the `cells` in which the regular expression `pattern` finds a match."""
    return as_mask(pc.match_substring_regex(cells, pattern))


def as_mask(flags: pa.Array | Column) -> Mask:
    """Convert Arrow booleans to a NumPy mask, with False for null."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)
