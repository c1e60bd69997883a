"""`draw`, and the Drawing that it returns."""

import html
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

from chaingrad.core.value import Value
from chaingrad.files import PathLike, write_atomically
from chaingrad.nn import checks
from chaingrad.nn.module import Module
from chaingrad.show import scene as scenes
from chaingrad.show.fitting import USUAL_NODES, Options, still
from chaingrad.show.network_picture import network_dot
from chaingrad.show.page import still_page, walkthrough
from chaingrad.show.rendering import render, svg_of
from chaingrad.verify.report import Report

MOST_NODES = 500
_SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".html")


class Drawing:
    """A picture. In a notebook, that of a graph shows as the page that steps through it.

    Attributes:
        dot: Its source, in Graphviz's DOT language.
    """

    def __init__(self, dot: str, engine: str, page: Callable[[str], str] | None = None) -> None:
        self.dot = dot
        self._engine, self._page = engine, page

    @property
    def still(self) -> "Drawing":
        """The same, which a notebook shows as a plain picture."""
        return Drawing(self.dot, self._engine)

    def save(self, path: PathLike) -> None:
        """Write `.svg`, `.png`, `.pdf`, `.dot`, or `.html` for a page that steps through it."""
        suffix = Path(path).suffix.lower()
        if suffix not in _SUFFIXES:
            raise ValueError(
                f"Cannot save {path}: the suffix must be one of {', '.join(_SUFFIXES)}."
            )
        if suffix == ".html":
            page = self._page or partial(still_page, dot=self.dot, engine=self._engine)
            content = page(Path(path).stem).encode()
        elif suffix == ".dot":
            content = self.dot.encode()
        else:
            content = render(self.dot, self._engine, suffix[1:])
        write_atomically(path, content)

    def _repr_svg_(self) -> str:
        return svg_of(self.dot, self._engine)

    def _repr_html_(self) -> str | None:
        """A frame of its own keeps the page's style and keys from the notebook's."""
        return self._page and (
            '<iframe title="A computation graph" sandbox="allow-scripts" '
            'style="width: 100%; height: 560px; border: 1px solid #9ca3af; box-sizing: border-box" '
            f'srcdoc="{html.escape(self._page("graph"))}"></iframe>'
        )

    def __repr__(self) -> str:
        return "<Drawing: .save(path) writes it, and .dot is its source>"


def draw(
    subject: Any,
    *args: Any,
    depth: int | None = None,
    report: Report | None = None,
    max_nodes: int = USUAL_NODES,
    direction: Literal["LR", "TB"] | None = None,
    numbers: bool = True,
    only_named: bool | None = None,
) -> Drawing:
    """Draw a computation's graph, a failed check on that graph, or a model's neurons.

    Args:
        subject: A Value or several, with gradients if `backward()` has run; a function or a Module
            to run on `args`; a check's Report; or a Perceptron, Dense layer, MLP or Sequential.
        *args: For a function. Each step is then named after the variable that it was assigned to.
        depth: How many levels of Modules to open. Deeper ones are drawn as one step.
        report: Marks, by name, where a derivation goes wrong in a graph of your own.
        max_nodes: A graph with more steps than this is folded. From 4 to 500.
        direction: Left to right, or top to bottom. By default, whatever fits a slide.
        numbers: False leaves out values and gradients.
        only_named: True folds every unnamed step into the named ones, and False folds none.

    Examples:
        >>> def error(w, x):
        ...     v = np.tanh(w * x)
        ...     return (v - 1) ** 2
        >>> cg.draw(error, 0.8, 1.5).save("graph.svg")
    """
    if isinstance(subject, Module) and not args:
        return Drawing(network_dot(subject), "neato")
    depth = None if depth is None else checks.count(depth, "depth", 0)
    if checks.count(max_nodes, "max_nodes", 4) > MOST_NODES:
        raise ValueError(f"max_nodes is at most {MOST_NODES}, but got {max_nodes}.")
    if direction not in (None, "LR", "TB"):
        raise ValueError(f'direction is "LR" or "TB", but got {direction!r}.')
    if callable(subject):
        scene = scenes.of_function(subject, args)
    elif args:
        advice = " Put several results in a list." * isinstance(subject, Value)
        raise TypeError(f"Only a function takes arguments, not {type(subject).__name__}.{advice}")
    elif isinstance(subject, Report):
        scene = scenes.of_report(subject)
    else:
        scene = scenes.of_values(subject)
    scene = scene if report is None else scenes.marked_by_name(scene, report)
    options = Options(depth, max_nodes, direction, numbers, only_named)
    return Drawing(still(scene, options), "dot", partial(walkthrough, scene=scene, options=options))
