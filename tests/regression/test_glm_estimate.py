"""The estimates, outliers and standard errors of binomial and Poisson fits."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from scipy.special import expit

import metareg
from metareg.regression.methods.glm import fit_trimmed_likelihood
from metareg.regression.task import FitTask
from metareg.support.families import get_family

FAMILIES = {"poisson": sm.families.Poisson(), "binomial": sm.families.Binomial()}
SLOPES = {"poisson": np.array([0.4, -0.3, 0.2]), "binomial": np.array([2, -1.5, 1])}


def generate_table(family, n=300, seed=0, intercept=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    predictor = intercept + X @ SLOPES[family]
    if family == "poisson":
        return X, 1.0 * rng.poisson(np.exp(predictor)), predictor
    return X, 1.0 * (rng.random(n) < expit(predictor)), predictor


def estimate(X, y, family, h=None, **fields):
    task = FitTask(X, 1.0 * y, True, np.arange(X.shape[1]), family=get_family(family), **fields)
    return fit_trimmed_likelihood(task, h)


def fit_statsmodels(X, y, family, **options):
    return sm.GLM(y, sm.add_constant(X), FAMILIES[family], **options).fit(tol=1e-13)


def compute_slope_shift(X, y, family, inliers):
    """Return the largest distance from the inliers' own slopes, in their standard errors."""
    expected, fit = (
        fit_statsmodels(X[inliers], y[inliers], family),
        metareg.fit(X, y, family=family),
    )
    return np.abs((fit.params.to_numpy() - expected.params) / expected.bse)[1:].max(), fit


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(5))
def test_clean_fit_is_maximum_likelihood(family, seed):
    X, y, _ = generate_table(family, seed=seed)
    rng = np.random.default_rng(seed)
    weights, offset = rng.uniform(0.5, 2, len(y)), rng.normal(size=len(y)) / 10
    solution = estimate(X, y, family, weights=weights, offset=offset).solution
    expected = fit_statsmodels(X, y, family, var_weights=weights, offset=offset)
    np.testing.assert_allclose(solution.coefficients, expected.params, atol=1e-9)
    np.testing.assert_allclose(solution.root @ solution.root.T, expected.cov_params(), atol=1e-7)
    assert solution.dispersion == pytest.approx(expected.pearson_chi2 / expected.df_resid)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("count", "position"), [(1, 1e50), (24, 8), (75, 8), (30, 4)])
def test_bad_leverage_is_flagged(family, count, position):
    X, y, _ = generate_table(family, intercept=1.5)
    X[:count, 0], y[:count] = position + X[:count, 0] / 2, 0
    shift, fit = compute_slope_shift(X, y, family, np.arange(len(y)) >= count)
    assert shift < 1.5
    assert fit.outlier_mask[:count].mean() > 0.9
    assert fit.outlier_mask[count:].mean() <= 0.01


@pytest.mark.parametrize(("n", "count"), [(300, 1), (300, 24), (300, 90), (9000, 2)])
def test_inflated_counts_are_flagged(n, count):
    X, y, predictor = generate_table("poisson", n)
    y[:count] = 10 * np.ceil(np.exp(predictor[:count])) + 20
    shift, fit = compute_slope_shift(X, y, "poisson", np.arange(n) >= count)
    assert shift < 1
    assert fit.outlier_mask[:count].all()
    assert fit.outlier_mask[count:].mean() <= 0.01


def test_exclusion_of_unlikely_classes_does_not_inflate_slopes():
    X, y, predictor = generate_table("binomial", 100_000)
    flipped = np.abs(predictor) > np.quantile(np.abs(predictor), 0.97)
    y[flipped] = predictor[flipped] < 0
    shift, fit = compute_slope_shift(X, y, "binomial", ~flipped)
    oracle, uncorrected = (
        fit_statsmodels(X[~rows], y[~rows], "binomial") for rows in (flipped, fit.outlier_mask)
    )
    assert fit.outlier_mask[flipped].all()
    assert shift < 2 < (uncorrected.params[1] - oracle.params[1]) / oracle.bse[1]


@pytest.mark.parametrize("family", FAMILIES)
def test_good_leverage_is_no_outlier(family):
    X, _, _ = generate_table(family)
    X[:15, 0] += 7
    means = get_family(family).compute_mean(1 + X @ SLOPES[family])
    rng = np.random.default_rng(0)
    y = rng.poisson(means) if family == "poisson" else rng.binomial(1, means)
    shift, fit = compute_slope_shift(X, y, family, slice(None))
    assert shift < 0.5
    assert not fit.outlier_mask.any()


def test_extreme_predictor_with_agreeing_class_is_no_separation():
    X, y, _ = generate_table("binomial")
    X[0, 0], y[0] = 1e50, 1
    solution = estimate(X, y, "binomial").solution
    assert not len(solution.separated)
    expected = fit_statsmodels(X[1:], y[1:], "binomial")
    np.testing.assert_allclose(solution.coefficients, expected.params, atol=0.01)


