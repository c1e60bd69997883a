"""Where in `f`'s graph a derivation goes wrong, for a picture of its report."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.backward import by_order, steps_between
from chaingrad.core.guard import gradients
from chaingrad.core.modes import DEFAULT, Watcher, in_mode
from chaingrad.core.node import Node
from chaingrad.verify.evidence import Point
from chaingrad.verify.exact import Graph
from chaingrad.verify.forms import weights_for
from chaingrad.verify.nearby import points_near
from chaingrad.verify.observing import Observation, TooLong
from chaingrad.verify.quantities import Quantities
from chaingrad.verify.report import Finding, Report

_MOST_TRIALS = 500


class Mistake(NamedTuple):
    finding: Finding  # the first of those that it spoils
    others: Sequence[Finding]
    spoiled: Sequence[Node]
    # The gradient is right at the first of these, and wrong at the second. Empty if not shown.
    edge: tuple[Node, ...]


@np.errstate(all="ignore")
def mistakes_in(report: Report, watcher: Watcher) -> tuple[Graph, list[Mistake]]:
    """It runs `f` again at the given point, where it must still give what the report says."""
    problem = report.problem
    if problem is None or not problem.traced:
        raise ValueError(
            "This report has no graph: its function could not be traced, was not judged, or was "
            "left behind when the report was pickled."
        )
    with in_mode(DEFAULT):
        rng = np.random.default_rng(problem.options.seed)
        given = Point(problem, problem.arguments.leaves, rng)
        before: dict[str, Any] = {name: report[name].expected for name in report}
        if not all(np.allclose(given.expected[k], x, 1e-9, 0, True) for k, x in before.items()):
            raise ValueError(f"{problem.title} has changed since this report. Check it again.")
        if problem.order == "hessian":
            problem = dataclasses.replace(problem, function=problem.users_f, order="gradient")
        graph = Graph(problem, given.leaves, 0, watcher)
        groups = [group for group in report.alike() if group[0].verdict == "fail"]
        point = [given, *points_near(given, rng)][-1] if groups else given
        nodes = graph.steps.nodes
        is_alike = point.graph is not None and len(point.graph.steps.nodes) == len(nodes)
        mistakes = []
        for first, *others in groups:
            places = first.edge or (_by_values(point, first) if is_alike else ())
            spoiled = [graph.nodes_of[finding.name][-1] for finding in (first, *others)]
            mistakes.append(Mistake(first, others, spoiled, tuple([nodes[i] for i in places])))
    return graph, mistakes


def _by_values(point: Point, finding: Finding) -> tuple[int, ...]:
    """From the last true gradient that the derivation holds, to the first that it has wrong."""
    graph, name, values = point.graph, finding.name, None
    if graph is None or point.problem.is_matrix or not callable(point.problem.hand):
        return ()
    with contextlib.suppress(Exception, TooLong):  # its source may be missing
        statements = Observation(point.problem, point.leaves, ()).statements
        values = [value for statement in statements for value in statement.values]
    if not values or finding.cause in ("shape", "missing_sum", "swapped", "nonfinite"):
        return ()
    if (layer := point.problem.layer) is not None:  # it is given the gradients of the results
        results = point.problem.arguments.call(layer, point.leaves)
        values += map(np.asarray, weights_for(results, point.problem.options.seed)[1])
    truth, spoiled = Quantities(graph), graph.nodes_of[name][-1]

    path = steps_between([graph.output], [spoiled]).nodes
    matches = [match for value in values for match in truth.matches(value)]
    right = {x.node for x in matches if x.is_gradient and x.is_whole and x.scale == 1}

    def is_wrong_from(node: Node, value: Array) -> bool:
        """Whether the true pass gives the claim, once `value` is this node's gradient."""
        error = value.reshape(node.shape) - truth.gradients[node]
        change = gradients(steps_between([node], [spoiled]), {node: error[()]})[spoiled]
        return change is not None and point.claims_that(name, point.expected[name] + change)

    below = [x for x in path[1:] if x in truth.gradients and x not in right]
    trials = ((node, value) for node in below for value in values if value.size == node.size)
    found = (node for node, x in itertools.islice(trials, _MOST_TRIALS) if is_wrong_from(node, x))
    lower = next(found, spoiled) if len(graph.nodes_of[name]) == 1 else spoiled
    upper = min(right.intersection(_gates(graph.output, lower)), key=by_order, default=graph.output)
    place = {node: i for i, node in enumerate(graph.steps.nodes)}
    return (place[upper], place[lower]) if upper is not lower else ()


def _gates(output: Node, node: Node) -> Iterator[Node]:
    """The steps that every path from `node` to the output goes through."""
    steps = steps_between([output], [node]).nodes
    on_path, waiting = set(steps), {output}
    for step in steps[:-1]:
        if waiting == {step}:
            yield step
        waiting = (waiting - {step}) | on_path.intersection(step.parents)
