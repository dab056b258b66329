"""The value of one factor of a formula, such as ``log(x)``, ``x > 3`` or ``poly(x, 2)``."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.parser.types import Factor
from formulaic.utils.cast import as_columns
from pandas.api import types

from metareg.support.arrays import Ints, Mask
from metareg.support.errors import InvalidDataError
from metareg.tables.columns import convert_to_floats


@dataclass(frozen=True)
class FactorValue:
    """An evaluated factor.

    Attributes
    ----------
    columns
        Float arrays by their names' suffixes, or one float or categorical array with the key None.
    metadata
        What a transform of formulaic attached to its result, such as contrasts.
    is_boolean
        Whether the values stand for booleans.
    """

    columns: dict[Any, Any]
    metadata: Any = None
    is_boolean: bool = False

    @classmethod
    def from_result(cls, result: Any, row_count: int) -> Self:
        """Convert the result of a factor's code, which must have `row_count` rows."""
        metadata = getattr(result, "__formulaic_metadata__", None)
        is_categorical = metadata is not None and metadata.kind is Factor.Kind.CATEGORICAL
        result = result if is_categorical else as_columns(result)
        result = getattr(result, "__wrapped__", result)
        columns = result if isinstance(result, dict) else {None: result}
        if any(np.shape(column) != (row_count,) for column in columns.values()):
            raise ValueError(f"it must have one value for each of the {row_count:,} rows")
        if isinstance(result, dict):
            floats = {key: _convert_numbers(column) for key, column in columns.items()}
            return cls(floats, metadata)
        if not is_categorical and types.infer_dtype(result) == "boolean":
            return cls({None: _convert_numbers(result)}, is_boolean=True)
        result = np.array(result) if isinstance(result, list | tuple) else result
        if is_categorical or result.dtype.kind in "OUS":
            return cls({None: pd.Categorical(result)}, metadata)
        return cls({None: _convert_numbers(result)}, metadata)

    @property
    def levels(self) -> pd.Index | None:
        """The levels, or None for numbers."""
        return getattr(self.columns.get(None), "categories", None)

    def find_missing_rows(self) -> Mask:
        """Return the mask of the rows in which any column is missing."""
        return np.asarray(np.any([pd.isna(column) for column in self.columns.values()], axis=0))

    def is_close(self, other: Self) -> bool:
        """Return whether `other` has the same values, up to rounding errors."""
        if self.columns.keys() != other.columns.keys():
            return False
        if self.levels is not None:
            return pd.Index(np.asarray(self.columns[None])).equals(
                pd.Index(np.asarray(other.columns[None]))
            )
        for key, column in self.columns.items():
            tolerance = 1e-9 * np.max(np.abs(column), where=np.isfinite(column), initial=0)
            if not np.allclose(column, other.columns[key], 1e-9, tolerance, equal_nan=True):
                return False
        return True

    def select_rows(self, rows: Mask | Ints) -> Self:
        """Return a copy that has only `rows`."""
        if rows.dtype == bool and rows.all():
            return self
        return replace(self, columns={key: column[rows] for key, column in self.columns.items()})

    def convert_to_factor(self) -> Self:
        """Convert booleans, of which none is missing, to a factor of two levels."""
        codes = self.columns[None].astype(np.int8)
        column = pd.Categorical.from_codes(codes, pd.Index([False, True]))
        return replace(self, columns={None: column})

    def remove_unused_levels(self) -> Self:
        """Return a copy without the levels that no row has, so that none is the reference."""
        if self.levels is None:
            return self
        column = self.columns[None]
        if np.bincount(column.codes, minlength=len(self.levels)).all():
            return self
        return replace(self, columns={None: column.remove_unused_categories()})

    def set_levels(self, levels: pd.Index, name: str) -> Self:
        """Recode the factor `name` to the fitted `levels`, and reject any other level."""
        if self.is_boolean:
            return self.convert_to_factor()
        column = pd.Categorical(self.columns[None])
        if column.categories.equals(levels):
            return self
        recoded = column.set_categories(levels)
        for level in column[recoded.isna()][:1].tolist():
            raise InvalidDataError(f"{level!r} is not a level of {name} in the fitted data.")
        return replace(self, columns={None: recoded})

    def to_formulaic(self) -> Any:
        """Return the value in the form that formulaic encodes."""
        values = self.columns.get(None, self.columns)
        values = values if self.levels is None else pd.Series(values, copy=False)
        return values if self.metadata is None else FactorValues(values, metadata=self.metadata)


def _convert_numbers(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return np.asarray(values, dtype=float)
    return convert_to_floats(values if isinstance(values, pd.Series) else pd.Series(values))
