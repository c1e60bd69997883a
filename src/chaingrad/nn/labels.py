"""The records behind cross-entropy on class numbers: the inner loop of every classifier."""

import functools

import numpy as np

from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.ops.composing import Check, composite
from chaingrad.ops.probabilities import log_normalized, row_starts


def are_indices(x: Tensor, n: int) -> Tensor:
    """Which elements are whole numbers from 0 to n - 1."""
    within = (x >= 0) & (x < n)
    return within & (x == np.floor(x)) if x.dtype.kind == "f" else within


_checked = Check(
    "labels",
    are_indices,
    lambda labels, n: ValueError(
        f"The label {labels[~are_indices(labels, n)][0]} is out of range: with {n} classes, labels "
        f"are the whole numbers from 0 to {n - 1}."
    ),
)


def _as_class_numbers(labels: Tensor, shape: Shape) -> Tensor:
    """A vector of class numbers, checked against scores of `shape`."""
    return _checked(labels.ravel(), n=shape[-1]).astype(np.intp)


def _class_numbers(labels: Array, shape: Shape) -> Tensor:
    if labels.dtype == np.intp and labels.size:
        unsigned = labels.ravel().view(np.uintp)  # in which a negative number is a very large one
        if unsigned[unsigned.argmax()] < shape[-1]:
            return labels.ravel()
    return _as_class_numbers(labels, shape)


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


def _precise_residual(logs: Tensor, labels: Tensor) -> Tensor:
    missing = np.expm1(of_true_class(logs, labels))
    return np.where(_one_hot(labels, logs.shape), missing, np.exp(logs))


class_numbers = composite("class_numbers", _class_numbers, None, definition=_as_class_numbers)
residual = composite(
    "softmax_minus_labels",
    _residual,
    lambda g, out, logs, labels: g * np.exp(logs),
    None,
    definition=lambda logs, labels: np.exp(logs) - _one_hot(labels, logs.shape),
    precise=_precise_residual,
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
