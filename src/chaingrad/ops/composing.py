"""What a function composed of records needs: clean arguments, and a scope to be drawn by."""

import functools
import math
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, cast, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from chaingrad.core import structure
from chaingrad.core.arrays import (
    FLOAT64,
    FLOATS,
    Array,
    Shape,
    Tensor,
    as_array,
    as_floats,
    float_type,
)
from chaingrad.core.methods import Axis
from chaingrad.core.modes import call_in_scope
from chaingrad.core.node import Node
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


def floats(x: Any, name: str) -> Tensor:
    """A Value or a float array as it is, and any other real numbers as floats."""
    if isinstance(x, Node):
        return x if getattr(x._array, "dtype", None) is FLOAT64 else _traced_floats(x)
    return x if isinstance(x, np.ndarray) and x.dtype in FLOATS else as_floats(x, name)


def _traced_floats(x: Tensor) -> Tensor:
    """In `trace` a Value may hold integers or a Python number."""
    return structure.cast(structure.typed(x), float_type(x.dtype))


def as_rows(x: Tensor, axes: Shape) -> Tensor:
    """`x` with `axes` merged into one last axis."""
    if axes == (x.ndim - 1,):
        return x
    rest = tuple([axis for axis in range(x.ndim) if axis not in axes])
    shape = (*[x.shape[axis] for axis in rest], math.prod([x.shape[axis] for axis in axes]))
    return structure.reshape(structure.transpose(x, rest + axes), shape)


def tensor(x: Any) -> Tensor:
    """`x` as something with a shape: a Value as it is, and anything else as an array."""
    return x if isinstance(x, Node) else as_array(x, "NumPy on a Value")


def axes_of(x: Tensor, axis: Axis) -> Shape:
    """`axis` as a tuple of non-negative axes; None means all."""
    if axis is None:
        return tuple(range(x.ndim))
    if type(axis) is int and -x.ndim <= axis < x.ndim:
        return (axis % x.ndim,)
    return () if not x.ndim and axis in (0, -1) else normalize_axis_tuple(axis, x.ndim)


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """An index that applies `key` to one axis."""
    return (*[slice(None)] * axis, key)
