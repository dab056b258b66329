"""The registry of problems by name: built-in, from installed plugins, and user-registered."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from metareg.kernels.criteria import NAMES as CRITERIA
from metareg.problems.altscm import ALTSCM
from metareg.problems.base import SubsetProblem
from metareg.problems.indicator_saturation import IndicatorSaturation
from metareg.problems.joint_selection import JointSelection
from metareg.problems.lts import LTS
from metareg.problems.mcd import MCD
from metareg.problems.mltscm import MLTSCM
from metareg.problems.outlier_detection import OutlierDetection
from metareg.problems.pareto_lts import ParetoLTS
from metareg.problems.sparse_lts import SparseLTS
from metareg.problems.trimmed_likelihood import TrimmedLikelihood
from metareg.support.checks import build_unknown_name_error, check_options, get_option_defaults
from metareg.support.deferred import get_parameters
from metareg.support.plugins import load_entry_points

Builder = Callable[..., SubsetProblem]

#: The built-in problems, as the command line and study files name them.
BY_NAME: dict[str, Builder] = {
    "lts": LTS,
    "altscm": ALTSCM,
    "mltscm": MLTSCM,
    "sparse-lts": SparseLTS,
    "mcd": MCD,
    "pareto-lts": ParetoLTS,
    "trimmed-likelihood": TrimmedLikelihood,
    "indicator-saturation": IndicatorSaturation,
    **{name: partial(OutlierDetection, criterion=name) for name in CRITERIA},
    **{f"joint-{name}": partial(JointSelection, criterion=name) for name in CRITERIA},
}

_registered: dict[str, Builder] = {}


def register_problem(name: str, builder: Builder | None = None) -> Any:
    """Register a problem for the command and study files. Reusing a name replaces its entry.

    Parameters
    ----------
    name : str
        Any name but that of a built-in problem.
    builder : callable, optional
        A subclass of `SubsetProblem`, or a function that returns a problem. It is called as
        ``builder(X, y, **options)``, or as ``builder(X, **options)`` if its second parameter is
        optional and not named ``y``. Its docstring's first line describes it in ``metareg list``.

    Returns
    -------
    callable
        `builder` itself or, without one, a decorator.

    Examples
    --------
    >>> import numpy as np
    >>> @register_problem("range")
    ... class Range(SubsetProblem):
    ...     def score(self, mask):
    ...         return np.ptp(self.X[~mask], axis=0).sum()
    """
    if not isinstance(name, str):
        raise TypeError(
            f"register_problem needs a name first, but name={name!r} is not a string. "
            'Use @metareg.register_problem("mine").'
        )
    if name in BY_NAME:
        raise ValueError(f"name={name!r} is a built-in problem. Choose another name.")

    def register_builder(builder: Builder) -> Builder:
        if not callable(builder):
            raise TypeError(
                f"builder must be a problem class or a function, not a {type(builder).__name__} "
                "instance."
            )
        _registered[name] = builder
        return builder

    return register_builder if builder is None else register_builder(builder)


def get_builder(name: str) -> Builder:
    """Look up the class or function that builds a problem."""
    if name not in BY_NAME | _registered and name in load_plugins():
        raise ValueError(f"The plugin {name!r} is broken: {load_plugins()[name]}")
    if name not in BY_NAME | _registered:
        raise build_unknown_name_error("problem", name, list_names())
    return (BY_NAME | _registered)[name]


def list_names() -> list[str]:
    """List the built-in problems, and then those of plugins and of the user."""
    load_plugins()
    return list(BY_NAME | _registered)


def needs_response(name: str) -> bool:
    """Return whether a problem cannot be built from X alone."""
    response = _find_response_parameter(get_builder(name))
    return response is not None and response.default is response.empty


def build_problem(name: str | Builder, X: Any, y: Any, options: Mapping[str, Any]) -> SubsetProblem:
    """Build a problem by name or class, after checking its options. It gets y if it takes one."""
    builder = name if callable(name) else get_builder(name)
    name = getattr(name, "__name__", str(name))
    data = (X,) if _find_response_parameter(builder) is None else (X, y)
    parameters = get_parameters(builder).values()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        # Options bound by a partial cannot be overridden.
        bound_options = getattr(builder, "keywords", {})
        check_options(
            name,
            options,
            [k for k in get_option_defaults(builder, len(data)) if k not in bound_options],
        )
    problem = builder(*data, **options)
    if not isinstance(problem, SubsetProblem):
        raise ValueError(f"{name!r} returned a {type(problem).__name__}, not a SubsetProblem.")
    return problem


def _find_response_parameter(builder: Builder) -> inspect.Parameter | None:
    for parameter in list(get_parameters(builder).values())[1:2]:
        positional = parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        if positional and (parameter.name == "y" or parameter.default is parameter.empty):
            return parameter
    return None


@cache
def load_plugins() -> dict[str, str]:
    """Load the installed plugins, once. Return the error messages by plugin name."""

    def register_plugin(name: str, builder: Builder) -> None:
        if name not in _registered:
            register_problem(name, builder)

    return load_entry_points("problem", register_plugin)
