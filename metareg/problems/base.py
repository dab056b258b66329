"""The base class of every problem: a search over masks, open to pymoo and DEAP."""

import inspect
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pymoo.core.problem import Problem

from metareg.kernels.moves import Moves, score_feasible
from metareg.kernels.repair import add_violations, repair_masks
from metareg.problems.bounds import PenaltyBound
from metareg.problems.metering import METERED_METHODS, RescoringMoves, wrap_with_meter
from metareg.problems.ownership import Ownable
from metareg.problems.relaxation import Relaxation
from metareg.support.arrays import (
    Floats,
    Ints,
    Mask,
    add_intercept,
    as_table,
    check_finite,
    check_weights,
)
from metareg.support.checks import check_integer
from metareg.support.deferred import get_parameters
from metareg.support.errors import InvalidDataError, UnsupportedProblemError, format_option

INFEASIBLE_COST = 1e100  # Per unit of `violation`. Finite, so that DEAP can rank such masks.
_OBJECTIVE_HOOKS = (
    "compiled",
    "moves",
    "relaxation",
    "rss_limit",
    "build_penalty_bound",
    "row_problem",
    "generate_candidates",
    "score_moves",
    "_score_batch",
)


class Limit(NamedTuple):
    """A cardinality constraint: from `low` to `high` bits of ``mask[bits]`` are set."""

    bits: slice
    low: int
    high: int


def _has_own_coefficients(problem_class: type) -> bool:
    """Tell whether no override of the objective is more derived than that of `coefficients`."""
    deciding_names = {"has_own_coefficients", "coefficients", "score", "objective", "score_mask"}
    names = next(vars(cls) for cls in problem_class.__mro__ if deciding_names & vars(cls).keys())
    return bool(names.get("has_own_coefficients", "coefficients" in names))


