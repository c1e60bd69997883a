"""Indexing and scatter-add, which are each other's rule.

The arrays in an index are operands. The setting `key` holds the rest, and a Slot for each array.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType, NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from chaingrad.core.arrays import Array, Data, Shape, Tensor
from chaingrad.core.record import Kind, Record, StandIn

Key: TypeAlias = Any  # whatever NumPy takes between brackets

_BASIC = (int, slice, NoneType, EllipsisType, np.integer)


@dataclass(frozen=True)
class Slot:
    operand: int


class Patch(NamedTuple):
    """A gradient that is zero outside `key`.

    The engine scatters all of a node's patches at once, so a loop over n rows costs O(n).
    """

    values: Tensor
    key: Key


def index(x: Tensor, key: Key) -> Tensor:
    """`x[key]`, where any of them may be a stand-in."""
    operands = [x]
    key = with_slots(key, operands)
    return gather(*operands, key=key) if len(operands) > 1 else part(x, key=key)


def scatter_patches(shape: Shape, patches: Sequence[Patch]) -> Tensor:
    operands = [patch.values for patch in patches]
    keys = tuple([with_slots(patch.key, operands) for patch in patches])
    return scatter(*operands, shape=shape, keys=keys)


def with_slots(key: Key, operands: list[Tensor]) -> Key:
    """`key` with its arrays moved to the end of `operands`."""
    if isinstance(key, _BASIC):
        return _unchanging(key) if type(key) is slice else key
    parts = list(items_of(key))
    for i, item in enumerate(parts):
        if type(item) is slice:
            parts[i] = _unchanging(item)
        elif not isinstance(item, _BASIC):
            if not isinstance(item, StandIn):
                item = np.asarray(item)
                item = item if item.size or item.dtype == bool else item.astype(np.intp)
            if item.dtype.kind not in "iub":
                raise IndexError(f"An index holds integers or a mask, but this one {item.dtype}.")
            parts[i] = Slot(len(operands))
            operands.append(item)
    return tuple(parts)


def _unchanging(key: slice) -> slice:
    """An array with no axes can be a slice's end, and can be written to later."""
    ends = key.start, key.stop, key.step
    if np.ndarray not in map(type, ends):
        return key
    return slice(*[end[()] if type(end) is np.ndarray else end for end in ends])


def items_of(key: Key) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def placement(items: Sequence[Any], ndim: int) -> tuple[list[int], int]:
    """Which items of a key with no masks are indices, and the axis at which NumPy puts what they
    pick: where they stand, or first if something stands between them."""
    places = [i for i, x in enumerate(items) if not (x is None or x is ... or type(x) is slice)]
    if not places or places[-1] - places[0] >= len(places):
        return places, 0
    spanned = ndim - sum(x is not None and x is not ... for x in items)
    return places, sum(spanned if x is ... else 1 for x in items[: places[0]])


def filled(key: Key, operands: Sequence[Tensor]) -> Key:
    """Undo `with_slots`."""
    if type(key) is not tuple:
        return key
    return tuple([operands[item.operand] if type(item) is Slot else item for item in key])


def _scatter(*operands: Data, shape: Shape, keys: Sequence[Key]) -> Array:
    out = np.zeros(shape, operands[0].dtype)
    for values, key in zip(operands, keys):
        key = filled(key, operands) if len(operands) > len(keys) else key
        if type(key) is tuple and any(type(i) is np.ndarray and i.dtype != bool for i in key):
            _add_at(out, key, values)  # it may name an element twice
        elif len(keys) == 1:
            out[key] = values
        else:
            out[key] += values
    return out


def _add_at(out: Array, key: Key, values: Array) -> None:
    # add.at is fast only along one axis, so a patch that covers much of `out` is flattened.
    if out.ndim > 1 and values.size > 256 and 8 * values.size > out.size:
        places = np.arange(out.size).reshape(out.shape)[key]
        np.add.at(out.reshape(-1), places.reshape(-1), values.reshape(-1))
    else:
        np.add.at(out, key, values)


part = Record(
    "index", Kind.REARRANGEMENT, lambda x, key: x[key], lambda g, out, x, key: Patch(g, key)
)
gather = Record(
    "index",
    Kind.GATHER,
    lambda *operands, key: operands[0][filled(key, operands)],
    lambda i, g, out, operands, key: Patch(g, filled(key, operands)),
    variadic=True,
)
# The first operands are the values, one for each key.
scatter = Record(
    "scatter",
    Kind.SCATTER,
    _scatter,
    lambda i, g, out, operands, shape, keys: index(g, filled(keys[i], operands)),
    variadic=True,
)
