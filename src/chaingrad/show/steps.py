"""A graph seen as fewer, larger steps. Drawings and explanations differ in which they pick."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from chaingrad.core.arrays import Data, Tensor
from chaingrad.core.backward import (
    Pull,
    Steps,
    by_order,
    propagate,
    steps_between,
    steps_fed_by,
    steps_to_leaves,
)
from chaingrad.core.expansion import unwrapped
from chaingrad.core.guard import Flow, gradients
from chaingrad.core.modes import DEFAULT, in_mode
from chaingrad.core.node import Flows, Node, Wanted
from chaingrad.core.ownership import data_of
from chaingrad.core.scopes import Scope


class Helper(Scope):
    """One call of a function of the user's. `suffix` is written after its one input."""

    def __init__(self, name: str, suffix: str) -> None:
        super().__init__(name, None, None, None)
        self.suffix = suffix


class Ancestry:
    """Every node behind some results, constants included, oldest first, and who uses each."""

    def __init__(self, results: Sequence[Node]) -> None:
        self.results = dict.fromkeys(results)
        self.kept = set(results)  # never folded into another step
        self.names: dict[Node, str] = {}  # in the place of their labels
        self.arrays: dict[str, Data] = {}  # plain ones that the caller has a name for
        self.unknown: set[Node] = set()  # a Module's plain arguments, of which only a shape is kept
        self.helpers: dict[Node, Scope] = {}
        self.left_over: set[Node] = set()  # named by a variable that may be a loop's last turn
        self.users: dict[Node, list[Node]] = {result: [] for result in results}
        self.nodes = list(results)
        for node in self.nodes:
            for parent in node.parents:
                if parent is not None:
                    if parent not in self.users:
                        self.users[parent] = []
                        self.nodes.append(parent)
                    self.users[parent].append(node)
        self.nodes.sort(key=by_order)

    def forget_left_over(self) -> None:
        for node in self.left_over - self.kept:
            del self.names[node]
        self.left_over = set()

    def name(self, node: Node) -> str | None:
        return self.names.get(node) or node.name

    def data(self, node: Node) -> Data:
        """Its numbers in the pass that ran. A leaf may have been updated since."""
        if node in self.unknown:
            return None
        users = () if node.parents else self.users.get(node)
        return as_seen_by(users[:1], node) if users else data_of(node)

    def folds(self, depth: int | None, helpers: bool = False) -> dict[Node, Scope]:
        """For each node inside one, the composed function or too-deep Module that hides it."""
        by_scope: dict[Scope | None, Scope | None] = {None: None}
        for scope in {node.scope for node in self.nodes if node.scope is not None}:
            chain = enumerate(scope.chain())
            too_deep = len(self.nodes) if depth is None else depth
            by_scope[scope] = next(
                (s for level, s in chain if not s.is_module or level >= too_deep), None
            )
        folds = {n: fold for n in self.nodes if n.parents and (fold := by_scope[n.scope])}
        for node, helper in self.helpers.items() if helpers else ():
            folds[node] = folds[node] if node in folds and folds[node].is_module else helper
        return folds

    def hidden_by(self, folds: dict[Node, Scope]) -> set[Node]:
        """The folded nodes that nothing outside their fold uses."""
        return {
            node
            for node, fold in folds.items()
            if node not in self.results
            and all(folds.get(user) is fold for user in self.users[node])
        }


def is_leaf(node: Node) -> bool:
    """A variable that is differentiated by has an operand, but no parent."""
    return all(parent is None for parent in node.parents)


def is_own(leaf: Node, scope: Scope) -> bool:
    """Whether it is a Module's parameter or buffer, and not something that was passed to it."""
    is_kept = leaf.requires_grad or leaf.name is not None
    return is_kept and scope.arguments is not None and id(leaf) not in scope.arguments


def as_seen_by(users: Iterable[Node], node: Node) -> Data:
    seen = (x for user in users for p, x in zip(user.parents, user.operands) if p is node)
    return next(seen, data_of(node))


class Region:
    """A step's node together with the hidden nodes behind it, back to other steps."""

    def __init__(self, node: Node, hidden: Container[Node]) -> None:
        self.node = node
        self.inner = [node]
        self.inputs: dict[Node, None] = {}  # in the order in which they are written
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

    def steps_to(self, source: Node) -> Steps:
        return steps_fed_by([source], sorted([*self.inner, source], key=by_order, reverse=True))

    def confined(self, pull: Pull) -> Pull:
        """`pull`, stopping at this region's inputs."""
        return lambda node, g, wanted: () if node in self.inputs else pull(node, g, wanted)

    def flows(self, g: Tensor) -> list[tuple[Node, Any]]:
        """What `g`, as a pass gave it to this step, sends to each input in all."""
        pull = self.confined(lambda node, g, wanted: node.flows(g, wanted))
        with in_mode(DEFAULT), np.errstate(all="ignore"):
            found = propagate(self.steps, {self.node: g}, pull)
        return [(parent, unwrapped(flow)) for parent, flow in found.items() if flow is not None]

    def local_derivatives(self) -> list[tuple[Node, Any]]:
        return self.flows(Flow(np.ones(self.node.shape, self.node.dtype)[()], None))


def gradients_of(seeds: Mapping[Node, Any], source: Node | None = None) -> dict[Node, Any]:
    """Each node's gradient, from a backward pass of its own that leaves every `.grad` alone.

    Where the pass needed the guard, they are Flows, which know the zeros that were not taken.
    """
    roots, arrived = list(seeds), {}
    steps = steps_to_leaves(roots) if source is None else steps_between(roots, [source])

    def pull(node: Node, g: Tensor, wanted: Wanted) -> Flows:
        arrived[node] = g
        return node.flows(g, wanted)

    with in_mode(DEFAULT):
        gradients(steps, dict(seeds), pull)
    return {node: arrived[node] for node in steps.nodes if node in arrived}
