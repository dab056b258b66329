"""The largest routines of `linalg`, called by address so that callers do not recompile them."""

from functools import cache
from typing import NamedTuple

from numba import typeof, types

from metareg.kernels import linalg
from metareg.kernels.addresses import MATRIX, VECTOR, get_function_address, load
from metareg.kernels.compiler import compiled_methods
from metareg.support.arrays import Floats

_ADD_PRODUCTS = types.FunctionType(types.none(MATRIX, VECTOR, MATRIX))
_SUBTRACT_FIT = types.FunctionType(types.none(MATRIX, VECTOR, VECTOR, VECTOR))
_CHOLESKY = types.FunctionType(types.none(MATRIX, MATRIX, types.intp, types.intp))
_WHITEN = types.FunctionType(types.none(MATRIX, MATRIX, types.intp, MATRIX))


@compiled_methods
class SharedLinalg(NamedTuple):
    """Each method calls the kernel of its name in `linalg`. Arrays must be C-contiguous."""

    add_products_address: int
    subtract_fit_address: int
    cholesky_address: int
    whiten_address: int

    def add_products(self, columns: Floats, weights: Floats, gram: Floats) -> None:
        """Add the weighted products of `columns` to `gram`."""
        load(self.add_products_address, _ADD_PRODUCTS)(columns, weights, gram)

    def subtract_fit(self, columns: Floats, beta: Floats, target: Floats, out: Floats) -> None:
        """Set `out` to `target` minus `columns` weighted by `beta`."""
        load(self.subtract_fit_address, _SUBTRACT_FIT)(columns, beta, target, out)

    def cholesky(self, gram: Floats, factor: Floats, size: int) -> None:
        """Factorise the first `size` rows of `gram`."""
        load(self.cholesky_address, _CHOLESKY)(gram, factor, 0, size)

    def whiten(self, factor: Floats, columns: Floats, start: int, out: Floats) -> None:
        """Solve factor x = row for rows from `start`."""
        load(self.whiten_address, _WHITEN)(factor, columns, start, out)


#: The Numba type of `SharedLinalg`, for the signatures of addressable kernels
SHARED_LINALG = typeof(SharedLinalg(0, 0, 0, 0))


@cache
def get_shared_linalg() -> SharedLinalg:
    """Compile or load the routines, and return their addresses in this process."""
    return SharedLinalg(
        get_function_address(linalg.add_products, _ADD_PRODUCTS),
        get_function_address(linalg.subtract_fit, _SUBTRACT_FIT),
        get_function_address(linalg.cholesky, _CHOLESKY),
        get_function_address(linalg.whiten, _WHITEN),
    )
