"""Records that move elements about or add them up. They come in pairs, each the other's rule."""

import functools
import math

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import LARGE, Array, Data, Shape, Tensor
from chaingrad.core.record import Kind, Record


def kept(shape: Shape, axes: Shape) -> Shape:
    """`shape` after a reduction over `axes` with keepdims."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def restore_axes(reduced: Tensor, shape: Shape, axes: Shape) -> Tensor:
    """Make a reduction's result broadcast against its operand of `shape`."""
    return reshape(reduced, shape=kept(shape, axes)) if 0 < reduced.ndim < len(shape) else reduced


def swap_last_axes(x: Tensor) -> Tensor:
    n = x.ndim
    return x.T if n == 2 else transpose(x, axes=(*range(n - 2), n - 1, n - 2))


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if getattr(x, "dtype", None) is dtype else astype(x, dtype=dtype)


def unbroadcast(g: Tensor, shape: Shape) -> Tensor:
    """Sum `g` over the axes that broadcasting added to, or stretched in, `shape`."""
    if g.ndim == 2 and g.shape[1:] == shape:
        return sum_rows(g)
    added = g.ndim - len(shape)
    if added > 0:
        g = total(g, axes=tuple(range(added)), keepdims=False)
    if g.shape != shape and added >= 0:
        g = total(g, axes=tuple([i for i, size in enumerate(shape) if size == 1]), keepdims=True)
    return g


@functools.lru_cache(maxsize=64)
def ones(n: int, dtype: np.dtype[np.floating]) -> Array:
    """A shared vector, to sum with."""
    return np.ones(n, dtype)


def _broadcast(x: Data, shape: Shape) -> Array:
    if math.prod(shape) >= LARGE:
        return np.broadcast_to(x, shape)
    # Filling a small array is quicker than making a view of one.
    out = np.empty(shape, getattr(x, "dtype", np.float64))
    out[...] = x
    return out


total: Record = Record(
    "sum",
    Kind.REDUCTION,
    lambda x, axes, keepdims: np.add.reduce(x, axes, keepdims=keepdims),
    lambda g, out, x, axes, keepdims: broadcast(restore_axes(g, x.shape, axes), shape=x.shape),
)
# Every bias gradient is this sum, and BLAS is several times quicker at it than add.reduce.
sum_rows = Record(
    "sum_rows",
    Kind.COMPOSITE,
    lambda x: ones(len(x), x.dtype).dot(x) if 1 < len(x) <= LARGE else np.add.reduce(x, 0),
    lambda g, out, x: broadcast(g, shape=x.shape),
    definition=lambda x: total(x, axes=(0,), keepdims=False),
)
# These two have nothing to undo: the engine sums over broadcast axes and casts.
broadcast: Record = Record(
    "broadcast", Kind.REARRANGEMENT, _broadcast, lambda g, out, x, shape: g, unwritten=True
)
astype = Record(
    "astype",
    Kind.ELEMENTWISE,
    lambda x, dtype: np.asarray(x, dtype)[()],
    lambda g, out, x, dtype: g,
    selects=True,
    unwritten=True,
)
reshape: Record = Record(
    "reshape",
    Kind.REARRANGEMENT,
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: reshape(g, shape=x.shape),
)
transpose: Record = Record(
    "transpose",
    Kind.REARRANGEMENT,
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: transpose(g, axes=tuple(map(axes.index, range(len(axes))))),
)
