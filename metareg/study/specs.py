"""Resolving what a study compares, given as names, objects and grids of options, to labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol, Self

from metareg.study import grids
from metareg.support.checks import parse_literal
from metareg.support.errors import format_option


class Configurable(Protocol):
    """An optimizer, a method or a data set, which a spec names and gives options."""

    @property
    def name(self) -> str:
        """The default label."""

    def using(self, **options: Any) -> Self:
        """Return a copy with these options."""


def resolve_specs[T: Configurable](
    specs: Any, lookup: Callable[[Any], T], noun: str
) -> dict[str, T]:
    """Map labels to what `lookup` finds, given one spec, a list of them, or a dict by label."""
    labelled_specs: list[tuple[str | None, Any]]
    if isinstance(specs, Mapping):
        labelled_specs = [(str(label), spec) for label, spec in specs.items()]
    else:
        is_single = isinstance(specs, str) or _is_pair(specs) or not isinstance(specs, Iterable)
        labelled_specs = [(None, spec) for spec in ([specs] if is_single else specs)]
    resolved: dict[str, T] = {}
    for name, spec in labelled_specs:
        for label, each in expand_spec(spec, name, lookup):
            if label in resolved:
                raise ValueError(f"The {noun} {label!r} is listed twice. A dict can label each.")
            resolved[label] = each
    if not resolved:
        raise ValueError(
            f"{format_option(noun + 's')} is empty. A study needs at least one {noun}."
        )
    return resolved


def expand_spec[T: Configurable](
    spec: Any, label: str | None, lookup: Callable[[Any], T]
) -> Iterator[tuple[str, T]]:
    """Yield a label and an object for each point of a spec's grid of options.

    A label has the form that the command accepts, such as ``eda:rate=0.2``.
    """
    base, options = (spec[0], dict(spec[1])) if _is_pair(spec) else (spec, {})
    if isinstance(base, str) and "=" in base:
        base, *settings = base.split(":")
        for name, _, text in (setting.partition("=") for setting in settings):
            values = [parse_literal(value) for value in text.split("|")]
            options.setdefault(name, values if len(values) > 1 else values[0])
    found, options = lookup(base), getattr(base, "label_options", {}) | options
    label_keys = sorted(options if label is None else grids.list_grid_keys(options))
    for point in grids.iterate_points(options):
        name = found.name if label is None else label
        yield grids.format_label(name, point, label_keys), found.using(**point)


def _is_pair(spec: Any) -> bool:
    return isinstance(spec, tuple) and len(spec) == 2 and isinstance(spec[1], Mapping)
