"""A fit's predictors as the user gave them, before any transform or coding."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.dates import date2num

from metareg.support.arrays import Floats
from metareg.tables import Data

GRID_SIZE, JITTER = 200, 0.2


class PredictorAxis(NamedTuple):
    """A column of the complete rows, and where each lies along an axis.

    Attributes
    ----------
    values, positions
        Each row's value and position. The rows of one level are jittered.
    grid, grid_positions
        The same for the values at which to draw the fit: the levels, or even steps.
    discrete
        Whether the column is a factor.
    """

    values: pd.Series
    positions: Floats
    grid: pd.Index
    grid_positions: Floats
    discrete: bool


def get_variables(data: Data) -> pd.DataFrame:
    """Get the columns from which the predictors were made."""
    if not data.variables:
        names = pd.Index(data.names[: data.predictor_count], object, tupleize_cols=False)
        return pd.DataFrame(data.X[:, : len(names)], columns=names)
    return pd.DataFrame(data.variables, copy=False)


def build_axis(data: Data, name: Any) -> PredictorAxis:
    """Lay out one of `get_variables` along an axis."""
    values = get_variables(data)[name]
    if _is_continuous(values):
        dated = values.dtype.kind == "M"
        steps: Any = pd.date_range if dated else np.linspace
        grid = pd.Index(steps(values.min(), values.max(), GRID_SIZE))
        if _can_encode(data, name, grid):  # Not so for the codes in C(name)
            to_position: Any = date2num if dated else lambda each: each.to_numpy(dtype=float)
            return PredictorAxis(values, to_position(values), grid, to_position(grid), False)
    codes, levels = pd.factorize(values, sort=True)
    positions = codes + np.random.default_rng(0).uniform(-JITTER, JITTER, len(codes))
    return PredictorAxis(values, positions, pd.Index(levels), np.arange(float(len(levels))), True)


def vary_column(data: Data, name: Any, values: Any) -> pd.DataFrame:
    """Make rows with these values of one column, and the others' medians or commonest levels."""
    frame = get_variables(data)
    typical = {
        other: column.iloc[[_find_typical_row(column)]].reset_index(drop=True)
        for other, column in frame.items()
    }
    rows = pd.DataFrame(typical).iloc[np.zeros(len(values), int)].reset_index(drop=True)
    rows[name] = values.array
    return rows


def _is_continuous(column: pd.Series) -> bool:
    return column.dtype.kind in "iufM"


def _find_typical_row(column: pd.Series) -> int:
    if _is_continuous(column):
        return int(column.argsort().iloc[len(column) // 2])
    codes = pd.factorize(column)[0]
    return int(np.argmax(codes == np.bincount(codes[codes >= 0]).argmax()))


def _can_encode(data: Data, name: Any, values: pd.Index) -> bool:
    try:
        data.encode(vary_column(data, name, values))
    except ValueError:
        return False
    return True
