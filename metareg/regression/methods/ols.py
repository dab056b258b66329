"""Least squares on all rows, as a baseline that is not robust."""

from metareg.regression.classification.deletion import fit_fixed_subset
from metareg.regression.estimate import Estimate
from metareg.regression.methods.registry import register_method
from metareg.regression.models.factory import build_least_squares_model
from metareg.regression.task import FitTask
from metareg.support.errors import InvalidDataError


@register_method("ols", "Ordinary least squares", absorbs=True, has_raw_estimator=False)
def fit_ols(task: FitTask) -> Estimate:
    """Minimise the residual sum of squares."""
    n, p = task.X.shape
    if n <= p:
        raise InvalidDataError(
            f"Too few rows: least squares with {p} predictors needs more than {n}."
        )
    return Estimate("ols", *fit_fixed_subset(build_least_squares_model(task, n)))
