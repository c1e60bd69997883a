"""The records behind Value's operators."""

import operator
from typing import Any

import numpy as np

from chaingrad.core.arrays import LARGE, Array, Tensor
from chaingrad.core.op import Op
from chaingrad.core.structure import cast, reshape, swap_last_axes

# What a rule returns when no gradient flows at all, not even from an infinite `g`.
NOTHING: Any = object()


def passes(g: Tensor, *unused: Tensor) -> Tensor:
    """The rule of a step whose local derivative is 1."""
    return g


def flat(g: Tensor, *unused: Tensor) -> Tensor:
    """The rule of a step that is constant between its jumps."""
    return NOTHING


def _power_base_rule(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if isinstance(y, int | float):
        return flat(g) if y == 0 else g * y * (x if y == 2 else x ** (y - 1))
    # Only 0**0 is patched: patching every y == 0 would lose the mixed partial there.
    y = cast(y, out.dtype)
    return g * (y * x ** where((x == 0) & (y == 0), 0, y - 1))


def _power_exponent_rule(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * (out * np.log(cast(where(x == 0, 1, x), out.dtype)))


def suits_dot(x: Array, y: Array) -> bool:
    """`x.dot(y)` starts sooner than `x @ y`, but first fills its result with zeros."""
    return (
        type(x) is type(y) is np.ndarray
        and 0 < x.ndim <= 2
        and 0 < y.ndim <= 2
        and (x.size + y.size < 4 * LARGE or x.shape[-1] == 1)
    )


def _matmul_left_rule(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if y.ndim == 1:
        return _column(g) * y if g.ndim else g * y
    if x.ndim == 1:
        return matmul(y, g) if y.ndim == 2 else matmul(y, _column(g))[..., 0]
    return matmul(g, swap_last_axes(y))


def _matmul_right_rule(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if x.ndim == 1:
        return x * g if y.ndim == 1 else _column(x) * (g if y.ndim == 2 else g[..., None, :])
    if x.ndim > 2 and y.ndim <= 2:
        # One product over all rows, in place of one per batch and a sum.
        rows = int(np.prod(x.shape[:-1]))
        x, g = reshape(x, (rows, x.shape[-1])), reshape(g, (rows, *y.shape[1:]))
    return matmul(swap_last_axes(x), g)


def _column(x: Tensor) -> Tensor:
    return reshape(x, (*x.shape, 1))


identity = Op("identity", lambda x: x, passes, latex="{0}", reach="moves")
negative = Op("negative", operator.neg, lambda g, out, x: -g, reach="moves")
add = Op("add", operator.add, lambda g, out, x, y: g, lambda g, out, x, y: g, reach="moves")
subtract = Op(
    "subtract", operator.sub, lambda g, out, x, y: g, lambda g, out, x, y: -g, reach="moves"
)
multiply = Op(
    "multiply", operator.mul, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x, reach="scales"
)
# -x / y**2 would overflow in a square that the result does not need.
divide = Op(
    "divide",
    operator.truediv,
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -(g * out / y),
    reach="scales",
)
power = Op("power", operator.pow, _power_base_rule, _power_exponent_rule)
matmul = Op(
    "matmul",
    lambda x, y: x.dot(y) if suits_dot(x, y) else np.matmul(x, y),
    _matmul_left_rule,
    _matmul_right_rule,
    reach="contracts",
)

# g * taken, where a False stands for "this element was not taken" and so beats even infinity.
gate: Op = Op("gate", operator.mul, lambda g, out, x, taken: gate(g, taken), None, reach="picks")
where: Op = Op(
    "where",
    np.where,
    None,
    lambda g, out, condition, x, y: where(condition, g, 0),
    lambda g, out, condition, x, y: where(condition, 0, g),
    reach="picks",
)

less = Op("less", operator.lt, None, None)
less_equal = Op("less_equal", operator.le, None, None)
greater = Op("greater", operator.gt, None, None)
greater_equal = Op("greater_equal", operator.ge, None, None)
equal = Op("equal", operator.eq, None, None)
not_equal = Op("not_equal", operator.ne, None, None)

# Python's spelling of each operator, and how tightly it binds.
OPERATORS: dict[Op, tuple[str, int]] = {
    less: ("<", 1),
    less_equal: ("<=", 1),
    greater: (">", 1),
    greater_equal: (">=", 1),
    equal: ("==", 1),
    not_equal: ("!=", 1),
    add: ("+", 2),
    subtract: ("-", 2),
    multiply: ("*", 3),
    gate: ("*", 3),
    divide: ("/", 3),
    matmul: ("@", 3),
    negative: ("-", 4),
    power: ("**", 5),
}
