"""Vector and matrix norms."""

from typing import Any

import numpy as np

from chaingrad.core.arithmetic import where
from chaingrad.core.arrays import Axis, Shape, Tensor
from chaingrad.core.dispatch import implements
from chaingrad.core.structure import kept, reshape, restore_axes, total
from chaingrad.ops.composing import axes_of, composite, holds_stand_ins
from chaingrad.ops.elementwise import share


def _sum_of_squares(x: Tensor, axes: Shape, keepdims: Any) -> Tensor:
    if len(axes) == x.ndim and not keepdims:
        flat = x.ravel("K")
        return flat.dot(flat)
    return np.add.reduce(x * x, axes, keepdims=keepdims)


@np.errstate(all="ignore")
def _euclidean(x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    norm = np.sqrt(_sum_of_squares(x, axes, keepdims))
    if not x.size or np.all((norm > np.finfo(norm.dtype).tiny ** 0.25) & (norm < np.inf)):
        return norm
    return _scaled_euclidean(x, axes, keepdims)


def _scaled_euclidean(x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    """The squares may overflow or underflow where the norm does not."""
    scale = _usable(np.max(np.abs(x), axes, keepdims=True))
    norm = np.sqrt(sum_of_squares(x / scale, axes=axes, keepdims=keepdims))
    return norm * scale.reshape(norm.shape)


def _usable(scale: Tensor) -> Tensor:
    return np.where((scale > 0) & (scale < np.inf), scale, 1)


sum_of_squares = composite(
    "sum_of_squares",
    _sum_of_squares,
    lambda g, out, x, axes, keepdims: restore_axes(g, x.shape, axes) * 2 * x,
    definition=lambda x, **settings: total(x * x, **settings),
    latex=r"\lVert {0}\rVert^2",
)
euclidean = composite(
    "norm",
    _euclidean,
    lambda g, out, x, axes, keepdims: (
        restore_axes(g, x.shape, axes) * share(x, restore_axes(out, x.shape, axes))
    ),
    definition=lambda x, **settings: np.sqrt(sum_of_squares(x, **settings)),
    precise=_scaled_euclidean,
    latex=r"\lVert {0}\rVert",
)


@implements(np.linalg.norm)
def norm(x: Tensor, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Tensor:
    axes = axes_of(x, axis)
    ord = float(ord) if holds_stand_ins(ord) else ord  # which refuses to drop a gradient
    if ord is None or (len(axes), ord) in ((1, 2), (2, "fro")):
        return euclidean(x, axes=axes, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        result = _vector_norm(x, float(ord), axes[0])
    elif len(axes) == 2 and ord in (1, -1, 2, -2, np.inf, -np.inf, "nuc"):
        result = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord)
    else:
        raise ValueError(f"There is no norm of order {ord!r} over {len(axes)} axes.")
    return reshape(result, shape=kept(x.shape, axes)) if keepdims else result


def _vector_norm(x: Tensor, order: float, axis: int) -> Tensor:
    size = np.abs(x)
    if order == 0:
        return np.sum(where(np.isnan(x), 1, np.sign(size)), axis)
    if order == 1 or not x.shape[axis]:
        return np.sum(size, axis)
    if np.isinf(order):
        return (np.max if order > 0 else np.min)(size, axis)
    return power_norm(x, axis=axis, order=order)


@np.errstate(all="ignore")
def _power_norm(x: Tensor, axis: int, order: float) -> Tensor:
    # Scaled, so that the powers cannot overflow or underflow.
    scale = _usable((np.max if order > 0 else np.min)(np.abs(x), axis, keepdims=True))
    return _sum_of_powers(x / scale, axis, order) * np.squeeze(scale, axis)


def _sum_of_powers(x: Tensor, axis: int, order: float) -> Tensor:
    return np.sum(np.abs(x) ** order, axis) ** (1 / order)


def _power_norm_rule(g: Tensor, out: Tensor, x: Tensor, axis: int, order: float) -> Tensor:
    ratio = share(x, np.expand_dims(out, axis))
    if order < 1:  # where this slope is unbounded at 0
        ratio = where(ratio == 0, np.inf, ratio)
    return np.expand_dims(g, axis) * np.sign(x) * np.abs(ratio) ** (order - 1)


power_norm = composite(
    "norm", _power_norm, _power_norm_rule, definition=_sum_of_powers, precise=_power_norm
)


def _matrix_norm(a: Tensor, order: Any) -> Tensor:
    if order == "nuc":
        return np.sum(np.linalg.svd(a, compute_uv=False), -1)
    sizes = (
        np.linalg.svd(a, compute_uv=False)
        if abs(order) == 2
        else np.sum(np.abs(a), -2 if abs(order) == 1 else -1)
    )
    return (np.max if order > 0 else np.min)(sizes, -1)
