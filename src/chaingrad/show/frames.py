"""What the step-through page says at each step of the two passes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import identity
from chaingrad.core.arrays import Tensor, has_nan
from chaingrad.core.expansion import primitives_of
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind
from chaingrad.formulas.notation import dotted
from chaingrad.show.outline import Box, Outline
from chaingrad.show.scene import Scene
from chaingrad.show.steps import as_seen_by, is_leaf
from chaingrad.show.text import fits, inline, span
from chaingrad.verify.edges import Mistake

_MOST_LINES, _MOST_TERMS, _MOST_RECEIVERS = 8, 6, 4  # in a frame
_MOST_FRAMES = 6  # for one box

# Its "text". If it is about an edge, also "from" and "to" as the numbers go, and their "flow".
Line = dict[str, Any]
Frame = dict[str, Any]


class Frames:
    """Each frame lights a box and some edges, and has a title and a few lines."""

    def __init__(self, scene: Scene, outline: Outline, numbers: bool) -> None:
        self._scene, self._outline, self._numbers = scene, outline, numbers
        self._notation = outline.notation
        self._users: dict[Node, list[Node]] = {}  # newest first, as their terms arrive
        for node, region in reversed(outline.regions.items()):
            for source in region.inputs if node in scene.arrived else ():
                self._users.setdefault(source, []).append(node)
        self._flows: dict[Node, dict[Node, Any]] = {}

    def all(self) -> list[Frame]:
        boxes, scene = self._outline.boxes, self._scene
        lines = _plain("Step on to compute the result. Click a box to see all of it.")
        lines += _plain(*self._outline.notes, *[f"Verdict: {scene.verdict}."] * bool(scene.verdict))
        frames = [_frame("start", None, "The inputs and parameters", lines)]
        frames += [self._forward(box) for box in boxes if box.inputs or box.formula]
        frames += [self._seed()] if scene.seeds else []
        for box in reversed(boxes) if scene.seeds else ():
            frames += self._backward(box)
            frames += [self._mistake(x) for x in scene.mistakes if self._box_of_mistake(x) is box]
        return frames

    def _name(self, node: Node) -> str:
        return str(self._notation.symbol(node))

    def _gradient(self, node: Node) -> str:
        return str(self._notation.gradient(node))

    def _equals(self, x: Any) -> str:
        if not self._numbers:
            return ""
        is_short = not np.ndim(x) or (fits(x) and x.size <= 6)
        return f" = {inline(x)}" if is_short else f" = {span(x)}, of shape {x.shape}"

    def _edge(self, text: str, giver: Node, receiver: Node, flow: Tensor) -> Line:
        ends = [self._outline.box_around(node).id for node in (giver, receiver)]
        label = inline(flow) if self._numbers and not np.ndim(flow) else ""
        return {"text": text, "from": ends[0], "to": ends[1], "flow": label}

    def _title(self, box: Box) -> str:
        if not box.members:
            return box.formula
        alike = f", and {len(box.members) - 1:,} more like it" * (len(box.members) > 1)
        return f"{self._name(box.members[0])} = {box.formula}{alike}"

    def _forward(self, box: Box) -> Frame:
        lines, regions = list[Line](), self._outline.regions
        if len(box.members) == 1:
            inputs = self._outline.operands_of(node := box.members[0])
            for x in inputs[:_MOST_LINES]:
                seen = as_seen_by(regions[node].inner, x)
                is_known = x not in self._scene.ancestry.unknown
                text = self._name(x) + (self._equals(seen) if is_known else f" has shape {x.shape}")
                is_drawn = self._outline.box_of.get(x) in box.inputs
                lines += [self._edge(text, x, node, seen)] if is_drawn else _plain(text)
            lines += _more(len(inputs))
            lines += _plain(f"so {self._name(node)}{self._equals(data_of(node))}") * self._numbers
        for node in box.members[:_MOST_LINES] if box.members[1:] else ():
            formula = self._notation.definition(regions[node], self._outline.folds)
            lines += _plain(f"{self._name(node)} = {formula}{self._equals(data_of(node))}")
        edges = [(source, box) for source in box.inputs]
        return _frame("forward", box, self._title(box), lines + _more(len(box.members)), edges)

    def _seed(self) -> Frame:
        scene, results = self._scene, list(self._scene.seeds)
        lines = _plain(*scene.total_in_words(self._notation))
        for y in results[:_MOST_LINES]:
            seed = scene.seeds[y]
            text = "1 for each element" if seed.size > 1 and not scene.is_weighted else inline(seed)
            lines += _plain(f"{self._gradient(y)} {'+=' if y in self._users else '='} {text}")
        boxes = [self._outline.box_around(y) for y in results]
        shown = [box for box, y in zip(boxes, results) if y not in self._users]
        return _frame("backward", boxes[0], "It starts at the result", lines, (), shown)

    def _backward(self, box: Box) -> Iterator[Frame]:
        if not box.members:
            edges = [(box, source) for source in box.inputs]
            yield _frame("backward", box, box.formula, [], edges, list(box.inputs))
            return
        members = [node for node in box.members[:_MOST_LINES] if node in self._scene.arrived]
        if summed := [node for node in members if self._count_terms(node) > 1]:
            title = f"{box.title} is used more than once: its terms add up"
            lines = self._terms(summed[0]) if len(box.members) == 1 else []
            lines += _plain(*map(self._sum, summed)) + _more(len(box.members))
            users = dict.fromkeys(map(self._outline.box_around, self._users[summed[0]]))
            yield _frame("backward", box, title, lines, [(user, box) for user in users], [box])
        if not members or is_leaf(members[0]):
            return
        by_receiver: dict[Box, list[tuple[Node, Node]]] = {}
        for node in members:
            for source in self._flows_from(node):
                by_receiver.setdefault(self._outline.box_around(source), []).append((node, source))
        # As many receivers to a frame as there is room for. A fold has a line for each member.
        receivers = list(by_receiver)
        frames = len(receivers) if box.members[1:] else math.ceil(len(receivers) / _MOST_RECEIVERS)
        count = math.ceil(len(receivers) / frames) if frames else 1
        for start in range(0, len(receivers) or 1, count)[:_MOST_FRAMES]:
            reached = receivers[start : start + count]
            pairs = [pair for receiver in reached for pair in by_receiver[receiver]]
            lines = [self._contribution(*pair) for pair in pairs[:_MOST_LINES]]
            lines += _more(max(len(pairs), len(box.members)))
            complete = [x for x in receivers if self._count_terms(by_receiver[x][0][1]) == 1]
            shown = [x for x in complete if x in reached or start == count * (_MOST_FRAMES - 1)]
            lines, edges = lines or _plain("No gradient flows on."), [(box, x) for x in reached]
            yield _frame("backward", box, self._title(box), lines, edges, [box, *shown])

    def _flows_from(self, node: Node) -> dict[Node, Any]:
        if node not in self._flows:
            self._flows[node] = dict(self._outline.regions[node].flows(self._scene.arrived[node]))
        return self._flows[node]

    def _count_terms(self, node: Node) -> int:
        return len(self._users.get(node, ())) + (node in self._scene.seeds)

    def _arriving(self, node: Node) -> list[tuple[Node, Any]]:
        flows = [(x, self._flows_from(x).get(node)) for x in self._users[node][:_MOST_TERMS]]
        return [(user, flow) for user, flow in flows if flow is not None]

    def _terms(self, node: Node) -> list[Line]:
        lines = []
        for user, flow in self._arriving(node):
            text = f"from {self._name(user)}:  {self._formula(user, node)}{self._equals(flow)}"
            lines.append(self._edge(text, user, node, flow))
        return lines

    def _sum(self, node: Node) -> str:
        g, seeds = self._scene.own_gradient(node), self._scene.seeds
        total = f"the sum of {self._count_terms(node):,} terms"
        if self._numbers and np.size(g) <= 3:
            flows = ([seeds[node]] if node in seeds else []) + [x for _, x in self._arriving(node)]
            more = ["…"] * (len(self._users[node]) > _MOST_TERMS)
            total = " + ".join([*map(_factor, flows), *more])
        return f"{self._gradient(node)} = {total}{self._equals(g)}"

    def _formula(self, node: Node, source: Node) -> str:
        region, above = self._outline.regions[node], self._notation.gradient(node)
        if node.shape:
            return str(self._notation.local(region, source, above))
        return str(dotted([above, self._notation.local(region, source, 1)]))

    def _contribution(self, node: Node, source: Node) -> Line:
        flow, g = self._flows_from(node)[source], self._scene.own_gradient(node)
        region, remark = self._outline.regions[node], ""
        sign = "=" if self._count_terms(source) == 1 else "+="
        text = f"{self._gradient(source)} {sign} {self._formula(node, source)}"
        # An elementwise step scales any gradient. Others have a matrix for a derivative.
        is_elementwise = source.shape == node.shape and all(map(_is_elementwise, region.inner))
        if self._numbers and flow.size <= 4 and (node.size == 1 or is_elementwise):
            local = dict(region.local_derivatives())[source]
            text += f" = {_factor(g)} {'⊙' if node.size > 1 else '·'} {_factor(local)}"
            with np.errstate(all="ignore"):
                untaken = has_nan(np.asarray(g * local)) and not has_nan(flow)
            remark = ", since what was not taken counts as 0" * untaken
        return self._edge(text + self._equals(flow) + remark, node, source, flow)

    def _box_of_mistake(self, mistake: Mistake) -> Box:
        return self._outline.box_around((mistake.edge or mistake.spoiled)[0])

    def _mistake(self, mistake: Mistake) -> Frame:
        (finding, others, _, ends), edges = mistake, self._outline.between(*mistake.edge)
        lines = _code(*finding.quoted) + _plain(*filter(None, [finding.detail]))
        nodes = (
            [box.members[0] for box in edges[0] if len(box.members) == 1] if len(edges) == 1 else []
        )
        if nodes[1:] and nodes[0] in self._scene.arrived and nodes[1] in self._flows_from(nodes[0]):
            right = self._contribution(*nodes)
            lines.append(right | {"text": f"This step should be {right['text']}"})
        elif edges:
            upper, lower = (self._outline.box_around(node).title or "…" for node in ends)
            lines += _plain(f"It goes wrong between {upper} and {lower}.")
        elif not ends:
            lines += _plain("The step at which it goes wrong could not be shown.")
        lines += _plain(f"It also spoils {', '.join(x.name for x in others)}.") * bool(others)
        lines += _code(*finding.short_formula())
        title = f"{finding.name} {finding.summary}"
        frame = _frame("mistake", self._box_of_mistake(mistake), title, lines, edges)
        return frame | {"finding": finding.name}


def _is_elementwise(node: Node) -> bool:
    primitives = primitives_of(node.op or identity, node.operands, node.settings)
    return all(op.kind is Kind.ELEMENTWISE or op.forward is identity.forward for op in primitives)


def _factor(x: Any) -> str:
    text = inline(x)
    return f"({text})" if text.startswith("−") or "…" in text or text.startswith("all") else text


def _plain(*texts: str) -> list[Line]:
    return [{"text": text} for text in texts]


def _code(*texts: str) -> list[Line]:
    return [{"text": "\n".join(texts), "is_code": True}] * bool(texts)


def _more(count: int) -> list[Line]:
    return _plain(f"… and {count - _MOST_LINES:,} more") * (count > _MOST_LINES)


def _frame(
    phase: str,
    box: Box | None,
    title: str,
    lines: Sequence[Line],
    edges: Sequence[tuple[Box, Box]] = (),
    shown: Sequence[Box] = (),
) -> Frame:
    """`edges` go the way that the numbers do. From here on, `shown` have their gradients."""
    return {
        "phase": phase,
        "box": box and box.id,
        "title": title,
        "lines": lines,
        "edges": [[a.id, b.id] for a, b in edges if a is not b][:_MOST_TERMS],
        "shows": [each.id for each in shown],
    }
