"""Grids: settings in which a list or a range stands for each of its values."""

import itertools
import math
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

MAX_POINTS = 100_000


def list_grid_keys(settings: Mapping[str, Any]) -> list[str]:
    """Return the names of the settings that are lists or ranges."""
    return [name for name, value in settings.items() if isinstance(value, list | range)]


def iterate_points(settings: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield every combination of values. The last setting varies fastest."""
    grid = {name: [value] for name, value in settings.items()}
    grid |= {name: settings[name][: MAX_POINTS + 1] for name in list_grid_keys(settings)}
    for name in (name for name, values in grid.items() if not values):
        raise ValueError(f"The grid for {name!r} is empty.")
    if math.prod(map(len, grid.values())) > MAX_POINTS:
        raise ValueError(
            f"The grid of {', '.join(list_grid_keys(settings))} has over {MAX_POINTS:,} points."
        )
    for point in itertools.product(*grid.values()):
        yield dict(zip(grid, point, strict=True))


def format_label(name: str, point: Mapping[str, Any], label_keys: list[str]) -> str:
    """Format a point's label in the command's syntax, such as ``eda:rate=0.2``."""
    return name + "".join(f":{key}={format_value(point[key])}" for key in label_keys)


def format_value(value: Any) -> str:
    """Format a scalar or a sequence by its value, and any other object by its name."""
    is_literal = value is None or isinstance(value, str | Number | tuple | list)
    return str(value) if is_literal else getattr(value, "__name__", type(value).__name__)
