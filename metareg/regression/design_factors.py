"""The factors among a design's columns, in any coding."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from metareg.regression.factors import find_dummies, find_longest_factor
from metareg.support.arrays import Ints
from metareg.support.designs import to_dense
from metareg.tables import Data

MIN_DUMMIES = 3  # Fewer adjacent dummies of the user's own can be disjoint by chance.


class CodedFactor(NamedTuple):
    """Each row's level, and the indices of the user's predictors that code the levels."""

    codes: Ints
    columns: Ints


def find_coded_factors(data: Data, columns: Ints) -> list[CodedFactor]:
    """Find the categorical terms among `columns`, and then the runs of the user's own dummies."""
    factors, remaining = [], columns
    for term, indices in data.terms.items():
        is_interaction = bool(data.formula) and ":" in term
        if (len(indices) > 1 and not is_interaction) or term in data.references:
            factor = _encode_levels(data, np.intersect1d(indices, columns))
            if len(factor.columns) and factor.codes.max() <= len(indices):
                factors.append(factor)
        if len(indices) > 1 or term in data.references:
            remaining = np.setdiff1d(remaining, indices)
    while len(remaining) >= MIN_DUMMIES:
        run, _ = find_longest_factor(*find_dummies(to_dense(data.design, remaining), MIN_DUMMIES))
        if len(run) < MIN_DUMMIES:
            break
        factors.append(_encode_levels(data, remaining[run]))
        remaining = np.delete(remaining, run)
    return factors


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Tell whether each level of the codes `inner` lies within one level of the codes `outer`."""
    parents = np.empty(inner.max() + 1, dtype=outer.dtype)
    parents[inner] = outer
    return bool((parents[inner] == outer).all())


def order_factors_first(data: Data, columns: Ints) -> Ints:
    """Sort the positions in `columns`: first those of factors that no finer factor explains."""
    factors, first = find_coded_factors(data, columns), np.zeros(len(columns), dtype=bool)
    for codes, indices in factors:
        finer = (other.codes for other in factors if other.codes.max() > codes.max())
        if not any(is_nested(each, codes) for each in finer):
            first |= np.isin(columns, indices)
    return np.argsort(~first, kind="stable")


def _encode_levels(data: Data, columns: Ints) -> CodedFactor:
    codes = np.zeros(len(data.y), dtype=np.intp)
    for column in to_dense(data.design, columns).T:
        ranks, values = pd.factorize(column)
        codes = pd.factorize(codes * len(values) + ranks)[0]
    return CodedFactor(codes, columns)
