"""The backward pass: visit the steps newest first, and hand each one's gradient to its inputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from chaingrad.core.arithmetic import NOTHING, gate, identity, power
from chaingrad.core.arrays import SCALAR, Tensor, has_nan
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.core.modes import MODE, switched, watching
from chaingrad.core.node import Node, data_of
from chaingrad.core.op import Op
from chaingrad.core.reach import ReachGuard
from chaingrad.core.sites import refusing_nan
from chaingrad.core.structure import astype, broadcast, unbroadcast

Gradients: TypeAlias = dict[Any, Any]  # by node; None where nothing arrived
# pull(node, position, g): what flows from `node` to one of its inputs, or None.
Pull: TypeAlias = Callable[[Any, int, Tensor], Any]

# A leaf as it was when a step read it.
earlier = Op("earlier", identity.forward, *identity.rules, latex="{0}")
by_order = attrgetter("_order")


@dataclass(slots=True)
class Steps:
    """The part of a graph that a backward pass visits."""

    nodes: list[Any]  # newest first
    members: set[Any]
    sources: Sequence[Any]  # the nodes whose gradients are wanted


def steps_behind(roots: Iterable[Any], sources: Sequence[Node] | None = None) -> Steps:
    """The nodes between `sources` and `roots`. By default every leaf that needs a gradient."""
    oldest = min(map(by_order, sources)) if sources else -1
    seen = set(roots)
    nodes, leaves = list(seen), []
    seen.add(None)
    for node in nodes:
        if node._order <= oldest:
            continue
        if node._y is not None:
            if (parent := node._left) not in seen and parent.requires_grad:
                seen.add(parent)
                nodes.append(parent)
            if (parent := node._right) not in seen and parent.requires_grad:
                seen.add(parent)
                nodes.append(parent)
        elif node._left:
            for parent in node._left:
                if parent not in seen and parent.requires_grad:
                    seen.add(parent)
                    nodes.append(parent)
        else:
            leaves.append(node)
    seen.remove(None)
    nodes.sort(key=by_order, reverse=True)
    return Steps(nodes, seen, leaves) if sources is None else steps_fed_by(sources, nodes)


def steps_fed_by(sources: Sequence[Node], nodes: Sequence[Any]) -> Steps:
    """Those of `nodes`, which come newest first, that depend on one of `sources`."""
    fed = set(sources)
    for node in reversed(nodes):
        if not fed.isdisjoint(node._parents):
            fed.add(node)
    return Steps([node for node in nodes if node in fed], fed, sources)


def pull_data(node: Any, position: int, g: Tensor) -> Any:
    """Run one rule on the arrays that the forward pass saw."""
    operands = node._x if node._y is None else (node._x, node._y)
    return run_rule(node._op, position, g, node._array, operands)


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
    if parent is None or parent._array is operand:
        return operand if parent is None else parent
    stand_in = earlier(parent)
    stand_in._array = operand
    return stand_in


def run_rule(op: Op, position: int, g: Tensor, out: Tensor, inputs: Sequence[Any]) -> Any:
    if op.variadic:
        flow = op.rules[0](position, g, out, inputs)
    elif (rule := op.rules[position]) is None:
        return None
    else:
        flow = rule(g, out, *inputs)
    like = inputs[position]
    if type(flow) is type(like) and (
        type(like) is SCALAR or (flow.shape == like.shape and flow.dtype is like.dtype)
    ):
        return flow
    return conform(flow, like, op)


def conform(flow: Tensor, like: Tensor, op: Op) -> Tensor:
    """Give a rule's result the shape and type of the input that it belongs to."""
    if not hasattr(flow, "shape"):
        if flow is None:
            raise TypeError(f"A rule of {op.name} returned None in place of a gradient.")
        if type(flow) is Patch or flow is NOTHING:
            return None if flow is NOTHING else flow
        flow = np.asarray(flow)
    given, shape = flow.shape, like.shape
    if given != shape:
        flow = unbroadcast(flow, shape) if given else broadcast(flow, shape)
        if flow.shape != shape:
            raise ValueError(
                f"A rule of {op.name} returned shape {given} for an input of shape {shape}."
            )
    return flow if flow.dtype is like.dtype else astype(flow, like.dtype)


