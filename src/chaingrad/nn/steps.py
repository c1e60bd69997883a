"""The training step, and one epoch of it: run as it is written, or as its recording.

Whatever interrupts it, the model is left as it was after one whole step.
"""

import importlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.modes import MODE, switched
from chaingrad.core.ownership import data_of, replace_data
from chaingrad.core.value import Value
from chaingrad.functional.program import Program
from chaingrad.nn.architecture import describe
from chaingrad.nn.module import Module, evaluating
from chaingrad.nn.objective import Objective
from chaingrad.nn.optimizers import OPTIMIZERS, Optimizer, all_at_once
from chaingrad.tracing.runner import Runner
from chaingrad.tracing.tape import Tape

Batches = Iterable[tuple[Array, Array]]

# Rough microseconds: what machine code saves on one operation and on one element of it, and what
# it takes to load LLVM and to compile one operation.
_CALL, _ELEMENT, _LOADING, _COMPILING = 0.28, 0.0002, 60_000, 700


def repays(tape: Tape, count: int) -> bool:
    """Whether `count` runs save more than compiling costs, and llvmlite is there to do it.

    It goes by sizes and not by the clock, so that a seeded fit takes the same way each time.
    """
    saved = sum(_CALL + step.example.size * _ELEMENT for step in tape.steps)
    if count * saved < _LOADING + len(tape.steps) * _COMPILING:
        return False
    try:
        importlib.import_module("chaingrad.native.machine")
    except ImportError:
        return False
    return True


class Checkpoint:
    """A model's and an optimiser's state. Neither is ever written to, so this copies nothing."""

    __slots__ = ("_arrays", "_optimizer", "_progress", "_state")

    def __init__(self, state: Sequence[Value], optimizer: Any) -> None:
        self._state, self._arrays = state, list(map(data_of, state))
        self._optimizer = optimizer
        self._progress = optimizer.__dict__.copy() if isinstance(optimizer, Optimizer) else None

    @all_at_once
    def restore(self) -> None:
        for value, data in zip(self._state, self._arrays):
            replace_data(value, data)
        if self._progress:
            for name in ("steps", "moments", "parameters"):
                setattr(self._optimizer, name, self._progress[name])


class Steps:
    """A user's parts are recorded only if asked: they may branch, count or draw random numbers."""

    def __init__(
        self, model: Module, objective: Objective, optimizer: Any, trace: bool, count: int
    ) -> None:
        self.model, self.objective, self.optimizer = model, objective, optimizer
        self.state: Sequence[Value] = list(model.named_state().values())
        self.threshold: float | None = None
        self.is_built_in = (
            describe(model) is not None
            and objective.is_built_in
            and type(optimizer) in OPTIMIZERS.values()
        )
        self.is_recorded = (trace or self.is_built_in) and not MODE.get().watchers
        self._by_batch_size: dict[int, Callable[[Array, Array], Any]] = {}
        self._tapes: dict[int, Tape] = {}
        self._count = count

    def step(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        self.optimizer.zero_grad()
        output, measure, scores, self.threshold = self.objective.scores(self.model, x, True)
        loss = measure(scores, y)
        if not getattr(loss, "requires_grad", False):
            raise ValueError("The loss does not depend on any parameter of the model.")
        loss.backward()
        self.optimizer.step()
        return loss, output if self.objective.metrics else None

    def tape(self, x: Array, y: Array) -> Tape:
        """For a built-in model, in which nothing that a step reads can change within an epoch."""
        if len(x) not in self._tapes:
            tape = self._tapes[len(x)] = Tape(self.step, [x, y])
            tape.writes = {place: x for place, x in tape.writes.items() if place[1] != "grad"}
        return self._tapes[len(x)]

    def validation_tape(self, x: Array, y: Array) -> tuple[Tape, float | None]:
        thresholds = []

        def validate(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            with evaluating(self.model):
                output, measure, scores, threshold = self.objective.scores(self.model, x)
                thresholds.append(threshold)
                return measure(scores, y), output if self.objective.metrics else None

        return Tape(validate, [x, y]), thresholds[0]

    def _prepared(self, x: Array, y: Array) -> Callable[[Array, Array], Any]:
        if not self.is_recorded:
            return lambda x, y: map(data_of, self.step(x, y))
        if self.is_built_in:
            return Runner(self.tape(x, y)).run
        program = Program(self.step, [x, y])
        is_usual = not self._by_batch_size  # a short last batch comes too seldom
        return (
            program.compile() if is_usual and repays(program.runner.tape, self._count) else program
        )

    def run(self, batches: Batches) -> tuple[list[Any], list[Array]]:
        """Each batch's loss, and its output if a metric needs it. Stops at a non-finite loss."""
        losses, outputs = [], []
        state, optimizer, steps = self.state, self.optimizer, self._by_batch_size
        reached = Checkpoint(state, optimizer)
        try:
            with switched(recording=True):
                for x, y in batches:
                    if len(x) not in steps:
                        steps[len(x)] = self._prepared(x, y)
                    loss, output = steps[len(x)](x, y)
                    losses.append(loss.item())
                    if not math.isfinite(losses[-1]):
                        break
                    reached = Checkpoint(state, optimizer)
                    if output is not None:
                        outputs.append(output)
        except BaseException:
            reached.restore()
            raise
        return losses, outputs
