"""Which step made a model's output in this pass: a softmax, a sigmoid, a bare Dense or another."""

from collections.abc import Sequence
from typing import NamedTuple

from chaingrad.core.arithmetic import identity
from chaingrad.core.arrays import Settings, Tensor
from chaingrad.core.indexing import gather
from chaingrad.core.modes import Watcher, watching
from chaingrad.core.record import Kind, Record
from chaingrad.core.structure import astype
from chaingrad.nn.module import Module
from chaingrad.ops.elementwise import logistic


class Ending(NamedTuple):
    output: Tensor
    op: Record | None = None  # the last step that did more than move numbers about
    before: Tensor = None  # its operand: for a sigmoid, moved about like the output
    moved: bool = False


class _Steps(Watcher):
    def __init__(self) -> None:
        # A pass without a graph has no parents to follow. Keeping each result keeps its id unique.
        self.by_result: dict[int, tuple[Record, Sequence[Tensor], Settings, Tensor]] = {}

    def stepped(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, result: Tensor
    ) -> Tensor:
        self.by_result[id(result)] = op, inputs, settings, result
        return result

    def ending(self, output: Tensor) -> Ending:
        if id(output) not in self.by_result:
            return Ending(output)
        op, (first, *rest), settings, _ = self.by_result[id(output)]
        copies = op is identity or op is astype
        moves = op is gather or (
            op.kind is Kind.REARRANGEMENT and op.differentiates(0) and not rest
        )
        if not (copies or moves):
            return Ending(output, op, first)
        _, last, before, moved = self.ending(first)
        if last is logistic or (copies and not moved and last is not None):
            before = op(before, *rest, **settings)
        return Ending(output, last, before, moved or not copies)


def run_watched(model: Module, x: Tensor) -> Ending:
    steps = _Steps()
    with watching(steps):
        output = model(x)
    return steps.ending(output)
