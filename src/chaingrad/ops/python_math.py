"""`math`, `float`, `int` and `round`, as a twin has them."""

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.core.modes import MODE
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind, Record
from chaingrad.core.value import Value
from chaingrad.ops.composing import holds_stand_ins, tensor
from chaingrad.ops.logic import of_numbers


@implements(float)
def as_float(x: Any) -> Tensor:
    x = tensor(x)
    if x.shape:
        if x.size != 1:
            raise TypeError(f"Only one number can be made a float, but this has shape {x.shape}.")
        x = x.reshape(())
    return x if x.dtype == np.float64 else x.astype(np.float64)


def _like_math(function: Callable[..., float], on_values: Callable[..., Tensor]) -> None:
    def implementation(*args: Any) -> Tensor:
        numbers = list(map(as_float, args))
        if not holds_stand_ins(data := list(map(data_of, numbers))):
            try:
                function(*data)  # which raises outside its domain, where NumPy gives NaN
            except (ArithmeticError, ValueError) as error:
                for watcher in MODE.get().watchers:
                    watcher.failed(error)
                raise
        return on_values(*numbers)

    TABLE[function] = implementation


def _by_scipy(name: str) -> Callable[..., Tensor]:
    return lambda x: getattr(importlib.import_module("scipy.special"), name)(x)


def _error_function(function: Callable[[float], float], sign: int) -> Record:
    return Record(
        function.__name__,
        Kind.ELEMENTWISE,
        lambda x: np.vectorize(function, [float])(x)[()],
        lambda g, out, x: g * (sign * 2 / math.sqrt(math.pi) * np.exp(-x * x)),
    )


for _name in """exp exp2 expm1 log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh fabs degrees
        radians copysign fmod asin acos atan atan2 asinh acosh atanh pow""".split():  # noqa: SIM905
    _like_math(getattr(math, _name), getattr(np, _name))
_like_math(math.log, lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base))
_like_math(math.hypot, lambda *sides: functools.reduce(np.hypot, sides[1:], abs(sides[0])))
_like_math(math.erf, _error_function(math.erf, 1))
_like_math(math.erfc, _error_function(math.erfc, -1))
_like_math(math.gamma, _by_scipy("gamma"))
_like_math(math.lgamma, _by_scipy("gammaln"))
TABLE[math.fsum], TABLE[math.prod] = np.sum, lambda items, start=1: start * np.prod(items)
TABLE[math.dist] = lambda p, q: np.linalg.norm(tensor(p) - tensor(q))


for _whole in (
    int,
    math.floor,
    math.ceil,
    math.trunc,
    math.isnan,
    math.isinf,
    math.isfinite,
    math.isclose,
):
    TABLE[_whole] = of_numbers(_whole, f"{_whole.__name__}()")


@implements(round)
def round_(number: Value, ndigits: int | None = None) -> Any:
    return int(np.rint(number.detach())) if ndigits is None else np.round(number, ndigits)
