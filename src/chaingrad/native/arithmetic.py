"""The ufuncs that are an instruction or two, and so can share a loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import DType
from chaingrad.native.kernel import Kernel, Vector


class Recipe(NamedTuple):
    dtypes: Sequence[DType]  # that the operands are cast to
    compute: Callable[..., Vector]  # compute(kernel, *operands)


# For floats, signed integers, unsigned integers and booleans.
_KINDS = "fiub"
_INSTRUCTIONS: dict[np.ufunc, Sequence[str | None]] = {
    np.add: ("fadd", "add", "add", "or"),
    np.subtract: ("fsub", "sub", "sub", None),
    np.multiply: ("fmul", "mul", "mul", "and"),
    np.divide: ("fdiv", None, None, None),
    np.less: ("fcmp olt", "icmp slt", "icmp ult", "icmp ult"),
    np.less_equal: ("fcmp ole", "icmp sle", "icmp ule", "icmp ule"),
    np.greater: ("fcmp ogt", "icmp sgt", "icmp ugt", "icmp ugt"),
    np.greater_equal: ("fcmp oge", "icmp sge", "icmp uge", "icmp uge"),
    np.equal: ("fcmp oeq", "icmp eq", "icmp eq", "icmp eq"),
    np.not_equal: ("fcmp une", "icmp ne", "icmp ne", "icmp ne"),
    np.bitwise_and: (None, "and", "and", "and"),
    np.bitwise_or: (None, "or", "or", "or"),
    np.bitwise_xor: (None, "xor", "xor", "xor"),
    np.logical_and: (None, None, None, "and"),
    np.logical_or: (None, None, None, "or"),
}
_LOSES_IF = {np.maximum: np.less, np.minimum: np.greater}


def combined(kernel: Kernel, ufunc: np.ufunc, a: Vector, b: Vector) -> Vector:
    if ufunc not in _LOSES_IF:
        return kernel.binary(str(_INSTRUCTIONS[ufunc][_KINDS.index(a.dtype.kind)]), a, b)
    result = kernel.select(combined(kernel, _LOSES_IF[ufunc], a, b), b, a)
    return kernel.select(_isnan(kernel, b), b, result) if a.dtype.kind == "f" else result


def _like(x: Vector, number: float) -> Vector:
    return Vector.constant(number, x.dtype, x.width)


def _isnan(kernel: Kernel, x: Vector) -> Vector:
    return kernel.binary("fcmp uno", x, x)


def _beside_infinity(comparison: str, kernel: Kernel, x: Vector) -> Vector:
    return kernel.binary(f"fcmp {comparison}", kernel.intrinsic("fabs", x), _like(x, np.inf))


def _sign(kernel: Kernel, x: Vector) -> Vector:
    one = kernel.intrinsic("copysign", _like(x, 1), x)
    return kernel.select(
        kernel.binary("fcmp one", x, _like(x, 0)), one, kernel.intrinsic("fabs", x)
    )


_ON_FLOATS: dict[np.ufunc, Callable[[Kernel, Vector], Vector]] = {
    np.negative: lambda kernel, x: x._replace(name=kernel.let(f"fneg {x}")),
    np.square: lambda kernel, x: kernel.binary("fmul", x, x),
    np.reciprocal: lambda kernel, x: kernel.binary("fdiv", _like(x, 1), x),
    np.sqrt: lambda kernel, x: kernel.intrinsic("sqrt", x),
    np.abs: lambda kernel, x: kernel.intrinsic("fabs", x),
    np.sign: _sign,
    np.isnan: _isnan,
    np.isinf: partial(_beside_infinity, "oeq"),
    np.isfinite: partial(_beside_infinity, "olt"),
}
_POWERS: dict[float, Callable[[Kernel, Vector], Vector]] = {
    -1: _ON_FLOATS[np.reciprocal],
    1: lambda kernel, x: x,
    2: _ON_FLOATS[np.square],
    3: lambda kernel, x: kernel.binary("fmul", _POWERS[2](kernel, x), x),
    4: lambda kernel, x: _POWERS[2](kernel, _POWERS[2](kernel, x)),
}


def recipe_for(ufunc: np.ufunc, dtypes: Sequence[DType], last: Any) -> Recipe | None:
    """`dtypes` are those of NumPy's own loop, and `last` is the last operand."""
    kind = dtypes[0].kind
    if len(set(dtypes)) > 1:
        return None
    if ufunc in _LOSES_IF or (ufunc in _INSTRUCTIONS and _INSTRUCTIONS[ufunc][_KINDS.index(kind)]):
        return Recipe(dtypes, lambda kernel, a, b: combined(kernel, ufunc, a, b))
    if kind == "b" and ufunc in (np.invert, np.logical_not):
        return Recipe(dtypes, lambda kernel, x: kernel.binary("xor", x, _like(x, 1)))
    if kind == "f" and ufunc is np.power and np.isscalar(last) and last in _POWERS:
        return Recipe(dtypes[:1], _POWERS[last])  # type: ignore[index]
    return Recipe(dtypes, _ON_FLOATS[ufunc]) if kind == "f" and ufunc in _ON_FLOATS else None
