"""A regression's numeric X and y, with the labels and encoding of the input table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from metareg.support.arrays import MAX_MAGNITUDE, Floats, Ints, Mask, as_numbers, as_table
from metareg.support.checks import check_choice
from metareg.support.designs import (
    Design,
    check_no_infinity,
    find_marked_cells,
    get_stored_values,
    stack_designs,
    to_dense,
)
from metareg.support.errors import InvalidDataError
from metareg.support.pages import format_list
from metareg.tables.columns import (
    Encoding,
    as_frame,
    check_unique_columns,
    convert_new_rows,
    convert_to_floats,
    extract_numeric_matrix,
    infer_column_type,
    infer_encoding,
    is_boolean_column,
    is_missing,
    require_frame,
)
from metareg.tables.formula_text import rewrite_formula
from metareg.tables.steps import Steps


@dataclass(frozen=True, eq=False)
class Data:
    """The complete rows of a table, as numbers.

    Attributes
    ----------
    design, y : ndarray
        The encoded predictors and the response of the complete rows. The predictors are a sparse
        array if a factor has many levels.
    names : list
        The names of X's columns.
    target : object
        The name of the response.
    index : Index or None
        The labels of all input rows, if they have any.
    used : ndarray of bool
        For each input row, whether it is complete.
    fit_intercept : bool
        Whether the model has an intercept.
    encode : callable
        Converts new rows to the columns of X.
    roles : mapping
        How each input column is used. Empty if all are numeric.
    unused : mapping
        Why each other column of a file is not used.
    terms : mapping
        The indices in X of each term's columns. Empty if every column is a term.
    formula : str or None
        The formula's text, if there is one.
    references : mapping
        The reference level of each factor that has one, by its column or its text in the formula.
    variables : mapping
        The complete rows of the columns that X was made from. Empty if X needed no encoding.
    row_names : Series or None
        The file's name for each input row, if the rows are labelled by number.
    encoding : str or None
        The encoding of the text file that was read, if it is not UTF-8.
    steps : Steps or None
        The level shifts, if they were sought. Their columns come last in X.
    """

    design: Design
    y: Floats
    names: list[Any]
    target: Any
    index: pd.Index | None
    used: Mask
    fit_intercept: bool
    encode: Callable[[Any], Design]
    roles: Mapping[Any, str]
    unused: Mapping[Any, str] = field(default_factory=dict)
    terms: Mapping[Any, Sequence[int]] = field(default_factory=dict)
    formula: str | None = None
    references: Mapping[Any, Any] = field(default_factory=dict)
    variables: Mapping[Any, Any] = field(default_factory=dict)
    row_names: pd.Series | None = None
    encoding: str | None = None
    steps: Steps | None = None

    @cached_property
    def X(self) -> Floats:
        """The design as a dense array."""
        return to_dense(self.design)

    @property
    def is_complete(self) -> bool:
        """Whether every input row is used."""
        return self.design.shape[0] == len(self.used)

    @property
    def predictor_count(self) -> int:
        """The number of X's columns that precede those of any `steps`."""
        return len(self.names) - (self.steps.column_count if self.steps else 0)

    @property
    def columns_by_term(self) -> Mapping[Any, Sequence[int]]:
        """The indices in X of each term's columns. Those of `steps` belong to no term."""
        return self.terms or {self.names[j]: [j] for j in range(self.predictor_count)}

    @property
    def labels(self) -> pd.Index:
        """The labels of all input rows: the index, or else positions from 0."""
        return pd.RangeIndex(len(self.used)) if self.index is None else self.index

    def format_row_labels(self, rows: Any) -> pd.Index:
        """Return display labels for the input `rows`: each label, and its entry in `row_names`."""
        labels = self.labels[rows]
        if isinstance(labels, pd.DatetimeIndex):  # Midnight is left out.
            labels = labels.astype(str)
        if self.row_names is None:
            return labels
        label_text = labels.astype(str)
        names = self.row_names.iloc[rows].astype("string").fillna("").to_numpy(dtype=object)
        return label_text.where(
            (names == "") | (names == label_text), label_text + " (" + names + ")"
        )

    @property
    def columns(self) -> dict[Any, str]:
        """How each column is used."""
        roles = self.roles or dict.fromkeys(self.names[: self.predictor_count], "number")
        unused = {name: f"not used ({reason})" for name, reason in self.unused.items()}
        response = {} if self.y is None else {self.target: "response"}
        return {**response, **roles, **unused}

    def describe_columns(self) -> list[str]:
        """Describe which columns have which role, as paragraphs for a summary."""
        by_role: dict[str, list[Any]] = {}
        for name, role in self.columns.items():
            by_role.setdefault(role, []).append(name)
        lines = [f"{role.capitalize()}: {format_list(names)}." for role, names in by_role.items()]
        lines += [f"Encoding: {self.encoding}."] if self.encoding else []
        return [" ".join(lines)]


