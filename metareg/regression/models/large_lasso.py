"""The lasso on a large table: two solves at each λ, instead of a search and its folds.

Neighbouring λ have nearly the same outliers, so each step takes its weights from the one before.
Held-out residuals come from the leverages.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from metareg.regression.models.held_out import (
    compute_capped_errors,
    compute_weights,
    find_extreme_predictor_rows,
)
from metareg.regression.models.lasso import PATH_RATIO, PATH_STEPS, LassoModel
from metareg.regression.models.path import PathStep, PenaltyPath, describe_criterion
from metareg.support.arrays import Floats, Mask
from metareg.support.checks import check_integer

SATURATION = 0.7  # With this many nonzero slopes for each row, a fit is close to interpolating.
TRIMMING_BIAS = 0.8  # A trimmed fit's errors are biased low, so they must be less by this factor.
MIN_GAIN = 0.002  # A smaller relative fall in the error is not worth further steps.
MIN_RESIDUAL_DF = 10  # With fewer, the leverages are too near 1 to give held-out residuals.
#: Near interpolation even rows of small weight are fitted, and reweighting would readmit outliers.
#: So fractional weights need this fraction of their sum as residual degrees of freedom.
REWEIGHTING_DF_FRACTION = 0.15
MAX_SCREENED_COLUMNS = 100  # With more, the samples that screen random starts have too few rows.


class HeldOutFit(NamedTuple):
    """A weighted lasso fit at `lam`, with its approximate leave-one-out residuals."""

    lam: float
    beta: Floats
    residuals: Floats


@dataclass
class LargeLassoModel(LassoModel):
    """The lasso with warm starts and approximate leave-one-out residuals."""

    _lam_per_df: float = field(default=0, init=False)  # That of the last `HeldOutFit`

    @property
    def fold_count(self) -> None:
        """No folds."""

    @property
    def follows_path(self) -> bool:
        """Whether the predictors are too many for random starts."""
        return self.task.is_wide or self.problem.p > MAX_SCREENED_COLUMNS

    def enable_warm_start(self) -> Self:
        """Return a model each of whose fits starts from the one before."""
        return replace(self, problem=self.problem.with_warm_start())

    def compute_held_out_residuals(self, weights: Floats, fold_count: int) -> Floats:
        """Apply the leave-one-out formula, whatever `fold_count` is."""
        if (key := (weights.tobytes(), 0)) not in self._held_out:
            fraction = 0 if np.isin(weights, (0, 1)).all() else REWEIGHTING_DF_FRACTION
            min_df = max(MIN_RESIDUAL_DF, fraction * float(weights.sum()))
            self._held_out[key] = self._solve_with_held_out(weights, min_df).residuals
        return self._held_out[key]

    def _solve_with_held_out(self, weights: Floats, min_df: float = MIN_RESIDUAL_DF) -> HeldOutFit:
        """Fit at the model's λ, or at a larger one that leaves `min_df` degrees of freedom.

        Near interpolation they are about proportional to λ. If the rows outnumber the columns,
        a small λ gives least squares, for which the formula is exact.
        """
        problem, lam = self.problem, self.problem.lam
        if not self._can_interpolate(weights):
            return HeldOutFit(lam, *problem.estimate_deletion_residuals(weights)[:2])
        lam = max(lam, min_df * self._lam_per_df)
        while True:
            beta, residuals, df = problem.with_lam(lam).estimate_deletion_residuals(weights)
            if not df < min_df or np.count_nonzero(beta) <= 1:
                self._lam_per_df = lam / max(df, min_df)
                return HeldOutFit(lam, beta, residuals)
            lam = 2 * lam or problem.lam_max() / PATH_RATIO**4

    def _can_interpolate(self, weights: Floats) -> bool:
        return bool(weights.sum() - self.problem.q < MIN_RESIDUAL_DF)

    def build_grid(self, max_lam: float) -> Floats:
        """Reach further down than `LassoModel`, since many rows can support a far smaller λ."""
        powers = np.append(np.arange(PATH_STEPS), np.arange(PATH_STEPS, 4 * PATH_STEPS + 1, 2))
        return max_lam / PATH_RATIO ** (powers / PATH_STEPS)

    def trace_path(self, lams: Floats) -> Iterator[PathStep]:
        """Weight each fit by the last one's residuals, or by a trimmed fit's if those are smaller.

        Weights alone are efficient, but break down under many outliers or bad leverage points.
        The path ends early at interpolation, or near it once the errors rise: reweighting would
        then readmit outliers.
        """
        model, problem = self.enable_warm_start(), self.problem
        extreme, residuals = find_extreme_predictor_rows(problem), problem.basis.columns[-1]
        trimmed_path = self._trace_trimmed_residuals(lams, extreme)
        weights: Floats = np.ones(problem.n)
        for lam in lams:
            if problem.h < problem.n:
                trimmed = next(trimmed_path, residuals)
                sums = [np.sort(each**2)[: problem.h].sum() for each in (trimmed, residuals)]
                residuals = trimmed if sums[0] < TRIMMING_BIAS * sums[1] else residuals
                weights = compute_weights(problem, residuals) * ~extreme
            previous = residuals
            fitted_lam, beta, residuals = model.replace_lam(lam)._solve_with_held_out(weights)
            if fitted_lam > lam and lam < lams[0]:
                return
            mask = _mask_largest(np.abs(residuals), self._count_kept_rows(beta, weights))
            yield PathStep(lam, mask, problem.basis.coefficients(beta), residuals)
            is_saturated = np.count_nonzero(beta) > SATURATION * weights.sum()
            if is_saturated and problem.h < problem.n and self._can_interpolate(weights):
                errors = compute_capped_errors(problem, np.array([previous, residuals]))
                if errors[1] > errors[0]:
                    return

    def _trace_trimmed_residuals(self, lams: Floats, extreme: Mask) -> Iterator[Floats]:
        """Yield the residuals from a trimmed fit to the h central rows, until it saturates."""
        model, problem = self.enable_warm_start(), self.problem
        ranks = np.where(extreme, problem.n, problem.sort_by_centrality().argsort())
        remote, kept_count = _mask_largest(ranks, problem.h), -(-(problem.h**2) // problem.n)
        residuals = problem.basis.columns[-1]
        for lam in lams:
            weights = 1.0 - _mask_largest(np.where(remote, np.inf, np.abs(residuals)), kept_count)
            _, beta, residuals = model.replace_lam(lam)._solve_with_held_out(weights)
            yield residuals
            if np.count_nonzero(beta) > SATURATION * kept_count:
                return

    def _count_kept_rows(self, beta: Floats, weights: Floats) -> int:
        """Return h or, if the slopes saturate that, LTS's h for them, up to the weighted rows."""
        n, h, size = self.problem.n, self.problem.h, int(np.count_nonzero(beta))
        required = (n + size + 1) // 2 if size > SATURATION * h else 0
        return max(h, min(required, int(np.sum(weights > 0.5)), n - 1))

    def is_path_complete(self, steps: list[PathStep], score: Callable[[Floats], Floats]) -> bool:
        """Also stop where the gains are negligible, and sooner once the fit saturates."""
        saturated = np.count_nonzero(steps[-1].coefficients) > SATURATION * self.problem.h
        if len(steps) <= PATH_STEPS and not saturated:
            return False
        scores = score(np.array([step.residuals for step in steps]))
        best = (scores <= scores.min() * (1 + MIN_GAIN)).argmax()
        return bool(best < len(steps) - (1 if saturated else 2))

    def validate_untrimmed_path(self, cv: int | None) -> PenaltyPath:
        """Validate the lasso on all rows by leave-one-out residuals, or by `cv` folds."""
        problem, ones, y = self.problem, np.ones(self.problem.n), self.problem.y
        weights = ones if problem.weights is None else problem.weights
        gradient = (weights * (y - np.average(y, 0, weights) * problem.fit_intercept)) @ problem.X
        trace = self.trace_path(self.build_grid(2 * np.abs(gradient).max() / problem.n or 1.0))
        if cv is not None:
            fold_count, warm = check_integer("cv", cv, 2, problem.n), problem.with_warm_start()
            folds = np.random.default_rng(self.task.seed).permutation(problem.n) % fold_count
            trace = (
                step._replace(
                    residuals=warm.with_lam(step.lam).compute_held_out_errors(ones, folds)
                )
                for step in trace
            )
        lams, _, slopes, residuals = self.collect_steps(trace, _compute_rms)
        return PenaltyPath(lams, slopes, _compute_rms(residuals), describe_criterion(cv))


def _compute_rms(residuals: Floats) -> Floats:
    return np.sqrt(np.mean(residuals**2, axis=1))


def _mask_largest(values: Floats, kept_count: int) -> Mask:
    return values.argsort(kind="stable").argsort() >= kept_count
