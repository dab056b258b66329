"""Joint selection of outliers and predictors (Tolvi 2004)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels import criteria
from metareg.kernels.basis import Basis
from metareg.kernels.compiler import compiled_methods
from metareg.kernels.criteria import ICOMP, Criterion
from metareg.kernels.least_squares import Solver, count_set_bits, create_solver
from metareg.kernels.linalg import add_products, clear, copy, invert_from_factor
from metareg.kernels.moves import Moves, flip_bits
from metareg.problems.base import CompiledProblem, Limit
from metareg.problems.outlier_detection import OutlierDetection
from metareg.support.arrays import MAX_COLUMNS, Floats, Ints, Mask
from metareg.support.checks import check_integer
from metareg.support.errors import InvalidDataError


@compiled_methods
class JointMoves(NamedTuple):
    """A move evaluator that refits each proposal from scratch on the selected columns."""

    mask: Mask
    columns: Floats
    scales: Floats
    offsets: Floats  # Each working coefficient's contribution to the intercept
    intercept: int
    criterion: Criterion
    solver: Solver
    move: Ints
    selected: Ints
    selected_columns: Floats
    beta: Floats
    inverse: Floats

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped."""
        self.move[0], self.move[1] = first, second
        flip_bits(self.mask, first, second)
        n, size, value = self.criterion.n, 0, math.inf
        for j in range(len(self.scales)):
            if j < self.intercept or self.mask[n + j - self.intercept]:
                if size < len(self.selected):
                    self.selected[size] = j
                    copy(self.columns[j], self.selected_columns[size])
                size += 1
        if size <= len(self.selected):
            copy(self.columns[-1], self.selected_columns[size])
            rss, log_det, _ = self.solver.solve(
                self.selected_columns[: size + 1], self.mask[:n], self.beta[:size]
            )
            for j in range(size):
                log_det += 2 * math.log(self.scales[self.selected[j]])
            trace = self.compute_trace(size) if self.criterion.kind == ICOMP else 0.0
            value = self.criterion.evaluate(
                rss, size, count_set_bits(self.mask[:n]), log_det, trace
            )
        flip_bits(self.mask, first, second)
        return value

    def compute_trace(self, size: int) -> float:
        """Compute tr G⁻¹ (I + X'X) in the data's units."""
        products, weights, total = self.solver.gram, self.solver.weights, 0.0
        invert_from_factor(self.solver.factor, size, self.inverse)
        clear(products)
        for i in range(len(weights)):
            weights[i] = 1.0
        add_products(self.selected_columns[:size], weights, products)
        for j in range(size):
            column = self.selected[j]
            if column >= self.intercept:
                total += self.inverse[j, j] / self.scales[column] ** 2
            for k in range(size):
                entry = (
                    products[max(j, k), min(j, k)]
                    + self.offsets[column] * self.offsets[self.selected[k]]
                )
                total += self.inverse[j, k] * entry
        return total

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        flip_bits(self.mask, self.move[0], self.move[1])


