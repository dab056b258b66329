"""What the workers and the store need of a study, whether of optimizers or of methods."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from metareg.study.plan import RunTask
from metareg.study.records import BaseRecord, Key

#: Executes tasks, in this process or on workers, and yields their records in any order.
type TaskExecutor[R] = Callable[[Iterable[RunTask]], Iterator[R]]


class StudyPlan[R: BaseRecord](Protocol):
    """All that a worker needs to execute any run."""

    @property
    def problems(self) -> Mapping[str, Any]:
        """The problems or data sets, by name."""

    @property
    def optimizers(self) -> Mapping[str, Any]:
        """The optimizers or methods, by label."""

    @property
    def seconds(self) -> float | None:
        """Each run's budget of time, from which workers derive a timeout."""

    def run_task(
        self, task: RunTask, watchdog: Callable[[], AbstractContextManager[Any]] = ...
    ) -> R:
        """Execute a run inside the context manager `watchdog`. An exception gives a failure."""

    def build_failure_record(self, key: Key, error: str) -> R:
        """Build the record of a failed run."""
