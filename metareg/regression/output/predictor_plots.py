"""Plots with a panel for each predictor."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metareg.regression.fitted import FittedModel
from metareg.regression.output import points
from metareg.regression.output.predictors import (
    PredictorAxis,
    build_axis,
    get_variables,
    vary_column,
)
from metareg.regression.prediction import predict_response
from metareg.support.arrays import Floats
from metareg.support.checks import check_choice
from metareg.support.figures import MUTED, create_figure, escape_label

MAX_PANELS, MAX_TICKS = 12, 20
Points = tuple[Floats, Floats]  # Of the complete rows


def plot_predictors(fit: FittedModel, kind: str, chosen: Any = None) -> Figure:
    """Draw one of `PANELS` for the chosen predictors, or for all."""
    if kind == "added":
        fit.require_covariance()
        names = [fit.data.names[j] for j in fit.solution.columns]
    else:
        names = list(get_variables(fit.data).columns)
    if chosen is None and not 0 < len(names) <= MAX_PANELS:
        raise ValueError(
            f"There are {len(names):,} predictors. Name those to draw: plot({kind!r}, names)."
            if names
            else "This fit has no predictor to draw."
        )
    chosen = names if chosen is None else chosen if isinstance(chosen, list) else [chosen]
    for name in chosen or [None]:
        check_choice("predictor", name, names)
    figure, grid = create_figure(len(chosen), columns=2 if len(chosen) < 5 else 3)
    t = fit.t_values
    for axes, name in zip(grid, chosen, strict=True):
        x, y = map(fit.expand_rows, PANELS[kind](axes, fit, name))
        points.draw_rows(axes, fit, x, y, t)
        if fit.scale:
            points.compress_axis(axes, "y", y, y[points.get_inlier_mask(fit)])
            if axes.xaxis.units is None:  # Dates keep their own ticks.
                points.compress_axis(axes, "x", x, x[points.get_inlier_mask(fit)])
        points.label_worst_rows(axes, fit, x, y, t)
    points.add_legend(figure, fit)
    return figure


def _draw_data(axes: Axes, fit: FittedModel, name: Any) -> Points:
    """Draw the fit along one predictor, and move each row to the others' typical values."""
    data, axis = fit.data, _set_x_axis(axes, fit, name)
    is_only = get_variables(data).shape[1] == 1
    new, held = vary_column(data, name, axis.grid), {"offset": 0.0, "weights": fit.inputs.unit}
    adjusted = _predict_at_typical_values(fit, name, axis)
    bands = {"confidence": 0.5} if fit.covariance is not None else {}
    # With other predictors or with weights, rows have ranges of their own.
    if is_only and fit.inputs.weights is None and fit.inputs.family is None and not fit.is_raw:
        bands["prediction"] = 0.18
    x, repeats = axis.grid_positions, 1
    if axis.discrete:  # A short step for each level, and a gap before the next
        x, repeats = np.add.outer(x, [-0.35, 0.35, np.nan]).ravel(), 3
    for interval, alpha in bands.items():
        band = predict_response(fit, new, interval, points.BAND_LEVEL, "mean", **held)
        lower, upper = np.repeat(band[["lower", "upper"]].to_numpy().T, repeats, axis=1)
        label = f"{points.BAND_LEVEL:.0%} {interval} band"
        axes.fill_between(x, lower, upper, color=MUTED, alpha=alpha, lw=0, label=label, zorder=0)
    line = np.repeat(np.asarray(predict_response(fit, new, offset=0.0)), repeats)
    axes.plot(x, line, color="black", lw=1.2, label="fit")
    is_adjusted = not is_only and fit.inputs.family is None
    axes.set_ylabel(_label_response(fit) + " (adjusted)" * is_adjusted)
    return axis.positions, fit.adjust_response(adjusted)


def _predict_at_typical_values(fit: FittedModel, name: Any, axis: PredictorAxis) -> Floats:
    """Compute each row's fitted value as if its other columns were typical."""
    with suppress(ValueError):
        fitted = np.asarray(
            predict_response(fit, vary_column(fit.data, name, axis.values), offset=0.0)
        )
        if np.isfinite(fitted).all():
            return fitted
    raise ValueError(
        f"The formula cannot be evaluated along {name!r} with the other columns held fixed. "
        'Try plot("added").'
    )


def _draw_residuals(axes: Axes, fit: FittedModel, name: Any) -> Points:
    axis = _set_x_axis(axes, fit, name)
    residuals, label = points.get_scaled_residuals(fit)
    axes.set_ylabel(label)
    axes.axhline(0, color=MUTED, lw=0.8, zorder=0)
    if not axis.discrete:
        points.add_smoother(axes, fit, axis.positions, residuals[fit.data.used])
    return axis.positions, residuals[fit.data.used]


def _draw_added_variable(axes: Axes, fit: FittedModel, name: Any) -> Points:
    """Draw what the other predictors leave unexplained, of the response and of this one."""
    solution: Any = fit.solution
    j = solution.coefficient_columns.tolist().index(fit.data.names.index(name))
    # Column j of the inverse of X'WX holds the regression of predictor j on the others.
    inverse = solution.root @ solution.root[j]
    x, slope = fit.design @ inverse / inverse[j], solution.coefficients[j]
    ends = np.quantile(x[solution.weights > 0], np.linspace(0, 1, 50))
    axes.plot(ends, slope * ends, color="black", lw=1.2, label="fit")
    response = _label_response(fit) if fit.inputs.family is None else "working response"
    axes.set(xlabel=f"{escape_label(name)} | others", ylabel=f"{response} | others")
    axes.set_title(f"Added variable: slope {slope:.4g}")
    return x, slope * x + solution.residuals


def _set_x_axis(axes: Axes, fit: FittedModel, name: Any) -> PredictorAxis:
    axis = build_axis(fit.data, name)
    axes.set_xlabel(escape_label(name))
    if axis.discrete:
        step = -(-len(axis.grid) // MAX_TICKS)
        labels = [escape_label(level, 16) for level in axis.grid[::step]]
        overlapping = len(labels) * max(map(len, labels)) > 40
        axes.set_xticks(axis.grid_positions[::step], labels, rotation=90 * overlapping)
    elif axis.values.dtype.kind == "M":
        axes.xaxis.axis_date("UTC")
        axes.tick_params(axis="x", rotation=30)
    return axis


def _label_response(fit: FittedModel) -> str:
    label, inputs = escape_label(fit.data.target, 20), fit.inputs
    if inputs.family is None:
        return label + " − offset" * (inputs.offset is not None)
    if inputs.family.has_trials:
        return label + " / trials" * (inputs.trials is not None)
    return label + " / exp(offset)" * (inputs.offset is not None)


PANELS = {"data": _draw_data, "residuals": _draw_residuals, "added": _draw_added_variable}
