"""NumPy's elementwise functions. Each rule keeps its precision in the tails."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core import arithmetic
from chaingrad.core.arithmetic import flat, gate, identity, passes
from chaingrad.core.arrays import FLOATS, Tensor
from chaingrad.core.dispatch import TABLE, implements, without_rule
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind, Record, Rule
from chaingrad.core.structure import astype
from chaingrad.ops.composing import composite

LN2, LN10 = math.log(2), math.log(10)


def ufunc(function: Callable[..., Any], *rules: Rule | None, **options: Any) -> Record:
    """Make the record of one of NumPy's functions, and route that function to it."""
    TABLE[function] = op = Record(function.__name__, Kind.ELEMENTWISE, function, *rules, **options)
    return op


@np.errstate(over="ignore")
def _sigmoid(x: Tensor) -> Tensor:
    return np.reciprocal(np.exp(-x) + 1.0)


def _slope_beside_sigmoid(x: Tensor) -> Tensor:
    """In the steps that sigmoid itself takes, which machine code then shares."""
    odds, chance = np.exp(-x), logistic(x)
    return np.where(odds == np.inf, 0, odds * chance * chance)


def _length(x: Tensor, y: Tensor) -> Tensor:
    try:
        with np.errstate(over="raise", under="raise"):
            return np.sqrt(x * x + y * y)
    except FloatingPointError:
        return np.hypot(x, y)  # safe, and five times slower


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
sech_squared: Record = composite(
    "sech_squared",
    lambda x: (np.cosh(x) ** -1) ** 2,
    lambda g, out, x: -2 * g * out * np.tanh(x),
    text="sech²({0})",
    latex=r"\operatorname{{sech}}^2({0})",
)
sigmoid_slope: Record = composite(
    "sigmoid_slope",
    lambda x: 0.5 / (np.cosh(x) + 1.0),  # out * (1 - out) would round to zero once x passes 37
    lambda g, out, x: -g * out * np.tanh(x / 2),
    precise=_slope_beside_sigmoid,
    text="σ′({0})",
    latex=r"\sigma'({0})",
)
arctan_slope: Record = composite(
    "arctan_slope",
    _over_square,
    lambda g, out, x: -2 * g * (x * out) * out,
    definition=lambda x: 1 / (1 + x * x),
    text="arctan′({0})",
    latex=r"\arctan'({0})",
)
one_minus_square = composite(
    "one_minus_square",
    lambda x: (1 - x) * (1 + x),
    lambda g, out, x: -2 * g * x,
)
length: Record = composite(
    "hypot",
    _length,
    lambda g, out, x, y: g * share(x, out),
    lambda g, out, x, y: g * share(y, out),
    definition=np.hypot,
)
# x - y, where two equal infinities tie.
gap = composite("gap", lambda x, y: np.where(x == y, 0, x - y), *arithmetic.subtract.rules)
logistic = composite(
    "sigmoid", _sigmoid, lambda g, out, x: g * sigmoid_slope(x), text="σ({0})", latex=r"\sigma({0})"
)


# The slopes of a norm and of abs. At the kink they are 0, a subgradient. Their own slopes there
# are NaN: with 0, the square of a norm would seem to have no curvature.
share: Record = composite(
    "share", lambda x, norm: x / np.where(norm == 0, np.inf, norm), *arithmetic.divide.rules
)
direction = composite(
    "sign", np.sign, lambda g, out, x: gate(g, x == 0) * np.where(x == 0, np.nan, 0)
)


for _record in ("add", "subtract", "multiply", "divide", "power", "negative", "matmul"):
    TABLE[getattr(np, _record)] = getattr(arithmetic, _record)
TABLE[np.positive] = identity

ufunc(np.square, lambda g, out, x: 2 * x * g)
ufunc(np.sqrt, lambda g, out, x: g / (2 * out), latex=r"\sqrt{{{0}}}")
ufunc(np.cbrt, lambda g, out, x: g / (3 * out * out), latex=r"\sqrt[3]{{{0}}}")
ufunc(np.reciprocal, lambda g, out, x: -g * out * out, latex=r"\frac{{1}}{{{0}}}")
TABLE[np.fabs] = ufunc(
    np.abs,
    lambda g, out, x: g * direction(x),
    selects=True,
    text="|{0}|",
    latex=r"\lvert {0}\rvert ",
)
ufunc(np.mod, passes, lambda g, out, x, y: g * np.rint((out - x) / y))
ufunc(np.floor_divide, flat, flat, selects=True)
for _jumping in (np.sign, np.floor, np.ceil, np.trunc, np.rint):
    ufunc(_jumping, flat, selects=True)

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

_round = Record("round", Kind.ELEMENTWISE, np.round, flat, selects=True)


@implements(np.round, np.around)
def round_(a: Tensor, decimals: int = 0) -> Tensor:
    return _round(a, decimals=decimals)


@implements(np.copy)
def copy(a: Tensor, order: str = "K") -> Tensor:
    if order == "F":
        return identity(in_c_order(a.T).T)
    return identity(in_c_order(a) if order == "C" else a)


def in_c_order(x: Tensor) -> Tensor:
    """Layout decides whether a later `ravel` or `reshape` is a view."""
    data = data_of(x)
    is_so = type(data) is not np.ndarray or data.flags.c_contiguous
    return x if is_so else x.reshape(x.size).reshape(x.shape)


_truncate = Record("astype", Kind.ELEMENTWISE, astype.forward, None, selects=True)


@implements(np.astype)
def astype_(x: Tensor, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
    dtype = np.dtype(dtype)
    if dtype.kind in "iub":
        return _truncate(x, dtype=dtype)
    if dtype in FLOATS:
        return astype(x, dtype=FLOATS[FLOATS.index(dtype)])
    return without_rule(np.astype, (x, dtype), {}, str(dtype))
