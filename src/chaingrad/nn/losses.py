"""Losses. Each takes `(prediction, target)`. Shapes are never broadcast.

`reduction` is "mean", "sum", or "none" for the loss of each element or, over classes, each sample.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import safeguard
from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.structure import cast, reshape
from chaingrad.nn import checks
from chaingrad.nn.labels import class_numbers, label_loss, of_true_class
from chaingrad.ops.activations import softplus
from chaingrad.ops.composing import Check, composed, composite, floats, one_step, tensor
from chaingrad.ops.norms import sum_of_squares
from chaingrad.ops.probabilities import log_normalized


def paired(prediction: Tensor, target: Any) -> Tensor:
    """`target` with the prediction's shape and type. `(n,)` and `(n, 1)` fit each other."""
    target, shape = tensor(target), prediction.shape
    if target.shape != shape:
        if (*target.shape, 1) != shape and target.shape != (*shape, 1):
            raise ValueError(f"The prediction has shape {shape}, but the target {target.shape}.")
        target = reshape(target, shape=shape)
    return cast(target, prediction.dtype)


def holds_labels(scores: Shape, target: Shape) -> bool:
    """Whether a target of this shape has one class number per sample, and not a row."""
    if not scores or scores[-1] < 2:
        raise ValueError(
            f"A loss over classes needs a column per class, but the prediction has shape {scores}. "
            "For a single output use binary_cross_entropy."
        )
    return target in (scores[:-1], (*scores[:-1], 1))


def _are_probabilities(p: Tensor, role: str, sums_to_one: bool) -> Tensor:
    # NaN passes, so that a run that diverges is reported as that.
    wrong = (p < 0) | (p > 1)
    return ~(wrong | _misses_one(p) if sums_to_one else wrong)


def _misses_one(p: Tensor) -> Tensor:
    return np.abs(p.sum(-1, keepdims=True) - 1) > 1e-3


def _not_probabilities(p: Array, role: str, sums_to_one: bool) -> ValueError:
    if np.all(_are_probabilities(p, role, sums_to_one=False)):
        problem = f"has a row that sums to {np.extract(_misses_one(p), p.sum(-1))[0]:.4g}"
    else:
        problem = f"ranges from {np.min(p):.4g} to {np.max(p):.4g}"
    advice = " On logits, use softmax_cross_entropy or sigmoid_cross_entropy." * (role != "target")
    return ValueError(f"The {role} must be probabilities, but {problem}.{advice}")


probabilities = Check("probabilities", _are_probabilities, _not_probabilities)
mean_squared_error = composite(
    "mse",
    lambda p, t: (error := (p - t).ravel()).dot(error) / error.size,
    lambda g, out, p, t: g * (2 / p.size) * (p - t),
    lambda g, out, p, t: g * (2 / p.size) * (t - p),
    definition=lambda p, t: np.mean((p - t) ** 2),
)


def _weighted(weights: Tensor, logs: Tensor) -> Tensor:
    """weights * logs, in which a class of weight 0 may have a logarithm of -inf."""
    return weights * safeguard((weights == 0) & np.isinf(logs), 0, logs)


def _weighted_log(weights: Tensor, p: Tensor) -> Tensor:
    return weights * np.log(safeguard((weights == 0) & (p == 0), 1, p))


_REDUCTIONS: dict[str, Any] = {"mean": np.mean, "sum": np.sum, "none": lambda losses: losses}


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    return checks.choice(reduction, _REDUCTIONS, "reduction")(losses)


@composed
def sse(prediction: Tensor, target: Any, *, reduction: str = "sum") -> Tensor:
    """The sum of squared errors.

    Examples:
        >>> print(nn.sse([[1.0], [2.0]], [0, 0]))
        5.0
    """
    error = prediction - paired(prediction, target)
    if reduction != "sum":
        return _reduced(error**2, reduction)
    return sum_of_squares(error, axes=tuple(range(error.ndim)), keepdims=False)


