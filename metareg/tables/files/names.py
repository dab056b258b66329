"""Normalisation and lookup of a file's column names."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from metareg.support.checks import build_unknown_name_error
from metareg.support.errors import InvalidDataError

UNNAMED = "unnamed column"


def normalise_name(name: Any) -> str:
    """Normalise a name by removing its case, accents, spaces and punctuation."""
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", str(name)).casefold())
    return letters or str(name)


def find_column(name: str, columns: Collection[str]) -> str:
    """Return the one column that `name` matches, exactly or else after `normalise_name`."""
    if name in columns:
        return name
    matching = [column for column in columns if normalise_name(column) == normalise_name(name)]
    if len(matching) > 1:
        raise ValueError(f"{name!r} matches column {matching[0]!r} or {matching[1]!r}.")
    if not matching:
        raise build_unknown_name_error("column", name, list(columns))
    return matching[0]


def find_columns(names: str | Sequence[str], columns: Collection[str]) -> list[str]:
    """Resolve a list of `names`, or a comma-separated string. A name may contain commas."""
    if not isinstance(names, str):
        return [find_column(name, columns) for name in names]
    parts, resolved = [part.strip() for part in names.split(",") if part.strip()], []
    with_commas = [name for name in columns if "," in name]
    keys = {(name.count(",") + 1, normalise_name(name)) for name in with_commas}
    while parts:  # The longest run of parts that spells a column's name is one name.
        count = max([1, *(n for n, key in keys if key == normalise_name("".join(parts[:n])))])
        name, parts = ", ".join(parts[:count]), parts[count:]
        resolved.append(find_column(name, with_commas if "," in name else columns))
    return resolved


def build_column_names(header: list[str]) -> list[str]:
    """Generate names for the unnamed columns, and reject a duplicate name."""
    names = [name or f"{UNNAMED} {number}" for number, name in enumerate(header, start=1)]
    if (repeated := pd.Index(names).duplicated()).any():
        raise InvalidDataError(f"Two columns are both named {names[repeated.argmax()]!r}.")
    return names
