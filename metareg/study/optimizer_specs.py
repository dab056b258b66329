"""Resolving the `optimizers` argument to optimizers by label."""

from collections.abc import Iterator
from typing import Any

from metareg.optimizers import Optimizer, registry
from metareg.study.specs import expand_spec, resolve_specs


def resolve_optimizers(specs: Any) -> dict[str, Optimizer]:
    """Map labels to optimizers, given the `optimizers` argument of `compare`."""
    return resolve_specs(specs, registry.get, "optimizer")


def expand_optimizer_spec(spec: Any, label: str | None = None) -> Iterator[tuple[str, Optimizer]]:
    """Yield a label and an optimizer for each point of a spec's grid of options."""
    return expand_spec(spec, label, registry.get)
