"""Rearranging one array."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from chaingrad.core.arithmetic import where
from chaingrad.core.arrays import Axis, Shape, ShapeLike, Tensor
from chaingrad.core.dispatch import TABLE, implements, without_rule
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.core.record import Record, StandIn
from chaingrad.core.structure import broadcast, reshape, transpose
from chaingrad.ops.composing import axes_of, composite, flat_or_along, tensor
from chaingrad.ops.logic import blank


def _as_shape(shape: ShapeLike) -> Shape:
    if type(shape) is int:
        return (shape,)
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


@implements(np.reshape)
def reshape_(a: Tensor, shape: Any = None, order: str = "C", *, newshape: Any = None) -> Tensor:
    shape = _as_shape(newshape if shape is None else shape)
    if order == "F":
        return reshape(a.T, shape=shape[::-1]).T
    if order != "C":
        raise TypeError(f"A Value has no memory layout, so {order=} has no rule. Use 'C' or 'F'.")
    return reshape(a, shape=shape)


@implements(np.ravel)
def ravel(a: Tensor, order: str = "C") -> Tensor:
    return reshape_(a, a.size, order)


def _as_reshape(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """For functions that only add or drop axes of length 1: NumPy works out the shape."""
    return lambda a, *args, **kwargs: reshape(a, shape=function(blank(a), *args, **kwargs).shape)


def _for_each(function: Callable[..., Any]) -> Callable[..., Tensor]:
    def at_least(*arrays: Tensor) -> Tensor:
        results = [reshape(tensor(a), shape=function(blank(tensor(a))).shape) for a in arrays]
        return results[0] if len(results) == 1 else tuple(results)

    return at_least


TABLE[np.squeeze] = _as_reshape(np.squeeze)
TABLE[np.expand_dims] = _as_reshape(np.expand_dims)
TABLE[np.atleast_1d] = _for_each(np.atleast_1d)
TABLE[np.atleast_2d] = _for_each(np.atleast_2d)


@implements(np.transpose)
def transpose_(a: Tensor, axes: ShapeLike | None = None) -> Tensor:
    return a.T if axes is None else transpose(a, axes=normalize_axis_tuple(axes, a.ndim))


@implements(np.swapaxes)
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    axes = list(range(a.ndim))
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[i], axes[j] = j, i
    return transpose(a, axes=tuple(axes))


@implements(np.moveaxis)
def moveaxis(a: Tensor, source: Any, destination: Any) -> Tensor:
    # An empty probe whose axis i has length i shows where each axis goes.
    return transpose(a, axes=np.moveaxis(np.empty(range(a.ndim)), source, destination).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Tensor, shape: ShapeLike) -> Tensor:
    shape = _as_shape(shape)
    if array.ndim > len(shape):
        raise ValueError(f"Shape {array.shape} cannot be broadcast to {shape}.")
    return broadcast(array, shape=shape)


@implements(np.flip)
def flip(m: Tensor, axis: Axis = None) -> Tensor:
    axes = axes_of(m, axis)
    return m[tuple([slice(None, None, -1 if i in axes else None) for i in range(m.ndim)])]


_roll: Record = composite(
    "roll",
    np.roll,
    lambda g, out, x, shift, axis: _roll(g, shift=tuple([-n for n in shift]), axis=axis),
    definition=lambda x, **by: np.take(x, np.roll(np.arange(x.size).reshape(x.shape), **by)),
)


@implements(np.roll)
def roll(a: Tensor, shift: Any, axis: Axis = None) -> Tensor:
    return _roll(a, shift=_as_shape(shift), axis=None if axis is None else _as_shape(axis))


@implements(np.tile)
def tile(A: Tensor, reps: Any) -> Tensor:
    reps = _as_shape(reps)
    shape = (1,) * (len(reps) - A.ndim) + A.shape
    pairs = list(zip((1,) * (len(shape) - len(reps)) + reps, shape))
    spaced = reshape(A, shape=tuple([n for _, size in pairs for n in (1, size)]))
    tiled = broadcast(spaced, shape=tuple([n for pair in pairs for n in pair]))
    return reshape(tiled, shape=tuple([copies * size for copies, size in pairs]))


@implements(np.repeat)
def repeat(a: Tensor, repeats: Any, axis: int | None = None) -> Tensor:
    a, axis = flat_or_along(a, axis)
    if type(repeats) is int:
        return _repeat(a, repeats=repeats, axis=axis)
    return _repeat_by_index(
        a, np.asarray(repeats) if isinstance(repeats, StandIn) else repeats, axis
    )


def _repeat_by_index(x: Tensor, repeats: Any, axis: int) -> Tensor:
    return np.take(x, np.repeat(np.arange(x.shape[axis]), repeats), axis)


def _sum_runs(g: Tensor, length: int, axis: int) -> Tensor:
    runs = np.moveaxis(g, axis, -1)
    runs = runs.reshape(*runs.shape[:-1], runs.shape[-1] // length, length)
    return np.moveaxis(runs @ np.ones(length, g.dtype), -1, axis)


_repeat: Record = composite(
    "repeat",
    np.repeat,
    lambda g, out, x, repeats, axis: _sum_runs(g, repeats, axis) if repeats else None,
    definition=_repeat_by_index,
)


@implements(np.pad)
def pad(array: Tensor, pad_width: Any, mode: Any = "constant", **options: Any) -> Tensor:
    if np.asarray(pad_width).dtype.kind not in "iu":
        raise TypeError(f"pad needs whole numbers as widths, but got {pad_width}.")
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    if not widths:
        return array
    if mode == "constant":
        border = np.pad(np.zeros(array.shape, array.dtype), widths, **options) if options else None
        if np.min(pad_width) < 0:
            raise ValueError(f"pad needs widths of 0 or more, but got {pad_width}.")
        shape = tuple([before + n + after for n, (before, after) in zip(array.shape, widths)])
        inside = tuple([slice(before, before + n) for n, (before, _) in zip(array.shape, widths)])
        padded = scatter_patches(shape, [Patch(array, inside)])
        return padded if border is None else padded + border
    if mode not in ("edge", "reflect", "symmetric", "wrap") or options:
        given = f"{mode=}{', ...' * bool(options)}"
        return without_rule(np.pad, (array, pad_width, mode), options, given)
    for axis, width in enumerate(widths):
        array = np.take(array, np.pad(np.arange(array.shape[axis]), width, mode), axis)
    return array


def _diagonal_key(rows: int, columns: int, offset: int) -> tuple[Any, Any]:
    i = np.arange(max(-offset, 0), max(min(rows, columns - offset), -offset, 0))
    return i, i + offset


@implements(np.diagonal)
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    if (a.ndim, axis1, axis2) != (2, 0, 1):
        a = moveaxis(a, (axis1, axis2), (-2, -1))
    return a[(..., *_diagonal_key(a.shape[-2], a.shape[-1], offset))]


@implements(np.diag)
def diag(v: Tensor, k: int = 0) -> Tensor:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag needs 1 or 2 axes, but got shape {v.shape}.")
    if v.ndim == 2:
        return diagonal(v, k)
    n = len(v) + abs(k)
    return scatter_patches((n, n), [Patch(v, _diagonal_key(n, n, k))])


@implements(np.trace)
def trace(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return np.sum(diagonal(a, offset, axis1, axis2), -1)


@implements(np.tril)
def tril(m: Tensor, k: int = 0) -> Tensor:
    return where(np.tri(*m.shape[-2:], k=k, dtype=bool), m, 0)  # type: ignore[call-overload]


@implements(np.triu)
def triu(m: Tensor, k: int = 0) -> Tensor:
    return where(np.tri(*m.shape[-2:], k=k - 1, dtype=bool), 0, m)  # type: ignore[call-overload]
