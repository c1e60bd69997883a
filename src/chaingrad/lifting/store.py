"""The memory behind a writable array and its views. A read or a write costs the size of its slice.

Until a Value is written to it, `memory` holds the numbers themselves. From then on it holds each
element's place in `whole`, in the same layout. Either way NumPy makes the views, so what aliases
what is NumPy's answer.
"""

import itertools
import weakref
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array, Data, Tensor
from chaingrad.core.following import CannotFollow
from chaingrad.core.indexing import Key
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.ops.elementwise import in_c_order
from chaingrad.ops.selection import assign, at_set, spread

_SHIFT = 32  # an entry of the log is a piece's number, and then an offset in that piece
_OFFSET = (1 << _SHIFT) - 1
_FEW = 5


class Store:
    __slots__ = (
        "_flat", "_numbering", "_ones", "_pieces", "_sources", "borrowed", "dtype", "held",
        "memory", "sharers", "turn", "unseen_holders", "version", "whole",
    )  # fmt: skip

    def __init__(self, content: Tensor, borrowed: bool = False, held: bool = False) -> None:
        self.memory: Any = None if isinstance(content, Node) else content
        self.whole: Tensor = content if self.memory is None else None  # before the log's writes
        self.dtype = content.dtype
        self.borrowed = borrowed  # `memory` is someone else's, and is copied before a write
        self.held = held  # it was computed from Values that the user holds
        self.version = self.turn = 0
        self.sharers: list[set[Store]] = []  # of libraries' objects, to be told if `memory` is left
        self.unseen_holders: list[weakref.ref[Array]] = []  # arrays that would miss a write
        self._sources: Any = None  # for each place, its entry in the log

    def places(self) -> Array:
        if self.memory is None:
            self.memory = _places_like(data_of(self.whole))
        return self.memory  # type: ignore[no-any-return]

    def _refuse_if_held(self) -> None:
        while self.unseen_holders:
            if self.unseen_holders.pop()() is not None:
                raise CannotFollow(
                    "This array cannot be written to while a library's object holds it. "
                    "Give that object a copy."
                )

    def own(self) -> None:
        self._refuse_if_held()
        if self.borrowed:
            self._move_to(self.memory.copy("K"))

    def follow(self) -> None:
        """Get ready to hold Values."""
        self._refuse_if_held()
        if self.whole is None:
            self.whole = self.memory.copy("K")
            self._move_to(_places_like(self.memory))

    def _move_to(self, memory: Array) -> None:
        self.memory, self.borrowed = memory, False
        while self.sharers:
            self.sharers.pop().add(self)

    def is_dense_for(self, count: int) -> bool:
        """Whether `whole` is up to date. For a large slice, it costs little to make it so."""
        if self._sources is not None and 4 * count >= self._sources.size:
            self.replace(self._with_writes())
        return self._sources is None

    def _with_writes(self) -> Tensor:
        if len(self._pieces) > _FEW or len(self._ones) < len(self._pieces) - 1:
            return self._gather(self._sources).reshape(self.whole.shape)
        whole = self.whole  # as after a stencil's boundary is set
        for place, value in zip(self._ones, self._pieces[1:]):
            key = tuple(map(int, np.unravel_index(place, whole.shape)))
            whole = assign(whole, value, key=key)
        return whole

    def replace(self, value: Tensor) -> None:
        value = spread(value, self.whole.shape, self.dtype)
        if value.ndim > 1 and self.places().flags.c_contiguous:
            value = in_c_order(value)
        self.whole, self._sources = value, None
        self._pieces: list[Tensor] = []

    def read_one(self, place: Any) -> Tensor:
        if self._sources is None:
            return self.whole[np.unravel_index(place, self.whole.shape)]
        source = self._sources.item(place)
        piece = self._pieces[source >> _SHIFT]
        return self._flattened(source >> _SHIFT)[source & _OFFSET] if piece.ndim else piece

    def read(self, places: Array) -> Tensor:
        if places.ndim > 1 and (axes := axes_by_stride(places)):
            return self.read(places.transpose(axes)).transpose(np.argsort(axes))
        if not places.size:
            return np.zeros(places.shape, self.dtype)
        if self._sources is None:
            self._start_log()
        sources = self._sources[places]
        number = sources.item(0) >> _SHIFT
        if self._numbering.get(number) == sources.tobytes():  # as it was written, as a row is
            piece = self._pieces[number]
            return piece if piece.shape == places.shape else piece.reshape(places.shape)
        value = self._gather(sources)
        self._log(places, value)  # so that reading it again costs one step
        return value

    def write_one(self, place: Any, value: Tensor) -> None:
        if self._sources is None:
            self._start_log()
        self._sources[place] = len(self._pieces) << _SHIFT
        self._pieces.append(value)
        self._ones.append(place)
        self.version += 1

    def write(self, places: Array, value: Tensor, key: Key = None) -> None:
        """`key`, if there is one, picks the same places from `whole`."""
        if key is not None and self._sources is None and 4 * places.size >= self.whole.size:
            self.whole = at_set(self.whole, key, value)
        else:
            self._log(places, value)
        self.version += 1

    def _start_log(self) -> None:
        self._sources = np.arange(self.whole.size, dtype=np.int64)
        self._pieces = [self.whole]
        self._ones: list[int] = []  # the places of the elements written one at a time
        self._flat: dict[int, Tensor] = {}
        self._numbering: dict[int, bytes] = {}

    def _log(self, places: Array, value: Tensor) -> None:
        if self._sources is None:
            self._start_log()
        first = len(self._pieces) << _SHIFT
        numbering = np.arange(first, first + value.size, dtype=np.int64).reshape(value.shape)
        self._sources[places] = numbering
        self._numbering[len(self._pieces)] = numbering.tobytes()
        self._pieces.append(value)

    def _flattened(self, number: int) -> Tensor:
        if number not in self._flat:
            piece = self._pieces[number]
            self._flat[number] = piece if piece.ndim == 1 else piece.reshape(piece.size)
        return self._flat[number]

    def _gather(self, sources: Array) -> Tensor:
        """Join what is needed of each piece, in the log's order, and then put that in place."""
        distinct, order = np.unique(sources.ravel(), return_inverse=True)
        numbers = distinct >> _SHIFT
        starts = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist()]
        groups = zip(numbers[starts].tolist(), starts, [*starts[1:], len(numbers)])
        parts = []
        for is_array, run in itertools.groupby(groups, lambda x: self._pieces[x[0]].ndim > 0):
            if not is_array:
                parts.append(np.stack([self._pieces[number] for number, _, _ in run]))
            for number, start, stop in run if is_array else ():
                flat, offsets = self._flattened(number), distinct[start:stop] & _OFFSET
                first, last = offsets.item(0), offsets.item(-1) + 1
                needed = slice(first, last) if last - first == len(offsets) else offsets
                parts.append(flat if len(offsets) == flat.size else flat[needed])
        joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
        if len(distinct) == sources.size and (order[1:] > order[:-1]).all():
            return joined if sources.ndim == 1 else joined.reshape(sources.shape)
        return joined[order.reshape(sources.shape)]


