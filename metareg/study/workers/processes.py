"""Runs on local processes. Each has its own pool, so that a crash or a hang fails only one run."""

import os
import signal
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from loky import BrokenProcessPool, ProcessPoolExecutor

from metareg.optimizers.bridges import pickling
from metareg.study.plan import RunTask
from metareg.study.protocols import StudyPlan, TaskExecutor
from metareg.study.records import CRASH_ERROR, TIMEOUT_ERROR, BaseRecord
from metareg.study.workers import watchdogs

SINGLE_THREAD_ENVIRONMENT = {
    f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "BLIS")
} | {"VECLIB_MAXIMUM_THREADS": "1"}  # Accelerate, which NumPy uses on macOS
IDLE_TIMEOUT = 60

_pickled_plan: bytes


class WorkerPayload(NamedTuple):
    """A pickled plan, and the timeout of each run in seconds."""

    plan: bytes
    timeout: float | None


def serialise_plan(plan: StudyPlan[Any]) -> WorkerPayload:
    """Pickle a plan with cloudpickle, so that code defined in a notebook reaches the workers."""
    timeout = None if plan.seconds is None else watchdogs.compute_timeout(plan.seconds)
    try:
        return WorkerPayload(pickling.dumps(plan), timeout)
    except Exception as error:
        raise ValueError(f"A problem or optimizer cannot be sent to workers: {error}") from error


def convert_to_record(plan: StudyPlan[Any], task: RunTask, outcome: BaseRecord | str) -> BaseRecord:
    """Convert the result of `Worker.collect` to a record."""
    return plan.build_failure_record(task.key, outcome) if isinstance(outcome, str) else outcome


@contextmanager
def open_process_executor(plan: StudyPlan[Any], jobs: int) -> Iterator[TaskExecutor[Any]]:
    """Yield a function that executes tasks on up to `jobs` local processes."""
    payload = serialise_plan(plan)
    workers = [Worker(payload) for _ in range(jobs)]

    def execute(tasks: Iterable[RunTask]) -> Iterator[BaseRecord]:
        pending = iter(tasks)
        busy = {w.submit(task): (w, task) for w, task in zip(workers, pending, strict=False)}
        while busy:
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                worker, task = busy.pop(future)
                yield convert_to_record(plan, task, worker.collect(future))
                if next_task := next(pending, None):
                    busy[worker.submit(next_task)] = worker, next_task

    try:
        yield execute
    finally:
        for worker in workers:
            worker.stop()


class Worker:
    """A process that holds a plan. It starts when first needed, and again after a crash."""

    def __init__(self, payload: WorkerPayload) -> None:
        self._payload = payload
        self._pool: ProcessPoolExecutor | None = None
        self._traceback_path: Path | None = None

    def submit(self, task: RunTask) -> Future[BaseRecord]:
        """Start a run, first starting the process if there is none."""
        if self._pool is None:
            self._pool = self._create_pool()
            self._startup = self._pool.submit(_check_plan_loads)
        try:
            return self._pool.submit(_run_task, task, self._payload.timeout, self._traceback_path)
        except BrokenProcessPool:  # The process exited between two runs.
            self._startup.result()
            self.stop()
            return self.submit(task)

    def collect(self, future: Future[BaseRecord]) -> BaseRecord | str:
        """Wait for a run's record or, if the process exited, for the error message."""
        self._startup.result()  # Raise a start-up error here, not as a failure of the run.
        try:
            return future.result()
        except BrokenProcessPool:
            frame = self._traceback_path and watchdogs.read_timeout_frame(self._traceback_path)
            self.stop()
            timeout = self._payload.timeout
            return (
                f"{TIMEOUT_ERROR}, and was stopped after {timeout:g} s at: {frame}"
                if frame
                else CRASH_ERROR
            )

    def stop(self) -> None:
        """Kill the process, if there is one."""
        pool, self._pool = self._pool, None
        if pool is None:
            return
        pool.shutdown(kill_workers=True)
        for connection in self._parent_pipe:
            connection.close()
        if self._traceback_path is not None:
            self._traceback_path.unlink(missing_ok=True)

    def _create_pool(self) -> ProcessPoolExecutor:
        if self._payload.timeout is not None:
            handle, name = tempfile.mkstemp(prefix="metareg-")
            os.close(handle)
            self._traceback_path = Path(name)
        self._parent_pipe = Pipe(duplex=False)
        return ProcessPoolExecutor(
            1,
            timeout=IDLE_TIMEOUT,
            initializer=_initialise_worker,
            initargs=(self._payload.plan, self._parent_pipe[0]),
            env=SINGLE_THREAD_ENVIRONMENT,
        )


def _initialise_worker(pickled: bytes, parent_pipe: Any) -> None:
    global _pickled_plan
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C and stops workers.
    watchdogs.exit_with_parent(parent_pipe)
    _pickled_plan = pickled


@cache
def _load_plan() -> StudyPlan[Any]:
    return cloudpickle.loads(_pickled_plan)


def _check_plan_loads() -> None:
    _load_plan()


def _run_task(task: RunTask, timeout: float | None, traceback_path: Path | None) -> BaseRecord:
    if timeout is None or traceback_path is None:
        return _load_plan().run_task(task)
    return _load_plan().run_task(task, partial(watchdogs.exit_on_timeout, timeout, traceback_path))
