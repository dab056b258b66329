"""The plot of a series with its levels and outliers."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from metareg.regression.fitted import FittedModel
from metareg.regression.output import points
from metareg.regression.steps.description import find_fitted_steps
from metareg.support.arrays import Floats
from metareg.support.errors import format_option
from metareg.support.figures import MUTED, create_figure, escape_label
from metareg.support.pages import format_count

TICK_COUNT = 6


def plot_steps(fit: FittedModel) -> Figure:
    """Draw the response, with the predictors' effects held at their median, and its levels."""
    data = fit.data
    if data.steps is None:
        raise ValueError(f"The plot of steps needs a fit with {format_option('steps', True)}.")
    steps, first = find_fitted_steps(fit)[0], data.predictor_count
    figure, (axes,) = create_figure(size=(6.5, 3.7))
    x = _set_time_axis(axes, data.labels)
    times = x[data.used]
    levels = fit.get_predictors(np.arange(first, len(data.names))) @ fit.slopes[first:]
    levels += np.median(fit.fitted_values - levels)
    gaps = np.insert([times, levels], steps.rows, np.nan, axis=1)  # The line breaks at each step.
    axes.plot(*gaps, color="black", lw=1.6, label="level", zorder=3)
    for row, earliest, latest in zip(*steps[:3], strict=True):
        label = "95% interval of a step"
        axes.axvspan(
            times[earliest - 1], times[latest], color=MUTED, alpha=0.25, lw=0, label=label, zorder=0
        )
        axes.axvline((times[row - 1] + times[row]) / 2, color="black", ls=":", lw=1)
    y, t = fit.expand_rows(levels + fit.residuals), fit.t_values
    is_adjusted = first or fit.inputs.offset is not None
    axes.set_ylabel(escape_label(data.target, 20) + (" (adjusted)" if is_adjusted else ""))
    axes.set_title(f"{format_count(len(steps.rows), 'step')} in the level")
    points.draw_rows(axes, fit, x, y, t)
    if fit.scale:
        points.compress_axis(axes, "y", y, y[points.get_inlier_mask(fit)])
    points.label_worst_rows(axes, fit, x, y, t)
    points.add_legend(figure, fit)
    return figure


def _set_time_axis(axes: Axes, labels: pd.Index) -> Floats:
    """Lay out the rows by their labels if these are ascending dates or numbers, else in order."""
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    if labels.dtype.kind not in "iufM" or not labels.is_monotonic_increasing:
        ticks = np.unique(np.linspace(0, len(labels) - 1, TICK_COUNT).astype(int))
        axes.set_xticks(ticks, [escape_label(label, 12) for label in labels[ticks]])
        axes.set_xlabel(escape_label(labels.name or "row"))
        return np.arange(float(len(labels)))
    axes.set_xlabel(escape_label(labels.name or ("date" if labels.dtype.kind == "M" else "row")))
    if labels.dtype.kind != "M":
        return labels.to_numpy(dtype=float)
    axes.xaxis.axis_date("UTC")
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    return date2num(labels)
