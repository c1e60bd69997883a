"""Many calls in one go, from a table that holds a row of addresses for each."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.native.function import Function, compiled
from chaingrad.native.memory import ARENA, FIRST_ARGUMENT, SCRIPT, aligned_empty
from chaingrad.tracing.simplify import Graph
from chaingrad.tracing.tape import Step, fingerprint

_REMEMBERED = 8


class Repeater:
    """The code is kept for the last few sets of graphs, since a model is often fitted again."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        functions = _remembered(_Key(tuple(map(_structure, graphs)), list(graphs)))
        self._code = functions[0].code
        self._scripts = np.array([function.scripts[0].value for function in functions])
        self._arena = aligned_empty((max([each.arena_bytes for each in functions]),), np.uint8)
        self.is_whole = not any(function.by_numpy for function in functions)

    def run(self, which: Array, addresses: Sequence[Any]) -> bool:
        """Call the graphs with these numbers in turn. False if one gave up.

        An input or a result has one address, or one for each call. They are not checked.
        """
        table = np.zeros((len(which), FIRST_ARGUMENT + len(addresses)), np.int64)
        table[:, SCRIPT], table[:, ARENA] = self._scripts[which], self._arena.ctypes.data
        for column, address in enumerate(addresses, FIRST_ARGUMENT):
            table[:, column] = address
        first = table.ctypes.data
        return bool(self._code.repeat(first, first + table.nbytes, table.strides[0]))


@dataclass(frozen=True)
class _Key:
    structure: Hashable
    graphs: list[Graph] = field(compare=False)


@functools.lru_cache(_REMEMBERED)
def _remembered(key: _Key) -> list[Function]:
    graphs, key.graphs[:] = key.graphs[:], []  # the key must not keep the user's data alive
    return compiled(graphs)


def _structure(graph: Graph) -> Hashable:
    """Equal for graphs that compile alike."""
    steps = [*graph.inputs, *graph.steps]
    number = {step: i for i, step in enumerate(steps)}

    def operands(items: Sequence[Any]) -> Hashable:
        return tuple([number[x] if type(x) is Step else fingerprint(x) for x in items])

    return operands(graph.results), tuple([
        (x.op, x.shape, x.example.dtype, fingerprint(x.settings), operands(x.inputs)) for x in steps
    ])  # fmt: skip
