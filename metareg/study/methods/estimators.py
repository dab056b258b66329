"""The methods of a study: those of `fit`, and scikit-learn's regressors, behind one interface."""

import reprlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
lazy from sklearn.base import clone
lazy from sklearn.utils.discovery import all_estimators

from metareg.kernels.compiler import clock
from metareg.optimizers.global_state import seed_global_generators
from metareg.problems import SubsetProblem
from metareg.problems.registry import list_names
from metareg.regression import Fit, fit
from metareg.regression.methods import METHODS
from metareg.regression.result import extract_linear_predictor
from metareg.study import grids
from metareg.study.methods.data import Sample, TrainingSplit
from metareg.study.storage.manifest import encode_setting
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import build_unknown_name_error
from metareg.support.families import FAMILIES

#: Coefficients must reproduce the predictions to this fraction of the largest one.
LINEARITY_TOLERANCE = 1e-6
PROBE_BLOCK_ROWS = 256


class FitOutcome(NamedTuple):
    """What a method gave on a split. Whatever it does not provide is None.

    `coefficients` start with the intercept, and `bounds` has the 95% limits of each slope.
    """

    seconds: float
    predictions: Floats
    coefficients: Floats | None
    outliers: Mask | None
    bounds: Floats | None


class ComparedMethod(Protocol):
    """An estimator with its options."""

    @property
    def name(self) -> str:
        """The default label."""

    def using(self, **options: Any) -> Self:
        """Return a copy with these options."""

    def describe(self) -> dict[str, Any]:
        """Return the method's entry in the manifest."""

    def apply(self, split: TrainingSplit, seed: int) -> FitOutcome:
        """Fit the training rows, and predict the held-out ones."""


@dataclass(frozen=True)
class FitMethod:
    """A `method` of `metareg.fit`: a name or a problem class."""

    method: Any
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The method's or the class's name."""
        return grids.format_value(self.method)

    def using(self, **options: Any) -> Self:
        """Return a copy that passes `options` to `fit`."""
        return replace(self, options={**self.options, **options})

    def describe(self) -> dict[str, Any]:
        """Return the method's entry in the manifest."""
        return _describe_method(self.name, self.options, self.options)

    def apply(self, split: TrainingSplit, seed: int) -> FitOutcome:
        """Fit the training rows on one thread, and predict the held-out ones."""
        (X, y, *_), start = split.training, clock()
        result = fit(X, y, self.method, **{"seed": seed, "workers": 1, **self.options})
        seconds = clock() - start
        coefficients = extract_linear_predictor(result, X.shape[1])
        predictions = coefficients[0] + split.held_out.X @ coefficients[1:]
        if result.family in FAMILIES:
            predictions = FAMILIES[result.family].compute_mean(predictions)
        if not result.has_own_coefficients:
            return FitOutcome(seconds, predictions, None, result.outlier_mask, None)
        bounds = _compute_bounds(result, split.training)
        return FitOutcome(seconds, predictions, coefficients, result.outlier_mask, bounds)


@dataclass(frozen=True)
class SklearnMethod:
    """A scikit-learn regressor, which is cloned for each fit."""

    regressor: Any
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The regressor's class name."""
        return type(self.regressor).__name__

    def using(self, **options: Any) -> Self:
        """Return a copy with these parameters set."""
        return type(self)(clone(self.regressor).set_params(**options), {**self.options, **options})

    def describe(self) -> dict[str, Any]:
        """Return the regressor's entry in the manifest."""
        return _describe_method(self.name, self.regressor.get_params(), self.options)

    def apply(self, split: TrainingSplit, seed: int) -> FitOutcome:
        """Fit a clone to the training rows, and predict the held-out ones."""
        (training, held_out), model = split, clone(self.regressor)
        # Copies, because a regressor may overwrite the arrays that the next method gets.
        X, y = _label_columns(training.X.copy(), training), training.y.copy()
        # A regressor whose `random_state` is None draws from the global generator.
        with seed_global_generators(np.random.default_rng(seed)):
            start = clock()
            model.fit(X, y)
            seconds = clock() - start
            predictions = _predict_rows(model, held_out.X.copy(), training)
        coefficients = None
        if training.coefficients is not None:
            coefficients = _find_coefficients(model, split, predictions)
        result = getattr(model, "result_", None)
        bounds = _compute_bounds(result, training) if isinstance(result, Fit) else None
        return FitOutcome(seconds, predictions, coefficients, _get_outliers(model), bounds)


