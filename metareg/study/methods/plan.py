"""Executing the runs of a study of methods, in the main process or on a worker."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from metareg.study.methods.data import DataSource, TrainingSplit
from metareg.study.methods.estimators import ComparedMethod
from metareg.study.methods.measures import compute_deviations, compute_measures
from metareg.study.plan import RunTask
from metareg.study.records import Key, MethodRecord
from metareg.study.storage.kinds import METHOD_STUDY
from metareg.study.storage.manifest import Manifest, get_environment
from metareg.support.errors import IN_COMMAND


@dataclass
class MethodPlan:
    """The `StudyPlan` whose problems are data sets, and whose optimizers are methods."""

    problems: dict[str, DataSource]
    optimizers: dict[str, ComparedMethod]
    folds: int
    trim: float
    seconds: None = None
    # Consecutive runs share a replication, so the last one is kept.
    _splits: dict[tuple[str, int], list[TrainingSplit]] = field(default_factory=dict)

    def build_manifest(self) -> Manifest:
        """Validate the data sets, and build the manifest."""
        problems, settings = {}, {"folds": self.folds, "trim": self.trim}
        for name, source in self.problems.items():
            try:
                problems[name] = source.describe() | {"settings": settings}
            except (TypeError, ValueError) as error:
                raise ValueError(f"The dataset {name!r} is invalid: {error}") from error
        return {
            "format": METHOD_STUDY.format,
            "budget": {"evals": None, "seconds": None},
            "problems": problems,
            "optimizers": {name: each.describe() for name, each in self.optimizers.items()},
            "best_known": {},
            "environments": [get_environment()],
        }

    def run_task(
        self, task: RunTask, watchdog: Callable[[], AbstractContextManager[Any]] = nullcontext
    ) -> MethodRecord:
        """Execute a run. An exception becomes a failed record, so that the study continues."""
        (dataset, method, replication), origin = task.key, f"The dataset {task.key.problem!r}: "
        try:
            # Errors are stored, so their text must not depend on the caller or the process.
            with watchdog(), IN_COMMAND.set(False):
                splits, origin = self._get_splits(dataset, replication), ""
                outcomes = [self.optimizers[method].apply(each, replication) for each in splits]
            return MethodRecord(
                *task.key,
                compute_measures(splits, outcomes, self.trim),
                compute_deviations(splits, outcomes),
                seconds=sum(each.seconds for each in outcomes) / len(outcomes),
            )
        except (Exception, SystemExit) as error:
            return self.build_failure_record(task.key, f"{origin}{type(error).__name__}: {error}")

    def build_failure_record(self, key: Key, error: str) -> MethodRecord:
        """Build the record of a failed run."""
        return MethodRecord(*key, error=error[:1000])

    def _get_splits(self, dataset: str, replication: int) -> list[TrainingSplit]:
        if (key := (dataset, replication)) not in self._splits:
            self._splits = {key: self.problems[dataset].split_rows(replication, self.folds)}
        return self._splits[key]
