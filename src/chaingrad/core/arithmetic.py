"""The records behind Value's operators."""

import operator

import numpy as np

from chaingrad.core.arrays import LARGE, Array, Tensor
from chaingrad.core.record import Kind, Record, Rule
from chaingrad.core.structure import reshape, swap_last_axes


def passes(g: Tensor, *unused: Tensor, **settings: object) -> Tensor:
    """The rule of a step whose local derivative is 1."""
    return g


def flat(g: Tensor, *unused: Tensor, **settings: object) -> None:
    """The rule of a step that is constant between its jumps: not even an infinite `g` gets by."""


def _operator(name: str, symbol: str, function: Rule, *rules: Rule | None) -> Record:
    return Record(name, Kind.ELEMENTWISE, function, *rules, symbol=symbol, selects=not any(rules))


def _power_base_rule(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if isinstance(y, int | float):
        return None if y == 0 else g * y * (x if y == 2 else x ** (y - 1))
    # x**0 is flat even where 1 / x is not finite. Elsewhere that is its mixed partial.
    singular = (y == 0) & ~(np.abs(x) >= np.finfo(out.dtype).tiny)
    return g * (y * x ** safeguard(singular, 0, y - 1))


def _power_exponent_rule(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * (out * np.log(safeguard(x == 0, out.dtype.type(1), x)))


def suits_dot(x: Array, y: Array) -> bool:
    """`x.dot(y)` starts sooner than `x @ y`, but first fills its result with zeros.

    It also takes one element for a scalar, and then skips a 0 that should meet a NaN.
    """
    return (
        type(x) is type(y) is np.ndarray
        and x.ndim <= 2 >= y.ndim
        and x.size > 1 < y.size
        and (x.size + y.size < 4 * LARGE or x.shape[-1] == 1)
    )


def _matmul_left_rule(g: Tensor, out: Tensor, x: Tensor, y: Tensor, *unused: Tensor) -> Tensor:
    if y.ndim == 1:
        return _column(g) * y if g.ndim else g * y
    if x.ndim == 1:
        return matmul(y, g) if y.ndim == 2 else matmul(y, _column(g))[..., 0]
    return matmul(g, swap_last_axes(y))


def _matmul_right_rule(g: Tensor, out: Tensor, x: Tensor, y: Tensor, *unused: Tensor) -> Tensor:
    if x.ndim == 1:
        return x * g if y.ndim == 1 else _column(x) * (g if y.ndim == 2 else g[..., None, :])
    if x.ndim > 2 and y.ndim <= 2:
        # One product over all rows, in place of one per batch and a sum.
        rows = int(np.prod(x.shape[:-1]))
        x, g = reshape(x, shape=(rows, x.shape[-1])), reshape(g, shape=(rows, *y.shape[1:]))
    return matmul(swap_last_axes(x), g)


def _column(x: Tensor) -> Tensor:
    return reshape(x, shape=(*x.shape, 1))


add = _operator("add", "+", operator.add, lambda g, out, x, y: g, lambda g, out, x, y: g)
subtract = _operator("subtract", "-", operator.sub, lambda g, out, x, y: g, lambda g, out, x, y: -g)
multiply = _operator(
    "multiply", "*", operator.mul, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x
)
# -x / y**2 would overflow in a square that the result does not need.
divide = _operator(
    "divide", "/", operator.truediv, lambda g, out, x, y: g / y, lambda g, out, x, y: -(g * out / y)
)
power = _operator("power", "**", operator.pow, _power_base_rule, _power_exponent_rule)
negative = Record(
    "negative", Kind.ELEMENTWISE, operator.neg, lambda g, out, x: -g, symbol="-", selects=True
)
matmul: Record = Record(
    "matmul",
    Kind.CONTRACTION,
    lambda x, y: x.dot(y) if suits_dot(x, y) else np.matmul(x, y),
    _matmul_left_rule,
    _matmul_right_rule,
    symbol="@",
)

less = _operator("less", "<", operator.lt, None, None)
less_equal = _operator("less_equal", "<=", operator.le, None, None)
greater = _operator("greater", ">", operator.gt, None, None)
greater_equal = _operator("greater_equal", ">=", operator.ge, None, None)
equal = _operator("equal", "==", operator.eq, None, None)
not_equal = _operator("not_equal", "!=", operator.ne, None, None)

identity = Record("identity", Kind.REARRANGEMENT, lambda x: x, passes, unwritten=True)
stop = Record("stop_gradient", Kind.REARRANGEMENT, identity.forward, None)
where: Record = Record(
    "where",
    Kind.ELEMENTWISE,
    np.where,
    None,
    lambda g, out, condition, x, y: where(condition, g, 0),
    lambda g, out, condition, x, y: where(condition, 0, g),
    selects=True,
)
# A choice that only keeps a NaN away. A formula leaves it out, and writes the last operand.
safeguard = Record("where", Kind.COMPOSITE, np.where, *where.rules, definition=where)
# A product is quicker than a choice. Where it makes 0 × ∞, the guard uses the definition.
gate: Record = Record(
    "gate",
    Kind.COMPOSITE,
    operator.mul,
    lambda g, out, x, taken: gate(g, taken),
    None,
    definition=lambda x, taken: where(taken, x, 0),
    symbol="*",
)
