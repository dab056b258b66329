"""Diagnostic plots of a fit."""

from collections.abc import Callable, Sequence
from functools import partial, singledispatch
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from metareg.regression.fitted import LARGE_T, FittedModel
from metareg.regression.generalized import GeneralizedFittedModel
from metareg.regression.output import generalized_plots, points
from metareg.regression.output.points import BAND_LEVEL, MAX_POINTS
from metareg.regression.output.predictor_plots import PANELS, plot_predictors
from metareg.regression.output.smoothing import smooth_curves
from metareg.regression.output.step_plot import plot_steps
from metareg.regression.prediction import compute_residual_band
from metareg.support.arrays import Floats
from metareg.support.checks import check_choice
from metareg.support.figures import ACCENT, ALERT, MUTED, create_figure, escape_label

type Panel = Callable[[Axes, Any], None]
type Layout = Callable[[Axes, FittedModel, Floats], Floats]


def plot_fit(fit: FittedModel, kind: str | None, predictors: Any = None) -> Figure:
    """Draw one kind of plot or, by default, the four plots of residuals."""
    if kind is not None and kind in PANELS:
        return plot_predictors(fit, kind, predictors)
    if predictors is not None:
        raise ValueError(
            f"predictors needs one of these kinds of plot, not {kind!r}: {', '.join(PANELS)}."
        )
    if kind == "path":
        return _plot_path(fit)
    if kind == "steps":
        return plot_steps(fit)
    panels, kinds = _list_panels(fit)
    if kind is not None:
        check_choice("plot", kind, [*panels, *PANELS, "path", "steps"])
        kinds = [kind]
    figure, grid = create_figure(len(kinds))
    for axes, name in zip(grid, kinds, strict=True):
        panels[name](axes, fit)
    points.add_legend(figure, fit)
    return figure


@singledispatch
def _list_panels(fit: FittedModel) -> tuple[dict[str, Panel], Sequence[str]]:
    """List the panels that a fit has, and name those of its default plot."""
    panels = _build_residual_panels("studentised residual")
    panels["fitted"] = partial(_draw_residuals, _draw_by_fitted, None)
    return panels, ["index", "fitted", "qq", "map"]


@_list_panels.register
def _list_generalized_panels(fit: GeneralizedFittedModel) -> tuple[dict[str, Panel], Sequence[str]]:
    panels = _build_residual_panels("quantile residual") | generalized_plots.PANELS
    return panels, generalized_plots.DEFAULT_KINDS


def _build_residual_panels(t_label: str) -> dict[str, Panel]:
    layouts = {"index": _draw_by_index, "qq": _draw_quantiles, "map": _draw_outlier_map}
    return {name: partial(_draw_residuals, layout, t_label) for name, layout in layouts.items()}


def _draw_residuals(layout: Layout, t_label: str | None, axes: Axes, fit: FittedModel) -> None:
    """Draw t, or without `t_label` the residuals, at the positions that `layout` returns."""
    kept, (residuals, label) = points.get_inlier_mask(fit), points.get_scaled_residuals(fit)
    t, studentised = fit.t_values if fit.scale else residuals, fit.scale and t_label
    y = t if studentised else residuals
    axes.set_ylabel(studentised or label)
    axes.axhline(0, color=MUTED, lw=0.8, zorder=0)
    x = layout(axes, fit, y)
    points.draw_rows(axes, fit, x, y, t)
    if studentised:
        for level in -LARGE_T, LARGE_T:
            axes.axhline(level, color=MUTED, ls="--", lw=0.8, zorder=0)
        points.compress_axis(axes, "y", y, np.append(y[kept], [-2 * LARGE_T, 2 * LARGE_T]))
    elif fit.scale:
        points.compress_axis(axes, "y", y, y[kept])
        points.compress_axis(axes, "x", x, x[kept])
    points.label_worst_rows(axes, fit, x, y, y)


def _draw_by_index(axes: Axes, fit: FittedModel, residuals: Floats) -> Floats:
    labels = fit.data.labels
    numbered = labels.dtype.kind in "iu"
    axes.set(title="Residuals by row", xlabel="row" if numbered else "position")
    axes.locator_params(axis="x", integer=True)
    return labels.to_numpy(dtype=float) if numbered else np.arange(1.0, len(labels) + 1)


def _draw_by_fitted(axes: Axes, fit: FittedModel, residuals: Floats) -> Floats:
    axes.set(title="Residuals by fitted value", xlabel=f"fitted {escape_label(fit.data.target)}")
    fitted, used = fit.expand_rows(fit.fitted_values), fit.data.used
    rows = points.sample_inliers(fit)
    x = fitted[used][rows]
    if fit.scale and np.ptp(x) > 1e-9 * fit.scale:
        # With several predictors the band is no function of the fitted value, so it is smoothed.
        weights = np.broadcast_to(fit.precisions * fit.inputs.unit, len(fit.data.y))[rows]
        grid, (lower, centre, upper) = smooth_curves(
            x, compute_residual_band(fit, rows, BAND_LEVEL) * np.sqrt(weights), span=0.15
        )
        label = f"modelled {BAND_LEVEL:.0%} range"
        axes.fill_between(grid, lower, upper, color=MUTED, alpha=0.25, lw=0, label=label, zorder=0)
        axes.plot(grid, centre, color="black", ls=":", lw=1.2, label="modelled centre")
        points.add_smoother(axes, fit, fitted[used], residuals[used])
    return fitted


def _draw_quantiles(axes: Axes, fit: FittedModel, residuals: Floats) -> Floats:
    axes.set(title="Normal Q-Q plot", xlabel="normal quantile")
    ranks = residuals.argsort().argsort()  # Missing rows sort last.
    quantiles = ndtri((ranks + 0.5) / len(fit.data.y))
    if fit.scale:  # Where the kept rows would lie if they were normal
        kept = np.sort(quantiles[fit.data.used & ~fit.outlier_mask])
        step = max(1, len(kept) // MAX_POINTS)
        axes.plot(
            kept[::step], ndtri((np.arange(len(kept)) + 0.5) / len(kept))[::step], color=MUTED, lw=1
        )
    return quantiles


def _draw_outlier_map(axes: Axes, fit: FittedModel, residuals: Floats) -> Floats:
    distances, cutoff = fit.leverage.distance.to_numpy(), fit.leverage.cutoff.iloc[0]
    if np.isfinite(cutoff):
        axes.axvline(cutoff, color=MUTED, ls="--", lw=1)
        axes.set(title="Outlier map", xlabel="robust distance of the predictors")
        if np.nanmax(distances) > 30 * cutoff:
            axes.set_xscale("symlog", linthresh=cutoff)
            axes.set_xlim(0, 3 * np.nanmax(distances))
    else:
        axes.set(title="Outlier map", xlabel="no continuous predictor, so no distances")
    return distances


def _plot_path(fit: FittedModel) -> Figure:
    if (path := fit.estimate.path) is None:
        raise ValueError("Only a lasso or sparse LTS fit that chose its own λ has a path.")
    figure, (slopes, errors) = create_figure(2)
    slopes.plot(path.lams, path.slopes[:, path.slopes.any(axis=0)], lw=0.9)
    slopes.set(title="Coefficient path", ylabel="standardised coefficient")
    errors.plot(path.lams, path.errors, "o-", color=ACCENT, ms=4)
    errors.set(title="Validation curve", ylabel=path.criterion)
    for axes in (slopes, errors):
        axes.axvline(path.lams[path.chosen], color=ALERT, ls="--", lw=1, label="chosen")
        axes.set(xscale="log", xlabel="λ")
    errors.legend(frameon=False)
    return figure
