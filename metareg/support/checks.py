"""Validation of names, options and numbers, with errors that list the valid values."""

import difflib
import math
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from metareg.support.deferred import get_parameters


def suggest_name(name: object, valid: Iterable[str]) -> str:
    """Return a "Did you mean ...?" sentence for `name`, or "" if no valid name is close."""
    by_casefold = {choice.casefold(): choice for choice in valid}
    close_matches = difflib.get_close_matches(str(name).casefold(), by_casefold, n=1, cutoff=0.5)
    return f" Did you mean {by_casefold[close_matches[0]]!r}?" if close_matches else ""


def build_unknown_name_error(kind: str, name: object, valid: Iterable[object]) -> ValueError:
    """Build the error for a name that is not among the valid ones."""
    names = [str(choice) for choice in valid]
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return ValueError(
        f"Unknown {kind} {name!r}.{suggest_name(name, names)} Valid: {listed or 'none'}."
    )


def check_choice(kind: str, name: object, valid: Collection[Any]) -> None:
    """Raise a ValueError that lists the valid names, unless `name` is one of them."""
    if name not in valid:
        raise build_unknown_name_error(kind, name, valid)


def resolve_selection(kind: str, selection: Any, valid: list[Any]) -> set[Any]:
    """Validate a selection of one or more `valid` values. None selects all."""
    if selection is None:
        return set(valid)
    is_scalar = isinstance(selection, str) or not isinstance(selection, Iterable)
    selected = (
        [selection]
        if is_scalar or (isinstance(selection, tuple) and selection in valid)
        else list(selection)
    )
    for value in selected:
        check_choice(kind, value, valid)
    return set(selected)


def get_option_defaults(function: Callable[..., Any], skip: int = 0) -> dict[str, Any]:
    """Map a function's named parameters, after the first `skip`, to their defaults."""
    parameters = list(get_parameters(function).values())[skip:]
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }


def check_options(owner: str, option_names: Iterable[str], valid: Collection[str]) -> None:
    """Raise a ValueError if a name in `option_names` is not a `valid` option of `owner`."""
    for name in option_names:
        check_choice(f"{owner} option", name, valid)


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Return `value` as an int. Raise a ValueError unless it is an integer in [low, high]."""
    is_integer_value = isinstance(value, (int, Integral)) or (
        isinstance(value, float) and value.is_integer()
    )
    if isinstance(value, bool) or not is_integer_value or not low <= value <= high:
        raise ValueError(f"{name} must be an integer {_describe_range(low, high)}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    """Return `value` as a float. Raise a ValueError unless it is finite and in [low, high]."""
    is_finite = (
        isinstance(value, (float, Real)) and not isinstance(value, bool) and math.isfinite(value)
    )
    if not is_finite or not low <= value <= high:
        raise ValueError(f"{name} must be a number {_describe_range(low, high)}, not {value!r}.")
    return float(value)


def _describe_range(low: float, high: float) -> str:
    return f"of at least {low}" if high == math.inf else f"from {low} to {high}"


def parse_literal(text: str) -> Any:
    """Parse a setting as a number, true, false or none. Any other text is returned as it is."""
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)
