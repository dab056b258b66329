"""The options of `read_table` that determine how a file is parsed."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass

from metareg.support.checks import check_choice, check_integer
from metareg.support.errors import format_option
from metareg.tables.files.numerals import FLOAT_LITERAL


@dataclass
class ReadOptions:
    """The parameters of `read_table` with the same names, validated and normalised."""

    target: str | None
    id: str | None
    factors: str | Sequence[str]
    missing: list[str]
    sheet: str | None
    decimal: str | None
    encoding: str | None
    delimiter: str | None
    header_row: int | None

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal or ".", [".", ","])
        if self.header_row is not None:
            check_integer("header_row", self.header_row, 0)
        if (delimiter := self.delimiter) is not None:
            self.delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(delimiter, delimiter)
            if len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n\0':
                option = format_option("delimiter", delimiter)
                raise ValueError(f"{option} is invalid. Use one ASCII character, tab or space.")
        try:
            self.encoding = self.encoding and codecs.lookup(self.encoding).name.removesuffix("-sig")
        except LookupError:
            raise ValueError(f"{format_option('encoding', self.encoding)} is unknown.") from None

    @property
    def missing_values(self) -> list[str | float]:
        """The `missing` markers, and each numeric one as a number, which also matches -999.0."""
        return [*self.missing, *(float(m) for m in self.missing if re.match(FLOAT_LITERAL, m))]