@one_step
def mse(prediction: Tensor, target: Any, *, reduction: str = "mean") -> Tensor:
    """The mean squared error, over all elements.

    Examples:
        >>> print(nn.mse([[1.0], [2.0]], [0, 0]))
        2.5
    """
    if reduction != "mean":
        return sse(prediction, target, reduction=reduction)
    prediction = floats(prediction, "mse")
    return mean_squared_error(prediction, paired(prediction, target))


@composed
def mae(prediction: Tensor, target: Any, *, reduction: str = "mean") -> Tensor:
    """The mean absolute error, over all elements.

    Examples:
        >>> print(nn.mae([1.0, -2.0], [0, 0]))
        1.5
    """
    return _reduced(np.abs(prediction - paired(prediction, target)), reduction)


@composed
def huber(
    prediction: Tensor, target: Any, delta: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond it; the mean over all elements.

    Examples:
        >>> print(nn.huber([0.5, 3.0], [0, 0]))
        1.3125
    """
    delta = checks.number(delta, "delta")
    error = prediction - paired(prediction, target)
    near = np.clip(error, -delta, delta)
    return _reduced(near * (error - near / 2), reduction)


@composed
def softmax_cross_entropy(logits: Tensor, target: Any, *, reduction: str = "mean") -> Tensor:
    """Cross-entropy of softmax(logits) against class numbers or rows of probabilities.

    Examples:
        >>> print(nn.softmax_cross_entropy([[0.0, 0.0]], [1]).round(6))
        0.693147
    """
    target = tensor(target)
    if holds_labels(logits.shape, target.shape):
        logs, labels = log_normalized(logits), class_numbers(target, shape=logits.shape)
        if reduction == "mean":
            return label_loss(logits, logs, labels)
        return _reduced(-of_true_class(logs, labels)[..., 0], reduction)
    weights = probabilities(paired(logits, target), role="target", sums_to_one=True)
    return _reduced(-np.sum(_weighted(weights, log_normalized(logits)), -1), reduction)


@composed
def sigmoid_cross_entropy(logits: Tensor, target: Any, *, reduction: str = "mean") -> Tensor:
    """Cross-entropy of sigmoid(logits) against targets from 0 to 1; the mean over all elements.

    Examples:
        >>> print(nn.sigmoid_cross_entropy([-1000.0], [1]))
        1000.0
    """
    t = probabilities(paired(logits, target), role="target", sums_to_one=False)
    return _reduced(_weighted(t, softplus(-logits)) + _weighted(1 - t, softplus(logits)), reduction)


@composed
def cross_entropy(prediction: Tensor, target: Any, *, reduction: str = "mean") -> Tensor:
    """Cross-entropy of rows of probabilities against class numbers or other such rows.

    Examples:
        >>> print(nn.cross_entropy([[0.5, 0.5]], [1]).round(6))
        0.693147
    """
    target = tensor(target)
    labelled = holds_labels(prediction.shape, target.shape)
    p = probabilities(prediction, role="prediction", sums_to_one=True)
    if labelled:
        chances = of_true_class(p, class_numbers(target, shape=p.shape))
        return _reduced(-np.log(chances[..., 0]), reduction)
    weights = probabilities(paired(p, target), role="target", sums_to_one=True)
    return _reduced(-np.sum(_weighted_log(weights, p), -1), reduction)


@composed
def binary_cross_entropy(prediction: Tensor, target: Any, *, reduction: str = "mean") -> Tensor:
    """Cross-entropy of probabilities against targets from 0 to 1; the mean over all elements.

    Examples:
        >>> print(nn.binary_cross_entropy([0.5], [1]).round(6))
        0.693147
    """
    p = probabilities(prediction, role="prediction", sums_to_one=False)
    t = probabilities(paired(p, target), role="target", sums_to_one=False)
    log_of_miss = np.log1p(-safeguard((t == 1) & (p == 1), 0, p))
    return _reduced(-(_weighted_log(t, p) + (1 - t) * log_of_miss), reduction)


_ALL: list[Any] = [
    sse, mse, mae, huber,
    softmax_cross_entropy, sigmoid_cross_entropy, cross_entropy, binary_cross_entropy,
]  # fmt: skip
LOSSES: dict[str, Callable[..., Any]] = {loss.__name__: loss for loss in _ALL}
