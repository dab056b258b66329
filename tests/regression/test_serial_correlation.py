"""The note on serially correlated residuals."""

import numpy as np
import pytest
from scipy.signal import lfilter

from metareg import fit


def has_note(result):
    return any("cov='hac'" in note for note in result.notes)


def make_series(correlation, seed=0, row_count=200):
    x, noise = np.random.default_rng(seed).normal(size=(2, row_count))
    return x, x + lfilter([1], [1, -correlation], noise)


@pytest.mark.parametrize("method", ["auto", "ols", "mm"])
@pytest.mark.parametrize("correlation", [0.6, -0.6])
def test_correlation_is_noted_despite_outliers(method, correlation):
    x, y = make_series(correlation)
    y[::40] += 30
    assert has_note(fit(x, y, method))
    assert not has_note(fit(x, y, method, cov="hac"))
    assert not has_note(fit(x, y, method, cluster=np.arange(200) // 10))


def test_correlation_around_a_trend_is_noted():
    x, y = make_series(0.7)
    time = np.arange(200.0)
    assert has_note(fit(np.column_stack([time, x]), y + 10 * time))


def test_independent_or_negligibly_correlated_rows_have_no_note():
    assert not any(has_note(fit(*make_series(0, seed, 50), "ols")) for seed in range(50))
    assert not has_note(fit(*make_series(0.1, row_count=20_000), "ols"))


def test_sorting_gives_no_note():
    x, y = make_series(0)
    assert not has_note(fit(x[y.argsort()], np.sort(y), "ols"))
    assert not has_note(fit(np.sort(x), y - x + 3 * np.sort(x) ** 2, "ols"))


def test_fixed_effects_of_two_rows_give_no_note():
    x, y = make_series(0)
    assert not has_note(fit(np.column_stack([x, np.eye(100).repeat(2, axis=0)[:, 1:]]), y, "ols"))
