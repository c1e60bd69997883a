"""Python's operators on a Value."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any, Self, cast

import numpy as np

from chaingrad.core import arithmetic as records
from chaingrad.core.arithmetic import add, divide, matmul, multiply, power, subtract
from chaingrad.core.arrays import Shape, Tensor
from chaingrad.core.dispatch import dispatch, without_rule
from chaingrad.core.indexing import as_key, index
from chaingrad.core.modes import DEFAULT, MODE, SCOPE
from chaingrad.core.node import N, Node, apply, next_order
from chaingrad.core.op import Op

_current_mode, _current_scope, _new = MODE.get, SCOPE.get, object.__new__
_SCALARS = frozenset({np.float64, float, int})
_ARITHMETIC = {np.add: add, np.subtract: subtract, np.multiply: multiply, np.divide: divide}


def combine(op: Op, left: Any, right: Any, kind: type[N]) -> N:
    """`apply` for two inputs, with a short cut for float64 scalars that need a gradient."""
    a = b = None
    x, y, needs_gradient = left, right, False
    if type(left) is kind:
        a, x, needs_gradient = left, left._array, left.requires_grad
    if type(right) is kind:
        b, y, needs_gradient = right, right._array, needs_gradient or right.requires_grad
    if needs_gradient and type(x) in _SCALARS and type(y) in _SCALARS:
        mode = _current_mode()
        if mode is DEFAULT or (mode.recording and not mode.watchers):
            node = _new(kind)
            forward = op.forward
            node._array = forward(x, y)
            node._op = op
            node._left = a
            node._right = b
            node._x = x
            node._y = y
            node.requires_grad = True
            node._grad = node._label = None
            node._lent = False
            node._scope = _current_scope()
            node._order = next_order()
            return node
    return apply(op, (left, right), kind)


class Operators(Node):
    """Operators, indexing and NumPy's dispatch protocols."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that a Series on the left defers

    @property
    def shape(self) -> Shape:
        """The size along each axis."""
        return getattr(self._array, "shape", ())

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return getattr(self._array, "ndim", 0)

    @property
    def size(self) -> int:
        """The number of elements."""
        return getattr(self._array, "size", 1)

    @property
    def dtype(self) -> np.dtype[Any]:
        """float64 or float32."""
        data = self._array
        dtype: np.dtype[Any] = data.dtype if hasattr(data, "dtype") else np.dtype(type(data))
        return dtype

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            name = f"np.{ufunc.__name__}.{method}"
            return without_rule(getattr(ufunc, method), name, inputs, kwargs)
        if not kwargs and ufunc in _ARITHMETIC:
            return combine(_ARITHMETIC[ufunc], inputs[0], inputs[1], type(self))
        return dispatch(ufunc, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, args, kwargs)

    def _call(self, function: Any, *args: Any, **kwargs: Any) -> Self:
        result: Self = dispatch(function, (self, *args), kwargs)
        return result

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar Value has no length and cannot be iterated over.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        return apply(index, (self, as_key(key)), type(self))

    def __add__(self, other: Tensor) -> Self:
        return combine(add, self, other, type(self))

    def __radd__(self, other: Tensor) -> Self:
        return combine(add, other, self, type(self))

    def __sub__(self, other: Tensor) -> Self:
        return combine(subtract, self, other, type(self))

    def __rsub__(self, other: Tensor) -> Self:
        return combine(subtract, other, self, type(self))

    def __mul__(self, other: Tensor) -> Self:
        return combine(multiply, self, other, type(self))

    def __rmul__(self, other: Tensor) -> Self:
        return combine(multiply, other, self, type(self))

    def __truediv__(self, other: Tensor) -> Self:
        return combine(divide, self, other, type(self))

    def __rtruediv__(self, other: Tensor) -> Self:
        return combine(divide, other, self, type(self))

    def __pow__(self, other: Tensor) -> Self:
        return combine(power, self, other, type(self))

    def __rpow__(self, other: Tensor) -> Self:
        return combine(power, other, self, type(self))

    def __matmul__(self, other: Tensor) -> Self:
        return apply(matmul, (self, other), type(self))

    def __rmatmul__(self, other: Tensor) -> Self:
        return apply(matmul, (other, self), type(self))

    def __floordiv__(self, other: Tensor) -> Self:
        return self._call(np.floor_divide, other)

    def __rfloordiv__(self, other: Tensor) -> Self:
        return cast("Self", dispatch(np.floor_divide, (other, self), {}))

    def __mod__(self, other: Tensor) -> Self:
        return self._call(np.mod, other)

    def __rmod__(self, other: Tensor) -> Self:
        return cast("Self", dispatch(np.mod, (other, self), {}))

    def __neg__(self) -> Self:
        return apply(records.negative, (self,), type(self))

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._call(np.abs)

    def __round__(self, decimals: int = 0) -> Self:
        return self._call(np.round, decimals)

    # Comparisons give plain NumPy, so they, and the logic below, meet a Value only in `trace`.

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return records.equal(self, other) if _is_numeric(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return records.not_equal(self, other) if _is_numeric(other) else NotImplemented

    def __lt__(self, other: Tensor) -> Any:
        return records.less(self, other)

    def __le__(self, other: Tensor) -> Any:
        return records.less_equal(self, other)

    def __gt__(self, other: Tensor) -> Any:
        return records.greater(self, other)

    def __ge__(self, other: Tensor) -> Any:
        return records.greater_equal(self, other)

    def __and__(self, other: Tensor) -> Any:
        return self._call(np.bitwise_and, other)

    def __or__(self, other: Tensor) -> Any:
        return self._call(np.bitwise_or, other)

    def __xor__(self, other: Tensor) -> Any:
        return self._call(np.bitwise_xor, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> Any:
        return self._call(np.invert)


def _is_numeric(item: object) -> bool:
    return isinstance(item, numbers.Real | list | tuple) or hasattr(item, "__array__")
