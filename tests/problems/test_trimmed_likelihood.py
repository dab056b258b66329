"""TrimmedLikelihood against statsmodels, SciPy and enumeration."""

import itertools
import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize
from scipy.special import expit

import metareg
from metareg.problems import TrimmedLikelihood
from metareg.support.errors import InvalidDataError
from metareg.testing import check_problem


def generate_table(family, n=40, seed=0):
    rng = np.random.default_rng(seed)
    X, offset = rng.normal(size=(n, 2)), rng.normal(size=n) / 3
    options = {"offset": offset, "weights": rng.uniform(0.5, 2, n)}
    predictor = 1 + X @ [0.5, -0.4] + offset
    if family == "poisson":
        return X, rng.poisson(np.exp(predictor)), options
    trials = rng.integers(1, 20, n)
    return X, rng.binomial(trials, expit(predictor)), options | {"trials": trials}


def fit_statsmodels(X, y, kept, offset, weights, trials=None):
    family = sm.families.Poisson() if trials is None else sm.families.Binomial()
    trials = 1 if trials is None else trials[kept]
    design, weights = sm.add_constant(X[kept]), weights[kept] * trials
    return sm.GLM(y[kept] / trials, design, family, offset[kept], var_weights=weights).fit(
        tol=1e-12
    )


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_unpenalised_objective_is_deviance_of_kept_rows(family):
    X, y, options = generate_table(family)
    problem = TrimmedLikelihood(X, y, family, ridge=0, **options)
    for mask in problem.sample(np.random.default_rng(0), 3):
        expected = fit_statsmodels(X, y, ~mask, **options)
        assert problem.objective(mask) == pytest.approx(expected.deviance, rel=1e-9)
        np.testing.assert_allclose(problem.coefficients(mask), expected.params, atol=1e-7)


def test_ridge_penalises_standardised_coefficients():
    X, y, _ = generate_table("poisson", n=41)
    problem, centred = TrimmedLikelihood(X, y, h=41, ridge=7), X - np.median(X, axis=0)
    scales = np.sort(np.abs(centred), axis=0)[20]
    design, origin = sm.add_constant(centred / scales), np.median(np.log(y + 0.5))

    def compute_objective(beta):
        return sm.families.Poisson().deviance(y, np.exp(origin + design @ beta)) + 7 * beta @ beta

    expected = optimize.minimize(compute_objective, np.zeros(3)).fun
    assert problem.objective(np.zeros(41, dtype=bool)) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_auto_finds_enumerated_optimum(family):
    for seed in range(4):
        X, y, options = generate_table(family, 14, seed)
        problem = TrimmedLikelihood(X, y, family, h=11, **options)
        masks = [problem.as_rows(rows) for rows in itertools.combinations(range(14), 3)]
        assert metareg.minimize(problem).objective == pytest.approx(problem.objective(masks).min())


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_problem_passes_contract_and_pickles(family):
    X, y, options = generate_table(family)
    problem = TrimmedLikelihood(X, y, family, **options)
    check_problem(problem)
    mask = problem.sample(np.random.default_rng(0), 1)[0]
    assert pickle.loads(pickle.dumps(problem)).objective(mask) == problem.objective(mask)


def test_default_h_keeps_half_of_rare_class():
    X = np.random.default_rng(0).normal(size=(100, 2))
    assert TrimmedLikelihood(X, np.arange(100) < 6, "binomial").h == 97
    assert TrimmedLikelihood(X, np.arange(100) >= 6, "binomial").h == 97
    assert TrimmedLikelihood(X, np.arange(100)).h == 75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "binomial"}, "Row 2"),
        ({"offset": [1, 2]}, "offset needs 6 values"),
        ({"offset": np.inf}, "offset"),
        ({"family": "binomial", "trials": 4}, "Row 5"),
    ],
)
def test_invalid_data_is_refused(options, message):
    with pytest.raises(InvalidDataError, match=message):
        TrimmedLikelihood(np.arange(6.0)[:, None], np.arange(6), **options)
