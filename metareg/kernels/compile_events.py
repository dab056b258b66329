"""Listeners for Numba's compilation events: a notice, a clock, Ctrl-C and garbage collection."""

import gc
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from numba.core import event


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Defer SIGINT while LLVM may call back into Python, which would discard the exception."""
    handler, received = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(*received[0])


class _InterruptGuard(event.Listener):
    """Defers SIGINT to the end of each compiler pass that generates machine code."""

    def __init__(self) -> None:
        self._active: list[ExitStack] = []  # Passes nest, and Numba's lock serialises them.

    def on_start(self, started: event.Event) -> None:
        self._active.append(stack := ExitStack())
        if "lowering" in started.data["name"]:
            stack.enter_context(defer_interrupt())

    def on_end(self, ended: event.Event) -> None:
        if self._active:
            self._active.pop().close()


def _is_own_kernel(compilation: event.Event) -> bool:
    return (compilation.data["dispatcher"].py_func.__module__ or "").startswith("metareg.")


class _CompileNotice(event.Listener):
    """Logs one message when the first of this package's kernels starts to compile."""

    is_logged = False

    def on_start(self, started: event.Event) -> None:
        if not self.is_logged and _is_own_kernel(started):
            self.is_logged = True
            logging.getLogger("metareg").warning("metareg: compiling; later runs reuse the result.")

    def on_end(self, ended: event.Event) -> None:
        pass


class _CollectorPause(event.Listener):
    """Disables garbage collection while a kernel compiles: its scans would free almost nothing."""

    def __init__(self) -> None:
        self._paused: list[bool] = []  # For each nested compilation

    def on_start(self, started: event.Event) -> None:
        self._paused.append(_is_own_kernel(started) and gc.isenabled())
        if self._paused[-1]:
            gc.disable()

    def on_end(self, ended: event.Event) -> None:
        if self._paused and self._paused.pop():
            gc.enable()


class _RunClock(event.Listener):
    """A clock, in seconds, that stops while Numba compiles or loads its cache."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._stopped_at, self._paused_seconds = 0.0, 0.0

    def __call__(self) -> float:
        with self._lock:
            return self._stopped_at if self._depth else time.perf_counter() - self._paused_seconds

    def on_start(self, started: event.Event) -> None:
        with self._lock:
            if not self._depth:
                self._stopped_at = time.perf_counter() - self._paused_seconds
            self._depth += 1

    def on_end(self, ended: event.Event) -> None:
        with self._lock:
            self._depth -= 1
            self._paused_seconds = time.perf_counter() - self._stopped_at


clock = _RunClock()
event.register("numba:compiler_lock", clock)
event.register("numba:compile", _CompileNotice())
event.register("numba:compile", _CollectorPause())
event.register("numba:run_pass", _InterruptGuard())
