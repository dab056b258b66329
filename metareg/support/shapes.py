"""Predicates on a table's shape, which select algorithms, and iteration over blocks of rows."""

from collections.abc import Iterator

BLOCK_CELLS, MIN_BLOCK_ROWS = 2**15, 1024


def is_wide(row_count: int, column_count: int) -> bool:
    """Return whether half of the rows can be fitted exactly, so that LTS needs a penalty."""
    return 2 * column_count >= row_count


def can_subsample(row_count: int, column_count: int) -> bool:
    """Return whether a sample of half the rows still has at least two rows for each column."""
    return 4 * column_count <= row_count


def exceeds_rows(row_count: int, column_count: int) -> bool:
    """Return whether the columns outnumber the rows, so that XX' is smaller than X'X."""
    return column_count > row_count


def iter_row_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield slices of rows that fit in the CPU cache. Ctrl-C is handled between blocks."""
    block_size = max(MIN_BLOCK_ROWS, BLOCK_CELLS // max(1, column_count))
    return (
        slice(start, min(row_count, start + block_size))
        for start in range(0, row_count, block_size)
    )
