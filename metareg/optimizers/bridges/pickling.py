"""Pickling for code that relies on global state, as DEAP scripts do."""

import operator
import random
import sys
from typing import Any

import numpy as np

from metareg.support.pickling import Pickler


def dumps(value: Any) -> bytes:
    """Pickle a value for another process, with the classes that DEAP's `creator` has made."""
    return _GlobalGeneratorPickler.dumps(_WithCreatedClasses(value))


def _get_global_generator(index: int) -> Any:
    """Return the generator behind the functions of `random` (0) or `numpy.random` (1)."""
    method: Any = (random.getrandbits, np.random.random_sample)[index]
    return method.__self__


class _GlobalGeneratorPickler(Pickler):
    def reducer_override(self, value: Any) -> Any:
        # `random.randint` in a toolbox is a method of the global generator. A copy of that
        # generator would escape the seeding of each run.
        for index in range(2):
            if value is _get_global_generator(index):
                return _get_global_generator, (index,)
        return super().reducer_override(value)


class _WithCreatedClasses:
    """Unpickles as the value alone. Each class enters `deap.creator` as it is unpickled."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        classes = []
        if creator := sys.modules.get("deap.creator"):
            classes = [
                cls for cls in vars(creator).values() if isinstance(cls, creator.MetaCreator)
            ]
        return operator.getitem, ((self.value, classes), 0)
