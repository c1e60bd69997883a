"""`draw`, and the Drawing that it returns."""

import html
import json
import threading
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from chaingrad.core.expansion import unwrapped
from chaingrad.core.node import Node, grad_of
from chaingrad.core.value import Value
from chaingrad.files import PathLike, write_atomically
from chaingrad.nn import checks
from chaingrad.nn.module import Module
from chaingrad.show.frames import Frames
from chaingrad.show.graph_picture import GraphPicture
from chaingrad.show.network_picture import network_dot
from chaingrad.show.outline import Outline
from chaingrad.show.steps import gradients_of
from chaingrad.verify.report import NamedStep, Report

MOST_NODES = 500
_SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".html")
_graphviz_lock = threading.Lock()  # the library keeps global state


class Drawing:
    """A picture that shows itself in a notebook.

    Attributes:
        dot: Its source, in Graphviz's DOT language.
    """

    def __init__(
        self, dot: str, engine: str, walkthrough: Callable[[], tuple[str, list[Any]]] | None = None
    ) -> None:
        self.dot = dot
        self._engine, self._walkthrough = engine, walkthrough

    def save(self, path: PathLike) -> None:
        """Write `.svg`, `.png`, `.pdf`, `.dot`, or `.html` for a page that steps through it."""
        suffix = Path(path).suffix.lower()
        if suffix not in _SUFFIXES:
            raise ValueError(
                f"Cannot save {path}: the suffix must be one of {', '.join(_SUFFIXES)}."
            )
        if suffix in (".dot", ".html"):
            content = (self.dot if suffix == ".dot" else self._page(Path(path).stem)).encode()
        else:
            content = _render(self.dot, self._engine, suffix[1:])
        write_atomically(path, content)

    def _page(self, title: str) -> str:
        dot, frames = self._walkthrough() if self._walkthrough else (self.dot, [])
        parts = resources.files("chaingrad.show") / "page"
        return Template((parts / "page.html").read_text("utf-8")).substitute(
            title=html.escape(title),
            style=(parts / "page.css").read_text("utf-8"),
            script=(parts / "page.js").read_text("utf-8"),
            picture=_svg(dot, self._engine),
            frames=json.dumps(frames).replace("<", "\\u003c"),  # so no name can end the script
        )

    def _repr_svg_(self) -> str:
        return _svg(self.dot, self._engine)

    def __repr__(self) -> str:
        return "<Drawing: .save(path) writes it, and .dot is its source>"


def _svg(dot: str, engine: str) -> str:
    document = _render(dot, engine, "svg").decode()
    return document[document.index("<svg") :]


def _render(dot: str, engine: str, file_format: str) -> bytes:
    if file_format == "png":  # sharp on a slide, and at most 8640 pixels a side
        dot = dot.replace("{", '{ graph [dpi=144 size="60,60"]', 1)
    try:
        import pygraphviz
    except ImportError:  # it has no wheel for Windows on Arm
        import graphviz

        return bytes(graphviz.pipe(engine, file_format, dot.encode()))
    with _graphviz_lock:
        return bytes(pygraphviz.AGraph(string=dot).draw(format=file_format, prog=engine))


def draw(
    subject: Value | Module,
    *,
    depth: int | None = None,
    report: Report | None = None,
    max_nodes: int = 40,
) -> Drawing:
    """Draw the graph behind a Value, or a model's neurons and weights.

    Args:
        subject: A Value, with gradients if `backward()` has run; or a Perceptron, Dense layer,
            MLP or Sequential.
        depth: How many levels of Modules to open. Deeper ones are drawn as one step.
        report: From `check_gradient`. Marks, by name, where the derivation first goes wrong.
        max_nodes: A graph with more steps than this is folded. From 4 to 500.

    Examples:
        >>> w = cg.Value(2.0, name="w")
        >>> cg.draw(np.tanh(3 * w)).save("graph.svg")
    """
    if isinstance(subject, Module):
        return Drawing(network_dot(subject), "neato")
    if not isinstance(subject, Value):
        raise TypeError(
            f"draw needs a Value or a model, but got {type(subject).__name__}. A result is a "
            "Value only if one of its inputs is."
        )
    depth = None if depth is None else checks.count(depth, "depth", 0)
    if checks.count(max_nodes, "max_nodes", 4) > MOST_NODES:
        raise ValueError(f"max_nodes is at most {MOST_NODES}, but got {max_nodes}.")
    outline = Outline(subject, depth, max_nodes)
    marks = {} if report is None else _marks(report, outline.ancestry.nodes)

    def walkthrough() -> tuple[str, list[Any]]:
        seeded = grad_of(subject) is not None and subject.size > 1 and subject.parents
        seed = grad_of(subject).copy() if seeded else np.ones(subject.shape, subject.dtype)[()]
        gradients = gradients_of(subject, seed) if subject.requires_grad else {}
        picture = GraphPicture(outline, lambda node: unwrapped(gradients.get(node)), marks)
        return picture.dot(), Frames(outline, gradients).all()

    return Drawing(GraphPicture(outline, grad_of, marks).dot(), "dot", walkthrough)


def _marks(report: Report, nodes: Sequence[Node]) -> dict[Node, str]:
    if not isinstance(report, Report):
        raise TypeError(
            f"report must come from cg.check_gradient, but got {type(report).__name__}."
        )
    marks = {
        NamedStep(name, 0): f"wrong: {report[name].cause}" for name in report if report[name].cause
    }
    found = {}
    for (name, later), mark in (
        {report.wrong_step: "first wrong step"} if report.wrong_step else marks
    ).items():
        called = [node for node in nodes if node.name == name]
        if len(called) <= later:
            raise ValueError(
                f"The report is about {name!r}, which this graph lacks. Give that name to the "
                f"Value: cg.Value(..., name={name!r}), or cg.named(..., {name!r}) for a step."
            )
        found[called[-1 - later]] = mark
    return found
