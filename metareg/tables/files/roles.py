"""Which columns of a file are the response, the predictors and the rows' names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from metareg import datasets
from metareg.support.checks import check_choice
from metareg.support.errors import InvalidDataError, format_option
from metareg.support.files import FilePath
from metareg.support.pages import format_list
from metareg.tables.columns import convert_to_floats
from metareg.tables.data import Data, prepare_data
from metareg.tables.files.formats import Content
from metareg.tables.files.names import find_column, find_columns
from metareg.tables.files.options import ReadOptions
from metareg.tables.files.quantities import contains_times, parse_hours, parse_numeric_text
from metareg.tables.files.reader import read_content
from metareg.tables.files.unused import NOT_CHOSEN, find_non_predictors, find_row_names
from metareg.tables.files.value_parsing import contains_dates, parse_dates, unify_levels
from metareg.tables.names import mentions_name


@dataclass(frozen=True, eq=False)
class Table:
    """A file's columns by role, as `read_table` returns them. It unpacks as ``X, y, unused``.

    Attributes
    ----------
    X : DataFrame
        The predictors.
    y : Series or None
        The response, or None if the table was read without one. Two labels stay text.
    unused : dict
        For each other column, the reason why it is not used.
    row_names : Series or None
        The unused column that names the rows, if there is one and `id` was not given.
    encoding : str or None
        The encoding of a text file that is not in UTF-8.
    """

    X: pd.DataFrame
    y: pd.Series
    unused: dict[str, str]
    row_names: pd.Series | None = None
    encoding: str | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.X, self.y, self.unused))

    def data(self, fit_intercept: bool = True) -> Data:
        """Encode the table as numbers, keeping the reasons for the unused columns."""
        y = np.zeros(len(self.X)) if self.y is None else self.y
        data: Any = prepare_data(self.X, y, fit_intercept)
        data = replace(data, unused=self.unused, row_names=self.row_names, encoding=self.encoding)
        return replace(data, y=None, target=None) if self.y is None else data


def read_table(
    source: FilePath,
    target: str | None,
    *,
    id: str | None = None,
    predictors: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] = (),
    factors: str | Sequence[str] = (),
    missing: str | Sequence[str | float] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    needs_target: bool = True,
    needs_predictors: bool = True,
    also: Sequence[str] = (),
    formula: str | None = None,
) -> Table:
    """Read a table from a file, such as CSV, Excel or Parquet, as the command does.

    Parameters
    ----------
    source : str or path-like
        A path, "-" for standard input, or the name of a built-in data set.
    target : str or None
        The response's column. Case, accents and punctuation in names do not matter. None selects a
        built-in data set's own response.
    id : str, optional
        The column whose values name the rows. Without it, they are numbered from 1.
    predictors : sequence of str, optional
        The columns to use. By default all but ids, names, dates, notes and unnamed columns.
        Like `ignore` and `factors`, it may also be a comma-separated string.
    ignore : sequence of str, optional
        Columns to exclude.
    factors : sequence of str, optional
        Columns whose values are codes for levels, such as 1 and 2, or EU and NA.
    missing : sequence of str or float, optional
        Further markers of a missing value, such as "Undetermined" or -999.
    sheet : str, optional
        The workbook's sheet, if several hold a table.
    decimal : {".", ","}, optional
        The decimal mark, if the file is ambiguous.
    dates : {"dmy", "mdy"}, optional
        The order of a date such as 01/02/2024, if the file is ambiguous.
    encoding : str, optional
        The text's encoding, such as "cp1250". By default UTF-8, UTF-16 or Windows-1252.
    delimiter : str, optional
        The character between cells, or "tab" or "space". By default it is detected.
    header_row : int, optional
        The header's line or sheet row, counted from 1 with empty ones. By default it is detected.
        0 means that there is no header, and names the columns V1, V2 and so on.
    needs_target : bool, default True
        If False, a file may be read without a `target`, and `y` is then None.
    needs_predictors : bool, default True
        If False, `X` may have no column, as for a series with level shifts.
    also : list of str
        Columns that X must contain besides the predictors, such as weights or clusters.
    formula : str, optional
        Instead of `target`: X then contains the columns that this formula names, and the default
        predictors too if it has a dot.

    Returns
    -------
    Table
        The predictors `X`, the response `y`, and `unused`, which maps each other column to the
        reason why it is excluded.

    Raises
    ------
    InvalidDataError
        If the file cannot be parsed, or a value in it is invalid or ambiguous.

    Examples
    --------
    >>> X, y, unused = read_table("stackloss", "stack.loss", ignore=["air flow"])
    >>> X.shape, unused
    ((21, 2), {'Air.Flow': 'ignored'})
    """
    check_choice("dates", dates or "dmy", ["dmy", "mdy"])
    markers = [str(each).strip() for each in ([missing] if isinstance(missing, str) else missing)]
    options = ReadOptions(
        target, id, factors, markers, sheet, decimal, encoding, delimiter, header_row
    )
    if built_in := datasets.built_in(source):
        content = Content(datasets.table(built_in), {}, {})
        target = target or (None if formula else content.frame.columns[-1])
    else:
        content = read_content(source, options)
    frame = content.frame.set_axis(pd.RangeIndex(1, len(content.frame) + 1))
    if markers:
        frame = frame.mask(frame.isin(options.missing_values))
    if target is None and needs_target and not formula:
        option, names = format_option("target"), ", ".join(frame.columns[:30])
        raise ValueError(f"Name the response with {option}. The columns are: {names}.")
    y: Any = None
    if target is not None:
        y = frame[target := find_column(target, frame)]
        y = _parse_unique_values(parse_hours, y) if contains_times(y) else y
        y = _parse_response(y.rename(target))
    unused = dict.fromkeys(find_columns(ignore, frame), "ignored")
    if id is not None:
        id = find_column(id, frame)
        unused[id] = "names the rows"
    factors, also = find_columns(factors, frame), find_columns(also, frame)
    if formula is not None:
        also += [name for name in frame if mentions_name(formula, name) and name not in unused]
        predictors = predictors if mentions_name(formula, ".") else []
    if predictors is None:
        unused |= {name: why for name, why in content.unused.items() if name not in also}
        assigned = frame.columns.intersection([target, *unused, *factors, *also])
        unused |= {} if built_in else find_non_predictors(frame.drop(columns=assigned), not factors)
        selected = [name for name in frame.columns if name != target and name not in unused]
    else:
        selected = list(dict.fromkeys([*find_columns(predictors, frame), *also]))
        remaining = set(frame.columns) - {target, *selected}
        unused = {name: unused.get(name, NOT_CHOSEN) for name in frame.columns if name in remaining}
    if invalid := [name for name in content.errors if name in (target, id, *selected)]:
        raise InvalidDataError(content.errors[invalid[0]])
    if target in selected or (needs_predictors and not (selected or formula)):
        reasons = [f" {name!r} is not used ({why})." for name, why in unused.items()]
        raise ValueError(
            f"The predictors must be columns other than the response {target!r}, "
            f"but they are {format_list(selected) or 'none'}.{''.join(reasons[:5])}"
        )
    X = frame[selected].copy(deep=False)
    for name in set(factors) & set(selected):
        X[name] = X[name].convert_dtypes().astype("category")  # Level 2, and not 2.0
    for name in X.select_dtypes(exclude=["number", "bool", "category"]):
        X[name] = _parse_text_column(X[name], dates)
    labels = frame.index if id is None else _build_row_labels(frame[id])
    row_names = find_row_names(frame, unused) if id is None else None
    y = y if y is None else y.set_axis(labels)
    return Table(X.set_axis(labels), y, unused, row_names, content.encoding)


def _parse_response(column: pd.Series) -> pd.Series:
    """Read the response as numbers or, for a binomial fit, as two labels."""
    is_text = column.dtype.kind == "O" and pd.to_numeric(column[:100], "coerce").isna().all()
    if is_text and (labels := unify_levels(column)).nunique() == 2:
        return labels
    return pd.Series(convert_to_floats(column), column.index, name=column.name)


def _parse_text_column(column: pd.Series, order: str | None) -> pd.Series:
    """Read a predictor's text as dates, times, numbers or levels."""
    if contains_dates(column):
        return _parse_unique_values(lambda cells: parse_dates(cells, order), column)
    if contains_times(column):
        return _parse_unique_values(parse_hours, column)
    return unify_levels(parse_numeric_text(column))


def _parse_unique_values(parse: Callable[[pd.Series], pd.Series], column: pd.Series) -> pd.Series:
    """Apply `parse` once to each unique value, since dates and times are slow to parse."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    first_indices = np.unique(codes, return_index=True)[1]
    return parse(column.iloc[first_indices]).iloc[codes].set_axis(column.index)


def _build_row_labels(column: pd.Series) -> pd.Index:
    """Make row labels, adding the row's number to any that is blank or repeated."""
    text = column.astype("string").fillna("")
    is_ambiguous = text.duplicated(keep=False) | (text == "")
    numbered = (text + " (row " + text.index.astype(str) + ")").str.lstrip()
    return pd.Index(text.mask(is_ambiguous, numbered).tolist(), name=column.name)
