"""Functions without a derivative. On a Value they give plain NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core import arithmetic
from chaingrad.core.arrays import Axis, ShapeLike, Tensor
from chaingrad.core.dispatch import TABLE, each_stand_in, implements, name_of, on_plain_data
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind, Record, StandIn
from chaingrad.core.structure import broadcast, reshape, total
from chaingrad.ops.composing import axes_of, flat_or_along, kernel, on_axis, tensor
from chaingrad.ops.elementwise import ufunc

for _name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
    TABLE[getattr(np, _name)] = getattr(arithmetic, _name)
for _test in (np.isnan, np.isinf, np.isfinite, np.signbit, np.logical_not, np.invert):
    ufunc(_test, None, selects=True)
for _logic in (np.logical_and, np.logical_or, np.logical_xor):
    ufunc(_logic, None, None, selects=True)
for _bits in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
    ufunc(_bits, None, None, selects=True)


@implements(np.count_nonzero)
def count_nonzero(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return total(a != 0, axes=axes_of(a, axis), keepdims=keepdims)


@implements(np.any)
def any_(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return count_nonzero(a, axis, keepdims=keepdims) > 0


@implements(np.all)
def all_(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return count_nonzero(a == 0, axis, keepdims=keepdims) == 0


def _place_of(function: Callable[..., Any]) -> Callable[..., Tensor]:
    def forward(x: Tensor, axes: tuple[int], keepdims: bool) -> Tensor:
        return function(x, axes[0], keepdims=keepdims)

    def place(a: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        flat, along = flat_or_along(a, axis)
        found = record(flat, axes=(along,), keepdims=keepdims)
        return reshape(found, shape=(1,) * a.ndim) if keepdims and flat is not a else found

    record = Record(function.__name__, Kind.REDUCTION, forward, None, selects=True)
    return place


TABLE[np.argmax], TABLE[np.argmin] = _place_of(np.argmax), _place_of(np.argmin)
ranks = kernel("argsort", 1, np.argsort, None, selects=True)
_close = Record("isclose", Kind.ELEMENTWISE, np.isclose, None, None, selects=True)


@implements(np.argsort)
def argsort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return on_axis(lambda x: ranks(x, kind=kind, stable=stable), a, axis)


@implements(np.isclose)
def isclose(
    a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    return _close(a, b, rtol=rtol, atol=atol, equal_nan=equal_nan)


TABLE[np.allclose] = lambda *args, **kwargs: np.all(isclose(*args, **kwargs))
TABLE[np.array_equal] = lambda a1, a2: np.shape(a1) == np.shape(a2) and np.all(np.equal(a1, a2))


def of_numbers(function: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    """For results that are indices, counts or flags, whose shape may depend on the numbers."""
    return lambda *args, **kwargs: on_plain_data(function, args, kwargs, name or name_of(function))


def _of_shape(function: Callable[..., Any]) -> Callable[..., Any]:
    """For functions that read no element."""
    return lambda *args, **kwargs: function(*each_stand_in(blank, args), **kwargs)


def blank(x: Tensor) -> Tensor:
    """An array with the shape and type of `x`, that takes no memory."""
    return np.ndarray(x.shape, x.dtype, bytes(16), strides=(0,) * x.ndim)


for _name in """nonzero argwhere flatnonzero searchsorted digitize argpartition lexsort isin
        nanargmax nanargmin isposinf isneginf isreal iscomplex array_equiv""".split():  # noqa: SIM905
    TABLE[getattr(np, _name)] = of_numbers(getattr(np, _name))
TABLE[np.linalg.matrix_rank] = of_numbers(np.linalg.matrix_rank)
for _name in """shape ndim size result_type iscomplexobj isrealobj diag_indices_from
        tril_indices_from triu_indices_from""".split():  # noqa: SIM905
    TABLE[getattr(np, _name)] = _of_shape(getattr(np, _name))


def _filled_like(function: Callable[..., Any]) -> Callable[..., Any]:
    def like(
        a: Tensor, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None
    ) -> Tensor:
        # A Value's own array also tells how to lie in memory.
        model = data_of(a) if isinstance(a, Node) else np.empty(a.shape, a.dtype)
        return function(model, dtype, shape=shape)

    return like


TABLE[np.zeros_like], TABLE[np.ones_like] = map(_filled_like, (np.zeros_like, np.ones_like))
TABLE[np.empty_like] = TABLE[np.zeros_like]


@implements(np.full_like)
def full_like(
    a: Tensor, fill_value: Tensor, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None
) -> Tensor:
    zeros = np.zeros_like(tensor(a), dtype, shape=shape)
    if not isinstance(fill_value, StandIn):
        return np.full_like(zeros, fill_value)
    return broadcast(tensor(fill_value).astype(zeros.dtype), shape=zeros.shape)
