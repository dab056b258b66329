"""`fit(steps=True)`: append a column for each step to the table, which any method then fits."""

from dataclasses import replace
from typing import Any

import numpy as np

from metareg.optimizers import minimize
from metareg.optimizers.strongest import apply_strongest_settings
from metareg.regression.inputs import RowInputs
from metareg.regression.steps.detection import MIN_ROWS, build_short_auto, detect_steps
from metareg.support.designs import stack_designs
from metareg.support.errors import InvalidDataError, format_option
from metareg.support.pages import format_cell, format_count
from metareg.tables import Data
from metareg.tables.steps import LastLevelEncoder, Steps


def append_steps(data: Data, inputs: RowInputs, optimizer: Any, *settings: Any) -> Data:
    """Search for steps with `optimizer` and the further `settings` of `minimize`."""
    n, p = data.design.shape
    if n < (min_rows := MIN_ROWS + 2 * p):
        raise InvalidDataError(
            f"Too few rows: there are {n:,}, and {format_option('steps', True)} with "
            f"{format_count(p, 'predictor')} needs at least {min_rows:,}."
        )
    optimizer = build_short_auto() if optimizer is None else apply_strongest_settings(optimizer)
    times = np.flatnonzero(data.used)
    steps = detect_steps(
        data.X,
        data.y,
        times,
        data.fit_intercept,
        inputs.weights,
        lambda problem: minimize(problem, optimizer, *settings),
    )
    if not steps.column_count:
        return replace(data, steps=steps)
    columns, names = steps.build_columns(times), _name_columns(data, steps)
    return replace(
        data,
        design=stack_designs([data.design, columns]),
        names=[*data.names, *names],
        encode=LastLevelEncoder(data.encode, columns[-1].copy()),
        steps=steps,
    )


def format_step_labels(data: Data, rows: Any) -> list[str]:
    """Format the labels of these complete rows."""
    return list(map(format_cell, data.format_row_labels(np.flatnonzero(data.used)[rows])))


def _name_columns(data: Data, steps: Steps) -> list[str]:
    """Name the appended columns. Primes set apart a name that the table already has."""
    proposed = [f"step[{label}]" for label in format_step_labels(data, steps.rows)]
    proposed += [f"trend^{k}".removesuffix("^1") for k in range(1, steps.trend_degree + 1)]
    names: list[str] = []
    for name in proposed:
        while name in (*data.names, *data.terms, *names, data.target):
            name += "'"
        names.append(name)
    return names
