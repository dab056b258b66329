"""The public exception classes, and option names in the caller's spelling for their messages."""

from contextvars import ContextVar

#: True while the `metareg` command runs, so that messages name flags instead of parameters.
IN_COMMAND = ContextVar("IN_COMMAND", default=False)


class InvalidDataError(ValueError):
    """The data cannot be read or fitted. The message names the cause, the row and the column.

    Examples
    --------
    >>> import metareg
    >>> try:
    ...     metareg.fit([[1], [2], [3], [4]], [1, 2, 3])
    ... except ValueError as error:
    ...     print(isinstance(error, metareg.InvalidDataError))
    True
    """


class UnsupportedProblemError(ValueError):
    """An optimizer does not support the problem, as `fast-lts` does not support a black box.

    Examples
    --------
    >>> import metareg
    >>> issubclass(metareg.UnsupportedProblemError, ValueError)
    True
    """


def format_option(name: str, value: object = None) -> str:
    """Spell an option as the caller would: ``dates='dmy'`` in Python, ``--dates dmy`` as a flag.

    Without `value`, the result is the name alone: ``dates=`` or ``--dates``.
    """
    if not IN_COMMAND.get():
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return flag
    return f"{flag} {','.join(map(str, value)) if isinstance(value, list) else value}"
