"""Running a tape: the fast program first, and the guarded one only when that leaves a NaN."""

from functools import cached_property

from chaingrad.core.arrays import Data, has_nan
from chaingrad.tracing.simplify import simplify
from chaingrad.tracing.source import Source
from chaingrad.tracing.tape import Tape, leave


class Runner:
    """Takes the tape's arguments, unchecked. Call it with floating-point errors ignored."""

    def __init__(self, tape: Tape, keeps_gradients: bool = True) -> None:
        if not keeps_gradients:
            tape.writes = {place: x for place, x in tape.writes.items() if place[1] != "grad"}  # type: ignore[index]
        self._tape, results = tape, tape.results
        self._puts = [put for put, _ in tape.writes.values()]
        self._count = len(tape.outputs)
        self._watched: list[int] = []
        if tape.leaves_elements_out():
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
        if self._puts:
            for put, data in zip(self._puts, results[self._count :]):
                put(data)
        return results[: self._count]
