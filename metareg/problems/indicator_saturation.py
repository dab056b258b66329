"""Joint selection of outliers and level shifts in a series (Castle et al. 2015)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metareg.kernels.spread import compute_location_and_scale, estimate_robust_units
from metareg.kernels.steps import compute_impulse_gains, subtract_running_medians
from metareg.problems.base import Limit, SubsetProblem
from metareg.problems.step_fits import Starts, StepFits, StepSearch
from metareg.support.arrays import Floats, Ints, Mask
from metareg.support.checks import check_integer, check_number
from metareg.support.errors import InvalidDataError

RHO_GRID = (0.0, -0.5, 0.25, 0.45, 0.6, 0.75, 0.87, 0.95, 0.99)
START_NOISE = ((0.0, False), (0.25, True), (0.87, True))  # Each descent's first ρ and trend
MAX_ROUNDS = 8  # Of one descent, which usually converges in three
MEDIAN_WIDTH = 7  # A running median of this width ignores three consecutive outliers.
MAX_DEVIATION = 5.0  # From the running median, in median deviations, of a row in the first fit
DEFAULT_MAX_STEPS = 100


class NoiseChoice(NamedTuple):
    """A mask's lowest criterion, and the autocorrelation and trend that attain it."""

    value: float
    rho: float
    has_trend: bool


