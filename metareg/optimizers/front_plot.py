"""The plot of a front: a panel for each pair of objectives."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from metareg.optimizers.front_selection import (
    PENALISED_PROBLEMS,
    has_built_in_objectives,
    list_criteria,
    list_mu_columns,
)
from metareg.problems import SubsetProblem
from metareg.support.figures import ACCENT, ALERT, MUTED, PALETTE, create_figure, escape_label
from metareg.support.pages import format_count

AXIS_LABELS = {
    "rss": "RSS of the kept rows",
    "psi": "Ψ of X'X",
    "condition_number": "condition number of X'X",
    "outlier_count": "excluded rows",
    "predictor_count": "predictors",
}
#: Each criterion's marker, size and colour. They are nested, since criteria often agree.
CRITERION_STYLES = {
    "aic": ("o", 9, ACCENT),
    "bic": ("s", 13, ALERT),
    "icomp": ("D", 16, PALETTE[2]),
}
MIN_LOG_RATIO = 30  # An axis is logarithmic if its largest value is this many times its smallest.
MIN_LABEL_DISTANCE = 0.06  # As a fraction of the panel


def plot_front(problem: SubsetProblem, table: pd.DataFrame) -> Figure:
    """Draw the finite points of `table`, and mark those that a single objective selects."""
    names = list(problem.objectives)
    table = table[np.isfinite(table[names]).all(axis=1)]
    known_labels = AXIS_LABELS if has_built_in_objectives(problem) else {}
    labels = {name: known_labels.get(name) or escape_label(name) for name in names}
    pairs = list(itertools.combinations(names, 2))
    figure, panels = create_figure(len(pairs), columns=3, size=(4.6, 4.2))
    for axes, (x, y) in zip(panels, pairs, strict=True):
        others = [name for name in names if name not in (x, y)]
        if not others:
            axes.step(table[x], table[y], ".-", where="post", color=MUTED)
        elif len(others) == 1 and len(table):
            shades = table[others[0]]
            norm = LogNorm() if _is_logarithmic(shades) else Normalize()
            points = axes.scatter(table[x], table[y], 14, shades, norm=norm, cmap="cividis")
            ticks = _create_count_locator(shades)
            bar = figure.colorbar(points, location="top", ticks=ticks, aspect=35)
            bar.set_label(labels[others[0]])
            bar.minorticks_off()  # On a logarithmic scale, their labels overlap.
        else:
            axes.plot(table[x], table[y], ".", color=MUTED)
        for axis, set_scale, name in (
            (axes.xaxis, axes.set_xscale, x),
            (axes.yaxis, axes.set_yscale, y),
        ):
            axis.set_label_text(labels[name])
            if _is_logarithmic(table[name]):
                set_scale("log")
            elif locator := _create_count_locator(table[name]):
                axis.set_major_locator(locator)
        axes.margins(0.12)
        _mark_criteria(axes, problem, table, x, y)
        _mark_mu(axes, problem, table, x, y)
    handles, texts = panels[0].get_legend_handles_labels()
    if texts:
        style: dict[str, Any] = {"fontsize": 9, "columnspacing": 1.2, "frameon": False}
        figure.legend(handles, texts, loc="outside lower center", ncols=3, borderpad=0.8, **style)
    title = f"A front of {format_count(len(table), 'point')}"
    figure.suptitle("What μ trades" if list_mu_columns(problem) else title)
    return figure


def _is_count(values: pd.Series) -> bool:
    return bool((values % 1 == 0).all())


def _is_logarithmic(values: pd.Series) -> bool:
    return 0 < MIN_LOG_RATIO * values.min() < values.max() and not _is_count(values)


def _create_count_locator(values: pd.Series) -> MaxNLocator | None:
    return MaxNLocator("auto", integer=True, min_n_ticks=1) if _is_count(values) else None


def _mark_criteria(axes: Axes, problem: SubsetProblem, table: pd.DataFrame, x: str, y: str) -> None:
    for name in list_criteria(problem):
        marker, size, colour = CRITERION_STYLES[name]
        for index in table.index[table.selected_by.str.contains(name)]:
            label = f"lowest {name.upper()}': point {index}"
            point = table.loc[index]
            axes.plot(point[x], point[y], marker, ms=size, mec=colour, mfc="none", label=label)


def _mark_mu(axes: Axes, problem: SubsetProblem, table: pd.DataFrame, x: str, y: str) -> None:
    styles = ("o", 6, ACCENT), ("s", 9, ALERT)
    columns = list_mu_columns(problem).items()
    for (column, penalty), (marker, size, colour) in zip(columns, styles, strict=False):
        selected = table.dropna(subset=column)
        label = f"{PENALISED_PROBLEMS[penalty]} for some μ"
        fill = colour if len(columns) == 1 else "none"
        axes.plot(selected[x], selected[y], marker, ms=size, mec=colour, mfc=fill, label=label)
        if {x, y} == {"rss", penalty}:
            _annotate_mu(axes, selected[[x, y]], selected[column])


def _annotate_mu(axes: Axes, points: pd.DataFrame, mu: pd.Series) -> None:
    """Label each point with its index and μ, unless the previous label is too near."""
    axes.autoscale_view()
    positions = (axes.transScale + axes.transLimits).transform(points.to_numpy())
    previous = np.full(2, np.inf)
    for (index, x, y), position in zip(points.itertuples(), positions, strict=True):
        if np.abs(position - previous).sum() >= MIN_LABEL_DISTANCE:
            text, previous = f"{index}: μ ≥ {mu[index]:.2g}", position
            label = axes.annotate(text, (x, y), (5, 5), textcoords="offset points", rotation=40)
            label.set(fontsize=9, bbox={"color": "white", "alpha": 0.7, "linewidth": 0, "pad": 0})
