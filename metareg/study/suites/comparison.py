"""Comparing new runs with a suite's stored ones.

A study's directory holds only its own runs, and its manifest names the suite. The stored runs
join them in memory, so resuming, shards and merging never see or replay them.
"""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self, override

import pandas as pd

from metareg.study.analysis.measures import CLOCK_LABELS, SUCCESS_GAP
from metareg.study.analysis.results import StudyResults
from metareg.study.records import Record
from metareg.study.storage.manifest import Manifest, describe_difference
from metareg.study.study import Study
from metareg.study.suites.baselines import read_baselines
from metareg.study.suites.suite import Suite, list_suites
from metareg.support.errors import format_option
from metareg.support.pages import format_conjunction, format_count


class SuiteStudy(Study):
    """A study that includes stored runs. They have no times, so it compares by evaluations."""

    def __init__(
        self, manifest: Manifest, records: Iterable[Record], whole: StudyResults | None = None
    ) -> None:
        super().__init__(manifest, records, whole)
        self.baselines = [name for name in self.optimizers if name in manifest["baselines"]]
        self.runs["stored"] = self.runs.optimizer.isin(self.baselines)
        if self.baselines:
            self.clocks = {"evals": CLOCK_LABELS["evals"]}
            self.notes = [self._describe_baselines()]

    def _describe_baselines(self) -> str:
        stored = self.runs[self.runs.stored]
        note = (
            f"The runs of {format_conjunction(self.baselines)} are stored in "
            f"{self.manifest['suite']}, with {format_count(stored.seed.nunique(), 'seed')} each. "
            "They come from another machine, so they have no times."
        )
        new_run_counts = set(self.runs[~self.runs.stored].groupby(["problem", "optimizer"]).size())
        if new_run_counts - {stored.seed.nunique()}:
            note += " The numbers of runs differ, so compare medians and ranks, not best values."
        return note

    @override
    def ert(self, gap: float = SUCCESS_GAP) -> pd.DataFrame:
        table = super().ert(gap)
        return table.assign(
            ert_seconds=table.ert_seconds.mask(table.optimizer.isin(self.baselines))
        )

    @override
    def moments(self, by: str, count: int = 100) -> Any:
        self._check_clock(by)
        return super().moments(by, count)

    @override
    def truncate(self, evals: int | None = None, seconds: float | None = None) -> Self:
        self._check_clock("evals" if seconds is None else "seconds")
        return super().truncate(evals, seconds)

    def _check_clock(self, by: str) -> None:
        if by == "seconds" and self.baselines:
            raise ValueError(
                f"The stored runs of {self.manifest['suite']} have no times, so they cannot be "
                "compared by seconds. Use evals, or select the optimizers that you ran."
            )


def resolve_suite_budget(suite: Suite, evals: int | None, seconds: float | None) -> int | None:
    """Return `evals`, by default the suite's. With stored runs, reject any other budget."""
    if evals is None and seconds is None:
        return suite.evals
    if suite.has_baselines and (evals != suite.evals or seconds is not None):
        # Truncating only the stored runs would be unfair to those that plan by their budget.
        given = ("evals", evals) if seconds is None else ("seconds", seconds)
        raise ValueError(
            f"The stored runs of {suite.name} have a budget of {suite.evals:,} evaluations, so "
            f"they cannot be compared with runs on {format_option(*given)}. Omit the budget; "
            "Study.truncate(evals=...) then cuts all runs alike. For another budget, use "
            f"{suite.name}:baselines=False, and list the built-in optimizers to run."
        )
    return evals


def build_study(manifest: Manifest, records: Iterable[Record]) -> Study:
    """Build a study, with the stored runs of the suite that `manifest` names, if any."""
    records, suite_name = list(records), manifest.get("suite")
    if suite_name is None:
        return Study(manifest, records)
    if (directory := list_suites().get(str(suite_name))) is None:
        warnings.warn(
            f"This metareg has no suite {suite_name!r}, so the study lacks its stored runs.",
            stacklevel=4,
        )
        return Study(manifest, records)
    stored_manifest, stored_records = read_baselines(directory, {run.problem for run in records})
    # A directory may also hold other problems under the suite's names, or have a new budget.
    comparable = {
        name
        for name, entry in stored_manifest["problems"].items()
        if not describe_difference(entry, manifest["problems"].get(name, {}))
        and manifest["budget"] == stored_manifest["budget"]
    }
    labels = {name: _find_unused_label(name, manifest) for name in stored_manifest["optimizers"]}
    records += [
        replace(run, optimizer=labels[run.optimizer])
        for run in stored_records
        if run.problem in comparable
    ]
    optimizers = {labels[name]: entry for name, entry in stored_manifest["optimizers"].items()}
    environments = [e for e in stored_manifest["environments"] if e not in manifest["environments"]]
    additions = {
        "optimizers": manifest["optimizers"] | optimizers,
        "environments": manifest["environments"] + environments,
        "baselines": list(optimizers),
    }
    return SuiteStudy(manifest | additions, records)


def _find_unused_label(label: str, manifest: Manifest) -> str:
    """Keep a baseline apart from a new optimizer of the same label, whose code may differ."""
    while label in manifest["optimizers"]:
        label += " (stored)"
    return label
