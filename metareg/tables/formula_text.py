"""Rewrites a formula's text so that formulaic and Python read it as R would.

Each column is replaced by an alias. Its name is then never parsed or run, and may hold dots or
spaces, or be that of a function or a keyword.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from metareg.support.checks import build_unknown_name_error

ALIAS = re.compile(r"_column\d+_")
COLUMN_LIST = re.compile(r"\{A\}~(A(\+A)*|\(A(\+A)*\))".replace("A", ALIAS.pattern))
TOKEN = re.compile(
    r"""
      `(?P<quoted>[^`]*)`
    | (?<![\w.]) Q\(\s* (?P<mark>["']) (?P<q>.*?) (?P=mark) \s*\)
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | %in%
    | (?<![\w.)\]`]) (?P<name>\.?[^\W\d][\w.]*) (?P<after>\s*\( | \[ | \s*=(?!=))?
    | \S
    """,
    re.VERBOSE,
)
FACTOR_CALLS = ("C(", "factor(", "relevel(")
NAMESPACES = ("np", "contr")


class Mention(NamedTuple):
    """An occurrence of a column in a formula. `display_name` is its spelling in term names.

    `role` is "term" for a term itself, "levels" in ``factor(k)``, "boolean" in ``a & b``, and
    "code" for any other use in a Python expression.
    """

    column: Any
    role: Literal["term", "levels", "boolean", "code"]
    display_name: str


@dataclass
class AliasedFormula:
    """A formula with aliases for its columns.

    Attributes
    ----------
    left, right
        The two sides.
    mentions
        The mention that each alias replaces.
    values, functions
        The other names that the formula reads, and those that it calls.
    terms
        The other names that are used as terms, and so should be columns.
    """

    left: str = ""
    right: str = ""
    mentions: dict[str, Mention] = field(default_factory=dict)
    values: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    terms: list[str] = field(default_factory=list)
    _aliases: dict[Mention, str] = field(default_factory=dict)

    def get_alias(self, mention: Mention) -> str:
        """Return the alias of a mention, which is the same wherever it recurs."""
        alias = self._aliases.setdefault(mention, f"_column{len(self._aliases)}_")
        self.mentions[alias] = mention
        return alias

    @property
    def listed_columns(self) -> list[str]:
        """The response and the predictors, if the formula only lists distinct columns."""
        if not COLUMN_LIST.fullmatch(text := f"{self.left}~{self.right}".replace(" ", "")):
            return []
        mentions = [self.mentions[alias] for alias in ALIAS.findall(text)]
        names = [mention.column for mention in mentions if mention.display_name == mention.column]
        return names if len(set(names)) == len(mentions) else []

    def restore_names(self, text: object) -> str:
        """Replace the aliases in `text` by the columns' names."""
        known = self.mentions
        return ALIAS.sub(lambda m: known[m[0]].display_name if m[0] in known else m[0], str(text))


def rewrite_formula(
    formula: str, columns: Sequence[Any], external: Sequence[str] = ()
) -> AliasedFormula:
    """Replace the names in `columns` and `external` by aliases. A dot expands to `columns` only."""
    result = AliasedFormula()
    names = {str(name): name for name in (*columns, *external)}
    tilde = next((token for token in TOKEN.finditer(formula) if token[0] == "~"), None)
    if tilde is None or not formula[: tilde.start()].strip():
        raise ValueError(f"The formula needs a response on the left of ~: {formula!r}.")
    # As in R, the left is arithmetic: "y - z" is a difference, and not y without the term z.
    left = formula[: tilde.start()].strip()
    result.left = _rewrite_side(left if left[0] == "{" else "{" + left + "}", names, [], result)
    responses = [mention.column for mention in result.mentions.values()]
    dot_columns = [name for name in columns if name not in responses]
    result.right = _rewrite_side(formula[tilde.end() :], names, dot_columns, result)
    return result


def _rewrite_side(
    text: str, names: Mapping[str, Any], dot_columns: Sequence[Any], result: AliasedFormula
) -> str:
    """Rewrite one side, in which a dot expands to the columns in `dot_columns`."""
    brackets: list[str] = []  # All but a bare parenthesis open Python code.
    previous = ""

    def is_in_code() -> bool:
        return any(bracket != "(" for bracket in brackets)

    def alias_column(name: str, end: int, display_name: str | None = None) -> str:
        if name not in names:
            raise build_unknown_name_error("column", name, names)
        if not is_in_code():
            return result.get_alias(Mention(names[name], "term", display_name or name))
        following = text[end:].lstrip()[:1]
        display_name = display_name or (
            name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"
        )
        if previous in FACTOR_CALLS and following in (",", ")"):
            return result.get_alias(Mention(names[name], "levels", display_name))
        is_logical = {previous, following} & set("&|~") and following != "."
        return result.get_alias(
            Mention(names[name], "boolean" if is_logical else "code", display_name)
        )

    def rewrite_name(name: str, after: str, end: int) -> str:
        if after == "=":  # A keyword argument.
            return name
        if name == "as.factor" and after == "(":
            name = "factor"
        # The longest prefix of a dotted name that is a column: Air.Flow in Air.Flow.abs().
        prefix = name.rpartition(".")[0] if after == "(" else name
        while prefix and prefix not in names:
            prefix = prefix.rpartition(".")[0]
        if prefix == name or (prefix and prefix not in NAMESPACES and is_in_code()):
            return alias_column(prefix, end - len(name) + len(prefix)) + name[len(prefix) :]
        is_call = after == "(" and "." not in name
        (result.functions if is_call else result.values).add(name.partition(".")[0])
        if not after and not is_in_code():
            result.terms.append(name)
        return name

    def rewrite_token(token: re.Match[str]) -> str:
        nonlocal previous
        replacement = token[0]
        if token["quoted"] is not None:
            replacement = alias_column(token["quoted"], token.end())
        elif token["q"] is not None:
            replacement = alias_column(token["q"], token.end(), f"Q({token['q']!r})")
        elif token["name"]:
            after = (token["after"] or "").strip()
            if after in ("(", "["):
                brackets.append(token["name"] + after)
            replacement = rewrite_name(token["name"], after, token.end("name")) + after
        elif replacement in "([{":
            brackets.append(replacement)
        elif replacement in ")]}":
            del brackets[-1:]
        elif replacement == "^":  # A power in code, and crossing outside it.
            replacement = "**"
        elif replacement == "." and not is_in_code() and not previous.isdigit():
            terms = [result.get_alias(Mention(name, "term", str(name))) for name in dot_columns]
            if not terms:
                raise ValueError(
                    f"The dot in {text.strip()!r} expands to no column: all are on the left of ~."
                )
            replacement = f"({' + '.join(terms)})"
        previous = replacement
        return replacement

    return TOKEN.sub(rewrite_token, text)
