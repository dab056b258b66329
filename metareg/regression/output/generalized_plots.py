"""The panels that suit binary and count responses, whose single residuals show little."""

import numpy as np
from matplotlib.axes import Axes

from metareg.regression.generalized import GeneralizedFittedModel
from metareg.regression.output import points
from metareg.regression.output.points import BAND_LEVEL
from metareg.support.arrays import Floats, Ints
from metareg.support.figures import ACCENT, MUTED, escape_label

GRID_SIZE, JITTER = 200, 0.03
MIN_BINS, MAX_BINS = 3, 40


def draw_response(axes: Axes, fit: GeneralizedFittedModel) -> None:
    """Draw the response against the linear predictor, with the fitted mean and the bins' means."""
    x, y, inliers = fit.solution.linear_predictor, fit.observed, ~fit.classification.outliers
    grid = np.linspace(x[inliers].min(), x[inliers].max(), GRID_SIZE)
    means, label = fit.compute_mean(grid), escape_label(fit.data.target, 20)
    axes.plot(grid, means, color="black", lw=1.2, label="fit")
    bins = _assign_bins(fit)
    centres, totals = _sum_bins(fit, bins, x), _sum_bins(fit, bins, 1.0)
    observed = _sum_bins(fit, bins, y) / totals
    axes.plot(centres / totals, observed, "x", color="black", ms=5, label="mean of a bin")
    if fit.is_binary:
        y = y + np.random.default_rng(0).uniform(-JITTER, JITTER, len(y))
    elif not np.ptp(fit.trials):
        trials = np.max(fit.trials)
        bounds = np.array(fit.solution.compute_response_bounds(means, trials, BAND_LEVEL)) / trials
        band = f"modelled {BAND_LEVEL:.0%} range"
        axes.fill_between(grid, *bounds, color=MUTED, alpha=0.25, lw=0, label=band, zorder=0)
    label += " (jittered)" if fit.is_binary else " / trials" * fit.family.has_trials
    axes.set(title="Response by linear predictor", xlabel="linear predictor", ylabel=label)
    x, y, t, kept = (
        fit.expand_rows(x),
        fit.expand_rows(y),
        fit.t_values,
        points.get_inlier_mask(fit),
    )
    points.draw_rows(axes, fit, x, y, t)
    points.compress_axis(axes, "x", x, x[kept])
    points.compress_axis(axes, "y", y, y[kept])
    points.label_worst_rows(axes, fit, x, y, t)


def draw_binned_residuals(axes: Axes, fit: GeneralizedFittedModel) -> None:
    """Draw the standardised sum of the residuals in each bin (Gelman and Hill 2007)."""
    bins, means = _assign_bins(fit), fit.fitted_values
    variances = _sum_bins(fit, bins, fit.family.compute_variance(means)) * fit.scale**2
    scores = _sum_bins(fit, bins, fit.residuals) / np.sqrt(np.maximum(variances, 1e-300))
    centres = _sum_bins(fit, bins, fit.solution.linear_predictor) / _sum_bins(fit, bins, 1.0)
    axes.axhspan(-1.96, 1.96, color=MUTED, alpha=0.25, lw=0, zorder=0)
    axes.axhline(0, color=MUTED, lw=0.8, zorder=0)
    axes.update_datalim([(centres[0], -3), (centres[0], 3)])
    axes.plot(centres, scores, "x-", color=ACCENT, lw=0.6, ms=5)
    axes.set(
        title="Binned residuals of the inliers",
        xlabel="linear predictor",
        ylabel="mean residual / standard error",
    )


def _assign_bins(fit: GeneralizedFittedModel) -> Ints:
    """Number about √n bins of the linear predictor, with equal counts of inliers."""
    x = fit.solution.linear_predictor
    kept = x[fit.row_weights > 0]
    count = int(np.clip(len(kept) ** 0.5, MIN_BINS, MAX_BINS))
    edges = np.unique(np.quantile(kept, np.arange(1, count) / count, method="nearest"))
    return edges[edges < kept.max()].searchsorted(x)


def _sum_bins(fit: GeneralizedFittedModel, bins: Ints, values: Floats | float) -> Floats:
    weights = fit.row_weights * fit.trials
    return np.bincount(bins, np.where(weights > 0, weights * values, 0))


PANELS = {"response": draw_response, "binned": draw_binned_residuals}
DEFAULT_KINDS = "index", "response", "binned", "map"
