"""The epochs of `fit`: shuffling, figures, early stopping, and recovery from divergence."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.backward import behind
from chaingrad.core.modes import switched
from chaingrad.core.node import Node, data_of
from chaingrad.core.value import Value
from chaingrad.nn import checks, losses
from chaingrad.nn.history import History
from chaingrad.nn.module import Module, contents, evaluating
from chaingrad.nn.objective import Objective
from chaingrad.nn.optimizers import OPTIMIZERS, Optimizer
from chaingrad.nn.progress import progress
from chaingrad.nn.steps import Checkpoint, Steps

_SHUFFLED_ROWS = 4096  # rows gathered at a time, so that the data is never copied whole


@dataclass
class Training:
    model: Module
    objective: Objective
    optimizer: Any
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
        self._prepare()
        best, best_epoch = None, 0
        with progress(epochs, verbose) as advance:
            for epoch in range(1, epochs + 1):
                figures = self._epoch(epoch)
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
                        self._prepare()
                if patience is not None and epoch - best_epoch >= max(patience, 1):
                    break
        if best is not None:
            best.restore()
        return history

    def _prepare(self) -> None:
        self._steps = Steps(self.model.train(), self.objective, self.optimizer, self.trace)

    def _train_also(self, parameters: list[Value]) -> None:
        if parameters and not hasattr(self.optimizer, "add"):
            raise TypeError("on_epoch added or unfroze parameters, but the optimizer has no add().")
        if parameters:
            self.optimizer.add(parameters)

    def _settings(self) -> Any:
        changing = (*Optimizer.read_anew, "parameters")
        fixed = {k: repr(v) for k, v in vars(self.optimizer).items() if k not in changing}
        return self.model.train().configuration(), fixed, [*map(id, self.model.parameters())]

    def _epoch(self, epoch: int) -> dict[str, float]:
        x, y = self.samples
        order = self.rng.permutation(len(x))
        before = Checkpoint(self._steps.state, self.optimizer)
        with np.errstate(all="ignore"):
            try:
                batch_losses, outputs = self._steps.run(self._batches(order))
            except IndexError:  # bad data that only an Embedding can know of, in a late batch
                before.restore()
                raise
            sizes = np.minimum(
                len(x) - np.arange(len(batch_losses)) * self.batch_size, self.batch_size
            )
            summed = self.objective.loss is losses.sse
            loss = float(np.sum(batch_losses) if summed else np.dot(batch_losses, sizes / len(x)))
            weights = np.concatenate([data_of(value) for value in self._steps.state], None)
            if not math.isfinite(loss) or not np.isfinite(weights).all():
                before.restore()
                raise FloatingPointError(
                    f"Training diverged in epoch {epoch}: the loss or the weights are no longer "
                    "finite. The model has the weights from before that epoch. Lower the "
                    "learning rate, scale the data, or give the optimiser a clip_norm."
                )
            figures = {"loss": loss}
            if outputs:
                figures |= self.objective.measure(
                    np.concatenate(outputs), y[order], self._steps.threshold
                )
            if self.validation:
                held_out = self.objective.evaluate(self.model, *self.validation)
                figures |= {f"val_{name}": figure for name, figure in held_out.items()}
        return figures

    def _batches(self, order: Array) -> Iterator[tuple[Array, Array]]:
        size = self.batch_size
        chunk = max(_SHUFFLED_ROWS // size, 1) * size
        for first in range(0, len(order), chunk):
            x, y = (data.take(order[first : first + chunk], 0) for data in self.samples)
            for start in range(0, len(x), size):
                yield x[start : start + size], y[start : start + size]


def as_optimizer(optimizer: Any, model: Module) -> Any:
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
