"""Weights for a series whose scale changes, so that its noisy parts do not produce steps."""

import numpy as np

from metareg.kernels.steps import subtract_running_medians
from metareg.support.arrays import Floats

WIDTH = 15  # Of the running median, and of the mean that smooths it
CHANCE_RATIO = 1.3  # A local scale this many times above or below the median counts as equal to it.
MIN_RATIO = 0.1


def adjust_weights(residuals: Floats, weights: Floats) -> Floats:
    """Divide `weights` by the local variance of the differences, where that is clearly unusual."""
    differences = np.diff(residuals)
    sizes = np.abs(differences - np.median(differences))
    if len(sizes) < 2 * WIDTH or np.count_nonzero(sizes) < 0.75 * len(sizes):
        return weights  # Running medians of mostly tied values do not measure a scale.
    sizes *= np.sqrt(np.minimum(weights[1:], weights[:-1]))
    medians = sizes - subtract_running_medians(sizes[None], WIDTH)[0]
    padded = medians.take(np.arange(-1 - WIDTH // 2, len(sizes) + WIDTH // 2), mode="clip")
    scales = np.convolve(padded, np.ones(WIDTH), "valid")
    ratios = np.maximum(scales / np.median(scales), MIN_RATIO)
    return weights * (ratios.clip(1 / CHANCE_RATIO, CHANCE_RATIO) / ratios) ** 2
