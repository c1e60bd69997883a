"""What a function composed of records needs: clean arguments, and a scope to be drawn by."""

import functools
import math
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, cast, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike

from chaingrad.core import structure
from chaingrad.core.arithmetic import passes
from chaingrad.core.arrays import (
    FLOATS,
    Array,
    Axis,
    Shape,
    Tensor,
    as_floats,
    as_operand,
    float_type,
)
from chaingrad.core.indexing import Key
from chaingrad.core.record import Kind, Record, Rule, StandIn
from chaingrad.core.scopes import call_in_scope
from chaingrad.core.value import Value

P = ParamSpec("P")


class Composed(Protocol[P]):
    """A function that gives a Value for a Value, and NumPy for anything else."""

    __name__: str

    @overload
    def __call__(self, x: Value, /, *args: P.args, **kwargs: P.kwargs) -> Value: ...
    @overload
    def __call__(self, x: ArrayLike, /, *args: P.args, **kwargs: P.kwargs) -> Array: ...


def composed(function: Callable[Concatenate[Tensor, P], Tensor]) -> Composed[P]:
    """Make `function` take any real numbers first, and be drawn as one step."""
    name = function.__name__

    @functools.wraps(function)
    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        return call_in_scope(name, False, function, (floats(x, name), *args), kwargs)

    return cast("Composed[P]", call)


def one_step(function: Callable[Concatenate[Tensor, P], Tensor]) -> Composed[P]:
    """The type of `composed` for a function of one record, which needs no scope."""
    return cast("Composed[P]", function)


def composite(name: str, forward: Rule, *rules: Rule | None, **options: Any) -> Record:
    return Record(name, Kind.COMPOSITE, forward, *rules, **options)


def kernel(name: str, trailing: int, forward: Rule, *rules: Rule | None, **options: Any) -> Record:
    return Record(name, Kind.KERNEL, forward, *rules, trailing=trailing, **options)


class Check(Record):
    """Returns its operand if `holds` is true all over it, so that a traced program checks too."""

    __slots__ = ("holds",)

    def __init__(self, name: str, holds: Rule, error: Callable[..., Exception]) -> None:
        def checked(x: Array, **settings: Any) -> Array:
            if not np.all(holds(x, **settings)):
                raise error(x, **settings)
            return x

        super().__init__(name, Kind.REARRANGEMENT, checked, passes, unwritten=True)
        self.holds = holds


def floats(x: Any, name: str) -> Tensor:
    """Floats as they are, in a stand-in or an array, and any other real numbers as floats."""
    if isinstance(x, StandIn):
        dtype = x.dtype  # type: ignore[attr-defined]
        return x if dtype.kind == "f" else structure.cast(x, float_type(dtype))
    if type(x) is np.ndarray and x.dtype in FLOATS:
        return x
    return floats(tensor(x), name) if holds_stand_ins(x) else as_floats(x, name)


def tensor(x: Any) -> Tensor:
    """`x` as something with a shape: a stand-in as it is, and anything else as an array."""
    if isinstance(x, StandIn):
        return x
    if holds_stand_ins(x):
        return np.stack([tensor(item) for item in x])
    return np.asarray(as_operand(x, "NumPy on a Value"))


def holds_stand_ins(x: Any) -> bool:
    return any(map(holds_stand_ins, x)) if type(x) in (list, tuple) else isinstance(x, StandIn)


def in_one_type(*items: Any) -> list[Tensor]:
    """As floats of the type that NumPy would compute with them in."""
    tensors = list(map(tensor, items))
    typed = [x.dtype for x, item in zip(tensors, items) if type(item) not in (int, float)]
    dtype = float_type(np.result_type(*typed or [float]))
    return [x if x.dtype == dtype else structure.cast(x, dtype) for x in tensors]


def as_rows(x: Tensor, axes: Shape) -> Tensor:
    """`x` with `axes` merged into one last axis."""
    if axes == (x.ndim - 1,):
        return x
    rest = tuple([axis for axis in range(x.ndim) if axis not in axes])
    shape = (*[x.shape[axis] for axis in rest], math.prod([x.shape[axis] for axis in axes]))
    return structure.reshape(structure.transpose(x, axes=rest + axes), shape=shape)


def flat_or_along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """`x` and a non-negative axis of it. As in NumPy, None flattens it."""
    if axis is None or not x.ndim:
        x, axis = structure.reshape(x, shape=(x.size,)), axis or 0
    return x, normalize_axis_index(axis, x.ndim)


def on_axis(function: Callable[[Tensor], Tensor], x: Tensor, axis: int | None) -> Tensor:
    """Apply along `axis` a function that works along the last."""
    x, axis = flat_or_along(x, axis)
    if axis == x.ndim - 1:
        return function(x)
    return np.swapaxes(function(np.swapaxes(x, axis, -1)), axis, -1)


def axes_of(x: Tensor, axis: Axis) -> Shape:
    """`axis` as a tuple of non-negative axes; None means all."""
    if axis is None:
        return tuple(range(x.ndim))
    if type(axis) is int and -x.ndim <= axis < x.ndim:
        return (axis % x.ndim,)
    return () if not x.ndim and axis in (0, -1) else normalize_axis_tuple(axis, x.ndim)


def along(axis: int, key: Key) -> Key:
    """An index that applies `key` to one axis."""
    return (*[slice(None)] * axis, key)
