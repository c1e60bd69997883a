"""An outline as DOT."""

import itertools
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import has_nan
from chaingrad.core.node import Node
from chaingrad.formulas.lettering import number, printable
from chaingrad.show import style
from chaingrad.show.heat import heat_map
from chaingrad.show.outline import Box, Outline
from chaingrad.show.scene import Scene
from chaingrad.show.style import FRAME, GREY, TAG_INK, VERMILION, WRONG_INK, coloured, table
from chaingrad.show.text import fits, in_dot, rows_of, size_of, span

_SHAPES = {
    "step": {"style": "filled,rounded", "color": FRAME},
    "parameter": {"style": "filled", "color": style.TITLE_INK, "penwidth": "2"},
    "input": {"style": "filled", "color": GREY, "shape": "note"},
    "constant": {"style": "filled,dashed", "color": FRAME},
    "omitted": {"style": "filled,dotted,rounded", "color": GREY},
}
_LINE = 34  # characters, after which a box's text goes on in a new line
# How much is shown of an array: a small one's numbers, a heat map, its range, or nothing.
NUMBERS, MAPS, RANGES, NOTHING = range(4)


class Look(NamedTuple):
    direction: str
    arrays: int
    rows: int = 1  # that a long chain is wrapped into; every other one runs back
    staggers: int = 1  # columns that the leaves take turns to stand in


class GraphPicture:
    def __init__(self, scene: Scene, outline: Outline, gradient_of: Callable[[Node], Any]) -> None:
        self._scene, self._outline = scene, outline
        self._marks = {outline.box_around(node): mark for node, mark in scene.marks.items()}
        self._claims = {
            outline.box_around(node): finding.claimed
            for mistake in scene.mistakes
            for node, finding in zip(mistake.spoiled, [mistake.finding, *mistake.others])
        }
        self._wrong = {edge for each in scene.mistakes for edge in outline.between(*each.edge)}
        self._data = {box: _gathered(box, outline.ancestry.data) for box in outline.boxes}
        self._gradients = {box: _gathered(box, gradient_of) for box in outline.boxes}
        sizes = [size_of(g) for g in self._gradients.values() if g is not None]
        self._sizes = [size for size in sizes if 0 < size < math.inf]
        self._boxes: dict[int, dict[Box, dict[str, str]]] = {}

    def dot(self, look: Look, is_still: bool = True) -> str:
        boxes, row = self._outline.boxes, self._outline.wrapped(look.rows)
        caption = self._caption(look.arrays != NOTHING) if is_still else ""
        graph = style.new_graph(
            rankdir=look.direction,
            ranksep="0.3" if is_still else "0.9",
            nodesep="0.2",
            label=caption,
            labeljust="l",
        )
        graph.attr("node", shape="box", margin="0.11,0.04")
        graph.attr("edge", color=GREY, arrowsize="0.7")
        if look.arrays not in self._boxes:
            self._boxes[look.arrays] = {box: self._attributes(box, look.arrays) for box in boxes}
        _place(graph, boxes, self._boxes[look.arrays], row)
        if look.rows > 1:
            _stack_rows(graph, boxes, row)
        leaves = 0
        for box in boxes:
            for source in box.inputs:
                # Leave a column for the Module's own parameters, or boxes would stack up.
                enters = bool(box.modules) and box.modules[-1] not in source.modules
                enters &= any(not x.inputs and x.modules == box.modules for x in box.inputs)
                leaves += not source.inputs
                distance = max(enters, leaves % look.staggers * (not source.inputs))
                edge = {"minlen": str(1 + distance), "constraint": str(row[box] == row[source])}
                is_wrong, turns_back = (
                    (box, source) in self._wrong,
                    row[box] == row[source] and row[box] % 2,
                )
                edge |= {"color": VERMILION, "penwidth": "4"} if is_wrong else {}
                edge |= {"dir": "back"} if is_wrong != turns_back else {}
                ends = (box.id, source.id) if turns_back else (source.id, box.id)
                graph.edge(*ends, id=f"{source.id}-{box.id}", **edge)
        return str(graph.source)

    def _attributes(self, box: Box, arrays: int) -> dict[str, str]:
        attributes = {**_SHAPES[box.kind], "fillcolor": "white"}
        if box.members:
            name = str(self._outline.notation.symbol(box.members[0]))
            first, *rest = _lines(f" = {box.formula}", len(name)) if box.formula else [""]
            if box.members[1:] and box.formula:  # the first one's formula stands for them all
                first, rest = "", [name + first, *rest]
            title = f"<b>{in_dot(box.title)}</b>" + in_dot(first) * bool(first)
            tags = [coloured(in_dot(x), TAG_INK) for x in _packed(self._tags(box))]
            rows = list(map(_wide, [title, *map(in_dot, rest), *tags]))
        else:
            rows = [_wide(coloured(f"⋯ {box.formula} ⋯", GREY))]
        data, g = self._data[box], self._gradients[box]
        if arrays != NOTHING:
            rows += _array("value", data, style.VALUE_INK, box, arrays)
            rows += _array("grad", g, style.GRADIENT_INK, box, arrays)
            rows += _array("claimed", self._claims.get(box), WRONG_INK, box, arrays)
            if has_nan(data) or (g is not None and not np.isfinite(g).all()):
                attributes |= {"fillcolor": style.NAN_FILL, "color": VERMILION, "penwidth": "3"}
            elif g is not None:
                attributes["fillcolor"] = self._fill(size_of(g))
        if box in self._marks:
            lines = _lines(f"✗ {self._marks[box]}")
            rows += [_wide(coloured(f"<b>{in_dot(line)}</b>", WRONG_INK)) for line in lines]
            attributes |= {"color": VERMILION, "penwidth": "4"}
        if len(box.members) > 1:
            attributes["peripheries"] = "2"
        return attributes | {"label": table(rows)}

    def _tags(self, box: Box) -> list[str]:
        node, outline = box.members[0], self._outline
        tags = [f"×{len(box.members):,}"] * (len(box.members) > 1)
        tags += [box.kind] * (box.kind != "step")
        fold = outline.folds.get(node)
        if fold is not None and fold.is_module:
            count = sum(x.size for x in outline.parameters_in(node) if x.requires_grad)
            tags += [printable(fold.label), *[f"{count:,} parameters"] * bool(count)]
        elif box.kind == "step" and node.op and (fold or len(outline.regions[node].inner) == 1):
            operation = printable(fold.label if fold else node.op.name)
            tags += [operation] * (operation not in box.formula)
        return tags + [str(node.shape)] * bool(node.shape)

    def _fill(self, size: float) -> str:
        if not size:
            return "white"
        low, high = math.log(min(self._sizes)), math.log(max(self._sizes))
        fraction = (math.log(size) - low) / (high - low) if high - low > 1e-9 else 0.5
        return style.GRADIENT_FILLS[round(fraction * (len(style.GRADIENT_FILLS) - 1))]

    def _caption(self, has_numbers: bool) -> str:
        lines, notes = [], list(self._outline.notes)
        for finding, *_ in self._scene.mistakes[:3]:
            heading = in_dot(f"✗ {printable(finding.name)} {finding.summary}")
            lines.append(coloured(f"<b>{heading}</b>", WRONG_INK))
            lines += [in_dot(line[:150]) for line in (*finding.quoted, *finding.short_formula())]
        if has_numbers and any(g is not None for g in self._gradients.values()):
            notes += self._scene.total_in_words(self._outline.notation)
        lines += [coloured(in_dot(" ".join(notes)), GREY)] * bool(notes)
        if has_numbers and self._sizes and max(self._sizes) > min(self._sizes):
            low, high = (number(size, 2) for size in (min(self._sizes), max(self._sizes)))
            key = "".join(coloured("██", fill) for fill in style.GRADIENT_FILLS)
            lines.append(
                f"{coloured(f'size of gradient: {low} ', GREY)}{key}{coloured(f' {high}', GREY)}"
            )
        return table([f'<td align="left">{line}</td>' for line in lines]) if lines else ""


