"""Running a tape: the fast program first, and the guarded one only when that leaves a NaN."""

from collections.abc import Callable, Sequence
from functools import cached_property

from chaingrad.core.arrays import Data, has_nan
from chaingrad.tracing.simplify import Graph, simplify
from chaingrad.tracing.source import Source
from chaingrad.tracing.tape import Tape, leave


class Runner:
    """Takes the tape's arguments, unchecked. Its caller has NumPy ignore floating-point errors."""

    def __init__(self, tape: Tape) -> None:
        self.tape, results = tape, tape.results
        # All the tape's results from all its inputs. Machine code can take its place.
        self.compute: Callable[[Sequence[Data]], Sequence[Data]] = self._by_numpy
        self.watched: list[int] = []  # the results in which a NaN calls for the guard
        self._puts = [put for put, _ in tape.writes.values()]
        self._count = len(tape.outputs)
        if tape.leaves_elements_out():
            place = {id(result): i for i, result in enumerate(results)}
            for gradient in [step for step in tape.steps if step.op is leave]:
                if place.setdefault(id(gradient), len(results)) == len(results):
                    results.append(gradient)
                self.watched.append(place[id(gradient)])
        self.graph = simplify(Graph(tape.inputs, tape.steps, results))

    @cached_property
    def source(self) -> Source:
        return Source(*self.graph, fast=True)

    @cached_property
    def _guarded(self) -> Source:
        tape = self.tape.guarded()
        return Source(*simplify(Graph(tape.inputs, tape.steps, tape.outputs)), fast=False)

    def run(self, *inputs: Data) -> Sequence[Data]:
        if sources := self.tape.sources:
            inputs = (*inputs, *[source() for source in sources])
        results = self.compute(inputs)
        if self._puts:
            for put, data in zip(self._puts, results[self._count :]):
                put(data)
        return results[: self._count]

    def _by_numpy(self, inputs: Sequence[Data]) -> Sequence[Data]:
        try:
            results = self.source.function(*inputs)
        except (ZeroDivisionError, OverflowError):  # where Python's floats differ from NumPy's
            return self._guarded.function(*inputs)
        for place in self.watched:
            if has_nan(results[place]):
                return self._guarded.function(*inputs)
        return results
