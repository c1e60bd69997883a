"""A model's loss and metrics. Each pass says for itself whether it gave logits or probabilities."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.following import numbers_for
from chaingrad.core.ownership import data_of
from chaingrad.core.value import Value, constant
from chaingrad.nn import checks, losses
from chaingrad.nn.accuracy import Labels, accuracy
from chaingrad.nn.endings import Ending, run_watched
from chaingrad.nn.layers import name_of
from chaingrad.nn.module import Module, evaluating
from chaingrad.nn.pairing import pairing
from chaingrad.ops.elementwise import logistic
from chaingrad.ops.probabilities import log_normalized, normalized
from chaingrad.ops.products import affine, linear

Measure: TypeAlias = str | Callable[[Any, Any], Any]

EVALUATION_BATCH = 1024
# For each loss over classes: the step that makes its probabilities, and the loss on logits.
_OVER_CLASSES: dict[Any, tuple[Any, Any]] = {
    losses.cross_entropy: (normalized, losses.softmax_cross_entropy),
    losses.softmax_cross_entropy: (normalized, losses.softmax_cross_entropy),
    losses.binary_cross_entropy: (logistic, losses.sigmoid_cross_entropy),
    losses.sigmoid_cross_entropy: (logistic, losses.sigmoid_cross_entropy),
}


class Scores(NamedTuple):
    output: Tensor
    loss: Callable[[Any, Any], Any]  # the form of the loss that suits this pass
    for_loss: Tensor
    threshold: float | None  # between two classes, where the loss or the last step sets one


class Objective:
    """`labels` are those of the data that the model was fitted to."""

    def __init__(self, loss: Measure, metrics: Iterable[Measure], labels: Labels) -> None:
        self.loss = _function(loss, losses.LOSSES, "loss")
        self.is_built_in = self.loss in losses.LOSSES.values()
        self.metrics: dict[str, Any] = {}
        for metric in [metrics] if isinstance(metrics, str) else metrics:
            name = name_of(metric) if callable(metric) else metric
            if name in ("loss", *self.metrics) or name.startswith("val_"):
                raise ValueError(f"Two figures could be named {name!r}. Rename a metric.")
            known = {"accuracy": accuracy, "mae": losses.mae, "mse": losses.mse}
            self.metrics[name] = _function(metric, known, "metric")
        self._labels = labels
        self._watches = self.loss in _OVER_CLASSES or accuracy in self.metrics.values()

    def scores(self, model: Module, x: Tensor, training: bool = False) -> Scores:
        if not self._watches:
            return Scores(output := model(x), self.loss, output, None)
        return self._scores(run_watched(model, x), training)

    def _scores(self, ending: Ending, training: bool) -> Scores:
        output, op, before, moved = ending
        if op in (normalized, log_normalized) and before.shape[-1] == 1:
            raise ValueError(
                f"This model ends in a {op.name} over one unit, which never changes. "
                "Use a sigmoid, or a unit for each class."
            )
        if self.loss not in _OVER_CLASSES:
            is_tanh = op is not None and op.forward is np.tanh
            unsure = op in (affine, linear) and not self.is_built_in
            threshold = 0.5 if op is logistic else 0.0 if is_tanh else np.nan if unsure else None
            return Scores(output, self.loss, output, threshold)
        squash, on_logits = _OVER_CLASSES[self.loss]
        squashed = op is squash and (op is logistic or not moved)
        if self.loss is on_logits and op in (normalized, logistic) and (training or not squashed):
            raise ValueError(
                f"{name_of(self.loss)} takes logits, but this model ends in {op.name}. Use "
                "cross_entropy or binary_cross_entropy, or remove the output activation."
            )
        if squashed:
            return Scores(output, on_logits, before, 0.5)
        are_logs = op is log_normalized and squash is normalized and not moved
        if self.loss is on_logits or op in (affine, linear) or are_logs:
            return Scores(output, on_logits, output, 0.0)
        return Scores(output, self.loss, output, 0.5)

    def evaluate(self, model: Module, x: Array, y: Array) -> dict[str, float]:
        if self._watches and not all(isinstance(p, Value) for p in model.parameters()):
            model = model.with_parameters(constant(data_of(p)) for p in model.parameters())
        with evaluating(model):
            starts = range(0, len(x), EVALUATION_BATCH)
            passes = [self.scores(model, x[i : i + EVALUATION_BATCH]) for i in starts]
            output = np.concatenate([numbers_for("evaluate", each.output) for each in passes])
            if len({each.loss for each in passes}) == 1:
                scores = np.concatenate([data_of(each.for_loss) for each in passes])
                loss = passes[0].loss(scores if self.is_built_in else constant(scores), y)
            else:  # these are all means
                parts = zip(passes, np.split(y, starts[1:]))
                loss = sum(each.loss(each.for_loss, t) * len(t) for each, t in parts) / len(y)
            return {
                "loss": _as_float(loss, "The loss"),
                **self.measure(output, y, passes[0].threshold),
            }

    def measure(self, output: Array, y: Array, threshold: float | None) -> dict[str, float]:
        return {
            name: self._accuracy(output, y, threshold)
            if f is accuracy
            else _as_float(f(output, y), name)
            for name, f in self.metrics.items()
        }

    def _accuracy(self, output: Array, y: Array, threshold: float | None) -> float:
        binary = _OVER_CLASSES.get(self.loss, (None,))[0] is logistic
        return accuracy(output, y, threshold, self._labels, binary)

    def check(self, model: Module, x: Array, y: Array) -> None:
        """Raise now what a later batch would raise."""
        with evaluating(model), np.errstate(all="ignore"):
            output, loss, scores, threshold = self._scores(run_watched(model, x[:2]), False)
            if np.shape(output)[:1] != (len(x[:2]),):
                raise ValueError(
                    f"The model turned {len(x[:2])} samples into shape {np.shape(output)}."
                )
            for start in range(0, len(y) if self.is_built_in else 0, 8 * EVALUATION_BATCH):
                targets = y[start : start + 8 * EVALUATION_BATCH]
                loss(
                    np.broadcast_to(data_of(scores)[0], (len(targets), *scores.shape[1:])), targets
                )
            if accuracy in self.metrics.values():
                self._accuracy(data_of(output), y[:2], threshold)


def _function(measure: Measure, known: dict[str, Any], what: str) -> Any:
    if not callable(measure):
        return checks.choice(measure, known, what)
    return measure if measure in losses.LOSSES.values() else pairing(measure)


def _as_float(result: Any, what: str) -> float:
    if np.size(result) != 1:
        raise ValueError(f"{what} must be one number, but has shape {np.shape(result)}.")
    return float(np.asarray(data_of(result)).item())
