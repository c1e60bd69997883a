"""What a derivation did to `f`'s backward pass: run that with one change, and see if it matches."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from chaingrad.core.arithmetic import add, divide, multiply, negative, subtract
from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.backward import propagate, steps_between
from chaingrad.core.dispatch import TABLE
from chaingrad.core.node import Node, Wanted, conform
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind
from chaingrad.core.sites import sites_of
from chaingrad.core.structure import restore_axes, total
from chaingrad.core.value import variable
from chaingrad.ops.probabilities import normalized
from chaingrad.verify.evidence import Point
from chaingrad.verify.exact import Graph
from chaingrad.verify.observing import ELEMENTS_PER_STEP
from chaingrad.verify.phrases import describe
from chaingrad.verify.report import Fault

SEARCH_STEPS = 1_000_000  # rules run, in all; a large step counts for several
_MOST_TERMS = 8
_LONGEST_CHAIN = 24  # operations that one written-out activation may take


class Omission(NamedTuple):
    """Nodes are given by their place in the backward pass, which is the same at every point.

    "term": an edge into the sum that is the result carries nothing. "cut": any other edge does.
    "pass": an edge carries g unchanged. The others go from a node straight to an earlier one that
    alone determines it: "skip" with g, "late" with the slope at the node's own value, and
    "diagonal" with g p (1 − p).
    """

    kind: Literal["term", "cut", "pass", "skip", "late", "diagonal"]
    places: frozenset[tuple[int, int]]  # (node, input position), or (node, earlier node)


def find_omissions(points: Sequence[Point], names: Sequence[str]) -> tuple[dict[str, Fault], bool]:
    """What explains each of `names`, and whether the search ran to its end."""
    problem, graph = points[0].problem, points[-1].graph  # at a moved point, fewer coincide
    if graph is None or not names or problem.order == "hessian":
        return {}, True
    alike = [
        p for p in points[::-1] if p.graph and len(p.graph.steps.nodes) == len(graph.steps.nodes)
    ]
    found, scaled = dict[str, Fault](), dict[str, Fault]()
    elements = sum(np.size(x) for node in graph.steps.nodes for x in node.operands)
    passes = SEARCH_STEPS / (len(graph.steps.nodes) + elements / ELEMENTS_PER_STEP + 10)
    passes /= graph.output.size
    for omission in _candidates(graph):
        # By name, how much of what the omission leaves out is there all the same.
        shares: dict[str, float | None] = {name: None for name in names if name not in found}
        if not shares or passes <= 0:
            return scaled | found, not shares
        for point in alike:
            without, passes = _without(point.graph, omission), passes - 1  # type: ignore[arg-type]
            fitted = {k: _share(point, k, without[k], omission, x) for k, x in shares.items()}
            if not (shares := {name: x for name, x in fitted.items() if x is not None}):
                break
        for name, share in shares.items():
            is_telling = share == 0 or len(alike) * alike[0].expected[name].size > 2
            faults = found if share == 0 or omission.kind == "term" else scaled
            if is_telling and name not in faults:
                fault = describe(graph, omission.kind, omission.places, share or 0, problem)
                faults[name] = fault if points[0] in alike else fault._replace(edge=())
    return scaled | found, True


def _share(
    point: Point, name: str, without: Array, omission: Omission, known: float | None
) -> float | None:
    """The gradient is linear in an edge's flow, so a wrong constant there is found by one fit."""
    if not known and point.claims_that(name, without):
        return 0
    if (
        known == 0
        or omission.kind not in ("term", "cut")
        or without.shape != point.claimed[name].shape
    ):
        return None
    without = point.constrained(name, without)
    part = point.expected[name] - without
    share = known or float(np.vdot(part, point.claimed[name] - without) / np.vdot(part, part))
    return share if np.isfinite(share) and point.claims_that(name, without + share * part) else None