def _place(
    graph: Any, boxes: Sequence[Box], looks: dict[Box, Any], row: dict[Box, int], level: int = 0
) -> None:
    inside: dict[Any, list[Box]] = {}
    for box in boxes:
        if len(box.modules) > level:
            inside.setdefault(box.modules[level], []).append(box)
        else:
            graph.node(box.id, id=box.id, **looks[box])
    for scope, members in inside.items():
        if len({row[box] for box in members}) > 1:  # no frame goes around two rows
            _place(graph, members, looks, row, level + 1)
            continue
        with graph.subgraph(name=f"cluster_{members[0].id}_{level}") as cluster:
            label = f"<{coloured(in_dot(printable(scope.label)), TAG_INK)}>"
            colours = {"color": style.MODULE_FRAME, "fillcolor": style.MODULE_FILLS[level % 2]}
            cluster.attr(label=label, style="filled,rounded", **colours)
            _place(cluster, members, looks, row, level + 1)


def _stack_rows(graph: Any, boxes: Sequence[Box], row: dict[Box, int]) -> None:
    """Each hangs from an unseen point, and those stand in order."""
    rows = sorted(set(row.values()))
    with graph.subgraph(graph_attr={"rank": "same"}) as margin:
        for i in rows:
            margin.node(f"row{i}", "", shape="point", width="0", style="invis")
        for i, j in itertools.pairwise(rows):
            margin.edge(f"row{i}", f"row{j}", style="invis")
    for i in rows:
        in_row = [box for box in boxes if row[box] == i]
        graph.edge(f"row{i}", in_row[-(i % 2)].id, style="invis", weight="10")


def _array(label: str, x: Any, ink: str, box: Box, arrays: int) -> list[str]:
    if x is None:
        return []
    x = np.asarray(x, np.float64)
    is_small = len(box.members) == 1 and fits(x) and (arrays == NUMBERS or x.size <= 3)
    is_whole = is_small or not x.ndim
    text = "".join(f'{row}<br align="left"/>' for row in (rows_of(x) if is_whole else [span(x)]))
    cells = f'<td align="left" valign="top">{coloured(f"{label} ", ink)}</td>'
    if is_whole or arrays == RANGES or not x.size:
        return [f'{cells}<td colspan="2" align="left">{coloured(text, ink)}</td>']
    cells += f'<td cellpadding="2">{heat_map(x)}</td>'
    return [f'{cells}<td align="left" valign="top">{coloured(f" {text}", ink)}</td>']


def _wide(markup: str) -> str:
    return f'<td colspan="3" align="left">{markup}</td>'


def _lines(text: str, taken: int = 0) -> list[str]:
    """Broken at spaces. `taken` characters of the first line are already used."""
    if len(text) + taken <= _LINE + 6:
        return [text] * bool(text)
    first, *rest = textwrap.wrap(
        "x" * taken + text, _LINE, subsequent_indent="   ", break_long_words=False
    )
    return [first[taken:], *rest]


def _packed(tags: Sequence[str]) -> list[str]:
    lines = [""]
    for tag in tags:
        lines += [f"{lines.pop()}  {tag}".strip()] if len(lines[-1] + tag) < _LINE else [tag]
    return list(filter(None, lines))


def _gathered(box: Box, read: Callable[[Node], Any]) -> Any:
    found = [x for x in map(read, box.members) if x is not None]
    return None if not found else found[0] if len(box.members) == 1 else np.array(found)
