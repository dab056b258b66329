"""The kernels of the default fit equal their definitions in NumPy and SciPy."""

import numpy as np
import pytest
from numpy.polynomial import hermite_e
from scipy import stats

from metareg import fit
from metareg.kernels import mixture
from metareg.kernels.cells import fit_cell_model
from metareg.kernels.parameters import CELLS
from metareg.kernels.score_tests import GEARY_SD, compute_shape_statistics, find_best_term
from metareg.kernels.shared_linalg import get_shared_linalg
from metareg.kernels.spread import compute_location_and_scale, compute_outlyingness
from metareg.problems import LTS
from metareg.regression.classification.terms import FITTED, Term, TermBasis
from metareg.regression.classification.transforms import KNOTS, describe_column
from metareg.regression.columns import classify_columns


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_mixed_columns(rng, n):
    with_sentinels = np.where(rng.random(n) < 0.3, 999, rng.normal(size=n))
    return np.array(
        [
            rng.lognormal(size=n),
            rng.poisson(0.4, n),
            rng.poisson(9, n),
            np.arange(n) % 2,
            with_sentinels,
        ]
    )


@pytest.mark.parametrize("n", [8, 41, 300])
@pytest.mark.parametrize("centred", [True, False])
def test_scale_is_median_nonzero_deviation(rng, n, centred):
    columns = np.vstack([make_mixed_columns(rng, n), np.zeros(n)])
    for column, centre, scale in zip(
        columns, *compute_location_and_scale(columns, centred), strict=True
    ):
        assert centre == np.median(column) * centred
        deviations = np.abs(column - centre)[column != centre]
        assert scale == (np.quantile(deviations, 0.5, method="lower") if len(deviations) else 0)


