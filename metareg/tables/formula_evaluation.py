"""Evaluation of a formula's code, which reads the excluded rows only if their order matters."""

import ast
from collections.abc import Iterator, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FactorEvaluationError
from formulaic.transforms import TRANSFORMS, stateful_transform
from formulaic.utils.stateful_transforms import stateful_eval

from metareg.support.arrays import Ints, Mask
from metareg.tables.formula_scope import BUILT_IN_NAMES
from metareg.tables.formula_text import ALIAS
from metareg.tables.formula_values import FactorValue

LEARNED_TRANSFORMS = ("center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc")
ORDER_FREE_FUNCTIONS = {*TRANSFORMS, *BUILT_IN_NAMES} - {"lag"} | {
    f"np.{name}" for name, value in vars(np).items() if isinstance(value, np.ufunc)
}
NESTED_SCOPES = ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@lru_cache(1024)
def split_inputs(code: str) -> tuple[list[str], list[ast.Call]]:
    """Return the aliases that `code` reads outside any lag, and its outermost lags."""
    aliases, lags, pending = [], [], [ast.parse(code, mode="eval").body]
    while pending:
        match node := pending.pop():
            case ast.Call(ast.Name("lag"), [_, *_]) | ast.Call(
                ast.Attribute(attr="shift" | "diff" | "pct_change")
            ):
                lags.append(node)
            case ast.Name(name) if ALIAS.fullmatch(name):
                aliases.append(name)
            case _ if isinstance(node, NESTED_SCOPES):
                aliases += ALIAS.findall(ast.unparse(node))
            case _:
                pending += _list_operands(node)
    return aliases, lags


@lru_cache(1024)
def _list_functions(code: str) -> set[str]:
    nodes = ast.walk(ast.parse(code, mode="eval"))
    return {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}


def _list_operands(node: ast.AST) -> list[ast.expr]:
    children = (
        child.value if isinstance(child, ast.keyword) else child
        for child in ast.iter_child_nodes(node)
    )
    return [child for child in children if isinstance(child, ast.expr)]


def _restrict_learning(transform: Any, rows: Mask) -> Any:
    """Make a stateful `transform` learn from the values in `rows` that are not missing."""

    def apply_transform(values: Any, *args: Any, _state: Any, **options: Any) -> Any:
        if np.shape(values) != rows.shape or (usable := rows & ~np.asarray(pd.isna(values))).all():
            return transform(values, *args, _state=_state, **options)
        learned = transform(values[usable], *args, _state=_state, **options)
        if isinstance(learned, dict):  # A spline rejects values outside the range that it learned.
            values = np.where(usable, values, np.nan)
        return transform(values, *args, _state=_state, **options)

    return stateful_transform(apply_transform)