def _without(graph: Graph, omission: Omission) -> dict[str, Array]:
    nodes = graph.steps.nodes
    edited: dict[Node, list[int]] = {}
    for i, other in omission.places:
        edited.setdefault(nodes[i], []).append(other)

    def pull(node: Node, g: Tensor, wanted: Wanted) -> Any:
        if node not in edited:
            return node.flows(g, wanted)
        out = data_of(node)
        if omission.kind == "late":
            return [(nodes[j], g * _slope_at(out, nodes[j], node)) for j in edited[node]]
        if omission.kind in ("skip", "diagonal"):
            return [
                (nodes[j], g if omission.kind == "skip" else g * out * (1 - out))
                for j in edited[node]
            ]
        # The same step, as if the edges that are left out led to constants.
        rest = SimpleNamespace(op=node.op, settings=node.settings, parents=list(node.parents))
        passed = []
        for position in edited[node]:
            rest.parents[position], like = None, node.operands[position]
            if omission.kind == "pass":
                spread = (
                    restore_axes(g, like.shape, node.settings["axes"]) + 0 * like
                    if _picks(node)
                    else g
                )
                passed.append((node.parents[position], conform(spread, like)))
        return [*Node.flows(rest, g, wanted, out, node.operands), *passed]  # type: ignore[arg-type]

    return graph.gradients(pull)


def _slope_at(x: Array, start: Node, end: Node) -> Array:
    """That of the elementwise function which leads from `start` to `end`."""
    values: dict[Node | None, Any] = {start: variable(x)}
    for node in steps_between([end], [start]).nodes[-2::-1]:
        operands = [values.get(parent, data) for parent, data in zip(node.parents, node.operands)]
        values[node] = node.op(*operands, **node.settings)  # type: ignore[misc]
    steps = steps_between([values[end]], [values[start]])
    slope = propagate(steps, {values[end]: np.ones_like(x)})[values[start]]
    return np.zeros_like(x) if slope is None else slope


def _picks(node: Any) -> bool:
    """Whether it is a maximum or a minimum along axes, whose derivative is a mask."""
    return bool(node.op.kind is Kind.REDUCTION and node.op.selects)


def _terms(graph: Graph, place: dict[Any, int]) -> Iterator[tuple[int, int]]:
    """The edges into the sum that the result is, through any constant factors. Newest first."""
    waiting: list[Any] = [graph.output] if graph.output in place else []
    while waiting:
        node = waiting.pop(0)
        inputs = [(i, parent) for i, parent in enumerate(node.parents) if parent in place]
        is_sum = node.op in (add, subtract)
        if is_sum and len(inputs) == 2:
            yield from [(place[node], i) for i, _ in inputs[::-1]]
        is_scaled = node.op in (multiply, negative) or (node.op is divide and inputs[0][0] == 0)
        if is_sum or (is_scaled and len(inputs) == 1):
            waiting += [parent for _, parent in inputs if parent.size == 1]


