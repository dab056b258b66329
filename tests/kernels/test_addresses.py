"""Values and functions that kernels access through an address."""

import gc

import numba
import numpy as np
import pytest
from numba import types

from metareg.kernels.addresses import VECTOR, get_function_address, load, pack
from metareg.kernels.compiler import addressable_kernel, kernel

GET_FIRST = types.FunctionType(types.float64(VECTOR))


@addressable_kernel
def get_first(values):
    if not len(values):
        raise IndexError("values is empty")
    return values[0]


@kernel
def call_by_address(address, values):
    return load(address, GET_FIRST)(values)


@pytest.mark.parametrize("call", [call_by_address, call_by_address.py_func])
def test_call_by_address_returns_and_raises_in_both_implementations(call):
    address = get_function_address(get_first, GET_FIRST)
    assert call(address, np.array([3.0, 4.0])) == 3
    with pytest.raises(IndexError, match="values is empty"):
        call(address, np.empty(0))


def test_call_by_address_rejects_another_array_layout():
    with pytest.raises((numba.TypingError, ValueError), match="mismatch"):
        call_by_address(get_function_address(get_first, GET_FIRST), np.arange(6.0)[::2])


def test_packed_value_outlives_other_references():
    value = np.arange(6.0).reshape(2, 3), True, 7
    value_type = numba.typeof(value)
    buffer = pack(value, value_type)
    del value
    gc.collect()

    @kernel
    def read(address):
        matrix, flag, number = load(address, value_type)
        return matrix[1, 2], flag, number

    assert read(buffer.ctypes.data) == (5, True, 7)
