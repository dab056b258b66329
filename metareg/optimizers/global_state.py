"""Seeding for frameworks that draw from the global random generators."""

import random
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

_lock = ContextVar("generator_lock", default=threading.RLock())  # noqa: B039


def replace_generator_lock(lock: Any) -> AbstractContextManager[Any]:
    """Use `lock` in a ``with`` block, on a thread that works for the default lock's holder."""
    return _lock.set(lock)


@contextmanager
def seed_global_generators(rng: np.random.Generator) -> Iterator[None]:
    """Seed `random` and `numpy.random` from `rng`, and restore both. A lock serialises threads."""
    with _lock.get():
        python_state, numpy_state = random.getstate(), np.random.get_state()
        seed = int(rng.integers(2**32))
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
