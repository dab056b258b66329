"""Convergence in characters, for a terminal."""

import sys

import numpy as np
import pandas as pd

from metareg.study.analysis.measures import SUCCESS_GAP, compute_gap_curves, compute_median
from metareg.study.analysis.results import StudyResults

UNICODE_BARS = "▁▂▃▄▅▆▇█ "  # The blank stands for no value yet.
ASCII_BARS = "_.:-=+*# "


def select_bar_characters() -> str:
    """Return the characters for sparklines, lowest first, that standard output can encode."""
    try:
        UNICODE_BARS.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
    except UnicodeEncodeError:
        return ASCII_BARS
    return UNICODE_BARS


def build_sparklines(study: StudyResults, width: int = 48) -> pd.DataFrame:
    """Draw convergence in characters, for a terminal."""
    time_grid, symbols, rows = study.moments("evals", width), select_bar_characters(), []
    for problem, names in (
        study.summary().query("not refused").groupby("problem", sort=False).optimizer
    ):
        runs = [study.records[problem, name] for name in names]
        reference = study.gap_references[problem]
        gaps = np.array(
            [
                compute_median(compute_gap_curves(each, reference, time_grid, "evals"))
                for each in runs
            ]
        )
        max_gap = gaps.max(where=np.isfinite(gaps), initial=10 * SUCCESS_GAP)
        edges = [
            SUCCESS_GAP,
            *np.geomspace(max(SUCCESS_GAP, max_gap / 1e4), max_gap, 8)[1:-1],
            np.inf,
        ]
        for name, levels in zip(names, np.digitize(gaps, edges), strict=True):
            rows.append((problem, name, "".join(symbols[level] for level in levels)))
    axis = f"{time_grid[0]:,.0f}".ljust(width - 14) + f"{time_grid[-1]:14,.0f}"
    return pd.DataFrame(rows, columns=["problem", "optimizer", axis])
