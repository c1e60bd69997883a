"""Softmax and its logarithms, precise even when one class takes all the probability."""

import numpy as np

from chaingrad.core.arithmetic import where
from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.methods import Axis
from chaingrad.core.op import Op
from chaingrad.core.structure import reshape, total
from chaingrad.ops.composing import axes_of, composed


@np.errstate(invalid="ignore", over="ignore")
def _below_max(x: Array, axes: Shape) -> tuple[Tensor, Tensor]:
    """x minus its maximum, and that maximum. Elements at +inf tie at 0."""
    top = np.maximum.reduce(x, axes, keepdims=True, initial=-np.inf)
    shifted = x - top
    return shifted if np.isfinite(top).all() else np.where(x == np.inf, 0, shifted), top


def _log_total(shifted: Array, axes: Shape) -> Tensor:
    # The maximum's own term is 1, and leaving it to log1p keeps what the others add.
    tops = shifted == 0
    rest = np.add.reduce(np.exp(shifted) - tops, axes, keepdims=True)
    return np.log1p(rest + (np.add.reduce(tops, axes, rest.dtype, keepdims=True) - 1))


def _softmax(x: Array, axes: Shape) -> Tensor:
    weights = np.exp(_below_max(x, axes)[0])
    return weights / np.add.reduce(weights, axes, keepdims=True)


def _log_softmax(x: Array, axes: Shape) -> Tensor:
    shifted = _below_max(x, axes)[0]
    return shifted - _log_total(shifted, axes) if x.size else shifted


@np.errstate(divide="ignore")
def _logsumexp(x: Array, axes: Shape) -> Tensor:
    shifted, top = _below_max(x, axes)
    return np.where(np.isinf(top), top, top + _log_total(shifted, axes))


def _balance(flow: Array, dominant: Array, axes: Shape) -> Tensor:
    """These gradients sum to zero, which gives the dominant class's without cancellation."""
    if not dominant.any():
        return flow
    rest = np.where(dominant, 0, flow)
    return np.where(dominant, -np.add.reduce(rest, axes, keepdims=True), rest)


def _balance_rule(g: Tensor, out: Tensor, flow: Tensor, dominant: Tensor, axes: Shape) -> Tensor:
    return where(dominant, 0, g - total(where(dominant, g, 0), axes, True))


def _logsumexp_rule(g: Tensor, out: Tensor, x: Tensor, axes: Shape) -> Tensor:
    # A row of -inf is a tie, as it is for max, so that it cannot spoil a sum that ignores it.
    return g * normalized(where(out == -np.inf, 0, x), axes)


balance = Op("balance", _balance, _balance_rule, None, latex="{0}", reach="moves")
normalized: Op = Op(
    "softmax",
    _softmax,
    lambda g, out, x, axes: balance(out * (g - total(g * out, axes, True)), out > 0.75, axes),
)
log_normalized = Op(
    "log_softmax",
    _log_softmax,
    lambda g, out, x, axes: balance(g - np.exp(out) * total(g, axes, True), out > -0.25, axes),
)
log_total = Op("logsumexp", _logsumexp, _logsumexp_rule)


@composed
def softmax(x: Tensor, axis: Axis = -1) -> Tensor:
    """Probabilities in proportion to exp(x), along `axis`.

    >>> cg.softmax([[0, 0], [1000, 0]])
    array([[0.5, 0.5],
           [1. , 0. ]])
    """
    return normalized(x, axes_of(x, axis))


@composed
def log_softmax(x: Tensor, axis: Axis = -1) -> Tensor:
    """log(softmax(x)), finite wherever x is.

    >>> cg.log_softmax([0, -1000])
    array([    0., -1000.])
    """
    return log_normalized(x, axes_of(x, axis))


@composed
def logsumexp(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))) over `axis`, or over everything, with no overflow.

    >>> print(cg.logsumexp([1000, -np.inf]))
    1000.0
    """
    axes = axes_of(x, axis)
    result = log_total(x, axes)
    if not keepdims:
        result = reshape(result, tuple([n for i, n in enumerate(x.shape) if i not in axes]))
    return result[()] if isinstance(result, np.ndarray) else result
