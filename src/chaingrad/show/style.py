"""The look that the pictures share. The colours are safe for colour-blind readers."""

from typing import Any

BLUE, VERMILION, GREY = "#0072b2", "#d55e00", "#6b7280"
# The step-through page finds a box's value and gradient by these two colours.
VALUE_INK, GRADIENT_INK = "#1f2937", "#08306b"
GRADIENT_FILLS = ("#f4f9fe", "#deebf7", "#c6dbef", "#a6cee9", "#82badf")
NAN_FILL = "#f5a26b"
FONT = "Helvetica,Arial,DejaVu Sans,sans-serif"


def new_graph(**attributes: str) -> Any:
    import graphviz

    font = {"fontname": FONT, "fontsize": "13"}
    graph = {"bgcolor": "white", "pad": "0.2", **font, **attributes}
    return graphviz.Digraph("chaingrad", graph_attr=graph, node_attr=font, edge_attr=font)


def coloured(markup: str, colour: str, size: int = 13) -> str:
    return f'<font color="{colour}" point-size="{size}">{markup}</font>'


def table(rows: list[str]) -> str:
    """An HTML-like label from rows of cells."""
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{body}</table>>'
