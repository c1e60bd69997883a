"""Making arrays and numbers of Values. NumPy asks a Value about few of these; a twin does."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import ShapeLike, Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.core.indexing import Patch, items_of, scatter_patches
from chaingrad.core.record import StandIn
from chaingrad.core.structure import broadcast
from chaingrad.ops.composing import floats, tensor


@implements(np.array, np.asarray, np.asanyarray)
def array(
    object: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, ndmin: int = 0
) -> Tensor:
    x = tensor(object)
    x = x if dtype is None or x.dtype == dtype else x.astype(dtype)
    x = np.copy(x, order) if order in ("C", "F") else x
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x


TABLE[np.ascontiguousarray] = lambda a, dtype=None: array(a, dtype, "C", ndmin=1)
TABLE[np.asfortranarray] = lambda a, dtype=None: array(a, dtype, "F", ndmin=1)
TABLE[np.fromiter] = lambda iter, dtype, count=-1: array(iter, dtype)[
    : None if count < 0 else count
]
TABLE[np.float64] = lambda x: array(x, np.float64)
TABLE[np.float32] = lambda x: array(x, np.float32)
TABLE[np.isscalar] = lambda element: not np.ndim(element) and isinstance(element, StandIn)
TABLE[np.iterable] = lambda y: bool(np.ndim(y))


@implements(np.full)
def full(shape: ShapeLike, fill_value: Tensor, dtype: DTypeLike | None = None) -> Tensor:
    return np.broadcast_to(array(fill_value, dtype), shape)


@implements(np.linspace)
def linspace(
    start: Tensor, stop: Tensor, num: int = 50, endpoint: bool = True, retstep: bool = False
) -> Any:
    start, stop = np.broadcast_arrays(floats(start, "linspace"), floats(stop, "linspace"))
    shares = np.linspace(0, 1, num, endpoint, dtype=(start + stop).dtype).reshape(
        -1, *[1] * start.ndim
    )
    # The last one is `stop` itself, as in NumPy.
    points = np.where(shares == 1, stop, start + shares * (stop - start))
    return (points, (stop - start) / (num - endpoint)) if retstep else points


@implements(np.logspace)
def logspace(
    start: Tensor, stop: Tensor, num: int = 50, endpoint: bool = True, base: Tensor = 10.0
) -> Tensor:
    return base ** linspace(start, stop, num, endpoint)


@implements(np.vander)
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1]).astype(x.dtype)


@implements(np.bincount)
def bincount(x: Tensor, weights: Tensor = None, minlength: int = 0) -> Tensor:
    length = len(np.bincount(np.asarray(x), minlength=minlength))
    ones = broadcast(1, shape=x.shape).astype(np.intp) if weights is None else tensor(weights)
    return scatter_patches((length,), [Patch(ones, x)])


@implements(type(np.r_).__getitem__)
def _joined(how: Any, key: Any) -> Tensor:
    """`np.r_[...]` and `np.c_[...]`."""
    items = items_of(key)
    if any(isinstance(item, str) for item in items):
        raise TypeError("np.r_ and np.c_ take no directives on Values. Use np.concatenate.")
    parts = [np.atleast_1d(np.r_[item] if type(item) is slice else tensor(item)) for item in items]
    if how is np.r_:
        return np.concatenate(parts)
    return np.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], -1)
