"""The methods of `fit`, by name."""

from collections.abc import Callable
from typing import NamedTuple

from metareg.regression.estimate import Estimate

type MethodFunction = Callable[..., Estimate]


class Method(NamedTuple):
    """A function of a `FitTask` and of its own options, and the arguments of `register_method`."""

    function: MethodFunction
    title: str
    absorbs: bool
    has_raw_estimator: bool = True


METHODS: dict[str, Method] = {}


def register_method[F: MethodFunction](
    name: str, title: str, absorbs: bool = False, has_raw_estimator: bool = True
) -> Callable[[F], F]:
    """Register ``function(task, **options)`` as a method, with its `title` in summaries.

    One that `absorbs` gets a factor with many levels as `FitTask.absorbed`, instead of its dummies.
    One without a raw estimator refuses ``reweight=False``.
    """

    def add_method(function: F) -> F:
        METHODS[name] = Method(function, title, absorbs, has_raw_estimator)
        return function

    return add_method
