"""A user's data, checked and put in the form that a model takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from chaingrad.core.arrays import FLOATS, Array, as_array
from chaingrad.core.node import data_of
from chaingrad.nn.layers import Dense
from chaingrad.nn.module import Module


def dtype_of(model: Module) -> np.dtype[Any]:
    """float32 if any of the model's state is, and otherwise float64."""
    return FLOATS[any(item.dtype == np.float32 for item in model.named_state().values())]


def as_inputs(model: Module, x: Any, name: str = "x") -> Array:
    """Floats take the model's type. Integers stay, since a user's layer may index with them."""
    array = _finite(x, name, dtype_of(model))
    if array.ndim <= 1 and input_width(model) == 1:
        return array.reshape(-1, 1)
    if not array.ndim:
        raise ValueError(f"{name} needs a row per sample, but is the single number {array}.")
    return array


def input_width(model: Module) -> int | None:
    return next((m.n_in for _, m in model.named_modules() if isinstance(m, Dense)), None)


def as_samples(model: Module, x: Any, y: Any, prefix: str = "") -> tuple[Array, Array]:
    inputs, targets = as_inputs(model, x, f"{prefix}x"), _finite(y, f"{prefix}y", dtype_of(model))
    if not targets.ndim or len(inputs) != len(targets):
        raise ValueError(
            f"{prefix}x and {prefix}y must have the same length, but have shapes "
            f"{np.shape(data_of(x))} and {targets.shape}."
        )
    if not len(inputs):
        raise ValueError(f"{prefix}x is empty: there are no samples.")
    return inputs, targets


def _finite(data: Any, name: str, dtype: np.dtype[Any]) -> Array:
    array = as_array(data_of(data), name)
    if array.dtype.kind != "f":
        return np.asarray(array, order="C")
    with np.errstate(over="ignore"):
        array = array.astype(dtype, order="C", copy=False)
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        what = "NaN" if np.isnan(np.atleast_1d(array)[tuple(place)]) else f"inf (as {dtype})"
        raise ValueError(f"{name} holds {what}, first at {name}{place}. Drop or fill such values.")
    return array


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Eval mode for a block, and then each Module's own mode again."""
    modes = [(module, module._training) for _, module in model.named_modules()]
    try:
        for module, _ in modes:
            module._training = False
        yield
    finally:
        for module, training in modes:
            module._training = training
