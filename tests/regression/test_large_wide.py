"""Penalised fits of large tables: the block solver, leave-one-out errors, approximate path."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Lasso

from metareg import fit, minimize
from metareg.kernels import gram_cache, ridge
from metareg.kernels.block_lasso import BlockLasso
from metareg.problems import SparseLTS, sparse_lts
from metareg.regression import fitted
from metareg.regression.models.factory import build_lasso_model
from metareg.regression.task import FitTask


def make_sparse_data(n, p, nonzero_count, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    X[:, 1:] += X[:, :-1] / 2
    true_slopes = 2.0 * (np.arange(p) < nonzero_count) * (-1) ** (np.arange(p) // 3)
    return X, X @ true_slopes + noise * rng.normal(size=n), true_slopes


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("p", [30, 150])
def test_block_solver_satisfies_kkt_conditions(p, intercept, monkeypatch):
    monkeypatch.setattr(gram_cache, "PANEL", 16)
    monkeypatch.setattr(
        gram_cache, "iter_row_blocks", lambda n, _: np.array_split(range(n), min(n, 2) or 1)
    )
    X, y, _ = make_sparse_data(60, p, 20)
    X[:, 3], X[:, 4], X[:, 5], X[0, 6] = 0, X[:, 2], 100 * X[:, 5], 1e6
    problem, rng = (
        SparseLTS(X, y, fit_intercept=intercept).with_warm_start(),
        np.random.default_rng(0),
    )
    for lam in (1e9, 3, 0.3, 0.003, 1, 0.1):
        weights = np.minimum(1, 9 * rng.random(60)) * (rng.random(60) > 0.1)
        weights[0] = lam > 2  # Removing the extreme row must leave no rounding error.
        refit = problem.with_lam(lam).refit_weighted(weights)
        coefficients = problem.basis.coefficients(refit.beta)
        residuals, slopes = y - problem.design @ coefficients, coefficients[int(intercept) :]
        subgradient = 2 * (weights * residuals) @ X / (weights.sum() * lam)
        assert refit.residuals == pytest.approx(residuals, abs=1e-6)
        assert subgradient[slopes != 0] == pytest.approx(np.sign(slopes[slopes != 0]), abs=1e-4)
        assert np.abs(subgradient).max() < 1 + 1e-4
        assert not intercept or abs(weights @ residuals) < 1e-6


@pytest.mark.parametrize("optimizer", ["auto", "sa", "random"])
def test_interpreted_problem_has_same_objective(optimizer, monkeypatch):
    X, y, _ = make_sparse_data(30, 50, 3)
    monkeypatch.setattr(sparse_lts, "MAX_COMPILED_WORK", 0)
    result = minimize(SparseLTS(X, y, lam=0.5), optimizer, evals=60)
    inliers = ~result.mask
    model = Lasso(0.25, tol=1e-12, max_iter=10**5).fit(X[inliers], y[inliers])
    rss = np.sum((y - model.predict(X))[inliers] ** 2)
    assert result.objective == pytest.approx(rss + inliers.sum() * 0.5 * np.abs(model.coef_).sum())


def test_approximate_leave_one_out_is_close_to_exact():
    X, y, _ = make_sparse_data(200, 300, 10)
    model = build_lasso_model(FitTask(X, y, True, np.arange(300)), None, 0.2).enable_warm_start()
    weights = np.linspace(0.5, 1, 200)
    exact = model.problem.compute_held_out_errors(weights, np.arange(200))
    assert np.std(model.compute_held_out_residuals(weights, 10) - exact) < 0.15 * exact.std()


@pytest.mark.parametrize(
    ("p", "nonzero_count", "noise", "outlier_count"),
    [(200, 200, 0.01, 20), (200, 10, 1, 80), (200, 0, 1, 20), (600, 10, 1, 40), (200, 200, 1, 0)],
)
def test_large_wide_fit_finds_outliers(p, nonzero_count, noise, outlier_count):
    X, y, true_slopes = make_sparse_data(400, p, nonzero_count, noise)
    result = fit(X, y + 20 * noise * (np.arange(400) < outlier_count))
    assert result.path.criterion == "robust approximate leave-one-out error"
    assert result.outliers.tolist() == list(range(outlier_count))
    assert np.abs(result.coefficients[1:] - true_slopes).max() < 0.5 * noise


def test_masked_outliers_are_found_in_dense_fit():
    X, y, _ = make_sparse_data(600, 300, 300, 0.1)
    result = fit(X, y + (np.arange(600) < 60))
    assert np.sum(result.outlier_mask != (np.arange(600) < 60)) <= 3


@pytest.mark.parametrize("options", [{}, {"lam": 0.005}, {"cv": 3}, {"evals": 1}])
def test_large_path_is_robust_to_bad_leverage(options):
    X, y, true_slopes = make_sparse_data(400, 200, 60)
    X[:24] += 2 * true_slopes
    assert fit(X, y, "sparse-lts", **options).outliers.tolist() == list(range(24))


def test_h_increases_to_avoid_interpolation():
    X, y, true_slopes = make_sparse_data(300, 230, 230, 0.01)
    result = fit(X, y + 5 * (np.arange(300) < 6))
    assert result.settings["h"] == (300 + 231 + 1) // 2
    assert result.outliers.tolist() == list(range(6))
    assert result.coefficients[1:] == pytest.approx(true_slopes, abs=0.02)


@pytest.mark.parametrize("lam", [1e-3, 1e-7])
def test_large_interpolating_fit_finds_outliers_in_few_solves(lam, monkeypatch):
    solves, refit = [], BlockLasso.refit
    monkeypatch.setattr(BlockLasso, "refit", lambda self: solves.append(1) or refit(self))
    X, y, _ = make_sparse_data(200, 300, 5)
    result = fit(X, y + 40 * (np.arange(200) < 5), "sparse-lts", lam=lam)
    assert len(result.selected) > 170
    assert result.outliers.tolist() == list(range(5))
    assert len(solves) < 120


def test_path_reaches_least_squares_with_few_spare_rows():
    X, noise, _ = make_sparse_data(260, 240, 0, 0.01)
    true_slopes = np.random.default_rng(1).normal(size=240)
    y = X @ true_slopes + noise
    assert fit(X, y).coefficients[1:] == pytest.approx(true_slopes, abs=0.02)


def test_cross_validation_accepts_folds_whose_paths_end_early():
    X, y, true_slopes = make_sparse_data(300, 400, 30, 0.1)
    result = fit(X, y + 20 * (np.arange(300) < 5), "sparse-lts", cv=4)
    assert result.outliers.tolist() == list(range(5))
    assert result.coefficients[1:] == pytest.approx(true_slopes, abs=0.2)


@pytest.mark.parametrize("collinearity", [1, 1e-3])
def test_updated_factor_and_hat_values_match_numpy(collinearity, monkeypatch):
    monkeypatch.setattr(gram_cache, "PANEL", 16)
    rng = np.random.default_rng(0)
    columns = rng.normal(size=120) + collinearity * rng.normal(size=(70, 120))
    cache, is_chosen = gram_cache.GramCache(columns), np.arange(70) < 50
    for step in range(20):
        if step % 5 == 0:
            weights = rng.random(120) * (rng.random(120) > 0.1)
            cache.update_weights(weights, 70)
        is_chosen[rng.choice(70, step % 4, replace=False)] ^= True
        chosen, factor = cache.factorise(np.flatnonzero(is_chosen), rng.permutation(70))
        design = (columns[chosen] * np.sqrt(weights)).T
        assert sorted(chosen) == np.flatnonzero(is_chosen).tolist()
        assert factor == pytest.approx(np.linalg.cholesky(design.T @ design), abs=1e-6)
        expected = np.sum(np.linalg.qr(design)[0] ** 2, axis=1)
        assert cache.compute_hat_values(chosen) == pytest.approx(expected, abs=1e-4)


def test_confirmed_optimum_ends_perturbation_at_same_objective(monkeypatch):
    X, y, _ = make_sparse_data(50, 250, 4)
    problem = SparseLTS(X, y + 30 * (np.arange(50) < 8), lam=2)
    result = minimize(problem)
    monkeypatch.setattr(SparseLTS, "confirmed_stall_limit", np.inf)
    expected = minimize(problem)
    assert result.objective == pytest.approx(expected.objective)
    assert result.n_evals < expected.n_evals / 2


@pytest.mark.parametrize("cv", [None, 4])
def test_large_lasso_matches_scikit_learn_at_selected_penalty(cv):
    X, y, _ = make_sparse_data(200, 300, 10)
    X, noise, y = stats.zscore(X), 1 / y.std(), stats.zscore(y)
    result = fit(X, y, "lasso", cv=cv)
    expected = Lasso(result.settings["lam"] / 2, tol=1e-12, max_iter=10**5).fit(X, y).coef_
    assert result.coefficients[1:] == pytest.approx(expected, abs=1e-7)
    assert np.abs(result.path.slopes[0]).max() < 1e-9
    assert noise < result.path.errors.min() < 1.4 * noise


@pytest.mark.parametrize(("p", "noise"), [(30, 1), (30, 1e-4), (90, 1)])
def test_gram_and_svd_select_same_ridge(p, noise, monkeypatch):
    X, y, _ = make_sparse_data(60, p, p, noise)
    X[:, -1] = X[:, 0]
    expected = ridge.choose_ridge(X, y, True)
    monkeypatch.setattr(ridge, "MAX_SVD_WORK", 0)
    assert ridge.choose_ridge(X, y, True) == pytest.approx(expected)


def test_summary_works_without_ols_fit(monkeypatch):
    X, y, _ = make_sparse_data(60, 30, 2)
    monkeypatch.setattr(fitted, "MAX_COLUMNS", 20)
    result = fit(X, y, "lasso", lam=0.3)
    assert result.ols is None
    assert "x2" in result.summary()
