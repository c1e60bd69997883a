"""The step-through page: one file with its pictures, its frames and its arrays' numbers."""

import html
import json
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from chaingrad.core.node import Node
from chaingrad.formulas.lettering import number
from chaingrad.show.fitting import Options, usual_outline
from chaingrad.show.frames import Frames
from chaingrad.show.graph_picture import MAPS, NOTHING, GraphPicture, Look
from chaingrad.show.heat import as_matrix
from chaingrad.show.notation import Notation
from chaingrad.show.outline import MOST_LISTED, Box, Folding, Outline
from chaingrad.show.rendering import svg_of
from chaingrad.show.scene import Scene
from chaingrad.show.steps import is_leaf
from chaingrad.show.style import DARK

_MOST_UNFOLDED = 100  # boxes
_MOST_SIDE, _MOST_NUMBERS = 32, 40_000  # rows or columns of one array, and numbers in the file


def still_page(title: str, dot: str, engine: str) -> str:
    return _filled(title, [svg_of(dot, engine)], {"views": [{"frames": [], "boxes": {}}]})


def walkthrough(title: str, scene: Scene, options: Options) -> str:
    """A view as the options have it, and one with everything unfolded if that is not too large."""
    ancestry = scene.ancestry
    hidden = ancestry.hidden_by(ancestry.folds(None))
    if len(steps := [node for node in ancestry.nodes if node not in hidden]) > _MOST_UNFOLDED:
        outlines = [usual_outline(scene, options)]
    else:
        (notation := Notation(ancestry)).tell_apart(steps)
        usual = usual_outline(scene, options, notation)
        unfolded = Outline(ancestry, Folding(None, _MOST_UNFOLDED), notation)
        outlines = [usual, unfolded][: 1 + (len(unfolded.boxes) > len(usual.boxes))]
    look = Look(options.direction or "LR", MAPS if options.numbers else NOTHING)
    pictures = [GraphPicture(scene, x, scene.own_gradient).dot(look, False) for x in outlines]
    listed = {box: _listed(outline, box) for outline in outlines for box in outline.boxes}
    nodes = {node: each for each in outlines[::-1] for box in each.boxes for node in listed[box]}
    key = {node: i for i, node in enumerate(nodes)}
    side = _side(list(nodes)) if options.numbers else 0
    views = [
        {
            "frames": Frames(scene, outline, options.numbers).all(),
            "boxes": {box.id: [key[node] for node in listed[box]] for box in outline.boxes},
            "folds": {box.id: _fold_in_words(outline, box) for box in outline.boxes},
        }
        for outline in outlines
    ]
    findings = {
        x.name: {"claimed": _grid(x.claimed, side), "true": _grid(x.expected, side)}
        for x, *_ in scene.mistakes
    }
    entries = [_entry(scene, outline, node, side) for node, outline in nodes.items()]
    content = {"views": views, "nodes": entries, "findings": findings}
    return _filled(title, list(map(svg_of, pictures)), content)


def _listed(outline: Outline, box: Box) -> list[Node]:
    """What a click on it shows."""
    members = box.members[:MOST_LISTED]
    if len(members) == 1 and members[0] in outline.regions:
        return [*members, *outline.parameters_in(members[0])[:MOST_LISTED]]
    return members


def _fold_in_words(outline: Outline, box: Box) -> str:
    if len(box.members) > 1:
        listed = f"; these are the first {MOST_LISTED}" * (len(box.members) > MOST_LISTED)
        return f"{len(box.members):,} alike{listed}"
    fold = outline.folds.get(box.members[0]) if box.members else None
    return fold.label if fold and fold.is_module else ""


def _side(nodes: Sequence[Node]) -> int:
    """The most rows and columns that each array can have, within the bound for the file."""
    shapes = np.array([(np.prod(x.shape[:-1]), np.prod(x.shape[-1:])) for x in nodes])
    sides = range(_MOST_SIDE, 1, -1)
    return next((n for n in sides if 2 * np.minimum(shapes, n).prod(1).sum() <= _MOST_NUMBERS), 1)


def _entry(scene: Scene, outline: Outline, node: Node, side: int) -> dict[str, Any]:
    is_step = not is_leaf(node) and node in outline.regions
    formula = outline.notation.definition(outline.regions[node], outline.folds) if is_step else ""
    return {
        "name": str(outline.notation.symbol(node)),
        "formula": str(formula),
        "value": _grid(scene.ancestry.data(node), side),
        "gradient": _grid(scene.own_gradient(node), side),
    }


def _grid(x: Any, side: int) -> dict[str, Any] | None:
    if x is None or not side:
        return None
    x = np.asarray(x)
    if not x.size:
        return {"rows": [], "note": f"shape {x.shape}: empty"}
    matrix = as_matrix(x)
    shown = matrix[:side, :side]
    notes = [f"shape {x.shape}"] * bool(x.ndim)
    notes += ["a row for each index of the axes before the last"] * (x.ndim > 2)
    notes += [
        f"only the first {kept} of {whole:,} {word} are shown"
        for kept, whole, word in zip(shown.shape, matrix.shape, ("rows", "columns"))
        if kept < whole
    ]
    return {"rows": [" ".join(map(number, row)) for row in shown], "note": "; ".join(notes)}


def _filled(title: str, pictures: Sequence[str], content: dict[str, Any]) -> str:
    parts = resources.files("chaingrad.show") / "page_parts"
    dark = [
        f'#picture [{name}="{light}"] {{ {name}: {colour}; }}'
        for light, colour in DARK.items()
        for name in ("fill", "stroke")
    ]
    scripts = [(parts / f"{name}.js").read_text("utf-8") for name in ("camera", "numbers", "steps")]
    return Template((parts / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        style=(parts / "page.css").read_text("utf-8"),
        dark="\n".join(dark),
        script="\n".join(scripts),
        pictures="\n".join([f"<template>{picture}</template>" for picture in pictures]),
        content=json.dumps(content).replace("<", "\\u003c"),  # so that no name can end the script
    )
