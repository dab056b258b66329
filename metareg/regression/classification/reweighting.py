"""The last step of every trimmed method: from its mask to the classification and the final fit."""

from dataclasses import replace

import numpy as np

from metareg.regression.classification.classifier import Posterior, classify_rows
from metareg.regression.classification.deletion import fit_fixed_subset
from metareg.regression.classification.noise import NoiseModel
from metareg.regression.classification.parameters import THRESHOLDS
from metareg.regression.classification.raw import fit_raw
from metareg.regression.classification.result import Classification
from metareg.regression.classification.weights import compute_smooth_weights
from metareg.regression.columns import find_factors, iter_level_rows
from metareg.regression.inference.weighted_fit import WeightedFit
from metareg.regression.models.base import RegressionModel, is_large
from metareg.regression.models.held_out import (
    HELD_OUT,
    compute_sizes,
    compute_weights,
    iterate_weights,
)
from metareg.regression.models.least_squares import LeastSquaresModel
from metareg.regression.task import FitTask
from metareg.support.arrays import Floats, Mask, compute_median

SEARCH_EFFORT = 0.1  # Reweighting follows, so a fit needs no long search for the optimum.

type Reweighted = tuple[WeightedFit, Classification]


def reweight_rows(model: RegressionModel, trimmed: Mask) -> Reweighted:
    """Classify the rows, starting from the mask `trimmed`, and fit `model` to the inliers.

    If the task asks for the raw estimator, fit the rows that `trimmed` keeps instead.
    """
    if not model.task.reweight:
        return fit_raw(model, trimmed)
    if model.problem.h == model.problem.n:
        return fit_fixed_subset(model)
    strategy = _select_strategy(model)(trimmed)
    posterior = strategy.compute_posterior(model)
    probability = posterior.outlier_probability
    model = model.tune_penalty(probability <= 0.5)
    weights, derivatives = strategy.compute_weights(model, posterior)
    suspects = probability > THRESHOLDS.suspect_probability
    suspects |= weights < THRESHOLDS.suspect_weight
    if (verified := model.task.verified) is not None:
        weights[verified], suspects[verified] = 1, False
    outliers = weights < THRESHOLDS.outlier_weight
    _readmit_one_row_per_level(model.task, outliers, weights)
    weights[outliers] = 0

    refit = model.solve_weighted(weights)
    solution = model.fit_weighted(weights, refit)
    if derivatives is not None:
        derivatives = np.where((weights == 1) | outliers, weights, derivatives)
        solution = replace(solution, derivatives=derivatives * model.problem.basis.root_weights**2)
    noise = strategy.describe_noise(model, solution, weights) or posterior.noise
    exact = model.is_exact_fit(refit.residuals[~outliers])
    t = np.where(np.abs(posterior.linear_t) > np.abs(posterior.t), posterior.linear_t, posterior.t)
    plausible = outliers & (probability <= 0.5)
    df = posterior.noise.df
    return solution, Classification(outliers, suspects & ~outliers, t, df, exact, noise, plausible)


