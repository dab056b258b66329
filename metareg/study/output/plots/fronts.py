"""Fronts and attainment surfaces, with a panel for each problem and pair of its objectives."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import moocore
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from metareg.study.analysis.fronts import get_front_values
from metareg.study.analysis.results import StudyResults
from metareg.study.indicators import find_front
from metareg.study.output.plots import style
from metareg.support.arrays import Floats
from metareg.support.figures import escape_label
from metareg.support.pages import format_list

JOINT_COLOUR = "#f3dc8c"  # Lighter than any optimizer's colour
JOINT_STYLE: style.Style = {"color": JOINT_COLOUR, "lw": 5, "zorder": 0.9}
JOINT_POINT_STYLE: style.Style = {"color": JOINT_COLOUR, "ls": "", "marker": "o", "ms": 9, "mew": 0}
#: An axis is logarithmic if its values are positive and span more than this ratio.
LOG_SCALE_RATIO = 5
#: The axes end at this normalised value, so that a poor optimizer does not shrink the joint front.
MAX_NORMALISED_VALUE = 2
#: A vector file holds the markers of a larger front as an image.
MAX_VECTOR_POINTS = 300


class _Panel(NamedTuple):
    """A pair of a problem's objectives. `fronts` has each optimizer's runs, from best to worst."""

    axes: Axes
    joint_points: Floats
    fronts: dict[str, list[Floats]]
    upper_limits: Floats


def select_problems(study: StudyResults, max_panels: int | None) -> list[str]:
    """Select the first problems whose pairs of objectives fit in `max_panels`, and at least one."""
    counts = np.cumsum([math.comb(len(front.objectives), 2) for front in study.fronts.values()])
    return study.problems[: max(1, int((counts <= (max_panels or math.inf)).sum()))]


def plot_fronts(study: StudyResults, problems: Sequence[str]) -> Figure:
    """Draw the final front of each optimizer's median run, over the joint front."""
    lines = {
        name: line | {"linestyle": "", "mfc": "none", "ms": 5, "mew": 0.9}
        for name, line in style.assign_styles(study.optimizers).items()
    }
    figure, panels = _create_panels(study, problems)
    for panel in panels:
        medians = {name: fronts[(len(fronts) - 1) // 2] for name, fronts in panel.fronts.items()}
        _set_view(panel, medians)
        layers = [(lines[name], points) for name, points in medians.items()]
        for line, points in [(JOINT_POINT_STYLE, panel.joint_points), *layers]:
            panel.axes.plot(*points.T, **line, rasterized=len(points) > MAX_VECTOR_POINTS)
    legend = {f"{study.label(name)}, median run": line for name, line in lines.items()}
    return style.add_legend(figure, legend | {"joint front": JOINT_POINT_STYLE})


def plot_attainment(study: StudyResults, problems: Sequence[str]) -> Figure:
    """Draw each optimizer's median attainment surface, in a band from its best to its worst."""
    lines = style.assign_styles(study.optimizers)
    figure, panels = _create_panels(study, problems)
    for panel in panels:
        _draw_surfaces(panel, lines)
    legend = {study.label(name): line for name, line in lines.items()}
    return style.add_legend(figure, legend | {"joint front": JOINT_STYLE})


def compute_attainment_surfaces(fronts: Sequence[Floats]) -> list[Floats]:
    """Return the corners of the regions that one, at least half, and all of the `fronts` attain."""
    sets = np.repeat(np.arange(len(fronts)), list(map(len, fronts)))
    percentiles = [100 / len(fronts) / 2, 50, 100]
    surfaces = (moocore.eaf(np.vstack(fronts), sets, percentiles=[p])[:, :2] for p in percentiles)
    return [surface[surface[:, 0].argsort()] for surface in surfaces]


def _create_panels(study: StudyResults, problems: Sequence[str]) -> tuple[Figure, list[_Panel]]:
    """Create labelled axes for each problem and pair, and return the panels that have runs."""
    pairs = [
        (problem, list(pair))
        for problem in problems
        for pair in itertools.combinations(range(len(study.fronts[problem].objectives)), 2)
    ]
    (figure, all_axes), panels = style.create_panels(len(pairs)), []
    for axes, (problem, pair) in zip(all_axes, pairs, strict=True):
        joint_front, fronts = study.fronts[problem], {}
        for name in study.optimizers:
            runs = [r for r in study.records.get((problem, name), []) if r.objective < math.inf]
            if runs := sorted(runs, key=lambda run: run.objective):
                fronts[name] = [get_front_values(run)[:, pair] for run in runs]
        x_name, y_name = (escape_label(joint_front.objectives[k], 60) for k in pair)
        title = style.format_title(problem) + " (projection)" * (len(joint_front.objectives) > 2)
        axes.set(xlabel=x_name, ylabel=y_name, title=title)
        limits = joint_front.ideal + MAX_NORMALISED_VALUE * joint_front.scale
        panels += [_Panel(axes, joint_front.values[:, pair], fronts, limits[pair])] * bool(fronts)
    return figure, panels


def _draw_surfaces(panel: _Panel, lines: dict[str, style.Style]) -> None:
    axes, panel = panel.axes, panel._replace(joint_points=find_front(panel.joint_points))
    surfaces = {name: compute_attainment_surfaces(each) for name, each in panel.fronts.items()}
    _set_view(panel, {name: median for name, (_, median, _) in surfaces.items()})
    right, top = axes.get_xlim()[1], axes.get_ylim()[1]

    def extend_steps(corners: Floats) -> Floats:
        (first_x, first_y), (last_x, last_y) = corners[0], corners[-1]
        return np.vstack([[first_x, max(top, first_y)], corners, [max(right, last_x), last_y]]).T

    axes.plot(*extend_steps(panel.joint_points), drawstyle="steps-post", **JOINT_STYLE)
    for index, (name, (best, median, worst)) in enumerate(surfaces.items()):
        markers = [k + 1 for k in style.select_marker_indices(index, len(surfaces), len(median))]
        axes.plot(*extend_steps(median), drawstyle="steps-post", markevery=markers, **lines[name])
        x = np.unique([*best[:, 0], *worst[:, 0], right])
        low, high = (np.r_[top, s[:, 1]][s[:, 0].searchsorted(x, "right")] for s in (best, worst))
        opacity = min(0.15, 0.45 / len(surfaces))
        axes.fill_between(x, low, high, step="post", fc=lines[name]["color"], alpha=opacity, lw=0)


def _set_view(panel: _Panel, points_by_name: dict[str, Floats]) -> None:
    """Fix the axes' scales and limits, and name the optimizers that have points beyond them."""
    axes, points = panel.axes, np.vstack([panel.joint_points, *points_by_name.values()])
    points = points[(points <= panel.upper_limits).all(axis=1)]
    for name, axis, values in zip("xy", (axes.xaxis, axes.yaxis), points.T, strict=True):
        if (values == values.round()).all():
            axis.set_major_locator(MaxNLocator("auto", integer=True))
        elif 0 < LOG_SCALE_RATIO * values.min() < values.max():
            axes.set(**{f"{name}scale": "log"})
            if values.max() < 100 * values.min():  # Powers of 10 would be too few.
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
    axes.update_datalim(points)
    axes.autoscale_view()
    axes.set_autoscale_on(False)
    corner = axes.get_xlim()[1], axes.get_ylim()[1]
    if names := [name for name, each in points_by_name.items() if (each > corner).any()]:
        text = escape_label(f"Points beyond the axes: {format_list(names, 3)}", 60)
        axes.text(1, 1, text, transform=axes.transAxes, ha="right", va="top", size="small")
