"""Numbers and users' names as text, in each of the markups."""

import html
import re
import unicodedata
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.ops.norms import euclidean

_LONGEST_NAME = 60
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
# Inside \text, MathJax shows an escape as it is written. In mathematics, all renderers agree.
_LATEX_SIGNS = {c: rf"\{c}" for c in "#$%&_{}"} | {
    "\\": r"\backslash ", "^": r"\hat{}", "~": r"\tilde{}", "-": r"\text{-}",
}  # fmt: skip


def number(x: Any, digits: int = 4) -> str:
    return f"{float(x) + 0.0:.{digits}g}".replace("nan", "NaN").replace("-", "−")


def size_of(x: Any) -> float:
    """The root mean square, with no overflow."""
    x = np.ravel(x).astype(np.float64)
    return float(euclidean(x, axes=(0,), keepdims=False) / np.sqrt(x.size or 1))


def fits(x: Array) -> bool:
    return 0 < x.size <= 16 and x.ndim <= 2 and x.shape[-1] <= 6 and (x.ndim == 1 or len(x) <= 4)


def rows_of(x: Any) -> list[str]:
    """A small array in full, a row per line, and a large one summarised."""
    x = np.asarray(x, np.float64)
    if not x.ndim:
        return [number(x)]
    if not fits(x):
        return [span(x)]
    return [f"[{'  '.join(number(item, 3) for item in row)}]" for row in np.atleast_2d(x)]


def inline(x: Any) -> str:
    rows = rows_of(x)
    return f"[{' '.join(rows)}]" if np.ndim(x) == 2 and fits(x) else rows[0]


def span(x: Array) -> str:
    known = x[~np.isnan(x)]
    holes = f"{x.size - known.size} NaN" if known.size < x.size else ""
    if not known.size:
        return holes or "empty"
    low, high = number(known.min(), 3), number(known.max(), 3)
    return (f"all {low}" if low == high else f"{low} … {high}") + f", {holes}" * bool(holes)


def printable(name: str) -> str:
    """A name on one line and of bounded length. XML cannot hold control characters."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name[:_LONGEST_NAME])
    return text + "…" * (len(name) > _LONGEST_NAME)


def in_dot(text: str) -> str:
    """Text for an HTML-like label. Graphviz reads backslash escapes even there."""
    return html.escape(text, quote=False).replace("\\", "\\\\") or " "


def in_latex(name: str) -> str:
    """A name as typed. A letter with digits after it is set as mathematics."""
    if match := re.fullmatch(f"([A-Za-z{''.join(_GREEK)}])([0-9]*)", name):
        letter, digits = match.groups()
        return (rf"\{_GREEK[letter]} " if letter in _GREEK else letter) + (
            f"_{{{digits}}}" if digits else ""
        )
    pieces = filter(None, re.split(f"([{re.escape(''.join(_LATEX_SIGNS))}])", name))
    return "{" + "".join(_LATEX_SIGNS.get(piece, rf"\text{{{piece}}}") for piece in pieces) + "}"
