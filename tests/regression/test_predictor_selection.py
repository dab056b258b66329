"""`select=True`: the subset search, robust selection, and inference after it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from metareg import datasets, fit
from metareg.regression.inference.post_selection import Evidence
from metareg.regression.selection import subset_search
from metareg.regression.selection.subset_search import SubsetCriterion, find_best_subset
from metareg.regression.selection.terms import Terms

FORMULA = "y ~ a * b + c + bs(d, df=4) + e + g + k"
EXPECTED = ["a", "b", "c", "g[T.q]", "g[T.r]", "a:b"]


def simulate_arrays(seed, n=200, p=8):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return rng, X, X[:, 0] - X[:, 1] + rng.normal(size=n)


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(rng.normal(size=(n, 7)), columns=[*"abcde", "shift", "noise"])
    frame["g"], frame["k"] = rng.choice([*"pqr"], n), rng.choice([*"uvw"], n)
    frame["unit"], frame["w"] = [f"u{i % 80}" for i in range(n)], rng.uniform(0.5, 2, n)
    frame["y"] = frame.a * frame.b + 2 * frame.c + 2 * (frame.g == "q") + frame.noise
    frame.loc[:9, "y"] += 25
    return frame


def build_criterion(X, y, terms):
    factor = np.linalg.qr(np.column_stack([X, y]), mode="r")
    return SubsetCriterion(factor, terms, np.bincount(terms.owners) * np.log(len(y)), len(y), 0.0)


def compute_bic(X, y):
    residuals = y - X @ np.linalg.lstsq(X, y)[0]
    return len(y) * np.log(residuals @ residuals) + X.shape[1] * np.log(len(y))


@pytest.mark.parametrize("seed", range(30))
def test_search_equals_enumeration_with_groups_and_hierarchy(seed):
    rng, owners = np.random.default_rng(seed), np.array([0, 1, 1, 2, 3, 4, 4, 4, 5, 6])
    X = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 10)) + 0.4 * rng.normal(size=(40, 10))
    y = X @ (rng.normal(size=10) * (rng.random(10) < 0.5)) + rng.normal(size=40)
    requires = np.eye(7, dtype=bool)
    requires[5, [0, 1]] = requires[6, [0, 2]] = True
    subsets = [np.array(bits) for bits in itertools.product([False, True], repeat=7)]
    feasible = [bits for bits in subsets if not requires[bits][:, ~bits].any()]
    expected = min(feasible, key=lambda bits: compute_bic(X[:, bits[owners]], y))
    assert (find_best_subset(build_criterion(X, y, Terms(owners, requires))) == expected).all()


def test_local_search_reaches_a_subset_that_no_flip_improves():
    p = subset_search.MAX_BRANCHED_TERMS + 8
    rng, X, _ = simulate_arrays(0, 120, p)
    X += X[:, :1]
    y = X[:, :10].sum(axis=1) / 3 + rng.normal(size=120)
    best = find_best_subset(build_criterion(X, y, Terms(np.arange(p), np.eye(p, dtype=bool))))
    neighbours = [compute_bic(X[:, best ^ flip], y) for flip in np.eye(p, dtype=bool)]
    assert compute_bic(X[:, best], y) < min(neighbours)


@pytest.mark.parametrize("method", ["auto", "lts"])
def test_hbk_keeps_its_outliers_and_good_leverage_points(method):
    result = fit(*datasets.load("hbk"), method, select=True)
    assert (result.outliers.tolist(), result.selected) == (list(range(10)), [])


def test_result_is_the_default_fit_of_the_selected_predictors():
    _, X, y = simulate_arrays(1)
    X[:20] += 6
    y[:20] += 15
    result, expected = fit(X, y, select=True), fit(X[:, :2], y)
    assert result.selected == ["x1", "x2"]
    assert result.outliers.tolist() == expected.outliers.tolist() == list(range(20))
    np.testing.assert_allclose(result.coefficients[:3], expected.coefficients)


def test_error_in_a_deselected_predictor_is_no_outlier():
    _, X, y = simulate_arrays(1)
    X[:20, 5] += 50
    result = fit(X, y, select=True)
    assert (result.selected, len(result.outliers)) == (["x1", "x2"], 0)
    assert result.bse["x6"] > 0.05  # The errors do not make its slope look precisely 0.


@pytest.mark.parametrize("seed", range(5))
def test_errors_in_a_weak_predictor_do_not_deselect_it(seed):
    rng, X, y = simulate_arrays(seed, 400)
    y += 0.3 * X[:, 2]
    X[:40, 2] = rng.normal(10, 1, 40)
    assert "x3" in fit(X, y, select=True).selected


def test_selection_ignores_order_units_and_seed():
    rng, X, y = simulate_arrays(2, 80, 12)
    X[:8] += 5
    rows, columns, units = rng.permutation(80), rng.permutation(12), 10 ** rng.uniform(-6, 6, 12)
    expected = fit(X, y, select=True)
    result = fit(((X + 3) * units)[rows][:, columns], y[rows], seed=5, select=True)
    for name in "params", "bse":
        slopes = getattr(expected, name).to_numpy()[1:] / units
        np.testing.assert_allclose(getattr(result, name)[1:], slopes[columns], rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"cluster": "unit"},
        {"cov": "hac"},
        {"ridge": "auto"},
        {"keep": [20]},
        {"reweight": False},
    ],
    ids=str,
)
def test_terms_are_selected_whole_with_their_main_effects(frame, options):
    result = fit(FORMULA, data=frame, select=True, **options)
    assert (result.selected, result.redundant) == (EXPECTED, [])
    assert result.outlier_mask[:10].all()


def test_offset_is_subtracted_before_selection(frame):
    shifted = frame.assign(y=frame.y + frame["shift"])
    assert fit(f"{FORMULA} + shift", data=shifted, select=True).selected != EXPECTED
    result = fit(f"{FORMULA} + shift", data=shifted, offset=frame["shift"], select=True)
    assert result.selected == EXPECTED


def test_absorbed_factor_stays(frame):
    result = fit("y ~ c + e + unit", data=frame, select=True)
    assert result.selected[0] == "c" and len(result.selected) == 80
    np.testing.assert_allclose(np.diag(result.cov_params()), result.bse**2)


@pytest.mark.parametrize("formula", ["noise ~ a + c", "noise ~ a + c - 1"])
def test_nothing_is_selected_from_noise(frame, formula):
    result = fit(formula, data=frame, select=True)
    assert result.selected == [] and (result.bse > 0).all()
    assert "Deselected, with a coefficient of 0: a, c." in result.summary()
    bounds = result.predict(frame, "prediction")
    assert 0.93 < frame.noise.between(bounds.lower, bounds.upper).mean() < 0.98


def test_exact_fit_and_dominant_predictor():
    _, X, y = simulate_arrays(1)
    assert fit(X, 1 + 2 * X[:, 3], select=True).selected == ["x4"]
    assert fit(X, y + 1e8 * X[:, 3], select=True).selected == ["x1", "x2", "x4"]


def test_clusters_keep_out_useless_cluster_level_predictors():
    rng, clusters, counts = np.random.default_rng(0), np.arange(600) // 15, np.zeros(2)
    for _ in range(10):
        X, y = rng.normal(size=(40, 6))[clusters], rng.normal(size=40)[clusters]
        y = y + rng.normal(size=600)
        counts += [len(fit(X, y, cluster=each, select=True).selected) for each in (clusters, None)]
    assert counts[0] <= 6 < 15 <= counts[1]


def test_heteroscedasticity_lets_in_few_useless_predictors():
    false_count = 0
    for seed in range(25):
        rng, X, _ = simulate_arrays(seed, 400, 4)
        X = np.column_stack([X[:, 0], X[:, 1:] * np.abs(X[:, :1])])
        false_count += len(fit(X, rng.normal(size=400) * X[:, 0], select=True).selected)
    assert false_count <= 6


def test_bad_arguments_are_refused():
    _, X, y = simulate_arrays(0, 30, 40)
    with pytest.raises(ValueError, match="least squares on all 40 predictors"):
        fit(X, y, ridge=1.0, select=True)
    with pytest.raises(ValueError, match="select must be True or False, not 'x1'"):
        fit(X[:, :2], y, select="x1")


def test_variance_factor_gives_the_truncated_normal_p_value():
    factor = Evidence(3.5**2, 2.3**2).compute_variance_factor(1)
    assert 2 * stats.norm.sf(3.5 / factor**0.5) == pytest.approx(stats.truncnorm.sf(3.5, 2.3, 99))


@pytest.mark.parametrize("method", ["auto", "bic"])
def test_deselected_error_is_the_full_one_widened_by_its_estimate(method):
    _, X, y = simulate_arrays(1)
    options = {"h": 1.0} if method == "auto" else {"max_outliers": 0}
    result, full = fit(X, y, method, select=True, cov="classical", **options), fit(X, y, "ols")
    assert result.selected == ["x1", "x2"]
    np.testing.assert_allclose(result.bse[3:], np.hypot(full.bse, full.params)[3:])
    assert (result.bse[1:3] > full.bse[1:3]).all()
    assert "They allow for selection" in result.summary()


def test_tests_and_intervals_share_one_covariance(frame):
    result = fit("y ~ a * b + c + e", data=frame, select=True)
    np.testing.assert_allclose(result.anova().p_value, result.pvalues[1:], rtol=1e-6)
    assert result.wald_test("e = 0.2").statistic == pytest.approx((0.2 / result.bse["e"]) ** 2)
    rows = frame[:5]
    design = np.column_stack([np.ones(5), rows.a, rows.b, rows.c, rows.e, rows.a * rows.b])
    errors = np.sqrt(np.sum(design @ result.cov_params().to_numpy() * design, axis=1))
    bounds = result.predict(rows, "confidence")
    np.testing.assert_allclose((bounds.upper - bounds.prediction) / errors, 1.97, rtol=0.01)


@pytest.mark.parametrize("method", ["auto", "aic"])
def test_selected_null_predictors_are_rarely_significant(method):
    p_values = []
    for seed in range(40):
        table = fit(*simulate_arrays(seed, 60, 14)[1:], method, select=True).table[3:]
        p_values += table.p_value[table.coefficient != 0].tolist()
    assert len(p_values) > 15 and np.mean(np.less(p_values, 0.05)) < 0.15


def test_criterion_has_no_errors_without_a_full_model():
    _, X, y = simulate_arrays(0, 20, 25)
    assert fit(X, y, "bic", select=True, max_predictors=3, evals=2000).bse.isna().all()


def test_good_leverage_points_can_be_the_only_evidence_for_a_predictor():
    rng, X, y = simulate_arrays(1)
    X[:10, 2] = rng.uniform(-100, 100, 10)
    y += 0.1 * X[:, 2]
    result = fit(X, y, select=True)
    assert result.selected == ["x1", "x2", "x3"]
    assert result.outliers.tolist() == fit(X[:, :3], y).outliers.tolist()
