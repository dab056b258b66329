"""Trying options on training problems, and scoring every trial against the same reference."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from metareg.optimizers import Optimizer
from metareg.problems import SubsetProblem
from metareg.study.analysis import measures
from metareg.study.analysis.fronts import get_front_values
from metareg.study.execution import list_run_keys, open_executor, resolve_job_count
from metareg.study.indicators import JointFront
from metareg.study.optimizer_specs import resolve_optimizers
from metareg.study.plan import RunTask
from metareg.study.records import Record
from metareg.study.reference_fronts import resolve_reference_fronts
from metareg.study.running import build_plan, resolve_best_known
from metareg.study.storage.manifest import (
    Manifest,
    build_manifest,
    get_gap_scale,
    has_several_objectives,
)
from metareg.study.tuning.space import Point, SearchSpace, decode_point
from metareg.support.arrays import Floats
from metareg.support.checks import check_integer

#: Training runs use seeds of at least this value, so that a later study does not repeat them.
FIRST_SEED = 2**20


@dataclass(frozen=True, eq=False)
class Tuned:
    """The result of `tune`.

    Attributes
    ----------
    optimizer : Optimizer
        The optimizer with the best trial's options. Its name ends in ``-tuned``.
    options : dict
        The values chosen.
    gap : float
        The best trial's gap. It is optimistic, having been chosen on the training problems.
    trials : DataFrame
        A row for each trial, in the order tried: its options, `gap`, `success_rate`, the mean
        evaluation at which its runs found their best (`found_at`), the number that `failed`,
        and the first `error`. An option with one of these names gets the prefix ``option_``.
    best : dict
        For each problem, the objective that all gaps are measured from, or with several
        objectives the hypervolume of the joint front of all trials.
    """

    optimizer: Optimizer = field(repr=False)
    options: dict[str, Any]
    gap: float
    trials: pd.DataFrame = field(repr=False)
    best: dict[str, float] = field(repr=False)


def tune(
    optimizer: Any,
    space: Mapping[str, Any],
    problems: Mapping[str, SubsetProblem] | Iterable[SubsetProblem] | SubsetProblem,
    evals: int | None = None,
    trials: int = 50,
    *,
    seeds: int = 3,
    seed: int = 0,
    seconds: float | None = None,
    best_known: Mapping[str, float] | None = None,
    reference_fronts: Mapping[str, ArrayLike] | None = None,
    jobs: int = 1,
    scheduler: Any = None,
    progress: bool = True,
) -> Tuned:
    """Choose an optimizer's options on training problems, by Optuna's TPE sampler.

    Every trial has the same runs: each problem with each seed. Its `gap` is the geometric mean of
    1 + their gaps, less 1, and is infinite if one fails. Gaps are measured from the best-known
    value or the best run of any trial, and all trials are rescored when that improves. The lowest
    gap wins, and among equals the trial that found its results soonest. The first trial has the
    optimizer's present settings, if they lie in the space.

    Parameters
    ----------
    optimizer : str, callable, Optimizer or tuple
        One optimizer, as `compare` takes it. A ``(name, options)`` pair fixes other options.
    space : mapping
        For each option, ``(low, high)``, ``(low, high, "log")`` or a list of choices. A range
        includes both ends, and holds only whole numbers if both are of type int.
    problems : mapping, iterable or SubsetProblem
        The training problems, such as a `family`. Test the result on others.
    evals : int, optional
        Each run's budget of evaluations. With neither `evals` nor `seconds`, it is 10,000.
    trials : int, default 50
        How many settings to try.
    seeds : int, default 3
        The runs of a trial on each problem.
    seed : int, default 0
        Under a budget of evaluations, the same seed gives the same result, whatever the workers.
    seconds : float, optional
        Each run's budget of time.
    best_known : mapping, optional
        Objectives by problem name, as in `compare`.
    reference_fronts : mapping, optional
        Known points by problem name, as in `compare`. With several objectives, a run's gap is
        that of its hypervolume, against the joint front of these and of all trials.
    jobs : int, default 1
        The number of local processes that share a trial's runs, or -1 for all cores.
    scheduler : str or distributed.Client, optional
        A Dask scheduler's address or client, to use in place of local processes.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    Tuned
        Its `optimizer` is accepted wherever an optimizer is. It also has the chosen `options`,
        their `gap`, and the table of `trials`.

    Examples
    --------
    >>> from metareg import family
    >>> training = family("contaminated", "lts", n=30, seed=range(2))
    >>> tuned = tune("eda", {"rate": (0.01, 0.9)}, training, evals=200, trials=3, progress=False)
    >>> tuned.optimizer.name, len(tuned.trials)
    ('eda-tuned', 3)
    """
    search_space, base = SearchSpace(space), _resolve_single_optimizer(optimizer)
    base.using(**space)  # Validates the option names.
    plan = build_plan(problems, base, evals, seconds)
    rng = np.random.default_rng(check_integer("seed", seed, 0))
    first_seed = int(rng.integers(FIRST_SEED, 2**30))
    keys = list_run_keys(plan, range(first_seed, first_seed + check_integer("seeds", seeds, 1)))
    steps = range(check_integer("trials", trials, 1))
    manifest = build_manifest(plan, resolve_best_known(plan, best_known), {})
    manifest["reference_fronts"] = resolve_reference_fronts(plan.problems, reference_fronts)
    trial_history = _TrialHistory(manifest, len(keys))
    plan = replace(plan, optimizers=_OptimizersByPoint(base, search_space))
    with open_executor(plan, resolve_job_count(jobs, scheduler), scheduler, []) as execute:
        for step in tqdm(steps, unit="trial", disable=not progress, delay=0.01):
            point = None if step else search_space.encode_settings(base.settings)
            history = zip(trial_history.points, trial_history.compute_gaps(), strict=True)
            point = point or search_space.suggest_point(history, int(rng.integers(2**32)))
            tasks = [RunTask(key._replace(optimizer=json.dumps(point))) for key in keys]
            runs = {run.key: run for run in execute(tasks)}
            trial_history.add(point, [runs[task.key] for task in tasks])
    table = trial_history.build_table()
    best_index = table.sort_values(["gap", "found_at"]).index[0]
    if table.failed.all():
        raise ValueError(f"Every trial had a run that failed. The first: {table.error[0]}")
    trial_options = [decode_point(point, search_space.choices) for point in trial_history.points]
    columns = pd.DataFrame(trial_options).rename(
        columns=lambda k: f"option_{k}" if k in table else k
    )
    return Tuned(
        replace(base.using(**trial_options[best_index]), name=f"{base.name}-tuned"),
        trial_options[best_index],
        float(table.gap[best_index]),
        columns.join(table).rename_axis("trial"),
        {name: scorer.best for name, scorer in trial_history.scorers.items()},
    )


def _resolve_single_optimizer(optimizer: Any) -> Optimizer:
    optimizers = resolve_optimizers(optimizer)
    if len(optimizers) > 1:
        raise ValueError(
            f"optimizer must specify one optimizer, not {list(optimizers)}. Put choices in space."
        )
    return next(iter(optimizers.values()))


class _OptimizersByPoint(dict[str, Optimizer]):
    """The optimizer at any point, looked up by the point's JSON, so that workers start once."""

    def __init__(self, base: Optimizer, space: SearchSpace) -> None:
        self.base, self.choices = base, space.choices

    def __missing__(self, label: str) -> Optimizer:
        return self.base.using(**decode_point(json.loads(label), self.choices))


