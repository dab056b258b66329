"""Executing a study's runs, in the main process or on a worker."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from metareg.optimizers import Optimizer, minimize
from metareg.optimizers.run import Result, Run
from metareg.problems import SubsetProblem
from metareg.study import failures, truth
from metareg.study.records import Key, Probe, Record, RunFront
from metareg.support.errors import IN_COMMAND

#: A run longer than this also stores a probe: a short run that is replayed in its place on resume.
MAX_REPLAY_SECONDS = 2.0
#: A probe's budget is this fraction of its run's evaluations, or this duration's worth if greater.
PROBE_FRACTION, PROBE_SECONDS = 0.1, 0.25

_RESULT_FIELDS = ("n_evals", "seconds", "stop_reason", "structured", "logged")


class RunTask(NamedTuple):
    """A run to execute. `evals` overrides the budget, and `probe` enables a probe for it."""

    key: Key
    evals: int | None = None
    probe: bool = False


@dataclass(frozen=True)
class Plan:
    """The problems, optimizers and budget: all that a worker needs to execute any run."""

    problems: dict[str, SubsetProblem]
    optimizers: dict[str, Optimizer]
    evals: int | None
    seconds: float | None

    def run_task(
        self, task: RunTask, watchdog: Callable[[], AbstractContextManager[Any]] = nullcontext
    ) -> Record:
        """Execute a run and then any probe, each inside the context manager `watchdog`."""
        with watchdog():
            record = self._run_once(task.key, task.evals)
        is_replayable = self.seconds is None and record.seconds <= MAX_REPLAY_SECONDS
        if record.failed or is_replayable or not task.probe:
            return record
        fraction = max(PROBE_FRACTION, PROBE_SECONDS / max(record.seconds, PROBE_SECONDS))
        evals = max(1, math.ceil(fraction * record.n_evals))
        with watchdog():
            probe_record = self._run_once(task.key, evals)
        return replace(record, probe=Probe(evals, probe_record.n_evals, probe_record.trace))

    def build_failure_record(self, key: Key, error: str, refused: bool = False) -> Record:
        """Build the record of a failed run. `structured` is the optimizer's declared value."""
        structured = self.optimizers[key.optimizer].structured
        return Record(*key, error=error[:1000], structured=structured, refused=refused)

    def _run_once(self, key: Key, evals: int | None) -> Record:
        """Execute one run. An exception becomes a failed record, so that the study continues."""
        problem, optimizer = self.problems[key.problem], self.optimizers[key.optimizer]
        budget = (self.evals, self.seconds) if evals is None else (evals, None)
        started_runs: list[Run] = []

        @wraps(optimizer.function)
        def capture_run(run: Run, **options: Any) -> Any:
            started_runs.append(run)
            return optimizer.function(run, **options)

        try:
            wrapped_optimizer = replace(optimizer, function=capture_run)
            # Errors are stored, so their text must not depend on the caller or the process.
            with IN_COMMAND.set(False):
                result = minimize(problem, wrapped_optimizer, *budget, seed=key.seed, workers=1)
            outcome = _describe_outcome(problem, result)
        except (Exception, SystemExit) as error:
            refused = failures.is_refusal(error, optimizer) and not any(
                run.n_evals for run in started_runs
            )
            failure = self.build_failure_record(
                key, failures.describe_error(error, key.problem), refused
            )
            return replace(
                failure, logged=started_runs[0].logbook.to_columns() if started_runs else {}
            )
        outcome |= {name: getattr(result, name) for name in _RESULT_FIELDS}
        return Record(**key._asdict(), **outcome)


def _describe_outcome(problem: SubsetProblem, result: Result) -> dict[str, Any]:
    """Return the record fields for the best mask, or with several objectives the front."""
    if (front := result.front) is not None:
        is_finite = np.isfinite(front.values).all(axis=1)
        run_front = RunFront(front.values[is_finite], front.masks[is_finite])
        return {"front": run_front, "trace": front.trace}
    fields = {name: getattr(result, name) for name in ("objective", "trace", "lower_bound")}
    return (
        fields | truth.compute_errors(problem, result.mask) | {"bits": np.flatnonzero(result.mask)}
    )
