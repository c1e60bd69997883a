"""Who owns a leaf's array. Graphs share the leaf's own, so `.data` lends out a writable copy."""

import weakref
from collections.abc import Callable

import numpy as np

from chaingrad.core.arrays import NO_SETTINGS, Array, Data, Settings, identical
from chaingrad.core.indexing import part
from chaingrad.core.node import Node
from chaingrad.core.record import Record


class Loan:
    """The copy, for as long as the user may still write to it."""

    def __init__(self, array: Array) -> None:
        self.copy = array.copy()
        self.handle: Callable[[], Array | None] = lambda: None

    def settle(
        self, leaf: Node, op: Record | None = None, settings: Settings = NO_SETTINGS
    ) -> Array:
        """The leaf's array, brought up to date with what was written, for `op` to read."""
        seen: Array = leaf._array
        # A loop over n rows must not compare all of them n times.
        if op is part and identical(*[np.asarray(x[settings["key"]]) for x in (seen, self.copy)]):
            return seen
        returned = self.handle() is None
        if not identical(seen, self.copy):
            seen = leaf._array = self.copy if returned else self.copy.copy()
        if returned:
            leaf._loan = None
        return seen


def lend(node: Node) -> Data:
    """What `.data` gives: a result's numbers read-only, and a leaf's to write to."""
    array = node._array
    if type(array) is not np.ndarray:
        return array
    if node.parents:
        view = array.view()
        view.setflags(write=False)
        return view
    loan = node._loan = node._loan or Loan(array)
    if (handle := loan.handle()) is None:
        # Behind a memoryview, the handle is the base of all views of it, and outlives them.
        handle = np.asarray(memoryview(loan.copy))  # type: ignore[arg-type]
        loan.handle = weakref.ref(handle)
    return handle
