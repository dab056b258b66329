"""The parts of a formula that are row inputs, and no terms: ``offset(...)`` and ``cbind(...)``."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from metareg.support.arrays import Floats
from metareg.support.errors import format_option
from metareg.tables.formula_text import TOKEN
from metareg.tables.names import mentions_name
lazy from metareg.tables.formula import prepare_formula


@dataclass(frozen=True)
class RowExpression:
    """An expression in a frame's columns, written as on the left of a formula."""

    text: str

    def __str__(self) -> str:
        return self.text

    def list_columns(self, frame: pd.DataFrame) -> list[Any]:
        """List the columns of `frame` that the expression reads."""
        return [name for name in frame.columns if mentions_name(self.text, str(name))]

    def evaluate(self, frame: Any, context: Mapping[str, Any]) -> Floats:
        """Compute each row's value, which is NaN where a column is missing."""
        data = prepare_formula(f"{self.text} ~ 1", frame, {"np": np, **context}, True)
        values = np.full(len(data.used), np.nan)
        values[data.used] = data.y
        return values


def extract_row_inputs(formula: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Move R's ``offset(x)`` and ``cbind(successes, failures)`` from `formula` to `given`."""
    extracted, offsets = {}, []
    while "offset" in formula and (call := _find_call(formula, "offset")):
        before, arguments, after = call
        before = before.rstrip()
        if len(arguments) != 1 or before[-1:] not in ("+", "~") or after.strip()[:1] not in "+-":
            break  # The formula's own error explains it.
        offsets.append(arguments[0])
        formula = before[:-1].rstrip() + after if before.endswith("+") else f"{before} 1{after}"
    if offsets:
        extracted["offset"] = RowExpression(" + ".join(offsets))
    if re.match(r"\s*cbind\s*\(", formula) and (call := _find_call(formula, "cbind")):
        _, arguments, after = call
        if len(arguments) != 2:
            raise ValueError(f"cbind() takes successes and failures, not {arguments}.")
        extracted["trials"], formula = RowExpression(" + ".join(arguments)), arguments[0] + after
    for kind in extracted.keys() & given.keys():
        raise ValueError(f"The formula gives the {kind}, so leave out {format_option(kind)}.")
    return formula, given | extracted


def _find_call(formula: str, name: str) -> tuple[str, list[str], str] | None:
    """Split `formula` around the first call of `name` outside brackets, with its arguments."""
    depth, start, separators = 0, None, []
    for token in TOKEN.finditer(formula):
        if token[0][-1] in "([{" and token["quoted"] is None:
            if depth == 0 and token["name"] == name:
                start, separators = token.start(), [token.end()]
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        if start is not None and (depth == 0 or (depth == 1 and token[0] == ",")):
            separators.append(token.end())
            if depth == 0:
                bounds = pairwise(separators)
                arguments = [formula[begin : end - 1].strip() for begin, end in bounds]
                return formula[:start], arguments, formula[token.end() :]
    return None
