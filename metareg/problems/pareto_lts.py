"""Trimmed regression with several objectives: fit, conditioning, outliers and predictors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.compiler import compiled_methods
from metareg.kernels.least_squares import create_subset_fit
from metareg.kernels.moves import NO_BIT, Moves, score_neighbours
from metareg.problems.altscm import ALTSCM
from metareg.problems.base import Limit, SubsetProblem
from metareg.problems.lts import LTS, Ridge
from metareg.problems.mltscm import MLTSCM
from metareg.problems.penalised import create_penalty_moves
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.checks import check_choice

OBJECTIVES = ("rss", "psi", "condition_number", "outlier_count", "predictor_count")
MAX_CACHED_CELLS = 10**7  # Bounds the memory of the problems for each set of predictors
_NO_MOVES = np.empty((0, 2), dtype=np.intp)


@compiled_methods
class CountMoves(NamedTuple):
    """A move evaluator whose objective is `offset` plus `weight` times the excluded rows."""

    mask: Mask
    offset: float
    weight: float

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped."""
        count = 0
        for i in range(len(self.mask)):
            count += self.mask[i]
        for bit in (first, second):
            count += 0 if bit == NO_BIT else 1 - 2 * self.mask[bit]
        return self.offset + self.weight * count

    def accept(self) -> None:
        """Do nothing: `score_neighbours` accepts only the current mask."""


