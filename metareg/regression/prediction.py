"""Predictions for new rows, with intervals."""

import warnings
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from metareg.kernels.least_squares import compute_deletion_residuals
from metareg.regression.fitted import FittedModel, compute_t_quantile
from metareg.regression.formula_inputs import RowExpression
from metareg.regression.frames import build_frame
from metareg.regression.generalized import GeneralizedFittedModel
from metareg.regression.inputs import convert_row_values
from metareg.support.arrays import Floats, Ints
from metareg.support.checks import check_choice
from metareg.support.designs import (
    Design,
    build_design_matrix,
    check_no_infinity,
    insert_missing_rows,
    to_dense,
)
from metareg.support.pages import format_count, format_list
from metareg.tables.columns import as_frame

_COLUMNS = pd.Index(["prediction", "lower", "upper"])  # Built once, since that is slow
SIDES = np.array([[-1.0], [1.0]])

type Resolver = Callable[[str], Any]  # From a row input's name to the new rows' values


def predict_estimable_rows(fit: FittedModel, new: Any, *arguments: Any, **by_row: Any) -> Any:
    """Do the work of `Fit.predict`: `predict_response`, with NaN outside the design's row space."""
    result = predict_response(fit, new, *arguments, **by_row)
    if new is None or (dependencies := fit.dependencies) is None:
        return result
    violations = dependencies.find_violations(fit.data.encode(new))
    if (rows := violations.any(axis=1)).any():
        result[rows] = np.nan
        labels = new.index if isinstance(new, pd.DataFrame) else pd.RangeIndex(len(rows))
        names = [fit.data.names[j] for j in dependencies.redundant[violations.any(axis=0)]]
        warnings.warn(
            f"The prediction is NaN for {format_count(int(rows.sum()), 'row')} that the design "
            f"cannot estimate: {format_list(labels[rows])}. A linear dependency of the fitted rows "
            "does not hold there, so the prediction needs the coefficient of a redundant "
            f"predictor: {format_list(names)}.",
            stacklevel=3,
        )
    return result


def predict_response(
    fit: FittedModel,
    new: Any,
    interval: str | None = None,
    level: float = 0.95,
    which: str = "mean",
    **by_row: Any,
) -> Any:
    """Predict every row. A redundant predictor has no effect, so that a plot can vary any one."""
    data = fit.data
    if new is None:
        X, index = data.design, data.labels
        if not data.is_complete:
            X = insert_missing_rows(X, np.flatnonzero(data.used), len(data.used))
    else:
        X, index = data.encode(new), new.index if isinstance(new, pd.DataFrame) else None
        check_no_infinity(X, data.names, index)
    design, n = build_design_matrix(X, data.fit_intercept), X.shape[0]
    check_choice("which", which, ["mean", "linear"])

    def resolve_input(kind: str) -> Any:
        return _resolve_row_input(fit, kind, by_row.get(kind), new, n)

    centre = design @ fit.coefficients
    linear = centre + resolve_input("offset")
    convert = fit.compute_mean if which == "mean" else np.asarray
    predicted = convert(linear)
    if interval is None:
        return predicted if index is None else pd.Series(predicted, index, name="prediction")
    check_choice("interval", interval, ["confidence", "prediction"])
    if fit.is_raw:
        raise ValueError("A raw fit has no standard errors, and so no intervals.")
    margins: Any = 0.0
    if (covariance := fit.covariance) is not None:
        quantile = compute_t_quantile(float(covariance.df.max()), level)
        if interval == "confidence":
            margins = quantile * covariance.compute_errors(design)
        else:
            margins = quantile * covariance.compute_prediction_errors(design)
    elif interval == "confidence":
        raise ValueError("A fit without standard errors has only prediction intervals.")
    table = convert(np.array([linear, linear - margins, linear + margins]))
    if interval == "prediction":
        if which == "linear" and fit.inputs.family is not None:
            raise ValueError("A new response has no interval on the scale of which='linear'.")
        table[1:] = _widen_bounds(fit, table, X, centre, level, resolve_input)
    return build_frame(table, pd.RangeIndex(n) if index is None else index, _COLUMNS)


