"""Studies of synthetic runs, which need no compilation."""

from dataclasses import replace

import numpy as np

from metareg.optimizers.run import TRACE_DTYPE
from metareg.study import Study
from metareg.study.records import Record

_VALUES = np.arange(1.0, 11)
RANKED_OBJECTIVES = {
    "worse": _VALUES + 20,
    "mine": _VALUES + 8,
    "close": _VALUES + 8.5,
    "best": _VALUES - 0.5,
}


def build_synthetic_study(objectives, best_known=None, **overrides):
    """Build a study from {problem: {optimizer: objectives}}. Run k improves at evaluation 10 k.

    None is a refusal. `overrides` maps a field to a function from the record to its new value.
    """
    records = [
        Record(
            p,
            o,
            k,
            value,
            100,
            "evals",
            seconds=1.0,
            trace=np.array([(10 * k, k / 10, value)], TRACE_DTYPE),
        )
        if value is not None
        else Record(p, o, k, error="ValueError: No.", refused=True)
        for p, cells in objectives.items()
        for o, values in cells.items()
        for k, value in enumerate(values, start=1)
    ]
    records = [replace(r, **{k: override(r) for k, override in overrides.items()}) for r in records]
    manifest = {
        "budget": {"evals": 100, "seconds": None},
        "problems": {name: {} for name in objectives},
        "optimizers": {record.optimizer: {"structured": False} for record in records},
        "best_known": best_known or {},
    }
    return Study(manifest, records)


def build_ranked_study():
    """Build a study of seven problems, each with `RANKED_OBJECTIVES`."""
    return build_synthetic_study({f"p{k}": RANKED_OBJECTIVES for k in range(7)})
