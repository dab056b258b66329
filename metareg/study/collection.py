"""The shipped studies and their best-known values, looked up by a problem's data and settings."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metareg import datasets
from metareg.problems import BY_NAME, SubsetProblem
from metareg.problems.registry import build_problem
from metareg.support.arrays import Floats

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_WHEEL_STUDIES_DIRECTORY = _PACKAGE_DIRECTORY / "studies"
STUDIES_DIRECTORY = (
    _WHEEL_STUDIES_DIRECTORY
    if _WHEEL_STUDIES_DIRECTORY.is_dir()
    else _PACKAGE_DIRECTORY.parent / "problems"
)
EXTRA_BEST_KNOWN_PATH = _PACKAGE_DIRECTORY / "datasets" / "best_known.toml"
#: Simulated data and derived settings vary between machines in their last digits.
RELATIVE_TOLERANCE = 1e-12


def list_shipped_studies() -> dict[str, Path]:
    """List the study files that come with metareg, by name."""
    return {path.stem: path for path in sorted(STUDIES_DIRECTORY.rglob("*.toml"))}


def find_best_known_values(problems: Mapping[str, SubsetProblem]) -> dict[str, float]:
    """Return the best-known value of each problem that the collection holds, under any name."""
    return {name: entry["best_known"] for name, entry in _find_entries(problems).items()}


def find_lower_bounds(problems: Mapping[str, SubsetProblem]) -> dict[str, float]:
    """Return the lower bounds that the collection holds. A proved optimum is its own bound."""
    return {
        name: bound
        for name, entry in _find_entries(problems).items()
        if (bound := get_lower_bound(entry)) is not None
    }


def get_lower_bound(entry: Mapping[str, Any]) -> float | None:
    """Return the lower bound that a problem entry states by `proved` or `lower_bound`, if any."""
    return entry.get("best_known" if entry.get("proved") else "lower_bound")


def _find_entries(problems: Mapping[str, SubsetProblem]) -> dict[str, dict[str, Any]]:
    return {
        name: entry
        for name, problem in problems.items()
        if type(problem).__module__.startswith("metareg.") and problem.weights is None
        for X, y, entry in _load_entries()
        if type(problem)
        is _get_problem_class(entry["problem"])  # Checked first: building may compile.
        and (problem.y is None or _is_same_data(problem.y, y))
        and _is_same_data(problem.X, X)
        and _has_same_settings(problem, build_problem(entry["problem"], X, y, entry["options"]))
    }


@cache
def _load_entries() -> list[tuple[Floats, Floats, dict[str, Any]]]:
    """Load every problem entry of the collection, with its X and y."""
    entries, load = [], cache(datasets.load)
    for path in [*sorted(STUDIES_DIRECTORY.glob("*.toml")), EXTRA_BEST_KNOWN_PATH]:
        for entry in tomllib.loads(path.read_text(encoding="utf-8"))["problems"].values():
            X: Floats | pd.DataFrame
            if "dataset" in entry:
                X, y = load(entry["dataset"])
            else:
                settings = dict(entry["generator"])
                X, y, *_ = datasets.GENERATORS[settings.pop("name")](**settings)
            entries.append((np.asarray(X, float), np.asarray(y, float), {"options": {}} | entry))
    return entries


def _get_problem_class(name: str) -> Any:
    return getattr(BY_NAME[name], "func", BY_NAME[name])


def _is_same_data(actual: Floats, known: Floats) -> bool:
    return actual.shape == known.shape and bool(
        np.all(np.abs(actual - known) <= RELATIVE_TOLERANCE * np.abs(known).max(axis=0))
    )


def _has_same_settings(actual: SubsetProblem, known: SubsetProblem) -> bool:
    known_settings, actual_settings = known.settings(), actual.settings()
    return known_settings.keys() == actual_settings.keys() and all(
        _is_same_data(np.array([actual_settings[name]]), np.array([value]))
        if isinstance(value, float)
        else actual_settings[name] == value
        for name, value in known_settings.items()
    )
