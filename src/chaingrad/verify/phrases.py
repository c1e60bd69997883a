"""A change to `f`'s backward pass, in the words of whoever wrote `f`."""

from collections.abc import Collection
from typing import Any

from chaingrad.core.backward import behind
from chaingrad.core.node import Node
from chaingrad.core.sites import sites_of
from chaingrad.verify.exact import Graph
from chaingrad.verify.problem import Problem
from chaingrad.verify.quantities import name_of
from chaingrad.verify.report import Fault

_CHAINS = ("skip", "late", "diagonal")


def how_far_off(share: float) -> str:
    """Of a term that is `share` times what it should be."""
    size = abs(share)
    words = {1: "", 2: "twice", 0.5: "half"}.get(round(size, 6), f"{size:.6g} times")
    if words.startswith("0.") and abs(1 / size - round(1 / size)) < 1e-6 / size:
        words = f"1/{1 / size:.0f} of"
    parts = ["has the wrong sign"] * (share < 0) + [f"is {words} what it should be"] * bool(words)
    return ", and ".join(parts)


def describe(
    graph: Graph, kind: str, places: Collection[tuple[int, int]], share: float, problem: Problem
) -> Fault:
    first, second = min(places)
    node, is_chain = graph.steps.nodes[first], kind in _CHAINS
    source = graph.steps.nodes[second] if is_chain else node.parents[second]
    assert source is not None
    edge = first, next(i for i, x in enumerate(graph.steps.nodes) if x is source)
    return _described(graph, kind, node, source, len(places), share, problem)._replace(edge=edge)


def _described(
    graph: Graph, kind: str, node: Node, source: Node, count: int, share: float, problem: Problem
) -> Fault:
    is_chain = kind in _CHAINS
    sites, operation, is_step = sites_of(node), _operation(node), source not in graph.arguments
    if is_chain and not node.scope and source not in set(node.parents):
        top = getattr(problem.users_f, "__name__", "")
        in_helper = (
            len(sites) > 1 and sites[0].code.co_name != top and sites_of(source)[1:] != sites[1:]
        )
        operation = sites[0].code.co_name if in_helper else _quoted(node)
        sites = sites[in_helper:]
    sites = sites_of(source) or sites if kind == "term" else sites
    where = f"{sites[0]}" if sites else ""
    if count > 1:
        where += f", each of {count} times"
    detail = f"In f, the step is at {where}." if where else ""
    start, end = name_of(source, graph), name_of(node, graph)
    if kind in ("term", "cut"):
        what = f"the path through {start or _quoted(source)}"
        if kind == "term":
            what = _term(source, graph)
        elif (start or end) and start != end:
            what += f" into {end or _quoted(node)}"
        step = graph.step(source if is_step else node)
        if share:
            amounts = f"It is {share:.6g} times the true one."
            return Fault(
                "term_factor", f"{what} {how_far_off(share)}", f"{amounts} {detail}".strip(), step
            )
        return Fault("missing_path", f"leaves out {what}", detail, step)
    step = graph.step(source if is_step and source.name else node)
    if kind == "diagonal":
        detail = (
            f"Each score moves every probability, so the gradient is p ⊙ (g − Σ p ⊙ g). {detail}"
        )
        return Fault(
            "missing_path", "uses only the diagonal of the softmax's Jacobian", detail.strip(), step
        )
    if kind == "late":
        result = f"its result {end or ''}".strip()
        summary = f"takes the slope of {operation} at {result}, not at {start or 'its input'}"
        return Fault("wrong_argument", summary, detail, step)
    summary = f"leaves out the derivative of {operation}" + f" at {start}" * bool(start)
    return Fault(
        "missing_factor", summary + f", the step {node.name}" * bool(node.name), detail, step
    )


def _term(node: Node, graph: Graph) -> str:
    """A penalty is a term that meets no data, beside one that does."""

    def has_data(root: Node) -> bool:
        return any(
            getattr(x, "ndim", 0) and not (parent is not None and parent.requires_grad)
            for step in behind([root])
            if step not in graph.arguments and step.op is not None and not step.op.unwritten
            for parent, x in zip(step.parents, step.operands)
        )

    name = name_of(node, graph)
    if has_data(graph.output) and not has_data(node):
        return "the penalty's term"
    others = [
        x for step in behind([graph.output]) if node in set(step.parents) for x in step.parents
    ]
    if any(x is not None and x is not node and not has_data(x) for x in others) and has_data(node):
        return "the data's term"
    return f"the term {name or _quoted(node)}"


def _quoted(node: Node) -> str:
    """The user's own words for a step, if they are short."""
    text = "".join(site.expression() for site in sites_of(node)[:1])
    return f"`{text}`" if 0 < len(text) <= 60 else _operation(node)


def _operation(node: Any) -> str:
    functions = [scope for scope in node.scope.chain() if not scope.is_module] if node.scope else []
    return str(functions[0].label if functions else node.op.name)
