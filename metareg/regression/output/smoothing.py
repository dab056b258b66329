"""The smoother that plots draw."""

import numpy as np

from metareg.support.arrays import Floats

GRID_SIZE, MIN_NEIGHBOURS = 60, 25


def smooth_curves(x: Floats, curves: Floats, span: float) -> tuple[Floats, Floats]:
    """Smooth each row of `curves` against x, by local lines through the nearest fraction `span`.

    This is loess (Cleveland 1979) without its robust steps, since the outliers are excluded.
    Return the grid along x, and each curve's values there.
    """
    grid = np.unique(np.quantile(x, np.linspace(0, 1, GRID_SIZE), method="nearest"))
    count = min(len(x), max(MIN_NEIGHBOURS, int(span * len(x))))
    smoothed = np.empty((len(curves), len(grid)))
    for k, centre in enumerate(grid):
        offsets = x - centre
        bandwidth = 1.001 * np.partition(np.abs(offsets), count - 1)[count - 1] + 1e-9 * np.ptp(x)
        near = np.abs(offsets) < bandwidth
        offsets = offsets[near] / bandwidth
        root = (1 - np.abs(offsets) ** 3) ** 1.5
        design = np.column_stack([root, root * offsets])
        smoothed[:, k] = np.linalg.lstsq(design, (curves[:, near] * root).T, rcond=1e-9)[0][0]
    return grid, smoothed
