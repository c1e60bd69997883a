"""NumPy's elementwise functions. Each rule keeps its precision in the tails."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chaingrad.core import arithmetic
from chaingrad.core.arithmetic import flat, identity, passes
from chaingrad.core.arrays import FLOATS, Tensor
from chaingrad.core.dispatch import TABLE, implements, without_rule
from chaingrad.core.op import Op, Rule
from chaingrad.core.structure import astype

LN2, LN10 = math.log(2), math.log(10)


def ufunc(function: Callable[..., Any], *rules: Rule | None, latex: str | None = None) -> Op:
    """Make the record of one of NumPy's functions, and route that function to it."""
    TABLE[function] = op = Op(function.__name__, function, *rules, latex=latex)
    return op


@np.errstate(over="ignore")
def _sigmoid(x: Tensor) -> Tensor:
    return np.reciprocal(np.exp(-x) + 1.0)


def _length(x: Tensor, y: Tensor) -> Tensor:
    try:
        with np.errstate(over="raise", under="raise"):
            return np.sqrt(x * x + y * y)
    except FloatingPointError:
        return np.hypot(x, y)  # safe, and five times slower


def _hypot_rule(g: Tensor, out: Tensor, side: Tensor) -> Tensor:
    return g * (side / nonzero(out))


def _arctan2_rule(g: Tensor, side: Tensor, y: Tensor, x: Tensor) -> Tensor:
    radius = length(y, x)
    return g * (side / radius / radius)


def _over_square(x: Tensor) -> Tensor:
    try:
        with np.errstate(over="raise"):
            return (x * x + 1) ** -1
    except FloatingPointError:
        return (1 / np.hypot(x, 1)) ** 2


# Local derivatives with records of their own, where differentiating the formula that computes
# them would overflow or cancel.
sech_squared: Op = Op(
    "sech_squared",
    lambda x: (np.cosh(x) ** -1) ** 2,
    lambda g, out, x: -2 * g * out * np.tanh(x),
    latex=r"\operatorname{{sech}}^2({0})",
)
sigmoid_slope: Op = Op(
    "sigmoid_slope",
    lambda x: 0.5 / (np.cosh(x) + 1.0),  # out * (1 - out) would round to zero once x passes 37
    lambda g, out, x: -g * out * np.tanh(x / 2),
    latex=r"\sigma'({0})",
)
arctan_slope: Op = Op(
    "arctan_slope",
    _over_square,
    lambda g, out, x: -2 * g * (x * out) * out,
    latex=r"\arctan'({0})",
)
one_minus_square = Op(
    "one_minus_square",
    lambda x: (1 - x) * (1 + x),
    lambda g, out, x: -2 * g * x,
    latex="(1 - {{{0}}}^2)",
)
length: Op = Op(
    "hypot",
    _length,
    lambda g, out, x, y: _hypot_rule(g, out, x),
    lambda g, out, x, y: _hypot_rule(g, out, y),
)
# x - y, where two equal infinities tie.
gap = Op("gap", lambda x, y: np.where(x == y, 0, x - y), *arithmetic.subtract.rules)
logistic = Op("sigmoid", _sigmoid, lambda g, out, x: g * sigmoid_slope(x), latex=r"\sigma({0})")


def nonzero(norm: Tensor) -> Tensor:
    """A norm to divide by, such that the kink at 0 gets the subgradient 0."""
    return np.where(norm == 0, np.inf, norm)


for _record in ("add", "subtract", "multiply", "divide", "power", "negative", "matmul"):
    TABLE[getattr(np, _record)] = getattr(arithmetic, _record)
TABLE[np.positive] = identity

ufunc(np.square, lambda g, out, x: 2 * x * g)
ufunc(np.sqrt, lambda g, out, x: g / (2 * out), latex=r"\sqrt{{{0}}}")
ufunc(np.cbrt, lambda g, out, x: g / (3 * out * out), latex=r"\sqrt[3]{{{0}}}")
ufunc(np.reciprocal, lambda g, out, x: -g * out * out, latex=r"\frac{{1}}{{{0}}}")
TABLE[np.fabs] = ufunc(np.abs, lambda g, out, x: g * np.sign(x), latex=r"\lvert {0}\rvert")
ufunc(np.mod, passes, lambda g, out, x, y: g * np.rint((out - x) / y))
ufunc(np.floor_divide, flat, flat)
for _jumping in (np.sign, np.floor, np.ceil, np.trunc, np.rint):
    ufunc(_jumping, flat)

ufunc(np.exp, lambda g, out, x: g * out, latex=r"\exp({0})")
ufunc(np.exp2, lambda g, out, x: g * (out * LN2), latex="2^{{{0}}}")
ufunc(np.expm1, lambda g, out, x: g * np.exp(x))  # out + 1 would cancel for negative x
ufunc(np.log, lambda g, out, x: g / x, latex=r"\ln({0})")
ufunc(np.log2, lambda g, out, x: g / x / LN2, latex=r"\log_2({0})")
ufunc(np.log10, lambda g, out, x: g / x / LN10, latex=r"\log_{{10}}({0})")
ufunc(np.log1p, lambda g, out, x: g / (1 + x), latex=r"\ln(1 + {0})")
ufunc(
    np.logaddexp,
    lambda g, out, x, y: g * logistic(gap(x, y)),
    lambda g, out, x, y: g * logistic(gap(y, x)),
)

ufunc(np.sin, lambda g, out, x: g * np.cos(x))
ufunc(np.cos, lambda g, out, x: g * -np.sin(x))
ufunc(np.tan, lambda g, out, x: g * (1 + out * out))
ufunc(np.arcsin, lambda g, out, x: g / np.sqrt(one_minus_square(x)))
ufunc(np.arccos, lambda g, out, x: -g / np.sqrt(one_minus_square(x)))
ufunc(np.arctan, lambda g, out, x: g * arctan_slope(x))
ufunc(
    np.arctan2,
    lambda g, out, y, x: _arctan2_rule(g, x, y, x),
    lambda g, out, y, x: -_arctan2_rule(g, y, y, x),
)
ufunc(np.hypot, *length.rules)
for _name in ("deg2rad", "radians", "rad2deg", "degrees"):
    _factor = float(getattr(np, _name)(1.0))
    ufunc(getattr(np, _name), lambda g, out, x, factor=_factor: g * factor)

ufunc(np.sinh, lambda g, out, x: g * np.cosh(x))
ufunc(np.cosh, lambda g, out, x: g * np.sinh(x))
ufunc(np.tanh, lambda g, out, x: g * sech_squared(x))  # 1 - out**2 is 0 once |x| passes 19
ufunc(np.arcsinh, lambda g, out, x: g / length(x, 1.0))
ufunc(np.arccosh, lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
ufunc(np.arctanh, lambda g, out, x: g / one_minus_square(x))

_round = Op("round", np.round, flat)


@implements(np.round, np.around)
def round_(a: Tensor, decimals: int = 0) -> Tensor:
    return _round(a, decimals)


@implements(np.copy)
def copy(a: Tensor) -> Tensor:
    return identity(a)


_truncate = Op("astype", astype.forward, None)


@implements(np.astype)
def astype_(x: Tensor, dtype: Any, *, copy: bool = True) -> Tensor:
    dtype = np.dtype(dtype)
    if dtype.kind in "iub":
        return _truncate(x, dtype)
    if dtype in FLOATS:
        return astype(x, dtype)
    return without_rule(np.astype, f"astype({dtype})", (x, dtype), {})
