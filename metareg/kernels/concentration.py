"""Concentration steps and pairwise exchange, for any fit that can be updated for a new mask."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numba import types

from metareg.kernels.addresses import MASK, MATRIX, VECTOR, get_function_address, load
from metareg.kernels.compiler import addressable_kernel, kernel
from metareg.kernels.linalg import compute_squared_lengths, copy
from metareg.support.arrays import Floats, Ints, Mask

SHORTLIST_SIZE = 6  # The rows on each side of the cutoff that the exchange combines into pairs
PAIR_COUNT = SHORTLIST_SIZE**2
CONCENTRATE, EXTRAPOLATE, EXCHANGE = range(3)  # The kinds of step
MOMENTUM = 0.75  # The fraction of the last change in residuals that extrapolation adds

_TRIM = types.FunctionType(
    types.Tuple((types.float64, types.intp))(VECTOR, types.intp, types.float64, MASK)
)
_SWAP = types.FunctionType(
    types.boolean(VECTOR, MATRIX, VECTOR, types.intp[:, ::1], MATRIX, types.boolean, MASK)
)


class Trimmer(Protocol):
    """A fit that is quick to repeat after its mask has changed."""

    @property
    def mask(self) -> Mask:
        """True for the excluded rows. The caller writes to it."""

    @property
    def residuals(self) -> Floats:
        """Every row's residual from the last fit."""

    def refit(self) -> float:
        """Fit any number of kept rows, and fill `residuals`. Return the objective."""

    def whiten(self, out: Floats) -> int:
        """Write k-vectors whose products are the hat matrix into the columns of `out`; return k."""


class Workspace(NamedTuple):
    """Scratch arrays for pairwise exchange, momentum and the trace. An empty one disables it."""

    whitened: Floats
    leverage: Floats
    rows: Ints
    gains: Floats
    previous: Floats
    improvements: Floats  # The evaluation count and the objective, at each new minimum
    determinant: bool  # Whether an exchange minimises det G, and not the RSS
    trim_address: int
    swap_address: int


def create_workspace(
    n: int, rank: int, momentum: bool, max_improvements: int = 0, determinant: bool = False
) -> Workspace:
    """Allocate a workspace for n rows. A `rank` of 0 disables pairwise exchange."""
    return Workspace(
        whitened=np.empty((rank, n)),
        leverage=np.empty(n if rank else 0),
        rows=np.empty((2, SHORTLIST_SIZE), dtype=np.intp),
        gains=np.empty((2, SHORTLIST_SIZE)),
        previous=np.zeros(n if momentum else 0),
        improvements=np.empty((max_improvements, 2)),
        determinant=determinant,
        trim_address=get_function_address(trim_rows, _TRIM),
        swap_address=get_function_address(_swap_best_pair, _SWAP) if rank else 0,
    )


@kernel
def concentrate_masks(
    fit: Trimmer,
    masks: Mask,
    sizes: Ints,
    values: Floats,
    steps: int,
    scratch: Workspace,
    budget: Ints,
) -> tuple[int, int]:
    """Improve each of `masks` in place by up to `steps` steps that keep `sizes` rows.

    Return the evaluation count, and the number of entries written to `scratch.improvements`.

    A mask may start at any size. Its entry in `values` changes only if a step was made. At most
    ``budget[0]`` evaluations are used, and another thread may lower that to cancel the call.
    """
    # A start is concentrated until its mask stops changing, and then tries pairwise exchange.
    evaluations, cutoff, mask, residuals = 0, 1.0, fit.mask, fit.residuals
    best_value, logged_count, previous = math.inf, 0, scratch.previous
    for k in range(len(masks)):
        copy(masks[k], mask)
        value, move = math.inf, CONCENTRATE
        for step in range(steps + 1):
            if evaluations >= budget[0]:
                return evaluations, logged_count
            new_value = fit.refit()
            evaluations += 1
            if evaluations > budget[0]:  # Cancelled during this fit
                return evaluations, logged_count
            improved = step == 0 or new_value < value * (1 - 1e-13)
            if step > 0 and improved:
                values[k] = value = new_value
                copy(mask, masks[k])
                if new_value < best_value and logged_count < len(scratch.improvements):
                    scratch.improvements[logged_count, 0], scratch.improvements[logged_count, 1] = (
                        evaluations,
                        new_value,
                    )
                    best_value, logged_count = new_value, logged_count + 1
            if step == steps or value == 0 or (move == EXCHANGE and not improved):
                break
            changes = 0
            if improved or move == EXTRAPOLATE:
                move = EXTRAPOLATE if improved and step > 1 and len(previous) else CONCENTRATE
                # With many rows, plain steps converge slowly: each covers about a seventh of the
                # remaining distance. So trim by the residuals extrapolated along the last step.
                for i in range(len(previous)):
                    previous[i] = residuals[i] + MOMENTUM * (residuals[i] - previous[i])
                while True:  # If extrapolation changes no bit, repeat with the plain residuals.
                    criteria = previous if move == EXTRAPOLATE else residuals
                    cutoff, changes = load(scratch.trim_address, _TRIM)(
                        criteria, sizes[k], cutoff, mask
                    )
                    if changes or move == CONCENTRATE:
                        break
                    move = CONCENTRATE
                copy(residuals[: len(previous)], previous)
            if step > 0 and changes == 0:
                if len(scratch.leverage) == 0 or evaluations + PAIR_COUNT >= budget[0]:
                    break
                move = EXCHANGE
                evaluations += PAIR_COUNT
                whitened = scratch.whitened[: fit.whiten(scratch.whitened)]
                if not load(scratch.swap_address, _SWAP)(
                    residuals,
                    whitened,
                    scratch.leverage,
                    scratch.rows,
                    scratch.gains,
                    scratch.determinant,
                    mask,
                ):
                    break
    return evaluations, logged_count