class SubsetProblem(Ownable, Problem):
    """Choose the rows of a table to exclude. True in a mask means *excluded*.

    A new problem is a subclass with a `score` method. It is also a pymoo ``Problem``. One with
    several objectives names them in `objectives`, and its `score` returns a tuple.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,), optional
        The response. Without one, `y` is None, `design` is X, and there are no `coefficients`.
    h : int, optional
        Keep exactly this many rows. The default is ``(n + q + 1) // 2`` for q design columns.
    max_outliers : int, optional
        Instead of `h`: exclude any number of rows up to this one.
    fit_intercept : bool, default True
        Whether the model has an intercept.

    Examples
    --------
    >>> class ResponseRange(SubsetProblem):
    ...     def score(self, mask):
    ...         return np.ptp(self.y[~mask])
    >>> ResponseRange([[1], [2], [3], [4]], [1, 2, 3, 40], h=3).objective([0, 0, 0, 1])
    2.0
    """

    #: The names of the values that `score` returns, all of which are minimised.
    objectives: tuple[str, ...] = ("objective",)
    #: Whether `moves`, or with several objectives `score_moves`, is compiled.
    compiled = False
    #: Whether that evaluator can also score masks that violate `limits`.
    scores_infeasible = True
    #: Whether `coefficients` belongs to this objective: it is defined with `score`, or after it.
    has_own_coefficients = False
    #: Whether ``design @ coefficients(mask)`` predicts y. `fit` and residuals need that.
    is_linear_model = True
    #: The true outliers (a mask or indices) and coefficients, if known, for a study's metrics.
    true_outliers: ArrayLike | None = None
    true_coefficients: Floats | None = None
    #: The rows' precision weights, or None if the problem is unweighted.
    weights: Floats | None = None
    #: The c of an objective c log(loss) + constant. A study divides gaps by it instead of by the
    #: best value, which a change of units shifts.
    gap_scale: float | None = None

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        h: int | None = None,
        max_outliers: int | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self._set_data(X, y, fit_intercept)
        if max_outliers is None:
            kept_count = (
                min(self.n, self.breakdown_h) if h is None else check_integer("h", h, 1, self.n)
            )
            self._set_limits(self.n - kept_count, self.n - kept_count)
        elif h is None:
            self._set_limits(0, check_integer("max_outliers", max_outliers, 0, self.n - 1))
        else:
            raise ValueError(
                f"Give {format_option('h', h)} or {format_option('max_outliers', max_outliers)}, "
                "not both."
            )

    def __init_subclass__(cls) -> None:
        cls.has_own_coefficients = _has_own_coefficients(cls)
        # Inherited compiled code and bounds are invalid if a subclass overrides the objective.
        if {"score", "objective"} & vars(cls).keys() and "_build_moves" not in vars(cls):
            for name in _OBJECTIVE_HOOKS:
                if name not in vars(cls):
                    setattr(cls, name, vars(SubsetProblem)[name])
        for name, handler in METERED_METHODS.items():
            method = inspect.getattr_static(cls, name)
            if inspect.isfunction(method) and not hasattr(method, "is_metered"):
                setattr(cls, name, wrap_with_meter(method, handler))

    def _set_data(self, X: ArrayLike, y: ArrayLike | None, fit_intercept: bool) -> None:
        if y is None and _requires_y(type(self).__init__):
            raise ValueError(f"{type(self).__name__} needs a response, but y is None.")
        self.X, response = as_table(X, np.zeros(np.shape(X)[:1]) if y is None else y)
        self.y: Floats = None if y is None else response  # type: ignore[assignment]
        self.fit_intercept = bool(fit_intercept) and y is not None
        self.n, self.p = self.X.shape
        self.q = self.p + self.fit_intercept
        check_finite(self.X, range(self.p))
        check_finite(response[:, None], ["y"])
        if self.n < 2:
            raise InvalidDataError(f"Too few rows: X has {self.n}, and the minimum is 2.")
        if self.q == 0:
            raise InvalidDataError(
                "There is nothing to fit: X has 0 columns and no intercept is fitted."
            )

    def _set_weights(self, weights: ArrayLike | None) -> None:
        if weights is not None:
            self.weights = check_weights(weights, self.n)

    def _set_limits(self, min_excluded: int, max_excluded: int, *other_limits: Limit) -> None:
        self.limits = (Limit(slice(0, self.n), min_excluded, max_excluded), *other_limits)
        names = self.objectives
        if isinstance(names, str) or not len(set(names)) == len(names) > 0:
            raise ValueError(f"objectives must be a tuple of different names, not {names!r}.")
        super().__init__(self.limits[-1].bits.stop, len(names), n_ieq_constr=1, vtype=bool)
        self.xl, self.xu = np.zeros(self.n_var), np.ones(self.n_var)

    @property
    def breakdown_h(self) -> int:
        """The number of kept rows that maximises the breakdown point."""
        return (self.n + self.q + 1) // 2

    @property
    def h(self) -> int:
        """The minimum number of rows that a feasible mask keeps."""
        return self.n - self.max_outliers

    @property
    def max_outliers(self) -> int:
        """The maximum number of rows that a feasible mask excludes."""
        return self.limits[0].high

    @property
    def fixed_size(self) -> bool:
        """Whether every feasible mask has the same number of bits set."""
        return all(limit.low == limit.high for limit in self.limits)

    @property
    def design(self) -> Floats:
        """X with its intercept column."""
        return add_intercept(self.X, self.fit_intercept)

    @cached_property
    def features(self) -> dict[str, Any]:
        """The instance features that a study can group by: n, p and any that you add."""
        return {"n": self.n, "p": self.p}

    def set_truth(self, outliers: ArrayLike | None, coefficients: Floats | None = None) -> None:
        """Record the ground truth, for a study's metrics.

        Parameters
        ----------
        outliers : array_like or None
            The true outliers, as a mask or as row indices.
        coefficients : ndarray of shape (p + 1,), optional
            The true coefficients, intercept first.
        """
        self.true_outliers = outliers
        if coefficients is not None and self.y is not None:
            self.true_coefficients = coefficients[not self.fit_intercept :]

    def settings(self) -> dict[str, Any]:
        """Return the parameters that, with the data, define the objective. Studies store them.

        Returns
        -------
        dict
            `h` or `max_outliers`, and every public attribute that is a number or a string.
        """
        scalar_types = (bool, int, float, str, np.number)
        derived_names = {*vars(Problem()), "n", "p", "q", "gap_scale"}
        attributes = {k: v for k, v in vars(self).items() if k not in derived_names and k[0] != "_"}
        size_setting: dict[str, Any] = (
            {"h": self.h} if self.fixed_size else {"max_outliers": self.max_outliers}
        )
        if self.n_obj > 1:
            size_setting["objectives"] = list(self.objectives)
        return size_setting | {
            k: np.asarray(v).item() for k, v in attributes.items() if isinstance(v, scalar_types)
        }

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({self.n} x {self.p}, {settings})"

    __str__ = __repr__

    def score(self, mask: Mask) -> Any:
        """Compute the objective of one feasible mask. Subclasses define it.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        float or tuple of float
            The objective, or the value of each of `objectives`. Lower is better.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a score(self, mask) method.")

    def objective(self, masks: ArrayLike) -> Any:
        """Score masks, feasible or not.

        Parameters
        ----------
        masks : array_like of bool, shape (n_var,) or (k, n_var)
            One mask, or a batch with a mask in each row.

        Returns
        -------
        float or ndarray
            The objective of each mask; infinite where it is infeasible. Several `objectives` add
            a last axis.
        """
        mask_array = self.as_masks(masks)
        batch = mask_array.reshape(-1, self.n_var)
        values = np.where(self.violation(batch), np.inf, 0.0)
        if self.n_obj > 1:
            values = values[:, None].repeat(self.n_obj, axis=1)
        self._score_batch(batch, values)
        values[np.isnan(values)] = np.inf
        if mask_array.ndim == 2:
            return values
        return float(values[0]) if self.n_obj == 1 else values[0]

    def _score_batch(self, masks: Mask, values: Floats) -> None:
        """Score the masks whose entries in `values` are 0."""
        if self.compiled:
            score_feasible(self.moves(), masks, values)
            return
        for k in np.flatnonzero(values.reshape(-1)[:: self.n_obj] == 0):
            value = self.score(masks[k].copy())
            if (count := 1 if isinstance(value, float) else np.size(value)) != self.n_obj:
                raise ValueError(
                    f"{type(self).__name__}.score returned {count} value{'s' * (count != 1)}, but "
                    f"its objectives are {self.objectives!r}. Set objectives in the class, to a "
                    "tuple with a name for each value."
                )
            values[k : k + 1] = value

    def fitness(self, individual: ArrayLike) -> tuple[float, ...]:
        """Score a mask as DEAP's ``evaluate`` does.

        Parameters
        ----------
        individual : array_like
            A mask.

        Returns
        -------
        tuple of float
            The objectives. An infeasible mask gets 1e100 times its `violation`.
        """
        mask = self.as_masks(individual)
        value, excess = self.objective(mask), int(self.violation(mask))
        values = (value,) if self.n_obj == 1 else tuple(value.tolist())
        return (INFEASIBLE_COST * excess,) * self.n_obj if excess else values

    def _evaluate(self, x: ArrayLike, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        masks = np.asarray(x, dtype=float) > 0.5
        out["F"], out["G"] = self.objective(masks), self.violation(masks)

    def coefficients(self, mask: ArrayLike) -> Floats:
        """Fit the model on the kept rows: by least squares, unless a subclass overrides this.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        ndarray of shape (q,)
            The coefficients, intercept first.
        """
        if self.y is None:
            raise ValueError(f"{type(self).__name__} has no response, and so no coefficients.")
        kept = ~self.as_masks(mask)
        return np.linalg.lstsq(self.design[kept], self.y[kept])[0]

    def as_masks(self, masks: ArrayLike) -> Mask:
        """Check masks and convert them to booleans.

        Parameters
        ----------
        masks : array_like of bool, shape (n_var,) or (k, n_var)
            One mask, or a batch with a mask in each row.

        Returns
        -------
        ndarray of bool
            A copy of the same shape.
        """
        array = np.asarray(masks)
        if array.ndim not in (1, 2) or array.shape[-1] != self.n_var:
            raise ValueError(f"A mask has {self.n_var} entries, but masks has shape {array.shape}.")
        if array.dtype != bool and not ((array == 0) | (array == 1)).all():
            invalid_value = array[(array != 0) & (array != 1)].item(0)
            raise ValueError(f"masks must be boolean, 0 or 1, but contains {invalid_value!r}.")
        return np.array(array, dtype=bool, order="C")

    def as_rows(self, rows: ArrayLike) -> Mask:
        """Convert a row selection to a mask over the rows.

        Parameters
        ----------
        rows : array_like
            Row indices, or a boolean mask.

        Returns
        -------
        ndarray of bool, shape (n,)
            True for those rows.
        """
        row_array = np.asarray(rows)
        return row_array if row_array.dtype == bool else np.isin(np.arange(self.n), row_array)

    def violation(self, masks: Mask) -> Ints:
        """Count the bits that would have to change to make each mask feasible.

        Parameters
        ----------
        masks : ndarray of bool
            One mask or a batch.

        Returns
        -------
        int or ndarray of int
            The counts; 0 for a feasible mask.
        """
        batch = np.ascontiguousarray(masks).reshape(-1, masks.shape[-1])
        totals = np.zeros(len(batch), dtype=np.intp)
        for bits, low, high in self.limits:
            add_violations(batch, bits.start, bits.stop, low, high, totals)
        return totals.reshape(masks.shape[:-1])[()]

    def sample(self, rng: np.random.Generator, size: int) -> Mask:
        """Draw feasible masks. Every allowed number of set bits is equally likely.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.
        size : int
            The number of masks to draw.

        Returns
        -------
        ndarray of bool, shape (size, n_var)
            The masks.
        """
        masks = np.empty((size, self.n_var), dtype=bool)
        for bits, low, high in self.limits:
            counts = rng.integers(low, high + 1, size)
            masks[:, bits] = _select_largest_keys(rng.random(masks[:, bits].shape), counts)
        return masks

    def repair(self, masks: ArrayLike, rng: np.random.Generator) -> Mask:
        """Make masks feasible by the minimum number of flips, chosen at random.

        Parameters
        ----------
        masks : array_like of bool, shape (n_var,) or (k, n_var)
            One mask, or a batch with a mask in each row.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray of bool
            Feasible copies.
        """
        repaired = self.as_masks(masks)
        batch = repaired.reshape(-1, self.n_var)
        if len(rows := self.violation(batch).nonzero()[0]):
            draws = rng.random((len(rows), self.n_var))
            for bits, low, high in self.limits:
                repair_masks(batch, rows, draws, bits.start, bits.stop, low, high)
        return repaired

    def decode(self, keys: ArrayLike) -> Mask:
        """Decode random keys into feasible masks.

        Parameters
        ----------
        keys : array_like of shape (n_var,) or (k, n_var)
            A number from 0 to 1 for each bit: one vector, or a batch with a vector in each row.

        Returns
        -------
        ndarray of bool, of the same shape
            True for the keys above 0.5. If those are too many or too few, for the largest keys.
        """
        key_array = np.asarray(keys, dtype=float)
        if key_array.ndim not in (1, 2) or key_array.shape[-1] != self.n_var:
            raise ValueError(
                f"A mask needs {self.n_var} keys, but keys has shape {key_array.shape}."
            )
        batch = key_array.reshape(-1, self.n_var)
        masks = np.empty(batch.shape, dtype=bool)
        for bits, low, high in self.limits:
            counts = np.clip((batch[:, bits] > 0.5).sum(axis=1), low, high)
            masks[:, bits] = _select_largest_keys(batch[:, bits], counts)
        return masks.reshape(key_array.shape)

    # Optional capabilities, which optimizers can use in addition to the objective.

    def moves(self) -> Moves:
        """Create the evaluator of flips and swaps that `Walk` uses.

        Returns
        -------
        Moves
            To initialise it, fill its ``mask``, call ``propose(-1, -1)`` and then ``accept()``.
        """
        return RescoringMoves(self.objective, self.n_var)

    def score_moves(self, mask: Mask, moves: Ints) -> Floats:
        """Score moves by update formulas, in a `compiled` problem with several objectives.

        Parameters
        ----------
        mask : ndarray of bool, shape (n_var,)
            The mask that the moves start from.
        moves : ndarray of int, shape (k, 2)
            Pairs of rows to flip. The second may be -1, for none.

        Returns
        -------
        ndarray of shape (k, n_obj)
            The objectives after each move, feasible or not.
        """
        raise NotImplementedError(f"{type(self).__name__} has no update formulas.")

    @property
    def move_cost(self) -> int:
        """The approximate multiplication count of scoring one flip or swap, or 1 if unknown."""
        return 1

    @property
    def relaxation(self) -> Relaxation | None:
        """A problem with concentration steps whose optima are at or near this one's."""
        return None

    def rss_limit(self, objective: float, aside: int) -> float:
        """Bound the RSS of any mask that improves on `objective`, for branch and bound.

        Parameters
        ----------
        objective : float
            The objective of the incumbent mask.
        aside : int
            The number of rows that the mask excludes.

        Returns
        -------
        float
            The largest RSS that such a mask can have; infinite if no bound is known.
        """
        return np.inf

    def build_penalty_bound(self, mask: Mask) -> PenaltyBound | None:
        """Bound a penalty beyond the minimum that `rss_limit` allows for, for branch and bound.

        Parameters
        ----------
        mask : ndarray of bool, shape (n,)
            A good mask, near which the bound should be tight.

        Returns
        -------
        PenaltyBound or None
            The bound, for a problem with a fixed h. None if there is none.
        """
        return None

    def generate_candidates(self) -> Iterator[tuple[Mask, int]] | None:
        """Run a heuristic of the problem's own, whose masks `auto` scores and then improves.

        Returns
        -------
        iterator or None
            Feasible masks, each with the number of evaluations that finding it took. None if the
            problem has no such heuristic.
        """
        return None

    def row_problem(self, mask: Mask) -> SubsetProblem | None:
        """Fix the bits that are not rows, such as a predictor selection.

        Parameters
        ----------
        mask : ndarray of bool, shape (n_var,)
            The mask from which those bits are taken.

        Returns
        -------
        SubsetProblem or None
            The problem over the rows that remains, or None if every bit is a row.
        """
        return None


