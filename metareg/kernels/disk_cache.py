"""The on-disk cache of compiled kernels: keyed by a source digest, checksummed and locked.

Numba's ``cache=True`` has no hook for any of that, so this module alone relies on undocumented
names: `FunctionCache` and a dispatcher's `_cache`. Without them, kernels compile in each process.
"""

import hashlib
import logging
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from numba import types
lazy from filelock import FileLock
lazy from numba.core.caching import FunctionCache

from metareg.kernels.compile_events import defer_interrupt

#: Subpackages without kernels. They are not in the digest, so edits there keep the cache valid.
_UNCOMPILED_PACKAGES = {"cli", "datasets", "regression", "study", "tables"}

# Numba checks only a kernel's own file, and misses edits to the functions and constants that it
# imports. So the names of cache files include a digest of all sources that a kernel could use.
_ROOT = Path(sys.modules[__name__.partition(".")[0]].__path__[0])
_SOURCES = {
    path
    for path in _ROOT.rglob("*.py")
    if path.relative_to(_ROOT).parts[0] not in _UNCOMPILED_PACKAGES and path.is_file()
}
_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_SOURCES)))).hexdigest()[:8]


def is_in_digest(definition: Any) -> bool:
    """Return whether an edit to this function or class would change the source digest."""
    module = sys.modules.get(definition.__module__)
    return Path(getattr(module, "__file__", None) or "") in _SOURCES


def is_cacheable(numba_type: Any) -> bool:
    """Return whether a type consists only of numbers, arrays and this package's named tuples."""
    if isinstance(numba_type, types.TypeRef):
        return is_cacheable(numba_type.instance_type)
    if isinstance(numba_type, types.FunctionType):
        return all(map(is_cacheable, numba_type.signature.args))
    if isinstance(numba_type, types.BaseTuple):
        cls = getattr(numba_type, "instance_class", None)
        return (cls is None or is_in_digest(cls)) and all(map(is_cacheable, cast(Any, numba_type)))
    leaf_types = types.Number, types.Boolean, types.Array, types.NoneType, types.Omitted
    return isinstance(numba_type, leaf_types)


class KernelCache:
    """Wraps Numba's cache of one function, and forwards the methods that it does not override."""

    def __init__(self, function: Any) -> None:
        function.__qualname__ += f"_{_DIGEST}"  # Numba names the cache files after this.
        self._cache = FunctionCache(function)
        self._directory = Path(self._cache.cache_path)
        self._prefix = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}-"
        self._checksum_path = self._directory / f"{self._prefix}checksum"

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached code for `signature`, or None if it must be compiled."""
        if not self._is_intact():
            return None
        with defer_interrupt():
            return self._cache.load_overload(signature, context)

    def save_overload(self, signature: Any, code: Any) -> None:
        """Store compiled code, and delete corrupt files and those of other digests."""
        # A user's class would become stale, and break every program that cannot import it.
        if not all(map(is_cacheable, getattr(signature, "args", signature))):
            return
        # Without the lock, two processes could assign one data file to different signatures.
        with suppress(OSError), FileLock(self._directory / "numba.lock", timeout=10):
            if not self._is_intact():
                for path in self._list_files():
                    path.unlink()
            self._cache.save_overload(signature, code)
            self._checksum_path.write_bytes(self._compute_checksum())
            for path in self._directory.glob(f"*_{'[0-9a-f]' * len(_DIGEST)}-*"):
                if f"_{_DIGEST}-" not in path.name:
                    path.unlink()

    def _list_files(self) -> list[Path]:
        return sorted(self._directory.glob(f"{self._prefix}*.nb[ic]"))

    def _compute_checksum(self) -> bytes:
        return b" ".join(b"%08x" % zlib.crc32(path.read_bytes()) for path in self._list_files())

    def _is_intact(self) -> bool:
        """Verify the files before Numba reads them: corrupt machine code can crash the process."""
        try:
            return self._checksum_path.read_bytes() == self._compute_checksum()
        except OSError:
            return False


def enable_disk_cache(dispatcher: Any) -> None:
    """Cache a kernel on disk, unless Numba's interface has changed or no directory is writable."""
    try:
        dispatcher._cache = KernelCache(dispatcher.py_func)
    except (ImportError, AttributeError, TypeError, RuntimeError) as error:
        logging.getLogger("metareg").debug("Compiled code is not cached: %s", error)
