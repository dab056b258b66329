"""A suite's frozen instances, read from suite.json and from the tables in data/."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metareg.problems import SubsetProblem
from metareg.problems.registry import build_problem
from metareg.study.collection import STUDIES_DIRECTORY, get_lower_bound
from metareg.study.specs import expand_spec
from metareg.study.suites.fronts import read_reference_fronts
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import check_choice, resolve_selection

INDEX_FILE = "suite.json"
#: The columns of `Suite.instances` that each problem has as `features`, where they exist.
_FEATURES = ["problem_type", "origin", "grade", "proved", "objectives"]


class Suite(Mapping[str, SubsetProblem]):
    """A benchmark suite, as `load_suite` returns it: a mapping from names to frozen problems.

    Given to `compare`, it adds its stored baseline runs, and its best-known values and lower
    bounds or its reference fronts.

    Parameters
    ----------
    name : str
        The suite's name.
    index : dict
        The content of its suite.json, with the selected instances.
    baselines : bool, default True
        Whether `compare` adds the stored runs.

    Attributes
    ----------
    name : str
        As given.
    evals : int
        The budget of the stored runs.
    best_known, lower_bounds : dict
        For each instance, the objective of its best mask, and a value that no mask is below.
        They are empty in a suite with several objectives.
    reference_fronts : dict
        With several objectives, each instance's best-known front, with a column for each.
    proved_fronts : list of str
        The instances whose reference fronts are complete.

    Examples
    --------
    >>> suite = load_suite("suite-1")
    >>> round(suite["lts-hbk"].objective(suite.get_best_mask("lts-hbk")), 4)
    2.9473
    """

    def __init__(self, name: str, index: dict[str, Any], baselines: bool = True) -> None:
        self.name, self.evals, self.has_baselines = name, index["evals"], baselines
        self._entries = index["instances"]
        self._problems: dict[str, SubsetProblem] = {}
        self.best_known = {k: e["best_known"] for k, e in self._entries.items() if "best_mask" in e}
        bounds = {k: get_lower_bound(entry) for k, entry in self._entries.items()}
        self.lower_bounds = {k: bound for k, bound in bounds.items() if bound is not None}
        fronts = read_reference_fronts(STUDIES_DIRECTORY / name)
        self._fronts = {k: fronts[k] for k in self._entries if k in fronts}
        self.reference_fronts = {k: front.values for k, front in self._fronts.items()}
        self.proved_fronts = [k for k in self._fronts if self._entries[k]["proved"]]
        self._tables = read_suite_index(index.get("data_suite", name))["tables"]

    def __getitem__(self, name: str) -> SubsetProblem:
        if name not in self._problems:
            entry = self._entries[name]
            table = read_suite_table(self.name, entry["data"])
            problem = build_problem(entry["problem"], table[:, :-1], table[:, -1], entry["options"])
            description = self._describe_instance(name)
            problem.features = {k: value for k, value in description.items() if k in _FEATURES}
            self._problems[name] = problem
        return self._problems[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<Suite {self.name!r} with {len(self)} instances>"

    @property
    def instances(self) -> pd.DataFrame:
        """A row for each instance: its features, size, best value or front size, and source."""
        rows = [self._describe_instance(name) for name in self]
        return pd.DataFrame(rows, pd.Index(list(self), name="name"))

    def get_best_mask(self, name: str) -> Mask:
        """Return the mask that scores an instance's best-known value.

        Parameters
        ----------
        name : str
            The instance's name.

        Returns
        -------
        ndarray of bool
            The mask.
        """
        check_choice("instance", name, self._entries)
        if name not in self.best_known:
            raise ValueError(f"{name!r} has several objectives. Use get_front_masks.")
        return np.array(list(self._entries[name]["best_mask"])) == "1"

    def get_front_masks(self, name: str) -> Mask:
        """Return the masks that score an instance's reference front.

        Parameters
        ----------
        name : str
            The instance's name.

        Returns
        -------
        ndarray of bool, shape (k, n_var)
            A mask for each row of ``reference_fronts[name]``.
        """
        check_choice("instance", name, self._entries)
        if name in self.best_known:
            raise ValueError(f"{name!r} has one objective. Use get_best_mask.")
        return self._fronts[name].masks.copy()

    def _describe_instance(self, name: str) -> dict[str, Any]:
        entry = self._entries[name]
        table = self._tables[entry["data"]]
        if name in self.best_known:
            bound = self.lower_bounds.get(name, -np.inf)
            reference = {"best_known": entry["best_known"], "lower_bound": bound}
        else:
            point_count = len(self.reference_fronts.get(name, ()))
            reference = {"objectives": entry["options"]["objectives"], "point_count": point_count}
        return {
            "problem_type": entry["problem"],
            "origin": table["origin"],
            "grade": entry["grade"],
            "proved": entry["proved"],
            "n": table["n"],
            "p": table["p"],
            **reference,
            "source": table["source"],
        }


class _SuiteSpec(NamedTuple):
    """A suite's name, and one point of the grid of its options."""

    name: str
    options: Mapping[str, Any] = {}

    def using(self, **options: Any) -> _SuiteSpec:
        return self._replace(options=options)


