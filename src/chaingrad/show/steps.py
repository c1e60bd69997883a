"""A graph seen as fewer, larger steps. Drawings and explanations differ in which they pick."""

from collections import Counter
from collections.abc import Container
from functools import cached_property
from typing import Any

import numpy as np

from chaingrad.core.arrays import Tensor
from chaingrad.core.backward import Pull, Steps, behind, by_order, steps_between, steps_fed_by
from chaingrad.core.guard import gradients
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.core.modes import DEFAULT, in_mode
from chaingrad.core.scopes import Scope
from chaingrad.core.value import Value


class Ancestry:
    """Every node behind a result, constants included, oldest first, and who uses each."""

    def __init__(self, result: Value) -> None:
        self.result = result
        self.users: dict[Value, list[Value]] = {result: []}
        self.nodes = [result]
        for node in self.nodes:
            for parent in node.parents:
                if parent is not None:
                    if parent not in self.users:
                        self.users[parent] = []
                        self.nodes.append(parent)
                    self.users[parent].append(node)
        self.nodes.sort(key=by_order)

    def folds(self, depth: int | None) -> dict[Value, Scope]:
        """For each node inside one, the composed function or too-deep Module that hides it."""
        by_scope: dict[Scope | None, Scope | None] = {None: None}
        for scope in {node.scope for node in self.nodes if node.scope is not None}:
            chain = enumerate(scope.chain())
            too_deep = len(self.nodes) if depth is None else depth
            by_scope[scope] = next(
                (s for level, s in chain if not s.is_module or level >= too_deep), None
            )
        return {n: fold for n in self.nodes if n.parents and (fold := by_scope[n.scope])}

    def hidden_by(self, folds: dict[Value, Scope]) -> set[Value]:
        """The folded nodes that nothing outside their fold uses."""
        return {
            node
            for node, fold in folds.items()
            if node is not self.result and all(folds.get(user) is fold for user in self.users[node])
        }


class Region:
    """A step's node together with the hidden nodes behind it, back to other steps."""

    def __init__(self, node: Value, hidden: Container[Value]) -> None:
        self.node = node
        self.inner = [node]
        self.inputs: dict[Value, None] = {}  # in the order in which they are written
        seen, unvisited = {node}, list(node.parents)[::-1]
        while unvisited:
            parent = unvisited.pop()
            if parent is not None and parent not in seen:
                seen.add(parent)
                if parent in hidden:
                    self.inner.append(parent)
                    unvisited += parent.parents[::-1]
                else:
                    self.inputs[parent] = None

    @cached_property
    def steps(self) -> Steps:
        inner = sorted((node for node in self.inner if node.requires_grad), key=by_order)
        sources = {node: None for node in self.inputs if node.requires_grad}
        return Steps([*inner[::-1], *sources], sources)

    def steps_to(self, source: Value) -> Steps:
        return steps_fed_by([source], sorted([*self.inner, source], key=by_order, reverse=True))

    def confined(self, pull: Pull) -> Pull:
        """`pull`, stopping at this region's inputs."""
        return lambda node, g, wanted: () if node in self.inputs else pull(node, g, wanted)

    def flows(self, g: Tensor) -> list[tuple[Value, Any]]:
        """What the gradient `g` sends to each input. In x * x, it sends to x twice."""
        node = self.node
        with in_mode(DEFAULT), np.errstate(all="ignore"):
            if len(self.inner) == 1 and max(Counter(node.parents).values(), default=0) > 1:
                return [(x, _dense(flow, x)) for x, flow in node.flows(g, self.steps.sources)]
            pull = self.confined(lambda node, g, wanted: node.flows(g, wanted))
            found = gradients(self.steps, {node: g}, pull)
        return [(parent, flow) for parent, flow in found.items() if flow is not None]


def _dense(flow: Any, parent: Value) -> Any:
    return scatter_patches(parent.shape, [flow]) if type(flow) is Patch else flow


def gradients_of(result: Value, seed: Any, source: Value | None = None) -> dict[Value, Any]:
    """Each node's gradient, from a backward pass of its own that leaves every `.grad` alone."""
    nodes = behind([result])
    leaves = [node for node in nodes if not node.parents]
    steps = Steps(nodes, leaves) if source is None else steps_between([result], [source])
    with in_mode(DEFAULT):
        found = gradients(steps, {result: seed}, keep=True)
    return {node: found[node] for node in steps.nodes if found[node] is not None}
