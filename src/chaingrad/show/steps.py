"""A graph seen as fewer, larger steps. Drawings and explanations differ in which they pick."""

from collections import Counter
from collections.abc import Callable, Container
from functools import cached_property
from typing import Any

import numpy as np

from chaingrad.core.arrays import Tensor
from chaingrad.core.backward import (
    Steps,
    by_order,
    gradients_as_data,
    pull_data,
    steps_behind,
    steps_fed_by,
)
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.core.modes import Scope, by_default
from chaingrad.core.node import data_of
from chaingrad.core.value import Value


class Ancestry:
    """Every node behind a result, constants included, oldest first, and who uses each."""

    def __init__(self, result: Value) -> None:
        self.result = result
        self.users: dict[Value, list[Value]] = {result: []}
        self.nodes = [result]
        for node in self.nodes:
            for parent in node._parents:
                if parent is not None:
                    if parent not in self.users:
                        self.users[parent] = []
                        self.nodes.append(parent)
                    self.users[parent].append(node)
        self.nodes.sort(key=by_order)

    def folds(self, depth: int | None) -> dict[Value, Scope]:
        """For each node inside one, the composed function or too-deep Module that hides it."""
        by_scope: dict[Scope | None, Scope | None] = {None: None}
        for scope in {node._scope for node in self.nodes if node._scope is not None}:
            chain = enumerate(scope.chain())
            too_deep = len(self.nodes) if depth is None else depth
            by_scope[scope] = next(
                (s for level, s in chain if not s.is_module or level >= too_deep), None
            )
        return {n: fold for n in self.nodes if not n._is_leaf and (fold := by_scope[n._scope])}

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
        seen, unvisited = {node}, list(node._parents)[::-1]
        while unvisited:
            parent = unvisited.pop()
            if parent is not None and parent not in seen:
                seen.add(parent)
                if parent in hidden:
                    self.inner.append(parent)
                    unvisited += parent._parents[::-1]
                else:
                    self.inputs[parent] = None

    @cached_property
    def steps(self) -> Steps:
        inner = sorted((node for node in self.inner if node.requires_grad), key=by_order)
        sources = [node for node in self.inputs if node.requires_grad]
        return Steps([*inner[::-1], *sources], {*inner, *sources}, sources)

    def steps_to(self, source: Value) -> Steps:
        return steps_fed_by([source], sorted([*self.inner, source], key=by_order, reverse=True))

    def confined(self, pull: Callable[..., Any]) -> Callable[..., Any]:
        """`pull`, stopping at this region's inputs."""
        return lambda node, position, g: None if node in self.inputs else pull(node, position, g)

    def flows(self, g: Tensor) -> list[tuple[Value, Any]]:
        """What the gradient `g` sends to each input. In x * x, it sends to x twice."""
        node = self.node
        with by_default(), np.errstate(all="ignore"):
            if len(self.inner) == 1 and max(Counter(node._parents).values(), default=0) > 1:
                edges = [
                    (i, p) for i, p in enumerate(node._parents) if p is not None and p.requires_grad
                ]
                found = [(parent, _dense(pull_data(node, i, g), parent)) for i, parent in edges]
            else:
                found = list(
                    gradients_as_data(self.steps, {node: g}, self.confined(pull_data)).items()
                )
        return [(parent, flow) for parent, flow in found if flow is not None]


def _dense(flow: Any, parent: Value) -> Any:
    return scatter_patches(parent.shape, [flow]) if type(flow) is Patch else flow


def gradients_of(result: Value, seed: Any, source: Value | None = None) -> dict[Value, Any]:
    """Each node's gradient, from a backward pass of its own that leaves every `.grad` alone."""
    steps, passed = steps_behind([result], None if source is None else [source]), list[Any]()
    with by_default():
        gradients_as_data(steps, {result: seed}, passed=passed)
    return {node: data_of(g) for node, g in zip(steps.nodes, passed) if g is not None}
