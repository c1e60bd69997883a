"""One epoch of training steps, run eagerly or as a recorded program. Both give the same result.

Whatever interrupts them, the model is left as it was after one whole step.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.modes import MODE, switched
from chaingrad.core.node import data_of, replace_data
from chaingrad.core.value import Value
from chaingrad.functional.linearization import Linearization
from chaingrad.nests import join, split_like
from chaingrad.nn.architecture import describe
from chaingrad.nn.module import Module
from chaingrad.nn.objective import Objective
from chaingrad.nn.optimizers import OPTIMIZERS, Optimizer, all_at_once
from chaingrad.tracing.runner import Runner
from chaingrad.tracing.tape import Tape

Batches = Iterable[tuple[Array, Array]]


class Checkpoint:
    """A model's and an optimiser's state. Neither is ever written to, so this copies nothing."""

    def __init__(self, state: Iterable[Value], optimizer: Any = None) -> None:
        self._arrays = [(value, data_of(value)) for value in state]
        self._optimizer = optimizer if isinstance(optimizer, Optimizer) else None
        self._progress = self._optimizer and (
            optimizer.steps,
            optimizer.moments,
            optimizer.parameters,
        )

    @all_at_once
    def restore(self) -> None:
        for value, data in self._arrays:
            replace_data(value, data)
        if self._optimizer and self._progress:
            self._optimizer.steps, self._optimizer.moments, self._optimizer.parameters = (
                self._progress
            )


class EagerSteps:
    """The loop that a user would write. It runs any Module, loss and optimiser."""

    def __init__(self, model: Module, objective: Objective, optimizer: Any) -> None:
        self.model, self.objective, self.optimizer = model, objective, optimizer
        self.state: Sequence[Value] = list(model.named_state().values())
        self.threshold: float | None = None

    def run(self, batches: Batches) -> tuple[list[Any], list[Array]]:
        """Each batch's loss, and its output if a metric needs it. Stops at a non-finite loss."""
        losses, outputs = [], []
        reached = Checkpoint(self.state, self.optimizer)
        try:
            with switched(recording=True):
                for x, y in batches:
                    self.optimizer.zero_grad()
                    loss, output = self._loss_and_output(self.model, x, y)
                    if not getattr(loss, "requires_grad", False):
                        raise ValueError("The loss does not depend on any parameter of the model.")
                    loss.backward()
                    losses.append(loss.item())
                    if not math.isfinite(losses[-1]):
                        break
                    self.optimizer.step()
                    reached = Checkpoint(self.state, self.optimizer)
                    if self.objective.metrics:
                        outputs.append(data_of(output))
        except BaseException:
            reached.restore()
            raise
        return losses, outputs

    def _loss_and_output(self, model: Module, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        output, loss, scores, self.threshold = self.objective.scores(model, x, training=True)
        return loss(scores, y), output


class RecordedSteps(EagerSteps):
    """Forward pass, backward pass and update as one program, recorded once per batch size."""

    def __init__(self, model: Module, objective: Objective, optimizer: Any) -> None:
        super().__init__(model, objective, optimizer)
        self._runners: dict[int, Runner] = {}

    def run(self, batches: Batches) -> tuple[list[Any], list[Array]]:
        losses, outputs = [], []
        optimizer, runners = self.optimizer, self._runners
        buffers = [value for value in self.state if not value.requires_grad]
        reached = [optimizer.vector(), *optimizer.moments], optimizer.steps, Checkpoint(buffers)
        try:
            for x, y in batches:
                (state, steps, kept), rates = reached, optimizer.rates()
                if len(x) not in runners:
                    runners[len(x)] = Runner(Tape(self._step, [x, y, *state, *rates]))
                loss, output, *moved = runners[len(x)].run(x, y, *state, *rates)
                losses.append(loss)
                if not math.isfinite(loss):
                    break
                reached = moved, steps + 1, Checkpoint(buffers) if buffers else kept
                optimizer.steps = steps + 1
                if output is not None:
                    outputs.append(output)
            optimizer.arrive(*reached[:2])
        except BaseException:
            optimizer.arrive(*reached[:2])
            reached[2].restore()
            raise
        return losses, outputs

    def _step(self, x: Tensor, y: Tensor, vector: Tensor, *state: Tensor) -> list[Tensor]:
        model = self.model.with_parameters(split_like(vector, self.optimizer.parameters))
        run = Linearization(self._loss_and_output, [model, x, y], {}, 0)
        gradient = join(run.pull([np.float64(1), None]))
        count = len(self.optimizer.moments)
        moved = self.optimizer.update(vector, gradient, state[:count], state[count:])
        loss, output = run.outputs
        return [loss, output if self.objective.metrics else None, *moved]


def choose_steps(model: Any, objective: Objective, optimizer: Any) -> EagerSteps:
    """Record only chaingrad's own parts: a user's may branch, count or draw random numbers."""
    recordable = (
        describe(model) is not None
        and objective.is_built_in
        and type(optimizer) in OPTIMIZERS.values()
        and list(map(id, optimizer.parameters)) == list(map(id, model.parameters()))
        and len({parameter.dtype for parameter in optimizer.parameters}) == 1
        and not MODE.get().watchers
    )
    return (RecordedSteps if recordable else EagerSteps)(model, objective, optimizer)
