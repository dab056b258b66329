"""The inputs that have a value for each row: weights, offsets, trials, clusters, keep and drop."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from metareg.regression.binary_response import Levels, encode_response, has_two_labels
from metareg.regression.formula_inputs import RowExpression, extract_row_inputs
from metareg.support.arrays import Floats, Ints, Mask, check_finite, select_rows
from metareg.support.checks import check_choice
from metareg.support.errors import InvalidDataError, format_option
from metareg.support.families import FAMILIES, Family
from metareg.support.warning_filters import preserve_warning_filters
from metareg.tables import Data, prepare_data
from metareg.tables.columns import as_frame, convert_to_floats
from metareg.tables.data import prepare_listed_columns
from metareg.tables.names import mentions_name
lazy from metareg.tables.formula import prepare_formula

COLUMN_INPUTS = "weights", "offset", "trials", "cluster"  # Those that may name a column


@dataclass(frozen=True)
class RowInputs:
    """The inputs of the rows that are fitted. Each is None unless the user gave it.

    Attributes
    ----------
    weights, unit
        The precisions over their median, and that median.
    offset
        The known part of the linear predictor. Without a family, it is subtracted from y.
    family, trials, levels
        The response's distribution, its trials, and any labels that were coded as 0 and 1.
    clusters
        Each row's cluster, counted from 0.
    verified
        The rows to keep at full weight.
    dropped
        Over all input rows: those that the user left out, by name or by a weight of 0.
    names
        For each input that was given as a column's name or in the formula, that text.
    """

    weights: Floats | None = None
    unit: float = 1.0
    offset: Floats | None = None
    family: Family | None = None
    trials: Floats | None = None
    levels: Levels = ()
    clusters: Ints | None = None
    verified: Mask | None = None
    dropped: Mask | None = None
    names: dict[str, str | RowExpression] = field(default_factory=dict)

    @property
    def task_fields(self) -> dict[str, Any]:
        """The fields of a `FitTask` that define its model."""
        offset = None if self.family is None else self.offset
        fields = {"weights": self.weights, "family": self.family, "trials": self.trials}
        return fields | {"offset": offset}


def prepare_inputs(
    X: Any,
    y: Any,
    data: Any,
    intercept: bool,
    context: Mapping[str, Any],
    family: str | None = None,
    **given: Any,
) -> tuple[Data, RowInputs]:
    """Convert the arguments of `metareg.fit` to numbers. `context` holds the caller's variables."""
    formula = X if isinstance(X, str) else None
    if formula is None and data is not None:
        raise ValueError(f"data= needs a formula, but X is a {type(X).__name__}. Leave it out.")
    source = X if formula is None else y if data is None else data
    given = {name: value for name, value in given.items() if value is not None}
    written = formula
    if formula is not None:
        formula, given = extract_row_inputs(formula, given)
    distribution = _resolve_family(family, "trials" in given)
    levels: Levels = ()
    if distribution is not None and distribution.has_trials:
        source, y, levels = encode_response(source, y, formula)
    frame = as_frame(source) if given else None

    def convert_rows(rows: Mask | None) -> Data:
        table = all_rows = source
        response = y
        if frame is not None and rows is not None:
            named = (k for kind in COLUMN_INPUTS for k in _list_columns(given.get(kind), frame))
            all_rows = frame.drop(columns=[k for k in named if not _is_named(k, formula, y)])
            table = all_rows[rows]
            if formula is None and y is not None and not isinstance(y, str):
                response = pd.Series(
                    convert_row_values("y", y, frame, frame.index)[rows], table.index
                )
                response.name = getattr(y, "name", None) or "y"
        if formula is None:
            return prepare_data(table, response, intercept)
        if listed := prepare_listed_columns(formula, table, intercept):
            return listed
        prepared = prepare_formula(formula, all_rows, {"np": np, **context}, intercept, rows)
        return prepared if rows is None else replace(prepared, used=prepared.used[rows])

    is_array = not given and type(X) is type(y) is np.ndarray  # Then pandas is not called.
    with nullcontext() if is_array else preserve_warning_filters():
        try:
            if given:
                table, inputs = _align_row_inputs(convert_rows, frame, given, context)
            else:
                table, inputs = convert_rows(None), RowInputs()
        except InvalidDataError as error:
            if not has_two_labels(source, y, formula):
                raise
            option = format_option("family", "binomial")
            raise InvalidDataError(
                f"{error} For a response of two labels, give {option}."
            ) from None
    if written != formula:
        table = replace(table, formula=written)
    if distribution is not None:
        distribution.check_response(table.y, inputs.trials, table.labels[table.used], table.target)
        inputs = replace(inputs, family=distribution, levels=levels)
        return replace(table, y=table.y.round()), inputs
    return table if inputs.offset is None else replace(table, y=table.y - inputs.offset), inputs


def _resolve_family(name: str | None, has_trials: bool) -> Family | None:
    check_choice("family", "gaussian" if name is None else name, ["gaussian", *FAMILIES])
    family = FAMILIES.get(name or "")
    if has_trials and not (family and family.has_trials):
        raise ValueError(
            f"{format_option('trials')} and cbind() need {format_option('family', 'binomial')}. "
            f"Give the log of a count's exposure as {format_option('offset')}."
        )
    return family


def _list_columns(given: Any, frame: pd.DataFrame) -> list[Any]:
    if isinstance(given, RowExpression):
        return given.list_columns(frame)
    return [given] if isinstance(given, str) else []


