"""Introspection of users' functions, whose annotations and lazy imports are evaluated on demand."""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType, LazyImportType
from typing import Any


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return a function's parameters, even if an annotation contains an undefined name."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def quote_undefined_annotations(function: FunctionType) -> None:
    """Replace annotations that cannot be evaluated by strings, for libraries that read them."""
    try:
        get_annotations(function)
    except NameError:
        function.__annotations__ = get_annotations(function, format=Format.STRING)


def resolve_lazy_import(value: Any) -> Any:
    """Return the object that a lazy import refers to. Any other value is returned unchanged."""
    return value.resolve() if isinstance(value, LazyImportType) else value


def find_global_names(code: CodeType) -> list[str]:
    """List the global and attribute names in `code` and in the functions nested in it."""
    nested = (find_global_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for names in nested for name in names)]


def resolve_imports(function: FunctionType) -> None:
    """Resolve the lazy imports that `function` reads, as calling it would."""
    namespace = function.__globals__
    for name in namespace.keys() & find_global_names(function.__code__):
        namespace[name] = resolve_lazy_import(namespace[name])
