"""What all plots of a fit's rows share: markers, labels, the smoother and compressed axes."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from metareg.regression.fitted import FittedModel
from metareg.regression.output.smoothing import smooth_curves
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.figures import ACCENT, ALERT, CAUTION, MUTED, PALETTE, escape_label
from metareg.support.pages import format_cell

MAX_POINTS, MAX_LABELS = 5000, 12
WORST_COUNT, GRID_SIZE = (
    100,
    60,
)  # Thinning keeps this many worst rows, and one in each cell of this grid.
BAND_LEVEL = 0.95
MAX_RANGE_RATIO = 5  # An axis is compressed if its range is this many times the inliers' range.
STYLES = {
    "kept": (ACCENT, "o"),
    "trimmed": (MUTED, "v"),
    "suspect": (CAUTION, "s"),
    "outlier": (ALERT, "^"),
    "verified": (PALETTE[2], "D"),
}


def get_inlier_mask(fit: FittedModel) -> Mask:
    """Mark the complete input rows that are no outliers."""
    return fit.data.used & ~fit.outlier_mask


def sample_inliers(fit: FittedModel) -> Ints:
    """Choose enough of the complete rows that are in the fit to draw a smooth curve."""
    rows = np.flatnonzero(~fit.outlier_mask[fit.data.used])
    return np.random.default_rng(0).permutation(rows)[: 4 * MAX_POINTS]


def get_scaled_residuals(fit: FittedModel) -> tuple[Floats, str]:
    """Scale each input row's residual to a weight of 1, and name the result."""
    values = fit.expand_rows(fit.solution.residuals * np.sqrt(fit.precisions * fit.inputs.unit))
    if fit.exact:  # What is left of its residuals is rounding error.
        values[get_inlier_mask(fit) & ~fit.verified_mask] = 0
    if fit.inputs.family is not None:
        return values, "Pearson residual"
    return values, "residual" if fit.inputs.weights is None else "residual × √weight"


def add_smoother(axes: Axes, fit: FittedModel, x: Floats, y: Floats) -> None:
    """Draw the trend of the complete rows, without the outliers."""
    rows = sample_inliers(fit)
    if fit.scale and np.ptp(x[rows]) > 1e-9 * np.abs(x[rows]).max():
        grid, (trend,) = smooth_curves(x[rows], y[rows][None], span=0.5)
        axes.plot(grid, trend, color="black", lw=1.2, label="smoother")


def add_legend(figure: Figure, fit: FittedModel) -> None:
    """Give all panels one legend."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    columns = 3 if len(figure.axes) == 1 or len(fit.data.y) > MAX_POINTS else 7
    figure.legend(
        entries.values(), entries, loc="outside upper right", ncols=columns, frameon=False
    )


def draw_rows(axes: Axes, fit: FittedModel, x: Floats, y: Floats, t: Floats) -> None:
    """Draw the input rows, each in the style of its status."""
    flagged = fit.outlier_mask | fit.suspect_mask | fit.verified_mask
    groups = {
        "kept": fit.data.used & ~flagged & ~fit.trimmed_mask,
        "trimmed": fit.trimmed_mask,
        "suspect": fit.suspect_mask,
        "outlier": fit.outlier_mask,
        "verified": fit.verified_mask,
    }
    size = np.clip(2500 / len(x), 3, 22)
    for name, members in groups.items():
        rows, (colour, marker) = np.flatnonzero(members), STYLES[name]
        if len(rows):
            label = name if len(rows) <= MAX_POINTS else f"{name} (a sample, and the worst)"
            rows = _thin_rows(rows, x, y, t)
            axes.scatter(
                x[rows],
                y[rows],
                size if len(rows) > 100 else 22,
                colour,
                marker=marker,
                label=label,
                lw=0,
                alpha=0.85,
            )
    axes.margins(x=0.08)


def _thin_rows(rows: Ints, x: Floats, y: Floats, t: Floats) -> Ints:
    """Sample the rows if they are too many, but keep the worst, and one in every occupied cell."""
    if len(rows) <= MAX_POINTS:
        return rows
    rows = np.random.default_rng(0).permutation(rows)
    worst = [
        rows[np.abs(values[rows]).argpartition(-WORST_COUNT)[-WORST_COUNT:]] for values in (y, t)
    ]
    across, up = (
        np.digitize(v, np.linspace(v.min(), v.max(), GRID_SIZE)) for v in (x[rows], y[rows])
    )
    covering = rows[np.unique(across * (GRID_SIZE + 1) + up, return_index=True)[1]]
    return np.unique(np.concatenate([rows[:MAX_POINTS], *worst, covering]))


def compress_axis(axes: Axes, axis: Literal["x", "y"], values: Floats, typical: Floats) -> None:
    """Make the axis logarithmic beyond the `typical` values, if others would flatten them."""
    ends, (low, high) = (
        np.array([np.nanmin(values), np.nanmax(values)]),
        np.quantile(typical, [0, 1]),
    )
    width = high - low
    if not np.ptp(ends) > MAX_RANGE_RATIO * width > 0:
        return
    knee = width / 20
    rate = width / 3 / np.log1p(np.ptp(ends) / knee)  # Each extreme end gets a third of that width.

    def forward(v: Any) -> Any:
        beyond = v - np.clip(v, low, high)
        return np.clip(v, low, high) + np.sign(beyond) * rate * np.log1p(np.abs(beyond) / knee)

    def inverse(v: Any) -> Any:
        beyond = v - np.clip(v, low, high)
        steps = np.minimum(np.abs(beyond) / rate, 300)
        return np.clip(v, low, high) + np.sign(beyond) * knee * np.expm1(steps)

    ticks = [tick for tick in MaxNLocator(5).tick_values(low, high) if low <= tick <= high]
    ticks += [float(f"{end:.2g}") for end in ends if abs(end - np.clip(end, low, high)) > width]
    getattr(axes, f"set_{axis}scale")("function", functions=(forward, inverse))
    getattr(axes, f"set_{axis}ticks")(
        ticks, [format_cell(float(tick)).replace("-", "−") for tick in ticks]
    )
    limits = forward(np.array([min(ends[0], low), max(ends[1], high)])) + 0.07 * width * np.array(
        [-1, 1]
    )
    label = getattr(axes, f"get_{axis}label")() + " (compressed)"
    axes.set(**{f"{axis}lim": inverse(limits), f"{axis}label": label})


def label_worst_rows(axes: Axes, fit: FittedModel, x: Floats, y: Floats, t: Floats) -> None:
    """Name the worst rows, but none so near another name that the two would overlap."""
    rows = np.flatnonzero(fit.outlier_mask | fit.suspect_mask | fit.verified_mask)
    rows = rows[np.argsort(-np.abs(t[rows]), kind="stable")][: 5 * MAX_LABELS]
    axes.autoscale_view()
    positions = (axes.transData - axes.transAxes).transform(np.column_stack([x[rows], y[rows]]))
    labelled: list[Floats] = []
    for row, name, position in zip(rows, fit.data.format_row_labels(rows), positions, strict=True):
        text = escape_label(name, 20)
        clearance = (0.02 + 0.018 * len(text), 0.05)
        if len(labelled) < MAX_LABELS and not any(
            (np.abs(position - other) < clearance).all() for other in labelled
        ):
            labelled.append(position)
            side = -1 if position[0] > 0.8 else 1
            anchor = "left" if side > 0 else "right"
            axes.annotate(
                text,
                (x[row], y[row]),
                (4 * side, 2),
                textcoords="offset points",
                ha=anchor,
                fontsize=8,
            )