class CompiledProblem(SubsetProblem):
    """A problem whose objective is the compiled state that `_build_moves` builds."""

    compiled = True

    @property
    def move_cost(self) -> int:
        """The approximate multiplication count of the update formulas for one flip or swap."""
        return 6 * min(self.n, self.q) ** 2

    def _build_moves(self) -> Moves:
        raise NotImplementedError

    def moves(self) -> Moves:
        """Create a compiled evaluator of flips and swaps.

        Returns
        -------
        Moves
            A new state, which shares only the data with others.
        """
        return self._build_moves()

    def score(self, mask: Mask) -> float:
        """Compute the objective of one mask from scratch.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows.

        Returns
        -------
        float
            The objective; lower is better.
        """
        value = np.zeros(1)
        score_feasible(self._build_moves(), self.as_masks(mask)[None], value)
        return float(value[0])


@lru_cache(64)
def _requires_y(constructor: Any) -> bool:
    parameter = get_parameters(constructor).get("y")
    return parameter is not None and parameter.default is parameter.empty


def _select_largest_keys(keys: Floats, counts: Ints) -> Mask:
    # `sort` is several times faster than `argsort`, which is needed only to break ties.
    cutoff_indices = -counts % keys.shape[1]
    has_equal_counts = len(cutoff_indices) and cutoff_indices.min() == cutoff_indices.max()
    sorted_keys = (
        np.partition(keys, cutoff_indices[0], axis=1) if has_equal_counts else np.sort(keys, axis=1)
    )
    cutoffs = sorted_keys[np.arange(len(keys)), cutoff_indices]
    masks: Mask = (keys >= cutoffs[:, None]) & (counts[:, None] > 0)
    for row in np.flatnonzero(masks.sum(axis=1, dtype=np.int32) != counts):
        masks[row, np.argsort(-keys[row])] = np.arange(keys.shape[1]) < counts[row]
    return masks


def build_objective_count_error(subject: str, problem: SubsetProblem) -> UnsupportedProblemError:
    """Build the error for a `subject` that does not take the problem's number of objectives."""
    if problem.n_obj == 1:
        return UnsupportedProblemError(
            f"{subject} needs several objectives, but {type(problem).__name__} has one. "
            "ParetoLTS has several."
        )
    return UnsupportedProblemError(
        f"{subject} needs one objective, but {type(problem).__name__} has {problem.n_obj}: "
        f"{', '.join(problem.objectives)}. Use a multi-objective optimizer, such as nsga2 or auto."
    )
