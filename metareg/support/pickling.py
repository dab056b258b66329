"""Pickling of users' values, with any functions and classes from their script or notebook."""

import io
from types import FunctionType, LazyImportType
from typing import Any

import cloudpickle

from metareg.support.deferred import quote_undefined_annotations, resolve_lazy_import


class Pickler(cloudpickle.Pickler):
    """A pickler that also supports lazy imports, and annotations with undefined names."""

    @classmethod
    def dumps(cls, value: Any) -> bytes:
        """Pickle a value to bytes, which `pickle.loads` reads."""
        stream = io.BytesIO()
        cls(stream).dump(value)
        return stream.getvalue()

    def reducer_override(self, value: Any) -> Any:
        """Resolve lazy imports and quote undefined annotations before pickling `value`."""
        if isinstance(value, LazyImportType):
            return resolve_lazy_import, (resolve_lazy_import(value),)
        if isinstance(value, FunctionType):
            quote_undefined_annotations(value)
        return super().reducer_override(value)
