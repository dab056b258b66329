"""Robust regression: which rows are outliers, and the fit without them."""

from metareg.regression.fitting import fit
from metareg.regression.result import Fit

__all__ = ["Fit", "fit"]