def propagate(
    steps: Steps, seeds: Gradients, pull: Pull = pull_data, passed: list[Any] | None = None
) -> Gradients:
    """One pass. Returns the sources' gradients, and appends each step's to `passed`."""
    pending = dict(seeds)
    found: Gradients = dict.fromkeys(steps.sources)
    patches: dict[Node, list[Patch]] = {}
    members, plain = steps.members, pull is pull_data
    for node in steps.nodes:
        g = pending.pop(node, None)
        if patches and node in patches:
            scattered = scatter_patches(node.shape, patches.pop(node))
            g = scattered if g is None else g + scattered
        if passed is not None:
            passed.append(g)
        if node in found:
            found[node] = g
        if plain and type(g) is SCALAR and node._y is not None and node._op is not power:
            # Two scalars: the loop below, unrolled. Only power's rules need `conform`.
            left, right = node._op.rules
            if (parent := node._left) is not None and parent.requires_grad:
                flow = left(g, node._array, node._x, node._y)
                pending[parent] = pending[parent] + flow if parent in pending else flow
            if (parent := node._right) is not None and parent.requires_grad:
                flow = right(g, node._array, node._x, node._y)
                pending[parent] = pending[parent] + flow if parent in pending else flow
        elif g is not None and (parents := node._left if node._y is None else node._parents):
            if type(g) is np.ndarray:
                g.setflags(write=False)  # rules may pass it on, so it is shared from here
            for position, parent in enumerate(parents):
                if parent not in members or (flow := pull(node, position, g)) is None:
                    continue
                if type(flow) is Patch:
                    patches.setdefault(parent, []).append(flow)
                else:
                    pending[parent] = pending[parent] + flow if parent in pending else flow
    return found


@np.errstate(all="ignore")
def gradients_as_data(
    steps: Steps, seeds: Gradients, pull: Pull = pull_data, passed: list[Any] | None = None
) -> Gradients:
    """The fast pass, redone with care only if it leaves a NaN in a source."""
    found = propagate(steps, seeds, pull, passed)
    if not any(map(has_nan, found.values())):
        return found
    redone: list[Any] = []
    found = _guarded(steps, seeds, pull, redone)
    if passed is not None:
        passed[:] = map(_shared, redone)
    return {node: _shared(g) for node, g in found.items()}


def _shared(g: Tensor) -> Tensor:
    if type(data := data_of(g)) is np.ndarray:
        data.setflags(write=False)
    return data


@np.errstate(all="ignore")
def gradients_as_values(steps: Steps, seeds: Gradients) -> Gradients:
    """A pass that can itself be differentiated or traced."""
    if (recorder := MODE.get().recorder) is None:
        return _guarded(steps, seeds, pull_values(), None)
    passed: list[Any] = []
    with recorder.backward_pass():
        found = propagate(steps, _mark_zeros(seeds), pull_values(), passed)
    recorder.note_gradients(dict(zip(steps.nodes, passed)), found.values())
    return found


def _guarded(steps: Steps, seeds: Gradients, pull: Pull, passed: list[Any] | None) -> Gradients:
    detecting = MODE.get().detect_nan
    # Rules may make NaNs that the guard then removes, so only the outcome is judged.
    with switched(detect_nan=False), watching(ReachGuard()):
        found = propagate(steps, _mark_zeros(seeds), pull, passed)
        if detecting and any(has_nan(data_of(g)) for g in found.values()):
            propagate(steps, _mark_zeros(seeds), refusing_nan(pull))
            raise FloatingPointError("Gradients of inf and -inf added up to NaN.")
    return found


def _mark_zeros(seeds: Gradients) -> Gradients:
    """Seeds as Values whose zeros count as not reached."""
    marked = {}
    for root, seed in seeds.items():
        if not hasattr(seed, "requires_grad"):
            marked[root] = root._wrap(seed) if seed.all() else gate(root._wrap(seed), seed != 0)
        else:  # a zero that is being differentiated is a number like any other
            marked[root] = seed if seed.requires_grad else gate(seed, seed != 0)
    return marked