@addressable_kernel
def trim_rows(values: Floats, kept_count: int, guess: float, mask: Mask) -> tuple[float, int]:
    """Mask all but the `kept_count` values nearest to zero. Return the cutoff and the flip count.

    Counting the values under a trial cutoff vectorises, and a good `guess` needs few trials.
    """
    n = len(mask)
    low, below, high, above, cutoff = 0.0, 0, 1e300, n, guess
    if kept_count == n:
        low, below = math.inf, n
    attempt = 0
    while below < kept_count and high > low * (1 + 1e-15) and high > 1e-290:
        count_below = 0
        for i in range(n):
            count_below += abs(values[i]) < cutoff
        if count_below <= kept_count:
            low, below = cutoff, count_below
        else:
            high, above = cutoff, count_below
        attempt += 1
        # Interpolate between the bounds. If that is slow, bisect on a log scale every other time.
        if attempt > 6 and attempt % 2:
            cutoff = math.sqrt(max(low, 1e-300)) * math.sqrt(high)
        elif high == 1e300:
            cutoff = low * (kept_count + 1) / max(below, kept_count / 8)
        else:
            cutoff = low + (high - low) * (kept_count - below) / (above - below)
    changes = 0
    if below == kept_count:
        for i in range(n):
            excluded = not abs(values[i]) < low
            changes += excluded != mask[i]
            mask[i] = excluded
        return (low if low < math.inf else guess), changes
    for i in range(n):  # Values tie at the cutoff, and the first ones are kept.
        tied = below < kept_count and not (abs(values[i]) < low or abs(values[i]) >= high)
        below += tied
        excluded = not (tied or abs(values[i]) < low)
        changes += excluded != mask[i]
        mask[i] = excluded
    return (high if 1e-280 < high < 1e300 else guess), changes


@addressable_kernel
def _swap_best_pair(
    residuals: Floats,
    whitened: Floats,
    leverage: Floats,
    rows: Ints,
    gains: Floats,
    determinant: bool,
    mask: Mask,
) -> bool:
    """Make the best swap among the worst kept and the best excluded rows, if it is improving."""
    compute_squared_lengths(whitened, leverage)
    for slot in range(gains.size):
        gains.flat[slot], rows.flat[slot] = -math.inf, -1
    for i in range(len(mask)):
        side = np.intp(mask[i])
        gain = residuals[i] ** 2 / ((1 - 2 * side) * (1 + 1e-9) - leverage[i])
        slot = SHORTLIST_SIZE
        while slot > 0 and gain > gains[side, slot - 1]:
            slot -= 1
            if slot + 1 < SHORTLIST_SIZE:
                gains[side, slot + 1], rows[side, slot + 1] = gains[side, slot], rows[side, slot]
            gains[side, slot], rows[side, slot] = gain, i
    best, leaving, entering = 0.0, -1, -1
    for pair in range(PAIR_COUNT):
        i, j = rows[0, pair // SHORTLIST_SIZE], rows[1, pair % SHORTLIST_SIZE]
        if i < 0 or j < 0:
            continue
        cross = 0.0
        for m in range(len(whitened)):
            cross += whitened[m, i] * whitened[m, j]
        removal, addition, u, v = 1 - leverage[i], 1 + leverage[j], residuals[i], residuals[j]
        pivot = removal * addition + cross * cross  # The swap multiplies det G by this.
        change = (removal * v * v - addition * u * u + 2 * u * v * cross) / pivot
        if determinant:
            change = pivot - 1
        if (determinant or pivot > 1e-9 * addition) and change < best:
            best, leaving, entering = change, i, j
    if leaving >= 0:
        mask[leaving], mask[entering] = True, False
    return leaving >= 0
