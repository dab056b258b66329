"""Outlier detection on classic and simulated datasets."""

import numpy as np
import pytest

from metareg import datasets, fit


def to_one_based(labels):
    return [label + 1 for label in labels]


@pytest.mark.parametrize("seed", range(3))
def test_known_outliers_of_classic_datasets_are_flagged(seed):
    def find_flagged_rows(name):
        result = fit(*datasets.load(name), seed=seed)
        return set(to_one_based(result.outliers)), set(to_one_based(result.suspects))

    assert find_flagged_rows("hbk")[0] == set(range(1, 11))
    assert find_flagged_rows("wood")[0] == {4, 6, 8, 19}
    assert find_flagged_rows("starsCYG")[0] >= {11, 20, 30, 34}
    assert find_flagged_rows("telef")[0] >= set(range(15, 21))
    assert set.union(*find_flagged_rows("stackloss")) >= {1, 3, 4, 21}


def test_error_rates_on_clean_data():
    fits = [fit(*datasets.contaminated(40, 3, share=0, seed=seed)[:2]) for seed in range(400)]
    assert np.mean([each.outlier_mask.any() for each in fits]) <= 0.05
    covered = [(each.conf_int() - 1).prod(axis=1) < 0 for each in fits]
    assert 0.93 <= np.mean(covered) <= 0.97


def test_good_and_bad_leverage():
    kinds = fit(*datasets.load("hbk")).leverage.kind
    assert kinds[:10].eq("bad leverage").all()
    assert kinds[10:14].eq("good leverage").all()
    assert kinds[14:].eq("regular").all()


@pytest.mark.parametrize("optimizer", ["sa", "deap-ga", "fast-lts", "exact"])
def test_lts_accepts_any_optimizer(optimizer):
    result = fit(*datasets.load("wood"), method="lts", optimizer=optimizer, h=16, evals=30_000)
    assert to_one_based(result.outliers) == [4, 6, 8, 19]
