"""Loading of plugins from the entry points of installed packages."""

import warnings
from collections.abc import Callable
from typing import Any
lazy from importlib.metadata import entry_points


def load_entry_points(kind: str, register: Callable[[str, Any], None]) -> dict[str, str]:
    """Pass the name and object of each entry point in "metareg.<kind>s" to `register`.

    An entry point may also name a module that registers its own objects. One that fails to load
    gives a warning, so that the others still work. Returns the error messages by entry point name.
    """
    errors = {}
    for entry in entry_points(group=f"metareg.{kind}s"):
        try:
            if callable(loaded := entry.load()):
                register(entry.name, loaded)
        except (Exception, SystemExit) as error:
            errors[entry.name] = f"{type(error).__name__}: {error}"
            message = f"The {kind} plugin {entry.name!r} is broken: {errors[entry.name]}"
            warnings.warn(message, stacklevel=3)
    return errors
