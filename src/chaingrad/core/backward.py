"""The backward pass: visit the steps newest first, and hand each one's gradient to its inputs."""

from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from chaingrad.core.arithmetic import gate, identity
from chaingrad.core.arrays import Tensor, has_nan
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.core.modes import MODE, switched, watching
from chaingrad.core.node import Node, data_of
from chaingrad.core.op import Op
from chaingrad.core.reach import ReachGuard
from chaingrad.core.sites import refusing_nan
from chaingrad.core.structure import broadcast, cast, unbroadcast

Gradients: TypeAlias = dict[Any, Any]  # by node; None where nothing arrived
# pull(node, position, g): what flows from `node` to one of its inputs, or None.
Pull: TypeAlias = Callable[[Any, int, Tensor], Any]

# A leaf as it was when a step read it.
earlier = Op("earlier", identity.forward, *identity.rules, latex="{0}")
by_order = attrgetter("_order")


def steps_behind(roots: Iterable[Any], sources: Sequence[Node] | None = None) -> list[Any]:
    """The nodes that need a gradient, newest first; with `sources`, only those fed by one."""
    oldest = min(map(by_order, sources), default=0) if sources else 0
    seen = {None, *roots}
    steps = [root for root in seen if root is not None]
    for node in steps:
        if node._order > oldest:
            for parent in node._left if node._y is None else (node._left, node._right):
                if parent not in seen and parent.requires_grad:
                    seen.add(parent)
                    steps.append(parent)
    steps.sort(key=by_order)
    if sources is not None:
        fed = set(sources)
        for node in steps:
            if not fed.isdisjoint(node._parents):
                fed.add(node)
        steps = [node for node in steps if node in fed]
    steps.reverse()
    return steps


def pull_data(node: Any, position: int, g: Tensor) -> Any:
    """Run one rule on the arrays that the forward pass saw."""
    operands = node._x if node._y is None else (node._x, node._y)
    return run_rule(node._op, position, g, node._data, operands)


def pull_values() -> Pull:
    """Runs the rules on Values, so that the gradient has a graph of its own."""
    current: Any = None
    inputs: list[Any] = []

    def pull(node: Any, position: int, g: Tensor) -> Any:
        nonlocal current, inputs
        if node is not current:
            current, inputs = node, list(map(_as_seen, node._parents, node._operands))
        return run_rule(node._op, position, g, node, inputs)

    return pull


def _as_seen(parent: Any, operand: Any) -> Any:
    if parent is None or parent._data is operand:
        return operand if parent is None else parent
    stand_in = earlier(parent)
    stand_in._data = operand
    return stand_in


def run_rule(op: Op, position: int, g: Tensor, out: Tensor, inputs: Sequence[Any]) -> Any:
    if op.variadic:
        flow = op.rules[0](position, g, out, inputs)
    elif (rule := op.rules[position]) is None:
        return None
    else:
        flow = rule(g, out, *inputs)
    like = inputs[position]
    if type(flow) is type(like) and flow.shape == like.shape and flow.dtype is like.dtype:
        return flow
    return flow if type(flow) is Patch else conform(flow, like, op)


def conform(flow: Tensor, like: Tensor, op: Op) -> Tensor:
    """Give a rule's result the shape and type of the input that it belongs to."""
    if flow is None:
        raise TypeError(f"A rule of {op.name} returned None in place of a gradient.")
    if not hasattr(flow, "shape"):
        flow = np.asarray(flow)
    if flow.shape != like.shape:
        given = flow.shape
        flow = unbroadcast(flow, like.shape) if given else broadcast(flow, like.shape)
        if flow.shape != like.shape:
            raise ValueError(
                f"A rule of {op.name} returned shape {given} for an input of shape {like.shape}."
            )
    return cast(flow, like.dtype)


