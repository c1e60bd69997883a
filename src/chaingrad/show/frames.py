"""What the step-through page says at each step of the two passes."""

from typing import Any

import numpy as np

from chaingrad.core.arithmetic import identity
from chaingrad.core.arrays import has_nan
from chaingrad.core.expansion import primitives_of, unwrapped
from chaingrad.core.node import Node, data_of
from chaingrad.core.record import Kind
from chaingrad.show.outline import Box, Outline
from chaingrad.show.steps import as_seen_by
from chaingrad.show.text import inline

_MOST_LINES = 6


class Frames:
    """Each frame lights a box and some edges, and has a title and a few lines of arithmetic."""

    def __init__(self, outline: Outline, gradients: dict[Node, Any]) -> None:
        self._outline, self._arrived = outline, gradients
        self._gradients = {node: unwrapped(g) for node, g in gradients.items()}
        self._users: dict[Node, list[Node]] = {}
        for node, region in outline.regions.items():
            for source in region.inputs if node in gradients else ():
                self._users.setdefault(source, []).append(node)

    def all(self) -> list[dict[str, Any]]:
        boxes = self._outline.boxes
        frames = [
            _frame("start", None, "The inputs and parameters", ["Step on to compute the result."])
        ]
        frames += [self._forward(box) for box in boxes if box.inputs or box.formula]
        if self._gradients:
            y, top = boxes[-1].members[0], boxes[-1]
            seed = f"{self._gradient(y)} = {inline(self._gradients[y])}"
            frames.append(
                _frame(
                    "backward",
                    top,
                    "The backward pass starts at the result",
                    [seed],
                    shows=[top.id],
                )
            )
            for box in reversed(boxes):
                frames += self._backward(box)
        return frames

    def _name(self, node: Node) -> str:
        return str(self._outline.notation.symbol(node))

    def _gradient(self, node: Node) -> str:
        return str(self._outline.notation.gradient(node))

    def _title(self, box: Box) -> str:
        if not box.members:
            return box.formula
        alike = f"   (the first of {len(box.members):,} alike)" * (len(box.members) > 1)
        return f"{self._name(box.members[0])} = {box.formula}{alike}"

    def _forward(self, box: Box) -> dict[str, Any]:
        lines = []
        if box.members:
            node = box.members[0]
            region = self._outline.regions[node]
            inputs = self._outline.notation.inputs(region)
            lines = [
                f"{self._name(x)} = {inline(as_seen_by(region.inner, x))}"
                for x in inputs[:_MOST_LINES]
            ]
            lines += ["…"] * (len(inputs) > _MOST_LINES) + [
                f"so {self._name(node)} = {inline(data_of(node))}"
            ]
        return _frame("forward", box, self._title(box), lines, list(box.inputs))

    def _backward(self, box: Box) -> list[dict[str, Any]]:
        if not box.members:
            return [
                _frame(
                    "backward", box, box.formula, [], list(box.inputs), [x.id for x in box.inputs]
                )
            ]
        node, frames = box.members[0], []
        if node not in self._gradients:
            return []
        if len(terms := self._terms(node)) > 1:
            line = f"{self._gradient(node)} = {' + '.join(terms)} = {inline(self._gradients[node])}"
            frames.append(
                _frame(
                    "backward",
                    box,
                    f"{self._name(node)} is used more than once: its contributions add up",
                    [line],
                    shows=[box.id],
                )
            )
        if node.parents:
            region = self._outline.regions[node]
            flows = region.flows(self._arrived[node])
            lines = [
                self._contribution(node, i, flows) for i in range(min(len(flows), _MOST_LINES))
            ]
            lines += [f"… and {len(flows) - _MOST_LINES:,} more"] * (len(flows) > _MOST_LINES)
            reached = [x for x in box.inputs if not x.members or x.members[0] in self._gradients]
            complete = [x.id for x in reached if x.members and len(self._terms(x.members[0])) == 1]
            heading = "gradient from above × local derivative = contribution"
            frames.append(
                _frame(
                    "backward",
                    box,
                    self._title(box),
                    [heading, *lines],
                    reached,
                    [box.id, *complete],
                )
            )
        return frames

    def _terms(self, node: Node) -> list[str]:
        users = self._users.get(node, [])[::-1]
        terms = [
            _factor(flow)
            for user in users[:_MOST_LINES]
            for source, flow in self._outline.regions[user].flows(self._arrived[user])
            if source is node
        ]
        return terms[:_MOST_LINES] + ["…"] * (len(users) > _MOST_LINES or len(terms) > _MOST_LINES)

    def _contribution(self, node: Node, i: int, flows: list[tuple[Node, Any]]) -> str:
        (source, flow), g = flows[i], self._gradients[node]
        region, notation = self._outline.regions[node], self._outline.notation
        local = region.local_derivatives()[i][1]
        # An elementwise step scales any gradient. Others have a matrix for a derivative.
        if node.size == 1 or (
            source.shape == node.shape and all(map(_is_elementwise, region.inner))
        ):
            with np.errstate(all="ignore"):
                untaken = has_nan(np.asarray(g * local)) and not has_nan(flow)
            line = f"to {self._name(source)}:  {_factor(g)} × {_factor(local)} = {inline(flow)}"
            return line + ", since what was not taken counts as 0" * untaken
        formula = notation.local(region, source, notation.gradient(node))
        return f"to {self._name(source)}:  {formula} = {inline(flow)}"


def _is_elementwise(node: Node) -> bool:
    primitives = primitives_of(node.op or identity, node.operands, node.settings)
    return all(op.kind is Kind.ELEMENTWISE or op.forward is identity.forward for op in primitives)


def _factor(x: Any) -> str:
    text = inline(x)
    return f"({text})" if text.startswith("−") or "…" in text or text.startswith("all") else text


def _frame(
    phase: str,
    box: Box | None,
    title: str,
    lines: list[str],
    sources: list[Box] | None = None,
    shows: list[str] | None = None,
) -> dict[str, Any]:
    edges = [f"{source.id}-{box.id}" for source in sources or () if box]
    return {
        "phase": phase,
        "box": box and box.id,
        "edges": edges,
        "title": title,
        "lines": lines,
        "shows": shows or [],
    }
