"""Where arrays live: a view is strides into a buffer, and temporary buffers share one arena."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import Array, DType, Shape

# Each call has a row of addresses, which begins with these. Then come its inputs and results.
SCRIPT, WANTED, ZERO, ARENA, FIRST_ARGUMENT = range(5)
CACHE_LINE = 64


@dataclass(eq=False)
class Buffer:
    nbytes: int
    base: int = ARENA  # which address in the row it is measured from
    start: int = 0  # in bytes
    inside: Buffer | None = None  # the buffer that it is measured from, once it is part of one

    def root(self) -> tuple[Buffer, int]:
        buffer, start = self, self.start
        while buffer.inside is not None:
            buffer = buffer.inside
            start += buffer.start
        return buffer, start


class View(NamedTuple):
    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape  # in elements, and so is the offset
    offset: int = 0

    @classmethod
    def new(cls, shape: Shape, dtype: DType, base: int = ARENA, start: int = 0) -> View:
        buffer = Buffer(math.prod(shape) * dtype.itemsize, base, start)
        return cls(buffer, dtype, shape, in_c_order(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        wanted = in_c_order(self.shape)
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted))

    @property
    def address(self) -> tuple[int, int]:
        """Its base, and how many bytes past that it begins."""
        root, start = self.buffer.root()
        return root.base, start + self.offset * self.dtype.itemsize

    def through(self, function: Callable[[Array], Any]) -> View | None:
        """What one of NumPy's functions makes of it, unless that takes a copy."""
        memory = np.empty(self.buffer.nbytes // self.dtype.itemsize, np.uint8)
        result = function(np.ndarray(self.shape, np.uint8, memory, self.offset, self.strides))
        if not np.may_share_memory(result, memory):
            return None
        offset = result.ctypes.data - memory.ctypes.data
        return View(self.buffer, self.dtype, result.shape, result.strides, offset)

    def shaped(self, shape: Sequence[int], strides: Sequence[int]) -> View:
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset)

    def broadcast_to(self, shape: Shape) -> View:
        kept = [stride * (n > 1) for n, stride in zip(self.shape, self.strides)]
        return self.shaped(shape, [0] * (len(shape) - len(kept)) + kept)

    def along(self, axes: Sequence[int]) -> View:
        """With these axes in this order, at index 0 of any others."""
        return self.shaped([self.shape[i] for i in axes], [self.strides[i] for i in axes])

    def sliced(self, axis: int, start: int, length: int) -> View:
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return self._replace(shape=shape, offset=self.offset + start * self.strides[axis])

    def moved_to(self, place: View) -> bool:
        """Have whatever computes it write straight to `place`, if it can."""
        buffer, itemsize = self.buffer, self.dtype.itemsize
        is_free = buffer.base == ARENA and buffer.inside is None and self.dtype == place.dtype
        fits = self.size * itemsize == buffer.nbytes and self.size == place.size
        if moved := is_free and fits and self.is_contiguous and place.is_contiguous:
            buffer.inside, buffer.start = place.buffer, place.offset * itemsize
        return moved


def in_c_order(shape: Shape) -> Shape:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def merged(views: Sequence[View]) -> list[View]:
    """Views of one shape, with as few axes as all their strides allow, and at least one."""
    lengths, steps = [1], [[0] * len(views)]
    for axis, n in enumerate(views[0].shape):
        strides = [view.strides[axis] for view in views]
        if n > 1 and (lengths == [1] or steps[-1] == [n * stride for stride in strides]):
            lengths[-1], steps[-1] = lengths[-1] * n, strides
        elif n > 1:
            lengths, steps = [*lengths, n], [*steps, strides]
    return [v.shaped(lengths, s) for v, s in zip(views, zip(*steps))]


def lay_out_arena(calls: Sequence[Sequence[View]]) -> int:
    """Give each temporary a place that is its own from its first call to its last. The size."""
    roots = [dict.fromkeys([view.buffer.root()[0] for view in views]) for views in calls]
    last_use = {buffer: i for i, buffers in enumerate(roots) for buffer in buffers}
    free, placed, top = defaultdict[int, list[int]](list), set(), 0
    for i, buffers in enumerate(roots):
        sizes = {b: -(-b.nbytes // CACHE_LINE) * CACHE_LINE for b in buffers if b.base == ARENA}
        for buffer, size in sizes.items():
            if buffer not in placed:
                placed.add(buffer)
                buffer.start, top = (free[size].pop(), top) if free[size] else (top, top + size)
        for buffer, size in sizes.items():
            if last_use[buffer] == i:
                free[size].append(buffer.start)
    return top


def aligned_empty(shape: Shape, dtype: DTypeLike) -> Array:
    """A vector that straddles two cache lines takes twice as long to move."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)
