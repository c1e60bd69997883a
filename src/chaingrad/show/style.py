"""The look that the pictures share. The colours are safe for colour-blind readers."""

from typing import Any

BLUE, VERMILION, GREY = "#0072b2", "#d55e00", "#6b7280"
# The step-through page finds a box's value and gradient by these two colours.
VALUE_INK, GRADIENT_INK = "#1f2937", "#08306b"
TITLE_INK, TAG_INK, WRONG_INK, FRAME = "#111827", "#374151", "#8a3000", "#9ca3af"
GRADIENT_FILLS = ("#f4f9fe", "#deebf7", "#c6dbef", "#a6cee9", "#82badf")
MODULE_FILLS, MODULE_FRAME = ("#fcfcfd", "#f3f4f6"), "#cbd5e1"
NAN_FILL, NOT_FINITE = "#f5a26b", "#000001"
# From the most negative, through exactly zero, to the most positive.
HEAT = (
    "#b34700", "#e07a2f", "#f2ae7a", "#fbdfc8", "#fffffe",
    "#d3e4f3", "#8fbde0", "#3f8fc6", "#0a5a96",
)  # fmt: skip
FONT = "Helvetica,Arial,DejaVu Sans,sans-serif"

# What the page puts in the place of each colour, where the reader's scheme is dark.
DARK = {
    "white": "#161b22", "black": "#c3cad4", TITLE_INK: "#f0f3f6", VALUE_INK: "#e6e9ee",
    GRADIENT_INK: "#a8d4ff", TAG_INK: "#c3cad4", WRONG_INK: "#ffb787", GREY: "#a2abb8",
    FRAME: "#76808f", BLUE: "#56b4e9", NAN_FILL: "#6b3000", NOT_FINITE: "#ffffff",
    MODULE_FRAME: "#3d4654", "#e5e7eb": "#39424f",
    **dict(zip(MODULE_FILLS, ("#12171e", "#1b212b"))),
    **dict(zip(GRADIENT_FILLS, ("#18212e", "#182a3f", "#183352", "#173d66", "#15477b"))),
    **dict(zip(HEAT[:5], ("#ff9a4d", "#cf722f", "#93501f", "#53331d", "#0d1117"))),
    **dict(zip(HEAT[5:], ("#1d3a55", "#265f8f", "#3b8ccb", "#74c0fc"))),
}  # fmt: skip


def new_graph(**attributes: str) -> Any:
    import graphviz

    font = {"fontname": FONT, "fontsize": "13", "fontcolor": TITLE_INK}
    graph = {"bgcolor": "white", "pad": "0.2", **font, **attributes}
    return graphviz.Digraph("chaingrad", graph_attr=graph, node_attr=font, edge_attr=font)


def coloured(markup: str, colour: str, size: int = 13) -> str:
    return f'<font color="{colour}" point-size="{size}">{markup}</font>'


def table(rows: list[str]) -> str:
    """An HTML-like label from rows of cells."""
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{body}</table>>'
