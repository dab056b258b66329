"""Tables in LaTeX, for any study. They need only the packages booktabs and longtable."""

import itertools
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from metareg.study.output.latex_text import escape_text
from metareg.support.checks import check_choice, check_integer
from metareg.support.pages import Section, format_cell, is_number

#: The last of these that a table has ends the columns that identify a row.
KEY_COLUMNS = ("optimizer", "method", "other", "second")
PADDING = 2  # Between columns, in characters.


class LatexCell(NamedTuple):
    """A cell as plain text: `text`, which may be bold, a `suffix`, and a significance `mark`."""

    text: str
    bold: bool = False
    suffix: str = ""
    mark: str | None = None

    @property
    def width(self) -> int:
        """The cell's width in characters."""
        return len(self.text + self.suffix) + 2 * (self.mark is not None)

    @property
    def source(self) -> str:
        """The cell's LaTeX source. Marks have a fixed width, so that the numbers align."""
        text, suffix = escape_text(self.text), escape_text(self.suffix)
        mark = rf"\makebox[1.2em][r]{{{escape_text(self.mark or '')}}}"
        return (
            (rf"\textbf{{{text}}}" if self.bold else text) + suffix + mark * (self.mark is not None)
        )


class LatexTable(NamedTuple):
    """Groups of rows, separated by rules. The first `key_count` columns identify a row."""

    header: list[LatexCell]
    groups: list[list[list[LatexCell]]]
    alignments: str
    key_count: int
    notes: Sequence[str]


def convert_frame(frame: pd.DataFrame) -> LatexTable:
    """Convert any frame. An unnamed index of integers is omitted."""
    frame = frame.reset_index(drop=not any(frame.index.names) and frame.index.dtype.kind == "i")
    return convert_section(
        Section(table=frame, group="dataset" if "dataset" in frame else "problem")
    )


def convert_section(section: Section) -> LatexTable:
    """Convert a section's table, with the same layout as in the HTML report."""
    frame = section.table
    assert frame is not None
    groups: list[list[list[LatexCell]]] = []
    grouped = section.group in frame and not frame[section.group].is_unique
    names = frame[section.group].tolist() if grouped else [None] * len(frame)
    for k, (index, *values) in enumerate(frame.itertuples(name=None)):
        if not k or names[k] != names[k - 1]:
            groups.append([])
        groups[-1].append(
            [LatexCell(_format_entry(value), index in section.winners) for value in values]
        )
    alignments = "".join("r" if is_number(column) else "l" for _, column in frame.items())
    key_indices = [k for k, name in enumerate(frame) if name in KEY_COLUMNS]
    header = [LatexCell(format_cell(name)) for name in frame]
    return LatexTable(
        header, groups, alignments, max(key_indices, default=0) + 1, section.paragraphs
    )


def format_number(value: float, digits: int) -> str:
    """Format `value` to `digits` significant digits, or more before the decimal point."""
    rounded = float(f"{value:.{digits}g}")
    is_integer = not value or 10 ** (digits - 1) <= abs(rounded) < 1e6
    return typeset_number(f"{value:.0f}" if is_integer else f"{value:#.{digits}g}")


def _format_entry(value: Any) -> str:
    return (
        typeset_number(format_cell(value)) if isinstance(value, float | int) else format_cell(value)
    )


def typeset_number(number: str) -> str:
    """Shorten a formatted number's exponent, and use the signs for minus and infinity."""
    short = number.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return short.replace("-", "−").replace("inf", "∞")


def _compute_column_widths(table: LatexTable) -> list[int]:
    rows = [table.header, *(row for group in table.groups for row in group)]
    return [PADDING + max(each.width for each in column) for column in zip(*rows, strict=True)]


def _stack_row(row: list[LatexCell]) -> list[list[LatexCell]]:
    """Move each cell's `suffix` to a second row, which halves the width."""
    if not any(each.suffix for each in row):
        return [row]
    below = [LatexCell("", suffix=each.suffix.strip(), mark=each.mark and "") for each in row]
    return [[each._replace(suffix="") for each in row], below]


def render_table(table: LatexTable, width: int, environment: str) -> str:
    """Render a table. One wider than `width` is stacked, and then split into column blocks."""
    check_choice("environment", environment, ["longtable", "tabular"])
    width = check_integer("width", width, 20)
    if sum(_compute_column_widths(table)) > width:
        groups = [[line for row in group for line in _stack_row(row)] for group in table.groups]
        table = table._replace(groups=groups)
    widths = _compute_column_widths(table)
    keys = list(range(min(table.key_count, len(widths))))
    blocks = [keys.copy()]
    for k in range(len(keys), len(widths)):
        if blocks[-1] != keys and sum(widths[j] for j in [*blocks[-1], k]) > width:
            blocks.append(keys.copy())
        blocks[-1].append(k)
    lines = [r"\par\medskip\begingroup\footnotesize\setlength{\tabcolsep}{4pt}"]
    for block in blocks:
        lines += _render_block(table, block, environment)
    notes = escape_text(" ".join(map(format_cell, table.notes)))
    lines += [
        r"\par\noindent",
        *textwrap.wrap(notes, 100, break_long_words=False, break_on_hyphens=False),
    ] * bool(notes)
    return "\n".join([*lines, r"\par\endgroup"]) + "\n"


def _render_block(table: LatexTable, columns: Sequence[int], environment: str) -> Iterable[str]:
    def render_row(row: list[LatexCell]) -> str:
        return " & ".join(row[k].source for k in columns) + r" \\"

    yield from [r"\noindent"] * (environment == "tabular")
    yield rf"\begin{{{environment}}}{{{''.join(table.alignments[k] for k in columns)}}}"
    yield from (r"\toprule", render_row(table.header))
    yield r"\midrule\endhead" if environment == "longtable" else r"\midrule"
    for k, group in enumerate(table.groups):
        yield from [r"\midrule"] * bool(k)
        for row, next_row in itertools.pairwise([*group, table.header]):
            # No page break before a continuation row.
            yield render_row(row) + "*" * (not next_row[0].text)
    yield from (r"\bottomrule", rf"\end{{{environment}}}")
    yield from [r"\par\medskip"] * (environment == "tabular")
