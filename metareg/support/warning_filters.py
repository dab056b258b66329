"""A replacement for `warnings.catch_warnings` that threads may enter at the same time."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


class _SharedScope:
    """One `catch_warnings`, which the first thread enters and the last thread exits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._entry_count = 0

    @contextmanager
    def enter(self) -> Iterator[None]:
        with self._lock:
            if self._entry_count == 0:
                self._stack.enter_context(warnings.catch_warnings())
            self._entry_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._entry_count -= 1
                if self._entry_count == 0:
                    self._stack.close()


_shared_scope = _SharedScope()


def preserve_warning_filters() -> AbstractContextManager[None]:
    """Restore the warning filters once no thread is inside this context.

    With `catch_warnings`, a thread can save another's temporary filters, and restore them
    permanently. pandas and scikit-learn use it internally, so calls to them need this context too.
    """
    if getattr(sys.flags, "context_aware_warnings", False):  # Each thread has its own filters.
        return warnings.catch_warnings()
    return _shared_scope.enter()