class _ObjectiveScorer:
    """The objectives of all runs on one problem, and the `best` so far."""

    def __init__(self, manifest: Manifest, name: str) -> None:
        self.best: float = manifest["best_known"].get(name, np.inf)
        self._scale, self._objectives = get_gap_scale(manifest["problems"][name]), list[float]()

    def add(self, run: Record) -> None:
        self._objectives.append(run.objective)
        self.best = float(np.fmin(self.best, run.objective))

    def compute_gaps(self) -> Floats:
        reference = measures.GapReference(self.best, self._scale)
        return measures.compute_gaps(self._objectives, reference)


class _FrontScorer:
    """The fronts of all runs on one problem, and as `best` the hypervolume of their joint front."""

    def __init__(self, manifest: Manifest, name: str) -> None:
        known = manifest["reference_fronts"].get(name, {"values": []})["values"]
        self._joint_front = JointFront(manifest["problems"][name]["objectives"], [known])
        self._fronts: list[Floats] = []

    @property
    def best(self) -> float:
        return self._joint_front.hypervolume

    def add(self, run: Record) -> None:
        self._fronts.append(points := get_front_values(run))
        previous = self._joint_front
        self._joint_front = JointFront(previous.objectives, [previous.values, points])

    def compute_gaps(self) -> Floats:
        gaps = list(map(self._joint_front.compute_gap, self._fronts))
        return measures.compute_gaps(gaps, measures.GapReference(0.0))


class _TrialHistory:
    """Every trial's `run_count` runs, listed seed by seed, and a scorer for each problem."""

    def __init__(self, manifest: Manifest, run_count: int) -> None:
        scorer_class = _FrontScorer if has_several_objectives(manifest) else _ObjectiveScorer
        self._run_count = run_count
        self.scorers = {name: scorer_class(manifest, name) for name in manifest["problems"]}
        self.points: list[Point] = []
        self._rows: list[dict[str, Any]] = []

    def add(self, point: Point, runs: list[Record]) -> None:
        self.points.append(point)
        for run in runs:
            self.scorers[run.problem].add(run)
        errors = [run.error for run in runs if run.failed]
        found_at = np.mean([run.trace["evals"].max(initial=0) for run in runs])
        self._rows.append({"found_at": found_at, "failed": len(errors), "error": [*errors, ""][0]})

    def compute_gaps(self) -> Any:
        """Score each trial. The logarithm limits the influence of one extreme run."""
        return np.expm1(np.log1p(self._compute_run_gaps()).mean(axis=0))

    def build_table(self) -> pd.DataFrame:
        success = (self._compute_run_gaps() <= measures.SUCCESS_GAP).mean(axis=0)
        scores = pd.DataFrame({"gap": self.compute_gaps(), "success_rate": success})
        return scores.join(pd.DataFrame(self._rows))

    def _compute_run_gaps(self) -> Any:
        """Return the gaps with a row for each seed and problem, and a column for each trial."""
        gaps = np.column_stack([scorer.compute_gaps() for scorer in self.scorers.values()])
        return np.ascontiguousarray(gaps.reshape(len(self.points), self._run_count).T)
