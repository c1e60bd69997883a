"""Vector and matrix norms."""

from typing import Any

import numpy as np

from chaingrad.core.arithmetic import gate, where
from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.dispatch import implements
from chaingrad.core.methods import Axis
from chaingrad.core.op import Op
from chaingrad.core.structure import cast, kept, reshape, restore_axes
from chaingrad.core.value import stop
from chaingrad.ops.composing import axes_of
from chaingrad.ops.elementwise import nonzero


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
    # The squares overflowed or underflowed, though the norm need not.
    scale = np.max(np.abs(x), axes, keepdims=True)
    scale = np.where((scale > 0) & (scale < np.inf), scale, 1)
    return np.sqrt(_sum_of_squares(x / scale, axes, keepdims)) * scale.reshape(norm.shape)


sum_of_squares = Op(
    "sum_of_squares",
    _sum_of_squares,
    lambda g, out, x, axes, keepdims: restore_axes(g, x.shape, axes) * 2 * x,
    latex=r"\lVert {0}\rVert^2",
)
euclidean = Op(
    "norm",
    _euclidean,
    lambda g, out, x, axes, keepdims: (
        restore_axes(g, x.shape, axes) * (x / nonzero(restore_axes(out, x.shape, axes)))
    ),
    latex=r"\lVert {0}\rVert",
)


def _no_second_order(*unused: Any) -> Tensor:
    raise TypeError("The spectral and nuclear norms have first derivatives only.")


def _singular_vectors(a: Array, side: int) -> Tensor:
    return np.linalg.svd(a, full_matrices=False)[side]


singular_vectors = Op("singular_vectors", _singular_vectors, _no_second_order)
singular_values = Op(
    "singular_values",
    lambda a: np.linalg.svd(a, compute_uv=False),
    lambda g, out, a: (
        (singular_vectors(a, 0) * gate(g, out != 0)[..., None, :]) @ singular_vectors(a, 2)
    ),
)


@implements(np.linalg.norm)
def norm(x: Tensor, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Tensor:
    axes = axes_of(x, axis)
    if ord is None or (len(axes), ord) in ((1, 2), (2, "fro")):
        return euclidean(x, axes, keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        result = _vector_norm(x, float(ord), axes[0])
    elif len(axes) == 2 and ord in (1, -1, 2, -2, np.inf, -np.inf, "nuc"):
        result = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord)
    else:
        raise ValueError(f"There is no norm of order {ord!r} over {len(axes)} axes.")
    return reshape(result, kept(x.shape, axes)) if keepdims else result


def _vector_norm(x: Tensor, order: float, axis: int) -> Tensor:
    size = np.abs(x)
    if order == 0:
        return np.sum(np.sign(size), axis)
    if order == 1 or not x.shape[axis]:
        return np.sum(size, axis)
    extreme = (np.max if order > 0 else np.min)(size, axis, keepdims=True)
    if np.isinf(order):
        return np.squeeze(extreme, axis)
    # Scaled so that the powers cannot overflow; at 0 the subgradient is 0.
    scale = stop(extreme)
    ratios = where(scale == 0, 1, size / nonzero(scale))
    return cast(np.sum(ratios**order, axis) ** (1 / order) * np.squeeze(scale, axis), x.dtype)


def _matrix_norm(a: Tensor, order: Any) -> Tensor:
    if order == "nuc":
        return np.sum(singular_values(a), -1)
    sizes = (
        singular_values(a) if abs(order) == 2 else np.sum(np.abs(a), -2 if abs(order) == 1 else -1)
    )
    return (np.max if order > 0 else np.min)(sizes, -1)
