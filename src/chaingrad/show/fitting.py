"""Choosing how to fold a graph and lay it out, so that a still picture is legible on a slide."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from chaingrad.core.ownership import grad_of
from chaingrad.show.graph_picture import MAPS, NOTHING, NUMBERS, RANGES, GraphPicture, Look
from chaingrad.show.notation import Notation
from chaingrad.show.outline import Folding, Outline
from chaingrad.show.rendering import size_in_points
from chaingrad.show.scene import Scene
from chaingrad.show.steps import is_leaf

USUAL_NODES = 40
_SLIDE = (1280 * 13 / 12, 720 * 13 / 12)  # on one of 1280 × 720 pixels, the text is then 12
_FEW_UNNAMED, _SHORT = 3, 8  # steps that may stay as boxes, and that one formula may take in
_MOST_TRIED = 2000  # nodes. A larger graph is folded by its count of boxes alone.


class Options(NamedTuple):
    depth: int | None
    max_nodes: int
    direction: str | None
    numbers: bool
    only_named: bool | None


def usual_outline(scene: Scene, options: Options, notation: Notation | None = None) -> Outline:
    """Unnamed steps are folded if there are many, and named ones to fold them into."""
    ancestry, unnamed = scene.ancestry, math.inf if options.only_named else 0
    if options.only_named is None:
        others = ancestry.hidden_by(ancestry.folds(options.depth, True)) | ancestry.results.keys()
        steps = [node for node in ancestry.nodes if not is_leaf(node) and node not in others]
        count = sum(ancestry.name(step) is None for step in steps)
        unnamed = _SHORT if _FEW_UNNAMED < count < len(steps) else 0
    folding = Folding(options.depth, options.max_nodes, unnamed, options.only_named is not False)
    return Outline(ancestry, folding, notation)


def _outlines(scene: Scene, options: Options) -> Iterator[Outline]:
    """From the one that shows most."""
    yield (last := usual_outline(scene, options))
    if options.max_nodes > USUAL_NODES or len(scene.ancestry.nodes) > _MOST_TRIED:
        return
    folding = last.folding
    depths = range(min(last.levels, 4) - 1, 0, -1) if options.depth is None else ()
    changes: list[dict[str, Any]] = [{"unnamed": _SHORT}] * (options.only_named is None)
    changes += [*[{"depth": depth} for depth in depths], {"alike": True}, {"parameters": True}]
    for change in changes:
        outline = Outline(scene.ancestry, folding := folding._replace(**change))
        if len(outline.boxes) < len(last.boxes):
            if folding.depth != options.depth:
                outline.notes.append(f"Modules are folded to depth {folding.depth}.")
            yield (last := outline)


def still(scene: Scene, options: Options) -> str:
    """The first picture that fits, or else the one that comes nearest."""
    gradient_of = scene.own_gradient if scene.runs_backward else grad_of
    tried: dict[str, float] = {}
    for outline in _outlines(scene, options):
        picture = GraphPicture(scene, outline, gradient_of)
        for arrays in (NUMBERS, MAPS, RANGES) if options.numbers else (NOTHING,):
            look = Look(options.direction or "LR", arrays)
            if not 3 < len(outline.boxes) <= 2 * USUAL_NODES:
                return picture.dot(look)
            if tried and picture.dot(look) in tried:  # it has no such array
                continue
            for dot, excess in _layouts(picture, look, may_turn=options.direction is None):
                if excess <= 1:
                    return dot
                tried[dot] = excess * 1.003 ** len(tried)  # a later one shows less
    return min(tried, key=tried.__getitem__)


def _layouts(picture: GraphPicture, look: Look, may_turn: bool) -> Iterator[tuple[str, float]]:
    """Those that might fit, each with how many times too large it is."""

    def measured(look: Look) -> tuple[str, float, float]:
        width, height = size_in_points(dot := picture.dot(look))
        return dot, width / _SLIDE[0], height / _SLIDE[1]

    dot, across, down = measured(look)
    yield dot, max(across, down)
    is_broad = (down > across) == (look.direction == "LR")
    others = [look._replace(staggers=n) for n in (2, 3) if is_broad]
    if may_turn:
        others += [look._replace(direction="TB", staggers=n) for n in (1, 2, 3)[: 1 + 2 * is_broad]]
        rows = math.ceil(across)
        others += [look._replace(rows=n) for n in (rows, rows + 1) if 1 < n <= 5 and across > down]
    for other in others:
        dot, *excess = measured(other)
        yield dot, max(excess)
