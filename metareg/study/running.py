"""Running every optimizer on every problem with every seed, on equal budgets."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from metareg.optimizers.run import DEFAULT_EVALS
from metareg.problems import SubsetProblem
from metareg.study.collection import find_best_known_values, find_lower_bounds
from metareg.study.execution import execute_study
from metareg.study.optimizer_specs import resolve_optimizers
from metareg.study.plan import Plan
from metareg.study.reference_fronts import resolve_reference_fronts
from metareg.study.storage.manifest import build_manifest
from metareg.study.study import Study
from metareg.study.suites.comparison import build_study, resolve_suite_budget
from metareg.study.suites.suite import Suite, load_suite
from metareg.support.checks import check_choice, check_integer, check_number
from metareg.support.files import FilePath


def compare(
    problems: Mapping[str, SubsetProblem] | Iterable[SubsetProblem] | SubsetProblem | str,
    optimizers: Any,
    evals: int | None = None,
    seeds: int | Iterable[int] = 10,
    *,
    seconds: float | None = None,
    best_known: Mapping[str, float] | None = None,
    lower_bounds: Mapping[str, float] | None = None,
    reference_fronts: Mapping[str, ArrayLike] | None = None,
    proved_fronts: str | Iterable[str] = (),
    out: FilePath | None = None,
    retry_failed: bool = False,
    replace: str | Iterable[str] = (),
    shard: tuple[int, int] | None = None,
    jobs: int = 1,
    scheduler: Any = None,
    progress: bool = True,
) -> Study:
    """Run every optimizer on every problem with every seed, each run on one thread.

    Parameters
    ----------
    problems : mapping, iterable, SubsetProblem or str
        Problems by name, a list of them, or one. A suite from `load_suite`, or its name, also
        adds its stored baseline runs to the study, and then takes only their budget.
        Either all have one objective, or all have several.
    optimizers : list or dict
        Names, functions of a run, or ``(name, options)`` pairs. An option whose value is a list
        makes a grid. A dict gives each a label of your own.
    evals : int, optional
        Each run's budget of evaluations. With neither `evals` nor `seconds`, it is 10,000.
    seeds : int or iterable of int, default 10
        How many seeds, counted from 0, or the seeds themselves.
    seconds : float, optional
        Each run's budget of time.
    best_known : mapping, optional
        Objectives by problem name. Gaps are measured from these, or from a better run.
        A problem of the shipped collection has its value without this.
    lower_bounds : mapping, optional
        Lower bounds on the optimum by problem name. A best value that equals its bound is a proved
        optimum. A problem of the shipped collection has its bound without this.
    reference_fronts : mapping, optional
        Known points by problem name, with a column for each of its several objectives. They join
        the runs' points in the front that the hypervolume and IGD+ are measured against.
    proved_fronts : str or iterable of str, optional
        The names of the problems whose reference fronts are proved to be complete.
    out : str or path-like, optional
        A directory that stores each run as it ends. Stored runs are reused, after rescoring some
        masks and replaying some runs has shown that nothing has changed.
    retry_failed : bool, default False
        Whether to repeat the runs that `out` stores as failed.
    replace : str or iterable of str, optional
        Labels of optimizers whose runs in `out` are all deleted and run again.
    shard : tuple of int, optional
        ``(k, n)`` executes only the k-th of n equal parts of the runs, counted from 1. Give each
        part its own `out`, and merge them with `metareg.study.load` or `metareg.study.merge`.
    jobs : int, default 1
        The number of local processes, or -1 for all the cores that this process may use.
    scheduler : str or distributed.Client, optional
        A Dask scheduler's address or client, to use in place of local processes.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    Study
        The runs, with their tables, tests, plots and report.

    Examples
    --------
    >>> from metareg import datasets, problems
    >>> wood = problems.LTS(*datasets.load("wood"))
    >>> study = compare({"wood": wood}, ["sa", ("eda", {"rate": [0.2, 0.6]})], 500, progress=False)
    >>> study.runs.optimizer.unique().tolist()
    ['sa', 'eda:rate=0.2', 'eda:rate=0.6']
    """
    problems = load_suite(problems) if isinstance(problems, str) else problems
    suite_entry, suite_fronts = {}, {}
    if isinstance(problems, Suite):
        evals = resolve_suite_budget(problems, evals, seconds)
        best_known = {**problems.best_known, **(best_known or {})}
        lower_bounds = {**problems.lower_bounds, **(lower_bounds or {})}
        suite_fronts = resolve_reference_fronts(
            problems, problems.reference_fronts, problems.proved_fronts
        )
        suite_entry = {"suite": problems.name if problems.has_baselines else None}
    plan = build_plan(problems, optimizers, evals, seconds)
    manifest = build_manifest(
        plan, resolve_best_known(plan, best_known), _resolve_lower_bounds(plan, lower_bounds)
    )
    fronts = suite_fronts | resolve_reference_fronts(plan.problems, reference_fronts, proved_fronts)
    if fronts:
        manifest["reference_fronts"] = fronts
    manifest, records = execute_study(
        plan,
        manifest | suite_entry,
        seeds,
        out=out,
        retry_failed=retry_failed,
        replace=replace,
        shard=shard,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    return Study(manifest, records) if shard else build_study(manifest, records)


def build_plan(problems: Any, optimizers: Any, evals: int | None, seconds: float | None) -> Plan:
    """Validate the problems, optimizers and budget, and combine them in a `Plan`."""
    evals = DEFAULT_EVALS if evals is None and seconds is None else evals
    return Plan(
        _name_problems(problems),
        resolve_optimizers(optimizers),
        None if evals is None else check_integer("evals", evals, 1),
        None if seconds is None else check_number("seconds", seconds),
    )


def _name_problems(problems: Any) -> dict[str, SubsetProblem]:
    if isinstance(problems, SubsetProblem):
        problems = {type(problems).__name__: problems}
    if not isinstance(problems, Mapping):
        problems = {f"{type(each).__name__} {k}": each for k, each in enumerate(problems, start=1)}
    for name, problem in problems.items():
        if not isinstance(problem, SubsetProblem):
            raise TypeError(f"{name!r} must be a metareg problem, not {type(problem).__name__}.")
    if not problems:
        raise ValueError("problems is empty. A study needs at least one problem.")
    return {str(name): problem for name, problem in problems.items()}


def resolve_best_known(plan: Plan, best_known: Mapping[str, float] | None) -> dict[str, float]:
    """Validate `best_known`, and add the values of the shipped collection."""
    values = {**find_best_known_values(plan.problems), **(best_known or {})}
    return _check_objectives("best_known", values, plan)


def _resolve_lower_bounds(plan: Plan, bounds: Mapping[str, float] | None) -> dict[str, float]:
    """Validate `bounds`, and take the higher of each and the shipped one. -inf is no bound."""
    given = {name: value for name, value in (bounds or {}).items() if value != -math.inf}
    given = _check_objectives("lower_bounds", given, plan)
    shipped = find_lower_bounds(plan.problems)
    return shipped | {name: max(value, shipped.get(name, value)) for name, value in given.items()}


def _check_objectives(parameter: str, values: dict[str, float], plan: Plan) -> dict[str, float]:
    for name in values:
        check_choice("problem", name, plan.problems)
        if plan.problems[name].n_obj > 1:
            raise ValueError(
                f"{name!r} has several objectives, so it takes reference_fronts, not {parameter}."
            )
    return {name: check_number(parameter, value, -1e300) for name, value in values.items()}
