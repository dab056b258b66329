"""Moves across the boundary to users' code: our loops on their objectives, and theirs on ours."""

from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types

from metareg.kernels.addresses import VECTOR, get_function_address, load, pack
from metareg.kernels.compiler import addressable_kernel, compiled_methods
from metareg.kernels.disk_cache import is_cacheable
from metareg.kernels.foreign import (
    Function,
    build_callback_type,
    compile_callback,
    compile_user_function,
)
from metareg.kernels.linalg import clear, copy
from metareg.kernels.moves import NO_BIT, Moves, flip_bits
from metareg.support.arrays import Floats, Ints, Mask

#: A total below this fraction of its peak has lost too many digits to cancellation.
MIN_PEAK_FRACTION = 1e-6

_SCORE_MASK = build_callback_type(types.float64, types.Array(types.boolean, 1, "C", readonly=True))
_SCORE_TOTALS = build_callback_type(types.float64, VECTOR.copy(readonly=True))
_UPDATE = build_callback_type(types.none, VECTOR, types.intp, types.float64)


@compiled_methods
class ForeignMoves(NamedTuple):
    """Scores a proposal from running totals over the kept rows, or from scratch without any."""

    mask: Mask
    data: Ints  # The packed leading arguments of the user's functions
    score_mask_address: int
    update_address: int
    score_totals_address: int
    totals: Floats
    trial_totals: Floats
    peaks: Floats  # The largest magnitude of each total since the last recomputation
    move: Ints  # The last proposal
    move_count: Ints  # One entry: the moves accepted since the last recomputation

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped. With none, rescore `mask`."""
        self.move[0], self.move[1] = first, second
        data = np.intp(self.data.ctypes.data)
        if len(self.totals) and (first != NO_BIT or second != NO_BIT):
            copy(self.totals, self.trial_totals)
            for sign in (1.0, -1.0):  # Add a row before removing one, to preserve a fit's rank.
                for row in (np.intp(first), np.intp(second)):
                    if row != NO_BIT and self.mask[row] == (sign > 0):
                        load(self.update_address, _UPDATE)(data, (self.trial_totals, row, sign))
            if self.is_trial_precise():
                return load(self.score_totals_address, _SCORE_TOTALS)(data, (self.trial_totals,))
        flip_bits(self.mask, first, second)
        value = load(self.score_mask_address, _SCORE_MASK)(data, (self.mask,))
        flip_bits(self.mask, first, second)
        return value

    def is_trial_precise(self) -> bool:
        """Return whether `trial_totals` have enough significant digits."""
        precise = True
        for k in range(len(self.trial_totals)):
            precise &= abs(self.trial_totals[k]) >= MIN_PEAK_FRACTION * self.peaks[k]
        return precise

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        first, second = self.move[0], self.move[1]
        flip_bits(self.mask, first, second)
        if not len(self.totals):
            return
        self.move_count[0] += 1
        if first == second or self.move_count[0] > len(self.mask) or not self.is_trial_precise():
            self.move_count[0] = 0
            clear(self.trial_totals)
            clear(self.peaks)
            update, data = load(self.update_address, _UPDATE), np.intp(self.data.ctypes.data)
            for row in range(len(self.mask)):
                if not self.mask[row]:
                    update(data, (self.trial_totals, row, 1.0))
        for k in range(len(self.trial_totals)):
            self.totals[k] = self.trial_totals[k]
            self.peaks[k] = max(self.peaks[k], abs(self.trial_totals[k]))


def create_foreign_moves(
    bit_count: int,
    data: tuple[Any, ...],
    score_mask: Function,
    formulas: tuple[Function, Function, int] | None = None,
) -> ForeignMoves:
    """Build the state for `score_mask`. `formulas` is ``(update, score_totals, total_count)``."""
    if not is_cacheable(data_type := typeof(data)):
        raise TypeError(f"arguments() must return only arrays and numbers, not {data_type}.")
    score_mask_address = compile_callback(compile_user_function(score_mask), data_type, _SCORE_MASK)
    update_address = score_totals_address = total_count = 0
    if formulas is not None:
        update, score_totals, total_count = formulas
        update_address = compile_callback(compile_user_function(update), data_type, _UPDATE)
        score_totals_address = compile_callback(
            compile_user_function(score_totals), data_type, _SCORE_TOTALS
        )
    return ForeignMoves(
        mask=np.zeros(bit_count, dtype=bool),
        data=pack(data, data_type),
        score_mask_address=score_mask_address,
        update_address=update_address,
        score_totals_address=score_totals_address,
        totals=np.zeros(total_count),
        trial_totals=np.zeros(total_count),
        peaks=np.zeros(total_count),
        move=np.zeros(2, dtype=np.intp),
        move_count=np.zeros(1, dtype=np.intp),
    )


def _build_dispatch_type(last_type: Any) -> Any:
    integer = types.intp
    return types.FunctionType(types.float64(integer, types.boolean, integer, integer, last_type))


# The last argument only selects the state's type at compile time, so callers pass a null word.
_DISPATCH = _build_dispatch_type(types.intp)


@compiled_methods
class TypeErasedMoves(NamedTuple):
    """A type-erased state of this package, so that a user's loop compiles once, and quickly."""

    dispatch_address: int
    state: Ints

    def propose(self, first: int, second: int) -> float:
        """Return the objective with up to two bits flipped."""
        state = np.intp(self.state.ctypes.data)
        return load(self.dispatch_address, _DISPATCH)(state, False, first, second, 0)

    def accept(self) -> None:
        """Make the last proposal the current mask."""
        load(self.dispatch_address, _DISPATCH)(np.intp(self.state.ctypes.data), True, 0, 0, 0)


@addressable_kernel
def _dispatch_move(address: int, accept: bool, first: int, second: int, state_type: Any) -> float:
    state = load(address, state_type)
    if not accept:
        return float(state.propose(first, second))
    state.accept()
    return 0.0


def erase_state_type(state: Moves) -> Any:
    """Wrap a state in `TypeErasedMoves`. An instance of a user's class is returned unchanged."""
    if not is_cacheable(state_type := typeof(state)):
        return state
    function_type = _build_dispatch_type(types.TypeRef(state_type))
    return TypeErasedMoves(
        get_function_address(_dispatch_move, function_type), pack(state, state_type)
    )
