"""How a measure changes with features of the problems or options of the optimizers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.figure import Figure

from metareg.study.analysis.measures import SUCCESS_GAP
from metareg.study.analysis.results import StudyResults
from metareg.study.analysis.sensitivity import MEDIAN_MEASURES, list_levels, tabulate_measure
from metareg.study.output.plots import style
from metareg.study.output.references import INDICATOR_LABELS, list_reference_labels
from metareg.support.arrays import Floats
from metareg.support.figures import escape_label
from metareg.support.pages import format_cell, is_number

MEASURE_LABELS = {"n_evals": "evaluations", "mean_rank": "rank"} | INDICATOR_LABELS
MAX_TICK_COUNT = 12


def plot_scaling(study: StudyResults, by: str, value: str) -> Figure:
    """Draw a median in a band of its quartiles, or a mean within any standard error.

    An optimizer that lacks the option `by` is a horizontal line.
    """
    table, levels = tabulate_measure(study, [by], value), list_levels(study, by)
    figure, (axes,) = style.create_panels(1)
    x = set_level_axis(axes, levels)
    names = {label: label.removesuffix(" †") for label, _ in table}
    styles = style.assign_styles(list(dict.fromkeys(names.values())))
    lines = {label: styles[name] for label, name in names.items()}
    for name, line in lines.items():
        if (constant := table.get((name, (None,)))) is not None:
            lines[name] = line | {"marker": ""}
            axes.axhline(constant[1], **lines[name])
        else:
            indices = [k for k, level in enumerate(levels) if (name, (level,)) in table]
            curves = np.transpose([table[name, (levels[k],)] for k in indices])
            style.draw_band(axes, x[indices], curves, line, len(lines), steps=False)
    centres = np.array([centre for _, centre, _ in table.values()])
    if value == "gap":
        style.set_gap_scale(axes, centres)
    elif value in ("seconds", "n_evals") and (centres > 0).any():
        axes.set_yscale("log")
    axes.set(xlabel=escape_label(by), ylabel=_format_measure(study, value))
    _note_omitted_problems(figure, study, [by])
    return style.add_legend(figure, lines)


def plot_heatmap(study: StudyResults, by: Sequence[str], value: str) -> Figure:
    """Draw a measure over two options or features, in a panel for each optimizer that has both."""
    centres = {
        (name, point): centre
        for (name, point), (_, centre, _) in tabulate_measure(study, by, value).items()
        if None not in point
    }
    if not centres:
        raise ValueError(f"No run has {value} for both {by[0]!r} and {by[1]!r}.")
    names = list(dict.fromkeys(name for name, _ in centres))
    xs, ys = (list_levels(study, name) for name in by)
    norm = _create_norm(np.array(list(centres.values())), value)
    figure, panels = style.create_panels(len(names))
    for axes, name in zip(panels, names, strict=True):
        cells = np.array([[centres.get((name, (x, y)), np.nan) for x in xs] for y in ys])
        image = axes.imshow(cells, "viridis", norm, aspect="auto", origin="lower")
        if max(cells.shape) <= MAX_TICK_COUNT:
            _annotate_cells(axes, cells, norm)
        for axis, levels in ((axes.xaxis, xs), (axes.yaxis, ys)):
            step = -(-len(levels) // MAX_TICK_COUNT)
            axis.set_ticks(range(0, len(levels), step), _format_levels(levels[::step]))
        title = style.format_title(name)
        axes.set(xlabel=escape_label(by[0]), ylabel=escape_label(by[1]), title=title)
    figure.colorbar(image, ax=panels, label=_format_measure(study, value))
    _note_omitted_problems(figure, study, by)
    return figure


def set_level_axis(axes: Axes, levels: Sequence[Any]) -> Floats:
    """Put the ordered `levels` of a feature or option on the x axis, and return their positions."""
    numeric = is_number(pd.Series(levels))
    x = np.array(levels if numeric else range(len(levels)), dtype=float)
    if numeric and x[0] > 0 and x[-1] >= 10 * x[0]:
        axes.set_xscale("log")
    if len(levels) <= MAX_TICK_COUNT or not numeric:
        axes.set_xticks(x, _format_levels(levels))
        axes.set_xticks([], minor=True)
    return x


def _create_norm(values: Any, measure: str) -> Normalize:
    """Create the colour scale. It is logarithmic for gaps that span over two decades."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    positive = finite[finite > SUCCESS_GAP]
    if measure == "gap" and len(positive) and high > 100 * positive.min():
        return SymLogNorm(10 ** np.floor(np.log10(positive.min())), vmin=low, vmax=high)
    return Normalize(low, high if high > low else low + 1)


def _annotate_cells(axes: Axes, cells: Any, norm: Normalize) -> None:
    font_size = min(10, 50 / cells.shape[1])
    for (row, column), cell in np.ndenumerate(cells):
        if not np.isnan(cell):
            colour = "white" if np.isfinite(cell) and norm(cell) < 0.6 else "black"
            text = f"{cell:,.0f}" if 1e3 <= abs(cell) < 1e6 else f"{cell:.3g}"
            axes.text(column, row, text, color=colour, ha="center", va="center", size=font_size)


def _format_levels(levels: Sequence[Any]) -> list[str]:
    return [escape_label(format_cell(level)) for level in levels]


def _format_measure(study: StudyResults, value: str) -> str:
    statistic = "median " if value in MEDIAN_MEASURES else "mean " * (value != "success_rate")
    label = statistic + MEASURE_LABELS.get(value, value.replace("_", " "))
    if value in ("gap", "success_rate"):
        label += ", against\n" + "\nor ".join(list_reference_labels(study))
    return label


def _note_omitted_problems(figure: Figure, study: StudyResults, by: Sequence[str]) -> None:
    if count := study.features.filter(by).isna().any(axis=1).sum():
        figure.suptitle(f"Problems without this feature are left out: {count}", size="medium")
