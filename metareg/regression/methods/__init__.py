"""The values of `method=`. Every module here is imported, and registers its methods."""

from importlib import import_module
from pkgutil import iter_modules

from metareg.regression.methods.registry import METHODS

__all__ = ["METHODS"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
