"""The records behind cross-entropy on class numbers: the inner loop of every classifier."""

import numpy as np

from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.ops.composing import composite, kernel
from chaingrad.ops.probabilities import log_normalized, row_starts


def _class_places(labels: Tensor, shape: Shape) -> Tensor:
    """Where each sample's true class is in the flattened scores."""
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
    return row_starts(shape).ravel() + whole


def _residual(logs: Array, places: Array) -> Array:
    """Probabilities minus the one-hot labels. expm1 keeps a confident class's tiny share."""
    residual = np.exp(logs, order="C")
    residual.put(places, np.expm1(logs.take(places)))
    return residual


def _one_hot(logs: Tensor, places: Tensor) -> Tensor:
    ones = Patch(np.ones(places.shape, logs.dtype), places)
    return scatter_patches((logs.size,), [ones]).reshape(logs.shape)


class_places = kernel("class_places", 1, _class_places, None)
residual = composite(
    "softmax_minus_labels",
    _residual,
    lambda g, out, logs, places: g * np.exp(logs),
    None,
    definition=lambda logs, places: np.exp(logs) - _one_hot(logs, places),
)
# The gradient goes straight to the logits; their log-probabilities only save computing them again.
label_loss = composite(
    "label_loss",
    lambda logits, logs, places: np.add.reduce(logs.take(places)) / -len(places),
    lambda g, out, logits, logs, places: g / len(places) * residual(logs, places),
    None,
    None,
    definition=lambda logits, logs, places: -np.mean(np.take(log_normalized(logits), places)),
)
