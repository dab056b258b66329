"""The plots of a study of methods."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from metareg.study.analysis.sensitivity import order_levels
from metareg.study.methods.results import SUMMARY_LABELS, MethodResults
from metareg.study.output.plots import boxes, sensitivity, style
from metareg.support.checks import check_choice
from metareg.support.figures import escape_label
from metareg.support.pages import format_cell

_FRACTIONS = ("masking", "swamping", "coverage")


def draw_plot(study: MethodResults, kind: str, by: str | None, value: str | None) -> Figure:
    """Draw a plot of the given kind."""
    check_choice("plot", kind, ["box", "mean", "scaling"])
    if by is not None and kind != "scaling":
        raise ValueError(f"by={by!r} requires kind='scaling', not {kind!r}.")
    if value is not None:
        table = study.runs if kind == "box" else study.summary()
        check_choice(
            "measure", value, [k for k in SUMMARY_LABELS if k in table and table[k].notna().any()]
        )
    if kind == "scaling":
        return _plot_scaling(study, by or "n", value)
    measures = {name: value or main for name, main in study.main_measures.items()}
    has_measure = study.summary().groupby("dataset").count()
    datasets = [k for k in study.datasets if value is None or has_measure.loc[k, value]]
    shown = {name: measures[name] for name in datasets[: style.MAX_PANELS]}
    figure = _plot_by_method(study, shown, use_boxes=kind == "box")
    if len(shown) < len(datasets):
        figure.suptitle(f"The first {len(shown)} of {len(datasets)} data sets; select() others")
    return figure


def _plot_by_method(study: MethodResults, measures: dict[str, str], use_boxes: bool) -> Figure:
    """Draw a panel for each data set: the replications' boxes, or means within two errors."""
    lines, summary = style.assign_styles(study.methods), study.summary()
    figure, panels = boxes.create_box_panels(len(measures), study.methods)
    runs = dict(list(study.runs.groupby(["dataset", "method"])))
    for axes, (dataset, measure) in zip(panels, measures.items(), strict=True):
        cells = summary[summary.dataset == dataset].set_index("method").reindex(study.methods)
        labels, values = [], []
        for index, (name, cell) in enumerate(cells.iterrows()):
            line, failed = lines[str(name)], cell.failed > 0
            labels.append(escape_label(name, 62) + f" ({cell.failed:.0f} failed)" * failed)
            if np.isnan(cell[measure]):
                continue
            if use_boxes:
                values.append(runs[dataset, name][measure].dropna().to_numpy())
                boxes.draw_box(axes, index, values[-1], line)
            else:
                values.append(cell[[measure]].to_numpy(float))
                error = 2 * cell[f"{measure}_se"]
                axes.errorbar(
                    cell[measure],
                    index,
                    xerr=error,
                    capsize=3,
                    color=line["color"],
                    marker=line["marker"],
                )
        axes.set_yticks(range(len(labels)), labels)
        axes.set(ylim=(len(labels) - 0.4, -0.6), title=style.format_title(dataset))
        axes.set_xlabel(SUMMARY_LABELS[measure] if use_boxes else _format_mean_label(measure))
        axes.set_xscale(_select_scale(measure, values))
        if axes.get_xscale() == "linear":
            axes.locator_params(axis="x", nbins=5)  # Labels such as 0.00025 would overlap.
        if measure == "coverage":
            axes.axvline(0.95, color="grey", lw=0.8, zorder=0)
    return figure


def _plot_scaling(study: MethodResults, by: str, value: str | None) -> Figure:
    """Draw a measure against a feature or an option, within two errors.

    Data sets that differ only in `by` share a panel, and such methods share a line.
    """
    check_choice("feature or option", by, [*study.features, *study.options])
    table = study.summary()
    if by in study.features:
        table["level"] = table.dataset.map(study.features[by])
        table["panel"], table["line"] = table.dataset.map(_name_panels(study, by)), table.method
    else:
        specs = {name: entry["class"] for name, entry in study.manifest["optimizers"].items()}
        lines = table.method.map(specs).str.replace(rf":{re.escape(by)}=[^:]*", "", regex=True)
        table["level"], table["panel"] = table.method.map(study.options[by]), table.dataset
        table["line"] = lines.where(table.level.notna(), table.method)
    groups = [
        (str(title), rows, value or _select_common_measure(study, rows.dataset))
        for title, rows in table.groupby("panel", sort=False)
    ]
    groups = [(t, rows, m) for t, rows, m in groups if rows.level[rows[m].notna()].nunique() > 1]
    if not groups:
        raise ValueError(f"No data sets or methods have this measure at two values of by={by!r}.")
    styles = style.assign_styles(list(dict.fromkeys(table.line)))
    figure, panels = style.create_panels(min(len(groups), style.MAX_PANELS))
    for axes, (title, rows, measure) in zip(panels, groups, strict=False):
        ordered = order_levels(rows.level.dropna().infer_objects())
        positions = dict(zip(ordered, sensitivity.set_level_axis(axes, ordered), strict=True))
        rows = rows.dropna(subset=measure).assign(x=rows.level.map(positions)).sort_values("x")
        for name, line in rows.groupby("line"):
            if line.level.isna().all():  # A method without the option is a horizontal reference.
                line = pd.concat([line.assign(x=x) for x in positions.values()])
            errors = np.outer([-2, 0, 2], line[f"{measure}_se"].fillna(0))
            curves = line[measure].to_numpy() + errors
            style.draw_band(axes, line.x, curves, styles[str(name)], len(styles), steps=False)
        axes.set_yscale(_select_scale(measure, [rows[measure].to_numpy()]))
        axes.set(xlabel=escape_label(by), title=style.format_title(title))
        axes.set_ylabel(_format_mean_label(measure))
    return style.add_legend(figure, styles)


def _name_panels(study: MethodResults, by: str) -> dict[str, str]:
    """Name each data set by its other features, but for those that all share."""
    others = study.features.drop(columns=by).astype(object)
    labels = [key for key in others if key != "family" and others[key].nunique() > 1]
    labels[:0] = others.columns.intersection(["family"])
    return {
        str(name): ", ".join(
            str(value) if key == "family" else f"{key}={format_cell(value)}"
            for key, value in row[labels].dropna().items()
        )
        for name, row in others.iterrows()
    }


def _select_common_measure(study: MethodResults, datasets: Iterable[str]) -> str:
    measures = {study.main_measures[name] for name in datasets}
    return measures.pop() if len(measures) == 1 else "trimmed_prediction_error"


def _format_mean_label(measure: str) -> str:
    statistic = {"seconds": "median ", "squared_bias": ""}.get(measure, "mean ")
    return f"{statistic}{SUMMARY_LABELS[measure]}\n± 2 standard errors"


def _select_scale(measure: str, values: Sequence[np.ndarray]) -> str:
    """Use a log scale for positive errors or times that span a factor of ten."""
    pooled = np.concatenate([[], *values])
    is_wide = len(pooled) and 0 < 10 * pooled.min() < pooled.max()
    return "log" if is_wide and measure not in _FRACTIONS else "linear"
