"""Any problem as a method: its search selects the rows, and its `coefficients` fits them."""

from dataclasses import replace
from typing import Any

import numpy as np

from metareg.optimizers import Front, Result, minimize
from metareg.problems import SubsetProblem
from metareg.problems.registry import Builder, build_problem
from metareg.regression.classification.deletion import fit_fixed_subset
from metareg.regression.classification.reweighting import reweight_rows
from metareg.regression.estimate import Estimate
from metareg.regression.models.factory import build_problem_model
from metareg.regression.task import FitTask
from metareg.support.arrays import Mask
from metareg.support.checks import check_integer
from metareg.support.deferred import get_parameters
from metareg.support.errors import InvalidDataError, format_option


def fit_problem(
    name: str, builder: Builder, task: FitTask, /, point: int | None = None, **options: Any
) -> Estimate:
    """Build the problem on the data in the user's units, search it, and fit by its coefficients."""
    options |= _get_data_options(name, builder, task)
    problem = build_problem(builder, task.X.copy(), task.y.copy(), options)
    _check_problem(name, problem, task, point)
    raw = task.run_search(problem)
    if raw.front is not None:
        mask = _get_point_mask(raw.front, point)
        raw = replace(raw, mask=mask, objective=float(raw.front.values[point, 0]))
    return _fit_mask(name, problem, task, raw, point)


def fit_front(name: str, front: Front, task: FitTask, /, point: int | None = None) -> Estimate:
    """Fit a point of a front that was found on the same data."""
    if any(setting is not None for setting in (task.optimizer, task.evals, task.seconds)):
        raise ValueError("A Front is fitted without a search. Omit optimizer, evals and seconds.")
    _check_same_data(front.problem, task)
    _check_problem(name, front.problem, task, point)
    raw = minimize(front.problem, "random", evals=1, start=_get_point_mask(front, point))
    return _fit_mask(name, front.problem, task, replace(raw, front=front), point)


def _get_point_mask(front: Front, point: int | None) -> Mask:
    return front.masks[check_integer("point", point, 0, len(front.masks) - 1)].copy()


def _fit_mask(
    name: str, problem: SubsetProblem, task: FitTask, raw: Result, point: int | None
) -> Estimate:
    """Fit `raw.mask`. A problem that chooses how many rows to exclude classifies them itself."""
    model, excluded = build_problem_model(task, problem, raw.mask), raw.mask[: problem.n]
    row_limit = problem.limits[0]
    finish = reweight_rows if row_limit.low == row_limit.high else fit_fixed_subset
    settings = {k: v for k, v in problem.settings().items() if k != "fit_intercept"}
    if point is not None:
        settings.pop("max_outliers", None)
        settings["h"] = int(np.count_nonzero(~excluded))
        settings |= {"objectives": "+".join(problem.objectives), "point": point}
    return Estimate(
        name,
        *finish(model, excluded),
        settings,
        raw,
        is_problem=True,
        has_own_coefficients=problem.has_own_coefficients,
    )


def _get_data_options(name: str, builder: Builder, task: FitTask) -> dict[str, Any]:
    """Get `fit_intercept` and `weights`, unless they have the defaults of every problem."""
    options: dict[str, Any] = {} if task.intercept else {"fit_intercept": False}
    if task.weights is not None:
        options["weights"] = task.weights
    parameters = get_parameters(builder)
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for option in sorted(options.keys() - parameters.keys()):
            raise ValueError(
                f"The problem {name!r} takes no {option}. Add that parameter to its constructor, "
                "or fit without it."
            )
    return options


def _check_same_data(problem: SubsetProblem, task: FitTask) -> None:
    """Raise an InvalidDataError unless `problem` has the data of `task`, in the same order."""
    matches = {
        "X": np.array_equal(problem.X, task.X),
        "y": problem.y is None or np.array_equal(problem.y, task.y),
        "fit_intercept": problem.y is None or problem.fit_intercept == task.intercept,
    }
    if problem.weights is None or task.weights is None or not matches["X"]:
        matches["weights"] = (problem.weights is None) == (task.weights is None)
    else:
        matches["weights"] = np.allclose(problem.weights / np.median(problem.weights), task.weights)
    if different := [name for name, is_equal in matches.items() if not is_equal]:
        raise InvalidDataError(
            f"This fit and the front's problem differ in {', '.join(different)}. Pass the data "
            "that the front was found on, with rows and columns in the same order."
        )


def _check_problem(name: str, problem: SubsetProblem, task: FitTask, point: int | None) -> None:
    """Raise a ValueError unless `problem` is a linear regression on the rows of `task`."""
    if problem.y is None or not problem.is_linear_model:
        reason = "has no response" if problem.y is None else "is not a linear model"
        raise ValueError(
            f"The problem {name!r} {reason}, so it cannot be fitted. Use minimize or compare."
        )
    if problem.n_obj == 1 and point is not None:
        raise ValueError(
            f"{format_option('point', point)} selects a point of a front, but the problem "
            f"{name!r} has one objective. Leave it out."
        )
    if problem.n_obj > 1 and point is None:
        raise ValueError(
            f"The problem {name!r} has {problem.n_obj} objectives, and so no single best mask. "
            f"Select a point of its front by its row in Front.table, as in "
            f"{format_option('point', 0)}."
        )
    if problem.n != len(task.y):
        raise ValueError(
            f"The problem {name!r} has {problem.n} rows, but was given {len(task.y)}. To be "
            "fitted, it must keep them all."
        )
