"""Running a tape: the fast program first, and the guarded one only when that leaves a NaN."""

from functools import cached_property

from chaingrad.core.arithmetic import where
from chaingrad.core.arrays import Data, has_nan
from chaingrad.core.expansion import primitives_of
from chaingrad.core.node import replace_data
from chaingrad.core.record import Kind
from chaingrad.tracing.simplify import simplify
from chaingrad.tracing.source import Source
from chaingrad.tracing.tape import Tape, leave


class Runner:
    """Takes the tape's arguments, unchecked. Call it with floating-point errors ignored."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        results = [*tape.outputs, *tape.updates.values()]
        self._count = len(results)
        self._watched: list[int] = []
        if _leaves_elements_out(tape):
            place = {id(result): i for i, result in enumerate(results)}
            for gradient in [step for step in tape.steps if step.op is leave]:
                if place.setdefault(id(gradient), len(results)) == len(results):
                    results.append(gradient)
                self._watched.append(place[id(gradient)])
        self.source = Source(tape.inputs, *simplify(tape, results), fast=True)
        self._fast = self.source.function

    @cached_property
    def _guarded(self) -> Source:
        tape = self._tape.guarded()
        return Source(tape.inputs, *simplify(tape, tape.outputs), fast=False)

    def run(self, *inputs: Data) -> tuple[Data, ...]:
        tape = self._tape
        if tape.sources:
            inputs = (*inputs, *[source() for source in tape.sources])
        try:
            results = self._fast(*inputs)
        except (ZeroDivisionError, OverflowError):  # where Python's floats differ from NumPy's
            results = self._guarded.function(*inputs)
        else:
            for place in self._watched:
                if has_nan(results[place]):
                    results = self._guarded.function(*inputs)
                    break
        if not tape.updates:
            return results[: self._count]
        for leaf, data in zip(tape.updates, results[len(tape.outputs) :]):
            replace_data(leaf, data[()])
        return results[: len(tape.outputs)]


def _leaves_elements_out(tape: Tape) -> bool:
    """Whether a backward pass may have elements that never reach the result."""
    for op, step in {step.op: step for step in tape.steps if step.backward}.items():
        for primitive in primitives_of(op, step.examples(), step.settings) if op else ():
            if primitive is where or primitive.kind is Kind.SCATTER:
                return True
    return False
