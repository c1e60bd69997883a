"""Sliding windows over images, whose last axes are height, width and channels, and the adjoint."""

import numpy as np

from chaingrad.core.arithmetic import gate
from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.record import Kind, Record


def count_windows(length: int, size: int, stride: int) -> int:
    return (length - size) // stride + 1


def nth_of_each(offset: int, length: int, size: int, stride: int) -> slice:
    """The element at `offset` in each window along an axis."""
    return slice(offset, offset + (count_windows(length, size, stride) - 1) * stride + 1, stride)


def _windows(x: Array, size: Shape, stride: Shape) -> Array:
    x = np.ascontiguousarray(x)
    *batch, height, width, channels = x.shape
    *before, down, across, _ = x.strides
    counts = map(count_windows, (height, width), size, stride)
    # A window's row is contiguous across its channels, which makes for longer copies.
    shape = (*batch, *counts, size[0], size[1] * channels)
    strides = (*before, down * stride[0], across * stride[1], down, x.itemsize)
    view = np.ndarray(shape, x.dtype, x, 0, strides) if x.size else np.empty(shape, x.dtype)
    return view.copy().reshape(*shape[:-2], size[0] * size[1] * channels)


def _overlap_add(x: Array, size: Shape, stride: Shape, image: Shape) -> Array:
    out = np.zeros((*x.shape[:-3], *image), x.dtype)
    parts = x.reshape(*x.shape[:-1], *size, image[-1])
    for i, j in np.ndindex(size):
        rows, columns = map(nth_of_each, (i, j), image, size, stride)
        out[..., rows, columns, :] += parts[..., i, j, :]
    return out


def _windows_rule(g: Tensor, out: Tensor, x: Tensor, size: Shape, stride: Shape) -> Tensor:
    return overlap_add(g, size=size, stride=stride, image=x.shape[-3:])


# Each window's elements lie along the last axis.
windows = Record("windows", Kind.REARRANGEMENT, _windows, _windows_rule, trailing=3)
overlap_add: Record = Record(
    "overlap_add",
    Kind.SCATTER,
    _overlap_add,
    lambda g, out, x, size, stride, image: windows(g, size=size, stride=stride),
    trailing=3,
)
# In pooling a tie goes to the first, as in PyTorch and JAX.
first_maximum = Record(
    "maximum",
    Kind.ELEMENTWISE,
    np.maximum,
    lambda g, out, x, y: gate(g, x >= y),
    lambda g, out, x, y: gate(g, x < y),
    selects=True,
    text="max({0}, {1})",
)
