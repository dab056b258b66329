"""The numeric results of a fit. Those that cost more than the fit are computed on first use."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from metareg.regression.diagnostics.attribution import attribute_errors
from metareg.regression.diagnostics.collinearity import Collinearity
from metareg.regression.diagnostics.distances import compute_robust_distances
from metareg.regression.diagnostics.level_shifts import describe_level_shifts
from metareg.regression.diagnostics.model_notes import generate_model_notes
from metareg.regression.diagnostics.row_notes import generate_row_notes
from metareg.regression.diagnostics.serial_correlation import generate_serial_notes
from metareg.regression.estimate import Estimate
from metareg.regression.frames import build_labels
from metareg.regression.inference import estimators
from metareg.regression.inference.covariance import Covariance
from metareg.regression.inference.dependence import Dependence
from metareg.regression.inference.estimability import Dependencies
from metareg.regression.inference.post_selection import estimate_selection_covariance
from metareg.regression.inference.single_cluster import mask_single_clusters
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.inputs import RowInputs
from metareg.regression.methods.ols import fit_ols
from metareg.regression.task import build_task
from metareg.support.arrays import MAX_COLUMNS, Floats, Ints, Mask
from metareg.support.checks import check_number
from metareg.support.designs import to_dense
from metareg.support.pages import format_cell, format_count, format_list
from metareg.tables import Data

LARGE_T = 2.5  # A row with a larger |t| does not lie on the fit, even if it is no outlier.
LEVERAGE_KINDS = "regular", "vertical outlier", "good leverage", "bad leverage", "doubtful leverage"


class ModelDescription(NamedTuple):
    """The phrases of a summary that depend on the response's distribution.

    Attributes
    ----------
    model, response, baseline
        The names of the regression, of its response and of `FittedModel.ols`.
    goodness, error
        How well it fits, as a sentence and as one named figure.
    robust_to, classical_assumption
        What robust standard errors hold under, and what classical ones assume.
    offset, weights
        The meaning of these inputs.
    ratio
        The name of a slope's exponential, if it has one.
    is_least_squares
        Whether the breakdown point of LTS applies, and a ridge is available.
    """

    model: str
    response: str
    baseline: str
    goodness: str
    error: str
    robust_to: str
    classical_assumption: str
    offset: str
    weights: str
    ratio: str | None = None
    is_least_squares: bool = True


class FittedModel:
    """An estimate on its data, for `Fit` and for the summary and plots.

    `requested` is the user's value of `method`, and `is_raw` tells that `reweight` was False.
    A name that ends in `mask` covers all input rows.
    """

    def __init__(
        self,
        data: Data,
        estimate: Estimate,
        inputs: RowInputs,
        dependence: Dependence,
        requested: str,
        is_raw: bool = False,
    ) -> None:
        self.data, self.estimate, self.inputs = data, estimate, inputs
        self.dependence, self.requested, self.is_raw = dependence, requested, is_raw
        self.solution = solution = estimate.solution
        self.classification, self.exact = estimate.classification, estimate.classification.exact
        self.settings = estimate.settings | solution.penalties
        self.trials: Any = 1.0 if inputs.trials is None else inputs.trials
        self.offset: Any = 0.0 if inputs.offset is None else inputs.offset
        self.df_resid = _count_residual_df(solution)
        variance = solution.scale.value**2 if solution.scale else self._estimate_variance()
        self.scale = 0.0 if self.exact else float(inputs.unit * variance) ** 0.5
        self.slope_start = int(data.fit_intercept)
        #: The index of each of the solution's coefficients among the user's
        self.indices = self.slope_start + solution.coefficient_columns
        self.coefficients = np.zeros(self.slope_start + len(data.names))
        self.coefficients[self.indices] = solution.coefficients
        self.slopes = self.coefficients[self.slope_start :]
        self.outlier_mask: Mask = self.expand_rows(self.classification.outliers, False)
        self.suspect_mask: Mask = self.expand_rows(self.classification.suspects, False)

    def _estimate_variance(self) -> float:
        """Divide the weighted RSS by its expectation under normal noise of variance 1.

        For a weight w(z) of a standard normal z, w z² and the derivative of w z have the same mean.
        """
        solution = self.solution
        factors = solution.weights if solution.derivatives is None else solution.derivatives
        df = (factors / self.precisions) @ (1 - solution.hat_values)
        return float(solution.weights @ solution.residuals**2 / max(df, 1.0))

    def expand_rows(self, values: Any, fill: Any = np.nan) -> Any:
        """Expand values of the complete rows to all input rows, with `fill` for the others."""
        if self.data.is_complete and values.ndim:
            return values.copy()
        expanded = np.full(len(self.data.used), fill, dtype=values.dtype)
        expanded[self.data.used] = values
        return expanded

    def get_predictors(self, columns: Ints) -> Floats:
        """Get these columns of the complete rows as an array."""
        return to_dense(self.data.design, columns)

    @property
    def design(self) -> Floats:
        """The columns that the solution's `root` refers to."""
        return self.solution.build_design(self.get_predictors(self.solution.columns))

    @property
    def terms(self) -> pd.Index:
        """The coefficients' names."""
        return build_labels(["Intercept"] * self.slope_start + self.data.names)

    @cached_property
    def unabsorbed_columns(self) -> Ints:
        """The indices of all predictors but the dummies of an absorbed factor."""
        return np.setdiff1d(np.arange(len(self.slopes)), self.solution.absorbed.dummies)

    @property
    def modelled_columns(self) -> Ints:
        """The `unabsorbed_columns` that were not deselected."""
        return np.setdiff1d(self.unabsorbed_columns, self.estimate.unselected)

    @property
    def redundant(self) -> list[Any]:
        """The names of the predictors that are neither fitted nor deselected."""
        return [self.data.names[j] for j in self._redundant_columns]

    @property
    def _redundant_columns(self) -> Ints:
        redundant = np.ones(len(self.coefficients), dtype=bool)
        redundant[self.indices] = redundant[self.slope_start + self.estimate.unselected] = False
        return np.flatnonzero(redundant[self.slope_start :])

    @cached_property
    def dependencies(self) -> Dependencies | None:
        """The redundant predictors' dependencies, unless a penalty alone determines the fit."""
        data, redundant = self.data, self._redundant_columns
        if not len(redundant):
            return None
        independent = np.setdiff1d(self.unabsorbed_columns, redundant)
        is_underdetermined = len(independent) + self.slope_start > len(data.y)
        if is_underdetermined or len(independent) > MAX_COLUMNS:
            return None
        absorbed = self.solution.absorbed
        return Dependencies(data.design, data.fit_intercept, absorbed, independent, redundant)

    @property
    def verified_mask(self) -> Mask:
        """The rows in the user's `keep`."""
        verified = self.inputs.verified
        return self.expand_rows(np.bool(False) if verified is None else verified, False)

    @property
    def trimmed_mask(self) -> Mask:
        """The rows that a raw fit excludes, though they are no outliers."""
        trimmed = self.classification.trimmed
        return self.expand_rows(np.bool(False) if trimmed is None else trimmed, False)

    @property
    def precisions(self) -> Any:
        """The rows' weights in the solution, were none downweighted."""
        return 1.0 if self.inputs.weights is None else self.inputs.weights

    @property
    def row_weights(self) -> Floats:
        """The complete rows' final weights, in the units of the user's."""
        return self.solution.weights * self.inputs.unit

    @property
    def observed(self) -> Floats:
        """The complete rows' responses, with any offset."""
        return self.data.y + self.offset

    @property
    def residuals(self) -> Floats:
        """The observed minus the fitted values."""
        return self.solution.residuals

    @property
    def fitted_values(self) -> Floats:
        """The complete rows' fitted values, with any offset."""
        return self.observed - self.residuals

    def compute_mean(self, linear_predictor: Any) -> Any:
        """Convert linear predictors to mean responses."""
        return linear_predictor

    def adjust_response(self, means: Floats) -> Floats:
        """Move each row's response from its fitted value to its entry of `means`, for a plot."""
        return means + self.residuals

    @cached_property
    def description(self) -> ModelDescription:
        """The summary's words for a linear model."""
        weighted = self.inputs.weights is not None
        return ModelDescription(
            model="regression",
            response=format_cell(self.data.target),
            baseline="OLS",
            goodness=f"Scale {self.scale:.4g}. R² {self.rsquared:.4f}, with the rows' weights.",
            error=f"scale {self.scale:.4g}",
            robust_to="heteroscedasticity",
            classical_assumption="that the weights are right" if weighted else "homoscedasticity",
            offset="It is part of each fitted value, but not of R².",
            weights="They are precisions, and the scale is for a weight of 1.",
        )

    @property
    def t_values(self) -> Floats:
        """Each input row's t. In an exact fit it is 0 or infinite."""
        outliers, _, t, *_ = self.classification
        return self.expand_rows(np.where(outliers, np.copysign(np.inf, t), 0) if self.exact else t)

    @property
    def rsquared(self) -> float:
        """R² with the rows' final weights, about the mean if the design spans a constant."""
        y, weights = self.data.y, self.solution.weights
        total = weights @ (y - np.average(y, weights=weights) * self._spans_constant) ** 2
        return float(1 - weights @ self.solution.residuals**2 / total) if total else 1.0

    @cached_property
    def _spans_constant(self) -> bool:
        if self.data.fit_intercept or self.solution.absorbed.factors:
            return True
        if len(self.solution.columns) >= len(self.data.y):  # Such columns span any vector.
            return False
        X = self.get_predictors(self.solution.columns)
        X = X / np.abs(X).max(axis=0, initial=1e-300)
        return bool(np.abs(X @ np.linalg.lstsq(X, np.ones(len(X)))[0] - 1).max() < 1e-7)

    @cached_property
    def covariance(self) -> Covariance | None:
        """The covariance of all coefficients, with zeros for the dropped ones, if there is one."""
        if self.solution.root is None or self.is_raw:
            return None
        if (selection := self.estimate.selection) is None:
            return self._estimate_covariance(self.solution)
        return estimate_selection_covariance(
            selection, self.solution, self.slope_start, self._estimate_covariance
        )

    def _estimate_covariance(self, solution: WeightedFit) -> Covariance:
        df = self.df_resid if solution is self.solution else _count_residual_df(solution)
        if self.dependence.cov == "classical":
            covariance = estimators.estimate_classical_covariance(solution, df)
        else:
            X, dependence = self.get_predictors(solution.columns), self.dependence
            nested_df = dependence.count_nested_effects(self.data, solution)
            covariance = estimators.estimate_sandwich_covariance(
                solution, X, df, dependence, nested_df
            )
            if dependence.clusters is not None:
                covariance = mask_single_clusters(covariance, solution, X, dependence.clusters, df)
        if self.exact:
            covariance = Covariance(covariance.root * 0, covariance.df)
        if len(solution.columns) == len(self.slopes) and not solution.absorbed.factors:
            return covariance
        indices = self.slope_start + solution.coefficient_columns
        return covariance.embed(indices, len(self.coefficients))

    def require_covariance(self) -> Covariance:
        """Return `covariance`, or raise a ValueError if there is none."""
        if self.covariance is None:
            raise ValueError(f"{self.kind} has no standard errors, and so no tests.")
        return self.covariance

    @property
    def kind(self) -> str:
        """The kind of a fit that has no covariance, as the subject of a message."""
        if self.is_raw:
            return "A raw fit"
        if self.estimate.is_problem:
            return "A fit by a problem's own estimator, unless that is least squares,"
        return "A sparse or wide fit"

    @property
    def standard_errors(self) -> Floats:
        """The coefficients' standard errors, or NaN."""
        if self.covariance is None:
            return np.full(len(self.coefficients), np.nan)
        return np.where(self.covariance.df > 0, self.covariance.compute_errors(), np.nan)

    @property
    def p_values(self) -> Floats:
        """The two-sided p-values of the coefficients' t-tests. Those of steps are NaN."""
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.abs(self.coefficients / self.standard_errors)
        t[self.slope_start + self.data.predictor_count :] = np.nan
        return 2 * stdtr(np.nan if self.covariance is None else self.covariance.df, -t)

    def compute_confidence_bounds(self, level: float) -> Floats:
        """Compute the coefficients' lower bounds, and their upper bounds."""
        df = np.nan if self.covariance is None else self.covariance.df
        margins = compute_t_quantile(df, level) * self.standard_errors
        return np.array([self.coefficients - margins, self.coefficients + margins])

    @cached_property
    def notes(self) -> list[str]:
        """The notes on the model, on its standard errors, and then on rows."""
        return [
            *self._generate_problem_notes(),
            *self._generate_model_notes(),
            *self._generate_error_notes(),
            *generate_row_notes(self.data, self.estimate, self.inputs),
        ]

    def _generate_model_notes(self) -> Iterator[str]:
        return generate_model_notes(self.data, self.estimate, self.inputs)

    def _generate_problem_notes(self) -> Iterator[str]:
        name = self.estimate.method
        if not self.estimate.has_own_coefficients:
            source = "inherited" if self.solution.root is None else "least squares"
            yield (
                f"{name} defines its objective but not coefficients(mask), so it only selects "
                f"the rows. The coefficients are {source}, and ignore any penalty in its score. "
                "Define coefficients(mask) to fit its own estimator."
            )
        elif self.estimate.is_problem and self.rsquared < -1e-9:
            yield (
                f"The coefficients of {name} fit the kept rows worse than a constant does. Check "
                "that they are a linear model in the data's units, with any intercept first."
            )

    def _generate_error_notes(self) -> Iterator[str]:
        if self.is_raw or self.solution.root is None:
            return
        if self.dependence.clusters is None:
            if not self.inputs.family and (note := describe_level_shifts(self.data, self.estimate)):
                yield note
            elif not self.dependence.is_serial:
                yield from generate_serial_notes(self.data, self.estimate, self.solution.columns)
        elif len(terms := self.terms[self.require_covariance().find_undefined()]):
            yield (
                f"No clustered standard error exists for {format_count(len(terms), 'coefficient')}"
                f": {format_list(terms)}. Each rests on a single cluster, whose residuals cannot "
                "show its error. So its test and interval are NaN, as is any contrast or "
                "confidence band that rests on one cluster."
            )

    @cached_property
    def leverage(self) -> pd.DataFrame:
        """The table of `Fit.leverage`."""
        columns, (outliers, suspects, t, *_) = self.modelled_columns, self.classification
        X, slopes = self.get_predictors(columns), self.slopes[columns]
        distances, cutoff = compute_robust_distances(X, slopes)
        far, borderline = distances > cutoff, suspects | ((np.abs(t) > LARGE_T) & (not self.exact))
        codes = self.expand_rows(np.where(far & borderline & ~outliers, 4, 2 * far + outliers), -1)
        kinds = pd.Categorical.from_codes(codes, list(LEVERAGE_KINDS))
        table = {"distance": self.expand_rows(distances), "cutoff": cutoff, "kind": kinds}
        return pd.DataFrame(table, self.data.labels)

    @cached_property
    def cell_errors(self) -> pd.DataFrame:
        """Each outlier's erroneous cell, indexed by its position among all input rows."""
        errors = self._attribute_errors()
        if self.inputs.offset is not None:
            shift = self.offset[self.classification.outliers] * (errors.column == self.data.target)
            errors[["value", "expected"]] = errors[["value", "expected"]].add(shift, axis=0)
        return errors

    def _attribute_errors(self, known_effects: Any = 0.0) -> pd.DataFrame:
        columns, outliers = self.modelled_columns, self.classification.outliers
        # No error is attributed to a level, so an absorbed factor counts as a known effect.
        indices = np.append(np.arange(self.slope_start), self.slope_start + columns)
        absorbed = self.coefficients.copy()
        absorbed[indices] = 0
        effects = self.data.design @ absorbed[self.slope_start :] + known_effects
        names = [self.data.names[j] for j in columns]
        data = replace(self.data, design=self.get_predictors(columns), names=names)
        errors = attribute_errors(data, outliers, self.coefficients[indices], effects)
        cells = dict(zip(names, data.X.T, strict=True)) | {data.target: data.y}
        values = [cells[name][row] for row, name in errors.column.items()]
        errors.insert(1, "value", np.array(values, dtype=float))
        return errors.set_axis(np.flatnonzero(self.outlier_mask))

    @cached_property
    def _active_columns(self) -> Ints:
        return np.flatnonzero(self.slopes) if self.solution.root is None else self.solution.columns

    @cached_property
    def collinearity(self) -> Collinearity:
        """The collinearity of the predictors in the fit, among the inliers."""
        X = self.get_predictors(self._active_columns)
        weights = self.precisions * ~self.classification.outliers
        return Collinearity(X, self.data.fit_intercept, weights, self.solution.absorbed)

    @property
    def vif(self) -> Floats:
        """Each predictor's VIF, or NaN if it is not in the fit."""
        inflation = np.full(len(self.slopes), np.nan)
        inflation[self._active_columns] = self.collinearity.vif
        return inflation

    def compute_gvif(self, columns: Sequence[int] | Ints) -> float:
        """Compute the generalised VIF of those of the `columns` that are in the fit."""
        return self.collinearity.compute_gvif(
            np.flatnonzero(np.isin(self._active_columns, columns))
        )

    @cached_property
    def ols(self) -> FittedModel | None:
        """Least squares on all complete rows, or None if the predictors are too many."""
        data = self.data
        if len(data.y) <= len(self.coefficients) or len(self.unabsorbed_columns) > MAX_COLUMNS:
            return None
        task = build_task(data, bool(self.solution.absorbed.factors), weights=self.inputs.weights)
        return FittedModel(data, fit_ols(task), self.inputs, Dependence("classical"), "ols")


def _count_residual_df(solution: WeightedFit) -> float:
    return max(1.0, float(np.count_nonzero(solution.weights) - solution.hat_values.sum()))


def compute_t_quantile(df: Floats | float, level: float) -> Any:
    """Compute the t that bounds a central interval of this `level`."""
    return stdtrit(df, 0.5 + check_number("level", level, 0.5, 1) / 2)
