"""What each problem's gaps are measured against: a best value or a joint front, and its proof."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metareg.study.analysis.bounds import collect_lower_bounds
from metareg.study.analysis.fronts import collect_proved_fronts
from metareg.study.analysis.measures import GapReference
from metareg.study.indicators import JointFront
from metareg.study.records import Record
from metareg.study.storage.manifest import Manifest, get_gap_scale

PROVED, BEST_KNOWN, STUDY_BEST = "proved", "best known", "study's best"


class References(NamedTuple):
    """The attributes of `Study` that have these names, each by problem."""

    best: dict[str, float]
    gap_references: dict[str, GapReference]
    reference: dict[str, str]
    lower_bounds: dict[str, float]
    violated_bounds: dict[str, float]


def find_references(manifest: Manifest, records: Sequence[Record]) -> References:
    """Find the references of problems with one objective."""
    known, best = manifest["best_known"], dict[str, float]()
    for run in records:
        lowest = best.get(run.problem, known.get(run.problem, math.inf))
        best[run.problem] = float(np.fmin(lowest, run.objective))
    gap_references = {
        name: GapReference(value, get_gap_scale(manifest["problems"][name]))
        for name, value in best.items()
    }
    bounds, violated = collect_lower_bounds(manifest, records, gap_references)
    kinds = dict.fromkeys(best, STUDY_BEST) | dict.fromkeys(known, BEST_KNOWN)
    kinds |= {name: PROVED for name, bound in bounds.items() if bound == best[name]}
    return References(best, gap_references, kinds, bounds, violated)


def find_front_references(
    manifest: Manifest, records: Sequence[Record], fronts: Mapping[str, JointFront]
) -> References:
    """Find the references of problems with several objectives, whose runs' `objective` is a gap."""
    kinds = dict.fromkeys(fronts, STUDY_BEST)
    kinds |= dict.fromkeys(manifest.get("reference_fronts", ()), BEST_KNOWN)
    claims, violated = collect_proved_fronts(manifest, records), {}
    for name, front in fronts.items():
        if incomplete := [points for points in claims[name] if not front.is_covered_by(points)]:
            violated[name] = front.compute_hypervolume(incomplete[0])
        elif claims[name]:
            kinds[name] = PROVED
    best = {name: front.hypervolume for name, front in fronts.items()}
    return References(best, dict.fromkeys(fronts, GapReference(0.0)), kinds, {}, violated)