class IndicatorSaturation(SubsetProblem):
    """Choose the outliers and the level shifts of a series, under one information criterion.

    Rows are in time order. An impulse dummy excludes one row, and a step dummy is 1 from a row
    onwards. A mask has a bit for each row, where True excludes it, and then a bit for each row but
    the first, where True starts a new level. `split` separates the two parts.

    With m impulses and k steps, the objective is n log(RSS / n) − log(1 − ρ²) + κ (m + k) log n.
    The RSS is that of generalised least squares under AR(1) errors with coefficient ρ.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The predictors, without an intercept column. p may be 0.
    y : array_like of shape (n,)
        The response.
    kappa : float, default 3
        Each impulse and each step costs ``kappa * log(n)``.
    rho : float, optional
        The AR(1) coefficient; 0 for independent errors. By default each mask gets the best of nine
        values from −0.5 to 0.99, and any but 0 costs log n.
    trend : bool, default True
        Whether a mask may also have a linear trend in the row index, which costs log n.
    min_length : int, default 5
        The kept rows of a level with fewer are charged as impulses too, so that a short run of
        outliers is never cheaper as two steps.
    max_outliers : int, optional
        The maximum number of impulses. The default is a quarter of n − q.
    max_steps : int, optional
        The maximum number of steps. The default is a tenth of n − q, from 1 to 100.
    fit_intercept : bool, default True
        Whether the model has an intercept, which is the first level.
    weights : array-like of shape (n,), optional
        The rows' precisions, by which their squared innovations are multiplied.

    References
    ----------
    Castle, Doornik, Hendry and Pretis (2015). Detecting location shifts during model selection by
    step-indicator saturation. Econometrics 3, 240-264.

    Examples
    --------
    >>> from metareg import datasets, minimize
    >>> problem = IndicatorSaturation(*datasets.level_shifts(90, steps=2, share=0)[:2])
    >>> outliers, steps = problem.split(minimize(problem).mask)
    >>> steps.nonzero()[0].tolist()
    [30, 60]
    """

    is_linear_model = False  # `coefficients` omits the steps.

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        kappa: float = 3,
        rho: float | None = None,
        trend: bool = True,
        min_length: int = 5,
        max_outliers: int | None = None,
        max_steps: int | None = None,
        fit_intercept: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        self._set_data(X, y, fit_intercept)
        self._set_weights(weights)
        n, df = self.n, self.n - self.q
        if df < 4:
            raise InvalidDataError(
                f"Too few rows: steps and {self.q} coefficients need at least {self.q + 4}, "
                f"and X has {n}."
            )
        self.kappa, self.trend = check_number("kappa", kappa), bool(trend)
        self.rho = None if rho is None else check_number("rho", rho, -0.999, 0.999)
        self.min_length = check_integer("min_length", min_length, 1)
        if max_steps is None:
            max_steps = min(max(1, df // 10), DEFAULT_MAX_STEPS)
        self.max_steps = check_integer("max_steps", max_steps, 0, df - 2)
        outlier_limit = df - 2 - self.max_steps
        if max_outliers is None:
            max_outliers = min(df // 4, outlier_limit)
        self._set_limits(
            0,
            check_integer("max_outliers", max_outliers, 0, outlier_limit),
            Limit(slice(n, 2 * n - 1), 0, self.max_steps),
        )
        self._units = estimate_robust_units(self.X, self.y, self.fit_intercept)
        predictors, response = self._units.standardise(self.X, self.y)
        self._columns = np.array([np.ones(n), *predictors.T, np.linspace(-1, 1, n), response])
        self._roots = np.ones(n) if self.weights is None else np.sqrt(self.weights)
        self.gap_scale = float(n)
        self._last_choice: tuple[bytes, NoiseChoice] | None = None

    def split(self, mask: ArrayLike) -> tuple[Mask, Mask]:
        """Split a mask into its impulses and its steps.

        Parameters
        ----------
        mask : array_like of bool, shape (2 n - 1,)
            One mask, or a batch with a mask in each row.

        Returns
        -------
        outliers, steps : ndarray of bool, shape (n,)
            The excluded rows, and the first row of each new level.
        """
        bits = self.as_masks(mask)
        steps = bits[..., self.n - 1 :].copy()
        steps[..., 0] = False
        return bits[..., : self.n], steps

    def score(self, mask: Mask) -> float:
        """Compute the criterion of one mask.

        Parameters
        ----------
        mask : array_like of bool, shape (2 n - 1,)
            The impulses, and then the steps.

        Returns
        -------
        float
            The objective; lower is better.
        """
        outliers, steps = self.split(mask)
        return self._choose_noise(outliers, np.flatnonzero(steps)).value

    def coefficients(self, mask: ArrayLike) -> Floats:
        """Fit the model of a mask by generalised least squares.

        Parameters
        ----------
        mask : array_like of bool, shape (2 n - 1,)
            The impulses, and then the steps.

        Returns
        -------
        ndarray of shape (q,)
            The first level and the slopes. Any trend is 0 in the middle of the series.
        """
        outliers, steps = self.split(mask)
        step_rows = np.flatnonzero(steps)
        fits = self._build_fits(outliers, *self._choose_noise(outliers, step_rows)[1:])
        swept = fits.solve(fits.locate_steps(step_rows))
        return self._units.unscale_coefficients(swept[-1, : self.q])

    def generate_candidates(self) -> Iterator[tuple[Mask, int]]:
        """Descend from several noise models, by turns over the steps, impulses and noise.

        Yields
        ------
        mask : ndarray of bool
            Each new mask that a round ends with.
        evaluation_count : int
            The number of fits since the previous mask.
        """
        first_outliers, visited, evaluation_count = self._screen_rows(), set(), 0
        first_noises = dict.fromkeys(
            (rho if self.rho is None else self.rho, has_trend and self.trend)
            for rho, has_trend in START_NOISE
        )
        for noise in first_noises:
            outliers, step_rows = first_outliers, np.arange(0)
            for _ in range(MAX_ROUNDS):
                fits = self._build_fits(outliers, *noise)
                search = StepSearch(fits, self._penalty, self.min_length, self.max_steps)
                starts = search.improve(fits.locate_steps(step_rows))
                step_rows = fits.rows[list(starts)]
                outliers = self._update_outliers(fits, starts, outliers, noise[0])
                mask = np.append(outliers, np.zeros(self.n - 1, dtype=bool))
                mask[self.n - 1 + step_rows] = True
                evaluation_count += fits.fit_count
                if mask.tobytes() in visited:
                    break
                visited.add(mask.tobytes())
                noise = self._choose_noise(outliers, step_rows)[1:]
                yield mask, evaluation_count + 1
                evaluation_count = 0

    @property
    def _penalty(self) -> float:
        return self.kappa * math.log(self.n)

    def _build_fits(self, outliers: Mask, rho: float, has_trend: bool) -> StepFits:
        used = np.arange(not self.fit_intercept, self.p + 1 + has_trend, dtype=np.intp)
        return StepFits(self._columns, self._roots, (~outliers).nonzero()[0], rho, used)

    def _choose_noise(self, outliers: Mask, step_rows: Ints) -> NoiseChoice:
        """Cache the last choice, since a run scores each mask that a descent has just scored."""
        key, last = outliers.tobytes() + step_rows.tobytes(), self._last_choice
        if last is None or last[0] != key:
            self._last_choice = last = key, self._compare_noise_models(outliers, step_rows)
        return last[1]

    def _compare_noise_models(self, outliers: Mask, step_rows: Ints) -> NoiseChoice:
        n, choices, rhos = self.n, [], RHO_GRID if self.rho is None else (self.rho,)
        fits = self._build_fits(outliers, rhos[0], self.trend)
        starts = fits.locate_steps(step_rows)
        for rho in rhos:
            if rho != rhos[0]:
                fits.set_rho(rho)
            swept = fits.solve(starts)
            cost = math.log(n) * (rho != 0 and self.rho is None) - math.log1p(-(rho**2))
            rss = swept[-1, -1]
            if self.trend and swept[self.q, self.q] < 0:
                choices.append((n * math.log(rss) + cost + math.log(n), rho, True))
                rss -= swept[-1, self.q] ** 2 / swept[self.q, self.q]
            choices.append((n * math.log(rss) + cost, rho, False))
        value, rho, has_trend = min(choices)
        count = n - len(fits.rows) + len(step_rows)
        if starts:
            lengths = np.diff([0, *starts, len(fits.rows)])
            count += lengths[lengths < self.min_length].sum()
        value += self._penalty * count + n * (2 * math.log(self._units.scale[-1]) - math.log(n))
        return NoiseChoice(float(value), rho, has_trend)

    def _screen_rows(self) -> Mask:
        """Mark the rows far from a running median in any column, which steps do not cause."""
        deviations = np.abs(subtract_running_medians(self._columns, min(MEDIAN_WIDTH, self.n)))
        deviations[-1] *= self._roots
        spreads = compute_location_and_scale(deviations, centred=False)[1]
        distances = (deviations / np.where(spreads > 0, spreads, 1)[:, None]).max(axis=0)
        return self._limit_outliers(distances > MAX_DEVIATION, distances)

    def _update_outliers(self, fits: StepFits, starts: Starts, outliers: Mask, rho: float) -> Mask:
        """Give an impulse to each row where it pays, with the coefficients held fixed."""
        swept = fits.solve(starts)
        residuals = fits.compute_residuals(starts, swept)
        gains = compute_impulse_gains(residuals, self._roots, outliers, rho) / swept[-1, -1]
        ratio = self._penalty / self.n
        kept_gains = np.concatenate([[0], gains * ~outliers, [0]])
        is_new = kept_gains[1:-1] > -math.expm1(-ratio)
        if rho:  # An outlier also raises the gains of its neighbours.
            is_new &= gains >= np.maximum(kept_gains[:-2], kept_gains[2:])
        return self._limit_outliers(is_new | outliers & (gains > math.expm1(ratio)), gains)

    def _limit_outliers(self, outliers: Mask, priorities: Floats) -> Mask:
        if (excess := np.count_nonzero(outliers) - self.max_outliers) > 0:
            rows = np.flatnonzero(outliers)
            outliers[rows[priorities[rows].argsort(kind="stable")[:excess]]] = False
        return outliers
