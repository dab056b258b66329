import numpy as np
import pytest

from metareg import datasets
from metareg.datasets.generators import clustered


def test_alma_matches_published_design():
    X, y, outliers, coefficients = datasets.alma(n=20_000, share=0.1)
    assert outliers.sum() == 2000
    assert np.corrcoef(X.T)[0, 1] == pytest.approx(0.3 / np.hypot(0.3, 0.15), abs=0.01)
    assert X[:, 4].var() == pytest.approx(4, rel=0.05)
    assert (y - coefficients[0] - X @ coefficients[1:])[~outliers].std() == pytest.approx(
        1, rel=0.03
    )
    assert abs(np.corrcoef(datasets.alma(20_000, collinear=False).X.T)[0, 1]) < 0.03


def test_roozbeh_matches_published_design():
    X, _, outliers, coefficients = datasets.roozbeh()
    assert (X.shape, outliers.sum()) == ((55, 450), 14)
    assert coefficients[1:7].tolist() == [-1.5, 2, 2.5, 4, -3, 5]


def test_cluster_has_requested_distance_width_and_shift():
    X, y, outliers, coefficients = clustered(n=10_000, p=4, distance=7, width=0.5, shift=20)
    assert outliers.sum() == 3000
    assert np.linalg.norm(X[outliers].mean(axis=0)) == pytest.approx(7, abs=0.05)
    assert np.c_[X, y][outliers].std(axis=0) == pytest.approx(0.5, rel=0.05)
    assert y[outliers].mean() - y[~outliers].mean() == pytest.approx(20, abs=0.1)
    assert (y - coefficients[0] - X @ coefficients[1:])[~outliers].std() == pytest.approx(
        1, rel=0.03
    )


def test_series_has_requested_steps_and_correlation():
    X, y, outliers, _ = datasets.level_shifts(30_000, steps=2, size=3, share=0, rho=0.6)
    levels = (y - 1 - X[:, 0]).reshape(3, -1)
    assert abs(np.diff(levels.mean(axis=1))) == pytest.approx(3, abs=0.1)
    assert np.cov(levels[0, 1:], levels[0, :-1])[0] == pytest.approx([1, 0.6], abs=0.06)
    assert not outliers.any()


@pytest.mark.parametrize("kind", ["leverage", "vertical"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_generalized_outliers_contradict_the_model(family, kind):
    X, y, outliers, beta = datasets.generalized(20_000, family=family, share=0.01, kind=kind)
    means = np.exp(beta[0] + X @ beta[1:])
    means = means / (1 + means) if family == "binomial" else means
    assert outliers.sum() == 200
    assert (y - means)[~outliers].mean() == pytest.approx(0, abs=0.04)
    assert abs(y - means)[outliers].mean() > 2.5 * abs(y - means)[~outliers].mean()