def load_suite(name: str, baselines: bool = True, **selection: Any) -> Suite:
    """Load a benchmark suite, or some of its instances.

    Parameters
    ----------
    name : str
        The suite's name. The other arguments may follow it, as in ``"suite-1:grade=hard|open"``.
    baselines : bool, default True
        Whether `compare` adds the stored runs. Without them, it takes any budget.
    **selection
        For `instance`, `problem_type`, `origin`, `grade`, `proved`, `n`, `p` or, with several,
        `objectives`: the value or list of values to keep.

    Returns
    -------
    Suite
        The problems by name, for `compare`.

    Examples
    --------
    >>> list(load_suite("suite-1", problem_type="mcd", n=[20, 75]))
    ['mcd-wood', 'mcd-hbk']
    """
    points = [point for _, point in expand_spec((name, selection), None, _SuiteSpec)]
    name = points[0].name.casefold()
    check_choice("suite", name, list_suites())
    selection = {key: [point.options[key] for point in points] for key in points[0].options}
    baselines = selection.pop("baselines", [baselines])[0]
    check_choice("baselines setting", baselines, [True, False])
    index = read_suite_index(name)
    table = Suite(name, index).instances.assign(instance=lambda table: table.index)
    is_selected = pd.Series(True, table.index)
    selectable = [column for column in ("instance", *_FEATURES, "n", "p") if column in table]
    for column, values in selection.items():
        check_choice("suite option", column, ["baselines", *selectable])
        choices = table[column].unique().tolist()
        is_selected &= table[column].isin(resolve_selection(column, values, choices))
    if not is_selected.any():
        raise ValueError(f"No instance of {name} matches all of {', '.join(selection)}.")
    entries = {key: index["instances"][key] for key in table.index[is_selected]}
    return Suite(name, index | {"instances": entries}, baselines)


def list_suites() -> dict[str, Path]:
    """List the directories of the suites that come with metareg, by name."""
    paths = sorted(STUDIES_DIRECTORY.glob(f"*/{INDEX_FILE}"))
    return {path.parent.name: path.parent for path in paths}


def read_suite_index(name: str) -> dict[str, Any]:
    """Read a suite's description, budget, tables and instances."""
    return json.loads((STUDIES_DIRECTORY / name / INDEX_FILE).read_bytes())


def read_suite_table(suite_name: str, table_name: str) -> Floats:
    """Read a table of a suite, or of its `data_suite`. The last column is the response."""
    suite_name = read_suite_index(suite_name).get("data_suite", suite_name)
    path = STUDIES_DIRECTORY / suite_name / "data" / f"{table_name}.csv"
    return np.loadtxt(path, delimiter=",", skiprows=1)
