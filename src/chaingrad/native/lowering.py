"""A graph of primitives as a list of calls, by kind. NumPy takes any step that has no lowering."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chaingrad.core.record import Kind
from chaingrad.native import contractions, elementwise, indexing, rearrangements, reductions
from chaingrad.native.kernel import is_supported
from chaingrad.native.memory import FIRST_ARGUMENT, View
from chaingrad.native.plan import Call, Plan, Target
from chaingrad.ops.windows import overlap_add
from chaingrad.tracing.simplify import Graph
from chaingrad.tracing.tape import Step


def _scatter(plan: Plan, step: Step) -> bool:
    if step.op is not overlap_add:
        return indexing.lower_scatter(plan, step)
    x, out = plan.view(step.inputs[0]), plan.new(step)
    places = rearrangements.each_window(out, step.settings["size"], step.settings["stride"])
    plan.copy(plan.view(out.dtype.type(0)), out)
    plan.copy(plan.reshaped(x, places.shape), places, adding=True)
    return True


# Each gives the step a view, or else returns False.
_BY_KIND: dict[Kind, Callable[[Plan, Step], bool]] = {
    Kind.ELEMENTWISE: elementwise.lower,
    Kind.REDUCTION: reductions.lower,
    Kind.CONTRACTION: contractions.lower,
    Kind.REARRANGEMENT: rearrangements.lower,
    Kind.GATHER: indexing.lower_gather,
    Kind.SCATTER: _scatter,
}


@np.errstate(all="ignore")
def lowered(graph: Graph, target: Target) -> Plan:
    """The inputs, and then the results, are contiguous arrays at the row's addresses."""
    plan = Plan(graph, target)
    places = [
        View.new(step.shape, step.example.dtype, base)
        for base, step in enumerate([*graph.inputs, *graph.results], FIRST_ARGUMENT)
    ]
    plan.views.update(zip(graph.inputs, places))
    for step in graph.steps:
        assert step.op is not None
        lower = _BY_KIND.get(step.op.kind)
        is_ordinary = all(map(_is_ordinary, [step.example, *step.examples()]))
        if not (lower and is_ordinary and lower(plan, step)):
            plan.catch_up()  # so that no check is left behind
            operands = [plan.view(x) for x in step.inputs if type(x) is Step]
            plan.calls.append(Call(step, [*operands, plan.new(step)]))
    plan.catch_up()
    for result, place in zip(graph.results, places[len(graph.inputs) :]):
        if place.size:
            plan.put(plan.view(result), place)
    return plan


def _is_ordinary(x: Any) -> bool:
    is_number = isinstance(x, int | float | np.generic | np.ndarray)
    return is_number and is_supported(np.result_type(x)) and np.size(x) > 0
