"""What a study compares runs by: the objective or, with several objectives, the hypervolume."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import pandas as pd

from metareg.study.analysis import fronts
from metareg.study.analysis.references import References, find_front_references, find_references
from metareg.study.indicators import JointFront
from metareg.study.records import Record
from metareg.study.storage.manifest import Manifest, has_several_objectives


class StudyMeasure(ABC):
    """Scores a study's runs. A selection shares the whole study's, so its gaps do not change."""

    #: The field of a `Record` that summaries and tests are about.
    name: str
    #: All fields that `Study.runs` shows, each with its value for a failed run.
    worst_values: Mapping[str, float]
    #: The fields whose medians are further columns of the summary.
    median_columns: Sequence[str] = ()
    #: The joint front of each problem that has several objectives.
    fronts: Mapping[str, JointFront] = frozendict()

    @abstractmethod
    def score_run(self, run: Record) -> Record:
        """Return `run` with this measure's fields, and an `objective` to compute gaps from."""

    @abstractmethod
    def find_references(self, manifest: Manifest, scored_runs: Sequence[Record]) -> References:
        """Find what each problem's gaps are measured against."""

    @abstractmethod
    def select_best(self, values: pd.Series) -> float:
        """Return the best of the runs' `values` of the field `name`."""


class ObjectiveMeasure(StudyMeasure):
    """The single objective, which each run stores. Lower is better."""

    name = "objective"
    worst_values = frozendict(objective=math.inf)

    def score_run(self, run: Record) -> Record:
        """Return `run` unchanged."""
        return run

    def find_references(self, manifest: Manifest, scored_runs: Sequence[Record]) -> References:
        """Find each problem's best value and bounds."""
        return find_references(manifest, scored_runs)

    def select_best(self, values: pd.Series) -> float:
        """Return the lowest objective."""
        return values.min()


class HypervolumeMeasure(StudyMeasure):
    """The hypervolume of a run's front, on the scale of the joint front. Higher is better."""

    name = "hypervolume"
    worst_values = fronts.WORST_INDICATORS
    median_columns = fronts.INDICATORS

    def __init__(self, manifest: Manifest, runs: Sequence[Record]) -> None:
        self.fronts = fronts.build_joint_fronts(manifest, runs)

    def score_run(self, run: Record) -> Record:
        """Add the run's indicators and its gap to the joint front."""
        return fronts.score_run(run, self.fronts[run.problem])

    def find_references(self, manifest: Manifest, scored_runs: Sequence[Record]) -> References:
        """Find each joint front's hypervolume, and whether the front is proved."""
        return find_front_references(manifest, scored_runs, self.fronts)

    def select_best(self, values: pd.Series) -> float:
        """Return the highest hypervolume."""
        return values.max()


def create_measure(manifest: Manifest, runs: Sequence[Record]) -> StudyMeasure:
    """Create the measure for the number of objectives that the study's problems have."""
    if has_several_objectives(manifest):
        return HypervolumeMeasure(manifest, runs)
    return ObjectiveMeasure()
