"""Many calls in one go, from a table that holds a row of addresses for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.native.function import Function
from chaingrad.native.memory import ARENA, FIRST_ARGUMENT, SCRIPT, aligned_empty


class Repeater:
    """For functions that were compiled together, and leave no step to NumPy."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._functions = functions
        self._scripts = np.array([function.scripts[0] for function in functions])
        self._arena = aligned_empty((max([each.arena_bytes for each in functions]),), np.uint8)

    def run(self, which: Array, addresses: Sequence[Any]) -> bool:
        """Call the functions with these numbers in turn. False if one gave up.

        An input or a result has one address, or one for each call. They are not checked.
        """
        table = np.zeros((len(which), FIRST_ARGUMENT + len(addresses)), np.int64)
        table[:, SCRIPT], table[:, ARENA] = self._scripts[which], self._arena.ctypes.data
        for column, address in enumerate(addresses, FIRST_ARGUMENT):
            table[:, column] = address
        first = table.ctypes.data
        return bool(self._functions[0].code.repeat(first, first + table.nbytes, table.strides[0]))


def addresses_of(array: Array, rows: Array) -> Array:
    return array.ctypes.data + rows * array.strides[0]  # type: ignore[no-any-return]
