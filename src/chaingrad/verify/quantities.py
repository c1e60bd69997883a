"""What is true at a point: the value and the gradient of each of `f`'s steps."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.expansion import unwrapped
from chaingrad.core.node import Flows, Node, Wanted
from chaingrad.core.ownership import data_of
from chaingrad.core.sites import sites_of
from chaingrad.verify.exact import Graph
from chaingrad.verify.sources import variable_at


class Match(NamedTuple):
    """Something is `scale` times the value of `node`, or its gradient, or a part of that."""

    node: Node
    is_gradient: bool
    is_whole: bool
    scale: float


class Quantities:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.gradients = graph, dict[Node, Array]()
        parts: list[tuple[Node, Any]] = []

        def pull(node: Node, g: Tensor, wanted: Wanted) -> Flows:
            self.gradients[node] = np.asarray(unwrapped(g))
            flows = node.flows(g, wanted)
            parts.extend([(x, unwrapped(flow)) for x, flow in flows if hasattr(flow, "shape")])
            return flows

        graph.gradients(pull)
        known = [(Match(x, True, True, 1), g) for x, g in self.gradients.items()]
        known += [(Match(x, True, False, 1), flow) for x, flow in parts]
        known += [(Match(x, False, True, 1), data_of(x)) for x in graph.steps.nodes]
        known += [(Match(x, False, False, 1), y) for x in graph.steps.nodes for y in x.operands]
        self._by_size: dict[int, list[tuple[Match, Array]]] = {}
        for match, array in known:
            self._by_size.setdefault(np.size(array), []).append((match, np.asarray(array, float)))
        self._stacked: dict[int, Array] = {}

    def matches(self, value: Array) -> list[Match]:
        """Exact ones first. One number is a multiple of any other, so it must be exact."""
        known = self._by_size.get(value.size, [])
        if not known or not np.any(value):
            return []
        if value.size not in self._stacked:
            self._stacked[value.size] = np.stack([array.ravel() for _, array in known])
        rows, found = self._stacked[value.size], []
        for flat in (value.ravel(), value.T.ravel()):
            scales = rows @ flat / np.sum(rows * rows, 1) if value.size > 1 else np.ones(len(rows))
            errors = np.max(np.abs(flat - scales[:, None] * rows), 1)
            for i in np.flatnonzero(errors <= 1e-6 * np.max(np.abs(flat))):
                found.append(known[i][0]._replace(scale=float(f"{scales[i]:.7g}")))
        return sorted(found, key=lambda match: match.scale != 1)

    def series(self, shapes: Sequence[Shape]) -> Iterator[list[Array]]:
        """Gradients that a statement might have set in turn, if what it set had these shapes."""
        families: dict[object, list[Array]] = {}
        for node, g in self.gradients.items():  # newest first, as a backward pass runs
            for kept in (1, 4):
                families.setdefault((node.op, sites_of(node)[:kept], kept), []).append(g)
        series = [[g] * len(shapes) for g in self.gradients.values() if g.shape == shapes[0] != ()]
        for family in families.values():
            extra = len(family) - len(shapes)
            if 0 <= extra <= 1:
                ends = [family[: len(shapes)], family[extra:]]
                series += [each[::step] for each in ends for step in (1, -1)]
        tried = set()
        for each in series:
            is_alike = all(g.size == np.prod(shape) for g, shape in zip(each, shapes))
            if is_alike and (key := tuple(map(id, each))) not in tried:
                tried.add(key)
                yield [g.reshape(shape) for g, shape in zip(each, shapes)]


def name_of(node: Node, graph: Graph) -> str | None:
    """What the user calls a step: by `named`, or by the variable that it went into."""
    sites = sites_of(node)
    if node.name or not sites:
        return node.name
    is_inner = any(sites_of(x) == sites and node in set(x.parents) for x in graph.steps.nodes)
    return None if is_inner else variable_at(sites)
