"""Running Graphviz."""

import threading

_graphviz_lock = threading.Lock()  # the library keeps global state


def render(dot: str, engine: str, file_format: str) -> bytes:
    if file_format == "png":  # sharp on a slide, and at most 8640 pixels a side
        dot = dot.replace("{", '{ graph [dpi=144 size="60,60"]', 1)
    try:
        import pygraphviz
    except ImportError:  # it has no wheel for Windows on Arm
        import graphviz

        return bytes(graphviz.pipe(engine, file_format, dot.encode()))
    with _graphviz_lock:
        return bytes(pygraphviz.AGraph(string=dot).draw(format=file_format, prog=engine))


def svg_of(dot: str, engine: str = "dot") -> str:
    document = render(dot, engine, "svg").decode()
    return document[document.index("<svg") :]


def size_in_points(dot: str) -> tuple[float, float]:
    width, height = svg_of(dot).split('"')[1:4:2]
    return float(width.removesuffix("pt")), float(height.removesuffix("pt"))
