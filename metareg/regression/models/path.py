"""A path of lasso fits, from the largest λ to the smallest."""

from typing import NamedTuple

from metareg.support.arrays import Floats, Mask


class PathStep(NamedTuple):
    """The trimmed rows at one λ, and the reweighted fit with its held-out residuals."""

    lam: float
    mask: Mask
    coefficients: Floats
    residuals: Floats


class PenaltyPath(NamedTuple):
    """Standardised slopes and estimated prediction errors, from the largest λ to the smallest."""

    lams: Floats
    slopes: Floats
    errors: Floats
    criterion: str

    @property
    def chosen(self) -> int:
        """The index of the λ with the lowest error."""
        return int(self.errors.argmin())


def describe_criterion(fold_count: int | None) -> str:
    """Name the estimate of the prediction error."""
    if fold_count is None:
        return "approximate leave-one-out error"
    return f"{fold_count}-fold cross-validated error"
