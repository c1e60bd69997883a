"""A model's loss and metrics, fitted to whether the model ends in logits or in probabilities."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.modes import no_grad, watching
from chaingrad.core.node import data_of
from chaingrad.core.op import Op
from chaingrad.core.value import Value
from chaingrad.nn import checks, losses
from chaingrad.nn.data import evaluating
from chaingrad.nn.endings import like_probabilities, run_watched
from chaingrad.nn.layers import name_of
from chaingrad.nn.module import Module
from chaingrad.ops.elementwise import logistic
from chaingrad.ops.probabilities import normalized

Measure: TypeAlias = str | Callable[[Any, Any], Any]

EVALUATION_BATCH = 1024
# For each loss on probabilities: the step that makes them, and the same loss on that step's input.
_ON_LOGITS: dict[Any, tuple[Op, Any]] = {
    losses.cross_entropy: (normalized, losses.softmax_cross_entropy),
    losses.binary_cross_entropy: (logistic, losses.sigmoid_cross_entropy),
}
_BINARY = (losses.binary_cross_entropy, losses.sigmoid_cross_entropy)


class Objective:
    """Runs the model once on `x`, to see how it ends."""

    def __init__(
        self, model: Module, loss: Measure, metrics: Iterable[Measure], x: Array, y: Array
    ) -> None:
        self._plain = not any(isinstance(p, Value) for p in model.parameters()[:1])
        with no_grad(), evaluating(model), np.errstate(all="ignore"):
            output, last_op, _ = run_watched(model, x[:32], self._plain)

        def function(measure: Measure, known: dict[str, Any], what: str) -> Any:
            if not callable(measure):
                return checks.choice(measure, known, what)
            return measure if measure in losses.LOSSES.values() else _paired(measure, output, y)

        known = {"accuracy": self._accuracy, "mae": losses.mae, "mse": losses.mse}
        self.loss = function(loss, losses.LOSSES, "loss")
        self.metrics: dict[str, Any] = {}
        for metric in [metrics] if isinstance(metrics, str) else metrics:
            name = name_of(metric) if callable(metric) else metric
            if name in ("loss", *self.metrics):
                raise ValueError(f"Two figures would be named {name!r}. Rename a metric.")
            self.metrics[name] = function(metric, known, "metric")
        self._undoes_last_step = False
        squashed = last_op in (normalized, logistic)
        if self.loss in _ON_LOGITS:
            squash, on_logits = _ON_LOGITS[self.loss]
            self._undoes_last_step = last_op is squash
            if last_op is squash or not (squashed or like_probabilities(output, last_op, squash)):
                self.loss = on_logits
        elif squashed and self.loss in (losses.softmax_cross_entropy, losses.sigmoid_cross_entropy):
            raise ValueError(
                f"{name_of(self.loss)} takes logits, but this model ends in {last_op.name}. Use "
                "cross_entropy or binary_cross_entropy, or remove the output activation."
            )

    def scores(self, model: Module, x: Tensor) -> tuple[Tensor, Tensor]:
        """The model's output, and what the loss takes."""
        if not self._undoes_last_step:
            output = model(x)
            return output, output
        output, _, logits = run_watched(model, x, self._plain)
        return output, logits

    def evaluate(self, model: Module, x: Array, y: Array) -> dict[str, float]:
        with no_grad(), evaluating(model):
            batches = [
                tuple(map(data_of, self.scores(model, x[start : start + EVALUATION_BATCH])))
                for start in range(0, len(x), EVALUATION_BATCH)
            ]
            output, scores = map(np.concatenate, zip(*batches))
            loss = self.loss(scores if self.is_built_in else Value._wrap(scores), y)
            return {"loss": _as_float(loss, "The loss"), **self.measure(output, y)}

    def measure(self, output: Array, y: Array) -> dict[str, float]:
        return {name: _as_float(f(output, y), name) for name, f in self.metrics.items()}

    @property
    def is_built_in(self) -> bool:
        return self.loss in losses.LOSSES.values()

    def check_targets(self, model: Module, x: Array, y: Array) -> None:
        """Raise now what a later batch would raise."""
        with no_grad(), evaluating(model), np.errstate(all="ignore"):
            output, scores = map(data_of, self.scores(model, x[:2]))
            if np.shape(output)[:1] != (len(x[:2]),):
                raise ValueError(
                    f"The model turned {len(x[:2])} samples into shape {np.shape(output)}."
                )
            if self.is_built_in:
                for start in range(0, len(y), 8 * EVALUATION_BATCH):
                    targets = y[start : start + 8 * EVALUATION_BATCH]
                    self.loss(
                        np.broadcast_to(scores[0], (len(targets), *scores.shape[1:])), targets
                    )
            self.measure(output, y[:2])

    def _accuracy(self, output: Array, y: Array) -> Any:
        if output.ndim > 1 and output.shape[-1] > 1 and self.loss not in _BINARY:
            labels = y if losses.holds_labels(output.shape, y.shape) else y.argmax(-1)
            return np.mean(output.argmax(-1) == labels.reshape(output.shape[:-1]))
        on_logits = self.loss is losses.sigmoid_cross_entropy and not self._undoes_last_step
        threshold = 0 if on_logits or np.min(y) < 0 else 0.5
        return np.mean((output > threshold) == (losses.paired(output, y) > 0.5))


def _paired(measure: Callable[..., Any], output: Tensor, y: Array) -> Callable[..., Any]:
    """Keep a user's function from broadcasting `(n, 1)` against `(n,)` into n² pairs."""
    shape = np.shape(output)[1:]
    if {shape, y.shape[1:]} != {(), (1,)}:
        return measure
    shapes = set()

    def note(op: Op, inputs: Sequence[Any], result: Any) -> Any:
        shapes.add(result.shape)
        return result

    # It may already pair them up itself, so a made-up batch shows what it does.
    n = 13
    prediction = Value(np.full((n, *shape), 0.5), requires_grad=False)
    with watching(note), np.errstate(all="ignore"), contextlib.suppress(Exception):
        measure(prediction, np.resize(y[:n], (n, *y.shape[1:])))
    if (n, n) not in shapes:
        return measure
    return lambda prediction, target: measure(prediction, target.reshape(prediction.shape))


def _as_float(result: Any, what: str) -> float:
    if np.size(result) != 1:
        raise ValueError(f"{what} must be one number, but has shape {np.shape(result)}.")
    return float(np.asarray(data_of(result)).item())
