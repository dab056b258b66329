"""Optimizers by name: the built-in ones, installed plugins, and those that a user registers."""

import inspect
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from metareg.optimizers.initialization import STRONGEST_SETTINGS
from metareg.optimizers.run import DEFAULT_EVALS
from metareg.problems.base import SubsetProblem, build_objective_count_error
from metareg.support.checks import build_unknown_name_error, check_options, get_option_defaults
from metareg.support.deferred import get_parameters
from metareg.support.plugins import load_entry_points
lazy from metareg.optimizers.bridges.deap import wrap_toolbox
lazy from metareg.optimizers.bridges.pymoo import wrap_algorithm

# A module is imported on the first lookup of its name, since pymoo and DEAP are slow to import.
_STRUCTURED = ["auto", "exact", "fast-lts"]
_BLACK_BOX = [
    "sa",
    "tabu",
    "ils",
    "memetic",
    "one-plus-one",
    "eda",
    "deap-ga",
    "alma-ga",
    "pymoo-ga",
    "brkga",
    "de",
    "pso",
    "cma-es",
    "random",
    "screened",
]
_MULTI_OBJECTIVE = ["nsga2", "sms-emoa", "moead", "spea2"]
_ANY_OBJECTIVE_COUNT = ["auto", "exact", "random"]
_BUILT_IN = {
    name: f"metareg.optimizers.{package}.{name.replace('-', '_')}"
    for package, names in (("structured", _STRUCTURED), ("blackbox", _BLACK_BOX + _MULTI_OBJECTIVE))
    for name in names
}

Function = Callable[..., Any]


@dataclass(frozen=True)
class Optimizer:
    """A function of a run, with values for some of its options.

    Parameters
    ----------
    name : str
        Its name in tables and plots.
    function : callable
        Called as ``function(run, **options)``.
    options : mapping, optional
        The options that differ from the function's defaults.
    structured : bool, default False
        Whether it uses the regression's structure, and not only objective values.
    evals : int or None, default 10000
        Its budget when the caller gives none. None lets it run until it returns.
    description : str, optional
        One line for ``metareg list``.
    multi_objective : bool, optional
        Whether it needs several objectives, or exactly one. By default it takes any number.

    Examples
    --------
    >>> get("tabu").using(tenure=5).settings
    {'candidates': 32, 'tenure': 5, 'patience': 4, 'init': 'random', 'guided': False}
    """

    name: str
    function: Function
    options: Mapping[str, Any] = field(default_factory=dict)
    structured: bool = False
    evals: int | None = DEFAULT_EVALS
    description: str = ""
    multi_objective: bool | None = None

    @property
    def built_in(self) -> bool:
        """Whether the function is one of metareg's own."""
        return getattr(self.function, "__module__", "").startswith("metareg.optimizers.")

    @property
    def settings(self) -> dict[str, Any]:
        """Every option, with its value or default."""
        return get_option_defaults(self.function, skip=1) | dict(self.options)

    @property
    def label_options(self) -> dict[str, Any]:
        """The options that a study's label must show: a screened start and guided moves."""
        return {
            name: value
            for name, value in STRONGEST_SETTINGS.items()
            if np.array_equal(self.options.get(name, ()), value)
        }

    def check_objective_count(self, problem: SubsetProblem) -> None:
        """Raise `UnsupportedProblemError` if a problem has the wrong number of objectives.

        Parameters
        ----------
        problem : SubsetProblem
            The problem to search.
        """
        if self.multi_objective not in (None, problem.n_obj > 1):
            raise build_objective_count_error(self.name, problem)

    def using(self, **options: Any) -> Optimizer:
        """Change some options.

        Parameters
        ----------
        **options
            The new values. An unknown name is an error.

        Returns
        -------
        Optimizer
            The same optimizer with those settings.
        """
        if not options:
            return self
        if self.built_in and "explore" in options:
            raise ValueError(
                f"{self.name} has no option explore. For explore=True, use deap-ga with "
                'init="screened" and guided=True. For explore=False, use alma-ga.'
            )
        parameters = get_parameters(self.function).values()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            # A bridge reports the options that its framework accepts through **kwargs.
            accepts_option = getattr(self.function, "accepts_option", lambda name, options: False)
            valid_options, merged_options = self.settings, {**self.options, **options}
            unlisted_names = [name for name in options if name not in valid_options]
            check_options(
                self.name,
                [name for name in unlisted_names if not accepts_option(name, merged_options)],
                valid_options,
            )
        return replace(self, options={**self.options, **options})


