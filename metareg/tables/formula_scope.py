"""The names that a formula may use besides columns: R's functions and the caller's variables."""

import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import C, ContrastsRegistry

from metareg.support.errors import InvalidDataError, format_option
from metareg.support.pickling import Pickler
from metareg.tables.formula_text import AliasedFormula


def encode_factor(values: Any, contrasts: Any = None, *, levels: Any = None, **options: Any) -> Any:
    """Call formulaic's ``C`` without the unused levels, so that none of them is the reference."""
    if levels is not None:
        values = pd.Series(np.asarray(values))
        for level in values[values.notna() & ~values.isin(levels)][:1]:
            raise InvalidDataError(f"{level!r} is not among the levels {list(levels)}")
        values = values.astype(pd.CategoricalDtype(levels))
    if hasattr(values, "cat"):
        values = values.cat.remove_unused_categories()
        if contrasts is None and not options:
            return values  # formulaic applies treatment contrasts to a categorical column.
    return C(values, contrasts, **options)


def factor(values: Any, levels: Any = None) -> Any:
    """R's ``factor``, whose second argument is the levels."""
    return encode_factor(values, levels=levels)


def relevel(values: Any, ref: Any) -> Any:
    """R's ``relevel``: a factor with the reference level `ref`."""
    return encode_factor(values, ContrastsRegistry.treatment(ref))


def log(values: Any, base: float | None = None) -> Any:
    """R's ``log``. NumPy's would interpret `base` as its output array."""
    return np.log(values) if base is None else np.log(values) / np.log(base)


def offset(values: Any) -> Any:
    """Reject R's ``offset``, for which formulaic would fit a coefficient."""
    raise ValueError(f"offset() is not supported in a formula. Use {format_option('offset')}")


BUILT_IN_NAMES: dict[str, Any] = {
    **{function.__name__: function for function in (factor, relevel, log, offset)},
    **{name: getattr(np, name) for name in ("sqrt", "log1p", "sin", "cos", "tan", "pi")},
    "exp10": lambda values: 10.0**values,  # formulaic's raises the values to the tenth power.
    "C": encode_factor,
    "c": lambda *values: list(values),
    "TRUE": True,
    "FALSE": False,
}


def find_external_columns(
    text: AliasedFormula, context: Mapping[str, Any], index: pd.Index
) -> dict[str, Any]:
    """Find the caller's variables that have a value for each row, to treat them as columns."""
    columns = {}
    for name in sorted(text.values & context.keys()):
        value = context[name]
        if isinstance(value, pd.DataFrame):
            raise ValueError(f"The formula uses the frame {name!r}. Pass its columns in data=.")
        if isinstance(value, pd.Series) and not value.index.equals(index):
            if value.index.is_unique and index.isin(value.index).all():
                columns[name] = value.reindex(index)
            elif len(value) == len(index) or index.isin(value.index).any():
                raise InvalidDataError(f"The variable {name!r} and data have different row labels.")
        elif isinstance(value, pd.Series | np.ndarray | list) and np.shape(value) == (len(index),):
            columns[name] = value
    return columns


def pickle_context(text: AliasedFormula, context: Mapping[str, Any]) -> bytes:
    """Pickle the caller's variables that the formula uses, to isolate it from later changes."""
    # As in R, a non-callable variable does not shadow a function of the same name.
    called = {name for name in text.functions if callable(context.get(name))}
    used = sorted(called | (text.values & context.keys()))
    try:
        return Pickler.dumps({name: context[name] for name in used})
    except Exception as error:
        raise ValueError(f"The formula's variables {used} cannot be pickled: {error}") from error


def load_scope(pickled_context: bytes) -> dict[str, Any]:
    """Return the names that a formula may use, given the result of `pickle_context`."""
    return BUILT_IN_NAMES | pickle.loads(pickled_context)
