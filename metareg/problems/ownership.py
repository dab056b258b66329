"""Attributing calls of a problem on other threads and processes to the run that owns them.

A thread pool does not inherit the context in which `metering` finds the active run. So a user's
optimizer gets a view of the problem, which shares all its attributes and also names the run.
Copies and pickles of the view name it too. The original stays free for independent runs.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

OTHER_PROCESS_ERROR = (
    "A run cannot count evaluations in another process. Score in the run's own process, and "
    "parallelise runs with compare(jobs=...)."
)


class OwnerId(NamedTuple):
    """The picklable identifier of a run."""

    process_id: int
    serial_number: int


class _Owner(NamedTuple):
    run: Any
    problem: Any
    view: Any


_owners: dict[OwnerId, _Owner] = {}
_serial_numbers = itertools.count()


class Ownable:
    """A base class of problems, whose copies and pickles keep their owner."""

    __slots__ = ("_owner_id",)  # Not in `__dict__`, which a view shares with the original

    def __reduce_ex__(self, protocol: Any) -> Any:
        reduced: Any = super().__reduce_ex__(protocol)
        if (owner_id := getattr(self, "_owner_id", None)) not in _owners:
            return reduced
        return _create_owned_problem, (owner_id, *reduced[:2]), *reduced[2:]


@contextmanager
def open_view(problem: Any, run: Any) -> Iterator[Any]:
    """Yield a view of `problem` that `run` owns until the ``with`` block ends."""
    owner_id = OwnerId(os.getpid(), next(_serial_numbers))
    view, state = object.__new__(type(problem)), object.__getstate__(problem)
    slots = state[1] if isinstance(state, tuple) else {}
    for name, value in (slots | {"__dict__": vars(problem), "_owner_id": owner_id}).items():
        object.__setattr__(view, name, value)
    _owners[owner_id] = _Owner(run, problem, view)
    try:
        yield view
    finally:
        del _owners[owner_id]
        object.__delattr__(view, "_owner_id")


def find_owner(problem: Any) -> tuple[Any, Any]:
    """Return the active run that owns `problem` or None, and the original if it is a view."""
    if (owner_id := getattr(problem, "_owner_id", None)) is None:
        return None, problem
    if owner_id.process_id != os.getpid():
        raise RuntimeError(OTHER_PROCESS_ERROR)
    if (owner := _owners.get(owner_id)) is None:
        return None, problem
    return owner.run, owner.problem if problem is owner.view else problem


def _create_owned_problem(owner_id: OwnerId, constructor: Any, arguments: tuple[Any, ...]) -> Any:
    problem = constructor(*arguments)
    object.__setattr__(problem, "_owner_id", owner_id)
    return problem
