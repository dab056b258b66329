"""Telling from an exception's traceback whether a problem failed or an optimizer refused it."""

import dis
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, TracebackType

from metareg.optimizers import Optimizer
from metareg.problems import SubsetProblem
from metareg.support.errors import UnsupportedProblemError


def describe_error(error: BaseException, problem_name: str) -> str:
    """Format `error`, with the problem's name and source line if its own code raised."""
    text = f"{type(error).__name__}: {error}"
    if (entry := _find_problem_entry(error)) is None:
        return text
    code = entry.tb_frame.f_code
    location = f"{code.co_qualname.rpartition('<locals>.')[2]} ({Path(code.co_filename).name}"
    return f"The problem {problem_name!r} raised in {location}, line {entry.tb_lineno}): {text}"


def is_refusal(error: BaseException, optimizer: Optimizer) -> bool:
    """Return whether an `error` before the first evaluation rejects an unsupported problem.

    That is an `UnsupportedProblemError`, or a ValueError from a ``raise`` statement in the package
    of a user's optimizer. One from a library that it calls is a failure.
    """
    if not isinstance(error, ValueError) or _find_problem_entry(error) is not None:
        return False
    if isinstance(error, UnsupportedProblemError):
        return True
    *_, last = _iterate_traceback(error)
    package = getattr(optimizer.function, "__module__", None) or ""
    return (
        last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
        and _get_package(last.tb_frame) == package.partition(".")[0] != "metareg"
    )


def _find_problem_entry(error: BaseException) -> TracebackType | None:
    """Return the innermost traceback entry in a method that a user's problem defines."""
    for entry in reversed(list(_iterate_traceback(error))):
        frame, code = entry.tb_frame, entry.tb_frame.f_code
        receiver = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        if (
            isinstance(receiver, SubsetProblem)
            and hasattr(type(receiver), code.co_name)
            and _get_package(frame) not in ("metareg", "pymoo")
        ):
            return entry
    return None


def _get_package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _iterate_traceback(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry is not None:
        yield entry
        entry = entry.tb_next
