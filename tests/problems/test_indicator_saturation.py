"""IndicatorSaturation against dense generalised least squares and brute force."""

import pickle

import numpy as np
import pytest

from metareg import compare, minimize
from metareg.kernels.steps import BLOCK_ROWS, eliminate_steps, sweep_columns
from metareg.problems import IndicatorSaturation
from metareg.problems.indicator_saturation import RHO_GRID
from metareg.problems.step_fits import StepFits
from metareg.testing import check_problem


def make_series(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 1))
    y = 2 * X[:, 0] + rng.normal(size=row_count) + 6 * (np.arange(row_count) >= row_count // 2)
    y[2] += 12
    return X, y


def fit_dense(problem, mask, rho, has_trend):
    n, (outliers, steps) = problem.n, problem.split(mask)
    time = np.arange(n)
    dummies = [np.eye(n)[:, outliers], time[:, None] >= time[steps]]
    design = np.column_stack([problem.design, *dummies, *[np.linspace(-1, 1, n)] * has_trend])
    whitening = np.linalg.inv(np.linalg.cholesky(rho ** abs(time - time[:, None]) / (1 - rho**2)))
    whitening *= 1 if problem.weights is None else np.sqrt(problem.weights)[:, None]
    beta = np.linalg.lstsq(whitening @ design, whitening @ problem.y)[0]
    rss = np.sum((whitening @ (problem.y - design @ beta)) ** 2)
    count = 3 * mask.sum() + has_trend + (rho != 0 and problem.rho is None)
    return n * np.log(rss / n) - np.log(1 - rho**2) + count * np.log(n), beta[: problem.q]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("rho", [None, 0, 0.7])
def test_objective_matches_dense_gls(rho, fit_intercept):
    rng = np.random.default_rng(1)
    # Under unequal weights, an innovation across excluded rows takes its own row's weight.
    weights = rng.uniform(0.5, 2, 30) if rho == 0 else np.full(30, 3.0)
    options = {"fit_intercept": fit_intercept, "weights": weights}
    problem = IndicatorSaturation(*make_series(30), rho=rho, min_length=1, max_steps=8, **options)
    for mask in problem.sample(rng, 12):
        rhos = RHO_GRID if rho is None else [rho]
        fits = [fit_dense(problem, mask, each, trend) for each in rhos for trend in (False, True)]
        value, coefficients = min(fits, key=lambda each: each[0])
        assert problem.objective(mask) == pytest.approx(value)
        assert problem.coefficients(mask)[-1] == pytest.approx(coefficients[-1])


def test_short_level_is_charged_as_impulses():
    X, y = make_series(30)
    mask = np.isin(np.arange(59), [29 + 10, 29 + 13])
    values = [IndicatorSaturation(X, y, min_length=k).objective(mask) for k in (3, 4)]
    assert values[1] - values[0] == pytest.approx(3 * 3 * np.log(30))


@pytest.mark.parametrize("seed", range(4))
def test_auto_attains_the_enumerated_optimum(seed):
    problem = IndicatorSaturation(*make_series(14, seed), max_outliers=2, max_steps=1)
    enumerated = minimize(problem, "exact")
    assert enumerated.proved
    assert minimize(problem).objective == pytest.approx(enumerated.objective)


def test_short_level_in_a_long_series_is_found():
    y = np.random.default_rng(0).normal(size=5000)
    y[3000:3012] += 5
    problem = IndicatorSaturation(np.empty((5000, 0)), y)
    outliers, steps = problem.split(minimize(problem).mask)
    assert (outliers.sum(), np.flatnonzero(steps).tolist()) == (0, [3000, 3012])


def test_problem_meets_the_contract():
    problem = IndicatorSaturation(*make_series(40))
    check_problem(problem)
    result = minimize(problem, evals=50)
    assert result.n_evals <= 50
    assert pickle.loads(pickle.dumps(problem)).objective(result.mask) == result.objective


def test_general_optimizers_do_not_beat_auto():
    problem = IndicatorSaturation(*make_series(40))
    study = compare({"series": problem}, ["auto", "sa", "deap-ga"], seeds=1, evals=500)
    objectives = study.runs.set_index("optimizer").objective
    assert np.isfinite(objectives).all()
    assert objectives["auto"] == objectives.min()


@pytest.mark.parametrize("option", [{"rho": 1}, {"kappa": -1}, {"max_steps": 40}])
def test_invalid_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        IndicatorSaturation(*make_series(40), **option)


def test_products_of_several_blocks_equal_dense_least_squares():
    n, rho = BLOCK_ROWS + 100, 0.6
    rng = np.random.default_rng(0)
    columns, rows = np.vstack([np.ones(n), rng.normal(size=(2, n))]), np.arange(n)
    rows = np.delete(rows, [50, 99, 100, 700])
    fits = StepFits(columns, np.ones(n), rows, 0.0, np.arange(2))
    fits.set_rho(rho)
    low, rss = fits.profile_position((20, 500), 1, 1)
    root = np.linalg.cholesky(rho ** abs(rows - rows[:, None]) / (1 - rho**2))
    positions = [low, 400, low + BLOCK_ROWS - 1, low + BLOCK_ROWS, len(rows) - 1]
    dummies = np.arange(len(rows))[:, None] >= [20, *positions]
    table = np.linalg.solve(root, np.column_stack([columns[:, rows].T, dummies]))
    for index, position in enumerate(positions):
        expected = np.linalg.lstsq(table[:, [0, 1, 3, 4 + index]], table[:, 2])[1][0]
        assert rss[position - low] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("forced_count", [0, 2])
def test_backward_elimination_equals_refitting(forced_count):
    rng = np.random.default_rng(0)
    tables, factors = rng.normal(size=(4, 30, 7)), rng.uniform(0.9, 1.1, 4)

    def score_models(columns):
        residuals = [
            t[:, -1] - t[:, columns] @ np.linalg.pinv(t[:, columns]) @ t[:, -1] for t in tables
        ]
        return np.square(residuals).sum(axis=1) * factors

    fits = tables.mT @ tables
    sweep_columns(fits, fits.diagonal(0, 1, 2).copy(), np.arange(6), np.empty(7))
    order, models, values = eliminate_steps(fits, factors, 0.0, forced_count)
    remaining = list(range(6))
    for stage, removed in enumerate(order):
        scores = score_models(remaining)
        assert (models[stage], values[stage]) == pytest.approx((scores.argmin(), scores.min()))
        reduced = [score_models([k for k in remaining if k != each]).min() for each in remaining]
        assert removed == remaining.pop(0 if stage < forced_count else np.argmin(reduced))
