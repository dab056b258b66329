"""Notes on the model: the kind of response, and the remedy for each violated assumption."""

from collections.abc import Iterator

import numpy as np

from metareg.regression.classification.noise import NoiseModel
from metareg.regression.classification.transforms import ShiftedLog
from metareg.regression.diagnostics.violations import (
    InlierSample,
    compute_residual_scale,
    detect_heteroscedasticity,
    detect_non_normality,
    detect_nonlinearity,
)
from metareg.regression.estimate import Estimate
from metareg.regression.inputs import RowInputs
from metareg.regression.response import find_point_masses
from metareg.support.arrays import Floats
from metareg.support.designs import to_dense
from metareg.support.errors import format_option
from metareg.support.pages import format_cell, format_conjunction
from metareg.tables import Data

SAMPLE_SIZE = 5000  # Rows enough to measure whatever is material
SMALL_COUNT, MIN_REPEATS = 5, 3  # Larger counts, and rarely repeated ones, act as measurements.
MAX_MASS_FRACTION = (
    0.2  # Censoring this fraction of a response is enough to curve and skew the rest.
)
LOG_GAIN = 0.9  # A log must shrink the residuals to this fraction.
LOG_RANGE = 2.0  # Over a narrower ratio of values, a log is nearly a straight line.


def generate_model_notes(data: Data, estimate: Estimate, inputs: RowInputs) -> Iterator[str]:
    """Name a response that suits another model, and each material violation of this one."""
    classification, solution, name = (
        estimate.classification,
        estimate.solution,
        format_cell(data.target),
    )
    noise, y = classification.noise, data.y[~classification.outliers]
    if inputs.offset is not None:
        name = f"({name} − offset)"
    if classification.exact:
        return
    values = np.unique(y)
    if len(values) == 2 and len(y) >= 2 * MIN_REPEATS:
        yield (
            f"{name} is binary, so the fit is a linear model of a probability, and a wrong value "
            f"can hardly show. Try logistic regression: {format_option('family', 'binomial')}."
        )
        return
    masses = find_point_masses(y) if noise is None else noise.point_masses
    yield from _describe_response(name, y, values, masses)
    if noise is None or noise.gaussian or np.isin(y, masses).mean() >= MAX_MASS_FRACTION:
        return
    inliers = np.flatnonzero(~classification.outliers & ~np.isin(data.y, masses))
    inliers = np.sort(np.random.default_rng(0).permutation(inliers)[:SAMPLE_SIZE])
    X = to_dense(data.design[inliers], noise.columns)
    names = [format_cell(data.names[j]) for j in noise.columns]
    indicators = solution.absorbed.take(inliers).indicators
    fitted = data.y[inliers] - solution.residuals[inliers]
    precisions = np.ones(len(inliers)) if inputs.weights is None else inputs.weights[inliers]
    modelled = noise.compute_centre_and_scale(X, indicators)
    weights = solution.weights[inliers]
    rows = InlierSample(X, data.y[inliers], fitted, weights, precisions, *modelled, names, name)
    violations = [
        *detect_nonlinearity(rows, noise),
        *detect_heteroscedasticity(rows, noise),
        *detect_non_normality(rows, noise),
    ]
    # An offset and weights are given on the scale of the response, so a log would undo them.
    allows_log = inputs.offset is None and inputs.weights is None
    if violations and allows_log and y.min() > 0 and _needs_log(rows, noise):
        yield " ".join([*(f"{each.finding}." for each in violations), _advise_log(rows, noise)])
    else:
        yield from (f"{finding}. {advice}." for finding, advice in violations)


def _describe_response(name: str, y: Floats, values: Floats, masses: Floats) -> Iterator[str]:
    whole = values[0] >= 0 and (values == values.round()).all()
    if whole and np.median(y) <= SMALL_COUNT and 2 < len(values) <= len(y) / MIN_REPEATS:
        yield (
            f"{name} takes only whole numbers, from {values[0]:.0f} to {values[-1]:.0f}. If it is "
            f"a count, try Poisson regression, {format_option('family', 'poisson')}; if a rating, "
            "ordinal regression."
        )
        return
    for mass in masses.tolist():
        kind = {values[0]: "a floor", values[-1]: "a ceiling"}.get(mass)
        yield (
            f"{name} has {kind or 'one usual value'} at {format_cell(mass)}, in "
            f"{np.mean(y == mass):.0%} of the rows, which a line cannot follow. Try "
            f"{'a censored (Tobit) or ' if kind else 'a '}two-part model."
        )


def _needs_log(rows: InlierSample, noise: NoiseModel) -> bool:
    """Tell whether the noise model takes a log of the response, or an unshifted log fits better."""
    if _is_near_unshifted(noise.transforms.response, rows.y):
        return True
    logs = np.log(rows.y)  # Times the geometric mean, they compare with y (Box and Cox 1964).
    return compute_residual_scale(
        rows.X, logs * np.exp(logs.mean())
    ) < LOG_GAIN * compute_residual_scale(rows.X, rows.y)


def _is_near_unshifted(log: ShiftedLog, values: Floats) -> bool:
    """Tell whether the model's shifted log is close to an unshifted one."""
    low, high = np.quantile(values, [0.05, 0.95])
    return bool(log.curvature and log.unit > 0 and values.min() > 0 and high >= LOG_RANGE * low)


def _advise_log(rows: InlierSample, noise: NoiseModel) -> str:
    also = [
        rows.names[j]
        for j, log in noise.transforms.predictors
        if _is_near_unshifted(log, rows.X[:, j])
    ]
    others = f", and perhaps of {format_conjunction(also)}" if 0 < len(also) <= 5 else ""
    return f"Try the log of {rows.target}{others}."
