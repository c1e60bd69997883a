"""Sums, means, extremes and spreads."""

import math
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import gate
from chaingrad.core.arrays import Axis, Shape, Tensor
from chaingrad.core.dispatch import ONE_STEP, implements
from chaingrad.core.record import Kind, Record
from chaingrad.core.structure import broadcast, cast, reshape, restore_axes, total
from chaingrad.ops.composing import Check, axes_of, composite, floats, tensor
from chaingrad.ops.norms import euclidean, sum_of_squares


def count(shape: Shape, axes: Shape) -> int:
    return math.prod([shape[axis] for axis in axes])


def _extreme_rule(g: Tensor, out: Tensor, x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    taken = (x == restore_axes(out, x.shape, axes)) | (x != x)
    return gate(
        restore_axes(g, x.shape, axes) / cast(_count_true(taken, axes=axes), x.dtype), taken
    )


def _extreme(name: str, pick: np.ufunc) -> Record:
    def forward(x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
        return pick.reduce(x, axes, keepdims=keepdims)

    return Record(name, Kind.REDUCTION, forward, _extreme_rule, selects=True)


def _center(x: Tensor, axes: Shape) -> Tensor:
    if not x.size:
        return x
    # Measured from the first element, equal numbers give exact zeros; their mean may round.
    offsets = x - x[tuple([slice(1 if axis in axes else None) for axis in range(x.ndim)])]
    return offsets - mean_over(offsets, axes=axes, keepdims=True)


_count_true = composite(
    "count_nonzero",
    lambda mask, axes: np.asarray(
        np.count_nonzero(mask) if len(axes) == mask.ndim else mask.sum(axes, keepdims=True)
    ),
    None,
    definition=lambda mask, axes: total(mask, axes=axes, keepdims=len(axes) < mask.ndim),
)
mean_over = composite(
    "mean",
    lambda x, axes, keepdims: total(x, axes=axes, keepdims=keepdims) / count(x.shape, axes),
    lambda g, out, x, axes, keepdims: broadcast(
        restore_axes(g, x.shape, axes) / count(x.shape, axes), shape=x.shape
    ),
)
largest, smallest = _extreme("max", np.maximum), _extreme("min", np.minimum)
center: Record = composite("center", _center, lambda g, out, x, axes: center(g, axes=axes))


@implements(np.sum)
def sum_(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return total(a, axes=axes_of(a, axis), keepdims=keepdims)


@implements(np.mean)
def mean(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return mean_over(floats(a, "mean"), axes=axes_of(a, axis), keepdims=keepdims)


@implements(np.max, np.amax)
def max_(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return largest(a, axes=axes_of(a, axis), keepdims=keepdims)


@implements(np.min, np.amin)
def min_(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return smallest(a, axes=axes_of(a, axis), keepdims=keepdims)


ONE_STEP.update([sum_, mean, max_, min_])


@implements(np.var)
def var(a: Tensor, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    axes = axes_of(a, axis)
    return sum_of_squares(
        center(floats(a, "var"), axes=axes), axes=axes, keepdims=keepdims
    ) / _freedom(a, axes, ddof)


@implements(np.std)
def std(a: Tensor, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    axes = axes_of(a, axis)
    offsets = center(floats(a, "std"), axes=axes)
    # One number has no spread whatever it is, so it has no kink either.
    size = total if count(a.shape, axes) == 1 else euclidean
    return size(offsets, axes=axes, keepdims=keepdims) / _freedom(a, axes, ddof) ** 0.5


def _freedom(a: Tensor, axes: Shape, ddof: float) -> float:
    return max(count(a.shape, axes) - float(ddof), 0.0)


_nonzero_total = Check(
    "weights",
    lambda weight: weight != 0,
    lambda weight: ZeroDivisionError("The weights of np.average sum to zero."),
)


@implements(np.average)
def average(
    a: Tensor,
    axis: Axis = None,
    weights: Tensor = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = tensor(a)
    axes = axes_of(a, axis)
    weights = np.ones(a.shape, a.dtype) if weights is None else tensor(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"Weights of shape {weights.shape} do not fit {a.shape} on {axis=}.")
        lined_up = tuple(n if i in axes else 1 for i, n in enumerate(a.shape))
        weights = broadcast(
            reshape(np.transpose(weights, np.argsort(axes)), shape=lined_up), shape=a.shape
        )
    dtype = np.result_type(a.dtype, weights.dtype, *[float] * (a.dtype.kind != "f"))
    a, weights = cast(a, dtype), cast(weights, dtype)
    weight = _nonzero_total(total(weights, axes=axes, keepdims=keepdims))
    result = total(a * weights, axes=axes, keepdims=keepdims) / weight
    return (result, weight) if returned else result
