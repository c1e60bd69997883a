"""A function as a graph of primitives, with each composite replaced by its precise definition."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from chaingrad.core.arithmetic import multiply
from chaingrad.core.arrays import Data, DType, Settings, Shape, Tensor
from chaingrad.core.record import Kind, Record
from chaingrad.core.surface import Surface
from chaingrad.ops.composing import Check
from chaingrad.tracing.simplify import Graph, simplify
from chaingrad.tracing.tape import Operand, Step

# Where its operand is false anywhere, machine code gives up, and NumPy does the call again.
require = Record("require", Kind.ELEMENTWISE, lambda holds: holds, None)


class _KeepWhole(Exception):
    """This composite needs NumPy anyway, so its own forward function is the better way."""


class Sketch(Surface):
    """A stand-in that lists the primitives it goes through in `steps`."""

    __slots__ = ("step", "steps")

    def __init__(self, step: Step, steps: list[Step]) -> None:
        self.step, self.steps = step, steps

    @property
    def shape(self) -> Shape:
        return self.step.shape

    @property
    def dtype(self) -> DType:
        return self.step.example.dtype  # type: ignore[no-any-return]

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        if op.kind is Kind.KERNEL:
            raise _KeepWhole
        return self.expanded(op, inputs, settings)

    def expanded(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, example: Data = None
    ) -> Tensor:
        if isinstance(op, Check):
            require(op.holds(*inputs, **settings))
            return inputs[0]
        if op.symbol == "*":  # a gate too: its 0 × ∞ is left to the guard, as in NumPy's program
            op = multiply
        if op.precise is not None and all(getattr(x, "size", 1) for x in inputs):
            return op.precise(*inputs, **settings)
        return self.whole(op, inputs, settings, example)

    def whole(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, example: Data
    ) -> Sketch:
        step = Step(example, op, list(map(_step_of, inputs)), settings)
        if example is None:
            step.example = np.asarray(op.forward(*step.examples(), **settings))[()]
        self.steps.append(step)
        return Sketch(step, self.steps)


def _step_of(x: Tensor) -> Operand:
    return x.step if type(x) is Sketch else x


def replayed(graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The results of `graph` from Sketches of its inputs. No user's code is run again."""
    values = dict(zip(graph.inputs, inputs, strict=True))

    def value_of(item: Operand) -> Tensor:
        return values[item] if type(item) is Step else item

    for step in graph.steps:
        assert step.op is not None
        operands = list(map(value_of, step.inputs))
        call = step.op, operands, step.settings, step.example
        sketch = next(x for x in [*operands, *inputs] if type(x) is Sketch)
        begun = len(sketch.steps)
        try:
            values[step] = sketch.expanded(*call)
        except _KeepWhole:
            del sketch.steps[begun:]
            values[step] = sketch.whole(*call)
    return list(map(value_of, graph.results))


@np.errstate(all="ignore")
def in_primitives(f: Callable[..., Sequence[Tensor]], examples: Sequence[Data]) -> Graph:
    inputs, steps = list(map(Step, examples)), list[Step]()
    results = list(map(_step_of, f(*[Sketch(step, steps) for step in inputs])))
    graph = simplify(Graph(inputs, steps, results + [x for x in steps if x.op is require]))
    return graph._replace(results=graph.results[: len(results)])
