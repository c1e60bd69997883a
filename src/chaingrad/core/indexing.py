"""Indexing and scatter-add, which are each other's rule."""

import operator
from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node
from chaingrad.core.op import Op

_BASIC = (int, slice, NoneType, EllipsisType, np.integer)


class Patch(NamedTuple):
    """A gradient that is zero outside `key`.

    The engine scatters all of a node's patches at once, so a loop over n rows costs O(n).
    """

    values: Tensor
    key: Any


def scatter_patches(shape: Shape, patches: Sequence[Patch]) -> Tensor:
    return scatter(shape, *[part for patch in patches for part in patch])


def as_key(key: Any) -> Any:
    """An index that later changes to the user's lists and arrays cannot reach."""
    if isinstance(key, _BASIC):
        return key
    if isinstance(key, tuple):
        parts = tuple([as_key(part) for part in key])
        return pack(*parts) if any(isinstance(part, Node) for part in parts) else parts
    if not isinstance(key, Node):
        array = np.array(key)
        return array if array.size or array.dtype == bool else array.astype(np.intp)
    if MODE.get().recorder is None or np.result_type(key._array).kind == "f":
        raise IndexError("A Value holds floats and cannot be an index. Use integers or a mask.")
    if np.result_type(key._array).kind == "b":
        raise TypeError(
            "trace cannot record x[mask]: its shape depends on the data. Use np.where(mask, x, 0)."
        )
    return key


def spell_slice(part: slice) -> str:
    """A slice as it is written between brackets."""
    ends = ["" if end is None else str(int(end)) for end in (part.start, part.stop, part.step)]
    return ":".join(ends).removesuffix(":")


def _scatter(shape: Shape, *patches: Any) -> Array:
    out = np.zeros(shape, patches[0].dtype)
    for values, key in zip(patches[::2], patches[1::2]):
        if may_repeat(key):
            _add_at(out, key, values)
        elif len(patches) == 2:
            out[key] = values
        else:
            out[key] += values
    return out


def may_repeat(key: Any) -> bool:
    """Whether `key` can name one element twice."""
    if type(key) is tuple:
        return any(map(may_repeat, key))
    return type(key) is np.ndarray and key.dtype != bool


def _add_at(out: Array, key: Any, values: Array) -> None:
    # add.at is fast only along one axis, so a patch that covers much of `out` is flattened.
    if out.ndim > 1 and values.size > 256 and 8 * values.size > out.size:
        places = np.arange(out.size).reshape(out.shape)[key]
        np.add.at(out.reshape(-1), places.reshape(-1), values.reshape(-1))
    else:
        np.add.at(out, key, values)


index = Op("index", operator.getitem, lambda g, out, x, key: Patch(g, key), reach="moves")
# scatter(shape, values, key, values, key, ...)
scatter = Op(
    "scatter",
    _scatter,
    lambda i, g, out, inputs: index(g, inputs[i + 1]),
    variadic=True,
    reach="picks",
)
# Makes one key of several parts when `trace` is recording some of them.
pack = Op("pack", lambda *parts: parts)
