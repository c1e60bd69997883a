"""A short cut for arithmetic on float64 scalars. Delete this file, and only speed changes.

The garbage collector sets the pace of a graph of scalars, and a node's two lists would triple its
work. So this kind of node keeps their four items itself, and skips the checks that cannot apply.
"""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import add, divide, multiply, power, subtract
from chaingrad.core.arrays import Tensor
from chaingrad.core.modes import MODE
from chaingrad.core.node import Flows, Node, next_order
from chaingrad.core.record import Record
from chaingrad.core.scopes import SCOPE
from chaingrad.core.value import Value


class ScalarValue(Value):
    __slots__ = ("_left", "_right", "_x", "_y")
    _left: Any
    _right: Any
    _x: float
    _y: float
    settings, _loan = {}, None  # noqa: RUF012
    parents = property(lambda self: (self._left, self._right))  # type: ignore[assignment]
    operands = property(lambda self: (self._x, self._y))  # type: ignore[assignment]

    def flows(self, g: Tensor, wanted: Container[Node | None]) -> Flows:
        if self.op is power:  # its rules may give nothing, or an array with no axes
            return super().flows(g, wanted)
        left, right = self.op.rules  # type: ignore[union-attr]
        a, b, out, x, y = self._left, self._right, self._array, self._x, self._y
        if a not in wanted:
            return ((b, right(g, out, x, y)),) if b in wanted else ()  # type: ignore[misc]
        if b not in wanted:
            return ((a, left(g, out, x, y)),)  # type: ignore[misc]
        return (a, left(g, out, x, y)), (b, right(g, out, x, y))  # type: ignore[misc]


_KINDS, _SCALARS = {Value, ScalarValue}, {np.float64, float, int}
_mode, _scope, _new = MODE.get, SCOPE.get, object.__new__


def _short_cut(op: Record) -> Callable[[Any, Any], Value]:
    forward = op.forward

    def combine(left: Any, right: Any) -> Value:
        a = b = None
        x, y, needs_gradient = left, right, False
        if type(left) in _KINDS:
            a, x, needs_gradient = left, left._array, left.requires_grad
        if type(right) in _KINDS:
            b, y, needs_gradient = right, right._array, needs_gradient or right.requires_grad
        if needs_gradient and type(x) in _SCALARS and type(y) in _SCALARS:
            mode = _mode()
            if mode.recording and not mode.watchers:
                node = _new(ScalarValue)
                node._array = forward(x, y)
                node.op = op
                node._left = a
                node._right = b
                node._x = x
                node._y = y
                node.requires_grad = True
                node._grad = node.label = None
                node.scope = _scope()
                node.order = next_order()
                return node
        return op(left, right)  # type: ignore[no-any-return]

    return combine


def _array_ufunc(self: Value, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """A NumPy scalar on the left of an operator comes this way."""
    if ufunc in _BY_UFUNC and method == "__call__" and not kwargs:
        return _BY_UFUNC[ufunc](*inputs)
    return _usual_ufunc(self, ufunc, method, *inputs, **kwargs)


_BY_UFUNC, _usual_ufunc = {}, Value.__array_ufunc__
for _op, _name in zip(
    (add, subtract, multiply, divide, power), ("add", "sub", "mul", "truediv", "pow")
):
    _combine = _BY_UFUNC[getattr(np, _op.name)] = _short_cut(_op)
    setattr(Value, f"__{_name}__", _combine)
    setattr(Value, f"__r{_name}__", lambda self, other, combine=_combine: combine(other, self))
Value.__array_ufunc__ = _array_ufunc  # type: ignore[method-assign]
