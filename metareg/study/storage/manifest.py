"""The manifest of a study's problems, optimizers and environments: building and comparing it."""

import hashlib
import platform
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from numbers import Number, Real
from typing import Any

import numpy as np

from metareg.kernels.criteria import NAMES, create_criterion
from metareg.optimizers import Optimizer
from metareg.problems import SubsetProblem
from metareg.study.plan import Plan

Manifest = dict[str, Any]

# A callable or object setting is stored by name (by hash in format 1), and checked by replay.
_OPAQUE_SETTING = re.compile(r"<.*>|\w+ [0-9a-f]{16}")
# A problem has one of these settings, so a missing one counts as a change.
_SIZE_SETTINGS = ("h", "max_outliers")


def build_manifest(
    plan: Plan, best_known: Mapping[str, float], lower_bounds: Mapping[str, float]
) -> Manifest:
    """Build the manifest of a study that is about to run."""
    problems = {name: _describe_problem(each) for name, each in plan.problems.items()}
    check_objective_counts(problems)
    return {
        "budget": {"evals": plan.evals, "seconds": plan.seconds},
        "problems": problems,
        "optimizers": {name: _describe_optimizer(each) for name, each in plan.optimizers.items()},
        "best_known": dict(best_known),
        "lower_bounds": dict(lower_bounds),
        "environments": [get_environment()],
    }


def merge_manifests(stored: Manifest, new: Manifest) -> Manifest:
    """Merge two manifests. For a key that both have, `new` takes precedence."""
    merged = {part: stored[part] | new[part] for part in ("problems", "optimizers", "best_known")}
    if "lower_bounds" in new:  # A bound that `new` omits for one of its problems is withdrawn.
        bounds = stored.get("lower_bounds", {})
        retained = {name: bound for name, bound in bounds.items() if name not in new["problems"]}
        merged["lower_bounds"] = retained | new["lower_bounds"]
    check_objective_counts(merged["problems"])
    if "reference_fronts" in stored | new:
        fronts = {
            name: front
            for name, front in stored.get("reference_fronts", {}).items()
            if not describe_difference(stored["problems"][name], merged["problems"][name])
        }
        merged["reference_fronts"] = fronts | new.get("reference_fronts", {})
    for part in ("environments", "splits"):
        before = stored.get(part, [])
        merged[part] = before + [each for each in new.get(part, []) if each not in before]
    return stored | new | merged


def check_objective_counts(problems: Mapping[str, dict[str, Any]]) -> None:
    """Raise ValueError if some of the problem entries have several objectives and others one."""
    names = {"objectives" in entry: name for name, entry in problems.items()}
    if len(names) > 1:
        raise ValueError(
            f"A study cannot hold both {names[True]!r}, which has several objectives, and "
            f"{names[False]!r}, which has one: their measures differ. Make a study of each kind, "
            "in its own directory."
        )


def has_several_objectives(manifest: Manifest) -> bool:
    """Return whether a study's problems have several objectives."""
    return any("objectives" in entry for entry in manifest["problems"].values())


def describe_difference(old: dict[str, Any], new: dict[str, Any]) -> str:
    """Describe the first difference between two manifest entries, or return "" if none."""
    for name in ("shape", "data", "truth"):
        if old.get(name) != new.get(name):
            return f"different {name}"
    pairs = [(k, old.get(k), new.get(k)) for k in ("evals", "seconds", "class", "objectives")]
    before, after = old.get("settings", {}), new.get("settings", {})
    # A setting that only one side has may be a new option whose default changes nothing.
    pairs += [(k, before.get(k), v) for k, v in after.items() if k in before or k in _SIZE_SETTINGS]
    for name, old_value, new_value in pairs:
        if old_value != new_value and not (_is_opaque(old_value) or _is_opaque(new_value)):
            return f"{name} = {old_value}, not {new_value}"
    return ""


def get_gap_scale(entry: dict[str, Any]) -> float | None:
    """Return a problem's `gap_scale`. An entry from before that key is recognised by settings."""
    settings = entry.get("settings", {})
    if "gap_scale" in entry or "kappa" not in settings or settings.get("criterion") not in NAMES:
        return entry.get("gap_scale")
    return create_criterion(settings["criterion"], entry["shape"][0], 0, 0).get_log_rss_slope()


def get_bit_count(entry: dict[str, Any]) -> int:
    """Return a problem's `n_var`. An entry from before that key is recognised by settings."""
    n, p = entry["shape"]
    return entry.get("n_var", n + p if "max_predictors" in entry["settings"] else n)


@cache
def get_environment() -> dict[str, str]:
    """Return the package versions, Python version and operating system of this process."""
    packages = ("metareg", "numpy", "scipy", "numba", "pymoo", "deap")
    system = {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }
    return {name: version(name) for name in packages} | system


def _describe_problem(problem: SubsetProblem) -> dict[str, Any]:
    return {
        "class": type(problem).__name__,
        "shape": [problem.n, problem.p],
        "data": compute_digest(
            problem.X, problem.y, *[problem.weights] * (problem.weights is not None)
        ),
        "settings": {name: encode_setting(value) for name, value in problem.settings().items()},
        "truth": compute_digest(problem.true_outliers, problem.true_coefficients),
        "features": _encode_features(problem),
        "n_var": problem.n_var,
        "gap_scale": check_gap_scale(problem),
    } | ({"objectives": list(problem.objectives)} if problem.n_obj > 1 else {})


def check_gap_scale(problem: SubsetProblem) -> float | None:
    """Validate and return a problem's `gap_scale`."""
    name, scale = f"{type(problem).__name__}.gap_scale", problem.gap_scale
    if scale is not None and not (isinstance(scale, Real) and 0 < scale < np.inf):
        raise ValueError(f"{name} must be a positive number or None, not {scale!r}.")
    return None if scale is None else float(scale)


def _encode_features(problem: SubsetProblem) -> dict[str, Any]:
    # A subclass may keep something else under this common name, such as its predictors.
    features = problem.features if isinstance(problem.features, Mapping) else {}
    return {str(name): encode_setting(value) for name, value in features.items()}


def _describe_optimizer(optimizer: Optimizer) -> dict[str, Any]:
    settings = {name: encode_setting(value) for name, value in optimizer.settings.items()}
    return {"algorithm": optimizer.name, "structured": optimizer.structured, "settings": settings}


def encode_setting(value: Any) -> Any:
    """Convert a setting to a JSON value. An object is stored by name."""
    if isinstance(value, float | np.floating):  # The last digits vary between machines.
        return float(f"{value:.10g}") if np.isfinite(value) else str(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        return [encode_setting(each) for each in value]
    if isinstance(value, str | int | None):
        return value
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def _is_opaque(value: Any) -> bool:
    return isinstance(value, str) and bool(_OPAQUE_SETTING.fullmatch(value))


def compute_digest(*values: Any) -> str:
    """Hash arrays and lists of numbers. Stored studies rely on the exact result."""
    hasher = hashlib.sha256()
    for part in _iterate_hash_inputs(values):
        hasher.update(part.data if isinstance(part, np.ndarray) else repr(part).encode())
    return hasher.hexdigest()[:16]


def _iterate_hash_inputs(value: Any) -> Iterator[Any]:
    if isinstance(value, str | Number | np.bool_ | None):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (value.shape, np.ascontiguousarray(value).view(np.uint8))
    else:
        yield len(value)
        for each in value:
            yield from _iterate_hash_inputs(each)
