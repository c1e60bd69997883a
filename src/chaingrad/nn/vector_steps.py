"""A built-in model's step, recorded as a function from one state to the next.

No code of the user's sees the model within an epoch, so its state can stay in a few vectors: the
optimiser's parameters, each of its moments, and any other Values.
"""

import math
from collections.abc import Iterator, Sequence

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.modes import MODE
from chaingrad.core.ownership import data_of, replace_data
from chaingrad.core.value import Value
from chaingrad.lifting.reads import Reads
from chaingrad.nests import join, split_like
from chaingrad.nn.architecture import describe
from chaingrad.nn.module import Module, evaluating
from chaingrad.nn.objective import Objective
from chaingrad.nn.optimizers import OPTIMIZERS, Optimizer, Stepper, all_at_once
from chaingrad.nn.steps import Batches, Steps
from chaingrad.tracing.runner import Runner
from chaingrad.tracing.tape import Tape


def steps_for(
    model: Module, objective: Objective, optimizer: Stepper, trace: bool, count: int
) -> Steps:
    if MODE.get().watchers:
        return Steps(model, objective, optimizer)
    is_built_in = objective.is_built_in and type(optimizer) in OPTIMIZERS.values()
    if not (is_built_in and isinstance(optimizer, Optimizer) and describe(model)):
        return Steps(model, objective, optimizer, count if trace else None)
    steps = VectorSteps(model, objective, optimizer)
    if callable(optimizer.lr) and Reads([optimizer.lr]).reaches([optimizer, *steps.values]):
        return Steps(model, objective, optimizer)  # this schedule must see each step's state
    is_uniform = len({x.dtype for x in (*steps.values, *optimizer.moments)}) == 1
    return steps if is_uniform else Steps(model, objective, optimizer, recorded_runs=0)


class VectorSteps(Steps):
    optimizer: Optimizer

    def __init__(self, model: Module, objective: Objective, optimizer: Optimizer) -> None:
        super().__init__(model, objective, optimizer)
        self._trained: Sequence[Value] = optimizer.parameters
        self.values = list(dict.fromkeys([*self._trained, *self.state]))
        self._others = self.values[len(self._trained) :]
        self._moments = slice(1, 1 + len(optimizer.moments))
        self._tapes: dict[int, Tape] = {}

    def vectors(self) -> list[Array]:
        first, *rest = [join(list(map(data_of, x))) for x in (self._trained, self._others) if x]
        return [first, *self.optimizer.moments, *rest]

    def _parts(self, vectors: Sequence[Tensor]) -> Iterator[tuple[Value, Tensor]]:
        parts = [*split_like(vectors[0], self._trained), *split_like(vectors[-1], self._others)]
        return zip(self.values, parts)

    @all_at_once
    def take(self, vectors: Sequence[Array], steps: int) -> None:
        self.optimizer.moments, self.optimizer.steps = vectors[self._moments], steps
        for value, part in self._parts(vectors):
            replace_data(value, part)

    def _enter(self, vectors: Sequence[Tensor]) -> None:
        """Have the tape read the model's Values from `vectors`."""
        for value, part in self._parts(vectors):
            value.data, value.grad = part, None

    def tape(self, x: Array, y: Array) -> Tape:
        """From (x, y, *rates, *vectors) to (loss, outputs or None, *vectors)."""
        if len(x) in self._tapes:
            return self._tapes[len(x)]
        first_rates = self.optimizer.rates(self.optimizer.steps)

        def step(x: Tensor, y: Tensor, *rest: Tensor) -> list[Tensor]:
            rates, vectors = rest[: len(first_rates)], rest[len(first_rates) :]
            self._enter(vectors)
            figures = self.backward(x, y)
            gradient = join([p.grad for p in self._trained])
            moved, *moments = self.optimizer.update(
                vectors[0], gradient, vectors[self._moments], rates
            )
            if not all(p.requires_grad for p in self._trained):
                parts = zip(self._trained, split_like(moved, self._trained))
                moved = join([new if p.requires_grad else p.data for p, new in parts])
            others = [join([value.data for value in self._others])] if self._others else []
            return [*figures, moved, *moments, *others]

        tape = self._tapes[len(x)] = Tape(step, [x, y, *first_rates, *self.vectors()])
        tape.writes.clear()
        return tape

    def validation_tape(self, x: Array, y: Array) -> tuple[Tape, float | None]:
        """From (x, y, *vectors) to (loss, outputs or None), and the outputs' threshold."""
        thresholds = []

        def validate(x: Tensor, y: Tensor, *vectors: Tensor) -> tuple[Tensor, Tensor]:
            self._enter(vectors)
            with evaluating(self.model):
                output, measure, scores, threshold = self.objective.scores(self.model, x)
                thresholds.append(threshold)
                return measure(scores, y), output if self.objective.metrics else None

        tape = Tape(validate, [x, y, *self.vectors()])
        tape.writes.clear()
        return tape, thresholds[0]

    def run(self, batches: Batches) -> tuple[list[float], list[Array]]:
        losses, outputs, programs, rates = [], [], self._by_batch_size, self.optimizer.rates
        reached = self.vectors(), self.optimizer.steps
        try:
            for x, y in batches:
                if len(x) not in programs:
                    programs[len(x)] = Runner(self.tape(x, y)).run
                vectors, steps = reached
                loss, output, *vectors = programs[len(x)](x, y, *rates(steps), *vectors)
                losses.append(float(loss))
                if not math.isfinite(loss):
                    break
                reached = vectors, steps + 1
                if output is not None:
                    outputs.append(output)
        finally:
            self.take(*reached)
        return losses, outputs
