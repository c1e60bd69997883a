"""Who may write to an array. No array that a graph holds is ever written to.

So a step copies the caller's arrays, `.data` lends out a copy of a leaf's, and `.grad` copies a
gradient that other nodes share. Code outside this folder goes through the first four functions.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Container
from typing import TYPE_CHECKING

import numpy as np

from chaingrad.core.arrays import (
    LARGE,
    NO_SETTINGS,
    Array,
    Data,
    Settings,
    Tensor,
    as_operand,
    filled_like,
)
from chaingrad.core.backward import Gradients
from chaingrad.core.indexing import part
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node
from chaingrad.core.record import Record, current

if TYPE_CHECKING:
    from chaingrad.core.value import Value

ADDING_UP = threading.RLock()  # threads may share a leaf
_snapshots: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


def data_of(x: Tensor, op: Record | None = None, settings: Settings = NO_SETTINGS) -> Data:
    """A node's numbers, or `x` if it is no node. With `op`, only what that reads is up to date."""
    if not isinstance(x, Node):
        return x
    array: Data = x._array
    return array if type(array) is not Loan else array.settle(x, op, settings)


def grad_of(node: Node) -> Data | None:
    """A node's gradient if it has been given one. Like its numbers, it is only to be read."""
    return node._grad


def replace_data(node: Node, array: Data) -> None:
    """Give a node new numbers, unchecked, that nobody else will write to."""
    node._array = array


def replace_grad(node: Node, g: Data | None) -> None:
    node._grad = g


# The caller's arrays


def private_operand(x: object, what: str) -> Data:
    x = as_operand(x, what)
    return snapshot(x) if type(x) is np.ndarray else x


def snapshot(array: Array) -> Array:
    """A copy that later writes to `array` cannot reach.

    A loop that reads one large matrix at every step shares a single copy of it.
    """
    if array.size < LARGE:
        return array.copy("K")
    place = (array.ctypes.data, array.shape, array.strides, array.dtype)
    copy = _snapshots.get(place)
    if copy is None or not identical(copy, array):
        copy = _snapshots[place] = array.copy("K")
    return copy


def identical(a: Array, b: Array) -> bool:
    """Whether two arrays of one shape and type hold the same bits, NaN and -0.0 included."""
    if a.size < LARGE or a.itemsize not in (1, 2, 4, 8) or a.dtype.hasobject:
        return a.tobytes() == b.tobytes()
    return bool((a.view(f"u{a.itemsize}") == b.view(f"u{a.itemsize}")).all())


# .data


class Loan:
    """It takes the place of a leaf's array for as long as the user may write to a copy of that."""

    def __init__(self, array: Array) -> None:
        self.seen, self.copy = array, array.copy()
        self.shape, self.dtype = array.shape, array.dtype
        self.ndim, self.size = array.ndim, array.size
        self.handle: Callable[[], Array | None] = lambda: None

    def settle(self, leaf: Node, op: Record | None, settings: Settings) -> Array:
        """The leaf's array, brought up to date with what was written."""
        seen, copy = self.seen, self.copy
        # A loop over n rows must not compare all of them n times.
        if op is part and identical(*[np.asarray(x[settings["key"]]) for x in (seen, copy)]):
            return seen
        is_returned = self.handle() is None
        if not identical(seen, copy):
            seen = self.seen = copy if is_returned else copy.copy()
        if is_returned:
            leaf._array = seen
        return seen


def lend_data(node: Value) -> Data:
    """A result's numbers read-only, and a leaf's to write to."""
    if keeper := node._mode().keeper:
        return keeper.lend(node, "data")
    node._reading(".data")
    array: Data = node._array
    if not array.ndim:
        return array
    if node.parents:
        (view := array.view()).setflags(write=False)
        return view
    loan: Data = array if type(array) is Loan else Loan(array)
    node._array = loan
    if (handle := loan.handle()) is None:
        # Behind a memoryview, the handle is the base of all views of it, and outlives them.
        handle = np.asarray(loan.copy.data)
        loan.handle = weakref.ref(handle)
    return handle


def assign_data(leaf: Value, data: Tensor) -> None:
    if leaf.parents:
        raise ValueError(
            "Only a leaf's data can be set, but this Value was computed from others. "
            "Make a parameter of it with cg.Value(v.data)."
        )
    data = current(data)
    old: Data = leaf._array
    if type(old) is Loan and data is old.handle() is not None:
        return  # the end of `v.data -= x`, which has been done
    array, mode = filled_like(old, data_of(data), ".data"), getattr(data, "_mode", leaf._mode)()
    if mode.run:
        mode.run.assigning(leaf, data)
    if mode.keeper:
        mode.keeper.assign(leaf, data)
    leaf._array = array


# .grad


def is_shared(g: Data) -> bool:
    """A rule may hand its `g` on as it is, or a view of it, so several nodes can hold one array."""
    return type(g) is np.ndarray and (g.base is not None or not g.flags.writeable)


def store_gradients(found: Gradients, leaves: Container[Node]) -> None:
    """The leaves' add up, and the others' replace those of the last pass."""
    mode = MODE.get()
    if mode.run:
        mode.run.storing(found)
    if mode.keeper:
        return mode.keeper.store(found, leaves)
    with ADDING_UP:
        for node, g in found.items():
            if node in leaves:
                if node._grad is not None:
                    g = node._grad if g is None else node._grad + g
            elif type(g) is np.ndarray:
                g.setflags(write=False)
            node._grad = g


def lend_gradient(node: Value) -> Data:
    if keeper := node._mode().keeper:
        return keeper.lend(node, "grad")
    g, like = node._grad, node._array
    if not like.ndim:
        return like.dtype.type(0 if g is None else g)
    if g is None or is_shared(g):
        with ADDING_UP:
            g = node._grad
            g = node._grad = np.zeros(like.shape, like.dtype) if g is None else g.copy()
    return g


def assign_gradient(node: Value, g: Tensor | None) -> None:
    array = None if g is None else filled_like(node._array, data_of(g), ".grad")
    if keeper := node._mode().keeper:
        return keeper.set_gradient(node, g)
    if type(node._grad) is np.ndarray:
        # Freed now, a large model's memory would go back to the system at every step, and
        # faulting it in again can take as long as the step itself.
        node._spent = node._grad
    node._grad = array