def prepare_data(X: Any, y: Any, fit_intercept: bool = True) -> Data:
    """Convert arrays or frames to `Data`. If X is a frame, y may name one of its columns."""
    if y is None:
        raise ValueError("y is missing (y=None). Pass X and y, or a formula and data=.")
    frame = as_frame(X)
    if frame is None:
        if isinstance(y, str):
            raise ValueError(
                f"y={y!r} is a column name, so X must be a data frame, not {type(X).__name__}."
            )
        response, target = _extract_response(y)
        table, response = as_table(X, response)
        names = [f"x{j}" for j in range(1, table.shape[1] + 1)]
        index = y.index if isinstance(y, pd.Series | pd.DataFrame) else None
        table, encode = table.copy(order="K"), PositionalEncoder(len(names))
        return build_complete_data(table, response, names, target, index, fit_intercept, encode)
    check_unique_columns(frame)
    names = frame.columns.tolist()
    if isinstance(y, str):
        check_choice("column", y, names)
        return _prepare_columns(
            frame, [name for name in names if name != y], frame[y], fit_intercept
        )
    labelled = isinstance(y, pd.Series | pd.DataFrame) and isinstance(X, pd.Series | pd.DataFrame)
    if labelled and len(y) == len(frame):  # `as_table` reports a length mismatch.
        _check_aligned(frame.index, y.index)
    return _prepare_columns(frame, names, y, fit_intercept)


def prepare_listed_columns(formula: str, data: Any, fit_intercept: bool) -> Data | None:
    """Prepare the columns that `formula` lists, or return None if it has any other term.

    This fast path avoids formulaic, which takes longer than a small fit.
    """
    if (frame := as_frame(data)) is None:
        return None
    check_unique_columns(frame)
    names = _parse_listed_columns(formula, tuple(frame.columns.tolist()))
    if not names or (y := frame[names[0]]).dtype.kind not in "iuf":
        return None
    if not fit_intercept and any(is_boolean_column(frame[name]) for name in names):
        return None  # A boolean is a factor, which may then have a dummy for each level.
    prepared = _prepare_columns(frame, names[1:], y, fit_intercept)
    return replace(prepared, formula=formula, terms=prepared.columns_by_term)


@lru_cache(64)
def _parse_listed_columns(formula: str, columns: tuple[Any, ...]) -> list[str]:
    return rewrite_formula(formula, columns).listed_columns


def _prepare_columns(frame: pd.DataFrame, names: list[Any], y: Any, fit_intercept: bool) -> Data:
    """Encode the predictors `names` of `frame`, and the response `y`."""
    response, target = _extract_response(y)
    response = as_table(np.empty((len(frame), 0)), response)[1]
    if (table := extract_numeric_matrix(frame, names)) is not None:
        return build_complete_data(
            table, response, names, target, frame.index, fit_intercept, ColumnEncoder(names)
        )

    columns = [infer_column_type(frame[name]) for name in names]
    used, index = find_complete_rows(columns, ~np.isnan(response)), frame.index
    if np.count_nonzero(used) < len(used):
        columns, index = [column[used] for column in columns], index[used]
    encodings: list[Encoding] = []
    for column in columns:  # With no intercept, one factor keeps all its levels.
        has_constant = fit_intercept or any(e.kind == "factor" for e in encodings)
        encodings.append(infer_encoding(column, all_levels=not has_constant))
    design = stack_designs(
        [encode_column(column) for encode_column, column in zip(encodings, columns, strict=True)]
    )
    encoded_names, encode = (
        [name for e in encodings for name in e.names],
        ColumnEncoder(names, encodings),
    )
    indices = iter(range(len(encoded_names)))
    return replace(
        build_complete_data(
            design, response[used], encoded_names, target, index, fit_intercept, encode
        ),
        used=used,
        index=frame.index.copy(deep=True),
        variables={column.name: column.array.copy() for column in columns},
        roles={e.column: e.role for e in encodings},
        terms={e.column: [next(indices) for _ in e.names] for e in encodings},
        references={e.column: e.levels[0] for e in encodings if e.kind == "factor" and e.first},
    )


