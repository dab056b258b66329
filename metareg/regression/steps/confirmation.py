"""Backward elimination of candidate steps, against noise models that can mimic them.

The search assumes AR(1) errors. A curve or a random walk under white noise fits that model badly,
and is then cheaper as a sequence of steps. Here each set of steps gets the best of more models.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, stdtrit

from metareg.kernels.steps import eliminate_steps, sweep_columns, whiten_series
from metareg.problems.step_fits import MIN_VARIANCE
from metareg.regression.steps.noise_models import NOISE_MODELS, refine_noise_model
from metareg.support.arrays import Floats, Ints

#: Times log n: a step, a power of time, the AR(1) coefficient and the white noise
STEP_COST, TREND_COST, RHO_COST, WHITE_COST = 3.0, 1.5, 1.0, 0.75
MIN_LOG_N = math.log(80)  # In a step's cost. A short series cannot show that it is correlated.
MAX_TREND_DEGREE = 5
MIN_REFINED_ROWS = 600
TAIL_DFS = np.array([2.0, 3, 4, 6, 10, 30, 1000])
TAIL_PROBABILITY = 0.02  # That any row's innovation exceeds the quantile, on one side
LOCAL_ROWS = 10  # On either side of a row, in the estimate of its innovation's variance


class Series(NamedTuple):
    """The rows at `times`, with their `weights`.

    `columns` has a row for each. It holds any constant, the predictors, `MAX_TREND_DEGREE` powers
    of time, `step_count` step dummies and the response. `df` is the number of rows less the
    constant, the slopes and any parameters that were fitted beforehand.
    """

    columns: Floats
    times: Ints
    weights: Floats
    step_count: int
    df: int
    has_constant: bool


class StepSelection(NamedTuple):
    """The candidates at `indices`, with their best trend and noise model.

    `swept` is that fit, as `solve_steps` returns it.
    """

    indices: list[int]
    trend_degree: int
    model: Floats
    swept: Floats


def confirm_steps(series: Series) -> StepSelection:
    """Select among the steps under `NOISE_MODELS`, and in a long series under finer ones too."""
    indices = list(range(series.step_count))
    selection = _Elimination(series, NOISE_MODELS).select_steps(indices)
    if not selection.indices or len(series.times) < MIN_REFINED_ROWS:
        return selection
    # The loss from a model between grid points grows with n, until steps pay for reducing it.
    models, beta = [selection.model], selection.swept[-1, :-1]
    for stop in (len(beta), len(beta) - series.step_count):  # With the steps, and without
        residuals = series.columns[:, -1] - series.columns[:, :stop] @ beta[:stop]
        models.append(refine_noise_model(residuals, series.times, series.weights, selection.model))
    return _Elimination(series, np.array(models)).select_steps(selection.indices)


class _Elimination:
    """The fits of a series under each of `models`, with each degree of the trend."""

    def __init__(self, series: Series, models: Floats) -> None:
        columns, times, self.weights, step_count, self.df, has_constant = series
        self.columns, self.times, self.models = columns, times, models
        self.first_step = columns.shape[1] - 1 - step_count
        self.log_n, self.whitened = math.log(len(times)), np.empty_like(columns)
        log_dets, grams = [], []
        for model in models:
            log_dets.append(self._whiten(model))
            grams.append(self.whitened.T @ self.whitened)
        costs = (models != 0) @ [RHO_COST, WHITE_COST] * self.log_n
        costs += np.array(log_dets) * self.df / len(times)
        self.grams = np.array(grams)
        # Integrating out the constant removes the bias against persistent noise.
        costs += has_constant * np.log(self.grams[:, 0, 0])
        # The models are repeated for each degree of the trend.
        degrees = np.arange(MAX_TREND_DEGREE + 1)
        costs = np.add.outer(TREND_COST * self.log_n * degrees, costs).ravel()
        self.factors = np.exp((costs - costs.min()) / self.df)  # The costs, as multipliers of RSS
        self.first_power = self.first_step - MAX_TREND_DEGREE
        self.blocks = self._fit_all_steps()

    def select_steps(self, indices: list[int]) -> StepSelection:
        """Select the best subset of `indices` in which each step also exceeds the noise's tails."""
        while True:
            indices, position = self._eliminate(indices)
            degree, model = divmod(position, len(self.models))
            best = StepSelection(
                indices, degree, self.models[model], self._fit_model(indices, degree, model)
            )
            if not indices or (margins := self._compute_margins(best)).min() > 1:
                return best
            del indices[margins.argmin()]

    def _whiten(self, model: Floats) -> float:
        rho, white = model
        return whiten_series(self.columns, self.times, self.weights, rho, white, self.whitened)

    def _fit_all_steps(self) -> Floats:
        """Fit each degree and model, and return the swept blocks of the steps and the response."""
        fits, squares = self.grams.copy(), self.grams.diagonal(0, 1, 2).copy()
        first, blocks, scratch = self.first_step, [], np.empty(squares.shape[1])
        for columns in np.arange(self.first_power), *np.arange(self.first_power, first)[:, None]:
            sweep_columns(fits, squares, columns, scratch)
            blocks.append(fits[:, first:, first:].copy())
        # The steps come last, so that one that a trend explains is the redundant column.
        fits, squares = np.concatenate(blocks), np.tile(squares[:, first:], (len(blocks), 1))
        sweep_columns(fits, squares, np.arange(fits.shape[1] - 1), scratch)
        return fits

    def _fit_model(self, indices: list[int], degree: int, model: int) -> Floats:
        """Fit the steps at `indices`. The entries of the other steps and powers are 0."""
        gram = self.grams[model]
        is_used = np.arange(len(gram)) < self.first_power + degree
        is_used[[self.first_step + index for index in indices] + [-1]] = True
        fit, columns = gram * np.outer(is_used, is_used), is_used[:-1].nonzero()[0]
        sweep_columns(fit[None], gram.diagonal()[None].copy(), columns, np.empty(len(gram)))
        return fit

    def _compute_cost(self, step_count: int) -> float:
        """Charge for the steps' sizes and positions. Their order carries no information."""
        return STEP_COST * max(self.log_n, MIN_LOG_N) * step_count - 2 * math.lgamma(step_count + 1)

    def _eliminate(self, indices: list[int]) -> tuple[list[int], int]:
        """Remove the weakest step until none is left. Return the best set and its model's index."""
        step_count = self.blocks.shape[1] - 1
        dropped = sorted(set(range(step_count)) - set(indices))
        columns = np.array([*dropped, *indices, step_count])
        blocks = self.blocks.take(columns, 1).take(columns, 2) if dropped else self.blocks.copy()
        min_rss = MIN_VARIANCE * len(self.times)
        order, models, values = eliminate_steps(blocks, self.factors, min_rss, len(dropped))
        best = min(
            range(step_count, len(dropped) - 1, -1),
            key=lambda k: self.df * math.log(values[k]) + self._compute_cost(step_count - k),
        )
        return sorted(columns[order[best:]].tolist()), int(models[best])

    def _compute_margins(self, selection: StepSelection) -> Floats:
        """Divide each step's size by the largest that the innovations near it could cause.

        Near a unit root a step rests on a single innovation, so it must exceed a quantile of their
        own distribution. One that rests on many has a nearly normal error.
        """
        fit, columns = selection.swept, self.first_step + np.array(selection.indices)
        self._whiten(selection.model)
        innovations = self.whitened[:, -1] - self.whitened[:, :-1] @ fit[-1, :-1]
        if (variance := innovations @ innovations / self.df) <= MIN_VARIANCE:
            return np.full(len(columns), np.inf)
        squares, window = innovations**2, np.ones(min(2 * LOCAL_ROWS + 1, len(innovations)))
        local = np.convolve(squares, window, "same") / np.convolve(squares * 0 + 1, window, "same")
        effects = (self.whitened[:, :-1] @ fit[:-1, columns]) ** 2
        totals = effects.sum(axis=0)
        errors = np.sqrt(np.maximum(local @ effects, variance * totals))
        concentrations = np.sum((effects / totals) ** 2, axis=0)
        jump_rows = (self.columns[:, columns] != 0).argmax(axis=0)
        # The jumps themselves are the main evidence of heavy tails.
        innovations[jump_rows] += fit[-1, columns] * self.whitened[jump_rows, columns]
        dfs = _estimate_tail_df(innovations**2 / variance) / concentrations
        quantiles = -stdtrit(dfs, TAIL_PROBABILITY / len(self.times)) * np.sqrt(1 - 2 / (dfs + 1))
        return np.abs(fit[-1, columns]) / (errors * quantiles)


def _estimate_tail_df(squares: Floats) -> float:
    """Fit Student's t to innovations of variance 1, given their `squares`, and return its df."""
    dfs, variances = TAIL_DFS[:, None], 1 - 1.2 / TAIL_DFS[:, None]
    for _ in range(3):
        weighted = (dfs + 1) * squares / (dfs + squares / variances)
        variances = weighted.mean(axis=1, keepdims=True)
    log_densities = gammaln((dfs + 1) / 2) - gammaln(dfs / 2) - np.log(dfs * variances) / 2
    log_densities = log_densities - (dfs + 1) / 2 * np.log1p(squares / (dfs * variances))
    return float(TAIL_DFS[log_densities.sum(axis=1).argmax()])
