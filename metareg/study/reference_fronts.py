"""Known fronts as a manifest holds them: by problem, their `values` and whether `proved`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from metareg.problems import SubsetProblem
from metareg.study.indicators import JointFront, find_front
from metareg.support.checks import check_choice

FrontEntry = dict[str, Any]


def resolve_reference_fronts(
    problems: Mapping[str, SubsetProblem],
    fronts: Mapping[str, ArrayLike] | None,
    proved_names: str | Iterable[str] = (),
) -> dict[str, FrontEntry]:
    """Validate the arguments `reference_fronts` and `proved_fronts`, and build their entries."""
    fronts = {} if fronts is None else fronts
    if not isinstance(fronts, Mapping):
        raise TypeError(
            f"reference_fronts must map problem names to points, not be a {type(fronts).__name__}."
        )
    proved = [proved_names] if isinstance(proved_names, str) else list(proved_names)
    for name in proved:
        if name not in fronts:
            raise ValueError(f"proved_fronts names {name!r}, which is not in reference_fronts.")
    for name in fronts:
        check_choice("problem", name, problems)
    return {
        name: {"values": check_front(name, points, problems[name]), "proved": name in proved}
        for name, points in fronts.items()
    }


def check_front(name: str, points: Any, problem: SubsetProblem) -> list[list[float]]:
    """Validate a problem's reference front, and return its non-dominated points."""
    if problem.n_obj == 1:
        raise ValueError(f"{name!r} has one objective, so it takes best_known and not a front.")
    try:
        # A frame's columns are matched by name, whatever their order.
        has_names = set(problem.objectives) <= set(getattr(points, "columns", ()))
        values = np.array(points[list(problem.objectives)] if has_names else points, dtype=float)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.shape[1:] != (problem.n_obj,) or not values.size or not np.isfinite(values).all():
        raise ValueError(
            f"The reference front of {name!r} must be one or more rows of {problem.n_obj} finite "
            f"numbers: {', '.join(problem.objectives)}."
        )
    return find_front(values).tolist()


def join_front_entries(objectives: list[str], *entries: FrontEntry) -> FrontEntry:
    """Join the reference fronts of one problem. A proof holds if no other front adds a point."""
    joint_front = JointFront(objectives, [entry["values"] for entry in entries])
    proved = any(e["proved"] and joint_front.is_covered_by(e["values"]) for e in entries)
    return {"values": joint_front.values.tolist(), "proved": proved}
