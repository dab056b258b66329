"""Decorators that compile with Numba: cached kernels, and named tuples with compiled methods."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import box, models, overload_method, register_model, typeof_impl, unbox

from metareg.kernels.compile_events import clock as clock
from metareg.kernels.disk_cache import enable_disk_cache, is_in_digest


def _filter_supported(**options: Any) -> dict[str, Any]:
    """Return those of the undocumented `options` that this release of Numba accepts."""
    known = getattr(getattr(numba.core, "cpu", None), "CPUTargetOptions", None)
    return {name: value for name, value in options.items() if hasattr(known, name)}


_OPTIONS: dict[str, Any] = {
    # Reassociation lets sums vectorise. It can remove `isfinite`, so kernels compare with infinity.
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    # Each caller reoptimises its copy of a callee, so the copies can round differently. Without
    # inlining, a process would run whichever copy it loaded first, and results would vary.
    "forceinline": True,
    # Kernels work in arrays that Python allocated, and reference counts would slow threads down.
    **_filter_supported(_nrt=False, no_cfunc_wrapper=True),
}

#: Wraps a constant argument, for which Numba would otherwise compile the callee once more.
any_int: Any = np.intp
#: Wraps an index, so that Numba need not check whether it is negative.
unsigned: Any = np.uintp


def kernel[F: Callable[..., Any]](function: F, cached: bool = True, **options: Any) -> F:
    """Compile a function on first use, and release the GIL while it runs.

    The package's own kernels are cached on disk, except for signatures with a user's class.
    """
    dispatcher = numba.njit(nogil=True, **(_OPTIONS | options))(function)
    if cached and is_in_digest(function):
        enable_disk_cache(dispatcher)
    return dispatcher


def allocating_kernel[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile a kernel that may create arrays."""
    return kernel(function, **_filter_supported(_nrt=True), **options)


def inlined_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel as part of its caller, which is faster if it has only one call site."""
    return kernel(function, inline="always")


def addressable_kernel[F: Callable[..., Any]](
    function: F, decorator: Callable[..., F] = kernel, **options: Any
) -> F:
    """Compile a kernel that `metareg.kernels.addresses.get_function_address` accepts."""
    return decorator(function, **_filter_supported(no_cfunc_wrapper=False), **options)


def compiled_methods[State: type](cls: State) -> State:
    """Let kernels call the public methods of a named tuple of arrays, as Python can.

    A kernel is compiled once for each class of state that it is given, with the methods inlined.
    A subclass that overrides or adds methods needs this decorator too.
    """
    if not is_in_digest(cls):
        # Numba identifies named tuples by name, and would miss that a notebook redefined one.
        cls.__name__ += f"_{id(cls)}"
    numba_class = _register_numba_type(cls)
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_"):
            _register_method(numba_class, name, method)
    return cls


def _register_numba_type(cls: Any) -> type:
    """Give `cls` its own Numba type, so that its methods hide no field of other named tuples."""
    # Cached signatures are pickled, so the new class must be importable by this name.
    namespace = {"__module__": cls.__module__, "__qualname__": f"{cls.__qualname__}._numba_class"}
    cls._numba_class = numba_class = type("StateType", (types.NamedTuple,), namespace)
    typeof_impl.register(cls)(
        lambda state, context: numba_class([typeof_impl(each, context) for each in state], cls)
    )
    register_model(numba_class)(models.TupleModel)
    unbox(numba_class)(lambda typ, obj, c: c.unbox(types.NamedTuple(typ.types, cls), obj))
    box(numba_class)(lambda typ, value, c: c.box(types.NamedTuple(typ.types, cls), value))
    return numba_class


def _register_method(numba_class: type, name: str, method: Callable[..., Any]) -> None:
    @functools.wraps(method)
    def get_implementation(*argument_types: Any, **keyword_types: Any) -> Any:
        return method

    overload: Any = overload_method  # Its stub lacks these arguments.
    overload(numba_class, name, jit_options=_OPTIONS, strict=False)(get_implementation)
