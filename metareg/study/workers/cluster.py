"""Runs on a Dask cluster."""

import multiprocessing
import queue
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

from metareg.study.plan import RunTask
from metareg.study.protocols import StudyPlan, TaskExecutor
from metareg.study.records import CRASH_ERROR, BaseRecord
from metareg.study.storage.manifest import get_environment
from metareg.study.workers.processes import Worker, convert_to_record, serialise_plan

try:
    import distributed
except ImportError:
    raise ImportError("A scheduler needs Dask: install metareg with its [dask] extra.") from None

CONNECT_TIMEOUT, NO_WORKER_TIMEOUT = 10, 120

_plugins: dict[str, _PlanPlugin] = {}


class _PlanPlugin(distributed.WorkerPlugin):
    """A Dask plugin that sends the plan once to each worker, also to those that join later.

    Runs execute in child processes, because a Dask worker's own threads draw from the global
    random generator, which would change DEAP's results.
    """

    def __init__(self, plan: StudyPlan[Any]) -> None:
        self.name, self.payload = f"metareg-{uuid.uuid4().hex}", serialise_plan(plan)
        self.client_environment = get_environment()
        self.children: dict[int, Worker] = {}

    def setup(self, worker: Any) -> None:
        multiprocessing.current_process().daemon = False  # A daemon may have no children.
        _plugins[self.name] = self

    def teardown(self, worker: Any) -> None:
        for child in _plugins.pop(self.name).children.values():
            child.stop()


def _run_on_worker(name: str, task: RunTask) -> tuple[BaseRecord | str, dict[str, str]]:
    plugin = _plugins[name]
    _check_versions(plugin.client_environment, get_environment())
    child = plugin.children.setdefault(threading.get_ident(), Worker(plugin.payload))
    return child.collect(child.submit(task)), get_environment()


def _check_versions(client_environment: dict[str, str], worker_environment: dict[str, str]) -> None:
    """Raise ValueError unless a worker has the client's versions of Python and metareg."""
    client_versions, worker_versions = (
        f"Python {each['python'].rpartition('.')[0]} and metareg {each['metareg']}"
        for each in (client_environment, worker_environment)
    )
    if client_versions != worker_versions:
        raise ValueError(
            f"A Dask worker has {worker_versions}, but the study was started with "
            f"{client_versions}. Install the same versions on every machine."
        )


@contextmanager
def open_cluster_executor(
    plan: StudyPlan[Any], scheduler: Any, environments: list[dict[str, str]]
) -> Iterator[TaskExecutor[Any]]:
    """Yield a function that executes tasks on a cluster, and appends to `environments`.

    `scheduler` is an address or a client.
    """
    plugin = _PlanPlugin(plan)

    def execute(tasks: Iterable[RunTask]) -> Iterator[BaseRecord]:
        for task, future in _iterate_completed(client, plugin.name, iter(tasks)):
            try:
                outcome, worker_environment = future.result()
            except distributed.KilledWorker:
                outcome = CRASH_ERROR
            except CancelledError:
                raise OSError("The connection to the Dask scheduler was lost.") from None
            else:
                if worker_environment not in environments:
                    environments.append(worker_environment)
            yield convert_to_record(plan, task, outcome)

    with _connect_client(scheduler) as client:
        client.register_plugin(plugin, name=plugin.name)
        try:
            yield execute
        finally:
            with suppress(Exception):  # The scheduler may have shut down.
                client.unregister_worker_plugin(plugin.name)


def _connect_client(scheduler: Any) -> Any:
    if isinstance(scheduler, distributed.Client):
        return nullcontext(scheduler)
    try:
        return distributed.Client(scheduler, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except OSError:
        raise OSError(f"Cannot connect to a Dask scheduler at {scheduler}.") from None


def _iterate_completed(
    client: Any, name: str, tasks: Iterator[RunTask]
) -> Iterator[tuple[RunTask, Any]]:
    """Keep four tasks per thread submitted, and yield each with its future on completion."""
    next_task, last_worker_time = next(tasks, None), time.monotonic()
    running: dict[Any, RunTask] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    try:
        while next_task or running:
            thread_count = sum(client.nthreads().values())
            last_worker_time = time.monotonic() if thread_count else last_worker_time
            if time.monotonic() - last_worker_time > NO_WORKER_TIMEOUT:
                raise OSError(f"The Dask scheduler has had no worker for {NO_WORKER_TIMEOUT} s.")
            while next_task and len(running) < 4 * thread_count:
                # As a partial, so that Dask does not interpret the task's tuples as graph keys.
                future = client.submit(partial(_run_on_worker, name, next_task), pure=False)
                running[future], next_task = next_task, next(tasks, None)
                future.add_done_callback(finished.put)
            with suppress(queue.Empty):
                future = finished.get(timeout=1)
                yield running.pop(future), future
    finally:
        for future in running:
            future.release()
