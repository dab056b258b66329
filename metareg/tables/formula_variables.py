"""Conversion of columns to a formula's variables, which is the same for fitted and new rows."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from metareg.support.arrays import Mask
from metareg.support.errors import InvalidDataError
from metareg.tables.columns import (
    Encoding,
    build_cell_error,
    build_factor_encoding,
    convert_arrow_column,
    infer_column_type,
    infer_encoding,
    is_boolean_column,
    is_missing,
)
from metareg.tables.formula_text import Mention


@dataclass(frozen=True)
class Variable:
    """Converts a column to floats (which do not overflow), a factor, booleans or text."""

    encoding: Encoding | None
    ordered: bool = False
    boolean: bool = False

    def __call__(self, column: pd.Series) -> Any:
        """Convert a column to an array, and reject a value whose type differs from the fit's."""
        if self.boolean:
            if column.dtype.kind == "b":
                return pd.array(convert_arrow_column(column), pd.BooleanDtype())
            if (invalid := column.notna() & ~column.astype(object).isin([0, 1])).any():
                raise build_cell_error(column, invalid, "true or false. Write (a > 1) & (b > 1)")
            return column.astype(object).astype("boolean").array
        if self.encoding is None:
            if types.is_numeric_dtype(column) and column.notna().any():
                raise build_cell_error(column, column.notna(), "text")
            return column.to_numpy(dtype=object)
        if self.encoding.kind != "factor":
            return self.encoding(column)[:, 0]
        return pd.Categorical.from_codes(self.encoding.compute_codes(column), dtype=self._dtype)

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        assert self.encoding is not None
        levels = pd.Index(np.fromiter(self.encoding.levels, object), object)
        return pd.CategoricalDtype(levels, self.ordered)


def convert_variables(
    frame: pd.DataFrame, mentions: Mapping[str, Mention], rows: Mask
) -> tuple[dict[str, Variable], dict[str, Any]]:
    """Choose each alias's conversion from `rows`, and apply it to all rows, for lags to read."""

    def convert_column(column: pd.Series, role: str) -> tuple[Variable, Any]:
        column = cast_column(column, role)
        present = rows & ~is_missing(column)
        variable = build_variable(column if present.all() else column[present], role)
        return variable, variable(column)

    variables, arrays = {}, {}
    for alias, (name, role, _) in mentions.items():
        try:
            variables[alias], arrays[alias] = convert_column(frame[name], role)
        except InvalidDataError:  # An invalid cell is an error only in `rows`.
            column = convert_arrow_column(frame[name])
            column = column.astype(object) if column.dtype.kind in "biu" else column
            variables[alias], arrays[alias] = convert_column(column.where(rows), role)
    return variables, arrays


def cast_column(column: pd.Series, role: str) -> pd.Series:
    """Cast `column` to the type that it has in `role`, which is that of a `Mention`."""
    column = convert_arrow_column(column)
    if role == "levels":
        return column
    if role == "term" and is_boolean_column(column):
        return column.astype("boolean")
    if role == "code" and isinstance(column.dtype, pd.CategoricalDtype):
        return column if column.dtype.ordered else column.astype(object).infer_objects()
    return infer_column_type(column)


def build_variable(column: pd.Series, role: str) -> Variable:
    """Choose the conversion of a result of `cast_column` that has no missing values."""
    if role == "boolean" or (role == "term" and column.dtype.kind == "b"):
        return Variable(None, boolean=True)
    if role == "levels":
        return Variable(build_factor_encoding(column))
    if role == "code" and isinstance(column.dtype, pd.CategoricalDtype):
        # A comparison may name a level that no row has.
        return Variable(Encoding(column.name, "factor", tuple(column.cat.categories)), ordered=True)
    if role == "code" and column.dtype.kind == "O":
        return Variable(None)
    return Variable(infer_encoding(column))


def check_comparisons(code: str, variables: Mapping[str, Variable]) -> None:
    """Reject the comparisons for which Python silently gives a different result than R."""

    def is_boolean(node: ast.AST) -> bool:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            return is_boolean(node.left) and is_boolean(node.right)
        operator = getattr(node, "op", None)
        return isinstance(node, ast.Compare) or isinstance(
            operator, ast.BitAnd | ast.BitOr | ast.Invert
        )

    def is_number(node: ast.AST) -> bool:
        converter = variables.get(node.id) if isinstance(node, ast.Name) else None
        return bool(converter and converter.encoding and converter.encoding.kind != "factor")

    for node in ast.walk(ast.parse(code, mode="eval")):
        operands = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        if isinstance(getattr(node, "op", None), ast.Add | ast.USub) and all(
            map(is_boolean, operands)
        ):
            raise ValueError(f"{code} does arithmetic on true and false. Write 1 * (a > b).")
        string_constants = [
            p for p in operands if isinstance(p, ast.Constant) and isinstance(p.value, str)
        ]
        if isinstance(node, ast.Compare) and string_constants and any(map(is_number, operands)):
            raise ValueError(f"{code} compares text with a column of numbers, or of dates in days.")
