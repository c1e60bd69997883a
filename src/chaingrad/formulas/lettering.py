"""Users' names and numbers, as plain text and as LaTeX."""

import re
import unicodedata
from typing import Any

_LONGEST_NAME = 60
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_LETTER = re.compile(f"([A-Za-z{''.join(_GREEK)}]|{'|'.join(_GREEK.values())})([0-9]*)")
# Inside \text, MathJax shows an escape as it is written. In mathematics, all renderers agree.
_LATEX_SIGNS = {c: rf"\{c}" for c in "#$%&_{}"} | {
    "\\": r"\backslash ", "^": r"\hat{}", "~": r"\tilde{}", "-": r"\text{-}",
}  # fmt: skip
SUBSCRIPTS = str.maketrans("0123456789-ijklprstuvxaehos", "₀₁₂₃₄₅₆₇₈₉₋ᵢⱼₖₗₚᵣₛₜᵤᵥₓₐₑₕₒₛ")
SUPERSCRIPTS = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


def number(x: Any, digits: int = 4) -> str:
    return f"{float(x) + 0.0:.{digits}g}".replace("nan", "NaN").replace("-", "−")


def number_in_latex(text: str) -> str:
    mantissa, _, exponent = text.replace("−", "-").partition("e")
    mantissa = mantissa.replace("inf", r"\infty").replace("NaN", r"\text{NaN}")
    return mantissa + (rf" \times 10^{{{int(exponent)}}}" if exponent else "")


def printable(name: str) -> str:
    """A name on one line and of bounded length. XML cannot hold control characters."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name[:_LONGEST_NAME])
    return text + "…" * (len(name) > _LONGEST_NAME)


def in_latex(name: str) -> str:
    """A name as typed. A letter, or a Greek one spelt out, is set as mathematics."""
    if match := _LETTER.fullmatch(name):
        letter, digits = _GREEK.get(match[1], match[1]), match[2]
        return (rf"\{letter} " if len(letter) > 1 else letter) + f"_{{{digits}}}" * bool(digits)
    pieces = filter(None, re.split(f"([{re.escape(''.join(_LATEX_SIGNS))}])", name))
    return "{" + "".join(_LATEX_SIGNS.get(piece, rf"\text{{{piece}}}") for piece in pieces) + "}"
