"""Which results of NumPy's functions are views, and how the others lie in memory.

The second decides whether a later `ravel` or `reshape` is a view. For both, NumPy itself is asked.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import Array, Settings, Tensor
from chaingrad.core.dispatch import Function, each_stand_in
from chaingrad.core.expansion import MOVING
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind
from chaingrad.lifting import library
from chaingrad.lifting import writable as arrays
from chaingrad.lifting.origins import package_of
from chaingrad.lifting.store import Store, axes_by_stride, laid_out_like, rebased, root_of

# The usual ones, which can run on an array's places alone, and so take no step until they are read.
_MOVERS = {
    np.transpose, np.swapaxes, np.moveaxis, np.matrix_transpose, np.squeeze, np.expand_dims,
    np.flip, np.fliplr, np.flipud, np.diagonal, np.broadcast_to, np.reshape, np.ravel, np.real,
}  # fmt: skip
AS_ARRAY = {np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray}


def known_view(function: Function | None, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The result, if `function` is one of those and its first argument is a writable array."""
    if function is None or (function not in _MOVERS and function not in AS_ARRAY):
        return None
    array, rest, options = args[0], library.down(list(args[1:])), library.down(kwargs)
    if function in AS_ARRAY:
        return array if _is_already(array, function, *rest, **options) else None
    has_order = str in map(type, (*rest, *options.values()))  # which a Value does not keep
    return array.moved(lambda x: function(x, *rest, **options), on_values=not has_order)


def _is_already(
    array: arrays.Writable,
    function: Function,
    dtype: DTypeLike | None = None,
    order: Any = None,
    **options: Any,
) -> bool:
    orders: dict[object, str] = {np.ascontiguousarray: "C", np.asfortranarray: "F"}
    order = orders.get(function, order)
    in_order = order not in ("C", "F") or array.window.flags[order]
    return in_order and not options.get("copy") and (dtype is None or array.dtype == dtype)


def as_numpy_gives(
    result: Any, function: Function, args: Sequence[Any], kwargs: Settings, seen: list[Any]
) -> Any:
    """The `result` of `function` on Values, with the views and layouts that arrays would get."""
    parts = [x for x in _members(result) if isinstance(x, Node) and x.ndim]
    read = [x.value() for x in seen if type(x) is arrays.Writable] if parts else []
    if not (read and any(_may_be_a_view(x, read) for x in parts)):
        matrices = [x for x in parts if x.ndim > 1]
        if not matrices:
            return result
        if package_of(function) != "scipy" and all(map(_is_in_c_order, [*matrices, *seen])):
            return result
    memories: dict[Store, Array] = {}

    def numbers(x: Any) -> Any:
        if type(x) is not arrays.Writable:
            return data_of(library.down(x))
        window, store = x.window, x.store
        if store not in memories:
            memories[store] = np.empty_like(store.memory, store.dtype)
        (array := rebased(window, store.memory, memories[store]))[...] = data_of(x.value())
        return array

    def like(ours: Any, theirs: Any) -> Any:
        if isinstance(ours, list | tuple):
            return getattr(ours, "_make", type(ours))(map(like, ours, theirs))
        for store, memory in memories.items():
            if root_of(theirs) is memory:
                return arrays.Writable(store, rebased(theirs, memory, store.memory), None, None)
        return laid_out_like(ours, theirs) if isinstance(ours, Node) else ours

    args, kwargs = each_stand_in(numbers, (args, dict(kwargs)))
    with np.errstate(all="ignore"):
        return like(result, function(*args, **kwargs))


def _members(result: Any) -> Sequence[Any]:
    return result if isinstance(result, list | tuple) else (result,)


def _may_be_a_view(x: Node, read: Sequence[Tensor]) -> bool:
    """Whether it is the numbers `read` from a writable argument, at most moved about."""
    if x.op is None or any(x is value for value in read):
        return True
    is_lone = x.op.kind is Kind.CONTRACTION and len(x.parents) < 2  # as an einsum may be
    return x.op.kind in MOVING or x.op.unwritten or is_lone


def _is_in_c_order(x: Any) -> bool:
    return x.ndim < 2 or not axes_by_stride(x.window if type(x) is arrays.Writable else data_of(x))
