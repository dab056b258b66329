"""Escaping any text as ASCII source that pdfLaTeX typesets without further packages.

Converters such as pylatexenc emit macros of amssymb and of other font encodings, which fail there.
"""

import unicodedata

lazy from anyascii import anyascii

_ASCII_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "*": "{*}"}  # After a row's \\, LaTeX would read these as its arguments.
)


def _parse_macros(pairs: str, template: str) -> dict[str, str]:
    """Map the first character of each word to `template`, filled with the rest of the word."""
    return {word[0]: template.replace("@", word[1:]) for word in pairs.split()}


# Greek letters that look like Latin ones have no macro, and are transliterated.
_SYMBOLS = (
    _parse_macros(
        "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa "
        "λlambda μmu νnu ξxi πpi ρrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega "
        "ΓGamma ΔDelta ∆Delta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega ℓell ≈approx "
        "∞infty ≤leq ≥geq ≠neq ±pm ×times ·cdot √surd ∈in ∂partial →rightarrow ←leftarrow",
        r"$\@$",
    )
    | _parse_macros("†dag ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi …dots °textdegree", r"\@{}")
    | {"−": "$-$", "–": "--", "—": "---", "Η": "H", "Ρ": "P", "Χ": "X", "Β": "B"}
)
# Combining characters, and the accents of the default font encoding OT1.
_ACCENTS = _parse_macros(
    "\u0300` \u0301' \u0302^ \u0303~ \u0304= \u0306u \u0307. \u0308\" \u030ar \u030bH \u030cv "
    "\u0323d \u0327c",
    r"\@",
)
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def escape_text(text: str) -> str:
    """Return the LaTeX source of `text`. A character that has no macro is transliterated."""
    sources: list[str] = []
    for character in unicodedata.normalize("NFD", text):
        if sources and character in _ACCENTS:
            sources[-1] = f"{_ACCENTS[character]}{{{sources[-1]}}}"
        else:
            sources.append(_escape_character(character))
    return "".join(sources)


def _escape_character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if (equivalent := unicodedata.normalize("NFKD", character)) != character:
        script = _SCRIPTS.get(unicodedata.decomposition(character).partition(" ")[0])
        return f"{script}{{{escape_text(equivalent)}}}" if script else escape_text(equivalent)
    if unicodedata.category(character) == "Cc":
        return " "
    return anyascii(character).translate(_ASCII_ESCAPES)
