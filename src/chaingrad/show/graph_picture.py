"""An outline as DOT."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import has_nan
from chaingrad.core.node import Node
from chaingrad.formulas.lettering import number, printable
from chaingrad.show import style
from chaingrad.show.outline import Box, Outline
from chaingrad.show.style import GREY, VERMILION, coloured, table
from chaingrad.show.text import in_dot, rows_of, size_of, span

_SHAPES = {
    "step": {"style": "filled,rounded", "color": "#9ca3af"},
    "parameter": {"style": "filled", "color": "#111827", "penwidth": "2"},
    "input": {"style": "filled", "color": GREY, "shape": "note"},
    "constant": {"style": "filled,dashed", "color": "#9ca3af"},
    "omitted": {"style": "filled,dotted,rounded", "color": GREY},
}


class GraphPicture:
    def __init__(
        self, outline: Outline, gradient_of: Callable[[Node], Any], marks: dict[Node, str]
    ) -> None:
        self._outline = outline
        self._marks = {outline.box_around(node): mark for node, mark in marks.items()}
        self._gradients = {box: _gathered(box, gradient_of) for box in outline.boxes if box.members}
        sizes = [size_of(g) for g in self._gradients.values() if g is not None]
        self._sizes = [size for size in sizes if 0 < size < math.inf]

    def dot(self) -> str:
        graph = style.new_graph(
            rankdir="LR", ranksep="0.3", nodesep="0.22", label=self._caption(), labeljust="l"
        )
        graph.attr("node", shape="box", margin="0.09,0.05")
        graph.attr("edge", color=GREY, arrowsize="0.7")
        self._place(graph, self._outline.boxes, 0)
        for box in self._outline.boxes:
            for source in box.inputs:
                # Leave a column for the Module's own parameters, or boxes would stack up.
                enters = bool(box.modules) and box.modules[-1] not in source.modules
                enters &= any(not x.inputs and x.modules == box.modules for x in box.inputs)
                graph.edge(source.id, box.id, id=f"{source.id}-{box.id}", minlen=str(1 + enters))
        return str(graph.source)

    def _place(self, graph: Any, boxes: Sequence[Box], level: int) -> None:
        inside: dict[Any, list[Box]] = {}
        for box in boxes:
            if len(box.modules) > level:
                inside.setdefault(box.modules[level], []).append(box)
            else:
                graph.node(box.id, id=box.id, **self._attributes(box))
        for scope, members in inside.items():
            with graph.subgraph(name=f"cluster_{members[0].id}_{level}") as cluster:
                label = f"<{coloured(in_dot(printable(scope.label)), '#374151')}>"
                fill = "#f3f4f6" if level % 2 else "#fcfcfd"
                cluster.attr(label=label, style="filled,rounded", color="#cbd5e1", fillcolor=fill)
                self._place(cluster, members, level + 1)

    def _attributes(self, box: Box) -> dict[str, str]:
        attributes = {**_SHAPES[box.kind], "fillcolor": "white"}
        if not box.members:
            rows = [_wide(coloured(f"⋯ {box.formula} ⋯", GREY))]
            self._mark(box, rows, attributes)
            return attributes | {"label": table(rows)}
        node, g = box.members[0], self._gradients[box]
        data = _gathered(box, self._outline.ancestry.data)
        title = f"<b>{in_dot(str(self._outline.notation.symbol(node)))}</b>"
        rows = [_wide(title + (f" = {in_dot(box.formula)}" if box.formula else ""))]
        if tags := self._tags(box):
            rows.append(_wide(coloured(in_dot("  ".join(tags)), "#374151", 11)))
        for label, x, ink in (("value", data, style.VALUE_INK), ("grad", g, style.GRADIENT_INK)):
            if x is not None:
                lines = rows_of(x) if len(box.members) == 1 else [span(x)]
                text = '<br align="left"/>'.join(lines) + '<br align="left"/>'
                cell = '<td align="left" valign="top">{}</td>'.format
                rows.append(cell(coloured(f"{label} ", ink, 10)) + cell(coloured(text, ink)))
        self._mark(box, rows, attributes)
        if len(box.members) > 1:
            attributes["peripheries"] = "2"
        if has_nan(data) or (g is not None and not np.isfinite(g).all()):
            attributes |= {"fillcolor": style.NAN_FILL, "color": VERMILION, "penwidth": "3"}
        elif g is not None:
            attributes["fillcolor"] = self._fill(size_of(g))
        return attributes | {"label": table(rows)}

    def _mark(self, box: Box, rows: list[str], attributes: dict[str, str]) -> None:
        if box in self._marks:
            rows.append(_wide(coloured(f"<b>✗ {in_dot(self._marks[box])}</b>", "#6b2600", 12)))
            attributes |= {"color": VERMILION, "penwidth": "4"}

    def _tags(self, box: Box) -> list[str]:
        node, outline = box.members[0], self._outline
        tags = [f"×{len(box.members):,}"] * (len(box.members) > 1)
        tags += [box.kind] * (box.kind != "step")
        fold = outline.folds.get(node)
        if fold is not None and fold.is_module:
            weights = [
                x.size
                for x in outline.regions[node].inputs
                if x in outline.absorbed and x.requires_grad
            ]
            tags += [printable(fold.label), f"{sum(weights):,} parameters"]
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

    def _caption(self) -> str:
        cells = []
        if self._sizes and max(self._sizes) > min(self._sizes):
            low, high = (number(size, 2) for size in (min(self._sizes), max(self._sizes)))
            cells += [f"<td>{coloured(f'size of gradient: {low} ', GREY, 12)}</td>"]
            cells += [f'<td bgcolor="{fill}" width="20"> </td>' for fill in style.GRADIENT_FILLS]
            cells += [f"<td>{coloured(f' {high}      ', GREY, 12)}</td>"]
        if self._outline.notes:
            cells.append(f"<td>{coloured(' '.join(self._outline.notes), GREY, 12)}</td>")
        return table(["".join(cells)]) if cells else ""


def _wide(markup: str) -> str:
    return f'<td colspan="2" align="left">{markup}</td>'


def _gathered(box: Box, read: Callable[[Node], Any]) -> Any:
    found = [x for x in map(read, box.members) if x is not None]
    return None if not found else found[0] if len(box.members) == 1 else np.array(found)