@dataclass(frozen=True)
class Evaluator:
    """Evaluates the code of a formula's factors.

    Attributes
    ----------
    arrays
        Each alias's values in all rows.
    scope
        The other names that the code may use.
    state
        What the stateful transforms have learned. Evaluation adds to it.
    rows
        The rows whose values are needed. The stateful transforms learn from these.
    """

    arrays: Mapping[str, Any]
    scope: Mapping[str, Any]
    state: dict[str, Any]
    rows: Mask

    @cached_property
    def _names(self) -> dict[str, Any]:
        return {**TRANSFORMS, **self.scope}

    def _run_code(self, code: str, **variables: Any) -> Any:
        # The explicit dtype stops pandas from converting an object array to its string dtype.
        for alias in self.arrays.keys() & ALIAS.findall(code):
            array = self.arrays[alias]
            variables[alias] = pd.Series(array, dtype=array.dtype, name=alias, copy=True)
        if code in variables:
            return variables[code]
        for name in LEARNED_TRANSFORMS:
            if f"{name}(" in code and name not in self.scope:
                variables[name] = _restrict_learning(TRANSFORMS[name], self.rows)
        return stateful_eval(code, self._names | variables, None, self.state, None)

    def evaluate_factor(self, code: str) -> tuple[FactorValue, Mask]:
        """Return the value of `code` in every row, and the mask of the rows where it is missing."""
        try:
            missing = self._find_missing_inputs(code)
            if self.rows.all() or self._depends_on_order(code):
                value = FactorValue.from_result(self._run_code(code), len(self.rows))
            else:
                value = self._evaluate_subset(code, np.flatnonzero(self.rows))
                value = value.select_rows(np.cumsum(self.rows) - 1)
        except Exception as error:
            raise FactorEvaluationError(
                f"Unable to evaluate factor `{code}`. [{type(error).__name__}: {error}]"
            ) from error
        return value, missing | value.find_missing_rows()

    def _select_rows(self, code: str, indices: Ints) -> Evaluator:
        arrays = {alias: self.arrays[alias][indices] for alias in ALIAS.findall(code)}
        return replace(self, arrays=arrays, rows=self.rows[indices])

    def _evaluate_subset(self, code: str, indices: Ints) -> FactorValue:
        return FactorValue.from_result(
            self._select_rows(code, indices)._run_code(code), len(indices)
        )

    def _depends_on_order(self, code: str) -> bool:
        """Return whether shuffling the rows changes their values, as for ``x.diff()``."""
        if split_inputs(code)[1]:
            return True
        functions = _list_functions(code)
        if functions <= ORDER_FREE_FUNCTIONS and all(
            self.scope.get(name) is BUILT_IN_NAMES.get(name) for name in functions
        ):
            return False
        probe, indices = replace(self, state=deepcopy(self.state)), np.flatnonzero(self.rows)
        order = np.random.default_rng(0).permutation(len(indices))[::-1]
        expected = probe._evaluate_subset(code, indices).select_rows(order)
        return not expected.is_close(probe._evaluate_subset(code, indices[order]))

    def _find_missing_inputs(self, code: str) -> Mask:
        """Mask the rows in which `code` reads a missing value, which a comparison would hide."""
        aliases, lags = split_inputs(code)
        missing = np.zeros(len(self.rows), dtype=bool)
        for alias in aliases:
            missing |= pd.isna(self.arrays[alias])
        for lag in lags:
            missing |= self._find_nan_rows(self._run_code(ast.unparse(lag)))
            # Apply the same lag to a column that marks the operand's missing inputs.
            probe, marker = copy(lag), ast.Name("_marker_")
            if isinstance(lag.func, ast.Attribute):
                operand, probe.func = lag.func.value, ast.Attribute(marker, lag.func.attr)
            else:
                operand, probe.args = lag.args[0], [marker, *lag.args[1:]]
            if isinstance(self._run_code(operand_code := ast.unparse(operand)), pd.Series):
                markers = pd.Series(np.where(self._find_missing_inputs(operand_code), np.nan, 1))
                missing |= self._find_nan_rows(self._run_code(ast.unparse(probe), _marker_=markers))
        return missing

    def _find_nan_rows(self, result: Any) -> Mask:
        if isinstance(result, pd.Series | np.ndarray) and result.shape == self.rows.shape:
            return np.asarray(pd.isna(result))
        return np.full(len(self.rows), isinstance(result, float) and np.isnan(result))

    def find_domain_errors(self, code: str) -> Iterator[tuple[str, int, list[Any]]]:
        """Yield the code, first row and operands of each operation that turns numbers into NaN."""
        if not (self.rows.all() or self._depends_on_order(code)):
            indices = np.flatnonzero(self.rows)
            for operation, row, values in self._select_rows(code, indices).find_domain_errors(code):
                yield operation, indices[row], values
            return

        def run_node(node: ast.expr) -> tuple[Any, int]:
            errors: list[str] = []
            if isinstance(node, ast.Starred | ast.Slice):  # These are not valid on their own.
                return None, 0
            with np.errstate(invalid="call", call=lambda kind, _: errors.append(kind)):
                return self._run_code(ast.unparse(node)), len(errors)

        pending = [ast.parse(code, mode="eval").body]
        while pending:
            if isinstance(node := pending.pop(), NESTED_SCOPES):
                continue
            pending += (operands := _list_operands(node))
            if not isinstance(node, ast.Call | ast.BinOp):
                continue
            (result, error_count), inputs = run_node(node), [run_node(each) for each in operands]
            # pandas hides the floating-point errors of operators, but not those of functions.
            if isinstance(node, ast.Call) and error_count <= sum(count for _, count in inputs):
                continue
            columns = [v for v, _ in inputs if isinstance(v, pd.Series | np.ndarray)]
            columns = [column for column in columns if column.shape == self.rows.shape]
            invalid = self.rows & self._find_nan_rows(result)
            for value, _ in inputs:
                invalid &= ~self._find_nan_rows(value)
            for row in np.flatnonzero(invalid)[:1]:
                yield ast.unparse(node), row, [np.asarray(column).item(row) for column in columns]
