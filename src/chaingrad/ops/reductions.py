"""Sums, means, extremes and spreads."""

import math
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import gate
from chaingrad.core.arrays import Shape, Tensor
from chaingrad.core.dispatch import implements
from chaingrad.core.methods import Axis
from chaingrad.core.op import Op
from chaingrad.core.structure import broadcast, cast, reshape, restore_axes, total
from chaingrad.ops.composing import axes_of, tensor
from chaingrad.ops.norms import euclidean, sum_of_squares


def count(shape: Shape, axes: Shape) -> int:
    return math.prod([shape[axis] for axis in axes])


def _extreme_rule(g: Tensor, out: Tensor, x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    taken = (x == restore_axes(out, x.shape, axes)) | (x != x)
    return gate(restore_axes(g, x.shape, axes) / cast(_count_true(taken, axes), x.dtype), taken)


def _center(x: Tensor, axes: Shape) -> Tensor:
    if not x.size:
        return x
    # Measured from the first element, equal numbers give exact zeros; their mean may round.
    offsets = x - x[tuple([slice(1 if axis in axes else None) for axis in range(x.ndim)])]
    offsets = offsets - np.add.reduce(offsets, axes, keepdims=True) / count(x.shape, axes)
    return offsets


_count_true = Op(
    "count_nonzero",
    lambda mask, axes: np.count_nonzero(
        mask, None if len(axes) == mask.ndim else axes, keepdims=len(axes) < mask.ndim
    ),
    None,
)
mean_over = Op(
    "mean",
    lambda x, axes, keepdims: np.add.reduce(x, axes, keepdims=keepdims) / count(x.shape, axes),
    lambda g, out, x, axes, keepdims: broadcast(
        restore_axes(g, x.shape, axes) / count(x.shape, axes), x.shape
    ),
    reach="moves",
)
largest = Op("max", lambda x, axes, keep: np.maximum.reduce(x, axes, keepdims=keep), _extreme_rule)
smallest = Op("min", lambda x, axes, keep: np.minimum.reduce(x, axes, keepdims=keep), _extreme_rule)
center: Op = Op("center", _center, lambda g, out, x, axes: center(g, axes), reach="moves")


@implements(np.sum)
def sum_(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return total(a, axes_of(a, axis), keepdims)


@implements(np.mean)
def mean(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return mean_over(a, axes_of(a, axis), keepdims)


@implements(np.max, np.amax)
def max_(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return largest(a, axes_of(a, axis), keepdims)


@implements(np.min, np.amin)
def min_(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return smallest(a, axes_of(a, axis), keepdims)


@implements(np.var)
def var(a: Tensor, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    axes = axes_of(a, axis)
    return sum_of_squares(center(a, axes), axes, keepdims) / _freedom(a, axes, ddof)


@implements(np.std)
def std(a: Tensor, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    axes = axes_of(a, axis)
    return euclidean(center(a, axes), axes, keepdims) / math.sqrt(_freedom(a, axes, ddof))


def _freedom(a: Tensor, axes: Shape, ddof: float) -> float:
    return max(count(a.shape, axes) - float(ddof), 0.0)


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
        weights = broadcast(reshape(np.transpose(weights, np.argsort(axes)), lined_up), a.shape)
    weight = total(weights, axes, keepdims)
    result = total(a * weights, axes, keepdims) / weight
    return (result, weight) if returned else result
