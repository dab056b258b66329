"""Merging stored studies, such as the shards of one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metareg.study.records import Key
from metareg.study.reference_fronts import join_front_entries
from metareg.study.storage import store
from metareg.study.storage.kinds import get_kind
from metareg.study.storage.manifest import Manifest, describe_difference, merge_manifests
from metareg.support.files import FilePath

StoredStudy = tuple[Manifest, dict[Key, Any]]


def merge_studies(studies: Mapping[str, StoredStudy]) -> StoredStudy:
    """Merge studies, keyed by directory. Raise ValueError if two are incompatible."""
    _check_manifests({directory: manifest for directory, (manifest, _) in studies.items()})
    merged = next(iter(studies.values()))[0]
    kind = get_kind(merged)
    records: dict[Key, Any] = {}
    origins: dict[Key, str] = {}
    for directory, (manifest, runs) in studies.items():
        merged = merge_manifests(merged, manifest | _select_strongest_values(merged, manifest))
        for key, run in runs.items():
            kept = records.get(key)
            both_succeeded = kept is not None and not (kept.failed or run.failed)
            if both_succeeded and not kind.are_consistent(kept, run, merged):
                raise _build_merge_error(
                    origins[key],
                    directory,
                    f"{kind.terms.optimizer} {key.optimizer!r} on {key.problem!r} with "
                    f"{kind.terms.seed} {key.seed} has a different {kind.result_noun} in each, so "
                    "its code has changed or is not deterministic",
                )
            if kept is None or kind.get_completeness(run) > kind.get_completeness(kept):
                records[key], origins[key] = run, directory
    return merged, records


def write_merged_study(studies: Mapping[str, StoredStudy], out: FilePath) -> StoredStudy:
    """Merge studies into the directory `out`. A study stored there counts as the first."""
    manifest, records = merge_studies(studies)  # Validate before `out` is created.
    with store.open_store(out, manifest) as target:
        if Path(out, store.MANIFEST).exists():
            existing = {str(out): (target.manifest, target.records)}
            manifest, records = merge_studies(
                existing | {k: v for k, v in studies.items() if k not in existing}
            )
        target.prepare_for_runs(manifest, set())
        target.replace_records(records)
        return target.manifest, records


def _select_strongest_values(one: Manifest, other: Manifest) -> Manifest:
    """Select each problem's lowest best-known value and highest lower bound, and join fronts."""
    strongest = {}
    for part, select in ("best_known", min), ("lower_bounds", max):
        if part in one or part in other:
            first, second = one.get(part, {}), other.get(part, {})
            strongest[part] = first | {k: select(v, first.get(k, v)) for k, v in second.items()}
    for name, front in other.get("reference_fronts", {}).items():
        objectives = other["problems"][name]["objectives"]
        earlier = one.get("reference_fronts", {}).get(name, front)
        joined = front if earlier == front else join_front_entries(objectives, earlier, front)
        strongest.setdefault("reference_fronts", {})[name] = joined
    return strongest


def _check_manifests(manifests: Mapping[str, Manifest]) -> None:
    first_directory = next(iter(manifests))
    first_terms = get_kind(manifests[first_directory]).terms
    first_seen: dict[str, tuple[str, Manifest]] = {}
    for directory, manifest in manifests.items():
        terms = get_kind(manifest).terms
        if terms != first_terms:
            reason = f"they compare {first_terms.optimizer}s and {terms.optimizer}s"
            raise _build_merge_error(first_directory, directory, reason)
        entries = {"a budget": manifest["budget"]}
        for term, part in (terms.problem, "problems"), (terms.optimizer, "optimizers"):
            entries |= {f"{term} {name!r}": each for name, each in manifest[part].items()}
        for subject, entry in entries.items():
            origin, earlier = first_seen.setdefault(subject, (directory, entry))
            if change := describe_difference(earlier, entry):
                raise _build_merge_error(
                    origin, directory, f"the first has {subject} with {change}"
                )


def _build_merge_error(one: str, other: str, reason: str) -> ValueError:
    return ValueError(f"Cannot merge {one} and {other}: {reason}.")
