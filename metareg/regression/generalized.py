"""The numeric results of a binomial or Poisson fit."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from metareg.regression.fitted import FittedModel, ModelDescription
from metareg.regression.inference.dependence import Dependence
from metareg.regression.inference.generalized_fit import GeneralizedFit
from metareg.regression.methods.glm import fit_trimmed_likelihood
from metareg.regression.task import build_task
from metareg.support.arrays import Floats
from metareg.support.families import Family
from metareg.support.pages import format_cell, format_list

NULL_ITERATIONS = 25


class GeneralizedFittedModel(FittedModel):
    """A `FittedModel` whose solution is the last step of iteratively reweighted least squares.

    Observed and fitted values are those of one trial, so a binomial fit's are proportions.
    """

    solution: GeneralizedFit

    @property
    def family(self) -> Family:
        """The response's distribution."""
        return self.solution.family

    @property
    def is_binary(self) -> bool:
        """Whether each row is one trial."""
        return self.solution.is_binary

    def compute_mean(self, linear_predictor: Any) -> Any:
        """Apply the inverse link."""
        return self.family.compute_mean(linear_predictor)

    @cached_property
    def precisions(self) -> Floats:
        """The working weights of the rows at full weight."""
        variances = self.family.compute_variance(self.fitted_values)
        return np.maximum(self._prior_weights * self.trials * variances, 1e-300)

    @property
    def _prior_weights(self) -> Any:
        return 1.0 if self.inputs.weights is None else self.inputs.weights

    @property
    def observed(self) -> Floats:
        """The complete rows' counts, or proportions of successes."""
        return self.data.y / self.trials

    @cached_property
    def fitted_values(self) -> Floats:
        """The complete rows' means."""
        return self.compute_mean(self.solution.linear_predictor)

    @property
    def residuals(self) -> Floats:
        """The observed minus the fitted values."""
        return self.observed - self.fitted_values

    @property
    def row_weights(self) -> Floats:
        """The multipliers of the rows' log-likelihoods."""
        return self.solution.robustness_weights * self._prior_weights * self.inputs.unit

    def adjust_response(self, means: Floats) -> Floats:
        """Return the observed values, and a count's rate. No shift keeps them in their range."""
        if self.family.has_trials:
            return self.observed
        return self.observed / self.compute_mean(self.offset)

    def _estimate_variance(self) -> float:
        return self.solution.dispersion

    @property
    def deviance(self) -> float:
        """The deviance with the rows' final weights."""
        return self._compute_deviance(self.fitted_values)

    def _compute_deviance(self, means: Floats) -> float:
        return float(
            self.row_weights @ self.family.compute_deviance(self.data.y, means, self.trials)
        )

    @property
    def rsquared(self) -> float:
        """The fraction of the deviance of a constant, with any offset, that the fit explains."""
        weights, offset = self.row_weights * self.trials, np.zeros(len(self.data.y)) + self.offset
        constant: Any = 0.0
        if self._spans_constant:
            mean: Any = np.average(self.observed, weights=weights)
            if self.family.compute_variance(mean) <= 0:
                return 1.0
            constant = self.family.compute_link(mean) - np.average(offset, weights=weights)
            for _ in range(NULL_ITERATIONS):  # Newton's method
                means = self.compute_mean(constant + offset)
                curvature = weights @ self.family.compute_variance(means) + 1e-300
                constant += np.clip(weights @ (self.observed - means) / curvature, -2, 2)
        total = self._compute_deviance(self.compute_mean(constant + offset))
        return 1 - self.deviance / total if total else 1.0

    @cached_property
    def description(self) -> ModelDescription:
        """The summary's words for this family."""
        goodness = f"Deviance {self.deviance:.5g}, which is {self.rsquared:.1%} below a constant's."
        if not self.is_binary:
            goodness += f" Dispersion {self.scale**2:.3g}."
        target, levels = format_cell(self.data.target), self.inputs.levels
        return ModelDescription(
            model=self.family.title,
            response=f"{target} = {format_cell(levels[1])}" if levels else target,
            baseline="ML",
            goodness=goodness,
            error=f"deviance {self.deviance:.5g}",
            robust_to="a misspecified model" if self.is_binary else "overdispersion",
            classical_assumption="a constant dispersion",
            offset="It is part of each linear predictor.",
            weights="They multiply the rows' log-likelihoods.",
            ratio=self.family.ratio_name,
            is_least_squares=False,
        )

    def _generate_model_notes(self) -> Iterator[str]:
        if not len(separated := self.solution.separated):
            return
        names = [self.data.names[j] for j in separated if j >= 0] or ["Intercept"]
        yield (
            f"Separation in {format_list(names)}: some responses are predicted perfectly, so "
            "maximum likelihood has no finite solution. The estimates have Firth's correction. "
            "Their signs are informative, but their sizes and Wald intervals are not. Check for a "
            "predictor that is derived from the response, or merge rare levels."
        )

    @cached_property
    def cell_errors(self) -> pd.DataFrame:
        """Each outlier's erroneous cell. A response's expected value is the fitted one."""
        exposure = self.offset + np.log(self.trials)
        errors, outliers = self._attribute_errors(exposure), self.classification.outliers
        is_response = (errors.column == self.data.target).to_numpy()
        expected = (self.fitted_values * self.trials)[outliers]
        errors["expected"] = np.where(is_response, expected, errors.expected)
        errors.loc[is_response & self.is_binary, "hint"] = ""
        return errors

    @cached_property
    def ols(self) -> FittedModel | None:
        """Maximum likelihood on all complete rows."""
        data, inputs = self.data, self.inputs
        estimate = fit_trimmed_likelihood(
            build_task(data, False, **inputs.task_fields), len(data.y)
        )
        return type(self)(data, estimate, inputs, Dependence("classical"), self.requested)