def _candidates(graph: Graph) -> Iterator[Omission]:
    """First all the turns of one place in the source, since a slip inside a loop repeats."""
    nodes: Sequence[Any] = graph.steps.nodes
    place = {node: i for i, node in enumerate(nodes)}
    for edge in itertools.islice(_terms(graph, place), _MOST_TERMS):
        yield Omission("term", frozenset([edge]))
    singles: list[tuple[Any, tuple[int, int], Any, Any]] = []  # with a role, and the node
    for i, node in enumerate(nodes):
        for position, parent in enumerate(node.parents):
            if parent in place and node.op.differentiates(position):
                singles.append(("cut", (i, position), (node.op.name, position), node))
                if not _is_signs([node]) and (
                    _picks(node) or _broadcasts(parent.shape, node.shape)
                ):
                    singles.append(("pass", (i, position), (node.op.name, position), node))
        for length, start, chain in _chain_starts(node, place):
            kinds = ["skip"] * (length > 1 and not _is_signs(chain)) + _ways_to_misread(chain)
            singles += [(kind, (i, place[start]), (node.op.name, length), node) for kind in kinds]

    def likelihood(single: tuple[str, tuple[int, int], Any, Any]) -> Any:
        """Paths come before factors. Chains can come to the same, as when two minus signs cancel:
        then one whole call of a function goes first, one that ends in a sum last, and else the
        shortest."""
        kind, (_, start), (_, length), node = single
        rank = ["cut", "pass", "skip", "diagonal", "late"].index(kind)
        if kind in ("cut", "pass"):
            return (rank,)
        return rank, not _is_call(nodes[start], node), node.op in (add, subtract, negative), length

    singles.sort(key=likelihood)

    groupings: list[Callable[..., Any]] = [
        lambda kind, at, role, node: (role, sites_of(node)),
        lambda kind, at, role, node: (role, sites_of(node)[:1]),  # a helper, wherever it is called
        lambda kind, at, role, node: (role, _line(node)),
        # Every use of one value on one line.
        lambda kind, at, role, node: (
            (node.parents[at[1]].order, _line(node)) if kind == "cut" else None
        ),
        lambda kind, at, role, node: at,
    ]
    tried = set()
    for grouping in groupings:
        groups: dict[Any, dict[tuple[int, int], None]] = {}
        for single in singles:
            if (key := grouping(*single)) is not None:
                groups.setdefault((single[0], key), {})[single[1]] = None
        for (kind, _), places in groups.items():
            if (omission := Omission(kind, frozenset(places))) not in tried:
                tried.add(omission)
                yield omission


def _is_signs(chain: Sequence[Any]) -> bool:
    """To leave out the derivative of these is to get a sign wrong, which is the plainer name."""
    return all(node.op in (add, subtract, negative) for node in chain)


def _ways_to_misread(chain: Sequence[Any]) -> list[str]:
    """A softmax has a Jacobian, of which the diagonal looks like a sigmoid's slope."""
    ops = {node.op for node in chain}
    if normalized in ops or {total, divide, TABLE[np.exp]} <= ops:
        return ["diagonal"]
    is_curved = any(not op.symbol and not op.unwritten for op in ops)
    is_elementwise = all(op.kind in (Kind.ELEMENTWISE, Kind.COMPOSITE) for op in ops)
    is_elementwise = is_elementwise and all(
        np.ndim(x) == 0 or (p is not None and p.requires_grad)
        for node in chain
        for p, x in zip(node.parents, node.operands)
    )
    return ["late"] * (is_curved and is_elementwise)


def _is_call(start: Node, node: Node) -> bool:
    """Whether `node` is made inside a function of the user's, and `start` outside that call."""
    sites, outside = sites_of(node), sites_of(start)
    return len(sites) > 1 and sites[1:] != outside[1:]


def _line(node: Node) -> Any:
    return tuple(site[:2] for site in sites_of(node)[:1])


def _broadcasts(small: tuple[int, ...], large: tuple[int, ...]) -> bool:
    return len(small) <= len(large) and all(a in (1, b) for a, b in zip(small[::-1], large[::-1]))


def _chain_starts(node: Any, place: dict[Any, int]) -> Iterator[tuple[int, Any, list[Any]]]:
    """Earlier nodes of the same shape that `node` is a function of alone, as sigmoid is of z."""
    frontier, chain = list[int](), [node]
    by_place = {}
    for length in range(1, _LONGEST_CHAIN):
        parents = [parent for parent in chain[-1].parents if parent in place]
        if not parents:
            return
        for parent in parents:
            if place[parent] not in by_place:
                by_place[place[parent]] = parent
                heapq.heappush(frontier, place[parent])
        current = by_place[heapq.heappop(frontier)]
        if not frontier and current.shape == node.shape:
            yield length, current, chain
        if current.name is not None:
            return
        chain = [*chain, current]
