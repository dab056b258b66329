"""The input of a method: the numeric data of one fit, and the settings of its search."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.basis import Basis
from metareg.kernels.spread import estimate_robust_units
from metareg.optimizers import Result, minimize
from metareg.problems import SubsetProblem
from metareg.regression.columns import find_factors
from metareg.regression.design_factors import order_factors_first
from metareg.regression.factors import NO_FACTOR, AbsorbedFactor, find_absorbed_factor
from metareg.regression.inference.dependence import Dependence
from metareg.support.arrays import MAX_COLUMNS, Floats, Ints, Mask
from metareg.support.designs import to_dense
from metareg.support.families import Family
from metareg.support.shapes import is_wide, iter_row_blocks
from metareg.support.units import Units
from metareg.tables import Data

INDEPENDENT = Dependence("robust")


@dataclass(frozen=True)
class FitTask:
    """The data of one fit, and the arguments of `minimize`.

    Attributes
    ----------
    columns
        The indices of the columns of X among the user's predictors.
    noise
        ``"normal"`` if the inliers' noise is known to be Gaussian and homoscedastic.
    reweight
        False for the raw estimator: the fit to the rows that the search keeps.
    weights, verified
        The rows' precisions, with a median of 1; and the rows that the user keeps.
    family, trials, offset
        For a binomial or count response: its distribution, each row's trials if they are not 1,
        and the known part of the linear predictor. A linear model's offset is subtracted from y.
    dependence, input_order
        Which rows' errors may be correlated, in the order of the input; and the indices that
        restore that order, if the rows were sorted.
    absorbed
        The factor whose dummies X omits, if the method absorbs one.
    data
        The table that `columns` refers to, whose terms tell which columns code a factor.
    units, source
        How X and y were standardised, and from which task. None if they are in the user's units.
    """

    X: Floats
    y: Floats
    intercept: bool
    columns: Ints
    optimizer: Any = None
    evals: int | None = None
    seconds: float | None = None
    seed: int | None = 0
    workers: int | None = None
    noise: str = "auto"
    reweight: bool = True
    weights: Floats | None = None
    verified: Mask | None = None
    family: Family | None = None
    trials: Floats | None = None
    offset: Floats | None = None
    dependence: Dependence = INDEPENDENT
    input_order: Ints | None = None
    absorbed: AbsorbedFactor = NO_FACTOR
    data: Data | None = None
    units: Units | None = None
    source: FitTask | None = None

    @cached_property
    def is_wide(self) -> bool:
        """Whether the predictors are too many to trim without a penalty.

        Each level of a factor uses up one row, and leaves the others to the remaining terms.
        """
        n, p = self.X.shape
        q = p + self.intercept
        if p > MAX_COLUMNS or q >= n:
            return True
        if not is_wide(n, q):
            return False
        sizes = (len(factor.dummies) - 1 for factor in find_factors(self.X))
        dummy_count = sum(size for size in sizes if size > 1)
        return is_wide(n - dummy_count, q - dummy_count)

    @property
    def can_have_full_rank(self) -> bool:
        """Whether the shape of X lets a factorisation tell which predictors are redundant."""
        n, p = self.X.shape
        return p + self.intercept <= n and p <= MAX_COLUMNS

    @property
    def problem_options(self) -> dict[str, Any]:
        """The keyword arguments that every problem on this data takes."""
        return {"fit_intercept": self.intercept, "weights": self.weights}

    @property
    def response_unit(self) -> float:
        """What the response was divided by."""
        return 1.0 if self.units is None else self.units.scale[-1]

    def run_search(self, problem: SubsetProblem, default: Any = "auto") -> Result:
        """Minimise with the user's optimizer, or else with the method's `default`."""
        optimizer = default if self.optimizer is None else self.optimizer
        return minimize(problem, optimizer, self.evals, self.seconds, self.seed, self.workers)

    def drop_columns(self, dropped: ArrayLike) -> Self:
        """Remove the columns of X at these indices."""
        indices = np.asarray(dropped, dtype=np.intp)
        if not len(indices):
            return self
        X, columns = np.delete(self.X, indices, axis=1), np.delete(self.columns, indices)
        return replace(
            self, X=X, columns=columns, units=self.units and self.units.drop_predictors(indices)
        )

    def drop_collinear_columns(self) -> Self:
        """Remove the predictors that are constant, or that factors and earlier ones explain."""
        return self.drop_columns(self.find_redundant_columns())

    def find_redundant_columns(self) -> list[int]:
        """Find the indices in X that `drop_collinear_columns` removes."""
        redundant = self._build_basis(self.X).redundant
        if not redundant or self.data is None:
            return redundant
        order = order_factors_first(self.data, self.columns)
        if (order[1:] > order[:-1]).all():
            return redundant
        return sorted(order[self._build_basis(self.X[:, order]).redundant].tolist())

    def _build_basis(self, X: Floats) -> Basis:
        if self.absorbed.factors:
            return self.absorbed.build_basis(X, self.y)
        return Basis(X, self.y, self.intercept)

    def standardise(self, compute_units: Callable[..., Units] = estimate_robust_units) -> FitTask:
        """Standardise, and drop redundant predictors: if rows are too few, constants and copies."""
        task = self.drop_collinear_columns() if self.can_have_full_rank else self
        units = compute_units(task.X, task.y, task.intercept)
        X, y = units.standardise(task.X, task.y)
        standard = replace(task, X=X, y=y, units=units, source=task)
        if self.can_have_full_rank:
            return standard
        distinct = standard.drop_columns(_find_duplicate_columns(X))
        if distinct.can_have_full_rank:
            return distinct.restore_units().standardise(compute_units)
        return distinct

    def restore_units(self) -> FitTask:
        """Return the task of the same predictors in the user's units."""
        if self.source is None:
            return self
        return self.source.drop_columns(np.flatnonzero(~np.isin(self.source.columns, self.columns)))


def build_task(data: Data, absorbs: bool, **settings: Any) -> FitTask:
    """Build the task of a table. If the method `absorbs`, take out any factor with many levels."""
    absorbed = find_absorbed_factor(data.design, data.fit_intercept) if absorbs else NO_FACTOR
    columns = np.arange(len(data.names))
    for factor in absorbed.factors:
        columns = np.setdiff1d(columns, factor.dummies)
    X = to_dense(data.design, columns)
    return FitTask(X, data.y, data.fit_intercept, columns, absorbed=absorbed, data=data, **settings)


def _find_duplicate_columns(X: Floats) -> Ints:
    """Find the standardised columns that are zero or that repeat an earlier one."""
    first: dict[bytes, int] = {}
    for block in iter_row_blocks(*X.T.shape):
        for j, column in enumerate(np.round(X.T[block].copy(), 9) + 0.0, block.start):
            if column.any():
                first.setdefault(column.tobytes(), j)
    return np.setdiff1d(np.arange(X.shape[1]), list(first.values()))
