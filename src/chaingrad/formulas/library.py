"""Running a user's function on symbols: its twin, and the NumPy functions that take sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core import structure
from chaingrad.core.arithmetic import identity
from chaingrad.core.arrays import FLOAT64, ShapeLike, Tensor
from chaingrad.core.dispatch import TABLE, Function, dispatch, each_stand_in
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.core.node import Node
from chaingrad.core.record import Kind, Record
from chaingrad.core.value import named
from chaingrad.formulas.forms import leaf
from chaingrad.formulas.meanings import means
from chaingrad.formulas.products import delta
from chaingrad.formulas.sheet import SHEET
from chaingrad.formulas.symbols import (
    INT64,
    LIBRARY,
    Length,
    Lengths,
    Result,
    Size,
    Symbol,
    example_of,
    is_unit,
    length_of,
    same_length,
    symbol,
)
from chaingrad.formulas.terms import ZERO, Role, applied
from chaingrad.lifting.library import Foreign, covered, foreign
from chaingrad.lifting.origins import package_of
from chaingrad.lifting.twins import Translation
from chaingrad.ops.composing import holds_stand_ins, tensor

_count = Record("arange", Kind.KERNEL, np.arange, None)
_eye = Record("eye", Kind.KERNEL, np.eye, None)


@means(_count, _eye)
def _counting(op: Record, n: Symbol) -> Result:
    length = n if isinstance(n, Size) else int(n)
    if op is _eye:
        unit = symbol(1).expression if is_unit(length) else delta(0, 1, length_of(length))
        return Result(unit, (length, length), FLOAT64)
    counted = ZERO if is_unit(length) else applied(Role.RANGE, gives={0: length_of(length)})
    return Result(counted, (length,), INT64)


def _shape(shape: Any) -> Lengths:
    items = shape if isinstance(shape, tuple | list) else [shape]
    return tuple([n if isinstance(n, Size) else operator.index(n) for n in items])


def _full(shape: ShapeLike, fill_value: Tensor, dtype: DTypeLike | None = None) -> Tensor:
    fill = symbol(tensor(fill_value))
    return identity(structure.broadcast(fill.astype(dtype or fill.dtype), shape=_shape(shape)))


def _arange(n: Length) -> Tensor:
    return _count(n if isinstance(n, Size) else symbol(n))


def _with_unit_axes(function: Callable[..., Any]) -> Callable[..., Tensor]:
    def reshaped(a: Symbol, *args: Any, **kwargs: Any) -> Tensor:
        lengths = iter([n for n in a.shape if not is_unit(n)])
        model = function(np.empty([1 if is_unit(n) else 0 for n in a.shape]), *args, **kwargs)
        return structure.reshape(a, shape=tuple([n or next(lengths) for n in model.shape]))

    return reshaped


def _diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    if offset:
        raise ValueError("It takes the usual way.")
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    rows = _arange(same_length(*a.shape[-2:]))
    return a[..., rows, rows]


def _diag(v: Symbol) -> Tensor:
    return _diagonal(v) if v.ndim == 2 else _eye(symbol(v.shape[0])) * v


def _pad(array: Symbol, pad_width: Any) -> Tensor:
    widths = pad_width if isinstance(pad_width[0], tuple | list) else [pad_width] * array.ndim
    sides = [(before, n, after) for n, (before, after) in zip(array.shape, widths, strict=True)]
    inside = tuple([slice(before, before + n) for before, n, _ in sides])
    return scatter_patches(tuple(map(sum, sides)), [Patch(array, inside)])


def _take_along_axis(arr: Symbol, indices: Tensor, axis: int = -1) -> Tensor:
    key = [_arange(n)[(..., *[None] * (arr.ndim - 1 - i))] for i, n in enumerate(arr.shape)]
    key[axis] = indices
    return symbol(arr)[tuple(key)]


def _named(x: Any, name: str, latex: str | None = None) -> Any:
    if isinstance(x, Symbol):
        SHEET.get().name(x.expression, leaf(str(name), latex), -1)
    return x


def _where_possible(function: Function, special: Callable[..., Any]) -> None:
    """With other options the usual way is taken, which makes the example's sizes conditions."""

    def either(*args: Any, **kwargs: Any) -> Any:
        try:
            return special(*args, **kwargs)
        except (TypeError, ValueError):
            return _call(function, args, kwargs)

    LIBRARY[function] = either


