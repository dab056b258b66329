"""The options that a pymoo algorithm accepts. pymoo silently ignores misspelled ones."""

import weakref
from collections.abc import Mapping
from typing import Any, NoReturn

from metareg.support.checks import get_option_defaults


class _OptionProbe:
    """A value that raises when used in any way."""

    def _raise_error(self, *args: Any) -> NoReturn:
        raise ValueError

    __bool__ = __eq__ = __hash__ = __str__ = _raise_error


def list_named_options(build: Any) -> list[str]:
    """List the parameters of a function, or of a class and its bases."""
    defaults = get_option_defaults(build) if callable(build) else {}
    for parent in getattr(build, "__mro__", ())[1:-1]:
        defaults = get_option_defaults(parent) | defaults
    return list(defaults)


def accepts_option(build: Any, name: str, options: Mapping[str, Any]) -> bool:
    """Return whether `build` uses or stores the option `name`, passed through ``**kwargs``."""
    if not callable(build):
        return False
    probe = _OptionProbe()
    reference = weakref.ref(probe)
    try:
        _algorithm = build(**{**options, name: probe})  # Keeps a stored probe alive
    except Exception as error:
        return f"unexpected keyword argument {name!r}" not in str(error)
    del probe
    return reference() is not None
