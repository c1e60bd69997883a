"""A model's loss and metrics, fitted to whether the model ends in logits or in probabilities."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from chaingrad.core.arithmetic import add, identity, matmul
from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.indexing import index
from chaingrad.core.modes import no_grad, watching
from chaingrad.core.node import data_of
from chaingrad.core.op import Op
from chaingrad.core.structure import astype, reshape, transpose
from chaingrad.core.value import Value
from chaingrad.nn import checks, losses
from chaingrad.nn.data import evaluating
from chaingrad.nn.layers import affine, name_of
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
_REARRANGING = (identity, reshape, transpose, index, astype)


class Objective:
    """Runs the model once on `x`, to see how it ends."""

    def __init__(
        self, model: Module, loss: Measure, metrics: Measure | Iterable[Measure], x: Array
    ) -> None:
        self.loss: Any = loss if callable(loss) else checks.choice(loss, losses.LOSSES, "loss")
        known: dict[str, Any] = {"accuracy": self._accuracy, "mae": losses.mae, "mse": losses.mse}
        self.metrics = {
            name_of(metric) if callable(metric) else metric: (
                metric if callable(metric) else checks.choice(metric, known, "metric")
            )
            for metric in ([metrics] if isinstance(metrics, str) or callable(metrics) else metrics)
        }
        with no_grad(), evaluating(model), np.errstate(all="ignore"):
            output, last_op, _ = _run_watched(model, x[:32])
        self._undoes_last_step = False
        squashed = last_op in (normalized, logistic)
        if self.loss in _ON_LOGITS:
            squash, on_logits = _ON_LOGITS[self.loss]
            self._undoes_last_step = last_op is squash
            if last_op is squash or not (squashed or _like_probabilities(output, last_op, squash)):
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
        output, _, logits = _run_watched(model, x)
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


def _run_watched(model: Module, x: Tensor) -> tuple[Tensor, Any, Tensor]:
    """The output, the last operation that did more than rearrange, and that one's input."""
    made_by: dict[int, tuple[Op, Sequence[Any], Any]] = {}

    def remember(op: Op, inputs: Sequence[Any], result: Any) -> Any:
        made_by[id(result)] = (op, inputs, result)
        return result

    def before_last_step(value: Any) -> tuple[Any, Tensor]:
        if id(value) not in made_by:
            return None, value
        op, (source, *settings), _ = made_by[id(value)]
        if op not in _REARRANGING:
            return op, source
        last_op, logits = before_last_step(source)
        if last_op is logistic or (last_op is normalized and op in (identity, astype)):
            return last_op, op(logits, *settings)
        return None if last_op is normalized else last_op, value

    # A rebuilt model's steps are seen only if its input is a Value.
    plain = not any(isinstance(p, Value) for p in model.parameters()[:1])
    with watching(remember):
        output = model(Value(x, requires_grad=False) if plain else x)
    return output, *before_last_step(output)


def _like_probabilities(output: Tensor, last_op: Op | None, squash: Op) -> bool:
    """Whether a model ends in a softmax or sigmoid that its author wrote out."""
    p = data_of(output)
    in_range = last_op not in (add, matmul, affine) and bool(np.all((p >= 0) & (p <= 1)))
    if squash is normalized:
        return in_range and bool(np.allclose(p.sum(-1), 1, atol=1e-4))
    return in_range


def _as_float(result: Any, what: str) -> float:
    if np.size(result) != 1:
        raise ValueError(f"{what} must be one number, but has shape {np.shape(result)}.")
    return float(np.asarray(data_of(result)).item())
