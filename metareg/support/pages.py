"""Documents made of sections, shown as plain text, in a notebook, or as one HTML file."""

import math
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Self

import pandas as pd
lazy import jinja2
lazy from matplotlib.figure import Figure

lazy from metareg.support.figures import render_data_uri

# A dataclass reads its annotations, which would import Matplotlib. A type alias is lazy.
type _Figure = Figure


@dataclass(frozen=True)
class Section:
    """A part of a document: a heading, paragraphs, a table and a figure, each optional.

    In HTML, the table's rows are grouped by their value in the column `group`, if it has one, and
    those whose index is in `winners` are highlighted.
    """

    heading: str = ""
    paragraphs: Sequence[str] = ()
    table: pd.DataFrame | None = None
    figure: _Figure | None = None
    group: str = ""
    winners: Collection[Any] = ()


class Document(str):
    """Text that a notebook shows as HTML. The first paragraph is the conclusion."""

    name: str
    sections: Sequence[Section]

    def __new__(cls, title: str, sections: Sequence[Section]) -> Self:
        """Create the string by rendering the title and sections as plain text."""
        document = super().__new__(
            cls, "\n\n".join([title, *filter(None, map(_render_section_text, sections))])
        )
        document.name, document.sections = title, sections
        return document

    def __reduce__(self) -> tuple[Any, ...]:
        return Document, (self.name, self.sections)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.render_html(whole_page=False)

    def render_html(self, whole_page: bool = True) -> str:
        """Render as self-contained HTML: a whole page, or a fragment for a notebook."""
        source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        functions = {"cell": format_cell, "data_uri": render_data_uri, "is_number": is_number}
        return template.render(page=self, whole_page=whole_page, **functions)


def format_cell(value: Any) -> str:
    """Format a table's entry: floats to five significant digits, and a missing value as ""."""
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e9 else f"{value:.5g}"
    return "".join(c if c.isprintable() else " " for c in str(value))


def is_number(column: pd.Series) -> bool:
    """Return whether `column` is numeric, and so is right-aligned."""
    return column.dtype.kind in "iuf"


def format_list(items: Sequence[Any], max_items: int = 20) -> str:
    """Join the first `max_items` items with commas, and count the rest."""
    joined = ", ".join(format_cell(item) for item in items[:max_items])
    return joined + (f" and {len(items) - max_items:,} more" if len(items) > max_items else "")


def format_conjunction(items: Sequence[Any]) -> str:
    """Join items as in a sentence: a, b and c."""
    return (
        f"{format_list(items[:-1])} and {format_cell(items[-1])}"
        if 1 < len(items) <= 20
        else format_list(items)
    )


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 row" or "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _render_section_text(section: Section) -> str:
    lines = [section.heading, "-" * len(section.heading)] if section.heading else []
    lines += [
        textwrap.fill(format_cell(paragraph), 100, break_on_hyphens=False)
        for paragraph in section.paragraphs
    ]
    if section.table is not None:
        columns = []
        for name, column in section.table.items():
            cells = [format_cell(name), *map(format_cell, column.tolist())]
            pad = str.rjust if is_number(column) else str.ljust
            columns.append([pad(text, max(map(len, cells))) for text in cells])
        lines += ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    return "\n".join(lines) if section.paragraphs or section.table is not None else ""
