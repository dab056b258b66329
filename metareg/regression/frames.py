"""Frames of results, built without the type inference that takes a tenth of a small fit's time."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from metareg.support.arrays import Floats

MAX_CACHED_LABELS = 100


def build_labels(names: list[Any]) -> pd.Index:
    """Build an index of objects. Repeated fits of one model share its array."""
    is_cached = len(names) <= MAX_CACHED_LABELS
    return (_build_index if is_cached else _build_index.__wrapped__)(*names).view()


@lru_cache(32, typed=True)
def _build_index(*names: Any) -> pd.Index:
    labels = np.fromiter(names, object)
    return pd.Index(labels, labels.dtype, copy=False)


def build_frame(values: Floats, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    """Wrap `values`, which has one of `columns` in each row, without a copy."""
    blocks = [(values, np.arange(len(values)))]
    return create_dataframe_from_blocks(blocks, index.view(), columns.view())
