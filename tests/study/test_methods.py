"""`compare_methods`: its measures against plain formulas, and its inputs."""

import random
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import permutation_test
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import HuberRegressor, LinearRegression, RANSACRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import metareg
from metareg import datasets
from metareg.study.methods import data, statistics

simulate = partial(datasets.contaminated, 40, 3, 0.1, "vertical")
compare_methods = partial(metareg.compare_methods, progress=False)


def solve_least_squares(X, y):
    return np.linalg.lstsq(np.c_[np.ones(len(y)), X], y)[0]


class FailsOnPositiveFirstCell(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        if X[0, 0] > 0:
            raise RuntimeError("<b>no</b>")
        self.result = metareg.fit(X, y)
        return self

    def predict(self, X):
        return self.result.predict(X)


def test_simulation_measures_equal_a_plain_loop():
    study = compare_methods({"d": simulate}, ["auto"], 6, trim=0.2)
    rows, deviations = [], []
    for seed in range(6):
        X, y, outliers, truth = simulate(seed=seed)
        new = simulate(seed=seed + data.HELD_OUT_SEED_OFFSET)
        fit = metareg.fit(X, y)
        squares, bounds = np.sort((new.y - fit.predict(new.X)) ** 2), fit.conf_int()[1:]
        deviations.append(fit.coefficients - truth)
        rows.append(
            {
                "coefficient_error": (deviations[-1] ** 2).sum(),
                "prediction_error": squares.mean(),
                "trimmed_prediction_error": squares[:32].mean(),
                "masking": 1 - fit.outlier_mask[outliers].mean(),
                "swamping": fit.outlier_mask[~outliers].mean(),
                "coverage": ((bounds.lower <= 1) & (bounds.upper >= 1)).mean(),
            }
        )
    expected, summary = pd.DataFrame(rows), study.summary().iloc[0]
    pd.testing.assert_frame_equal(study.runs[list(expected)], expected)
    for name, values in expected.items():
        assert summary[[name, f"{name}_se"]].tolist() == pytest.approx(
            [values.mean(), values.sem()]
        )
    assert study.bias().bias.to_numpy() == pytest.approx(np.mean(deviations, axis=0))


def test_table_measures_equal_cross_validation_on_shared_folds():
    X, y = (each.to_numpy(float) for each in datasets.load("stackloss"))
    study = compare_methods((X, y), ["ols", LinearRegression()], 2, folds=4)
    for replication in range(2):
        fold_by_row = np.random.default_rng([replication, 2]).permutation(21) % 4
        squares = np.empty(21)
        for rows in (fold_by_row == fold for fold in range(4)):
            beta = solve_least_squares(X[~rows], y[~rows])
            squares[rows] = (y[rows] - beta[0] - X[rows] @ beta[1:]) ** 2
        runs = study.runs[study.runs.replication == replication]
        assert runs.prediction_error.tolist() == pytest.approx([squares.mean()] * 2)
        trimmed = np.sort(squares)[:16].mean()
        assert runs.trimmed_prediction_error.tolist() == pytest.approx([trimmed] * 2)
    assert study.runs.coefficient_error.isna().all()
    assert study.tests().verdict.tolist() == ["no clear difference"]


def test_held_out_rows_follow_the_training_coefficients_when_those_are_random():
    def draw_exact_sample(seed):
        rng = np.random.default_rng(seed)
        X, beta = rng.normal(size=(20, 2)), rng.normal(size=3)
        return datasets.Simulated(X, beta[0] + X @ beta[1:], np.zeros(20, bool), beta)

    assert compare_methods(draw_exact_sample, "ols", 3).runs.prediction_error.max() < 1e-20


def test_coefficients_are_in_the_units_of_the_data_and_missing_if_nonlinear():
    methods = {
        "ols": "ols",
        "scaled": make_pipeline(StandardScaler(), LinearRegression()),
        "tree": DecisionTreeRegressor(),
    }
    study = compare_methods({"d": simulate}, methods, 3)
    errors = study.runs.pivot(index="replication", columns="method", values="coefficient_error")
    assert errors.scaled.to_numpy() == pytest.approx(errors.ols.to_numpy())
    assert errors.tree.isna().all()
    assert study.main_measures == {"d": "trimmed_prediction_error"}


def test_outliers_of_regressors_are_read():
    study = compare_methods({"d": simulate}, [HuberRegressor(), RANSACRegressor(), Ridge()], [3])
    X, y, outliers, _ = simulate(seed=3)
    huber, ransac, ridge = study.runs.swamping
    assert huber == HuberRegressor().fit(X, y).outliers_[~outliers].mean()
    assert ransac < 0.5
    assert np.isnan(ridge)


def test_text_columns_and_missing_cells_reach_every_method_as_the_same_numbers(frame):
    frame.loc["r7", "a"] = np.nan
    runs = compare_methods({"t": (frame, "y")}, ["ols", "LinearRegression"], 1).runs
    assert runs.prediction_error[0] == pytest.approx(runs.prediction_error[1])


def test_grids_give_labels_and_columns():
    study = compare_methods(("alma", {"n": [30, 40]}), ["Ridge:alpha=1|9", "ols"], 1)
    assert study.datasets == ["alma:n=30", "alma:n=40"]
    assert study.methods == ["Ridge:alpha=1", "Ridge:alpha=9", "ols"]
    assert study.runs.n.tolist() == [30] * 3 + [40] * 3
    assert study.runs.alpha.tolist()[:2] == [1, 9]


def test_a_problem_class_is_a_method():
    methods = {"class": (metareg.problems.LTS, {"reweight": False}), "name": "lts:reweight=false"}
    errors = compare_methods({"d": simulate}, methods, 1).runs.coefficient_error
    assert errors[0] == pytest.approx(errors[1])


def test_a_problem_with_only_a_score_has_no_coefficient_error():
    class TrimmedRange(metareg.problems.SubsetProblem):
        def score(self, mask):
            return np.ptp(self.y[~mask])

    runs = compare_methods({"d": simulate}, (TrimmedRange, {"h": 30, "evals": 50}), 1).runs
    assert runs.error[0] == ""
    assert runs[["coefficient_error", "coverage"]].isna().all(axis=None)


def test_failures_are_recorded_and_rank_last(tmp_path):
    study = compare_methods({"d": simulate}, {"flaky": FailsOnPositiveFirstCell(), "ols": "ols"}, 8)
    expected_count = sum(simulate(seed=seed).X[0, 0] > 0 for seed in range(8))
    summary = study.summary()
    assert summary[["method", "failed"]].to_numpy().tolist() == [
        ["ols", 0],
        ["flaky", expected_count],
    ]
    assert summary.coefficient_error[1] < summary.coefficient_error[0]
    assert study.tests().pairs.tolist() == [8 - expected_count]
    assert f"flaky failed in {expected_count} of 8 runs" in " ".join(str(study).split())
    assert "<b>no" not in study.report(tmp_path / "report.html").read_text()


def test_global_random_state_is_unchanged():
    states = random.getstate(), np.random.get_state()[1].tolist()
    compare_methods({"d": simulate}, RANSACRegressor(), 1)
    assert states == (random.getstate(), np.random.get_state()[1].tolist())


@pytest.mark.parametrize(
    ("sources", "methods", "message"),
    [
        ("almaa", "ols", "Unknown dataset 'almaa'. Did you mean 'alma'"),
        ("alma", "HuberRegresor", "Did you mean 'HuberRegressor'"),
        ("alma", [len], "must be a name, a problem class or a scikit-learn regressor"),
        ("alma", [Ridge(1), Ridge(2)], "'Ridge' is listed twice"),
        ("alma:seed=1", "ols", "is set by each replication"),
        ({"d": lambda seed: simulate()}, "ols", "'d' is invalid: seed=0 and seed=1 gave the same"),
        ({"d": lambda seed: simulate(seed=None)}, "ols", "two different samples"),
        ({"d": lambda seed: 3}, "ols", r"Expected a pair \(X, y\) or a Simulated, not 3"),
        ({"d": simulate()._replace(coefficients=[1])}, "ols", "the intercept and 3 slopes"),
        ({"d": simulate()._replace(outliers=[40])}, "ols", "boolean mask of 40 rows"),
    ],
)
def test_invalid_arguments_are_rejected(sources, methods, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare_methods(sources, methods, 2)


def test_squared_bias_equals_the_mean_product_and_its_jackknife():
    deviations = np.random.default_rng(0).normal(0.3, 1, (7, 3))

    def compute_mean_product(rows):
        return (rows @ rows.T)[~np.eye(len(rows), dtype=bool)].mean()

    jackknife = [compute_mean_product(np.delete(deviations, k, axis=0)) for k in range(7)]
    assert statistics.estimate_squared_bias(list(deviations)) == pytest.approx(
        (compute_mean_product(deviations), np.sqrt(6 * np.var(jackknife)))
    )


@pytest.mark.parametrize(("replications", "tolerance"), [(9, 1e-12), (16, 0.015)])
def test_tests_are_paired_permutation_tests(replications, tolerance):
    study = compare_methods({"d": simulate}, {"ols": "ols", "ridge": Ridge(20)}, replications)
    errors = study.runs.pivot(index="replication", columns="method", values="coefficient_error")
    differences, (test,) = errors.ols - errors.ridge, study.tests("ols").itertuples()
    expected = permutation_test(
        [differences], np.mean, permutation_type="samples", n_resamples=10**6
    )
    assert test.p_holm == pytest.approx(expected.pvalue, abs=tolerance)
    assert [test.difference, test.difference_se] == pytest.approx(
        [differences.mean(), differences.sem()]
    )


def test_more_replications_of_a_table_do_not_make_equal_methods_differ():
    """Two predictors of equal worth differ on any one table, but only by sampling error."""
    rng, p_values = np.random.default_rng(0), []
    for _ in range(100):
        row_differences = rng.normal(size=50)
        by_fold = np.array(
            [rng.permutation(row_differences).reshape(5, 10).mean(1) for _ in range(50)]
        )
        p_values.append(statistics.run_paired_tests([(by_fold, 0 * by_fold)], True)[0].p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.1
