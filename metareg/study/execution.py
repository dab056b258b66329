"""Executing the runs of any study: shards, resuming, workers and the store."""

import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm import tqdm
lazy from loky import cpu_count

from metareg.study import shards
from metareg.study.plan import RunTask
from metareg.study.protocols import StudyPlan, TaskExecutor
from metareg.study.records import OPTIMIZER_TERMS, BaseRecord, Key, KeyTerms
from metareg.study.storage import store
from metareg.study.storage.kinds import get_kind
from metareg.study.storage.manifest import Manifest
from metareg.study.storage.resuming import find_runs_to_drop
from metareg.support.checks import check_choice, check_integer
from metareg.support.errors import format_option
from metareg.support.files import FilePath
lazy from metareg.study.workers.cluster import open_cluster_executor
lazy from metareg.study.workers.processes import open_process_executor

MAX_RUNS = 1_000_000


def execute_study[R: BaseRecord](
    plan: StudyPlan[R],
    manifest: Manifest,
    seeds: int | Iterable[int],
    *,
    out: FilePath | None,
    retry_failed: bool,
    replace: str | Iterable[str],
    shard: tuple[int, int] | None,
    jobs: int,
    scheduler: Any,
    progress: bool,
) -> tuple[Manifest, list[R]]:
    """Execute the runs that `out` lacks, and return the stored manifest and the plan's records."""
    terms = get_kind(manifest).terms
    jobs, keys = resolve_job_count(jobs, scheduler), list_run_keys(plan, seeds, terms)
    if shard is not None:
        shard_number, shard_count = shards.check_shard(shard, len(keys))
        manifest["splits"] = [split := shards.build_split(keys, shard_count)]
        shard_by_key = shards.assign_shards(split)
        keys = [key for key in keys if shard_by_key[key] == shard_number]
    replace = [replace] if isinstance(replace, str) else list(replace)
    for label in replace:
        check_choice(f"{terms.optimizer} to replace", label, plan.optimizers)
    retry_keys = set(keys if retry_failed else ())
    environments: list[dict[str, str]] = []
    with (
        store.open_store(out, manifest) as run_store,
        open_executor(plan, jobs, scheduler, environments) as execute,
    ):
        run_store.prepare_for_runs(
            manifest, find_runs_to_drop(run_store, manifest, plan, execute, replace, retry_keys)
        )
        pending_keys = [key for key in keys if key not in run_store.records]
        # Only a stored study needs probes, and only for the first run to succeed in each cell.
        probed_cells = {each.cell for each in run_store.records.values() if not each.failed}
        tasks = (
            RunTask(key, probe=out is not None and key[:2] not in probed_cells)
            for key in pending_keys
        )
        progress_bar = tqdm(
            total=len(keys),
            initial=len(keys) - len(pending_keys),
            unit="run",
            disable=not progress,
            delay=0.01,
        )
        with progress_bar:
            for record in execute(tasks):
                run_store.add_environments(environments)
                run_store.add(record)
                if not record.failed:
                    probed_cells.add(record.cell)
                progress_bar.update()
    return run_store.manifest, [run_store.records[key] for key in keys]


def resolve_job_count(jobs: int, scheduler: Any) -> int:
    """Validate `jobs` and `scheduler`, and return the number of local processes."""
    # loky's count respects the process's affinity and its container's quota.
    jobs = cpu_count() if jobs == -1 else check_integer("jobs", jobs, 1, 1024)
    if jobs > 1 and scheduler is not None:
        raise ValueError(
            f"{format_option('jobs', jobs)} cannot be combined with {format_option('scheduler')}."
        )
    return jobs


def list_run_keys(plan: StudyPlan[Any], seeds: Any, terms: KeyTerms = OPTIMIZER_TERMS) -> list[Key]:
    """List the runs seed by seed, so that an interrupted study is still balanced."""
    is_count = isinstance(seeds, Integral) or not isinstance(seeds, Iterable)
    seeds = (
        range(check_integer(f"{terms.seed}s", seeds, 1))
        if is_count
        else [check_integer(f"A {terms.seed}", s, 0) for s in seeds]
    )
    run_count = len(seeds) * len(plan.problems) * len(plan.optimizers)
    if run_count > MAX_RUNS:
        raise ValueError(
            f"{len(seeds):,} {terms.seed}s, {len(plan.problems):,} {terms.problem}s and "
            f"{len(plan.optimizers):,} {terms.optimizer}s give {run_count:,} runs. "
            f"The limit is {MAX_RUNS:,}."
        )
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(
            f"{terms.seed}s must be non-empty and distinct, not {reprlib.repr(seeds)}."
        )
    return [Key(p, o, seed) for seed in seeds for p in plan.problems for o in plan.optimizers]


@contextmanager
def open_executor[R: BaseRecord](
    plan: StudyPlan[R], jobs: int, scheduler: Any, environments: list[dict[str, str]]
) -> Iterator[TaskExecutor[R]]:
    """Yield a function that executes tasks in this process, on local workers or on a cluster."""
    if scheduler is not None:
        with open_cluster_executor(plan, scheduler, environments) as execute:
            yield execute
    elif jobs > 1:
        with open_process_executor(plan, jobs) as execute:
            yield execute
    else:
        with threadpool_limits(1):
            yield lambda tasks: map(plan.run_task, tasks)
