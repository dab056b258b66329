"""The `metareg` command. Each subcommand's module loads only when it is run."""

import atexit
import gc
import os
import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from metareg.cli.arguments import build_parser
from metareg.support.errors import IN_COMMAND

EXIT_INTERRUPTED = 130
GC_THRESHOLD = 100_000  # Allocations between garbage collections. Python's default is 2,000.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or with `sys.argv`, and return its exit status."""
    options = build_parser().parse_args(arguments)
    # Print "?" for a character that the terminal cannot encode, in place of failing.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    try:
        with (
            IN_COMMAND.set(True),
            warnings.catch_warnings(),
            _raise_gc_threshold(),
            _resend_discarded_interrupts(),
        ):
            warnings.showwarning = lambda message, *_: _print_to_stderr(f"warning: {message}")
            import_module(f"metareg.cli.{options.command}").run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _print_to_stderr(f"interrupted.{_format_resume_hint(options)}")
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # The pipe's reader, such as `head`, closed it early.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if options.traceback:
            raise
        _print_to_stderr(f"error: {_format_error(error)}")
        return 1
    return 0


@contextmanager
def _raise_gc_threshold() -> Iterator[None]:
    """Raise the garbage collector's threshold: the libraries' objects live until exit anyway."""
    thresholds = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD, *thresholds[1:])
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def _resend_discarded_interrupts() -> Iterator[None]:
    """Resend a SIGINT that arrives in a finaliser or a callback, where Python discards it."""
    previous_hook = sys.unraisablehook

    def resend_interrupt(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = resend_interrupt
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook


def _format_resume_hint(options: Namespace) -> str:
    if options.command != "compare" or not options.out:
        return ""
    command = "The same command" + " without --replace" * bool(options.replace)
    return f" {command} resumes from the stored runs."


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else error.strerror
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error} (--traceback shows the stack)"


def _print_to_stderr(message: str) -> None:
    line = "".join(c if c.isprintable() else " " for c in message)
    print(f"metareg: {line[:1000]}", file=sys.stderr)
