"""Lower bounds on the optimum, from a manifest and its runs, checked against the best values."""

import math
from collections.abc import Iterable, Mapping

from metareg.study.analysis.measures import GapReference
from metareg.study.records import Record
from metareg.study.storage.manifest import Manifest

#: A value below a bound by no more than this gap differs from it by rounding error.
ROUNDING_GAP = 1e-8


def collect_lower_bounds(
    manifest: Manifest, records: Iterable[Record], references: Mapping[str, GapReference]
) -> tuple[dict[str, float], dict[str, float]]:
    """Return each problem's highest bound: those that hold, and those above its best value."""
    claimed = dict(manifest.get("lower_bounds", {}))
    for run in records:
        bound = run.objective if run.stop_reason == "proved" else run.lower_bound
        claimed[run.problem] = max(bound, claimed.get(run.problem, -math.inf))
    valid, violated = {}, {}
    for name, reference in references.items():
        bound = claimed[name]
        if bound - reference.best > ROUNDING_GAP * reference.divisor:
            violated[name] = bound
        elif bound > -math.inf:
            valid[name] = min(bound, reference.best)
    return valid, violated