def test_outlyingness_ignores_dummies_and_constants(rng):
    X = rng.normal(size=(40, 3))
    deviations = np.abs(X - np.median(X, axis=0))
    expected = np.sum((deviations / np.quantile(deviations, 0.5, 0, method="lower")) ** 2, axis=1)
    assert compute_outlyingness(np.c_[np.arange(40) < 5, X, np.ones(40)])[0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("n", [41, 300])
def test_column_shape_caps_counts_at_their_median(rng, n):
    for column in make_mixed_columns(rng, n):
        actual, (values, counts) = describe_column(column), np.unique(column, return_counts=True)
        assert np.array_equal(actual.values, values) and np.array_equal(actual.counts, counts)
        capped_counts = np.minimum(counts, np.quantile(counts, 0.5, method="higher"))
        low, high = np.quantile(values.repeat(capped_counts), [0.1, 0.9], method="inverted_cdf")
        centre = np.interp(
            capped_counts.sum() / 2, capped_counts.cumsum() - capped_counts / 2, values
        )
        assert actual[2:] == pytest.approx((centre, centre - low, high - centre))


def test_terms_are_hermite_polynomials_of_normal_scores(rng):
    X, slopes = make_mixed_columns(rng, 200).T, rng.normal(size=5)
    terms, X_new = TermBasis(X, 0.0, classify_columns(X), slopes), 1.5 * X
    for j in FITTED, 0, 1, 4:
        training_values, x = (X @ slopes, X_new @ slopes) if j == FITTED else (X[:, j], X_new[:, j])
        knots = np.sort(training_values)[(KNOTS * len(training_values)).astype(int)]
        u = np.interp(
            x, knots, stats.norm.ppf(stats.percentileofscore(training_values, knots, "mean") / 100)
        )
        expected = hermite_e.hermevander(u, 3)[:, 1:] * [1, 0.7, 0.5]
        actual = terms.compute_values(X_new, 0.0, [Term(j, degree) for degree in (1, 2, 3)])
        assert pytest.approx(expected, abs=1e-2 if j == FITTED else 1e-9) == actual.T
    assert terms.compute_values(X, 0.0, [Term(FITTED, 0, 3)])[0] == pytest.approx(X[:, 3] - 0.5)


@pytest.mark.parametrize("size", [3, 60])
def test_score_test_gives_half_the_reduction_in_weighted_rss(rng, size):
    current_terms, candidates = rng.normal(size=(size, 200)), rng.normal(size=(4, 200))
    weights, errors = rng.random(200), rng.normal(size=200) + candidates[2] + current_terms[0]
    candidates[0] = current_terms[0]

    def compute_weighted_rss(columns):
        return np.linalg.lstsq((columns * weights**0.5).T, errors * weights**0.5)[1][0]

    best, margin = find_best_term(candidates, np.arange(4.0), current_terms, weights, errors)
    gain = (
        compute_weighted_rss(current_terms)
        - compute_weighted_rss(np.vstack([current_terms, candidates[2]]))
    ) / 2
    assert best == 2 and margin == pytest.approx(gain - 2, rel=1e-5)


def test_shape_statistics_use_only_inliers(rng):
    rows, candidate_outliers = mixture.PackedRows(rng.random((14, 100))), np.arange(100) < 10
    rows.t[:] = rng.lognormal(size=100) - 1
    inliers = rows.inlier > 0.5
    t, remaining_t = rows.t[inliers], rows.t[inliers & ~candidate_outliers]
    geary = np.abs(remaining_t).mean() / np.sqrt(np.mean(remaining_t**2))
    tail = (np.sqrt(2 / np.pi) - geary) * np.sqrt(len(remaining_t)) / GEARY_SD
    expected = len(t), stats.skew(t) * np.sqrt(len(t) / 6), tail
    assert compute_shape_statistics(rows, candidate_outliers) == pytest.approx(expected)


def test_cell_model_uses_shrunken_within_group_covariance(rng):
    design = np.array([np.ones(80), np.arange(80) % 2])
    scores, inliers = (
        rng.normal(size=(4, 4)) @ rng.normal(size=(4, 80)) + design[1],
        np.arange(80) > 9,
    )
    means, whitening = np.zeros((4, 2)), np.zeros((4, 4))
    fit_cell_model(
        np.vstack([design, scores]),
        1.0 * inliers,
        *np.zeros((2, 6, 6)),
        means,
        whitening,
        get_shared_linalg(),
    )
    assert (
        pytest.approx(np.linalg.lstsq(design.T[inliers], scores.T[inliers])[0], abs=1e-6) == means.T
    )
    covariance = np.cov((scores - means @ design)[:, inliers], ddof=2)
    covariance = np.where(np.eye(4), covariance + CELLS.min_scale**2, covariance * (1 - 3 / 68))
    for j in range(4):
        precision = np.linalg.inv(covariance if j == 3 else covariance[:3, :3])[j]
        assert whitening[j, : len(precision)] == pytest.approx(
            precision / precision[j] ** 0.5, 1e-4
        )


def test_batched_log_likelihood_equals_sum_over_rows(rng):
    n, x = 3000, rng.normal(size=3000)
    columns, inactive = np.array([np.ones(n), x, x + rng.standard_t(3, n)]), np.zeros(n, dtype=bool)
    priors = np.ones(n), np.ones(n), np.zeros(n)
    inputs = mixture.MixtureInputs(~inactive, np.zeros(n), *priors, False, 0.4, True, 1e-9)
    rows = mixture.allocate_rows(n)
    rows.inlier[:] = rows.precision[:] = 1
    start = inputs, rows.values, mixture.NoiseScales(), mixture.MixtureTotals()
    terms = columns, np.empty(2), np.empty((0, n)), np.empty(0)
    totals = mixture.run_em(*start, *terms, 3, -np.inf, *mixture.allocate_workspace(2, 0, n))[2]
    inlier = rows.inlier_peak * stats.t.pdf(rows.t, totals.t_df) / stats.t.pdf(0, totals.t_df)
    assert totals.log_likelihood == pytest.approx(np.log(inlier + rows.outlier_density).sum())


@pytest.mark.parametrize("n", [40, 900])
def test_default_search_reports_the_objective_of_its_mask(rng, n):
    X = np.vander(rng.uniform(5, 6, n), 5)[:, :-1]
    y = X.sum(axis=1) + 1e-4 * rng.normal(size=n) + 1e6 * (np.arange(n) < 4)
    raw = fit(X, y).raw
    assert raw.objective == pytest.approx(LTS(X, y).objective(raw.mask), rel=1e-8)