_registered: dict[str, Optimizer] = {}


def register(
    name: str,
    function: Function | None = None,
    *,
    structured: bool = False,
    evals: int | None = DEFAULT_EVALS,
    multi_objective: bool | None = None,
) -> Any:
    """Register ``function(run, **options)``, or decorate it. A name may be registered again.

    Parameters
    ----------
    name : str
        Any name but that of a built-in optimizer.
    function : callable, optional
        A function of a `Run`. The first line of its docstring describes it in ``metareg list``.
    structured : bool, default False
        Whether it reads the problem's data, and not only at objective values.
    evals : int or None, default 10000
        Its budget when the caller gives none. None lets it run until it returns.
    multi_objective : bool, optional
        Whether it needs several objectives, or exactly one. By default it takes any number.

    Returns
    -------
    callable
        `function` itself or, without one, a decorator.

    Examples
    --------
    >>> @register("mine")
    ... def mine(run, batch=64):
    ...     while not run.done:
    ...         run.evaluate(run.problem.sample(run.rng, batch))
    """
    if not isinstance(name, str):
        raise TypeError(f'register needs a name first, as in @register("mine"), not {name!r}.')

    def register_function(function: Function) -> Function:
        description = (inspect.getdoc(function) or "").partition("\n")[0]
        _add_optimizer(
            Optimizer(name, function, {}, structured, evals, description, multi_objective)
        )
        return function

    return register_function if function is None else register_function(function)


def _add_optimizer(optimizer: Optimizer) -> None:
    name = optimizer.name
    if name in _BUILT_IN:
        # Import the built-in module first, so that its registration precedes any other.
        import_module(_BUILT_IN[name])
        if name in _registered:
            raise ValueError(f"{name!r} is a built-in optimizer. Choose another name.")
        if name not in _ANY_OBJECTIVE_COUNT:
            optimizer = replace(optimizer, multi_objective=name in _MULTI_OBJECTIVE)
    _registered[name] = optimizer


def preset(name: str, base: str, description: str = "", **options: Any) -> None:
    """Register the optimizer `base` under a new name, with other settings.

    Parameters
    ----------
    name : str
        The new name.
    base : str
        The name of a registered optimizer.
    description : str, optional
        One line for ``metareg list``. By default it lists the settings.
    **options
        The settings of `base` to change.

    Examples
    --------
    >>> preset("mine", "tabu", tenure=5)
    >>> get("mine").description
    'tabu with tenure=5.'
    """
    settings = ", ".join(f"{option}={value!r}" for option, value in options.items())
    description = description or f"{base} with {settings}."
    _add_optimizer(replace(get(base).using(**options), name=name, description=description))


def register_pymoo(
    name: str,
    algorithm: Function,
    *,
    keys: bool = True,
    multi_objective: bool | None = None,
    **options: Any,
) -> None:
    """Register a pymoo algorithm class, or any function that returns an algorithm.

    Parameters
    ----------
    name : str
        The new name.
    algorithm : callable
        Called with `options` at the start, and again whenever the algorithm stops early.
    keys : bool, default True
        If True, it searches the unit cube and each point is decoded into a feasible mask. If False,
        it gets the binary problem and needs binary operators among its `options`.
    multi_objective : bool, optional
        Whether it needs several objectives, or exactly one. By default a class from pymoo's
        ``algorithms.moo`` or a subclass needs several, one from ``algorithms.soo`` needs one, and
        any other takes any number.
    **options
        Arguments of `algorithm`, also those that it takes through ``**kwargs``. A name that it
        would ignore is an error. ``init="screened"`` replaces the first individual of each start
        by the screened start.

    Examples
    --------
    >>> from pymoo.algorithms.soo.nonconvex.es import ES
    >>> register_pymoo("mine", ES, n_offsprings=50)
    """
    function = wrap_algorithm(algorithm, keys, checks_objective_count=multi_objective is None)
    optimizer = Optimizer(
        name, function, description="A pymoo algorithm.", multi_objective=multi_objective
    )
    _add_optimizer(optimizer.using(**options))


