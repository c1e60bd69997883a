"""A program being lowered: where each value is, and the calls that compute them, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, DType, Shape
from chaingrad.native.arithmetic import Recipe, combined
from chaingrad.native.kernel import Cursor, Kernel, Vector
from chaingrad.native.memory import ZERO, View, in_c_order, merged
from chaingrad.tracing.simplify import Graph
from chaingrad.tracing.tape import Step

_MOST_FUSED = 48  # steps in one loop; more would run out of registers


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and self.vector_bytes < 64 else 32


class Call(NamedTuple):
    action: str | Step  # a kernel's text, or a step that NumPy takes
    operands: Sequence[View | int]

    @property
    def views(self) -> list[View]:
        return [x for x in self.operands if isinstance(x, View)]

    @property
    def words(self) -> list[int]:
        return [word for x in self.operands for word in (x.address if isinstance(x, View) else [x])]


class Plan:
    """Elementwise steps wait, by shape, until something needs one. Then they share a loop."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.target = target
        self.calls: list[Call] = []
        self.declarations: set[str] = set()
        self.constants: dict[int, Array] = {}  # by address
        self.needs_interpreter = False  # it calls code that may raise Python's errors
        self.views: dict[Step, View] = {}
        # Sliding windows, in order but with more axes. A product needs no copy of them.
        self.uncopied: dict[Step, View] = {}
        self._waiting: dict[Shape, dict[Step, Recipe]] = {}
        self._copies: dict[tuple[View, DType], View] = {}
        used = [*graph.results, *[x for step in graph.steps for x in step.inputs]]
        self._uses = Counter([x for x in used if type(x) is Step])

    def lanes(self, *dtypes: DType) -> int:
        return self.target.vector_bytes // max(4, *[dtype.itemsize for dtype in dtypes])

    def add(self, kernel: Kernel) -> None:
        self.declarations |= kernel.declarations
        self.calls.append(Call(kernel.text(), kernel.operands))

    def view(self, item: Any) -> View:
        """Where a step's value or a constant is."""
        if type(item) is not Step:
            array = np.require(item, requirements=["C", "A"])
            self.constants[array.ctypes.data] = array
            return View.new(array.shape, array.dtype, ZERO, array.ctypes.data)
        if item in self.uncopied:
            return self.reshaped(self.uncopied[item], item.shape)
        if item not in self.views:
            self._fuse(item.shape)
        return self.views[item]

    def halves(self, item: Any) -> tuple[View, View] | None:
        """An uncopied matrix, as the axes that make its rows and those that make its columns."""
        if type(item) is Step and item in self.uncopied and len(item.shape) == 2:
            view = self.uncopied[item]
            axes = range(len(view.shape))
            for split in axes:
                if view.along(axes[:split]).size == item.shape[0]:
                    return view.along(axes[:split]), view.along(axes[split:])
        return None

    def new(self, step: Step) -> View:
        self.views[step] = View.new(step.shape, step.example.dtype)
        return self.views[step]

    def contiguous(self, view: View, dtype: DType | None = None) -> View:
        dtype = view.dtype if dtype is None else dtype
        if view.is_contiguous and view.dtype == dtype:
            return view
        if (view, dtype) not in self._copies:
            self._copies[view, dtype] = View.new(view.shape, dtype)
            self.copy(view, self._copies[view, dtype])
        return self._copies[view, dtype]

    def reshaped(self, x: View, shape: Shape) -> View:
        if not x.is_contiguous and (view := x.through(lambda array: array.reshape(shape))):
            return view
        return self.contiguous(x).shaped(shape, in_c_order(shape))

    def put(self, view: View, place: View) -> None:
        if not view.moved_to(place):
            self.copy(view, place)

    def copy(self, view: View, place: View, adding: bool = False) -> None:
        kernel, views = Kernel(), merged([place, view.broadcast_to(place.shape)])
        to, source = map(kernel.operand, views)
        self.move(kernel, views[0].shape, to, source, adding)
        self.add(kernel)

    def move(self, kernel: Kernel, shape: Shape, to: Cursor, source: Cursor, adding: bool) -> None:
        for (place, origin), width in self._each_vector(kernel, shape, [to], [source], not adding):
            x = kernel.cast(kernel.load(origin, width, source.strides[-1]), to.dtype)
            kernel.store(
                place, combined(kernel, np.add, kernel.load(place, width, 1), x) if adding else x
            )

    def _each_vector(
        self,
        kernel: Kernel,
        shape: Shape,
        written: Sequence[Cursor],
        read: Sequence[Cursor],
        overlap: bool = True,
    ) -> Iterator[tuple[list[Cursor], int]]:
        cursors = [*written, *read]
        lanes = self.lanes(*[x.dtype for x in cursors if x.strides[-1]] or [np.dtype(float)])
        if any(x.strides[-1] != 1 for x in written):
            lanes = 1
        elif any(x.strides[-1] not in (0, 1) for x in read):  # those load a lane at a time
            lanes = 4
        for rows in kernel.loops(shape[:-1], cursors):
            for start, width in kernel.chunks(shape[-1], lanes, overlap):
                yield [kernel.at(row, start) for row in rows], width

    # Fused loops

    def defer(self, step: Step, recipe: Recipe) -> None:
        for item in step.inputs:
            if type(item) is Step and item.shape != step.shape:
                self.view(item)
        waiting = self._waiting.setdefault(step.shape, {})
        waiting[step] = recipe
        if len(waiting) == _MOST_FUSED:
            self._fuse(step.shape)

    def catch_up(self) -> None:
        for shape in list(self._waiting):
            self._fuse(shape)

    def _fuse(self, shape: Shape) -> None:
        recipes = self._waiting.pop(shape)
        inside = Counter([x for step in recipes for x in step.inputs if type(x) is Step])
        written = [step for step in recipes if self._uses[step] > inside[step]]
        operands = {
            id(x): x for step in recipes for x in step.inputs if type(x) is Step or np.ndim(x)
        }
        read = [x for x in operands.values() if type(x) is not Step or x not in recipes]
        views = [*map(self.new, written), *[self.view(x).broadcast_to(shape) for x in read]]
        kernel, views = Kernel(), merged(views)
        cursors, count = list(map(kernel.operand, views)), len(written)
        for places, width in self._each_vector(
            kernel, views[0].shape, cursors[:count], cursors[count:]
        ):
            values: dict[int, Vector] = {
                id(item): kernel.load(place, width, view.strides[-1])
                for item, place, view in zip(read, places[count:], views[count:])
            }
            for step, (dtypes, compute) in recipes.items():
                given = [
                    kernel.cast(values[id(x)], dtype)
                    if id(x) in values
                    else kernel.number(x, dtype, width)
                    for x, dtype in zip(step.inputs, dtypes)
                ]
                values[id(step)] = kernel.cast(compute(kernel, *given), step.example.dtype)
            for step, place in zip(written, places):
                kernel.store(place, values[id(step)])
        self.add(kernel)
