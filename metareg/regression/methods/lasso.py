"""The lasso on all rows, as a baseline that is not robust."""

from typing import Any

from metareg.regression.classification.deletion import fit_fixed_subset
from metareg.regression.estimate import Estimate
from metareg.regression.methods.registry import register_method
from metareg.regression.models.factory import build_lasso_model
from metareg.regression.models.lam_selection import is_automatic
from metareg.regression.task import FitTask
from metareg.support.errors import InvalidDataError
from metareg.support.units import compute_classical_units


@register_method("lasso", "Lasso", has_raw_estimator=False)
def fit_lasso(task: FitTask, lam: Any = "cv", cv: int | None = None) -> Estimate:
    """Minimise RSS + n λ Σ|slopes| (Tibshirani 1996)."""
    task, path, automatic = task.standardise(compute_classical_units), None, is_automatic(lam)
    n, p = task.X.shape
    if automatic and (n < 3 or not p):
        raise InvalidDataError(
            f"Too few rows or varying predictors to cross-validate the lasso: {n} and {p}."
        )
    model = build_lasso_model(task, n, 1 if automatic else lam).enable_warm_start()
    if automatic:
        path = model.validate_untrimmed_path(cv)
        model = model.replace_lam(path.lams[path.chosen])
    return Estimate("lasso", *fit_fixed_subset(model), path=path)
