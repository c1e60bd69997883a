"""Writable: what a twin has in place of an array. It can be assigned to, and its views alias it."""

from __future__ import annotations

import operator
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import Array, Data, DType, Settings, Shape, Tensor
from chaingrad.core.callers import is_choosing_by_type, is_type_test_by_user
from chaingrad.core.dispatch import Function
from chaingrad.core.following import CannotFollow
from chaingrad.core.indexing import Key, index
from chaingrad.core.modes import MODE, switched
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind, Record, StandIn
from chaingrad.core.scopes import in_a_module
from chaingrad.core.surface import Surface
from chaingrad.lifting import library, views
from chaingrad.lifting.store import Store, rebased, root_of
from chaingrad.ops.composing import holds_stand_ins, tensor
from chaingrad.ops.selection import at_set

_INTEGERS = {int, np.int64}
_PLAIN_KEYS = {*_INTEGERS, slice}
_AS_IT_IS = nullcontext()


def _recording() -> AbstractContextManager[None]:
    """What is read under no_grad is kept for later reads, so it must keep its graph."""
    return _AS_IT_IS if MODE.get().recording else switched(recording=True)


def _in_place(operation: Callable[[Any, Any], Any], native: Callable[[Any, Any], Any]) -> Any:
    def update(self: Writable, other: Tensor) -> Tensor:
        store, given = self.store, library.down(other)
        if self.key is None and not store.held:
            self.refuse_if_read_only()
        if store.whole is None and not holds_stand_ins(given):
            store.own()
            native(self.window, given)
            return self
        result = operation(self, other)
        if store.held and in_a_module():  # where these are Values, which rebind
            return result
        if result.shape != self.shape or not np.can_cast(result.dtype, self.dtype, "same_kind"):
            if store.held:
                return result
            native(np.zeros(self.shape, self.dtype), np.ones(result.shape, result.dtype))
        self.assign(..., result)
        if not store.held:
            return self
        store.turn += 1
        return Writable(store, self.window, self.how, self.key)

    return update


