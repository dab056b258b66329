"""A canonical order of the rows, in which a fit does not depend on the order of the input."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from metareg.regression.estimate import Estimate
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.task import FitTask
from metareg.support.arrays import Ints

SYMMETRY_TOLERANCE = 1e-6  # A smaller relative asymmetry may be rounding error.


def find_canonical_order(task: FitTask) -> Ints:
    """Order the rows by y, and ties by their other values.

    No unit or origin changes that order. Nor does a sign, unless the data is symmetric: y runs in
    the direction of its skew, and a column counts in the direction in which it rises with y.
    """
    order, n = task.y.argsort(), len(task.y)
    y = task.y[order]
    median = (y.item((n - 1) // 2) + y.item(n // 2)) / 2
    if (y - median).sum() < -SYMMETRY_TOLERANCE * n * (y.item(-1) - y.item(0)):
        order, y = order[::-1].copy(), y[::-1]
    steps = y[1:] != y[:-1]
    if np.count_nonzero(steps) == n - 1:
        return order
    ranks = np.zeros(n)
    steps.cumsum(out=ranks[1:])
    others = *_get_row_fields(task).values(), *(factor.codes for factor in task.absorbed.factors)
    table: Any = (np.column_stack([task.X, *others]) if others else task.X).take(order, axis=0)
    table = table - table.min(axis=0)
    table /= table.max(axis=0) + 1e-300
    trends = (ranks - ranks.sum() / n) @ table + SYMMETRY_TOLERANCE * n
    # Irrational multipliers make equal keys improbable. Their sum stays below half a rank.
    multipliers = np.cos(np.arange(1.0, len(trends) + 1)) / (2 * len(trends) + 1)
    return order[(table @ (multipliers * np.sign(trends)) + ranks).argsort()]


def fit_in_canonical_order(task: FitTask, fit_task: Callable[[FitTask], Estimate]) -> Estimate:
    """Fit the sorted rows with a fixed seed, so that the result depends on the data alone.

    Only an optimizer that the user names gets the user's seed. `task` is in the user's units.
    """
    order = find_canonical_order(task)
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    by_row = {name: values[order] for name, values in _get_row_fields(task).items()}
    X, absorbed = task.X.take(order, axis=0), task.absorbed.take(order)
    seed = 0 if task.optimizer is None else task.seed
    task = replace(
        task, X=X, y=task.y[order], absorbed=absorbed, input_order=inverse, seed=seed, **by_row
    )
    return _restore_order(fit_task(task), inverse)


def _get_row_fields(task: FitTask) -> dict[str, Any]:
    fields = {name: getattr(task, name) for name in ("weights", "verified", "trials", "offset")}
    return {name: values for name, values in fields.items() if values is not None}


def _restore_order(estimate: Estimate, inverse: Ints) -> Estimate:
    """Carry an estimate back to the input's order. `inverse` is each input row's sorted index."""

    def permute_fields(record: object, *names: str) -> dict:
        fields = ((name, getattr(record, name)) for name in names)
        return {name: value[inverse] for name, value in fields if isinstance(value, np.ndarray)}

    def permute_fit(fit: WeightedFit) -> WeightedFit:
        by_row = permute_fields(fit, *fit.row_fields)
        return replace(fit, absorbed=fit.absorbed.take(inverse), **by_row)

    labels, raw, selection = estimate.classification, estimate.raw, estimate.selection
    return replace(
        estimate,
        solution=permute_fit(estimate.solution),
        selection=selection and selection._replace(full=permute_fit(selection.full)),
        classification=labels._replace(**permute_fields(labels, *labels._fields)),
        raw=raw and replace(raw, mask=raw.mask[inverse]),
    )
