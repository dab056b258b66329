"""Studies as TOML files. Nothing in one is run as code."""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat

from metareg.optimizers import Optimizer, minimize
from metareg.problems import LTS, ParetoLTS, SubsetProblem
from metareg.problems.registry import needs_response
from metareg.study import grids
from metareg.study.collection import get_lower_bound, list_shipped_studies
from metareg.study.families import FamilyInstance, build_problems, generate_instances
from metareg.study.file_entries import (
    Count,
    DataEntry,
    FileSchema,
    SpecEntries,
    SpecEntry,
    expand_ranges,
    prefix_errors,
    resolve_spec_entries,
    validate_file,
)
from metareg.study.optimizer_specs import expand_optimizer_spec
from metareg.study.reference_fronts import check_front
from metareg.support.checks import build_unknown_name_error
from metareg.support.files import FilePath
lazy from metareg.study.methods.study_file import read_method_study


class _ProblemEntry(DataEntry):
    problem: str | list[str]
    options: dict[str, Any] = Field(default_factory=dict)
    best_known: float | None = None
    proved: bool = False
    lower_bound: FiniteFloat | None = None
    reference_front: list[list[FiniteFloat]] | None = None


class _StudyFile(FileSchema):
    optimizers: SpecEntries
    problems: dict[str, _ProblemEntry] = Field(min_length=1)
    evals: Count | None = None
    seconds: Annotated[float, Field(gt=0)] | None = None
    seeds: Count = 10


def read_study(path: FilePath) -> dict[str, Any]:
    """Read and check a study's TOML file.

    Parameters
    ----------
    path : str or path-like
        The file, or the name of a shipped study, such as ``"hard"``. The data files that it names
        are relative to its directory.

    Returns
    -------
    dict
        Keyword arguments for `compare`, or for `compare_methods` if the file lists `methods`.

    Raises
    ------
    ValueError
        If the file is invalid. The message names the file and the key.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> text = '''
    ... optimizers = ["sa"]
    ... [problems.wood]
    ... problem = "lts"
    ... dataset = "wood"
    ... '''
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "study.toml")
    ...     _ = path.write_text(text)
    ...     arguments = read_study(path)
    >>> list(arguments["problems"]), arguments["seeds"]
    (['wood'], 10)
    """
    path = find_shipped_study(path) or Path(path)
    if not path.suffix and not path.exists():
        raise build_unknown_name_error("study", str(path), list_shipped_studies())
    with prefix_errors(path, ""):
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if content.keys() & {"methods", "datasets"}:
        return read_method_study(path, content)
    study = validate_file(path, content, _StudyFile, optimizers=SpecEntry, problems=_ProblemEntry)
    optimizers = resolve_spec_entries(path, "optimizers", study.optimizers, _expand_checked_spec)
    problems: dict[str, SubsetProblem] = {}
    best_known: dict[str, float] = {}
    lower_bounds: dict[str, float] = {}
    fronts: dict[str, list[list[float]]] = {}
    proved_fronts: list[str] = []
    for name, problem_entry in study.problems.items():
        for label, problem in _build_entry_problems(path, name, problem_entry).items():
            if problems.setdefault(label, problem) is not problem:
                raise ValueError(f"{path}: problems.{name}: {label!r} is listed twice.")
            if problem_entry.best_known is not None:
                best_known[label] = problem_entry.best_known
            if (bound := get_lower_bound(dict(problem_entry))) is not None:
                lower_bounds[label] = bound
            if problem_entry.reference_front is not None:
                with prefix_errors(path, f"problems.{name}.reference_front"):
                    fronts[label] = check_front(label, problem_entry.reference_front, problem)
                proved_fronts += [label] * problem_entry.proved
    return {
        "problems": problems,
        "optimizers": optimizers,
        "best_known": best_known,
        "lower_bounds": lower_bounds,
        "reference_fronts": fronts,
        "proved_fronts": proved_fronts,
        **study.model_dump(include={"evals", "seconds", "seeds"}),
    }


def find_shipped_study(name: FilePath) -> Path | None:
    """Find the shipped study of this name. An existing file takes precedence."""
    return None if os.path.isfile(name) else list_shipped_studies().get(str(name).casefold())


def check_settings(optimizer: Optimizer) -> None:
    """Check a built-in optimizer's option values, by running it for one evaluation."""
    if optimizer.built_in and optimizer.options:
        problem_class = ParetoLTS if optimizer.multi_objective else LTS
        minimize(problem_class(np.arange(8.0), np.arange(8.0) % 3), optimizer, evals=1)


def _expand_checked_spec(spec: Any, label: str | None) -> Iterator[tuple[str, Optimizer]]:
    for full_label, optimizer in expand_optimizer_spec(spec, label):
        check_settings(optimizer)
        yield full_label, optimizer


def _build_entry_problems(path: Path, name: str, entry: _ProblemEntry) -> dict[str, SubsetProblem]:
    """Build the problem of one entry, or the problems of its family."""
    key = f"problems.{name}"
    with prefix_errors(path, key):
        source_key = entry.get_source_key()
    with prefix_errors(path, f"{key}.problem"):
        problem_types = grids.iterate_points({"problem": entry.problem})
        needs_target = max(needs_response(point["problem"]) for point in problem_types)
    with prefix_errors(path, f"{key}.{source_key}"):
        instances = list(_load_instances(path, entry, needs_target))
    with prefix_errors(path, f"{key}.options"):
        problems = build_problems(name, instances, entry.problem, expand_ranges(entry.options))
    _check_known_values(f"{path}: {key}", entry, len(problems))
    return problems


def _check_known_values(prefix: str, entry: _ProblemEntry, problem_count: int) -> None:
    best, bound = entry.best_known, entry.lower_bound
    for name in ("best_known", "lower_bound", "reference_front"):
        if getattr(entry, name) is not None and problem_count > 1:
            raise ValueError(
                f"{prefix}.{name}: One value cannot apply to {problem_count} problems."
            )
    if entry.proved and entry.reference_front is None and (best is None or bound is not None):
        raise ValueError(f"{prefix}.proved: It requires best_known, and replaces lower_bound.")
    if best is not None and bound is not None and bound > best:
        raise ValueError(f"{prefix}.lower_bound: {bound} exceeds best_known = {best}.")


def _load_instances(
    path: Path, entry: _ProblemEntry, needs_target: bool
) -> Iterator[FamilyInstance]:
    if entry.generator is not None:
        return generate_instances(*entry.parse_generator())
    tables = entry.read_tables(path, needs_target)
    return (
        FamilyInstance(X, y, rows, None, point, suffix) for (X, y, rows), point, suffix in tables
    )
