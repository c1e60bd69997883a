"""The records behind cross-entropy on class numbers: the inner loop of every classifier."""

import functools

import numpy as np

from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.ops.composing import check, composite
from chaingrad.ops.probabilities import log_normalized, row_starts


def _class_numbers(labels: Tensor, shape: Shape) -> Tensor:
    """A vector of class numbers, checked against scores of `shape`."""
    whole = labels = labels.ravel()
    if labels.dtype != np.intp:
        whole = np.nan_to_num(labels, nan=-1).astype(np.intp)
    unsigned = whole.view(np.uintp)  # in which a negative number is a very large one
    if labels.size and (
        unsigned[unsigned.argmax()] >= shape[-1]
        or (whole is not labels and (whole != labels).any())
    ):
        bad = labels[(whole < 0) | (whole >= shape[-1]) | (whole != labels)][0]
        raise ValueError(
            f"The label {bad} is out of range: with {shape[-1]} classes, labels are the whole "
            f"numbers from 0 to {shape[-1] - 1}."
        )
    return whole


def places_of(labels: Tensor, shape: Shape) -> Tensor:
    """Where each sample's true class is in the flattened scores."""
    return _flat_row_starts(shape) + labels


@functools.lru_cache(maxsize=8)
def _flat_row_starts(shape: Shape) -> Array:
    return row_starts(shape).ravel()


def _residual(logs: Array, labels: Array) -> Array:
    """Probabilities minus the one-hot labels. expm1 keeps a confident class's tiny share."""
    residual, places = np.exp(logs, order="C"), places_of(labels, logs.shape)
    residual.put(places, np.expm1(logs.take(places)))
    return residual


def _one_hot(labels: Tensor, shape: Shape) -> Tensor:
    return labels.reshape(*shape[:-1], 1) == np.arange(shape[-1])


def of_true_class(scores: Tensor, labels: Tensor) -> Tensor:
    return np.take_along_axis(scores, labels.reshape(*scores.shape[:-1], 1), -1)


def _in_range(labels: Tensor, shape: Shape) -> Tensor:
    _class_numbers(labels, shape)
    return labels


_checked = check("labels", _in_range)
class_numbers = composite(
    "class_numbers",
    _class_numbers,
    None,
    definition=lambda labels, shape: _checked(labels, shape=shape).ravel().astype(np.intp),
)
residual = composite(
    "softmax_minus_labels",
    _residual,
    lambda g, out, logs, labels: g * np.exp(logs),
    None,
    definition=lambda logs, labels: np.exp(logs) - _one_hot(labels, logs.shape),
)
# The gradient goes straight to the logits; their log-probabilities only save computing them again.
label_loss = composite(
    "label_loss",
    lambda logits, logs, labels: (
        np.add.reduce(logs.take(places_of(labels, logs.shape))) / -len(labels)
    ),
    lambda g, out, logits, logs, labels: g / len(labels) * residual(logs, labels),
    None,
    None,
    definition=lambda logits, logs, labels: -np.mean(of_true_class(log_normalized(logits), labels)),
)
