"""A mask's errors relative to the true outliers and coefficients."""

import numpy as np

from metareg.problems import SubsetProblem
from metareg.support.arrays import Mask

#: Rousseeuw and Leroy's rule: an outlier's residual is beyond 2.5 scales of 1.4826 median |r|.
CUTOFF = 2.5 * 1.4826
#: A residual below this fraction of the typical |y| is the rounding error of an exact fit.
EXACT_FIT_TOLERANCE = 1e-12


def compute_errors(problem: SubsetProblem, mask: Mask) -> dict[str, float]:
    """Measure masking, swamping and squared coefficient error, where the truth is known.

    Masking is the fraction of true outliers kept, and swamping the fraction of inliers flagged.
    A measure that needs coefficients is omitted unless the problem has its own.
    """
    errors: dict[str, float] = {}
    if problem.true_outliers is not None:
        outliers, excluded = problem.as_rows(problem.true_outliers), mask[: problem.n]
        errors = compute_detection_errors(outliers, excluded)
        if "swamping" in errors:
            errors["good_set_aside"] = errors.pop("swamping")
            if (flagged := _flag_outliers(problem, mask)) is not None:
                errors["swamping"] = compute_detection_errors(outliers, flagged)["swamping"]
    if problem.true_coefficients is not None and problem.has_own_coefficients:
        coefficients = problem.coefficients(mask)
        if np.shape(coefficients) == np.shape(problem.true_coefficients):
            errors["coefficient_error"] = np.sum((coefficients - problem.true_coefficients) ** 2)
    return {name: float(value) for name, value in errors.items()}


def compute_detection_errors(outliers: Mask, flagged: Mask) -> dict[str, float]:
    """Measure masking if there are true `outliers`, and swamping if there are inliers."""
    errors = {"masking": ~flagged[outliers], "swamping": flagged[~outliers]}
    return {name: np.count_nonzero(rows) / len(rows) for name, rows in errors.items() if len(rows)}


def _flag_outliers(problem: SubsetProblem, mask: Mask) -> Mask | None:
    """Return the rows that `mask` classifies as outliers, or None if there are no residuals.

    A fixed h excludes n − h rows whether or not they are outliers, so only those whose residual
    exceeds `CUTOFF` are flagged.
    """
    excluded, row_limit = mask[: problem.n], problem.limits[0]
    if row_limit.low < row_limit.high:
        return excluded
    if problem.y is None or not (problem.has_own_coefficients and problem.is_linear_model):
        return None
    coefficients = problem.coefficients(mask)
    if np.shape(coefficients) != (problem.q,):  # Not a linear model, so no residuals are known.
        return None
    absolute_residuals = np.abs(problem.y - problem.design @ coefficients)
    median_residual = max(
        np.median(absolute_residuals), EXACT_FIT_TOLERANCE * np.median(np.abs(problem.y))
    )
    return excluded & (absolute_residuals > CUTOFF * median_residual)
