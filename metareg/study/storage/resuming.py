"""Which stored runs a study may keep, so that one label never mixes runs of two versions."""

import warnings
from collections.abc import Collection
from typing import Any

from metareg.study.plan import RunTask
from metareg.study.protocols import StudyPlan, TaskExecutor
from metareg.study.records import CRASH_ERROR, TIMEOUT_ERROR, BaseRecord, Key
from metareg.study.storage.kinds import StudyKind
from metareg.study.storage.manifest import Manifest, describe_difference
from metareg.study.storage.store import Store
from metareg.support.errors import format_option


def find_runs_to_drop(
    store: Store,
    manifest: Manifest,
    plan: StudyPlan[Any],
    execute: TaskExecutor[Any],
    replace: Collection[str],
    retry: Collection[Key],
) -> set[Key]:
    """Find the runs of the optimizers in `replace`, and the failures that are stale or in `retry`.

    Raise ValueError if `plan` would not reproduce any other stored run. Nothing is written.
    """
    if store.directory is None:
        return set()
    kept = [each for each in store.records.values() if each.optimizer not in replace]
    successes = [each for each in kept if not each.failed]
    budget_change = describe_difference(store.manifest["budget"], manifest["budget"])
    problem_changes, optimizer_changes = (
        {
            k: describe_difference(store.manifest[part].get(k, new), new)
            for k, new in manifest[part].items()
        }
        for part in ("problems", "optimizers")
    )
    if successes and budget_change:
        raise ValueError(
            f"Cannot resume: {store.directory} holds runs of a study with {budget_change}. "
            f"Pass another directory as {format_option('out')}."
        )
    _check_problems(store, plan, successes, problem_changes)
    _check_optimizers(store, plan, execute, successes, optimizer_changes)
    failures = [
        each
        for each in kept
        if each.failed
        and not (
            budget_change
            or problem_changes.get(each.problem)
            or optimizer_changes.get(each.optimizer)
        )
        and each.key not in retry
    ]
    stale_cells = _find_stale_failures(plan, execute, successes, failures)
    retained = successes + [each for each in failures if each.cell not in stale_cells]
    return store.records.keys() - {each.key for each in retained}


def _check_problems(
    store: Store, plan: StudyPlan[Any], successes: list[BaseRecord], changes: dict[str, str]
) -> None:
    noun = store.kind.terms.problem
    for name, runs in _group_records(successes, "problem", plan.problems).items():
        if change := changes[name] or store.kind.describe_problem_change(plan, name, runs):
            raise ValueError(
                f"Cannot resume: {store.directory} holds runs of {noun} {name!r} with {change}. "
                f"Rename the {noun}, or pass another directory as {format_option('out')}."
            )


def _check_optimizers(
    store: Store,
    plan: StudyPlan[Any],
    execute: TaskExecutor[Any],
    successes: list[BaseRecord],
    changes: dict[str, str],
) -> None:
    directory, kind, terms = store.directory, store.kind, store.kind.terms
    mismatches, replay_runs = {}, []
    for name, runs in _group_records(successes, "optimizer", plan.optimizers).items():
        if changes[name]:
            mismatches[name] = f"{terms.optimizer} {name!r} was stored with {changes[name]}"
        elif selected := kind.select_replay_runs(plan, runs):
            replay_runs += selected
        else:
            warnings.warn(
                f"Cannot check whether {terms.optimizer} {name!r} has changed since it ran in "
                f"{directory}: none of its stored runs can be replayed on these {terms.problem}s.",
                stacklevel=5,
            )
    replays = {
        r.key: r for r in execute(kind.build_replay_task(plan, each) for each in replay_runs)
    }
    for stored in replay_runs:
        replayed = replays[stored.key]
        if not kind.is_reproduced(stored, replayed) and stored.optimizer not in mismatches:
            mismatches[stored.optimizer] = _describe_replay_mismatch(
                kind, plan, execute, stored, replayed
            )
    if mismatches:
        first, *others = mismatches
        also = f" Also changed: {', '.join(map(repr, others))}." if others else ""
        raise ValueError(
            f"Cannot resume {directory}: {mismatches[first]}.{also} "
            f"Pass {format_option('replace', list(mismatches))} to delete and repeat those runs "
            "and keep the rest, or use another label or directory."
        )


def _describe_replay_mismatch(
    kind: StudyKind,
    plan: StudyPlan[Any],
    execute: TaskExecutor[Any],
    stored: BaseRecord,
    replayed: BaseRecord,
) -> str:
    """Describe why a replay differs from its stored run. This executes a second replay."""
    terms = kind.terms
    action = (
        f"replaying {terms.optimizer}={stored.optimizer!r}, {terms.problem}={stored.problem!r}, "
        f"{terms.seed}={stored.seed}"
    )
    if replayed.failed:
        return f"{action} failed ({replayed.error[:200]})"
    (second_replay,) = execute([kind.build_replay_task(plan, stored)])
    return f"{action} {kind.describe_mismatch(plan, stored, replayed, second_replay)}"


def _find_stale_failures(
    plan: StudyPlan[Any],
    execute: TaskExecutor[Any],
    successes: list[BaseRecord],
    failures: list[BaseRecord],
) -> set[tuple[str, str]]:
    """Retry problems and optimizers that have only failed. Return cells whose error changed."""
    problems = {each.problem for each in successes}
    optimizers = {each.optimizer for each in successes}
    retried = {
        each.cell: each
        for each in failures
        if each.problem in plan.problems
        and each.optimizer in plan.optimizers
        and not (each.problem in problems and each.optimizer in optimizers)
        # A retry of these could crash or hang this process.
        and not each.error.startswith((CRASH_ERROR, TIMEOUT_ERROR))
    }
    replays = execute(RunTask(each.key) for each in retried.values())
    return {each.cell for each in replays if each.error != retried[each.cell].error}


def _group_records(
    records: list[BaseRecord], field_name: str, names: Collection[str]
) -> dict[str, list[BaseRecord]]:
    groups: dict[str, list[BaseRecord]] = {name: [] for name in names}
    for record in records:
        groups.get(getattr(record, field_name), []).append(record)
    return {name: runs for name, runs in groups.items() if runs}
