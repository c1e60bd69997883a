"""The share of samples put in the right class."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.nn import losses
from chaingrad.nn.labels import class_numbers

# The one or two labels that targets hold. Empty if they hold more, and None if nothing is known.
Labels: TypeAlias = Sequence[float] | None


def labels_in(y: Array, known: Labels = None) -> Sequence[float]:
    found = {float(y.min()), float(y.max()), *(known or ())}
    few = len(found) <= 2 and (known is None or len(known)) and np.isin(y, list(found)).all()
    return sorted(found) if few else []


def accuracy(
    output: Array, y: Array, threshold: float | None, known: Labels, binary: bool
) -> float:
    """`threshold` is where the model's last step, or a `binary` loss, changes its mind."""
    if not binary and output.ndim > 1 and output.shape[-1] > 1:
        return _among_columns(output, y)
    y, labels = losses.paired(output.astype(float), y), labels_in(y, known)
    if binary or (threshold == 0.5 and y.min() >= 0 and y.max() <= 1):
        return float(np.mean((output > threshold) == (y > 0.5)))
    if not labels:
        if np.any(y != np.rint(y)):
            raise ValueError("accuracy needs classes as targets, but these are not whole numbers.")
        return float(np.mean(np.clip(np.rint(output), y.min(), y.max()) == y))
    if labels == [-1] or (labels == [1] and threshold == 0):
        labels = [-1, 1]
    labels = [0, 1] if labels == [0] else labels
    if len(labels) == 1 or (labels == [0, 1] and threshold is not None and np.isnan(threshold)):
        raise ValueError(
            "accuracy cannot tell whether these outputs change class at 0 or at 0.5. "
            "Pass a metric that says so, such as lambda p, t: np.mean((p > 0) == (t > 0))."
        )
    return float(np.mean((output > np.mean(labels)) == (y > np.mean(labels))))


def _among_columns(output: Array, y: Array) -> float:
    if losses.holds_labels(output.shape, y.shape):
        class_numbers(y, shape=output.shape)  # which names a label that is out of range
        return float(np.mean(output.argmax(-1) == y.reshape(output.shape[:-1])))
    y = losses.paired(output, y)
    if not np.allclose(y.sum(-1), 1, atol=1e-3) and np.any(
        np.sum(y == y.max(-1)[..., None], -1) > 1
    ):
        raise ValueError(
            "accuracy needs one class per row. For several, use binary_cross_entropy as the loss."
        )
    return float(np.mean(output.argmax(-1) == y.argmax(-1)))
