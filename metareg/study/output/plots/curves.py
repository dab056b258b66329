"""Curves over evaluations or time: convergence, targets reached, and logged values."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metareg.study.analysis.fronts import WORST_INDICATORS
from metareg.study.analysis.measures import (
    CLOCK_LABELS,
    compute_gap_curves,
    compute_quartiles,
    get_used_budgets,
)
from metareg.study.analysis.results import StudyResults
from metareg.study.output.plots import style
from metareg.study.output.references import INDICATOR_LABELS, list_reference_labels
from metareg.support.arrays import Floats
from metareg.support.checks import check_choice
from metareg.support.figures import escape_label

POINT_COUNT = 200


def plot_convergence(study: StudyResults, problems: Sequence[str], *clocks: str) -> Figure:
    """Draw each optimizer's median gap in a band of its quartiles, for each problem and clock."""
    figure, panels = style.create_panels(len(problems) * len(clocks))
    for axes, (problem, by) in zip(panels, itertools.product(problems, clocks), strict=True):
        time_grid, curves = study.select(problem).moments(by, POINT_COUNT), {}
        for name in study.optimizers:
            if (runs := study.records.get((problem, name))) and not all(r.refused for r in runs):
                end = get_used_budgets(runs, by).max()
                run_grid = np.append(time_grid[time_grid < end], end)
                curves[name] = (
                    run_grid,
                    compute_quartiles(
                        compute_gap_curves(runs, study.gap_references[problem], run_grid, by)
                    ),
                )
        axes.set(xscale="log", xlabel=CLOCK_LABELS[by], title=style.format_title(problem))
        _draw_bands(axes, study, curves)
        style.set_gap_scale(axes, np.concatenate([[], *(gaps[1] for _, gaps in curves.values())]))
        axes.set_ylabel(style.format_gap_label(study, problem))
    return _add_legend(figure, study, study.optimizers)


def plot_indicator(study: StudyResults, problems: Sequence[str], by: str, value: str) -> Figure:
    """Draw the median hypervolume or IGD+ in a band of its quartiles, for each problem."""
    figure, panels = style.create_panels(len(problems))
    for axes, problem in zip(panels, problems, strict=True):
        table, curves = study.select(problem).indicators(by, 100).fillna(WORST_INDICATORS), {}
        if value == "hypervolume":  # Omit most of the time before any run has one.
            table = table[~(table[by] < table[by][table.hypervolume > 0].min() / 10)]
        for name, rows in table.groupby("optimizer", sort=False):
            if (problem, name) not in study.refusals:
                values = rows.pivot(index="seed", columns=by, values=value)
                curves[str(name)] = values.columns.to_numpy(), compute_quartiles(values)
        axes.set(xscale="log", xlabel=CLOCK_LABELS[by], title=style.format_title(problem))
        axes.tick_params("x", which="minor", labelbottom=False)
        axes.set_ylabel(f"normalised {INDICATOR_LABELS[value]}")
        _draw_bands(axes, study, curves)
        if value == "igd_plus":
            style.set_gap_scale(axes, np.concatenate([[], *(v[1] for _, v in curves.values())]))
    return _add_legend(figure, study, study.optimizers)


def plot_ecdf(study: StudyResults, *clocks: str) -> Figure:
    """Draw the fraction of targets reached over all problems, by each clock."""
    figure, panels = style.create_panels(len(clocks))
    lines, reference_text = (
        style.assign_styles(study.optimizers),
        "\nor ".join(list_reference_labels(study)),
    )
    for axes, by in zip(panels, clocks, strict=True):
        for index, (name, fractions) in enumerate(study.ecdf(by).items()):
            marker_indices = style.select_marker_indices(index, len(lines), len(fractions))
            axes.plot(fractions.index, fractions, markevery=marker_indices, **lines[str(name)])
        axes.set(xscale="log", xlabel=CLOCK_LABELS[by], ylim=(-0.02, 1.02), title="Targets reached")
        axes.set_ylabel(f"fraction of target gaps reached,\nto {reference_text}")
    return _add_legend(figure, study, study.optimizers)


def plot_logged_value(
    study: StudyResults, problems: Sequence[str], by: str, value: str | None
) -> Figure:
    """Draw the median of a logged value in a band of its quartiles, on each problem."""
    logs = study.logs
    names = {name for runs in study.records.values() for run in runs for name in run.logged}
    values = logs.select_dtypes(["number", "bool"]).columns
    values = values[values.isin(names - set(CLOCK_LABELS))]
    if logs.empty or values.empty:
        raise ValueError("No run has logged a number. An optimizer does so by run.log(name=value).")
    if value is None and len(values) > 1:
        raise ValueError(f"value is required, since several are logged: {', '.join(values)}.")
    value = values[0] if value is None else value
    check_choice("logged value", value, values.tolist())
    logs = logs[logs[value].notna() & logs.problem.isin(problems)]
    figure, panels = style.create_panels(len(problems))
    for axes, problem in zip(panels, problems, strict=True):
        cells = logs[logs.problem == problem].groupby("optimizer", sort=False)
        _draw_bands(
            axes,
            study,
            {str(name): _compute_log_quartiles(rows, by, value) for name, rows in cells},
        )
        axes.set(
            xlabel=CLOCK_LABELS[by], ylabel=escape_label(value), title=style.format_title(problem)
        )
    logging_optimizers = set(logs.optimizer) or set(study.optimizers)
    return _add_legend(
        figure, study, [name for name in study.optimizers if name in logging_optimizers]
    )


def _compute_log_quartiles(logs: pd.DataFrame, by: str, value: str) -> tuple[Floats, Floats]:
    """Return a time grid, and at each point the quartiles of the runs' latest values."""
    time_grid = np.linspace(logs[by].min(), logs[by].max(), POINT_COUNT)
    latest = np.array(
        [
            np.append(np.nan, run[value].astype(float))[
                run[by].searchsorted(time_grid, side="right")
            ]
            for _, run in logs.groupby("seed")
        ]
    )
    return time_grid, np.transpose([compute_quartiles(runs[~np.isnan(runs)]) for runs in latest.T])


def _draw_bands(axes: Axes, study: StudyResults, curves: dict[str, tuple[Floats, Floats]]) -> None:
    lines = style.assign_styles(study.optimizers)
    for index, (name, (time_grid, values)) in enumerate(curves.items()):
        marker_indices = style.select_marker_indices(index, len(curves), len(time_grid))
        style.draw_band(axes, time_grid, values, lines[name], len(curves), markevery=marker_indices)


def _add_legend(figure: Figure, study: StudyResults, names: Sequence[str]) -> Figure:
    lines = style.assign_styles(study.optimizers)
    return style.add_legend(figure, {study.label(name): lines[name] for name in names})
