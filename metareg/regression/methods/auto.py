"""The default fit."""

from typing import Any

from metareg.optimizers.structured.short_searches import build_short_search
from metareg.regression.classification.reweighting import SEARCH_EFFORT
from metareg.regression.estimate import Estimate
from metareg.regression.methods.lts import search_lts
from metareg.regression.methods.registry import register_method
from metareg.regression.methods.sparse_lts import fit_sparse_lts
from metareg.regression.row_order import fit_in_canonical_order
from metareg.regression.task import FitTask
from metareg.support.arrays import MAX_COLUMNS
from metareg.support.errors import InvalidDataError

MIN_SPARSE_ROWS = 10
OPTIMIZER = build_short_search(SEARCH_EFFORT)


@register_method("auto", "LTS, or sparse LTS where the predictors are too many", absorbs=True)
def fit_auto(task: FitTask, h: int | None = None, ridge: Any = 0, select: bool = False) -> Estimate:
    """Fit LTS after a short search, or sparse LTS where the table is wide."""
    return fit_in_canonical_order(task, lambda task: _fit_by_shape(task, h, ridge, select))


def _fit_by_shape(task: FitTask, h: int | None, ridge: Any, select: bool) -> Estimate:
    n, p = task.X.shape
    if task.is_wide and p + task.intercept < 2 * n and p <= MAX_COLUMNS:
        independent = task.drop_collinear_columns()  # Copies of columns do not make a table wide.
        task = task if independent.is_wide else independent
    if not ridge and task.is_wide and n >= MIN_SPARSE_ROWS:
        return fit_sparse_lts(task, h)
    q = task.X.shape[1] + task.intercept
    if not ridge and n < q + 2 and h != n:
        raise InvalidDataError(
            f"Too few rows: there are {n}, and detecting outliers with {q} coefficients takes at "
            f"least {min(q + 2, MIN_SPARSE_ROWS)}."
        )
    return search_lts(task, h, ridge, OPTIMIZER, select)