def axes_by_stride(array: Array) -> list[int]:
    """From the slowest in memory to the quickest; none if they are in that order, which is C's."""
    if array.flags.c_contiguous:
        return []
    moving = [i for i in range(array.ndim) if array.shape[i] > 1 and array.strides[i]]
    ordered = iter(sorted(moving, key=lambda axis: -abs(array.strides[axis])))
    axes = [next(ordered) if axis in moving else axis for axis in range(array.ndim)]
    return axes if axes != sorted(axes) else []


def laid_out_like(x: Tensor, array: Array) -> Tensor:
    if x.ndim < 2 or not (axes := axes_by_stride(array)):
        return in_c_order(x)
    return in_c_order(x.transpose(axes)).transpose(np.argsort(axes))


def _places_like(data: Data) -> Array:
    places = np.empty_like(data, np.intp)
    places[...] = np.arange(data.size).reshape(data.shape)
    return places


def root_of(array: Any) -> Any:
    """The array that owns a view's memory."""
    root = array
    while (array := getattr(array, "base", None)) is not None:
        root = array if isinstance(array, np.ndarray) else root
    return root


def rebased(view: Array, old: Array, new: Array) -> Array:
    """The view of `new` that `view` is of `old`. The two have one layout, and no gaps."""
    if not view.size:
        return np.empty(view.shape, new.dtype)
    offset = (view.ctypes.data - old.ctypes.data) // old.itemsize * new.itemsize
    strides = [stride // old.itemsize * new.itemsize for stride in view.strides]
    flat = new.ravel("K")[offset // new.itemsize :]
    return np.lib.stride_tricks.as_strided(flat, view.shape, strides)
