"""Compiled functions of arrays, and a Runner that uses one."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, Data, Tensor, has_nan
from chaingrad.native import machine
from chaingrad.native.by_numpy import NumPyStep
from chaingrad.native.drivers import DONE, UNSUITABLE, wanted
from chaingrad.native.lowering import lowered
from chaingrad.native.memory import (
    ARENA,
    FIRST_ARGUMENT,
    SCRIPT,
    WANTED,
    aligned_empty,
    lay_out_arena,
)
from chaingrad.native.plan import Plan
from chaingrad.native.primitives import in_primitives, replayed, require
from chaingrad.ops.logic import blank
from chaingrad.tracing.runner import Runner
from chaingrad.tracing.simplify import Graph
from chaingrad.tracing.tape import Step

MOST_STEPS = 20_000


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
        self._scalar_inputs, self._scalar_results = (
            [i for i, x in enumerate(each) if not x.ndim] for each in (self._inputs, self.results)
        )
        self._shapes, self._dtypes = (
            [getattr(x, a) for x in self.results] for a in ("shape", "dtype")
        )
        self._wanted = wanted([*self._inputs, *self.results])
        words, starts = list[int](), [0]
        self.by_numpy: list[NumPyStep] = []  # each ends one script, and the next begins after it
        for call in plan.calls:
            if isinstance(call.action, str):
                words += [code.address[call.action], *call.words]
            else:
                words.append(0)
                starts.append(len(words))
                self.by_numpy.append(NumPyStep(call.action, call.views))
        self._words = np.array([*words, 0], np.int64)
        self.scripts = [self._words.ctypes.data + 8 * start for start in starts]
        self._idle: list[_Workspace] = []

    def call(self, inputs: Sequence[Data]) -> list[Data] | None:
        try:
            space = self._idle.pop()  # each call in progress has its own
        except IndexError:
            space = self._workspace()
        if self._scalar_inputs:
            inputs = list(inputs)
            for i in self._scalar_inputs:
                inputs[i] = np.asarray(inputs[i], self._inputs[i].dtype)
        results = list(map(np.empty, self._shapes, self._dtypes))
        outcome = self.code.call(space.address, (*inputs, *results))
        if outcome == UNSUITABLE:
            inputs = list(map(_suitable, inputs, self._inputs))
            outcome = self.code.call(space.address, (*inputs, *results))
        if self.by_numpy:
            memory = space.arena, *inputs, *results
            for step, script in zip(self.by_numpy, self.scripts[1:]):
                fine = outcome == DONE and step.take(memory)
                outcome = fine and self.code.run(space.address, script)
        self._idle.append(space)
        for i in self._scalar_results:
            results[i] = results[i][()]
        return results if outcome == DONE else None

    def _workspace(self) -> _Workspace:
        arena = aligned_empty((self.arena_bytes,), np.uint8)
        row = np.zeros(FIRST_ARGUMENT + len(self._inputs) + len(self.results), np.int64)
        row[[SCRIPT, WANTED, ARENA]] = self.scripts[0], self._wanted.ctypes.data, arena.ctypes.data
        return _Workspace(row, ctypes.c_void_p(row.ctypes.data), arena)


class _Workspace(NamedTuple):
    row: Array
    address: ctypes.c_void_p
    arena: Array


def _suitable(x: Array, like: Array) -> Array:
    if type(x) is np.ndarray and x.dtype is like.dtype and x.flags.c_contiguous and x.flags.aligned:
        return x
    copy = np.empty(x.shape, like.dtype)
    copy[...] = x
    return copy


def speed_up(runner: Runner) -> None:
    """Have it compute in machine code, unless it is too long to repay that."""
    if not 0 < len(runner.graph.steps) <= MOST_STEPS:
        return
    watched = [runner.graph.results[place] for place in runner.watched]
    if any(type(x) is not Step and has_nan(x) for x in watched):  # every call needs the guard
        return

    def unguarded(*inputs: Tensor) -> list[Tensor]:
        results = replayed(runner.graph, inputs)
        for place in runner.watched:
            require(results[place] == results[place])  # a NaN here needs the guard
        return results[: len(runner.tape.results)]

    graph = in_primitives(unguarded, [step.example for step in runner.graph.inputs])
    fixed = [(i, x) for i, x in enumerate(graph.results) if type(x) is not Step]
    (function,) = compiled([graph._replace(results=[x for x in graph.results if type(x) is Step])])

    call, by_numpy = function.call, runner.compute

    def compute(inputs: Sequence[Data]) -> Sequence[Data]:
        if (results := call(inputs)) is None:
            return by_numpy(inputs)
        for i, x in fixed:
            results.insert(i, x.copy() if type(x) is np.ndarray else x)
        return results

    runner.compute = compute
