"""The tests against brute force and under the null hypothesis, and the bars of the rank plot."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from metareg.study.analysis import permutation
from metareg.study.analysis.statistics import (
    adjust_holm,
    compare_across_problems,
    run_pairwise_tests,
)
from metareg.study.output.plots.ranks import _find_tied_groups


def test_holm_preserves_order_and_clips_at_one():
    assert adjust_holm(np.array([0.04, 0.01, 0.7, 0.03, 0.6])) == pytest.approx(
        [0.12, 0.05, 1, 0.12, 1]
    )


def test_tied_pair_does_not_affect_other_pairs():
    runs = pd.DataFrame({"problem": "p", "optimizer": list("abc") * 10, "run_rank": [1, 1, 2] * 10})
    tests = run_pairwise_tests(runs.assign(refused=False))
    assert list(tests.a12) == [0.5, 1, 1]
    assert list(tests.verdict) == ["no clear difference", "better", "better"]
    assert tests.p_holm[0] == 1


def sample_tied_values(seed, *shape):
    return np.random.default_rng(seed).choice(3, shape, p=[0.7, 0.2, 0.1]).astype(float)


@pytest.mark.parametrize(("m", "n"), [(1, 5), (6, 6), (8, 4)])
def test_the_rank_sum_test_matches_enumeration(m, n):
    for values in sample_tied_values(m, 10, m + n):
        ranks = stats.rankdata(values) - (m + n + 1) / 2
        sums = np.abs([sum(each) for each in itertools.combinations(ranks, m)])
        _, (p,) = permutation.run_rank_sum_tests([(values[:m], values[m:])])
        assert p == pytest.approx(np.mean(sums >= sums[0]))
        assert p >= permutation.compute_min_p_value(m, n)


@pytest.mark.parametrize(("runs", "a", "b"), [(10, 10, 6), (200, 150, 132)])
def test_two_outcomes_give_fishers_test(runs, a, b):
    _, (p,) = permutation.run_rank_sum_tests([(np.arange(runs) >= a, np.arange(runs) >= b)])
    assert p == pytest.approx(stats.fisher_exact([[a, runs - a], [b, runs - b]]).pvalue, rel=0.1)


def test_friedmans_test_matches_enumeration():
    table = np.array([[1, 2, 3], [1, 2.5, 2.5], [1.5, 1.5, 3], [2, 1, 3], [1, 2.5, 2.5]])
    tables = np.array(list(itertools.product(*map(itertools.permutations, table))))
    statistics = np.square(tables.sum(axis=1)).sum(axis=1)
    exact = np.mean(statistics >= statistics[0])
    assert permutation.run_friedman_test(table) == pytest.approx(exact, abs=0.004)


@pytest.mark.parametrize("count", [2, 4])
def test_tied_problems_change_no_p_value(count):
    rows = stats.rankdata(sample_tied_values(0, 12, count) + np.arange(count) // 2, axis=1).tolist()
    before, after = (
        compare_across_problems(pd.DataFrame(rows + [[(count + 1) / 2] * count] * ties))
        for ties in (0, 9)
    )
    assert before.p_value == after.p_value
    assert before.pairwise.equals(after.pairwise)


@pytest.mark.parametrize("runs", [5, 10, 40])
def test_the_pairwise_test_keeps_its_level_with_heavy_ties(runs):
    _, p_values = permutation.run_rank_sum_tests(
        sample_tied_values(0, 4000, 2, runs), permutation_count=1999
    )
    assert 0 < np.mean(p_values < 0.05) <= 0.05


def test_the_sign_test_keeps_its_level_with_heavy_ties():
    tables = stats.rankdata(sample_tied_values(0, 4000, 30, 2), axis=2)
    assert 0 < np.mean([permutation.run_friedman_test(table) < 0.05 for table in tables]) <= 0.05


def test_friedmans_test_keeps_its_level_with_heavy_ties():
    # Under the null hypothesis each relabelling is equally likely, so this is the level itself.
    rows = [(1, 2.5, 2.5)] * 3 + [(1.5, 1.5, 3)] * 3 + [(1, 2, 3), (2, 2, 2)]
    tables = np.array(list(itertools.product(*(set(itertools.permutations(r)) for r in rows))))
    _, firsts, counts = np.unique(tables.sum(axis=1), axis=0, return_index=True, return_counts=True)
    rejected = [permutation.run_friedman_test(table) < 0.05 for table in tables[firsts]]
    assert 0 < np.average(rejected, weights=counts) <= 0.05


def test_the_post_hoc_tests_keep_their_level_beside_a_real_difference(monkeypatch):
    monkeypatch.setattr(permutation, "PERMUTATION_COUNT", 199)
    tables = stats.rankdata(sample_tied_values(0, 300, 30, 4) + np.array([0, 0, 0, 5]), axis=2)
    pairs = np.array([compare_across_problems(pd.DataFrame(table)).pairwise for table in tables])
    assert (pairs[:, 3, :3] < 0.05).all()
    assert 0 < np.mean(pairs[:, :3, :3].min(axis=(1, 2)) < 0.05) <= 0.05


def test_tied_groups_are_maximal_intervals():
    ranks = np.array([1, 1.5, 1.9, 2.6, 5])
    p_values = np.where(np.abs(ranks[:, None] - ranks) < 1, 0.5, 0.01)
    assert _find_tied_groups(p_values) == [(0, 2), (2, 3)]
    assert _find_tied_groups(np.array([[1, 0.01, 1], [0.01, 1, 1], [1, 1, 1]])) == [(1, 2)]
    assert _find_tied_groups(np.full((3, 3), np.nan)) == [(0, 2)]