class JointSelection(CompiledProblem):
    """Choose outliers and predictors together, under one information criterion.

    The criteria are those of `OutlierDetection`, with q counting the selected columns. A mask has a
    bit for each row, where True excludes it, and then a bit for each predictor, where True
    selects it. `split` separates the two parts.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,)
        The response.
    criterion : {"icomp", "aic", "bic"}, default "icomp"
        The criterion to minimise.
    kappa : float, default 3
        Each excluded row costs ``kappa * log(n)`` more.
    max_outliers : int, optional
        The default is that of `OutlierDetection` with `max_predictors` predictors.
    max_predictors : int, optional
        All by default. If they are more than half as many as the rows, n / (2 log n): every
        criterion decreases without bound as the predictor count approaches the row count.
    fit_intercept : bool, default True
        Whether the model has an intercept.
    weights : array-like of shape (n,), optional
        The rows' precisions, by which their squared residuals are multiplied.

    References
    ----------
    Tolvi (2004). Genetic algorithms for outlier detection and variable selection in linear
    regression models. Soft Computing 8, 527-533.

    Examples
    --------
    >>> from metareg import datasets
    >>> JointSelection(*datasets.load("stackloss")).n_var  # 21 rows and 3 predictors
    24
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        criterion: str = "icomp",
        kappa: float = 3,
        max_outliers: int | None = None,
        max_predictors: int | None = None,
        fit_intercept: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        self._set_data(X, y, fit_intercept)
        self._set_weights(weights)
        n, p, intercept_count = self.n, self.p, int(self.fit_intercept)
        if n < 4 or p == 0:
            raise InvalidDataError(
                f"Too few rows or predictors: X has shape ({n}, {p}), and joint selection needs "
                "at least 4 rows and 1 predictor."
            )
        if max_predictors is None:
            max_predictors = p if 2 * p <= n else max(1, int(n / (2 * math.log(n))))
        predictor_limit = min(p, n - intercept_count - 1, MAX_COLUMNS)
        self.max_predictors = check_integer("max_predictors", max_predictors, 1, predictor_limit)
        q = self.max_predictors + intercept_count
        if max_outliers is None:
            max_outliers = n - (n + q + 1) // 2
        predictor_constraint = Limit(slice(n, n + p), 1 - intercept_count, self.max_predictors)
        self._set_limits(
            0, check_integer("max_outliers", max_outliers, 0, n - q - 1), predictor_constraint
        )
        self.basis = Basis(self.X, self.y, self.fit_intercept, rotate=False, weights=self.weights)
        self._criterion = criteria.create_criterion(criterion, n, kappa, self.basis.exact_square)
        self.criterion, self.kappa = criterion, kappa
        self.gap_scale = self._criterion.get_log_rss_slope()

    def split(self, mask: ArrayLike) -> tuple[Mask, Mask]:
        """Split a mask into its row bits and its predictor bits.

        Parameters
        ----------
        mask : array_like of bool, shape (n + p,)
            One mask, or a batch with a mask in each row.

        Returns
        -------
        rows, predictors : ndarray of bool
            The excluded rows, and the predictors selected.
        """
        bits = self.as_masks(mask)
        return bits[..., : self.n], bits[..., self.n :]

    @property
    def move_cost(self) -> int:
        """The approximate multiplication count of a fit from scratch."""
        return self.n * (self.max_predictors + 2) ** 2 // 2

    def _build_moves(self) -> Moves:
        basis, intercept_count = self.basis, int(self.fit_intercept)
        size = self.max_predictors + intercept_count
        return JointMoves(
            mask=np.zeros(self.n_var, dtype=bool),
            columns=basis.columns,
            scales=np.concatenate([np.ones(intercept_count), basis.scale]),
            offsets=np.concatenate(
                [np.ones(intercept_count), -basis.units.centre[:-1] / basis.scale]
            ),
            intercept=intercept_count,
            criterion=self._criterion,
            solver=create_solver(basis, size),
            move=np.empty(2, dtype=np.intp),
            selected=np.empty(size, dtype=np.intp),
            selected_columns=np.empty((size + 1, self.n)),
            beta=np.empty(size),
            inverse=np.empty((size, size)),
        )

    def row_problem(self, mask: Mask) -> OutlierDetection:
        """Fix the predictor selection.

        Parameters
        ----------
        mask : ndarray of bool, shape (n + p,)
            The mask whose predictors to use.

        Returns
        -------
        OutlierDetection
            The problem over the rows, with those predictors alone.
        """
        X = self.X[:, self.split(mask)[1]]
        settings = self.criterion, self.kappa, self.max_outliers, self.fit_intercept
        return OutlierDetection(X, self.y, *settings, self.weights)

    def coefficients(self, mask: ArrayLike) -> Floats:
        """Fit the selected predictors on the kept rows.

        Parameters
        ----------
        mask : array_like of bool, shape (n + p,)
            The excluded rows, and then the predictors selected.

        Returns
        -------
        ndarray of shape (q,)
            The coefficients, intercept first, with 0 for the predictors not selected.
        """
        rows, selected = self.split(mask)
        coefficients = np.zeros(self.q)
        used = np.concatenate([np.ones(int(self.fit_intercept), dtype=bool), selected])
        coefficients[used] = self.row_problem(self.as_masks(mask)).coefficients(rows)
        return coefficients
