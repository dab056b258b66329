"""The options to tune, and Optuna's suggestions for them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

from metareg.support.checks import check_number

#: A number for each option: its value or, among choices, its index. A choice may be any object.
Point = dict[str, Any]


def decode_point(point: Point, choices: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a point to option values. Workers call this, so it must not need Optuna."""
    return {k: choices[k][v] if k in choices else v for k, v in point.items()}


class SearchSpace:
    """Ranges and choices by option, as `tune` takes them."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        if not isinstance(spec, Mapping) or not spec:
            raise ValueError(
                f"space must be a non-empty dict, such as {{'rate': (0.01, 0.9)}}, not {spec!r}."
            )
        self.choices = {k: list(v) for k, v in spec.items() if isinstance(v, list | range)}
        self.distributions = {name: _build_distribution(name, each) for name, each in spec.items()}

    def encode_settings(self, settings: Mapping[str, Any]) -> Point | None:
        """Return the point that encodes `settings`, or None if they lie outside the space."""
        point: Point = {}
        for name, distribution in self.distributions.items():
            value: Any = settings.get(name)
            number_type: Any = (
                Integral
                if isinstance(distribution, _import_optuna().distributions.IntDistribution)
                else Real
            )
            if name in self.choices:
                if not isinstance(value, str | Real | None) or value not in self.choices[name]:
                    return None
                point[name] = self.choices[name].index(value)
            elif isinstance(value, number_type) and distribution.low <= value <= distribution.high:
                point[name] = int(value) if number_type is Integral else float(value)
            else:
                return None
        return point

    def suggest_point(self, history: Iterable[tuple[Point, float]], seed: int) -> Point:
        """Ask Optuna's TPE for the next point, given the earlier ones and their scores."""
        with _suppress_logging(optuna := _import_optuna()):
            study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
            study.add_trials(
                optuna.trial.create_trial(params=point, distributions=self.distributions, value=gap)
                for point, gap in history
            )
            return study.ask(self.distributions).params


def _import_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise ImportError("Tuning needs Optuna: install metareg with its [tune] extra.") from None
    return optuna


def _build_distribution(name: str, spec: Any) -> Any:
    distributions = _import_optuna().distributions
    if isinstance(spec, list | range) and spec:
        return distributions.CategoricalDistribution(range(len(spec)))
    if not isinstance(spec, tuple) or len(spec) < 2 or spec[2:] not in ((), ("log",)):
        raise ValueError(
            f'space[{name!r}] must be (low, high), (low, high, "log") or a list of choices, '
            f"not {spec!r}."
        )
    low = check_number(f"The low end of {name!r}", spec[0], -math.inf)
    high = check_number(f"The high end of {name!r}", spec[1], low)
    if (log := len(spec) == 3) and low <= 0:
        raise ValueError(f"A log scale for {name!r} must start above 0, not at {spec[0]}.")
    if all(isinstance(end, Integral) for end in spec[:2]):
        return distributions.IntDistribution(int(low), int(high), log=log)
    return distributions.FloatDistribution(low, high, log=log)


@contextmanager
def _suppress_logging(optuna: Any) -> Iterator[None]:
    """Suppress Optuna's informational logging within the block."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(level, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