@singledispatch
def _widen_bounds(
    fit: FittedModel,
    table: Floats,
    X: Design,
    centre: Floats,
    level: float,
    resolve_input: Resolver,
) -> Floats:
    """Add a new row's noise to the `table` of the mean and its two confidence bounds."""
    precisions = resolve_input("weights") / fit.inputs.unit
    noise_margins = _compute_noise_margins(fit, X, centre, level, precisions)
    return table[0] + SIDES * np.hypot(table[1:] - table[0], noise_margins)


@_widen_bounds.register
def _widen_count_bounds(
    fit: GeneralizedFittedModel,
    table: Floats,
    X: Design,
    centre: Floats,
    level: float,
    resolve_input: Resolver,
) -> Floats:
    trials = np.broadcast_to(resolve_input("trials"), table.shape[1:])
    known, bounds = np.isfinite(table[0] + trials), np.full_like(table[1:], np.nan)
    bounds[:, known] = fit.solution.compute_response_bounds(table[0, known], trials[known], level)
    margins = np.hypot(table[1:] - table[0], bounds / trials - table[0])
    counts = ((table[0] + SIDES * margins) * trials).round()
    return (counts / trials).clip(0, fit.compute_mean(np.inf))


def compute_residual_band(fit: FittedModel, rows: Ints, level: float) -> Floats:
    """Compute the modelled lower bound, centre and upper bound of the residuals of `rows`."""
    precisions = np.broadcast_to(fit.precisions, len(fit.data.y))[rows]
    if (noise := fit.classification.noise) is None:
        margin = compute_t_quantile(fit.df_resid, level) * fit.scale
        return np.outer([-margin, 0, margin], (precisions * fit.inputs.unit) ** -0.5)
    X = to_dense(fit.data.design[rows], noise.columns)
    indicators = fit.solution.absorbed.take(rows).indicators
    lower, upper = noise.compute_interval(X, indicators, level, precisions)
    band = np.array([lower, noise.compute_centre_and_scale(X, indicators)[0], upper])
    return band - (fit.data.y - fit.solution.residuals)[rows]


def _resolve_row_input(fit: FittedModel, kind: str, given: Any, new: Any, n: int) -> Any:
    """Find the weights, offsets or trials of the n rows to predict."""
    inputs, own = fit.inputs, getattr(fit.inputs, kind)
    if given is None and own is None:
        return 0.0 if kind == "offset" else 1.0
    if given is None and new is None:
        return fit.expand_rows(own * inputs.unit if kind == "weights" else own)
    frame, given = as_frame(new), inputs.names.get(kind) if given is None else given
    is_text = isinstance(given, str | RowExpression)
    if given is None or (is_text and (frame is None or not _has_columns(frame, given))):
        raise ValueError(f"This fit has {kind}, so give the new rows' too: predict(..., {kind}=).")
    return convert_row_values(
        kind, given, frame, pd.RangeIndex(n) if frame is None else frame.index
    )


def _has_columns(frame: pd.DataFrame, given: str | RowExpression) -> bool:
    return given in frame if isinstance(given, str) else bool(given.list_columns(frame))


def _compute_noise_margins(
    fit: FittedModel, X: Design, centre: Floats, level: float, precisions: Any
) -> Any:
    """Compute how far below and above the prediction a new inlier may lie."""
    noise, solution = fit.classification.noise, fit.solution
    quantile = compute_t_quantile(fit.df_resid, level) / precisions**0.5
    scale = fit.scale / fit.inputs.unit**0.5
    if solution.root is not None and (noise is None or noise.gaussian or fit.exact):
        return quantile * scale
    errors = compute_deletion_residuals(
        solution.residuals * fit.precisions**0.5, solution.hat_values
    )
    errors = errors[solution.weights > 0]
    if noise is None:
        return quantile * np.sqrt(np.mean(errors**2))
    indicators = solution.absorbed.extract_indicators(X)
    lower, upper = noise.compute_interval(to_dense(X, noise.columns), indicators, level, precisions)
    # On log scales, the model's bounds can diverge at a row far from the fitted ones.
    max_margin = quantile * max(np.abs(errors).max() / 2, scale) if noise.logged else np.inf
    return np.array([centre - lower, upper - centre]).clip(0, max_margin)
