"""Violations of a cardinality constraint, and their repair."""

from metareg.kernels.compiler import kernel
from metareg.kernels.concentration import trim_rows
from metareg.support.arrays import Floats, Ints, Mask


@kernel
def add_violations(masks: Mask, start: int, stop: int, low: int, high: int, totals: Ints) -> None:
    """Add each mask's distance from having `low` to `high` bits set, from `start` to `stop`."""
    for k in range(len(masks)):
        mask, size = masks[k, start:stop], 0
        for j in range(len(mask)):
            size += mask[j]
        totals[k] += max(0, low - size, size - high)


@kernel
def repair_masks(
    masks: Mask, rows: Ints, draws: Floats, start: int, stop: int, low: int, high: int
) -> None:
    """Flip the fewest bits from `start` to `stop` so that `low` to `high` of them are set.

    `draws` has uniform numbers for each of `rows`, which select the bits. It is overwritten.
    """
    for k in range(len(rows)):
        mask, keys, size = masks[rows[k], start:stop], draws[k, start:stop], 0
        for j in range(len(mask)):
            size += mask[j]
            keys[j] = 0.5 * (keys[j] + mask[j])
        trim_rows(keys, len(mask) - min(max(size, low), high), 0.5, mask)
