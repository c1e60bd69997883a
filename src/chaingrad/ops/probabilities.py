"""Softmax and its logarithms, precise even when one class takes all the probability."""

import functools
import math

import numpy as np

from chaingrad.core.arithmetic import passes, where
from chaingrad.core.arrays import LARGE, Array, Axis, Shape, Tensor
from chaingrad.core.record import Record, Rule
from chaingrad.core.structure import kept, ones, reshape, total
from chaingrad.ops.composing import as_rows, axes_of, composed, composite
from chaingrad.ops.elementwise import gap

# The records here work along the last axis.


@functools.lru_cache(maxsize=8)
def row_starts(shape: Shape) -> Array:
    """Where each row begins in the flattened array."""
    return np.arange(0, math.prod(shape), shape[-1]).reshape(*shape[:-1], 1)


def _row_sums(x: Array) -> Tensor:
    n = x.shape[-1]  # on short rows BLAS is several times quicker
    return (
        x.dot(ones(n, x.dtype))[..., None] if n < LARGE and x.ndim < 3 else x.sum(-1, keepdims=True)
    )


def _log_terms(x: Array) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's maximum, x minus that, and the log of the sum of exp of those differences."""
    places = row_starts(x.shape) + x.argmax(-1, keepdims=True)
    top = x.take(places)
    shifted = x - top
    others = np.exp(shifted)
    others.put(places, 0)  # its own term is 1; leaving that to log1p keeps what the others add
    return top, shifted, np.log1p(_row_sums(others))


@np.errstate(over="ignore")
def _softmax(x: Array) -> Tensor:
    weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return weights / _row_sums(weights)


@np.errstate(over="ignore")
def _log_softmax(x: Tensor, terms: Rule = _log_terms) -> Tensor:
    if not x.size:
        return x
    _, shifted, log_sum = terms(x)
    return shifted - log_sum


@np.errstate(over="ignore", invalid="ignore")
def _logsumexp(x: Tensor, terms: Rule = _log_terms) -> Tensor:
    if not x.size:
        return np.full(x.shape[:-1], -np.inf, x.dtype)[()]
    top, _, log_sum = terms(x)
    return np.where(np.isinf(top), top, top + log_sum)[..., 0][()]


def _balance(flow: Array, dominant: Array) -> Tensor:
    """These gradients sum to zero, which gives the dominant class's without cancellation."""
    if not dominant.any():
        return flow
    rest = np.where(dominant, 0, flow)
    return np.where(dominant, -_row_sums(rest), rest)


def _sum(x: Tensor) -> Tensor:
    return total(x, axes=(x.ndim - 1,), keepdims=True)


def _shifted_log_sum(x: Tensor) -> Tensor:
    top = np.max(x, -1, keepdims=True)
    return (top + np.log(_sum(np.exp(x - top))))[..., 0]


def _precise_terms(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What `_log_terms` gives, with masks in place of indices."""
    top = np.max(x, -1, keepdims=True)
    shifted, is_top = x - top, x == top
    ties = _sum(is_top.astype(x.dtype)) - 1
    ties = where(ties > 0, ties + (top - top), 0)  # each adds 1, unless it is infinite
    return top, shifted, np.log1p(_sum(where(is_top, 0, np.exp(shifted))) + ties)


def _precise_softmax(x: Tensor) -> Tensor:
    weights = np.exp(x - np.max(x, -1, keepdims=True))
    return weights / _sum(weights)


def _tie_infinities(x: Tensor, top: Tensor) -> Tensor:
    """Equal infinities tie, as for max, so a row of -inf cannot spoil a sum that ignores it."""
    return np.where(np.isinf(top), gap(x, top), x)


def _logsumexp_rule(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    column = (*out.shape, 1)
    return reshape(g, shape=column) * normalized(tie_infinities(x, reshape(out, shape=column)))


balance = composite(
    "balance",
    _balance,
    lambda g, out, flow, dominant: where(dominant, 0, g - _sum(where(dominant, g, 0))),
    None,
    definition=lambda flow, dominant: where(dominant, -_sum(where(dominant, 0, flow)), flow),
    unwritten=True,
    trailing=1,
)
tie_infinities = composite(
    "tie_infinities",
    lambda x, top: _tie_infinities(x, top) if np.isinf(top).any() else x,
    passes,
    None,
    definition=_tie_infinities,
    trailing=1,
    unwritten=True,
)
normalized: Record = composite(
    "softmax",
    _softmax,
    lambda g, out, x: balance(out * (g - _sum(g * out)), out > 0.75),
    definition=lambda x: np.exp(log_normalized(x)),
    precise=_precise_softmax,
    trailing=1,
)
log_normalized: Record = composite(
    "log_softmax",
    _log_softmax,
    lambda g, out, x: balance(g - np.exp(out) * _sum(g), out > -0.25),
    definition=lambda x: x - log_total(x)[..., None],
    precise=lambda x: _log_softmax(x, _precise_terms),
    trailing=1,
)
log_total: Record = composite(
    "logsumexp",
    _logsumexp,
    _logsumexp_rule,
    definition=_shifted_log_sum,
    precise=lambda x: _logsumexp(x, _precise_terms),
    trailing=1,
)


def _along(op: Record, x: Tensor, axis: Axis) -> Tensor:
    axes = axes_of(x, axis)
    result = op(as_rows(x, axes))
    if axes == (x.ndim - 1,):
        return result
    order = [i for i in range(x.ndim) if i not in axes] + list(axes)
    return reshape(result, shape=tuple([x.shape[i] for i in order])).transpose(np.argsort(order))


@composed
def softmax(x: Tensor, axis: Axis = -1) -> Tensor:
    """Probabilities in proportion to exp(x), along `axis`.

    Examples:
        >>> cg.softmax([[0, 0], [1000, 0]])
        array([[0.5, 0.5],
               [1. , 0. ]])
    """
    return _along(normalized, x, axis)


@composed
def log_softmax(x: Tensor, axis: Axis = -1) -> Tensor:
    """log(softmax(x)), finite wherever x is.

    Examples:
        >>> cg.log_softmax([0, -1000])
        array([    0., -1000.])
    """
    return _along(log_normalized, x, axis)


@composed
def logsumexp(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))) over `axis`, or over everything, with no overflow.

    Examples:
        >>> print(cg.logsumexp([1000, -np.inf]))
        1000.0
    """
    axes = axes_of(x, axis)
    result = log_total(as_rows(x, axes))
    return reshape(result, shape=kept(x.shape, axes)) if keepdims else result
