"""Choosing elements: by size, by a condition or by index."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from chaingrad.core.arithmetic import gate, identity, where
from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.dispatch import implements, without_rule
from chaingrad.core.indexing import as_key, index, scatter
from chaingrad.core.node import data_of
from chaingrad.core.op import Op
from chaingrad.core.structure import broadcast, cast, reshape
from chaingrad.ops.composing import along, tensor
from chaingrad.ops.elementwise import ufunc


def _if_greater(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    share, ties = g * (x > y), x == y
    return np.where(ties, g / 2, share) if np.any(ties) else share


def _if_between(g: Tensor, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    if np.any(x == low) or np.any(x == high) or np.any(low >= high):
        return _if_greater(_if_greater(g, high, np.maximum(x, low)), x, low)
    return g * ((x > low) & (x < high))


# All of g where x > y, and half of it on a tie.
if_greater: Op = Op(
    "if_greater",
    _if_greater,
    lambda h, out, g, x, y: if_greater(h, x, y),
    None,
    None,
    latex=r"{0} \cdot [{1} > {2}]",
    reach="picks",
)
if_between: Op = Op(
    "if_between",
    _if_between,
    lambda h, out, g, x, low, high: if_between(h, x, low, high),
    *[None] * 3,
    latex=r"{0} \cdot [{2} < {1} < {3}]",
    reach="picks",
)
maximum = ufunc(
    np.maximum,
    lambda g, out, x, y: if_greater(g, x, y),
    lambda g, out, x, y: if_greater(g, y, x),
    latex=r"\max({0}, {1})",
)
minimum = ufunc(
    np.minimum,
    lambda g, out, x, y: if_greater(g, y, x),
    lambda g, out, x, y: if_greater(g, x, y),
    latex=r"\min({0}, {1})",
)
# The rules of minimum(maximum(x, low), high).
_clip = Op(
    "clip",
    np.clip,
    lambda g, out, x, low, high: if_between(g, x, low, high),
    lambda g, out, x, low, high: if_greater(if_greater(g, high, maximum(x, low)), low, x),
    lambda g, out, x, low, high: if_greater(g, maximum(x, low), high),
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
        return without_rule(np.where, "np.where(condition)", (condition.detach(),), {})
    return where(condition, *branches)


@implements(np.take)
def take(a: Tensor, indices: Any, axis: int | None = None) -> Tensor:
    a = tensor(a)
    if axis is None:
        a, axis = reshape(a, (a.size,)), 0
    indices = as_key(np.array(indices) if isinstance(indices, tuple) else indices)
    if getattr(indices, "dtype", None) == np.bool_:
        indices = indices.astype(np.intp)  # take reads booleans as 0 and 1
    return index(a, as_key(along(normalize_axis_index(axis, a.ndim), indices)))


@implements(np.take_along_axis)
def take_along_axis(arr: Tensor, indices: Any, axis: int | None = -1) -> Tensor:
    arr = tensor(arr)
    if axis is None:
        arr, axis = reshape(arr, (arr.size,)), 0
    if np.ndim(indices) != arr.ndim:
        raise ValueError(f"take_along_axis needs indices with {arr.ndim} axes, like the array.")
    axis = normalize_axis_index(axis, arr.ndim)
    key = list(np.indices((*arr.shape[:axis], 1, *arr.shape[axis + 1 :]), sparse=True))
    key[axis] = indices
    return index(arr, as_key(tuple(key)))


def _stable_argsort(x: Array, axis: int) -> Array:
    # Only ties need the stable sort, which is several times slower.
    tied = not np.all(np.diff(np.sort(x, axis), axis=axis) > 0)
    return np.argsort(x, axis, kind="stable" if tied else None)


_ranks = Op("argsort", np.errstate(all="ignore")(_stable_argsort), None)


@implements(np.sort)
def sort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    if axis is None:
        a, axis = reshape(a, (a.size,)), 0
    return take_along_axis(a, _ranks(a, axis), axis)


def _assign(x: Array, values: Array, key: Any) -> Array:
    out = np.array(x)
    out[key] = values
    return out


def _survivors(shape: Shape, key: Any) -> Array:
    """Which of the elements assigned to `key` were not overwritten by a later one."""
    writer = np.zeros(shape, np.intp)
    written = np.arange(writer[key].size).reshape(writer[key].shape)
    writer[key] = written
    return np.asarray(writer[key] == written)


survivors = Op("survivors", _survivors)
assign: Op = Op(
    "at.set",
    _assign,
    lambda g, out, x, values, key: assign(g, 0, key),
    lambda g, out, x, values, key: gate(index(g, key), survivors(x.shape, key)),
    reach="picks",
)


def _spread(x: Tensor, key: Any, values: Tensor) -> Tensor:
    """`values` with the shape of `x[key]` and the type of `x`."""
    shape = np.broadcast_to(0, x.shape)[data_of(key)].shape
    return broadcast(cast(tensor(values), x.dtype), shape)


@implements("at.set")
def at_set(x: Tensor, key: Any, values: Tensor) -> Tensor:
    key = as_key(key)
    return assign(x, _spread(x, key, values), key)


@implements("at.add")
def at_add(x: Tensor, key: Any, values: Tensor) -> Tensor:
    key = as_key(key)
    return x + scatter(x.shape, _spread(x, key, values), key)
