"""Functions without a derivative. They give plain NumPy, except while `trace` records."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chaingrad.core import arithmetic
from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.core.node import Node, data_of
from chaingrad.core.op import Op
from chaingrad.ops.elementwise import ufunc


def _with_settings(function: Callable[..., Any], inputs: int) -> Callable[..., Tensor]:
    op = Op(function.__name__, function, *[None] * inputs)
    return lambda *args, **settings: op(*args, **settings)


def _of_shape(function: Callable[..., Any]) -> Callable[..., Any]:
    """These read no element, so their result is plain even in `trace`."""
    return lambda a, *args, **kwargs: function(data_of(a), *args, **kwargs)


for _name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
    TABLE[getattr(np, _name)] = getattr(arithmetic, _name)

for _test in (np.isnan, np.isinf, np.isfinite, np.signbit, np.logical_not, np.invert):
    ufunc(_test, None)
for _logic in (np.logical_and, np.logical_or, np.logical_xor):
    ufunc(_logic, None, None)
for _bits in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
    ufunc(_bits, None, None)

_QUERIES: list[Any] = [np.argmax, np.argmin, np.argsort, np.any, np.all, np.count_nonzero]
for _query in _QUERIES:
    TABLE[_query] = _with_settings(_query, 1)
TABLE[np.isclose] = _with_settings(np.isclose, 2)
TABLE[np.allclose] = lambda a, b, *args, **kwargs: np.all(np.isclose(a, b, *args, **kwargs))
TABLE[np.array_equal] = lambda a, b: np.shape(a) == np.shape(b) and np.all(np.equal(a, b))

_SHAPE_ONLY: list[Any] = [np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like]
for _function in _SHAPE_ONLY:
    TABLE[_function] = _of_shape(_function)


def _full_like(a: Tensor, fill_value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if isinstance(fill_value, Node):
        return np.zeros_like(a, *args, **kwargs) + fill_value
    return np.full_like(data_of(a), fill_value, *args, **kwargs)


TABLE[np.full_like] = _full_like
TABLE[np.result_type] = lambda *items: np.result_type(*map(data_of, items))
