"""Finding what a derivation left out: run the backward pass without it, and see if that matches."""

import heapq
from collections.abc import Callable, Container, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arithmetic import add, negative, subtract
from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.node import Flows, Node, conform, data_of, run_rules
from chaingrad.core.sites import sites_of
from chaingrad.verify.evidence import Point
from chaingrad.verify.exact import Graph
from chaingrad.verify.report import Fault

SEARCH_STEPS = 1_000_000  # rules run, in all; a large step counts for several
_ELEMENTS_PER_STEP = 2000
_LONGEST_CHAIN = 24  # operations that one written-out activation may take


class Omission(NamedTuple):
    """Nodes are given by their place in the backward pass, which is the same at every point."""

    # "cut": an edge carries nothing. "pass": an edge carries g unchanged.
    # "skip": g goes straight from a node to an earlier one that alone determines it.
    kind: str
    places: frozenset[tuple[int, int]]  # (node, input position), or for "skip" (node, earlier node)


def find_omissions(points: Sequence[Point], names: Sequence[str]) -> tuple[dict[str, Fault], bool]:
    """What explains each of `names`, and whether the search ran to its end."""
    graph = points[-1].graph  # a moved point, where fewer candidates coincide
    if graph is None or not names:
        return {}, True
    alike = [
        (p, p.graph)
        for p in points[::-1]
        if p.graph and len(p.graph.steps.nodes) == len(graph.steps.nodes)
    ]
    found: dict[str, Fault] = {}
    elements = sum(np.size(x) for node in graph.steps.nodes for x in node.operands)
    passes = SEARCH_STEPS / (len(graph.steps.nodes) + elements / _ELEMENTS_PER_STEP + 10)
    for omission in _candidates(graph):
        matching = [name for name in names if name not in found]
        if not matching or passes <= 0:
            return found, not matching
        for point, its_graph in alike:
            gradients, passes = _without(its_graph, omission), passes - 1
            matching = [name for name in matching if point.claims_that(name, gradients[name])]
            if not matching:
                break
        if matching:
            top = getattr(points[0].problem.function, "__name__", "")
            found |= dict.fromkeys(matching, _describe(graph, omission, top))
    return found, True


def _without(graph: Graph, omission: Omission) -> dict[str, Array]:
    nodes = graph.steps.nodes
    edited: dict[Node, list[int]] = {}
    for i, other in omission.places:
        edited.setdefault(nodes[i], []).append(other)

    def pull(node: Node, g: Tensor, wanted: Container[Node | None]) -> Flows:
        if node not in edited:
            return node.flows(g, wanted)
        if omission.kind == "skip":
            return [(nodes[j], g) for j in edited[node]]
        # The same step, as if the edges that are left out led to constants.
        rest = SimpleNamespace(op=node.op, settings=node.settings, parents=list(node.parents))
        passed = []
        for position in edited[node]:
            rest.parents[position] = None
            if omission.kind == "pass":
                passed.append((node.parents[position], conform(g, node.operands[position])))
        return [*run_rules(rest, g, wanted, data_of(node), node.operands), *passed]  # type: ignore[arg-type,list-item]

    return graph.gradients(pull)


def _candidates(graph: Graph) -> Iterator[Omission]:
    """First all the turns of one place in the source, since a slip inside a loop repeats."""
    nodes: Sequence[Any] = graph.steps.nodes
    place = {node: i for i, node in enumerate(nodes)}
    singles: list[tuple[str, tuple[int, int], Any, Any]] = []  # with a role, and the node
    for i, node in enumerate(nodes):
        for position, parent in enumerate(node.parents):
            if parent in place and node.op.differentiates(position):
                singles.append(("cut", (i, position), (node.op.name, position), node))
                if node.op is not add and _broadcasts(parent.shape, node.shape):
                    singles.append(("pass", (i, position), (node.op.name, position), node))
        for length, start in _chain_starts(node, place):
            singles.append(("skip", (i, place[start]), (node.op.name, length), node))

    def likelihood(single: tuple[str, tuple[int, int], Any, Any]) -> Any:
        """Paths come before factors. Chains can come to the same, as when two minus signs cancel:
        then one whole call of a function goes first, one that ends in a sum last, and else the
        shortest."""
        kind, (_, start), (_, length), node = single
        if kind != "skip":
            return (kind,)
        return kind, not _is_call(nodes[start], node), node.op in (add, subtract, negative), length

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


def _is_call(start: Node, node: Node) -> bool:
    """Whether `node` is made inside a function of the user's, and `start` outside that call."""
    sites, outside = sites_of(node), sites_of(start)
    return len(sites) > 1 and sites[1:] != outside[1:]


def _line(node: Any) -> Any:
    return tuple(site[:2] for site in sites_of(node)[:1])


def _broadcasts(small: tuple[int, ...], large: tuple[int, ...]) -> bool:
    return len(small) <= len(large) and all(a in (1, b) for a, b in zip(small[::-1], large[::-1]))


def _chain_starts(node: Any, place: dict[Any, int]) -> Iterator[tuple[int, Any]]:
    """Earlier nodes of the same shape that `node` is a function of alone, as sigmoid is of z."""
    frontier, current = list[int](), node
    by_place = {}
    for length in range(1, _LONGEST_CHAIN):
        parents = [parent for parent in current.parents if parent in place]
        if not parents:
            return
        for parent in parents:
            if place[parent] not in by_place:
                by_place[place[parent]] = parent
                heapq.heappush(frontier, place[parent])
        current = by_place[heapq.heappop(frontier)]
        if not frontier and length > 1 and current.shape == node.shape:
            yield length, current
        if current.name is not None:
            return


def _describe(graph: Graph, omission: Omission, top: str) -> Fault:
    first, second = min(omission.places)
    node = graph.steps.nodes[first]
    source = graph.steps.nodes[second] if omission.kind == "skip" else node.parents[second]
    assert source is not None
    sites, operation, is_step = sites_of(node), _operation(node), source not in graph.arguments
    if omission.kind == "skip" and not node.scope:
        in_helper = (
            len(sites) > 1 and sites[0].code.co_name != top and sites_of(source)[1:] != sites[1:]
        )
        operation = sites[0].code.co_name if in_helper else _quoted(node)
        sites = sites[in_helper:]
    where = f"{sites[0]}" if sites else ""
    if len(omission.places) > 1:
        where += f", each of {len(omission.places)} times"
    detail = f"The step is at {where}." if where else ""
    if omission.kind == "cut":
        summary = f"leaves out the path through {source.name or _quoted(source)}"
        if source.name or node.name:
            summary += f" into {node.name or _quoted(node)}"
        return Fault("missing_path", summary, detail, graph.step(source if is_step else node))
    summary = f"leaves out the derivative of {operation}"
    if source.name:
        summary += f" at {source.name}"
    if node.name:
        summary += f", the step {node.name}"
    return Fault(
        "missing_factor", summary, detail, graph.step(source if is_step and source.name else node)
    )


def _quoted(node: Any) -> str:
    """The user's own words for a step, if they are short."""
    text = "".join(site.expression() for site in sites_of(node)[:1])
    return f"`{text}`" if 0 < len(text) <= 60 else _operation(node)


def _operation(node: Any) -> str:
    functions = [scope for scope in node.scope.chain() if not scope.is_module] if node.scope else []
    return str(functions[0].label if functions else node.op.name)