def find_complete_rows(columns: Sequence[pd.Series], candidate_rows: Mask) -> Mask:
    """Mask the `candidate_rows` with a value in every column. Fewer than two are an error."""
    missing = np.array([is_missing(column) for column in columns], bool).reshape(
        -1, len(candidate_rows)
    )
    used = candidate_rows & ~missing.any(axis=0)
    if np.count_nonzero(used) < 2:
        _check_complete_row_count(missing.sum(axis=1), [column.name for column in columns], used)
    return used


def build_complete_data(
    X: Design,
    y: Floats,
    names: list[Any],
    target: Any,
    index: pd.Index | None,
    fit_intercept: bool,
    encode: Callable[[Any], Design],
) -> Data:
    """Drop the rows with missing values, and reject infinite values. A complete X is not copied."""
    used: Any = np.ones(len(y), dtype=bool)
    values = get_stored_values(X)
    if all(
        part.size == 0 or -MAX_MAGNITUDE <= part.min() <= part.max() <= MAX_MAGNITUDE
        for part in (values, y)
    ):
        y = y.copy()
    else:
        rows, columns = find_marked_cells(X, np.isnan(values))
        used = ~np.isnan(y)
        used[rows] = False
        missing_counts = np.append(np.bincount(columns, minlength=len(names)), np.isnan(y).sum())
        _check_complete_row_count(missing_counts, [*names, target], used)
        X, y = X[used], y[used]
        labels = np.flatnonzero(used) if index is None else index[used]
        check_no_infinity(X, names, labels)
        check_no_infinity(y[:, None], [target], labels)
    index = None if index is None else index.copy(deep=True)
    return Data(X, y, names, target, index, used, bool(fit_intercept), encode, {})


def _check_complete_row_count(missing_counts: Ints, names: Sequence[Any], used: Mask) -> None:
    """If fewer than two rows are `used`, raise an error naming the most incomplete column."""
    if np.count_nonzero(used) < 2 and missing_counts.any():
        column_index = int(missing_counts.argmax())
        raise InvalidDataError(
            f"Too few rows are complete: column {names[column_index]!r} is missing in "
            f"{missing_counts[column_index]:,} of {len(used):,}."
        )


def _check_aligned(x_index: pd.Index, y_index: pd.Index) -> None:
    if x_index.equals(y_index):
        return
    if x_index.is_unique and set(x_index) == set(y_index):
        raise InvalidDataError(
            "X and y have the same row labels in different orders. Use y.loc[X.index]."
        )
    raise InvalidDataError(
        "X and y have different row labels. Select the same rows of both, or pass y.to_numpy() "
        "to pair them by position."
    )


def _extract_response(y: Any) -> tuple[Any, Any]:
    """Return the response's values and its name."""
    if not isinstance(y, pd.Series):
        if (table := as_frame(y)) is None:
            return y, "y"
        if table.shape[1] != 1:
            raise InvalidDataError(f"y must be one column, but it has {table.shape[1]}.")
        y = table.iloc[:, 0]
    if y.name in (None, 0, ""):
        y = y.rename("y")
    return convert_to_floats(y), y.name


@dataclass(frozen=True)
class PositionalEncoder:
    """Encodes new rows whose columns are matched by position."""

    column_count: int

    def __call__(self, new_data: Any) -> Floats:
        """Convert new rows to a matrix, and check its width."""
        table = as_numbers(new_data, "X")
        if table.ndim < 2:
            table = table.reshape((-1, 1) if self.column_count == 1 else (1, -1))
        if table.ndim != 2 or table.shape[1] != self.column_count:
            raise InvalidDataError(
                f"The fit has {self.column_count} predictors, but X has shape {table.shape}."
            )
        return table


@dataclass(frozen=True)
class ColumnEncoder:
    """Encodes new rows whose columns are matched by name."""

    columns: list[Any]
    encodings: Sequence[Encoding] = ()

    def __call__(self, new_data: Any) -> Design:
        """Select the fitted columns from new rows, and encode them as in the fit."""
        frame = (require_frame if self.encodings else convert_new_rows)(new_data, self.columns)
        if frame is None:
            return PositionalEncoder(len(self.columns))(new_data)
        if (
            not self.encodings
            and (table := extract_numeric_matrix(frame, self.columns)) is not None
        ):
            return table
        encodings = self.encodings or [Encoding(name, "number") for name in self.columns]
        return stack_designs(
            [column_encoding(frame[column_encoding.column]) for column_encoding in encodings]
        )
