"""A user's data, checked and put in the form that a model takes."""

import reprlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import FLOATS, Array, DType, as_array
from chaingrad.core.following import RUNS, cannot_follow, is_of_an_argument, numbers_for
from chaingrad.core.ownership import data_of
from chaingrad.nn.accuracy import Labels
from chaingrad.nn.layers import Dense, Weighted
from chaingrad.nn.module import Module


class Fitted(NamedTuple):
    """What a model remembers of `fit`."""

    x_columns: Sequence[str] | None = None
    y_columns: Sequence[str] | None = None
    labels: Labels = None
    loss: str | None = None  # only names are kept: a user's function might not pickle
    metrics: Sequence[str] = ()


def columns_of(table: Any) -> list[str] | None:
    return [str(name) for name in table.columns] if hasattr(table, "columns") else None


def in_order(table: Any, columns: Sequence[str] | None, name: str) -> Any:
    """A table's `columns`, found by their names. One row of a table has them as its index."""
    if columns is None or not (hasattr(table, "iloc") or hasattr(table, "columns")):
        return table
    keys = list(table.columns if hasattr(table, "columns") else table.index)
    given = list(map(str, keys))
    if given == list(columns) or (not hasattr(table, "columns") and set(given).isdisjoint(columns)):
        return table
    counts, key_of = Counter(given), dict(zip(given, keys))
    if unclear := [column for column in columns if counts[column] != 1]:
        raise ValueError(
            f"This model was fitted with the columns {reprlib.repr(list(columns))}, but {name} "
            f"lacks or repeats {reprlib.repr(unclear)}. To go by position, pass an array."
        )
    return table[[key_of[column] for column in columns]]


def dtype_of(model: Module) -> DType:
    """float32 if any of the model's state is, and otherwise float64."""
    return FLOATS[any(item.dtype == np.float32 for item in model.named_state().values())]


def refuse_to_cut(model: Module, x: Any) -> None:
    for value in [x, *model.parameters()] if RUNS else ():
        if is_of_an_argument(value):
            raise cannot_follow(
                value,
                "predict and evaluate record no graph, so they would drop this gradient. Call the "
                "model itself or, if no gradient is meant, call them under cg.no_grad().",
            )


def as_inputs(model: Module, x: Any, name: str = "x") -> Array:
    """Floats take the model's type. Integers stay, since a user's layer may index with them."""
    array = _finite(x, name, dtype_of(model))
    if array.ndim <= 1 and input_width(model) == 1:
        return array.reshape(-1, 1)
    if not array.ndim:
        raise ValueError(f"{name} needs a row per sample, but is the single number {array}.")
    return array


def input_width(model: Module) -> int | None:
    first = next((m for _, m in model.named_modules() if isinstance(m, Weighted)), None)
    return first.n_in if isinstance(first, Dense) else None


def as_samples(
    model: Module, x: Any, y: Any, fitted: Fitted, prefix: str = ""
) -> tuple[Array, Array]:
    x, y = in_order(x, fitted.x_columns, f"{prefix}x"), in_order(y, fitted.y_columns, f"{prefix}y")
    inputs, targets = as_inputs(model, x, f"{prefix}x"), _finite(y, f"{prefix}y", dtype_of(model))
    if not targets.ndim or len(inputs) != len(targets):
        raise ValueError(
            f"{prefix}x and {prefix}y must have the same length, but have shapes "
            f"{np.shape(data_of(x))} and {targets.shape}."
        )
    if not len(inputs):
        raise ValueError(f"{prefix}x is empty: there are no samples.")
    return inputs, targets


def _finite(data: Any, name: str, dtype: DType) -> Array:
    array = as_array(numbers_for("Preparing a model's data", data), name)
    if array.dtype.kind != "f":
        return np.asarray(array, order="C")
    with np.errstate(over="ignore"):
        array = array.astype(dtype, order="C", copy=False)
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        what = "NaN" if np.isnan(np.atleast_1d(array)[tuple(place)]) else f"inf (as {dtype})"
        raise ValueError(f"{name} holds {what}, first at {name}{place}. Drop or fill such values.")
    return array
