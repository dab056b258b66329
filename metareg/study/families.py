"""Families of instances: one problem for each combination of a generator's arguments."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from metareg import datasets
from metareg.problems import SubsetProblem
from metareg.problems.registry import build_problem
from metareg.study import grids
from metareg.support.checks import check_choice, check_options, get_option_defaults


class FamilyInstance(NamedTuple):
    """A data set of a family. `suffix` identifies it, and is appended to its problems' names."""

    X: Any
    y: Any
    outliers: Any
    coefficients: Any
    features: dict[str, Any]
    suffix: str


def family(
    generator: str | Callable[..., Any],
    problem: Any = "lts",
    options: Mapping[str, Any] | None = None,
    *,
    label: str | None = None,
    **arguments: Any,
) -> dict[str, SubsetProblem]:
    """Make one problem for each combination of a generator's arguments.

    Parameters
    ----------
    generator : str or callable
        A name in ``datasets.GENERATORS``, or a function that returns ``datasets.Simulated``.
    problem : str, class or list of them, default "lts"
        The problem to build on each data set. With a list, each is built.
    options : mapping, optional
        The problem's options. A list of values makes a grid.
    label : str, optional
        The prefix of the problems' names. By default the generator's name.
    **arguments
        The generator's arguments. A list, tuple, range or array gives each of its values in turn.

    Returns
    -------
    dict
        Problems by name, for `compare` and `tune`. Each has its true outliers, and as
        `features` the generator's arguments, the `options`, `family` and `problem_type`.

    Examples
    --------
    >>> problems = family("alma", "bic", n=[30, 50], share=0.1, seed=range(2))
    >>> list(problems)
    ['alma:n=30:seed=0', 'alma:n=30:seed=1', 'alma:n=50:seed=0', 'alma:n=50:seed=1']
    >>> problems["alma:n=50:seed=1"].features["share"]
    0.1
    """
    name = grids.format_value(generator) if label is None else label
    return build_problems(
        name, list(generate_instances(generator, arguments)), problem, options or {}
    )


def generate_instances(
    generator: str | Callable[..., Any], arguments: Mapping[str, Any]
) -> Iterator[FamilyInstance]:
    """Call a generator at each point of a grid of arguments."""
    name = grids.format_value(generator)
    if not callable(generator):
        check_choice("generator name", name, datasets.GENERATORS)
        generator = datasets.GENERATORS[name]
        check_options(name, arguments, get_option_defaults(generator))
    grid = {key: _convert_to_grid(value) for key, value in arguments.items()}
    defaults, label_keys = get_option_defaults(generator), grids.list_grid_keys(grid)
    for point in grids.iterate_points(grid):
        data = generator(**point)
        if not isinstance(data, tuple) or len(data) != len(datasets.Simulated._fields):
            raise TypeError(
                f"The generator {name} must return X, y, outliers and coefficients, as in "
                f"Simulated, not {reprlib.repr(data)}."
            )
        X, y, outliers, coefficients = data
        suffix = grids.format_label("", point, label_keys)
        yield FamilyInstance(X, y, outliers, coefficients, defaults | point, suffix)


def build_problems(
    name: str, instances: list[FamilyInstance], problem: Any, options: Mapping[str, Any]
) -> dict[str, SubsetProblem]:
    """Build each problem type on each instance, at each point of the grid of `options`."""
    type_grid, problems = {"problem": _convert_to_grid(problem)}, {}
    for point in grids.iterate_points(
        {"instance": instances, **type_grid, "options": [*grids.iterate_points(options)]}
    ):
        data, problem_type, problem_options = point.values()
        label = grids.format_label(name + data.suffix, point, grids.list_grid_keys(type_grid))
        label = grids.format_label(label, problem_options, grids.list_grid_keys(options))
        if label in problems:
            raise ValueError(f"The problem {label!r} is listed twice.")
        built_problem = problems[label] = build_problem(
            problem_type, data.X, data.y, problem_options
        )
        built_problem.set_truth(data.outliers, data.coefficients)
        features = {
            "family": name,
            "problem_type": grids.format_value(problem_type),
        } | data.features
        features |= {f"problem_{k}" if k in features else k: v for k, v in problem_options.items()}
        # A subclass may use the name for something else.
        if isinstance(built_problem.features, dict):
            built_problem.features = features | built_problem.features
    return problems


def _convert_to_grid(value: Any) -> Any:
    # NumPy would silently accept a tuple or array of seeds as a single seed.
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
