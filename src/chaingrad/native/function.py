"""Compiled functions of arrays, and a compiled short cut for a tape."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array, Data, Tensor
from chaingrad.native import machine
from chaingrad.native.lowering import lowered
from chaingrad.native.memory import ARENA, FIRST_ARGUMENT, aligned_empty, lay_out_arena
from chaingrad.native.plan import Call, Plan
from chaingrad.native.primitives import in_primitives, replayed, require
from chaingrad.ops.logic import blank
from chaingrad.tracing.runner import Runner
from chaingrad.tracing.simplify import Graph
from chaingrad.tracing.tape import Step

MOST_STEPS = 20_000
_MOST_COPIED = 1 << 15  # bytes. To copy a smaller array is quicker than to ask for its address.


def compiled(graphs: Sequence[Graph]) -> list[Function]:
    """Together, so that they share kernels. Their results must all be Steps."""
    target = machine.host()
    plans = [lowered(graph, target) for graph in graphs]
    kernels = dict.fromkeys([x for plan in plans for x, _ in plan.calls if type(x) is str])
    declarations = {line for plan in plans for line in plan.declarations}
    holds_gil = any(plan.needs_interpreter for plan in plans)
    code = machine.Code(list(kernels), sorted(declarations), target, holds_gil)
    return [Function(graph, plan, code) for graph, plan in zip(graphs, plans)]


class Function:
    """Takes the inputs of its graph, and gives the results, or None if it gave up."""

    def __init__(self, graph: Graph, plan: Plan, code: machine.Code) -> None:
        self.code, self._constants = code, plan.constants
        self.arena_bytes = lay_out_arena([call.views for call in plan.calls])
        self._inputs, self.results = (
            [blank(step.example) for step in steps] for steps in (graph.inputs, graph.results)
        )
        words, starts = list[int](), [0]
        self.by_numpy: list[Call] = []  # each ends one script, and the next begins after it
        for call in plan.calls:
            if isinstance(call.action, str):
                words += [code.address[call.action], *call.words]
            else:
                words.append(0)
                starts.append(len(words))
                self.by_numpy.append(call)
        self._words = np.array([*words, 0], np.int64)
        self.scripts = [ctypes.c_void_p(self._words.ctypes.data + 8 * start) for start in starts]
        self._idle: list[_Workspace] = []

    def __call__(self, inputs: Sequence[Data]) -> list[Data] | None:
        try:
            space = self._idle.pop()  # each call in progress has its own
        except IndexError:
            space = _Workspace(self.arena_bytes, self._inputs, self.results)
        for place, x in zip(space.inputs, inputs):
            place[...] = x
        for place in space.large_results:
            place.renew()
        fine = self.code.run(space.address, self.scripts[0])
        for call, script in zip(self.by_numpy, self.scripts[1:]) if self.by_numpy else ():
            fine = fine and space.take_step(call) and self.code.run(space.address, script)
        results = [take() for take in space.takers] if fine else None
        for place in space.large:
            place.array = None
        self._idle.append(space)
        return results


class _Large:
    """An array that is used where it is: for the length of a call, its address is in the row."""

    def __init__(self, row: Array, base: int, shape: Any, dtype: np.dtype[Any]) -> None:
        self._row, self._base, self._shape, self._dtype = row, base, shape, dtype
        self.array: Any = None

    def __setitem__(self, everything: Any, x: Array) -> None:
        if x.shape != self._shape:
            raise ValueError(f"This program was compiled for shape {self._shape}, not {x.shape}.")
        array = np.ascontiguousarray(x, self._dtype)
        self.array = array if array.flags.aligned else array.copy()
        self._row[self._base] = self.array.ctypes.data

    def renew(self) -> None:
        self[...] = np.empty(self._shape, self._dtype)


class _Workspace:
    def __init__(self, arena_bytes: int, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        self._row = np.zeros(FIRST_ARGUMENT + len(inputs) + len(results), np.int64)
        self.address = ctypes.c_void_p(self._row.ctypes.data)
        self._places: dict[int, Any] = {ARENA: aligned_empty((arena_bytes,), np.uint8)}
        for base, x in enumerate([*inputs, *results], FIRST_ARGUMENT):
            shape, dtype, is_large = x.shape, x.dtype, x.nbytes > _MOST_COPIED
            place = (
                _Large(self._row, base, shape, dtype) if is_large else aligned_empty(shape, dtype)
            )
            self._places[base] = place
        for base, place in self._places.items():
            self._row[base] = 0 if type(place) is _Large else place.ctypes.data
        places = list(self._places.values())[1:]
        self.inputs, outputs = places[: len(inputs)], places[len(inputs) :]
        self.large = [x for x in places if type(x) is _Large]
        self.large_results = [x for x in outputs if type(x) is _Large]
        self.takers = list(map(_taker, outputs))

    def take_step(self, call: Call) -> bool:
        """By NumPy. False if a user's Op gave another shape or type than when it was recorded."""
        step, (*operands, out) = call.action, [view.as_array(self._row) for view in call.views]
        assert type(step) is Step and step.op is not None
        copies = iter([x.copy()[()] for x in operands])  # an Op may keep or change what it is given
        given = [next(copies) if type(x) is Step else x for x in step.inputs]
        with np.errstate(all="ignore"):
            result = np.asarray(step.op.forward(*given, **step.settings))
        if fits := (result.shape, result.dtype) == (out.shape, out.dtype):
            out[...] = result
        return fits


def _taker(place: Any) -> Callable[[], Data]:
    if type(place) is _Large:
        return lambda: place.array
    return place.copy if place.ndim else partial(place.__getitem__, ())  # type: ignore[no-any-return]


def speed_up(runner: Runner) -> None:
    """Give it a short cut in machine code, unless it is too long to repay that."""
    if not 0 < len(runner.graph.steps) <= MOST_STEPS:
        return

    def unguarded(*inputs: Tensor) -> list[Tensor]:
        results = replayed(runner.graph, inputs)
        for place in runner.watched:
            require(results[place] == results[place])  # a NaN here needs the guard
        return results[: len(runner.tape.results)]

    graph = in_primitives(unguarded, [step.example for step in runner.graph.inputs])
    fixed = [(i, x) for i, x in enumerate(graph.results) if type(x) is not Step]
    (function,) = compiled([graph._replace(results=[x for x in graph.results if type(x) is Step])])

    def with_constants(inputs: Sequence[Data]) -> list[Data] | None:
        if (results := function(inputs)) is not None:
            for i, x in fixed:
                results.insert(i, x.copy() if type(x) is np.ndarray else x)
        return results

    runner.shortcut = with_constants if fixed else function.__call__