class Writable(Surface):
    """`how` makes it from the store's whole array, and `key` does if it is a plain index."""

    __slots__ = ("_memory", "_read", "_turn", "_version", "_view", "how", "key", "store")
    _rank = 4

    def __init__(
        self,
        store: Store,
        view: Array | None = None,
        how: tuple[Callable[[Any], Any], ...] | None = (),
        key: Key = ...,
        memory: Array | None = None,  # that `view` is of, if the store may have left it
    ) -> None:
        self.store, self.how, self.key = store, how, key
        self._view: Any = store.memory if view is None else view
        self._memory = store.memory if memory is None else memory
        self._version, self._turn = -1, store.turn

    @property
    def window(self) -> Array:
        """Its part of the store's memory."""
        if self._memory is None:
            self._view = self._memory = self.store.places()
        elif self._memory is not self.store.memory:
            memory = self.store.memory
            whole = self.key is ... and self.how == ()
            self._view = memory if whole else rebased(self._view, self._memory, memory)
            self._memory = memory
        return self._view  # type: ignore[no-any-return]

    @property
    def shape(self) -> Shape:
        return (self.store.whole if self._view is None else self._view).shape  # type: ignore[no-any-return]

    @shape.setter
    def shape(self, shape: Shape) -> None:
        self._view, self.how, self.key = self.window.view(), None, None
        self._view.shape, self._version = shape, -1

    @property
    def dtype(self) -> DType:
        return self.store.dtype  # type: ignore[no-any-return]

    def value(self) -> Tensor:
        """What it holds now: a Value, or an array that the caller must not write to."""
        store = self.store
        if store.whole is None:
            return self.window
        if self._turn != store.turn:
            raise CannotFollow(_BOTH_READINGS)
        if self._version != store.version:
            if self.key is ... and not store.version:
                return store.whole
            with _recording():
                if self.how is not None and store.is_dense_for(self.size):
                    self._read = store.whole
                    for step in self.how:
                        self._read = step(self._read)
                else:
                    self._read = store.read(self.window)
            self._version = store.version
        return self._read

    def last_read(self) -> Tensor:
        """`value()` if that takes no new step, and otherwise None."""
        if self.key is ... and not self.store.version:
            return self.store.whole
        return self._read if self._version == self.store.version else None

    def moved(self, function: Callable[[Any], Any], on_values: bool = True) -> Any:
        """What a function that only moves elements makes of it: a view wherever NumPy's is."""
        if self._turn != self.store.turn:
            raise CannotFollow(_BOTH_READINGS)
        return self._holding(function(self.window), function if on_values else None)

    def _holding(self, view: Any, how: Callable[[Any], Any] | None, key: Key = None) -> Any:
        store = self.store
        if type(view) is not np.ndarray:
            return view if store.whole is None else store.read_one(view)
        if root_of(view) is root_of(store.memory):
            steps = (*self.how, how) if how and self.how is not None and len(self.how) < 4 else None
            return Writable(store, view, steps, key)
        if store.whole is None:
            return Writable(Store(view))
        with _recording():
            dense = how and self.key is ... and store.is_dense_for(view.size)
            return library.up(how(store.whole) if how and dense else store.read(view), store.held)

    def __getitem__(self, key: Key) -> Any:
        store = self.store
        if type(key) not in _PLAIN_KEYS and not (
            type(key) is tuple and _INTEGERS.issuperset(map(type, key))
        ):
            key = library.down(key)
            if holds_stand_ins(key):
                return library.up(index(self.value(), key), store.held)
        if self._turn != store.turn:
            raise CannotFollow(_BOTH_READINGS)
        view = self.window[key]
        if type(view) is np.ndarray:
            return self._holding(view, operator.itemgetter(key), key if self.key is ... else None)
        if store.whole is None:
            return view
        return store.whole[key] if self.key is ... and not store.version else store.read_one(view)

    def __setitem__(self, key: Key, value: Tensor) -> None:
        store = self.store
        if self.key is None:
            self.refuse_if_read_only()
        if isinstance(value, Node) and store.whole is not None and type(key) in _INTEGERS:
            place, data = self.window[key], data_of(value)
            if type(place) is not np.ndarray and type(data) is store.dtype.type:
                return store.write_one(place, value)
        self._turn = store.turn
        return self.assign(key, value)

    def refuse_if_read_only(self) -> None:
        """As NumPy makes a broadcast or a diagonal."""
        if not self.store.borrowed and not self.window.flags.writeable:
            raise ValueError("assignment destination is read-only")

    def assign(self, key: Key, value: Tensor) -> None:
        store, key = self.store, key if type(key) in _INTEGERS else library.down(key)
        is_own_part = type(value) is Writable and value.store is store and value.key is key
        if is_own_part and self.key is ... and key is not ...:
            return  # the end of `a[key] += x`, which has been done
        value = library.down(value)
        if holds_stand_ins(key):  # in `trace`, where a mask or an index is not yet known
            if getattr(key, "dtype", None) == np.bool_ and not np.ndim(value):
                mask = key.reshape(key.shape + (1,) * (self.ndim - key.ndim))
                return self.assign(..., np.where(mask, value, self.value()))
            return self.assign(..., at_set(self.value(), key, value))
        if holds_stand_ins(value):
            value = tensor(value)
            value = value if value.dtype == store.dtype else value.astype(store.dtype)
        if store.whole is None and not isinstance(value, Node):
            store.own()
            self.window[key] = value
            return
        store.follow()
        value = value if isinstance(value, Node) else np.array(value, store.dtype)[()]
        places = self.window[key]
        with _recording():
            if type(places) is not np.ndarray:
                store.write_one(places, value.reshape(()) if value.ndim else value)
            elif self.key is ... and (key is ... or (type(key) is slice and key == slice(None))):
                store.replace(value)
                store.version += 1
            else:
                store.write(
                    places, value, key if self.key is ... else self.key if key is ... else None
                )

    # The protocols of a stand-in

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        operands, held = [], False
        for x in inputs:
            if type(x) is Writable:
                held = held or x.store.held
                x = x.value()
            elif isinstance(x, Node):
                held = held or bool(x.ndim) or x.is_state
            elif type(x) is not float and type(x) is not int:
                x = library.down(x)
                x = tensor(x) if type(x) in (list, tuple) and holds_stand_ins(x) else x
            operands.append(x)
        result = op(*operands, **settings)
        if isinstance(result, Node):
            if result.ndim > 1 and op.kind is Kind.ELEMENTWISE and any(map(_is_broadcast, inputs)):
                seen = [x for x in inputs if isinstance(x, Writable | Node)]
                result = views.as_numpy_gives(result, op.forward, inputs, settings, seen)
            return Writable(Store(result, held=held)) if result.ndim else result
        return library.up(result, sources=inputs)

    def _value(self) -> Tensor:
        return self.value()

    def _call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return library.call(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return library.call(
            ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs
        )

    def _plain(self, how: str, advice: str | None = None) -> Data:
        value = self.value()
        return value._plain(how, advice) if isinstance(value, StandIn) else value  # noqa: SLF001

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = super().__array__(dtype)
        if not copy and array.dtype == self.dtype:
            self.store.unseen_holders.append(weakref.ref(array))
        return array

    # What an array has, and a Value has not or has otherwise

    __iadd__, __isub__ = (
        _in_place(operator.add, operator.iadd),
        _in_place(operator.sub, operator.isub),
    )
    __imul__ = _in_place(operator.mul, operator.imul)
    __itruediv__ = _in_place(operator.truediv, operator.itruediv)
    __ifloordiv__ = _in_place(operator.floordiv, operator.ifloordiv)
    __imod__, __ipow__ = (
        _in_place(operator.mod, operator.imod),
        _in_place(operator.pow, operator.ipow),
    )
    __imatmul__ = _in_place(operator.matmul, operator.imatmul)
    __iand__, __ior__ = (
        _in_place(operator.and_, operator.iand),
        _in_place(operator.or_, operator.ior),
    )
    __ixor__ = _in_place(operator.xor, operator.ixor)

    def __lshift__(self, other: Tensor) -> Any:
        return np.left_shift(self, other)

    def __rshift__(self, other: Tensor) -> Any:
        return np.right_shift(self, other)

    def __index__(self) -> int:
        return operator.index(self.value())

    def __contains__(self, item: object) -> bool:
        return bool(np.any(self == item))

    @property
    def T(self) -> Any:
        return self.moved(np.transpose)

    @property
    def data(self) -> Any:
        return self.value().data

    @data.setter
    def data(self, data: Tensor) -> None:
        self.value().data = data

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, values: Tensor) -> None:
        Flat(self)[:] = values

    @property
    def real(self) -> Any:
        return self

    @real.setter
    def real(self, values: Tensor) -> None:
        self[...] = values

    def copy(self, order: Any = "C") -> Any:
        return np.copy(self, order)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy("K")

    def __reduce__(self) -> Any:
        value = self.value()
        return (value if isinstance(value, Node) else value.copy()).__reduce__()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        frame = sys._getframe(1)
        return np.ndarray if is_choosing_by_type(frame) or is_type_test_by_user(frame) else Writable

    @property
    def base(self) -> Writable | None:
        return None if self.key is ... and self.how == () else Writable(self.store)

    @property
    def strides(self) -> Shape:
        return tuple([n // self.window.itemsize * self.itemsize for n in self.window.strides])

    @property
    def flags(self) -> Any:
        return self.window.view().flags  # so that setting one locks nothing

    def setflags(self, *args: Any, **kwargs: Any) -> None:
        """A lock changes nothing in code that keeps to it."""

    def conj(self) -> Any:
        return self

    conjugate = conj

    def view(self, dtype: Any = np.ndarray) -> Any:
        if (dtype := library.down(dtype)) is np.ndarray or self.dtype == dtype:
            return self[...]
        raise CannotFollow("An array's bits cannot be viewed as another type. Use astype.")

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Any:
        return library.call(np.array if copy else np.asarray, (self, dtype), {})

    def item(self, *place: Any) -> Any:
        element = self.flat[place[0] if place else 0] if len(place) < 2 else self[place]
        self.window.item(*place)  # NumPy's own refusals
        return element if isinstance(element, Node) else element.item()

    def tolist(self) -> Any:
        if self.store.whole is None or not self.ndim:
            return self.item() if not self.ndim else self.window.tolist()
        return [x.tolist() if type(x) is Writable or not isinstance(x, Node) else x for x in self]

    def fill(self, value: Tensor) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = np.sort(self, *args, **kwargs)

    def partition(self, *args: Any, **kwargs: Any) -> None:
        self[...] = np.partition(self, *args, **kwargs)

    def compress(self, condition: Tensor, axis: int | None = None) -> Any:
        return library.call(np.compress, (condition, self, axis), {})

    def resize(self, *args: Any, **kwargs: Any) -> None:
        raise CannotFollow("An array cannot change its size in place. Use np.resize or np.pad.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not hasattr(np.ndarray, name):  # a Value's own
            return getattr(self.value(), name)
        if not callable(getattr(np.ndarray, name)):
            return getattr(np.empty_like(self.window, self.dtype), name)
        if (function := getattr(np, name, None)) is None:
            return getattr(self._plain(f".{name}()", "Keep to arrays."), name)
        return lambda *args, **kwargs: library.call(function, (self, *args), kwargs)

    def __repr__(self) -> str:
        return repr(data_of(self.value()))

    def __format__(self, spec: str) -> str:
        return format(self.value() if spec else data_of(self.value()), spec)

    def __str__(self) -> str:
        return format(self)


def _is_broadcast(x: Tensor) -> bool:
    """NumPy gives such an array no say in a result's layout, but its Value would have one."""
    return type(x) is Writable and x.key is None and 0 in x.window.strides


class Flat:
    """`array.flat`."""

    def __init__(self, array: Writable) -> None:
        self._array = array

    def _key(self, key: Key) -> Key:
        size, shape = self._array.size, self._array.shape
        key = library.down(key)
        places = (
            range(size)[key] if isinstance(key, int | np.integer | slice) else np.arange(size)[key]
        )
        return np.unravel_index(np.asarray(places, np.intp), shape) if shape else ()

    def __getitem__(self, key: Key) -> Any:
        return self._array[self._key(key)]

    def __setitem__(self, key: Key, value: Tensor) -> None:
        key, value = self._key(key), library.call(np.array, (value,), {})
        repeats = value.size > 1 and key and value.shape != key[0].shape
        self._array[key] = np.resize(value, key[0].shape) if repeats else value

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self._array.size))


_BOTH_READINGS = (
    "This array was computed from a Value that you hold, and an in-place operator has since been "
    "used on it under another name. On an array that changes it for both names, and on a Value "
    "it does not. Write `a[...] = a + b` for the first, or `a = a + b` for the second."
)
