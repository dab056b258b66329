"""The choice between a compiled loop and the same loop run by the interpreter."""

from collections.abc import Callable
from typing import Any

from metareg.kernels.basis import Basis
from metareg.kernels.factorisation import MIN_LAPACK_COLUMNS


def select_implementation(
    basis: Basis | None,
    compiled: Callable[..., Any],
    interpreted: Callable[..., Any] | None = None,
    state_is_compiled: bool = True,
) -> Callable[..., Any]:
    """Return `compiled` if kernels can take the loop's state and fit `basis`, else `interpreted`.

    An absorbed factor needs NumPy's group sums, and from `MIN_LAPACK_COLUMNS` columns LAPACK is
    faster than a kernel. `basis` is None for a loop that compiles for any number of columns.
    `interpreted` defaults to the Python source of the kernel `compiled`.
    """
    if state_is_compiled and (
        basis is None or (not basis.levels and basis.size < MIN_LAPACK_COLUMNS)
    ):
        return compiled
    return interpreted or getattr(compiled, "py_func", compiled)
