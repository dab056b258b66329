"""Ridge, lasso and the selection of predictors."""

import numpy as np
import pytest
from scipy import stats

from metareg import datasets, fit
from metareg.problems import SparseLTS


def test_ridge_reduces_error_of_collinear_coefficients():
    errors = []
    for seed in range(20):
        X, y, _, true_coefficients = datasets.contaminated(50, 5, 0.1, "vertical", 10, 0.99, seed)
        errors.append(
            [
                np.sum((fit(X, y, ridge=r).coefficients - true_coefficients) ** 2)
                for r in (0, "auto")
            ]
        )
    unpenalised_error, ridge_error = np.mean(errors, axis=0)
    assert ridge_error < unpenalised_error / 3
    assert "ridge='auto'" in fit(X, y).summary()
    assert "ridge='auto'" not in fit(X, y, ridge="auto").summary()


def test_joint_selection_finds_predictors_and_outliers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 6))
    y = 3 * X[:, 1] - 3 * X[:, 4] + rng.normal(size=80) + 15 * (np.arange(80) < 3)
    result = fit(X, y, "bic", select=True)
    assert (result.selected, result.outliers.tolist()) == (["x2", "x5"], [0, 1, 2])


@pytest.mark.parametrize("options", [{}, {"method": "sparse-lts", "cv": 4}])
def test_wide_data_uses_sparse_lts(options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 300))
    X[:, 7], X[:, 8] = 1, np.arange(60) > 55
    y = 4 * X[:, :3].sum(axis=1) + rng.normal(size=60) + 40 * (np.arange(60) < 5)
    result = fit(X, y, **options)
    assert result.method == "sparse-lts"
    assert ("sparse LTS was used" in result.summary()) == (not options)
    assert result.outliers.tolist() == [0, 1, 2, 3, 4]
    assert result.coefficients[1:4] == pytest.approx(4, abs=1)
    assert len(result.plot("path").axes) == 2


@pytest.mark.parametrize("seed", range(4))
def test_near_saturated_lasso_flags_exactly_the_outliers(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 200))
    y = 4 * X[:, :3].sum(axis=1) + rng.normal(size=40) + 60 * (np.arange(40) < 3)
    result = fit(X, y, "sparse-lts", lam=0.02)
    assert len(result.selected) > 20  # The in-sample residuals are therefore biased low.
    assert result.outliers.tolist() == [0, 1, 2]
    assert (result.rows.p_value[:3] < 0.003).all()


@pytest.mark.parametrize("seed", range(4))
def test_saturated_lasso_flags_nothing_in_clean_data(seed):
    X, y, *_ = datasets.roozbeh(40, 200, share=0, minor=0.1, seed=seed)
    result = fit(X, y, "sparse-lts", lam=0.02)
    assert result.outliers.tolist() == []
    assert result.rows.t.abs().max() < 100


def make_sparse_data(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 120))
    return X, 2 * X[:, :4].sum(axis=1) + rng.normal(size=n)


def test_weighted_held_out_errors_match_scikit_learn():
    from sklearn.linear_model import Lasso

    X, y = make_sparse_data(30, 0)
    weights, folds = np.linspace(0, 1, 30), np.arange(30) % 3
    errors = SparseLTS(X, y, lam=0.6).compute_held_out_errors(weights, folds)
    for held_out in folds == np.arange(3)[:, None]:
        model = Lasso(0.3, tol=1e-12, max_iter=10**5).fit(
            X[~held_out], y[~held_out], weights[~held_out]
        )
        assert errors[held_out] == pytest.approx(y[held_out] - model.predict(X[held_out]), abs=1e-6)


def test_wide_prediction_intervals_cover_new_rows():
    covered, (X_new, y_new) = [], make_sparse_data(500, 99)
    for seed in range(8):
        X, y = make_sparse_data(50, seed)
        band = fit(X, y + 40 * (np.arange(50) < 5)).predict(X_new, "prediction")
        covered.append(np.mean((band.lower < y_new) & (y_new < band.upper)))
    assert 0.92 < np.mean(covered) < 0.99


@pytest.mark.parametrize("seed", range(3))
def test_extreme_cells_do_not_deselect_their_predictor(seed):
    X, y = make_sparse_data(60, seed)
    X[:5, 0] += 20
    result = fit(X, y)
    assert result.outliers.tolist() == [0, 1, 2, 3, 4]
    assert result.coefficients[1] == pytest.approx(2, abs=0.8)


def test_path_extends_to_smaller_lam_for_low_noise():
    X, _ = make_sparse_data(40, 0)
    y = X[:, 0] + 1e-3 * np.random.default_rng(1).normal(size=40)
    assert fit(X, y).coefficients[1] == pytest.approx(1, abs=3e-3)


def test_wide_altscm_chooses_its_ridge():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(50, 2))
    X = factors @ rng.normal(size=(2, 400)) + 0.3 * rng.normal(size=(50, 400))
    y = factors.sum(axis=1) + 0.2 * rng.normal(size=50) + 10 * (np.arange(50) < 4)
    result = fit(X, y, "altscm")
    assert result.settings["ridge"] > 0
    assert result.outliers.tolist() == [0, 1, 2, 3]
    assert "ALTSCM" in result.summary()


def test_lam_is_selected_on_sample_for_many_rows():
    X, y, outliers, _ = datasets.contaminated(40_000, 3, 0.1, "vertical", shift=12)
    result = fit(X, y, "sparse-lts")
    assert result.settings["lam"] == pytest.approx(result.path.lams[result.path.chosen] / 2)
    assert np.mean(result.outlier_mask != outliers) < 1e-3
    assert result.coefficients == pytest.approx(1, abs=0.02)


def test_lasso_matches_scikit_learn():
    from sklearn.linear_model import Lasso

    X, y, *_ = datasets.contaminated(50, 8, share=0)
    X, y = stats.zscore(X), stats.zscore(y)
    result = fit(X, y, "lasso")
    expected = Lasso(result.settings["lam"] / 2, tol=1e-12).fit(X, y).coef_
    assert result.coefficients[1:] == pytest.approx(expected)
