"""The epochs of `fit`: shuffling, figures, early stopping, and recovery from divergence."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.backward import behind
from chaingrad.core.modes import switched
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.value import Value
from chaingrad.nn import checks, losses
from chaingrad.nn.history import History
from chaingrad.nn.module import Module, contents, evaluating
from chaingrad.nn.objective import EVALUATION_BATCH, Objective
from chaingrad.nn.optimizers import OPTIMIZERS, Optimizer, Stepper
from chaingrad.nn.progress import progress
from chaingrad.nn.steps import Checkpoint, repays
from chaingrad.nn.vector_steps import VectorSteps, steps_for

_SHUFFLED_ROWS = 4096  # rows gathered at a time, so that the data is never copied whole
_MANY_EPOCHS = 200  # from which a small validation repays compiling too

if TYPE_CHECKING:
    from chaingrad.nn.compiled_epochs import CompiledEpochs, Epoch


@dataclass
class Training:
    model: Module
    objective: Objective
    optimizer: Stepper
    samples: tuple[Array, Array]
    validation: tuple[Array, Array] | None
    batch_size: int
    rng: np.random.Generator
    trace: bool

    def run(
        self, epochs: int, patience: int | None, on_epoch: Callable[..., Any] | None, verbose: bool
    ) -> History:
        names = ["loss", *self.objective.metrics]
        names += [f"val_{name}" for name in names if self.validation]
        history = History({name: [] for name in names})
        watched = history["val_loss" if self.validation else "loss"]
        self._prepare(epochs)
        best, best_epoch = None, 0
        with progress(epochs, verbose, "compiled" if self._compiled else "") as advance:
            for epoch in range(1, epochs + 1):
                last = epochs if patience is None else min(epochs, best_epoch + max(patience, 1))
                figures = self._epoch(epoch, epoch if on_epoch else last, patience is not None)
                for name, figure in figures.items():
                    history[name].append(figure)
                advance(figures)
                if patience is not None and (best is None or watched[-1] < watched[best_epoch - 1]):
                    best, best_epoch = Checkpoint(self._steps.state, self.optimizer), epoch
                if on_epoch is not None:
                    settings, trained = self._settings(), set(self.model.parameters())
                    answer = on_epoch(epoch, figures)
                    if answer is True or answer is np.True_:
                        break
                    if self._settings() != settings:  # a recording would keep the old ones
                        self._train_also([p for p in self.model.parameters() if p not in trained])
                        self._prepare(epochs - epoch)
                if patience is not None and epoch - best_epoch >= max(patience, 1):
                    break
        if best is not None:
            best.restore()
        return history

    def _prepare(self, epochs: int) -> None:
        count, size = len(self.samples[0]), self.batch_size
        sizes = np.minimum(count - np.arange(0, count, size), size)
        self._shares = np.ones(len(sizes)) if self.objective.loss is losses.sse else sizes / count
        steps = epochs * len(sizes)
        self._steps = steps_for(
            self.model.train(), self.objective, self.optimizer, self.trace, steps
        )
        self._compiled = self._in_machine_code(epochs, sizes) if epochs else None
        self._ahead: list[Epoch] = []  # compiled epochs that have run, the next one last

    def _in_machine_code(self, epochs: int, sizes: Array) -> CompiledEpochs | None:
        steps = self._steps
        if not isinstance(steps, VectorSteps):
            return None
        tape = steps.tape(*[data[: self.batch_size] for data in self.samples])
        if not repays(tape, epochs * len(sizes)):
            return None
        from chaingrad.nn.compiled_epochs import CompiledEpochs

        held_out: Sequence[Array] = self.validation or ()
        if held_out and (len(held_out[0]) > EVALUATION_BATCH or epochs < _MANY_EPOCHS):
            held_out = ()
        compiled = CompiledEpochs(steps, self.samples, sizes, held_out)
        return compiled if compiled.is_whole else None

    def _train_also(self, parameters: list[Value]) -> None:
        if not parameters:
            return
        if not hasattr(self.optimizer, "add"):
            raise TypeError("on_epoch added or unfroze parameters, but the optimizer has no add().")
        self.optimizer.add(parameters)

    def _settings(self) -> Any:
        changing = (*Optimizer.read_anew, "parameters")
        fixed = {k: repr(v) for k, v in vars(self.optimizer).items() if k not in changing}
        return self.model.train().configuration(), fixed, [*map(id, self.model.parameters())]

    @np.errstate(all="ignore")
    def _epoch(self, epoch: int, last: int, is_watched: bool) -> dict[str, float]:
        """Until epoch `last` ends, nothing outside can change the model or stop the fit."""
        if self._compiled and not self._ahead:
            self._ahead = self._compiled.run(last - epoch + 1, self.rng)[::-1]
        if self._ahead:
            order, batch_losses, outputs, validated, arrive = self._ahead.pop()
            if is_watched or (self.validation and not validated):
                arrive()
        else:
            order, validated = self.rng.permutation(len(self.samples[0])), ()
            batch_losses, outputs = self._by_numpy(epoch, order)
        figures = {"loss": float(self._shares.dot(batch_losses))}
        if outputs is not None:
            figures |= self.objective.measure(
                outputs, self.samples[1][order], self._steps.threshold
            )
        if self.validation:
            if validated and self._compiled:
                held_out = {"loss": float(validated[0])}
                for output in validated[1:]:
                    held_out |= self.objective.measure(
                        output, self.validation[1], self._compiled.threshold
                    )
            else:
                held_out = self.objective.evaluate(self.model, *self.validation)
            figures |= {f"val_{name}": figure for name, figure in held_out.items()}
        return figures

    def _by_numpy(self, epoch: int, order: Array) -> tuple[Array, Array | None]:
        before = Checkpoint(self._steps.state, self.optimizer)
        try:
            batch_losses, outputs = self._steps.run(self._batches(order))
        except IndexError:  # bad data that only an Embedding can know of, in a late batch
            before.restore()
            raise
        weights = np.concatenate([data_of(value) for value in self._steps.state], None)
        if not math.isfinite(sum(batch_losses)) or not np.isfinite(weights).all():
            before.restore()
            raise FloatingPointError(
                f"Training diverged in epoch {epoch}: the loss or the weights are no longer "
                "finite. The model has the weights from before that epoch. Lower the "
                "learning rate, scale the data, or give the optimiser a clip_norm."
            )
        return np.array(batch_losses), np.concatenate(outputs) if outputs else None

    def _batches(self, order: Array) -> Iterator[tuple[Array, Array]]:
        size = self.batch_size
        chunk = max(_SHUFFLED_ROWS // size, 1) * size
        for first in range(0, len(order), chunk):
            x, y = (data.take(order[first : first + chunk], 0) for data in self.samples)
            for start in range(0, len(x), size):
                yield x[start : start + size], y[start : start + size]


def as_optimizer(optimizer: str | Stepper, model: Module) -> Stepper:
    parameters = model.parameters()
    if not parameters:
        raise ValueError("This model has no parameters: no attribute is a Value to train.")
    if isinstance(optimizer, str):
        return checks.choice(optimizer, OPTIMIZERS, "optimizer")(parameters)
    if isinstance(optimizer, type) or not hasattr(optimizer, "step"):
        raise TypeError("optimizer is a name, or an object such as nn.Adam(model.parameters()).")
    if isinstance(optimizer, Optimizer) and set(parameters).isdisjoint(optimizer.parameters):
        raise ValueError("This optimizer holds none of this model's parameters.")
    return optimizer


def refuse_computed_parameters(model: Module, x: Array) -> None:
    """`self.w = cg.Value(...) * 0.1` looks like a parameter, but would never be trained."""
    computed: dict[Node, str] = {
        item: name
        for name, item, _ in contents(model)
        if isinstance(item, Value) and item.requires_grad and item.parents
    }
    if computed:
        with evaluating(model), switched(recording=True):
            output = model(x[:2])
        for node in behind([output]) if isinstance(output, Value) else ():
            if node in computed:
                raise ValueError(
                    f"{computed[node]} was computed from other Values before forward ran, so it "
                    "cannot be trained. Do the arithmetic first: cg.Value(0.1 * array)."
                )
