"""Loading and merging stored studies."""

import warnings
from collections.abc import Iterable
from os import PathLike
from typing import Any

from metareg.study.records import Key
from metareg.study.shards import describe_missing_runs
from metareg.study.storage import merging, store
from metareg.study.storage.kinds import METHOD_STUDY, get_kind
from metareg.study.storage.manifest import Manifest
from metareg.study.study import Study
from metareg.study.suites.comparison import build_study
from metareg.support.files import FilePath
lazy from metareg.study.methods.study import MethodStudy


def load(folder: FilePath | Iterable[FilePath]) -> Study | MethodStudy:
    """Open a stored study, even while it is still running, or several as one.

    Parameters
    ----------
    folder : str, path-like, or an iterable of them
        The `out` directory of `compare` or `compare_methods`. Several are combined as by `merge`,
        with a warning if shards are missing, but nothing is written.

    Returns
    -------
    Study or MethodStudy
        All the runs that the directories hold.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from metareg import compare, datasets, problems
    >>> wood = problems.LTS(*datasets.load("wood"))
    >>> with TemporaryDirectory() as out:
    ...     _ = compare(wood, ["random"], evals=50, seeds=2, out=out, progress=False)
    ...     len(load(out).runs)
    2
    """
    merged = merging.merge_studies(_read_studies(folder))
    if not isinstance(folder, str | PathLike):
        _warn_of_missing_runs(merged)
    return _build_study(*merged)


def merge(folders: Iterable[FilePath], out: FilePath) -> Study | MethodStudy:
    """Merge stored studies, such as shards, into a directory that `compare` can resume.

    They must agree on the budget, and on every problem, optimizer and run that they share. A run
    that several hold counts once. A warning lists which shards are missing or unfinished.

    Parameters
    ----------
    folders : iterable of str or path-like
        The `out` directories of `compare`. They are only read.
    out : str or path-like
        The directory to write. Runs that it already holds are kept.

    Returns
    -------
    Study or MethodStudy
        All the runs that `out` now holds.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from metareg import compare, datasets, problems
    >>> wood = problems.LTS(*datasets.load("wood"))
    >>> with TemporaryDirectory() as tmp:
    ...     for k in (1, 2):
    ...         _ = compare(wood, ["random"], 50, shard=(k, 2), out=f"{tmp}/{k}", progress=False)
    ...     len(merge([f"{tmp}/1", f"{tmp}/2"], f"{tmp}/whole").runs)
    10
    """
    merged = merging.write_merged_study(_read_studies(folders), out)
    _warn_of_missing_runs(merged)
    return _build_study(*merged)


def _build_study(manifest: Manifest, records: dict[Key, Any]) -> Study | MethodStudy:
    build = MethodStudy if get_kind(manifest) is METHOD_STUDY else build_study
    return build(manifest, records.values())


def _read_studies(paths: FilePath | Iterable[FilePath]) -> dict[str, merging.StoredStudy]:
    directories = [paths] if isinstance(paths, str | PathLike) else list(paths)
    if not directories:
        raise ValueError("The list of study directories is empty.")
    studies = {str(directory): store.read_study_directory(directory) for directory in directories}
    if not any(records for _, records in studies.values()):
        raise ValueError(f"{', '.join(studies)} hold{'s' * (len(studies) == 1)} no run yet.")
    return studies


def _warn_of_missing_runs(merged: merging.StoredStudy) -> None:
    manifest, records = merged
    if message := describe_missing_runs(manifest["splits"], records, get_kind(manifest).terms):
        warnings.warn(message, stacklevel=3)
