"""Records that move elements about. They come in pairs that are each other's rule."""

import functools
import math
from typing import Any

import numpy as np

from chaingrad.core.arrays import LARGE, Array, Shape, Tensor
from chaingrad.core.op import Op


def kept(shape: Shape, axes: Shape) -> Shape:
    """`shape` after a reduction over `axes` with keepdims."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def restore_axes(reduced: Tensor, shape: Shape, axes: Shape) -> Tensor:
    """Make a reduction's result broadcast against its input of `shape`."""
    return reshape(reduced, kept(shape, axes)) if 0 < reduced.ndim < len(shape) else reduced


def swap_last_axes(x: Tensor) -> Tensor:
    n = x.ndim
    return x.T if n == 2 else transpose(x, (*range(n - 2), n - 1, n - 2))


def cast(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return x if getattr(x, "dtype", None) is dtype else astype(x, dtype)


def typed(x: Tensor) -> Tensor:
    """A Value with NumPy data. In `trace`, a Python number is held as it is, to stay weak."""
    return x if hasattr(x._array, "dtype") else astype(x, x.dtype)


def unbroadcast(g: Tensor, shape: Shape) -> Tensor:
    """Sum `g` over the axes that broadcasting added to, or stretched in, `shape`."""
    if g.ndim == 2 and g.shape[1:] == shape:
        return sum_rows(g)
    added = g.ndim - len(shape)
    if added > 0:
        g = total(g, tuple(range(added)), False)
    if g.shape != shape and added >= 0:
        g = total(g, tuple([axis for axis, size in enumerate(shape) if size == 1]), True)
    return g


@functools.lru_cache(maxsize=64)
def ones(n: int, dtype: np.dtype[Any]) -> Array:
    """A shared vector, to sum with."""
    return np.ones(n, dtype)


def _sum_rows(x: Array) -> Tensor:
    # Every bias gradient is this sum, and BLAS is several times quicker at it than add.reduce.
    return ones(len(x), x.dtype).dot(x) if len(x) <= LARGE else np.add.reduce(x, 0)


def _broadcast(x: Tensor, shape: Shape) -> Array:
    if math.prod(shape) >= LARGE:
        return np.broadcast_to(x, shape)
    # Filling a small array is quicker than making a view of one.
    out = np.empty(shape, getattr(x, "dtype", np.float64))
    out[...] = x
    return out


total: Op = Op(
    "sum",
    lambda x, axes, keepdims: np.add.reduce(x, axes, keepdims=keepdims),
    lambda g, out, x, axes, keepdims: broadcast(restore_axes(g, x.shape, axes), x.shape),
    reach="moves",
)
sum_rows: Op = Op("sum_rows", _sum_rows, lambda g, out, x: broadcast(g, x.shape), reach="moves")
# These two have nothing to undo: the engine sums over broadcast axes and casts.
broadcast: Op = Op("broadcast", _broadcast, lambda g, out, x, shape: g, latex="{0}", reach="moves")
astype = Op(
    "astype",
    lambda x, dtype: np.asarray(x, dtype)[()],
    lambda g, out, x, dtype: g,
    latex="{0}",
    reach="moves",
)
reshape: Op = Op(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: reshape(g, x.shape),
    reach="moves",
)
transpose: Op = Op(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: transpose(g, tuple(map(axes.index, range(len(axes))))),
    reach="moves",
)