class ParetoLTS(SubsetProblem):
    """The trade-offs that ALTSCM, MLTSCM and the information criteria reduce to one number.

    With ``"outlier_count"``, a mask excludes up to n − h rows, and otherwise exactly that many.
    With ``"predictor_count"``, it also has a bit for each predictor, where True selects it.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column.
    y : array_like of shape (n,)
        The response.
    objectives : sequence of str, default ("rss", "condition_number")
        Two or three of ``"rss"``, ``"psi"``, ``"condition_number"``, ``"outlier_count"`` and
        ``"predictor_count"``. The first three are those of `LTS`, `ALTSCM` and `MLTSCM`.
    h : int, optional
        The number of rows to keep: by default that of `ALTSCM`, or with ``"outlier_count"`` that
        of `LTS`.
    ridge : float or "auto", default 0
        As for `LTS`. It changes the RSS alone.
    fit_intercept : bool, default True
        Whether the model has an intercept.
    weights : array-like of shape (n,), optional
        The rows' precisions, by which their squared residuals are multiplied.

    Examples
    --------
    >>> from metareg import datasets
    >>> problem = ParetoLTS(*datasets.load("stackloss"), ("rss", "outlier_count"))
    >>> problem.objective([False] * 21).round(2).tolist()
    [178.83, 0.0]
    """

    compiled = True

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        objectives: Sequence[str] = ("rss", "condition_number"),
        h: int | None = None,
        ridge: Ridge = 0,
        fit_intercept: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        self.objectives = _check_objectives(objectives)
        self._set_data(X, y, fit_intercept)
        self._set_weights(weights)
        has_free_size = "outlier_count" in self.objectives
        if h is None and not has_free_size:
            h = ALTSCM(self.X, self.y, None, 0, ridge, 2, fit_intercept, weights).h
        lts = LTS(self.X, self.y, h, ridge, fit_intercept, weights)
        self.ridge, n, selects = lts.ridge, self.n, "predictor_count" in self.objectives
        predictor_limit = Limit(slice(n, n + self.p), 1 - self.fit_intercept, self.p)
        low = 0 if has_free_size else lts.max_outliers
        self._set_limits(low, lts.max_outliers, *[predictor_limit] * selects)
        self._submodels: dict[bytes, dict[str, Any]] = {}
        self._get_submodel(np.ones(self.n_var, dtype=bool))  # Validates the design.

    def _get_submodel(self, mask: Mask) -> dict[str, Any]:
        """Get the single-objective problems on the predictors that `mask` selects, by objective."""
        if (key := mask[self.n :].tobytes()) not in self._submodels:
            if len(self._submodels) * self.n * self.q > MAX_CACHED_CELLS:
                self._submodels.clear()
            X = self.X[:, mask[self.n :]] if key else self.X
            settings: dict[str, Any] = {"h": self.h, "ridge": self.ridge, "weights": self.weights}
            settings["fit_intercept"] = self.fit_intercept
            self._submodels[key] = {"rss": LTS(X, self.y, **settings)} | {
                name: problem_class(X, self.y, mu=0, **settings)
                for name, problem_class in (("psi", ALTSCM), ("condition_number", MLTSCM))
                if name in self.objectives
            }
        return self._submodels[key]

    def _build_objective_moves(self, name: str, submodel: dict[str, Any]) -> Moves:
        if name == "rss":
            return create_subset_fit(submodel[name].basis)
        if name in submodel:
            return create_penalty_moves(submodel[name])
        offset, weight = (0, 1) if name == "outlier_count" else (submodel["rss"].p, 0)
        return CountMoves(np.zeros(self.n, dtype=bool), float(offset), float(weight))

    def _score_rows(self, masks: Mask, moves: Ints) -> Floats:
        """Score masks that select the same predictors, each followed by its `moves` on the rows."""
        submodel, rows = self._get_submodel(masks[0]), np.ascontiguousarray(masks[:, : self.n])
        values = np.empty((self.n_obj, len(masks), 1 + len(moves)))
        for name, each in zip(self.objectives, values, strict=True):
            score_neighbours(self._build_objective_moves(name, submodel), rows, moves, each)
        return values.reshape(self.n_obj, -1).T

    def _score_batch(self, masks: Mask, values: Floats) -> None:
        groups: dict[bytes, list[int]] = {}
        for index in np.flatnonzero(values[:, 0] == 0).tolist():
            groups.setdefault(masks[index, self.n :].tobytes(), []).append(index)
        for indices in groups.values():
            values[indices] = self._score_rows(masks[indices], _NO_MOVES)

    def score(self, mask: Mask) -> tuple[float, ...]:
        """Compute the objectives of one mask from scratch.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows, and then for any predictors selected.

        Returns
        -------
        tuple of float
            The value of each of `objectives`.
        """
        return tuple(self._score_rows(self.as_masks(mask)[None], _NO_MOVES)[0].tolist())

    def score_moves(self, mask: Mask, moves: Ints) -> Floats:
        """Score flips and swaps of rows by update formulas, whether or not they are feasible.

        Parameters
        ----------
        mask : ndarray of bool, shape (n_var,)
            The mask that the moves start from.
        moves : ndarray of int, shape (k, 2)
            Pairs of rows to flip. The second may be -1, for none.

        Returns
        -------
        ndarray of shape (k, n_obj)
            The objectives after each move.
        """
        return self._score_rows(mask[None], np.ascontiguousarray(moves))[1:]

    def row_problem(self, mask: Mask) -> LTS:
        """Fix the predictors, and keep the RSS of h rows as the only objective.

        Parameters
        ----------
        mask : ndarray of bool, shape (n_var,)
            The mask whose predictors to use.

        Returns
        -------
        LTS
            The problem on those predictors.
        """
        return self._get_submodel(mask)["rss"]

    def coefficients(self, mask: ArrayLike) -> Floats:
        """Fit the selected predictors on the kept rows.

        Parameters
        ----------
        mask : array_like of bool, shape (n_var,)
            True for the excluded rows, and then for any predictors selected.

        Returns
        -------
        ndarray of shape (q,)
            The coefficients, intercept first, with 0 for the predictors not selected.
        """
        bits, coefficients = self.as_masks(mask), np.zeros(self.q)
        selected = np.ones(self.q, dtype=bool)
        selected[self.q - len(bits[self.n :]) :] = bits[self.n :]
        coefficients[selected] = self.row_problem(bits).coefficients(bits[: self.n])
        return coefficients


def _check_objectives(objectives: Sequence[str]) -> tuple[str, ...]:
    # The command and study files give one text, since a list there is a grid.
    names = tuple(objectives.split("+") if isinstance(objectives, str) else objectives)
    for name in names:
        check_choice("objective", name, OBJECTIVES)
    if len(names) not in (2, 3) or len(set(names)) < len(names):
        raise ValueError(f"objectives must be two or three different names, not {objectives!r}.")
    return names
