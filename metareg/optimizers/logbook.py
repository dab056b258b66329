"""The values that an optimizer logs during a run."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
lazy import pandas as pd

Value = float | int | bool | str | None
#: `evals`, `seconds` and each logged name, with an entry for each call. None is a missing value.
LogColumns = dict[str, list[Value]]

RESERVED_NAMES = ("problem", "optimizer", "seed", "evals", "seconds")
MAX_VALUES = 1_000_000  # Calls × names, in one run
MAX_STRING_LENGTH = 200


class Logbook:
    """The calls of `Run.log` so far."""

    def __init__(self) -> None:
        self._rows: list[tuple[int, float, dict[str, Value]]] = []
        self._names: dict[str, None] = {}  # An ordered set

    def add(self, evals: int, seconds: float, values: dict[str, Any]) -> None:
        """Check the values of one call, and store them."""
        row = {name: _convert_value(name, value) for name, value in values.items()}
        names = self._names
        if not row.keys() <= names.keys():
            for name in row.keys() & RESERVED_NAMES:
                raise ValueError(
                    f"run.log cannot take the name {name!r}: it is a reserved column. "
                    f"Choose a name other than {', '.join(RESERVED_NAMES)}."
                )
            names = names | dict.fromkeys(row)
        if (len(self._rows) + 1) * max(1, len(names)) > MAX_VALUES:
            raise RuntimeError(
                f"A run may log {MAX_VALUES:,} values, counted as calls × names. Log less often."
            )
        self._names = names
        self._rows.append((evals, seconds, row))

    def to_columns(self) -> LogColumns:
        """Return the values by name, or an empty dict if nothing was logged."""
        if not self._rows:
            return {}
        evals, seconds, rows = map(list, zip(*self._rows, strict=True))
        value_columns = {name: [row.get(name) for row in rows] for name in self._names}
        return {"evals": evals, "seconds": seconds} | value_columns


def build_log_table(logs: list[LogColumns]) -> pd.DataFrame:
    """Concatenate the logs of several runs. A missing value is NaN."""
    table = {}
    for name in dict.fromkeys(["evals", "seconds", *(name for log in logs for name in log)]):
        parts = (log.get(name) or [None] * len(log["evals"]) for log in logs if log)
        table[name] = [math.nan if value is None else value for part in parts for value in part]
    return pd.DataFrame(table).astype({"evals": "int64", "seconds": "float64"})


def _convert_value(name: str, value: Any) -> Value:
    """Convert a value to a type that round-trips through pickle and JSON."""
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | Integral):
        return int(value) if -(2**63) <= int(value) < 2**63 else float(value)
    if isinstance(value, Real):
        return _convert_value(name, float(value))
    if not isinstance(value, str):
        raise TypeError(
            f"run.log cannot store {name!r}, of type {type(value).__name__}. "
            "Pass one number, bool or string for each name."
        )
    if len(value) > MAX_STRING_LENGTH:
        raise ValueError(
            f"run.log cannot store {name!r}, a string of length {len(value)}: "
            f"the limit is {MAX_STRING_LENGTH} characters."
        )
    return str(value)
