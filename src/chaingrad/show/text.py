"""Arrays as short text, and text inside Graphviz's labels."""

import html
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.formulas.lettering import number
from chaingrad.ops.norms import euclidean


def size_of(x: Any) -> float:
    """The root mean square, with no overflow."""
    x = np.ravel(x).astype(np.float64)
    return float(euclidean(x, axes=(0,), keepdims=False) / np.sqrt(x.size or 1))


def fits(x: Array) -> bool:
    return (
        0 < x.size <= 16
        and x.ndim <= 2
        and all(n <= most for n, most in zip(x.shape[::-1], (6, 4)))
    )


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


def in_dot(text: str) -> str:
    """Text for an HTML-like label. Graphviz reads backslash escapes even there."""
    return html.escape(text, quote=False).replace("\\", "\\\\") or " "
