"""The classification of a fit's rows."""

from typing import NamedTuple

from metareg.regression.classification.noise import NoiseModel
from metareg.support.arrays import Floats, Mask


class Classification(NamedTuple):
    """Which rows are outliers, and how far each row lies from the fit.

    Attributes
    ----------
    outliers, suspects
        The excluded rows, and the borderline rows that stay in the fit.
    t, df
        Each row's studentised residual from the fit without it, and its degrees of freedom.
    exact
        Whether the inliers lie exactly on the fitted plane.
    noise
        The model of the inliers, if the method has one. Otherwise it is Gaussian and homoscedastic.
    plausible
        The outliers that `noise` could have produced, but that lie too far off to get any weight.
    trimmed
        In a raw fit of h rows, the excluded rows that are no outliers.
    """

    outliers: Mask
    suspects: Mask
    t: Floats
    df: Floats | float
    exact: bool = False
    noise: NoiseModel | None = None
    plausible: Mask | None = None
    trimmed: Mask | None = None