def _readmit_one_row_per_level(task: FitTask, outliers: Mask, weights: Floats) -> None:
    """Keep the most typical row of a level whose rows are all outliers. It moves no slope."""
    if task.is_wide or not np.count_nonzero(outliers):
        return
    median = compute_median(task.y[:: 1 + len(task.y) // 2000])
    for codes, _ in [*find_factors(task.X), *task.absorbed.factors]:
        for _, rows in iter_level_rows(codes, np.bincount(codes, ~outliers) == 0):
            row = rows[np.abs(task.y[rows] - median).argmin()]
            outliers[row], weights[row] = False, 1


def _select_strategy(model: RegressionModel) -> type[_HardReweighting]:
    if model.is_penalised and model.task.is_wide:
        return _LargeHeldOutReweighting if is_large(model.problem) else _HeldOutReweighting
    return _SmoothReweighting if model.is_linear else _HardReweighting


class _HardReweighting:
    """Classify by least squares, and give every inlier full weight."""

    def __init__(self, trimmed: Mask) -> None:
        self.trimmed = trimmed

    def compute_posterior(self, model: RegressionModel) -> Posterior:
        return classify_rows(model.drop_penalty(), self.trimmed)

    def compute_weights(
        self, model: RegressionModel, posterior: Posterior
    ) -> tuple[Floats, Floats | None]:
        """Return the weights and, if they depend smoothly on the residuals, their derivatives."""
        smooth_weights, _ = compute_smooth_weights(model.drop_penalty(), posterior)
        return 1.0 * (smooth_weights >= THRESHOLDS.outlier_weight), None

    def describe_noise(
        self, model: RegressionModel, solution: WeightedFit, weights: Floats
    ) -> NoiseModel | None:
        """Return the noise model for intervals, unless it is the posterior's."""
        return None


class _SmoothReweighting(_HardReweighting):
    """Classify by least squares, and give borderline inliers less weight."""

    def compute_weights(
        self, model: RegressionModel, posterior: Posterior
    ) -> tuple[Floats, Floats]:
        return compute_smooth_weights(model, posterior)


class _HeldOutReweighting(_HardReweighting):
    """Classify and weight by held-out residuals, since a wide fit nearly interpolates its rows."""

    def compute_posterior(self, model: RegressionModel) -> Posterior:
        """Regress y on its held-out prediction, which allows for shrinkage and nonlinearity.

        A fit with no slopes predicts the other rows' mean. That falls as y rises, and so would
        explain any y: such predictions are left out.
        """
        task, y = model.task, model.task.y
        weights = self._restart_weights(model, HELD_OUT.readmission_limit)
        residuals = model.compute_held_out_residuals(weights, HELD_OUT.classification_fold_count)
        predicted = y - residuals / model.problem.basis.root_weights
        informative = (weights * (y - np.average(y, weights=weights))) @ predicted > 0
        X = predicted[:, None] if informative else np.empty((len(y), 0))
        task = FitTask(X, y, True, np.arange(X.shape[1]), noise=task.noise, weights=task.weights)
        line, trimmed = LeastSquaresModel.from_task(task), np.zeros(len(y), dtype=bool)
        trimmed[np.abs(residuals).argsort()[line.problem.h :]] = True
        return classify_rows(line, trimmed)

    def compute_weights(self, model: RegressionModel, posterior: Posterior) -> tuple[Floats, None]:
        outliers = posterior.outlier_probability > 0.5
        weights = self._restart_weights(model, HELD_OUT.gross_limit, outliers)
        # On few rows the scale of those weights can collapse, so only t may exclude a row.
        by_t = np.maximum(1, np.abs(posterior.t) / HELD_OUT.full_weight_limit) ** -4
        return np.where(weights < THRESHOLDS.outlier_weight, by_t, weights) * ~outliers, None

    def describe_noise(
        self, model: RegressionModel, solution: WeightedFit, weights: Floats
    ) -> NoiseModel:
        task = model.task
        errors = self._estimate_prediction_errors(model, weights, weights > 0) * task.response_unit
        scale = float(np.sqrt(np.mean(errors**2))) + 1e-150
        coefficients = np.append([] if task.intercept else 0, solution.coefficients)
        return NoiseModel(solution.columns, coefficients, scale, scale, len(errors), errors)

    def _restart_weights(
        self, model: RegressionModel, limit: float, outliers: Mask | bool = False
    ) -> Floats:
        """Restart the weights without the `outliers` and the rows that stay beyond `limit` scales.

        Trimming keeps the rows that agree by chance, and a fit to them tends to confirm that.
        """
        gross = self._find_gross_rows(model, limit, *iterate_weights(model, self.trimmed))
        return iterate_weights(model, gross | outliers)[0]

    def _find_gross_rows(
        self, model: RegressionModel, limit: float, weights: Floats, residuals: Floats
    ) -> Mask:
        return weights < (HELD_OUT.full_weight_limit / limit) ** 4

    def _estimate_prediction_errors(
        self, model: RegressionModel, weights: Floats, inliers: Mask
    ) -> Floats:
        """Collect the held-out residuals that represent new rows.

        An outlier counts if its response and its prediction are both within the inliers' range,
        since its residual may only be the fit's error.
        """
        y = model.task.y
        errors = model.compute_held_out_residuals(weights, HELD_OUT.interval_fold_count)
        pairs = np.array([y, y - errors / model.problem.basis.root_weights])
        in_range = ((pairs >= y[inliers].min()) & (pairs <= y[inliers].max())).all(axis=0)
        return errors[inliers | in_range]


class _LargeHeldOutReweighting(_HeldOutReweighting):
    """The same for a large table, whose held-out residuals come from a formula."""

    def _find_gross_rows(
        self, model: RegressionModel, limit: float, weights: Floats, residuals: Floats
    ) -> Mask:
        """Reweight strictly until few residuals are borderline. Readmit no gross row.

        Many borderline residuals mean that outliers bias the fit, or that the noise has heavy
        tails. Only in the first case does a gap open. In the second, `residuals` are used.
        """
        problem, trial = model.problem, residuals
        for _ in range(HELD_OUT.strict_round_count):
            sizes = compute_sizes(problem, trial)
            borderline = (sizes > HELD_OUT.full_weight_limit) & (sizes < HELD_OUT.gross_limit)
            if borderline.mean() <= HELD_OUT.max_borderline_fraction:
                return sizes > HELD_OUT.gross_limit
            weights = compute_weights(problem, trial, strict=True)
            trial = model.compute_held_out_residuals(weights, HELD_OUT.fold_count)
        return compute_sizes(problem, residuals) > HELD_OUT.gross_limit

    def _estimate_prediction_errors(
        self, model: RegressionModel, weights: Floats, inliers: Mask
    ) -> Floats:
        """Use 0/1 weights: leave-one-out errors under the fitted `weights` are biased low."""
        return super()._estimate_prediction_errors(model, 1.0 * inliers, inliers)
