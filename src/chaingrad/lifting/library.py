"""Calls from a twin into NumPy, SciPy and other libraries: writable arrays go down, results up."""

from __future__ import annotations

import builtins
import copy
import math
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.dispatch import Function, dispatch, implementation_of, on_plain_data
from chaingrad.core.following import CannotFollow
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node
from chaingrad.core.record import Record, StandIn
from chaingrad.lifting import callbacks, views, writers
from chaingrad.lifting import writable as arrays
from chaingrad.lifting.origins import module_of, package_of
from chaingrad.lifting.refusals import blame
from chaingrad.lifting.store import Store, root_of
from chaingrad.nests import Nest
from chaingrad.ops.composing import holds_stand_ins, tensor

_PLAIN = {int, float, bool, str, slice, type(None), type(...), np.float64, np.int64, np.bool_}
# What is left in unused memory could be NaN, and would differ from run to run.
_FILLED: dict[Any, Any] = {np.empty: np.zeros, np.empty_like: np.zeros_like}
_ITERATING = {math.fsum, math.prod, np.fromiter}
_TAKING_SEQUENCES = {
    np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block,
    np.select, np.linalg.multi_dot, type(np.r_).__getitem__,
}  # fmt: skip


def down(x: Any, seen: list[Any] | None = None) -> Any:
    """`x` with Values and read-only arrays in place of Writables, and libraries' own objects."""
    kind = type(x)
    if kind in _PLAIN or (kind is tuple and _PLAIN.issuperset(map(type, x))):
        return x
    if kind is arrays.Writable or isinstance(x, Node):
        if seen is not None:
            seen.append(x)
        value = x.value() if kind is arrays.Writable else x
        if type(value) is np.ndarray and (x.store.borrowed or x.store.whole is not None):
            (value := value.view()).setflags(write=False)
        return value
    if kind is Foreign:
        if seen is not None:
            seen += x.made_from
        return x.thing
    if kind is arrays.Flat:
        return down(x[:], seen)
    return _each(lambda item: down(item, seen), x)


def up(x: Any, held: bool = False, sources: Sequence[Any] = ()) -> Any:
    """A library's result as a twin should see it. A view of one of `sources` stays one."""
    if type(x) in _PLAIN:
        return x
    if isinstance(x, Node):
        return arrays.Writable(Store(x, held=held)) if x.ndim else x
    if type(x) is np.ndarray:
        stores = [s.store for s in sources if type(s) is arrays.Writable]
        return writable(x, lambda root: next((s for s in stores if s.memory is root), None))
    if isinstance(x, tuple | list) or type(x) is dict:
        return _each(lambda item: up(item, held, sources), x)
    return foreign(x)


def writable(array: Array, store_of: Callable[[Array], Store | None]) -> Any:
    """Views of one array share a store, if `store_of` knows one for that array."""
    if array.dtype.kind not in "fiub":
        return array
    root = root_of(array)
    aligned = all(stride % array.itemsize == 0 for stride in array.strides)
    if root.dtype != array.dtype or not aligned or not np.may_share_memory(root, root.ravel("K")):
        return arrays.Writable(Store(array.copy("K")))
    store = store_of(root) or Store(root, borrowed=True)
    if (array.shape, array.strides) == (root.shape, root.strides):
        return arrays.Writable(store, array, memory=root)
    return arrays.Writable(store, array, None, None, root)


def _each(change: Callable[[Any], Any], nest: Nest) -> Any:
    if type(nest) in (list, tuple):
        return type(nest)(map(change, nest))
    if isinstance(nest, tuple) and hasattr(nest, "_make"):
        return nest._make(map(change, nest))
    return {key: change(item) for key, item in nest.items()} if type(nest) is dict else nest


