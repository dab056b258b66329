"""Compilation of users' functions.

They are compiled in memory only, so no disk cache can hold a stale version. The package's kernels
call an objective through its address, so they are compiled and cached once for all objectives.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types

from metareg.kernels.addresses import get_function_address, load
from metareg.kernels.compiler import addressable_kernel, allocating_kernel, kernel
from metareg.support.deferred import find_global_names, quote_undefined_annotations, resolve_imports

Function = Callable[..., Any]

_compiled: dict[Any, tuple[Any, list[Any]]] = {}


def get_python_function(function: Function) -> Function:
    """Return the Python function, whether or not Numba decorates it."""
    return getattr(function, "py_func", function)


def compile_user_function(function: Function, inlined: bool = False) -> Any:
    """Compile a user's function, and recompile it if a variable that it reads has changed.

    If `inlined` into a loop, it checks its indices and cannot create arrays.
    """
    python: Any = get_python_function(function)
    fastmath = getattr(function, "targetoptions", {}).get("fastmath", False)
    resolve_imports(python)
    quote_undefined_annotations(python)
    # Numba treats global and closure variables as constants.
    constants = [python.__globals__.get(name) for name in find_global_names(python.__code__)]
    constants += [cell.cell_contents for cell in python.__closure__ or ()] + [python.__defaults__]
    keys = [repr(each) if isinstance(each, int | float | str) else id(each) for each in constants]
    key = (python.__code__, inlined, repr(fastmath), *keys)
    if key not in _compiled:
        if inlined:
            compiled = kernel(python, cached=False, fastmath=fastmath, boundscheck=True)
        else:
            compiled = allocating_kernel(python, cached=False, fastmath=fastmath)
        _compiled[key] = compiled, constants  # The references prevent reuse of their ids.
    return _compiled[key][0]


def build_callback_type(return_type: Any, *argument_types: Any) -> Any:
    """Return the type of ``callback(data_address, arguments)``, where `arguments` is a tuple."""
    return types.FunctionType(return_type(types.intp, types.Tuple(argument_types)))


@cache
def compile_callback(function: Any, data_type: Any, callback_type: Any) -> int:
    """Compile a callback that runs ``function(*data, *arguments)``, and return its address."""

    def call_for_value(data_address: int, arguments: Any) -> float:
        return float(function(*(load(data_address, data_type) + arguments)))

    def call_for_effect(data_address: int, arguments: Any) -> None:
        function(*(load(data_address, data_type) + arguments))

    signature = callback_type.signature
    function.compile((*data_type, *signature.args[1]))  # Separately, for a shorter error message
    callback = call_for_effect if signature.return_type == types.none else call_for_value
    compiled = addressable_kernel(callback, allocating_kernel, cached=False)
    return get_function_address(compiled, callback_type)
