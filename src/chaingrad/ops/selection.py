"""Choosing elements: by size, by a condition or by index."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from chaingrad.core.arithmetic import gate, identity, where
from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.dispatch import implements, on_plain_data
from chaingrad.core.indexing import Key, Patch, filled, index, scatter_patches, with_slots
from chaingrad.core.record import Kind, Record
from chaingrad.core.structure import broadcast, reshape
from chaingrad.ops.composing import along, composite, flat_or_along, on_axis, tensor
from chaingrad.ops.elementwise import ufunc
from chaingrad.ops.logic import blank


def _if_greater(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    share, ties = g * (x > y), x == y
    return np.where(ties, g / 2, share) if np.any(ties) else share


def _if_between(g: Tensor, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    if np.any(x == low) or np.any(x == high) or np.any(low >= high):
        return _if_greater(_if_greater(g, high, np.maximum(x, low)), x, low)
    return g * ((x > low) & (x < high))


# All of g where x > y, and half of it on a tie.
if_greater: Record = composite(
    "if_greater",
    _if_greater,
    lambda h, out, g, x, y: if_greater(h, x, y),
    None,
    None,
    definition=lambda g, x, y: where(x == y, g / 2, where(x > y, g, 0)),
)
if_between: Record = composite(
    "if_between",
    _if_between,
    lambda h, out, g, x, low, high: if_between(h, x, low, high),
    *[None] * 3,
    definition=lambda g, x, low, high: if_greater(if_greater(g, high, maximum(x, low)), x, low),
)
maximum: Record = ufunc(
    np.maximum,
    lambda g, out, x, y: if_greater(g, x, y),
    lambda g, out, x, y: if_greater(g, y, x),
    selects=True,
    text="max({0}, {1})",
    latex=r"\max({0}, {1})",
)
minimum = ufunc(
    np.minimum,
    lambda g, out, x, y: if_greater(g, y, x),
    lambda g, out, x, y: if_greater(g, x, y),
    selects=True,
    text="min({0}, {1})",
    latex=r"\min({0}, {1})",
)
# The rules of minimum(maximum(x, low), high).
_clip = composite(
    "clip",
    np.clip,
    lambda g, out, x, low, high: if_between(g, x, low, high),
    lambda g, out, x, low, high: if_greater(if_greater(g, high, maximum(x, low)), low, x),
    lambda g, out, x, low, high: if_greater(g, maximum(x, low), high),
    definition=lambda x, low, high: minimum(maximum(x, low), high),
)


@implements(np.clip)
def clip(
    a: Tensor, a_min: Tensor = None, a_max: Tensor = None, *, min: Tensor = None, max: Tensor = None
) -> Tensor:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None:
        return identity(a) if high is None else minimum(a, high)
    return maximum(a, low) if high is None else _clip(a, low, high)


@implements(np.where)
def where_(condition: Tensor, *branches: Tensor) -> Tensor:
    if not branches:
        return on_plain_data(np.where, (condition,), {}, "np.where(condition)")
    return where(condition, *branches)


@implements(np.take)
def take(a: Tensor, indices: Any, axis: int | None = None) -> Tensor:
    a, axis = flat_or_along(tensor(a), axis)
    if type(indices) is not int:
        indices = tensor(indices)
        indices = indices.astype(np.intp) if indices.dtype == bool else indices  # as 0 and 1
    return index(a, along(axis, indices))


@implements(np.take_along_axis)
def take_along_axis(arr: Tensor, indices: Any, axis: int | None = -1) -> Tensor:
    (arr, axis), indices = flat_or_along(tensor(arr), axis), tensor(indices)
    if indices.ndim != arr.ndim:
        raise ValueError(f"take_along_axis needs indices with {arr.ndim} axes, like the array.")
    if indices.dtype == bool:
        raise IndexError("take_along_axis needs integer indices, but got a mask.")
    key = list(np.indices((*arr.shape[:axis], 1, *arr.shape[axis + 1 :]), sparse=True))
    key[axis] = indices
    return index(arr, tuple(key))


@np.errstate(all="ignore")
def _stable_argsort(x: Array) -> Array:
    # Only ties need the stable sort, which is several times slower.
    tied = not np.all(np.diff(np.sort(x)) > 0)
    return np.argsort(x, kind="stable" if tied else None)


_stable_ranks = composite(
    "argsort", _stable_argsort, None, definition=lambda x: np.argsort(x, kind="stable")
)


@implements(np.sort)
def sort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    if axis is not None:
        normalize_axis_index(axis, a.ndim)
    return on_axis(lambda x: take_along_axis(x, _stable_ranks(x)), a, axis)


def _assign(*operands: Array, key: Key) -> Array:
    out = np.array(operands[0])
    out[filled(key, operands)] = operands[1]
    return out


def _assign_rule(i: int, g: Tensor, out: Tensor, operands: Any, key: Key) -> Tensor:
    x, values, *indices = operands
    if i == 0:
        return assign(g, 0.0, *indices, key=key)
    flow = index(g, filled(key, operands))
    if not indices:
        return flow
    # Of the elements that go to one place, only the last is not overwritten.
    turns = np.arange(values.size).reshape(values.shape)
    last = assign(np.zeros(x.shape, np.intp), turns, *indices, key=key)
    return gate(flow, index(last, filled(key, operands)) == turns)


assign: Record = Record("at.set", Kind.SCATTER, _assign, _assign_rule, variadic=True)


def spread(values: Tensor, shape: Shape, dtype: DTypeLike) -> Tensor:
    """`values` as an assignment would take them, leading axes of length 1 dropped."""
    values = tensor(values)
    extra = values.ndim - len(shape)
    if extra > 0:
        if not shape or values.shape[:extra] != (1,) * extra:
            raise ValueError(f"Shape {values.shape} cannot be assigned to shape {shape}.")
        values = reshape(values, shape=values.shape[extra:])
    values = values if values.dtype == dtype else values.astype(dtype)
    return values if values.shape == shape else broadcast(values, shape=shape)


@implements("at.set")
def at_set(x: Tensor, key: Key, values: Tensor) -> Tensor:
    operands = [x, spread(values, index(blank(x), key).shape, x.dtype)]
    key = with_slots(key, operands)
    return assign(*operands, key=key)


@implements("at.add")
def at_add(x: Tensor, key: Key, values: Tensor) -> Tensor:
    values = spread(values, index(blank(x), key).shape, x.dtype)
    return x + scatter_patches(x.shape, [Patch(values, key)])