def propagate(
    steps: Sequence[Any], seeds: Gradients, pull: Pull = pull_data, keep: Container[Node] | None = None
) -> Gradients:
    """One pass over `steps`. With `keep`, other nodes' gradients are dropped once used."""
    gradients: Gradients = dict.fromkeys(steps)
    gradients.update(seeds)
    patches: dict[Node, list[Patch]] = {}
    for node in steps:
        g = gradients[node]
        if patches and node in patches:
            scattered = scatter_patches(node.shape, patches.pop(node))
            g = gradients[node] = scattered if g is None else g + scattered
        if g is None:
            continue
        if node._y is not None and pull is pull_data and type(g) is np.float64:
            # Two scalars: the loop below, unrolled, with nothing to conform.
            left, right = node._op.rules
            if (parent := node._left) in gradients:
                flow, so_far = left(g, node._data, node._x, node._y), gradients[parent]
                gradients[parent] = flow if so_far is None else so_far + flow
            if (parent := node._right) in gradients:
                flow, so_far = right(g, node._data, node._x, node._y), gradients[parent]
                gradients[parent] = flow if so_far is None else so_far + flow
            continue
        parents = node._left if node._y is None else (node._left, node._right)
        if parents and type(g) is np.ndarray:
            g.setflags(False)  # rules may pass it on, so it is shared from here
        for position, parent in enumerate(parents):
            if parent in gradients and (flow := pull(node, position, g)) is not None:
                if type(flow) is Patch:
                    patches.setdefault(parent, []).append(flow)
                else:
                    so_far = gradients[parent]
                    gradients[parent] = flow if so_far is None else so_far + flow
        if keep is not None and node not in keep:
            gradients[node] = None
    return gradients


@np.errstate(all="ignore")
def gradients_as_data(
    steps: Sequence[Any],
    seeds: Gradients,
    sources: Sequence[Node],
    pull: Pull = pull_data,
    keep: Container[Node] | None = None,
) -> Gradients:
    """The fast pass, redone with care only if it leaves a NaN in one of `sources`."""
    gradients = propagate(steps, seeds, pull, keep)
    if not any(map(has_nan, map(gradients.get, sources))):
        return gradients
    for node, g in _guarded(steps, seeds, sources, pull, keep).items():
        gradients[node] = g = data_of(g)
        if type(g) is np.ndarray:
            g.setflags(False)
    return gradients


@np.errstate(all="ignore")
def gradients_as_values(
    steps: Sequence[Any], seeds: Gradients, sources: Sequence[Node]
) -> Gradients:
    """A pass that can itself be differentiated or traced."""
    if (recorder := MODE.get().recorder) is None:
        return _guarded(steps, seeds, sources, pull_values(), None)
    traced: Gradients = recorder.backward(
        lambda: propagate(steps, _mark_zeros(seeds), pull_values()), sources
    )
    return traced


def _guarded(
    steps: Sequence[Any],
    seeds: Gradients,
    sources: Sequence[Node],
    pull: Pull,
    keep: Container[Node] | None,
) -> Gradients:
    detecting = MODE.get().detect_nan
    # Rules may make NaNs that the guard then removes, so only the outcome is judged.
    with switched(detect_nan=False), watching(ReachGuard()):
        gradients = propagate(steps, _mark_zeros(seeds), pull, keep)
        if detecting and any(has_nan(data_of(gradients.get(node))) for node in sources):
            propagate(steps, _mark_zeros(seeds), refusing_nan(pull))
            raise FloatingPointError("Gradients of inf and -inf added up to NaN.")
    return gradients


def _mark_zeros(seeds: Gradients) -> Gradients:
    """Seeds as Values whose zeros count as not reached."""
    marked = {}
    for root, seed in seeds.items():
        if isinstance(seed, Node):
            # A zero that is being differentiated is a number like any other.
            marked[root] = seed if seed.requires_grad else gate(seed, seed != 0)
        else:
            marked[root] = root._wrap(seed) if seed.all() else gate(root._wrap(seed), seed != 0)
    return marked