_SPECIAL: dict[Any, Callable[..., Any]] = {
    np.shape: lambda a: tensor(a).shape,
    np.size: lambda a, axis=None: tensor(a).size if axis is None else tensor(a).shape[axis],
    np.ndim: lambda a: tensor(a).ndim,
    np.full: _full,
    np.full_like: lambda a, fill_value, dtype=None: _full(
        np.shape(a), fill_value, dtype or a.dtype
    ),
    np.broadcast_to: lambda array, shape: structure.broadcast(tensor(array), shape=_shape(shape)),
    np.reshape: lambda a, shape: structure.reshape(tensor(a), shape=_shape(shape)),
    np.ravel: lambda a: structure.reshape(tensor(a), shape=(-1,)),
    np.array: lambda object, dtype=None: (
        identity(TABLE[np.array](object, dtype))
        if holds_stand_ins(object)
        else np.array(object, dtype)
    ),
    np.arange: lambda n: _arange(n) if isinstance(n, Size) else np.arange(n),
    np.eye: lambda N: identity(_eye(symbol(N))),
    np.identity: lambda n: identity(_eye(symbol(n))),
    np.diagonal: _diagonal,
    np.diag: lambda v: _diag(symbol(tensor(v))),
    np.trace: lambda a, *args, **kwargs: np.sum(_diagonal(symbol(tensor(a)), *args, **kwargs), -1),
    np.average: lambda a, axis=None: np.mean(a, axis),
    np.tril: lambda m, k=0: np.where(
        _arange(m.shape[-2])[:, None] + k >= _arange(m.shape[-1]), m, 0
    ),
    np.triu: lambda m, k=0: np.where(
        _arange(m.shape[-2])[:, None] + k <= _arange(m.shape[-1]), m, 0
    ),
    np.pad: _pad,
    np.take_along_axis: _take_along_axis,
    named: _named,
}
for _new, _like, _fill in (
    (np.zeros, np.zeros_like, 0),
    (np.empty, np.empty_like, 0),
    (np.ones, np.ones_like, 1),
):
    _SPECIAL[_new] = lambda shape, dtype=float, fill=_fill: _full(shape, fill, dtype)
    _SPECIAL[_like] = lambda a, dtype=None, fill=_fill: np.full_like(symbol(tensor(a)), fill, dtype)
for _function in (np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d):
    _SPECIAL[_function] = lambda a, *args, f=_function, **kwargs: _with_unit_axes(f)(
        symbol(tensor(a)), *args, **kwargs
    )
for _function, _special in _SPECIAL.items():
    _where_possible(_function, _special)


def _call(function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    if holds_stand_ins([*args, *kwargs.values()]) and (known := covered(function, list(args))):
        return dispatch(*known, kwargs)
    return function(*args, **kwargs)


class Library(Foreign):
    """A library's function, object or module, as a twin that runs on symbols has it."""

    __slots__ = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = each_stand_in(
            lambda x: x.thing if isinstance(x, Foreign) else x, (args, kwargs)
        )
        special = LIBRARY.get(self.thing) if type(self.thing).__hash__ else None  # type: ignore[truthy-function]
        return special(*args, **kwargs) if special else _call(self.thing, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return library(getattr(self.thing, name))


def library(thing: Any) -> Any:
    return Library(thing) if type(foreign(thing)) is Foreign else thing


class _Range(Symbol):
    """`range(n)`, which holds for any n as an index, and for the example's as a loop."""

    def __iter__(self) -> Iterator[Any]:
        return iter(range(len(self)))

    def __reversed__(self) -> Iterator[int]:
        return reversed(range(len(self)))


def _range(*args: Any) -> Any:
    if len(args) > 1 or not isinstance(args[0], Size):
        return range(*args)
    counted = _arange(args[0])
    counted.__class__ = _Range
    return counted


def _isinstance(x: Any, kinds: Any) -> bool:
    if isinstance(x, Symbol):
        x = example_of(x) if isinstance(x, Size) else np.empty(0) if x.shape else x.dtype.type()
    return isinstance(x, each_stand_in(lambda kind: kind.thing, kinds))


class OnSymbols(Translation):
    """The arrays that the function reads from elsewhere become symbols too."""

    def __init__(self, f: Callable[..., Any]) -> None:
        super().__init__(package_of(f))
        self._builtins |= {
            "len": lambda x: x.shape[0] if isinstance(x, Symbol) else len(x),
            "range": _range,
            "isinstance": _isinstance,
            "float": Library(float),
            "int": lambda x=0, *base: x if isinstance(x, Size) else int(x, *base),
        }

    def copied(self, x: Any) -> Any:
        if isinstance(x, Node) or (type(x) is np.ndarray and x.dtype.kind in "fiub"):
            return symbol(x, has_sizes=True)
        twin = super().copied(x)
        return Library(twin.thing) if type(twin) is Foreign else twin
