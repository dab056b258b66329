"""Terminating a worker process whose run times out, or whose parent has exited."""

import faulthandler
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from numba.core import event

from metareg.kernels.compiler import clock

#: A run's timeout is twice its budget plus this duration, which allows for slow imports.
GRACE_SECONDS = 10.0


def compute_timeout(seconds: float) -> float:
    """Compute the timeout of a run whose budget is `seconds`."""
    return min(2 * seconds + GRACE_SECONDS, threading.TIMEOUT_MAX / 2)


@contextmanager
def exit_on_timeout(seconds: float, traceback_path: Path) -> Iterator[None]:
    """Exit after `seconds`, excluding compilation, and dump the stacks to `traceback_path`."""
    with traceback_path.open("w") as file:
        timer = _TimeoutTimer(clock() + seconds, file)
        with event.install_listener("numba:compiler_lock", timer):
            timer.start()
            try:
                yield
            finally:
                faulthandler.cancel_dump_traceback_later()


def read_timeout_frame(traceback_path: Path) -> str:
    """Read the main thread's innermost frame from a timeout's dump, or "" if there is none."""
    stack = traceback_path.read_text(errors="replace").rpartition("(most recent call first):")[2]
    return stack.strip().partition("\n")[0]


class _TimeoutTimer(event.Listener):
    """faulthandler's timer, paused during compilation. It needs no GIL, so it ends native code."""

    def __init__(self, deadline: float, file: TextIO) -> None:
        self._deadline, self._file = deadline, file
        self._lock, self._depth = threading.Lock(), 0

    def start(self) -> None:
        remaining = max(self._deadline - clock(), 1e-3)
        faulthandler.dump_traceback_later(remaining, file=self._file, exit=True)

    def on_start(self, started: event.Event) -> None:
        with self._lock:
            self._depth += 1
            faulthandler.cancel_dump_traceback_later()

    def on_end(self, ended: event.Event) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self.start()


def exit_with_parent(parent_pipe: Any) -> None:
    """Exit this process when `parent_pipe` closes, which it does when the parent exits."""

    def wait_for_close() -> None:
        with suppress(EOFError, OSError):
            parent_pipe.recv_bytes()
        os._exit(1)

    threading.Thread(target=wait_for_close, daemon=True).start()
