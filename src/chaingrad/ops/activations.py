"""Elementwise activations. Each gives a Value for a Value, and NumPy for anything else."""

import math

import numpy as np

from chaingrad.core.arithmetic import flat, gate, stop, where
from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.core.value import Value
from chaingrad.ops.composing import composed, composite, floats, one_step
from chaingrad.ops.elementwise import logistic, sigmoid_slope
from chaingrad.ops.selection import maximum, minimum


def _rectify(x: Tensor) -> Tensor:
    if type(x) is np.float64:  # a ufunc call would be most of the cost of a scalar step
        return np.float64(0) if x < 0 else x
    return np.maximum(x, 0.0)


# (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel. Past ±40 it is exactly 0 or 1.
_GELU_LINEAR, _GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715 * math.sqrt(8 / math.pi)


def _gelu_gate(x: Tensor) -> tuple[Tensor, Tensor]:
    z = minimum(maximum(x, -40), 40)
    return z, (z * z * _GELU_CUBIC + _GELU_LINEAR) * z


def _gelu_rule(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    z, u = _gelu_gate(x)
    return g * ((z * z * (3 * _GELU_CUBIC) + _GELU_LINEAR) * z * sigmoid_slope(u) + logistic(u))


gaussian_unit = composite("gelu", lambda x: logistic(_gelu_gate(x)[1]) * x, _gelu_rule)
rectifier = composite(
    "relu", _rectify, lambda g, out, x: gate(g, x > 0.0), definition=lambda x: maximum(x, 0.0)
)
soft_rectifier = composite(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    lambda g, out, x: g * logistic(x),
)
unit_step = composite(
    "step",
    lambda x: np.heaviside(x, x.dtype.type(0)),
    flat,
    definition=lambda x: np.sign(maximum(x, 0)),
)
TABLE["relu"], TABLE["sigmoid"] = rectifier, logistic


@one_step
def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x)), with no overflow.

    Examples:
        >>> cg.sigmoid([-1000, 0, 1000])
        array([0. , 0.5, 1. ])
    """
    return logistic(floats(x, "sigmoid"))


@one_step
def relu(x: Tensor) -> Tensor:
    """max(x, 0), with slope 0 at 0.

    Examples:
        >>> cg.relu([-2, 3])
        array([0., 3.])
    """
    return rectifier(floats(x, "relu"))


@composed
def leaky_relu(x: Tensor, slope: float = 0.01) -> Tensor:
    """x where it is positive, and `slope * x` elsewhere.

    Examples:
        >>> cg.leaky_relu([-2, 3])
        array([-0.02,  3.  ])
    """
    return x * where(x > 0, x.dtype.type(1), slope)


@one_step
def gelu(x: Tensor) -> Tensor:
    """The Gaussian error linear unit, in its tanh form.

    Examples:
        >>> cg.gelu([-1, 1]).round(4)
        array([-0.1588,  0.8412])
    """
    return gaussian_unit(floats(x, "gelu"))


@one_step
def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), with no overflow.

    Examples:
        >>> cg.softplus([-1000, 1000])
        array([   0., 1000.])
    """
    return soft_rectifier(floats(x, "softplus"))


@one_step
def step(x: Tensor) -> Tensor:
    """1 where x > 0, and otherwise 0. Its gradient is 0.

    Examples:
        >>> cg.step([-1, 0, 2])
        array([0., 0., 1.])
    """
    return unit_step(floats(x, "step"))


@composed
def identity(x: Tensor) -> Tensor:
    """x itself: the output activation for regression.

    Examples:
        >>> cg.identity([1, 2])
        array([1., 2.])
    """
    return x


@composed
def stop_gradient(x: Tensor) -> Tensor:
    """x as a constant: no gradient flows back through it.

    Examples:
        >>> print(cg.grad(lambda x: x * cg.stop_gradient(x))(3.0))
        3.0
    """
    return x.detach() if isinstance(x, Value) else stop(x)
