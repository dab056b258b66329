"""Searching a formula's text for a column name, without evaluating the formula."""

import re


def mentions_name(formula: str, name: str) -> bool:
    """Return whether `name` occurs in `formula`, other than as part of a longer name."""
    return bool(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", formula))
