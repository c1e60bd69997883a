"""Products of two arrays, nearly all of them a matmul between reshapes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from chaingrad.core.arithmetic import matmul, passes
from chaingrad.core.arrays import Shape, Tensor
from chaingrad.core.dispatch import implements
from chaingrad.core.record import Kind, Record
from chaingrad.core.structure import reshape, transpose
from chaingrad.ops.composing import composite, tensor

# matmul and add as one record, which halves the steps of a network.
affine = composite(
    "affine",
    lambda x, weight, bias: matmul.forward(x, weight) + bias,
    *matmul.rules,
    passes,
    definition=lambda x, weight, bias: x @ weight + bias,
)
# The same for a layer with no bias.
linear = composite("matmul", matmul.forward, *matmul.rules, definition=matmul, symbol="@")


@implements(np.dot)
def dot(a: Tensor, b: Tensor) -> Tensor:
    a, b = tensor(a), tensor(b)
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Tensor, b: Tensor) -> Tensor:
    a, b = tensor(a), tensor(b)
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim == 1 else tensordot(a, b, (-1, -1))


@implements(np.vdot)
def vdot(a: Tensor, b: Tensor) -> Tensor:
    return matmul(tensor(a).ravel(), tensor(b).ravel())


@implements(np.outer)
def outer(a: Tensor, b: Tensor) -> Tensor:
    a, b = tensor(a), tensor(b)
    return matmul(reshape(a, shape=(a.size, 1)), reshape(b, shape=(1, b.size)))


@implements(np.kron)
def kron(a: Tensor, b: Tensor) -> Tensor:
    a, b = tensor(a), tensor(b)
    n = max(a.ndim, b.ndim)
    left, right = (1,) * (n - a.ndim) + a.shape, (1,) * (n - b.ndim) + b.shape
    interleaved = tuple([axis for i in range(n) for axis in (i, n + i)])
    blocks = transpose(reshape(outer(a, b), shape=left + right), axes=interleaved)
    return reshape(blocks, shape=tuple([i * j for i, j in zip(left, right)]))


@implements(np.tensordot)
def tensordot(a: Tensor, b: Tensor, axes: Any = 2) -> Tensor:
    a, b = tensor(a), tensor(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError(f"Axes {left} of shape {a.shape} do not match axes {right} of {b.shape}.")
    (rows, row_shape), (columns, column_shape) = _as_matrix(a, left), _as_matrix(b, right)
    return reshape(matmul(rows, columns.T), shape=row_shape + column_shape)


def _as_matrix(x: Tensor, summed: Shape) -> tuple[Tensor, Shape]:
    """`x` with its summed axes as the columns, and the shape of the other axes."""
    free = tuple([axis for axis in range(x.ndim) if axis not in summed])
    shape = tuple([x.shape[axis] for axis in free])
    columns = math.prod([x.shape[axis] for axis in summed])
    return reshape(transpose(x, axes=free + summed), shape=(math.prod(shape), columns)), shape


def _valid_rule(g: Tensor, x: Tensor, other: Tensor) -> Tensor:
    return (full if len(x) >= len(other) else valid)(g, other[::-1])


full: Record = Record(
    "convolve",
    Kind.CONTRACTION,
    np.convolve,
    lambda g, out, x, y: valid(g, y[::-1]),
    lambda g, out, x, y: valid(g, x[::-1]),
)
valid: Record = Record(
    "convolve_valid",
    Kind.CONTRACTION,
    lambda x, y: np.convolve(x, y, "valid"),
    lambda g, out, x, y: _valid_rule(g, x, y),
    lambda g, out, x, y: _valid_rule(g, y, x),
)


@implements(np.convolve)
def convolve(a: Tensor, v: Tensor, mode: str = "full") -> Tensor:
    a, v = (x if x.ndim else reshape(x, shape=(1,)) for x in (tensor(a), tensor(v)))
    if mode == "same":
        start = (min(len(a), len(v)) - 1) // 2
        return full(a, v)[start : start + max(len(a), len(v))]
    if mode not in ("full", "valid"):
        raise ValueError(f"convolve's mode is 'full', 'same' or 'valid', but got {mode!r}.")
    return (full if mode == "full" else valid)(a, v)