def _is_named(column: str, formula: str | None, target: Any) -> bool:
    if formula is None:
        return isinstance(target, str) and column == target
    return mentions_name(formula, column)


def _align_row_inputs(
    convert: Callable[[Mask | None], Data],
    frame: pd.DataFrame | None,
    given: dict[str, Any],
    context: Mapping[str, Any],
) -> tuple[Data, RowInputs]:
    """Prepare a table, and align with it the `COLUMN_INPUTS`, `keep` and `drop` in `given`.

    Parameters
    ----------
    convert
        Converts the rows of `frame` that a mask marks, or all rows of the input if given None.
    frame
        The user's frame, or None for arrays. Rows are left out of it before it is converted, so
        that a level of which none remains is not the reference.
    """
    data = convert(None) if frame is None else None
    labels = frame.index if frame is not None else data.labels  # type: ignore[union-attr]
    kinds = [kind for kind in COLUMN_INPUTS if kind in given]
    values = {kind: convert_row_values(kind, given[kind], frame, labels, context) for kind in kinds}
    verified, dropped = (
        _mark_rows(kind, given.get(kind), frame, labels) for kind in ("keep", "drop")
    )
    for label in labels[verified & dropped][:1]:
        raise ValueError(
            f"Row {label} is in both {format_option('keep')} and {format_option('drop')}."
        )
    if "weights" in values:
        dropped |= values["weights"] == 0
    included = ~dropped & ~np.any([pd.isna(each) for each in values.values()], axis=0)
    if np.count_nonzero(included) < 2:
        raise InvalidDataError(
            f"Too few rows are left: {np.count_nonzero(included)}. The others are dropped, or "
            "have a weight of zero."
        )

    used = included.copy()
    if data is None:
        data = convert(included)
        used[included] = data.used
    else:
        used &= data.used
        data = replace(data, design=data.design[used[data.used]], y=data.y[used[data.used]])
    weights, offset, trials, groups = (select_rows(values.get(k), used) for k in COLUMN_INPUTS)
    unit = 1.0 if weights is None else float(np.median(weights))
    inputs = RowInputs(
        weights=None if weights is None else weights / unit,
        unit=unit,
        offset=offset,
        trials=trials,
        clusters=None if groups is None else pd.factorize(groups)[0],
        verified=verified[used] if verified.any() else None,
        dropped=dropped,
        names={kind: given[kind] for kind in kinds if isinstance(given[kind], str | RowExpression)},
    )
    index = data.index if frame is None else labels.copy(deep=True)
    return replace(data, used=used, index=index), inputs


def convert_row_values(
    kind: str,
    given: Any,
    frame: pd.DataFrame | None,
    labels: pd.Index,
    context: Mapping[str, Any] | None = None,
) -> Any:
    """Convert one of `COLUMN_INPUTS` to an array, with NaN for what is missing."""
    if isinstance(given, RowExpression):
        return given.evaluate(frame, context or {})
    if isinstance(given, Real) and kind != "cluster":
        given = np.full(len(labels), given)
    if isinstance(given, str):
        if frame is None:
            raise ValueError(f"{kind}={given!r} names a column, which needs a data frame.")
        check_choice("column", given, list(frame.columns))
        given = frame[given]
    _check_row_labels(kind, given, frame)
    table = as_frame(given)
    if table is None and np.ndim(given) == 1:
        table = pd.Series(given).to_frame(kind)
    if table is None or table.shape != (len(labels), 1):
        raise InvalidDataError(
            f"{kind} needs one value for each of the {len(labels):,} rows, but its shape is "
            f"{np.shape(given)}."
        )
    column = table.iloc[:, 0].set_axis(labels)
    if kind == "cluster":
        return np.where(column.isna(), np.nan, pd.factorize(column)[0])
    values = np.array(convert_to_floats(column))
    check_finite(np.where(np.isnan(values), 0, values)[:, None], [column.name], labels)
    for row in np.flatnonzero(values < 0)[: kind == "weights"]:
        raise InvalidDataError(
            f"The weight of row {labels[row]} is {values[row]:g}. None may be negative."
        )
    return values


def _check_row_labels(kind: str, given: Any, frame: pd.DataFrame | None) -> None:
    labelled = isinstance(given, pd.Series | pd.DataFrame)
    if labelled and frame is not None and not given.index.equals(frame.index):
        raise InvalidDataError(
            f"{kind} has other row labels than the data, or another order of them."
        )


def _mark_rows(kind: str, given: Any, frame: pd.DataFrame | None, labels: pd.Index) -> Mask:
    """Mark rows given by their labels, as `Fit.outliers` lists them, or by a mask."""
    if given is None:
        return np.zeros(len(labels), dtype=bool)
    named = pd.Index(given if pd.api.types.is_list_like(given) else [given])
    if pd.api.types.is_bool_dtype(named):
        if len(named) != len(labels):
            raise ValueError(
                f"{kind} is a mask of {len(named):,} rows, but there are {len(labels):,}."
            )
        _check_row_labels(kind, given, frame)
        return np.array(named, dtype=bool)
    is_column = len(named) == len(labels) or (named.has_duplicates and labels.is_unique)
    if is_column and len(named) > 2 and set(named.dropna()) <= {0, 1}:
        raise ValueError(
            f"{format_option(kind)} has {len(named):,} values that are 0 or 1, which could be a "
            "mask or row labels. Pass booleans, such as `column == 1`, or each label once."
        )
    for label in named[~named.isin(labels)][:1].tolist():
        raise ValueError(f"{kind} names the row {label!r}, which the data does not have.")
    return np.array(labels.isin(named))