@pytest.mark.parametrize("noise", ["quadratic", "linear", "zeros", "beta-binomial"])
def test_overdispersion_makes_no_outliers_and_widens_bounds(noise):
    X, _, predictor = generate_table("poisson", 1000, intercept=2.0)
    rng, means, trials = np.random.default_rng(0), np.exp(predictor), None
    if noise == "beta-binomial":
        trials, means = rng.integers(10, 60, 1000) * 1.0, expit(predictor - 2)
        y = rng.binomial(trials.astype(int), rng.beta(5 * means, 5 * (1 - means)))
    else:
        rates = {"quadratic": rng.gamma(1, means), "linear": rng.gamma(means / 5, 5)}
        y = rng.poisson(rates.get(noise, means * (rng.random(1000) > 0.3)))
    result = estimate(X, y, "poisson" if trials is None else "binomial", trials=trials)
    solution = result.solution
    assert not result.classification.outliers.any()
    fitted = solution.family.compute_mean(solution.linear_predictor)
    lower, upper = solution.compute_response_bounds(fitted, trials, 0.9)
    assert 0.02 < np.mean(y > upper) < 0.065
    assert np.mean(y < lower) < 0.065


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n", [300, 9000])
def test_rare_classes_and_levels_are_kept(family, n):
    X, y, _ = generate_table(family, n, intercept=-6.0 if family == "binomial" else 1.0)
    levels = np.zeros((n, 2))
    levels[0, 0] = levels[1:4, 1] = 1
    y[:4] = [1, 1, 0, 1] if family == "binomial" else [90, 200, 200, 200]
    X[:4] = 0
    result = estimate(np.c_[X, levels], y, family)
    assert not result.classification.outliers[:4].any()
    assert result.classification.outliers.mean() < 0.001


def test_deletion_scores_match_refits():
    X, y, _ = generate_table("poisson", 60, intercept=3.0)
    y[0] *= 3
    t = estimate(X, y, "poisson").classification.t
    for row in range(8):
        others = np.setdiff1d(np.arange(1, 60), row)
        prediction = fit_statsmodels(X[others], y[others], "poisson").get_prediction(
            np.r_[1, X[row]]
        )
        mean, error = prediction.predicted_mean[0], prediction.se_mean[0]
        score = stats.norm.isf(stats.poisson.sf(y[row], mean) + stats.poisson.pmf(y[row], mean) / 2)
        assert t[row] == pytest.approx(score / np.sqrt(1 + error**2 / mean), rel=0.2, abs=0.1)


@pytest.mark.parametrize("family", FAMILIES)
def test_separated_level_gets_firth_estimate(family):
    X, y, _ = generate_table(family, 100)
    X[:, 2], y[:5] = np.arange(100) < 5, 0
    solution, design = estimate(X, y, family, h=100).solution, sm.add_constant(X)
    model = sm.GLM(y, design, FAMILIES[family])

    def compute_loss(beta):
        return -model.loglike(beta) - np.linalg.slogdet(-model.hessian(beta))[1] / 2

    expected = optimize.minimize(compute_loss, np.zeros(4))
    assert solution.separated.tolist() == [2]
    np.testing.assert_allclose(solution.coefficients, expected.x, atol=1e-3)
    model_error = np.sqrt(np.linalg.inv(-model.hessian(expected.x))[3, 3])
    assert metareg.fit(X, y, family=family).bse.iloc[3] == pytest.approx(model_error, rel=0.3)


def test_complete_separation_names_only_its_predictors():
    X, _, _ = generate_table("binomial", 100)
    result = estimate(X, X[:, 0] + X[:, 2] > 0.5, "binomial")
    assert result.solution.separated.tolist() == [-1, 0, 2]
    assert not result.classification.outliers.any()


def test_saturated_table_gets_model_errors():
    fit = metareg.fit([[0], [1]], [10, 25], family="binomial", trials=50)
    error = np.sqrt(1 / 10 + 1 / 40 + 1 / 25 + 1 / 25)
    assert fit.bse.iloc[1] == pytest.approx(error)
    assert fit.pvalues.iloc[1] == pytest.approx(2 * stats.norm.sf(np.log(4) / error), rel=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n", [200, 7000])
def test_fit_ignores_row_order_seed_and_units(family, n):
    X, y, _ = generate_table(family, n)
    X[:10, 0], y[:10] = 9 + X[:10, 0], 0
    order, scales = np.random.default_rng(0).permutation(n), np.array([1e6, 1, 1e-5])
    first = estimate(X, y, family)
    second = estimate((X[order] + 100) * scales, y[order], family, seed=7)
    np.testing.assert_array_equal(
        first.classification.outliers[order], second.classification.outliers
    )
    np.testing.assert_allclose(
        first.solution.coefficients[1:], second.solution.coefficients[1:] * scales, rtol=1e-6
    )


def test_verified_row_is_kept_and_raw_fit_is_the_problems():
    X, y, _ = generate_table("poisson")
    y[:2] = 100
    kept = estimate(X, y, "poisson", verified=np.arange(len(y)) == 0)
    assert kept.classification.outliers[:2].tolist() == [False, True]
    raw = estimate(X, y, "poisson", reweight=False)
    expected = metareg.problems.TrimmedLikelihood(X, y).coefficients(raw.raw.mask)
    np.testing.assert_allclose(raw.solution.coefficients, expected, atol=1e-7)
