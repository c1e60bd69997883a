"""One epoch of training steps, run eagerly or as a recorded program. Both give the same result."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.modes import MODE, switched
from chaingrad.core.node import data_of
from chaingrad.functional.linearization import Linearization
from chaingrad.functional.trees import join, split_like
from chaingrad.nn.module import Module
from chaingrad.nn.objective import Objective
from chaingrad.nn.optimizers import OPTIMIZERS
from chaingrad.tracing.runner import Runner
from chaingrad.tracing.tape import Tape

Batches = Iterable[tuple[Array, Array]]


class EagerSteps:
    """The loop that a user would write. It runs any Module, loss and optimiser."""

    def __init__(self, model: Module, objective: Objective, optimizer: Any) -> None:
        self.model, self.objective, self.optimizer = model, objective, optimizer

    def run(self, batches: Batches) -> tuple[list[Any], list[Array]]:
        """Each batch's loss, and its output if a metric needs it. Stops at a non-finite loss."""
        losses, outputs = [], []
        with switched(recording=True):
            for x, y in batches:
                self.optimizer.zero_grad()
                output, scores = self.objective.scores(self.model, x)
                loss = self.objective.loss(scores, y)
                if not getattr(loss, "requires_grad", False):
                    raise ValueError("The loss does not depend on any parameter of the model.")
                loss.backward()
                losses.append(loss.item())
                if not math.isfinite(losses[-1]):
                    break
                self.optimizer.step()
                if self.objective.metrics:
                    outputs.append(data_of(output))
        return losses, outputs


class RecordedSteps(EagerSteps):
    """Forward pass, backward pass and update as one program, recorded once per batch size."""

    def __init__(self, model: Module, objective: Objective, optimizer: Any) -> None:
        super().__init__(model, objective, optimizer)
        self._runners: dict[int, Runner] = {}

    def run(self, batches: Batches) -> tuple[list[Any], list[Array]]:
        losses, outputs = [], []
        optimizer, runners = self.optimizer, self._runners
        state = [optimizer.vector(), *optimizer.moments]
        try:
            for x, y in batches:
                rates = optimizer.rates()
                if len(x) not in runners:
                    runners[len(x)] = Runner(Tape(self._step, [x, y, *state, *rates]))
                loss, output, *moved = runners[len(x)].run(x, y, *state, *rates)
                losses.append(loss)
                if not math.isfinite(loss):
                    break
                state = moved
                optimizer.steps += 1
                if output is not None:
                    outputs.append(output)
        finally:
            optimizer.store(state[0])
            optimizer.moments = state[1:]
        return losses, outputs

    def _step(self, x: Tensor, y: Tensor, vector: Tensor, *state: Tensor) -> list[Tensor]:
        def loss_and_output(model: Module) -> tuple[Tensor, Tensor]:
            output, scores = self.objective.scores(model, x)
            return self.objective.loss(scores, y), output

        model = self.model.with_parameters(split_like(vector, self.optimizer.parameters))
        run = Linearization(loss_and_output, [model], {}, 0)
        gradient = join(run.pull([np.float64(1), None]))
        count = len(self.optimizer.moments)
        moved = self.optimizer.update(vector, gradient, state[:count], state[count:])
        loss, output = run.outputs
        return [loss, output if self.objective.metrics else None, *moved]


def choose_steps(model: Any, objective: Objective, optimizer: Any) -> EagerSteps:
    """Record only chaingrad's own parts: a user's may branch, count or draw random numbers."""
    recordable = (
        model._is_built_in()
        and objective.is_built_in
        and type(optimizer) in OPTIMIZERS.values()
        and list(map(id, optimizer.parameters)) == list(map(id, model.parameters()))
        and len({parameter.dtype for parameter in optimizer.parameters}) == 1
        and not MODE.get().watchers
    )
    return (RecordedSteps if recordable else EagerSteps)(model, objective, optimizer)
