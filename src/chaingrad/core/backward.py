"""The backward pass: visit the steps newest first, and hand each one's gradient to its parents."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from chaingrad.core.arrays import Tensor, as_floats
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.core.node import Flows, Node, Wanted

Gradients: TypeAlias = dict[Node, Tensor]  # None where nothing arrived
# Another way to run a step's rules than `node.flows(g, wanted)`.
Pull: TypeAlias = Callable[[Node, Tensor, Wanted], Flows]

by_order = attrgetter("order")


@dataclass(slots=True)
class Steps:
    """The part of a graph that a backward pass visits."""

    nodes: Sequence[Node]  # newest first
    sources: dict[Node, None]  # the nodes whose gradients are asked for


def behind(roots: Iterable[Node], oldest: int = -1) -> list[Node]:
    """`roots` and the nodes behind them that need a gradient, back to the order `oldest`."""
    seen = set(roots)
    nodes = list(seen)
    for node in nodes:  # which grows
        if node.order > oldest:
            for parent in node.parents:
                if parent is not None and parent.requires_grad and parent not in seen:
                    seen.add(parent)
                    nodes.append(parent)
    nodes.sort(key=by_order, reverse=True)
    return nodes


def steps_behind(result: Node) -> Steps:
    """All that `result` was computed from. The leaves are the sources."""
    if not result.requires_grad:
        raise RuntimeError(
            "This Value depends on nothing that needs a gradient: it is a constant, or was "
            "made under no_grad, detached or unpickled."
        )
    return steps_to_leaves([result])


def steps_to_leaves(roots: Iterable[Node]) -> Steps:
    nodes = behind(roots)
    return Steps(nodes, {node: None for node in nodes if not node.parents})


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


def as_seed(seed: Tensor | None, result: Node) -> Tensor:
    """The gradient that a pass starts from: 1 for a scalar, and otherwise the one given."""
    like = result._array
    if seed is None:
        if like.size != 1:
            raise ValueError(
                f"backward() needs a scalar, but this result has shape {like.shape}. "
                "Sum it first, or pass its gradient: backward(seed)."
            )
        return np.ones(like.shape, like.dtype) if like.ndim else like.dtype.type(1)
    seed = as_floats(seed, "the seed")
    if seed.shape != like.shape:
        raise ValueError(f"The seed has shape {seed.shape}, but the result has shape {like.shape}.")
    return seed.astype(like.dtype, copy=False)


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
            scattered = scatter_patches(node.shape, patches.pop(node))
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
