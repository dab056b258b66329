"""The base class of a user's problem whose objective Numba compiles."""

from collections.abc import Callable
from typing import Any

from metareg.kernels.foreign_moves import create_foreign_moves
from metareg.kernels.moves import Moves
from metareg.problems.base import CompiledProblem
from metareg.support.checks import check_integer


class NumbaProblem(CompiledProblem):
    """A `SubsetProblem` whose objective is one function that Numba compiles on first use.

    A subclass defines the static method ``score_mask(X, y, mask)``, which gets feasible masks only.

    If the objective depends on sums over the kept rows, update formulas make a flip or a swap cost
    the same for any number of rows. Set `n_totals` to the number of sums, and add the static
    methods ``update(X, y, totals, row, sign)``, which adds a row's terms times `sign` (1 or -1) to
    `totals`, and ``score_totals(X, y, totals)``. The sums start at zero, and are recomputed before
    rounding errors accumulate.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,), optional
        The response. Without one, the functions take X alone.
    h : int, optional
        Keep exactly this many rows. The default is ``(n + q + 1) // 2`` for q design columns.
    max_outliers : int, optional
        Instead of `h`: exclude any number of rows up to this one.
    fit_intercept : bool, default True
        Whether `design` has an intercept.

    Examples
    --------
    >>> class KeptSum(NumbaProblem):
    ...     @staticmethod
    ...     def score_mask(X, y, mask):
    ...         return sum([y[i] for i in range(len(y)) if not mask[i]])
    >>> KeptSum([[1], [2], [3], [4]], [1, 2, 3, 40], h=3).objective([0, 0, 0, 1])
    6.0
    """

    score_mask: Callable[..., float]
    update: Callable[..., None] | None = None
    score_totals: Callable[..., float] | None = None
    n_totals = 0
    scores_infeasible = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Inherited update formulas are invalid if a subclass overrides `score_mask`.
        if "score_mask" in vars(cls) and not {"update", "score_totals"} & vars(cls).keys():
            cls.update = cls.score_totals = None

    def arguments(self) -> tuple[Any, ...]:
        """Return the leading arguments of the compiled functions. Override it to pass others.

        Returns
        -------
        tuple
            Arrays and numbers: by default X and, if there is one, y.
        """
        return (self.X,) if self.y is None else (self.X, self.y)

    def _build_moves(self) -> Moves:
        problem_class, formulas = type(self), None
        if not hasattr(problem_class, "score_mask"):
            raise NotImplementedError(
                f"{problem_class.__name__} needs a score_mask(X, y, mask) function."
            )
        if problem_class.update is not None and problem_class.score_totals is not None:
            formulas = (
                problem_class.update,
                problem_class.score_totals,
                check_integer("n_totals", self.n_totals, 1),
            )
        elif problem_class.update is not None or problem_class.score_totals is not None:
            raise NotImplementedError(
                f"{problem_class.__name__} needs both update and score_totals."
            )
        return create_foreign_moves(
            self.n_var, tuple(self.arguments()), problem_class.score_mask, formulas
        )
