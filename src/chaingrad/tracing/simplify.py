"""Fewer steps for the same result: fold constants, share repeats, drop what is not needed."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from chaingrad.core.arithmetic import gate, identity, multiply, negative
from chaingrad.core.arrays import Data, Shape
from chaingrad.core.record import Record
from chaingrad.core.structure import astype, broadcast, reshape
from chaingrad.tracing.tape import Operand, Step, fingerprint, needed_for


class Graph(NamedTuple):
    inputs: Sequence[Step]
    steps: Sequence[Step]
    results: Sequence[Operand]

    def structure(self) -> Hashable:
        """Equal for graphs that take the same steps, whatever their inputs hold."""
        steps = [*self.inputs, *self.steps]
        number = {step: i for i, step in enumerate(steps)}

        def operands(items: Sequence[Operand]) -> Hashable:
            return tuple([
                (number[x] if x in number else fingerprint(x.example)) if type(x) is Step
                else fingerprint(x) for x in items
            ])  # fmt: skip

        return operands(self.results), tuple([
            (x.op, x.shape, x.example.dtype, fingerprint(x.settings), operands(x.inputs))
            for x in steps
        ])  # fmt: skip


def simplify(graph: Graph) -> Graph:
    """The steps that the results need, in order, and the results in terms of those steps."""
    simpler: dict[Step, Operand] = {step: step for step in graph.inputs}
    shared: dict[Hashable, Step] = {}
    fingerprints: dict[int, tuple[Hashable, Data]] = {}  # by id, which the constant keeps

    def resolve(item: Operand) -> Operand:
        return simpler.get(item, item.example) if type(item) is Step else item

    def key_of(item: Operand) -> Hashable:
        if type(item) is Step:
            return item
        if id(item) not in fingerprints:
            fingerprints[id(item)] = (fingerprint(item), item)
        return fingerprints[id(item)][0]

    for step in graph.steps:
        inputs = list(map(resolve, step.inputs))
        if step.op is None or Step not in map(type, inputs):
            continue  # a constant, whose value the recorded run has already computed
        op, inputs = _rewrite(step.op, inputs, step)
        if op is identity:
            result = inputs[0]
        else:
            key = (op, fingerprint(step.settings), *map(key_of, inputs))
            if (result := shared.get(key)) is None:
                result = shared[key] = Step(step.example, op, inputs, step.settings)
        if result.op is not None:
            result.name = result.name or step.name
        simpler[step] = result

    results = list(map(resolve, graph.results))
    return Graph(graph.inputs, needed_for(results, list(shared.values())), results)


def _rewrite(op: Record, inputs: list[Operand], step: Step) -> tuple[Record, list[Operand]]:
    if op.forward is identity.forward or (
        op in (reshape, broadcast, astype) and _alike(inputs[0], step)
    ):
        return identity, inputs
    if op is reshape and inputs[0].op is reshape:
        return _rewrite(op, inputs[0].inputs[:], step)
    if op.symbol not in (None, "@") and len(inputs) == 2:
        for i in (0, 1) if step.shape else ():
            small = _before_broadcast(inputs[i])
            if (
                small is not inputs[i]
                and np.broadcast_shapes(_shape(small), _shape(inputs[1 - i])) == step.shape
            ):
                inputs[i] = small
        if op is multiply or op is gate:
            for factor, other in (inputs, inputs[::-1]):
                unit = isinstance(factor, int | float | np.generic) and factor in (1, -1)
                if unit and _alike(other, step):
                    return identity if factor == 1 else negative, [other]
    return op, inputs


def _before_broadcast(item: Operand) -> Operand:
    """An operator broadcasts by itself, so it can take the smaller operand."""
    if type(item) is Step and item.op is broadcast:
        return item.inputs[0]
    if isinstance(item, np.ndarray) and item.size:
        uniform = item.tobytes() == item.flat[0].tobytes() * item.size
        return item.flat[0] if uniform else item
    return item


def _shape(item: Operand) -> Shape:
    return getattr(item, "shape", ())


def _alike(item: Operand, step: Step) -> bool:
    return (
        type(item) is Step
        and type(item.example) is type(step.example)
        and item.shape == step.shape
        and item.example.dtype == step.example.dtype
    )
