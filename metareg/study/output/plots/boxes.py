"""Box plots, and that of the final gaps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from metareg.study.analysis.measures import compute_gaps, compute_quartiles
from metareg.study.analysis.results import StudyResults
from metareg.study.output.plots import style
from metareg.support.arrays import Floats
from metareg.support.figures import escape_label


def plot_boxes(study: StudyResults, problems: Sequence[str]) -> Figure:
    """Draw a box between each optimizer's quartiles, with whiskers to its best and worst run."""
    lines = style.assign_styles(study.optimizers)
    figure, panels = create_box_panels(len(problems), study.optimizers)
    for axes, problem in zip(panels, problems, strict=True):
        labels, max_gaps = [], [0.0]
        for index, (name, line) in enumerate(lines.items()):
            runs = study.records.get((problem, name), [])
            values = compute_gaps([run.objective for run in runs], study.gap_references[problem])
            finite = values[np.isfinite(values)]
            status = "refused" if (problem, name) in study.refusals else "failed"
            note = f" ({len(values) - len(finite)} {status})" * (len(finite) < len(values))
            labels.append(escape_label(study.label(name, problem), 62) + note)
            if len(finite):
                draw_box(axes, index, finite, line)
                max_gaps.append(float(finite.max()))
        style.set_gap_scale(axes, max_gaps, "x")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(ylim=(len(labels) - 0.4, -0.6), title=style.format_title(problem))
        axes.set_xlabel(style.format_gap_label(study, problem))
    return figure


def create_box_panels(count: int, names: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """Create panels with room for a labelled row for each of `names`."""
    figure, panels = style.create_panels(count, height=1.2 + 0.2 * len(names))
    max_name_length = min(60, max(map(len, names)))
    columns = panels[0].get_gridspec().ncols  # type: ignore[union-attr]
    figure.set_figwidth(figure.get_figwidth() + 0.08 * max(0, max_name_length - 4) * columns)
    return figure, panels


def draw_box(axes: Axes, index: int, values: Floats, line: style.Style) -> None:
    """Draw the quartiles and the range of `values` in the row `index`."""
    (low, median, high), colour = compute_quartiles(values), line["color"]
    axes.hlines([index] * 2, [values.min(), high], [low, values.max()], colour, lw=1)
    axes.barh(index, high - low, 0.6, low, fc=to_rgba(colour, 0.3), ec=colour)
    axes.plot(median, index, marker=line["marker"], color=colour, ms=6)
