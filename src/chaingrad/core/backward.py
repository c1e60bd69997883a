"""The backward pass: visit the steps newest first, and hand each one's gradient to its parents."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeAlias

from chaingrad.core.arrays import Tensor
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.core.node import Flows, Node

Gradients: TypeAlias = dict[Node, Tensor]  # None where nothing arrived
# Another way to run a step's rules than `node.flows(g, wanted)`.
Pull: TypeAlias = Callable[[Node, Tensor, Container[Node | None]], Flows]

by_order = attrgetter("order")


@dataclass(slots=True)
class Steps:
    """The part of a graph that a backward pass visits."""

    nodes: Sequence[Node]  # newest first
    sources: dict[Node, None]  # the nodes whose gradients are asked for


def behind(roots: Iterable[Node], oldest: int = -1) -> list[Node]:
    """`roots` and the nodes behind them that need a gradient, back to the order `oldest`."""
    seen = set(roots)
    nodes, unvisited = [], list(seen)
    while unvisited:
        nodes.append(node := unvisited.pop())
        if node.order > oldest:
            for parent in node.parents:
                if parent is not None and parent.requires_grad and parent not in seen:
                    seen.add(parent)
                    unvisited.append(parent)
    nodes.sort(key=by_order, reverse=True)
    return nodes


def steps_between(roots: Iterable[Node], sources: Collection[Node]) -> Steps:
    return steps_fed_by(sources, behind(roots, min(map(by_order, sources), default=-1)))


def steps_fed_by(sources: Collection[Node], nodes: Sequence[Node]) -> Steps:
    """Those of `nodes`, which come newest first, that depend on one of `sources`."""
    fed: set[Node | None] = set(sources)
    steps = []
    for node in reversed(nodes):
        if node in fed or not fed.isdisjoint(node.parents):
            fed.add(node)
            steps.append(node)
    return Steps(steps[::-1], dict.fromkeys(sources))


def propagate(
    steps: Steps, seeds: Gradients, pull: Pull | None = None, keep: bool = False
) -> Gradients:
    """From the gradients of some results, those of the sources, and with `keep` of every step."""
    gradients: Gradients = dict.fromkeys(steps.nodes)
    gradients.update(seeds)
    patches: dict[Node, list[Patch]] = {}
    for node in steps.nodes:
        g = gradients[node]
        if patches and node in patches:
            scattered = scatter_patches(node._array.shape, patches.pop(node))
            g = gradients[node] = scattered if g is None else g + scattered
        if g is None:
            continue
        for parent, flow in node.flows(g, gradients) if pull is None else pull(node, g, gradients):
            if type(flow) is Patch:
                patches.setdefault(parent, []).append(flow)
            else:
                so_far = gradients[parent]
                gradients[parent] = flow if so_far is None else so_far + flow
        if not keep and node not in steps.sources:
            gradients[node] = None
    return gradients if keep else {source: gradients.get(source) for source in steps.sources}
