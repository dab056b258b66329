"""The values of `keep` and `drop`: row labels or a mask."""

import numpy as np
import pandas as pd
import pytest

from metareg.regression.inputs import prepare_inputs

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 2)), columns=["x", "y"])
MASK = TABLE.index.to_series().isin([4, 6])


def prepare_rows(**options):
    return prepare_inputs("y ~ x", None, TABLE, True, {}, **options)[1]


@pytest.mark.parametrize("option", ["keep", "drop"])
@pytest.mark.parametrize("rows", [1 * MASK, 1.0 * MASK.to_numpy(), [0] * 10, list(1 * MASK[2:])])
def test_zeros_and_ones_are_rejected(option, rows):
    with pytest.raises(ValueError, match=f"{option}.* 0 or 1"):
        prepare_rows(**{option: rows})


@pytest.mark.parametrize(("rows", "expected"), [([0, 1], [0, 1]), (1, [1]), (MASK, [4, 6])])
def test_labels_and_masks_are_accepted(rows, expected):
    assert np.flatnonzero(prepare_rows(drop=rows).dropped).tolist() == expected


def test_mask_in_another_order_is_rejected():
    with pytest.raises(ValueError, match="other row labels"):
        prepare_rows(drop=MASK[::-1])
