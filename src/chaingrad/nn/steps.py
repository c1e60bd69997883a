"""The training step, and one epoch of it: run as it is written, or as its recording.

Whatever interrupts it, the model is left as it was after one whole step.
"""

import importlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.modes import switched
from chaingrad.core.ownership import data_of, replace_data
from chaingrad.core.value import Value
from chaingrad.functional.program import Program
from chaingrad.nn.module import Module
from chaingrad.nn.objective import Objective
from chaingrad.nn.optimizers import Optimizer, Stepper, all_at_once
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

    def __init__(self, state: Sequence[Value], optimizer: Stepper) -> None:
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
        self,
        model: Module,
        objective: Objective,
        optimizer: Stepper,
        recorded_runs: int | None = None,
    ) -> None:
        self.model, self.objective, self.optimizer = model, objective, optimizer
        self.state: Sequence[Value] = list(model.named_state().values())
        self.threshold: float | None = None
        self._by_batch_size: dict[int, Callable[..., Any]] = {}
        self._recorded_runs = recorded_runs

    def backward(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        output, measure, scores, self.threshold = self.objective.scores(self.model, x, True)
        loss = measure(scores, y)
        if not getattr(loss, "requires_grad", False):
            raise ValueError("The loss does not depend on any parameter of the model.")
        loss.backward()
        return loss, output if self.objective.metrics else None

    def step(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        self.optimizer.zero_grad()
        figures = self.backward(x, y)
        self.optimizer.step()
        return figures

    def _prepared(self, x: Array, y: Array) -> Callable[[Array, Array], Any]:
        if self._recorded_runs is None:
            return lambda x, y: map(data_of, self.step(x, y))
        program = Program(self.step, [x, y])
        if self._by_batch_size:  # a short last batch comes too seldom to compile
            return program
        return program.compile() if repays(program.runner.tape, self._recorded_runs) else program

    def run(self, batches: Batches) -> tuple[list[float], list[Array]]:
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
