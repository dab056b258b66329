"""Values and compiled functions that kernels access through an address.

Numba copies a callee into each caller, and optimises it again at every level. A large kernel that
is called through its address is compiled once, and a user's function stays out of the disk cache.
Numba's first-class functions do the call. They are stored in a buffer once, because converting one
from Python for every call of a kernel is slow.
"""

import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from metareg.kernels.compiler import kernel
from metareg.support.arrays import Ints

VECTOR, MATRIX = types.float64[::1], types.float64[:, ::1]
MASK, INDICES = types.boolean[::1], types.intp[::1]

_functions: dict[int, tuple[Callable[..., Any], Ints]] = {}  # Each with its buffer, by address


def pack(value: Any, numba_type: Any) -> Ints:
    """Store `value` as `numba_type` in a new buffer, which keeps it alive. `load` reads it."""
    write = _compile_writer(numba_type)
    buffer = np.empty(write(np.empty(0, dtype=np.intp), value), dtype=np.intp)
    write(buffer, value)
    weakref.finalize(buffer, id, value)
    return buffer


@cache
def get_function_address(function: Any, function_type: Any) -> int:
    """Compile an `addressable_kernel` for `function_type`, and return an address for `load`."""
    function.compile(function_type.signature.args)
    buffer = pack(function, function_type)
    _functions[buffer.ctypes.data] = function, buffer
    return buffer.ctypes.data


def load(address: int, numba_type: Any) -> Any:
    """Return the value of `numba_type` at `address`. Outside a kernel, it must be a function."""
    return _functions[address][0]


@type_callable(load)
def _type_load(_: Any) -> Any:
    return lambda address, numba_type: numba_type.instance_type


@lower_builtin(load, types.Integer, types.TypeRef)
def _lower_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_cast_to_pointer(context, builder, values[0], signature.return_type))


@cache
def _compile_writer(numba_type: Any) -> Any:
    writer: Any = _write
    return writer.compile((INDICES, numba_type))


@kernel
def _write(buffer: Ints, value: Any) -> int:
    """Store `value` if it fits in `buffer`. Return the length that it needs."""
    length = _get_byte_count(value) // buffer.itemsize + 1
    if length <= len(buffer):
        _store(buffer.ctypes.data, value)
    return length


def _cast_to_pointer(context: Any, builder: Any, address: Any, numba_type: Any) -> Any:
    return builder.inttoptr(address, context.get_value_type(numba_type).as_pointer())


_intrinsic: Any = intrinsic  # A call of an intrinsic omits the first parameter.


@_intrinsic
def _store(_: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], _cast_to_pointer(context, builder, values[0], value))

    return types.none(address, value), generate


@_intrinsic
def _get_byte_count(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integer = context.get_value_type(types.intp)
        null = _cast_to_pointer(context, builder, integer(0), value)
        return builder.ptrtoint(builder.gep(null, [integer(1)]), integer)

    return types.intp(value), generate