def register_deap(
    name: str, toolbox: Any, *, multi_objective: bool | None = None, **options: Any
) -> None:
    """Register a DEAP toolbox that has `select`, `mate` and `mutate`.

    Parameters
    ----------
    name : str
        The new name.
    toolbox : deap.base.Toolbox
        Its operators work on lists of bits. Their offspring are repaired to be feasible. The
        fitness is the objective, except that a proportional selection sees 1/√rank. With several
        objectives, `select` chooses the survivors among parents and children, in place of
        ``elites``, and `selTournamentDCD` chooses the parents.
    multi_objective : bool, optional
        Whether it needs several objectives, or exactly one. By default it takes any number, unless
        `select` is one of DEAP's for one objective, such as `selTournament`.
    **options
        ``pop_size`` (50), the probabilities ``cxpb`` (0.7) and ``mutpb`` (0.3), ``elites`` (1), and
        ``init``: ``"screened"`` starts from the screened start and mutants of it.

    Examples
    --------
    >>> from deap import base, tools
    >>> toolbox = base.Toolbox()
    >>> toolbox.register("select", tools.selTournament, tournsize=3)
    >>> toolbox.register("mate", tools.cxTwoPoint)
    >>> toolbox.register("mutate", tools.mutFlipBit, indpb=0.02)
    >>> register_deap("mine", toolbox, pop_size=40)
    """
    function = wrap_toolbox(toolbox, checks_objective_count=multi_objective is None)
    optimizer = Optimizer(
        name, function, description="A DEAP toolbox.", multi_objective=multi_objective
    )
    _add_optimizer(optimizer.using(**options))


def load_file(path: str | PathLike[str]) -> None:
    """Run a Python file that registers optimizers or problems.

    Parameters
    ----------
    path : str or path-like
        The file.

    Examples
    --------
    >>> load_file("my_optimizers.py")  # doctest: +SKIP
    """
    runpy.run_path(str(path), run_name="metareg_plugin")


def get(optimizer: str | Optimizer | Function) -> Optimizer:
    """Look up an optimizer.

    Parameters
    ----------
    optimizer : str, Optimizer or callable
        A name, or a function of a run, which needs no registering.

    Returns
    -------
    Optimizer
        The optimizer, with its settings.

    Examples
    --------
    >>> get("exact").structured
    True
    """
    if isinstance(optimizer, Optimizer):
        return optimizer
    if callable(optimizer):
        return Optimizer(getattr(optimizer, "__name__", "custom"), optimizer)
    if optimizer in _BUILT_IN:
        import_module(_BUILT_IN[optimizer])
    elif optimizer not in _registered and optimizer in load_plugins():
        raise ValueError(f"The plugin {optimizer!r} is broken: {load_plugins()[optimizer]}")
    if optimizer not in _registered:
        raise build_unknown_name_error("optimizer", optimizer, names())
    return _registered[optimizer]


def names() -> list[str]:
    """List the optimizers that can be run.

    Returns
    -------
    list of str
        The built-in names, and then those of plugins and of the user.

    Examples
    --------
    >>> names()[:3]
    ['auto', 'exact', 'fast-lts']
    """
    load_plugins()
    return list(_BUILT_IN | _registered)


@cache
def load_plugins() -> dict[str, str]:
    """Load the installed plugins, once. Return the error of each that failed."""

    def register_plugin(name: str, function: Function) -> None:
        if name in _BUILT_IN or name not in _registered:
            register(name, function)

    return load_entry_points("optimizer", register_plugin)