def call(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a library's `function` as a twin's code does."""
    known = function if type(function).__hash__ else None  # type: ignore[truthy-function]
    function = _FILLED.get(known, function)
    if (
        args
        and type(args[0]) is arrays.Writable
        and (view := views.known_view(known, args, kwargs)) is not None
    ):
        return view
    if special := callbacks.WITH_CALLBACKS.get(known) or writers.writer_for(known, args, kwargs):
        return special(*args, **kwargs)
    if known in _ITERATING:
        args = [list(args[0]), *args[1:]]
    seen: list[Any] = []
    given = args, kwargs
    args, kwargs = [down(x, seen) for x in args], {k: down(x, seen) for k, x in kwargs.items()}
    followed = [x for x in seen if type(x) is not arrays.Writable or isinstance(x.value(), Node)]
    held = any(x.store.held if type(x) is arrays.Writable else x.ndim for x in followed)
    run = MODE.get().run
    refusal = run and run.refusal
    if followed and (routed := covered(known, args)):
        result = views.as_numpy_gives(dispatch(*routed, kwargs), function, *given, seen)
    elif followed and module_of(function).startswith("numpy.testing"):  # these return nothing
        result = on_plain_data(function, args, kwargs, "An assertion")
    else:
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            blame(function, error, run.refusal if run and run.refusal is not refusal else None)
            raise
        for x in seen if followed and isinstance(result, Node) else ():
            if type(x) is arrays.Writable and x.last_read() is result:
                return x
    if isinstance(result, Node) and (known in views.AS_ARRAY or known is np.array):
        return arrays.Writable(Store(result, held=held))  # even with no axes, that is an array
    result = up(result, held, seen)
    if type(result) is Foreign or issubclass(type(result), np.ndarray):  # such as a masked one
        _note_sharing(result, [x for x in seen if type(x) is arrays.Writable])
    return result


def _note_sharing(holder: Foreign | Array, given: Sequence[arrays.Writable]) -> None:
    """A library's object may keep the memory that it was given, and would miss a later move."""
    for store, x in {x.store: x for x in given if x.store.whole is None}.items():
        if not isinstance(holder, Foreign):
            store.unseen_holders += [weakref.ref(holder)] * (root_of(holder) is store.memory)
        elif not isinstance(holder.thing, type):
            holder.made_from.append(x)
            store.sharers.append(holder.parted)


def covered(function: Any, args: list[Any]) -> tuple[Any, tuple[Any, ...]] | None:
    """NumPy asks a Value about only some of its functions, and SciPy about almost none."""
    if isinstance(function, MethodType) and implementation_of(function.__func__):
        function, args = function.__func__, [function.__self__, *args]
    elif isinstance(type(function).__call__, FunctionType) and implementation_of(
        type(function).__call__
    ):
        function, args = type(function).__call__, [function, *args]
    elif implementation_of(function) is None:
        return None
    if function not in _TAKING_SEQUENCES and package_of(function) != "scipy":
        args = [tensor(x) if type(x) in (list, tuple) and holds_stand_ins(x) else x for x in args]
    return function, tuple(args)


def foreign(x: Any) -> Any:
    """A library's function, object or module behind a Foreign, if it may give or take arrays."""
    if type(x) in _PLAIN or isinstance(
        x, np.generic | np.dtype | np.ndarray | StandIn | BaseException
    ):
        return x
    if isinstance(x, type):
        if x in _CONVERTERS:
            return _CONVERTERS[x]
        makes_arrays = package_of(x) in ("scipy", "pandas") or x.__module__.startswith(
            "numpy.random"
        )
        return (
            Foreign(x)
            if (makes_arrays or x is np.matrix or x in callbacks.WITH_CALLBACKS)
            and not issubclass(x, BaseException)
            else x
        )
    package = package_of(x)
    if package == "chaingrad":
        return Foreign(x) if isinstance(x, ModuleType) or hasattr(x, "__code__") else x
    numeric = package in ("numpy", "scipy", "pandas", "math", "cmath")
    return Foreign(x) if numeric and not hasattr(type(x), "__enter__") else x


class Foreign(StandIn):
    """Whatever is done to it is done to `thing`, through `call`."""

    __slots__ = ("__dict__", "_thing", "made_from", "parted")
    _rank = 5
    __array_priority__, __pandas_priority__ = 100, 6000

    made_from: list[arrays.Writable]  # whose memory it may hold
    parted: set[Store]  # those that a write has since moved to other memory

    def __init__(self, thing: Any) -> None:
        object.__setattr__(self, "_thing", thing)
        object.__setattr__(self, "made_from", [])
        object.__setattr__(self, "parted", set())

    @property
    def thing(self) -> Any:
        if self.parted:
            raise CannotFollow(
                f"This {type(self._thing).__name__} may share memory with an array that has "
                "since been written to. Make it after the write, or from a copy."
            )
        return self._thing

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call(self.thing, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        item = getattr(self.thing, name)
        if name.startswith("__"):
            return item
        item = (
            Foreign(item)
            if isinstance(item, BuiltinMethodType)
            else up(item, sources=self.made_from)
        )
        if isinstance(self.thing, ModuleType):
            if type(item) is not arrays.Writable:
                vars(self)[name] = item
        elif type(item) is arrays.Writable:
            item.store.sharers.append(self.parted)
        return item

    def __setattr__(self, name: str, item: Any) -> None:
        if type(item) is arrays.Writable:  # as at the end of `matrix.data *= 2`
            self.parted.discard(item.store)
        setattr(self.thing, name, down(item))

    def __getitem__(self, key: Any) -> Any:
        return call(type(self.thing).__getitem__, (self.thing, key), {})

    def __iter__(self) -> Iterator[Any]:
        return map(up, self.thing)

    def __hash__(self) -> int:
        return hash(self.thing)

    def __copy__(self) -> Any:
        return Foreign(copy.copy(self.thing))

    def __reduce__(self) -> Any:
        return foreign, (self.thing,)

    def __bool__(self) -> bool:
        return bool(self.thing)

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Any) -> Tensor:
        return call(
            _OPERATORS.get(op.symbol or "", op) if len(inputs) == 2 else op, inputs, settings
        )


def _forward(name: str, function: Callable[..., Any], reflected: bool = False) -> None:
    def method(*args: Any) -> Any:
        return call(function, args[::-1] if reflected else args, {})

    setattr(Foreign, name, method)


for _name in "add sub mul truediv floordiv mod pow matmul and or xor".split():  # noqa: SIM905
    _forward(f"__{_name}__", getattr(operator, f"__{_name}__"))
    _forward(f"__r{_name}__", getattr(operator, f"__{_name}__"), reflected=True)
for _name in "lt le gt ge eq ne neg abs invert setitem contains".split():  # noqa: SIM905
    _forward(f"__{_name}__", getattr(operator, f"__{_name}__"))
for _name in ("len", "repr", "str"):
    _forward(f"__{_name}__", getattr(builtins, _name))
_OPERATORS = {"@": operator.matmul, "*": operator.mul}

# Types that users call on a Value, and also pass as a dtype.
_CONVERTERS = {kind: Foreign(kind) for kind in (float, int, np.float64, np.float32)}
for _kind, _converter in _CONVERTERS.items():
    vars(_converter)["dtype"] = np.dtype(_kind)
