"""The terms that are selected as wholes, and the hierarchy of interactions."""

import re
from typing import Any, NamedTuple

import numpy as np

from metareg.regression.task import FitTask
from metareg.support.arrays import Ints, Mask

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", re.DOTALL)


class Terms(NamedTuple):
    """The term of each column, and in `requires[i, j]` whether term i needs term j.

    Every term requires itself.
    """

    owners: Ints
    requires: Mask

    def add_required(self, selected: Mask) -> Mask:
        """Add to the `selected` terms those that they require."""
        return self.requires[selected].any(axis=0)

    def find_removable(self, selected: Mask) -> Ints:
        """Find the `selected` terms that no other selected term requires."""
        return np.flatnonzero(selected & (self.requires[selected].sum(axis=0) == 1))


def find_terms(task: FitTask) -> Terms:
    """Group the columns of the task's X. An interaction requires every term that it contains."""
    if (data := task.data) is None:
        return Terms(np.arange(len(task.columns)), np.eye(len(task.columns), dtype=bool))
    steps = {data.names[j]: [j] for j in range(data.predictor_count, len(data.names))}
    columns_by_term = {**data.columns_by_term, **steps}
    names, owners = list(columns_by_term), np.empty(len(data.names), dtype=np.intp)
    for index, columns in enumerate(columns_by_term.values()):
        owners[list(columns)] = index
    present, owners = np.unique(owners[task.columns], return_inverse=True)
    requires = np.eye(len(present), dtype=bool)
    if data.formula:
        parts = [_split_interaction(names[index]) for index in present]
        for index, own in enumerate(parts):
            if len(own) > 1:
                requires[index] = [other <= own for other in parts]
    return Terms(owners, requires)


def _split_interaction(name: Any) -> set[str]:
    """Split a term's name at the colons that are outside quotes and brackets."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(str(name)):
        depth += (token in "([{") - (token in ")]}")
        if token == ":" and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return set(parts)