def find_method(spec: Any) -> ComparedMethod:
    """Find the method of a name, a problem class or a scikit-learn regressor."""
    if isinstance(spec, FitMethod | SklearnMethod):
        return spec
    if isinstance(spec, str):
        if spec in (names := [*METHODS, *list_names()]):
            return FitMethod(spec)
        regressors = dict(all_estimators("regressor"))
        if spec not in regressors:
            raise build_unknown_name_error("method", spec, dict.fromkeys([*names, *regressors]))
        spec = regressors[spec]
    if isinstance(spec, type) and issubclass(spec, SubsetProblem):
        return FitMethod(spec)
    if not all(hasattr(spec, name) for name in ("fit", "predict", "get_params")):
        raise TypeError(
            "A method must be a name, a problem class or a scikit-learn regressor, "
            f"not {reprlib.repr(spec)}."
        )
    return SklearnMethod(spec() if isinstance(spec, type) else spec)


def _describe_method(
    name: str, parameters: Mapping[str, Any], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Build a manifest entry. `options` are those of the `parameters` that the spec gave."""
    return {
        "class": grids.format_label(name, options, sorted(options)),
        "structured": False,
        "settings": {key: encode_setting(value) for key, value in parameters.items()},
        "options": list(options),
    }


def _compute_bounds(result: Fit, training: Sample) -> Floats | None:
    """Compute the slopes' intervals, if there are true coefficients for them to cover."""
    if training.coefficients is None:
        return None
    return result.conf_int().to_numpy()[int(result.data.fit_intercept) :][: training.X.shape[1]]


def _label_columns(X: Floats, sample: Sample) -> Any:
    return X if sample.names is None else pd.DataFrame(X, columns=sample.names, copy=False)


def _predict_rows(model: Any, X: Floats, sample: Sample) -> Floats:
    return np.asarray(model.predict(_label_columns(X, sample)), dtype=float).reshape(len(X))


def _get_outliers(model: Any) -> Mask | None:
    """Return the rows that a regressor, or the last step of a pipeline, marks as outliers."""
    model = model.steps[-1][1] if hasattr(model, "steps") else model
    if hasattr(model, "inlier_mask_"):
        return ~model.inlier_mask_
    return getattr(model, "outlier_mask_", getattr(model, "outliers_", None))


def _find_coefficients(model: Any, split: TrainingSplit, predictions: Floats) -> Floats | None:
    """Return coefficients in the data's units that reproduce `predictions`, if there are any."""
    tolerance = LINEARITY_TOLERANCE * np.abs(predictions).max()
    with suppress(Exception):  # A nonlinear model may reject the probes.
        for candidate in _propose_coefficients(model, split.training):
            linear_predictions = candidate[0] + split.held_out.X @ candidate[1:]
            if np.abs(linear_predictions - predictions).max() <= tolerance:
                return candidate
    return None


def _propose_coefficients(model: Any, training: Sample) -> Iterator[Floats]:
    """Yield `coef_`, and then finite differences, which see through pipelines and searches."""
    p = training.X.shape[1]
    if np.size(getattr(model, "coef_", ())) == p:
        yield np.append(getattr(model, "intercept_", 0.0), model.coef_)
    centre, steps = training.X.mean(axis=0), np.ptp(training.X, axis=0)
    steps[steps == 0] = 1
    # Row 0 of the probes is the centre, and row j + 1 moves predictor j by its step.
    blocks = (
        centre + steps * np.eye(min(PROBE_BLOCK_ROWS, p + 1 - start), p, start - 1)
        for start in range(0, p + 1, PROBE_BLOCK_ROWS)
    )
    values = np.concatenate([_predict_rows(model, block, training) for block in blocks])
    slopes = (values[1:] - values[0]) / steps
    yield np.append(values[0] - centre @ slopes, slopes)
