"""A short cut for arithmetic on float64 scalars. Delete this file, and only speed changes.

The garbage collector sets the pace of a graph of scalars, and a node's two lists would triple its
work. So this kind of node keeps their four items itself, and skips the checks that cannot apply.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from chaingrad.core.arithmetic import add, divide, multiply, power, subtract
from chaingrad.core.arrays import NO_SETTINGS, Tensor
from chaingrad.core.backward import by_order
from chaingrad.core.modes import MODE
from chaingrad.core.node import Flows, Node, Wanted, next_order
from chaingrad.core.outside import Outside
from chaingrad.core.ownership import ADDING_UP, store_gradients
from chaingrad.core.record import Kind, Record
from chaingrad.core.scopes import SCOPE
from chaingrad.core.value import Value


class ScalarValue(Value):
    __slots__ = ()
    # They live in the slots of what this kind of node does not need.
    _left: Any = vars(Node)["parents"]
    _right: Any = vars(Node)["settings"]
    _x: Any = vars(Node)["operands"]
    _y: Any = vars(Outside)["_spent"]
    _pass: Any = vars(Outside)["sites"]  # the last backward pass that came by
    sites = ()
    settings = NO_SETTINGS
    parents = property(attrgetter("_left", "_right"))
    operands = property(attrgetter("_x", "_y"))

    def flows(
        self, g: Tensor, wanted: Wanted, out: Tensor = None, operands: Sequence[Tensor] = ()
    ) -> Flows:
        if out is not None or self.op is power:  # whose rules may give nothing, or a 0-d array
            return super().flows(g, wanted, out, operands)
        left, right = self.op.rules  # type: ignore[union-attr]
        a, b, out, x, y = self._left, self._right, self._array, self._x, self._y
        if a not in wanted:
            return ((b, right(g, out, x, y)),) if b in wanted else ()  # type: ignore[misc]
        if b not in wanted:
            return ((a, left(g, out, x, y)),)  # type: ignore[misc]
        return (a, left(g, out, x, y)), (b, right(g, out, x, y))  # type: ignore[misc]

    def backward(self, seed: ArrayLike | Value | None = None) -> None:
        if seed is None and self.requires_grad and not _mode().watchers:
            with ADDING_UP, np.errstate(all="ignore"):
                if _backward_on_scalars(self):
                    return
        super().backward(seed)


def _backward_on_scalars(root: ScalarValue) -> bool:
    """The same pass with no set or dict of these nodes. It gives up at an array, an Op or a NaN."""
    nodes: list[Any] = []
    unvisited: list[Any] = [root]
    others: dict[Any, Any] = {}  # with their gradients
    this_pass = object()
    while unvisited:
        nodes.append(node := unvisited.pop())
        for parent in (node._left, node._right) if type(node) is ScalarValue else node.parents:
            if type(parent) is ScalarValue:
                if parent._pass is not this_pass and parent.requires_grad:
                    parent._pass, parent._grad = this_pass, None
                    unvisited.append(parent)
            elif parent is not None and parent not in others and parent.requires_grad:
                if type(parent._array) is not np.float64 or (
                    parent.op and parent.op.kind is Kind.OPAQUE
                ):
                    return False
                others[parent] = None
                unvisited.append(parent)
    nodes.sort(key=by_order, reverse=True)
    root._grad = np.float64(1)
    for node in nodes:
        g = node._grad if type(node) is ScalarValue else others[node]
        if g is None:
            continue
        if type(node) is not ScalarValue or node.op is power:
            wanted = {x for x in node.parents if x is not None and x.requires_grad}
            for parent, flow in node.flows(g, wanted):
                if type(flow) is not np.float64:
                    return False
                if type(parent) is ScalarValue:
                    parent._grad = flow if parent._grad is None else parent._grad + flow
                else:
                    others[parent] = flow if others[parent] is None else others[parent] + flow
            continue
        # The loop above, unrolled.
        rules: Any = node.op.rules  # type: ignore[union-attr]
        if (parent := node._left) is not None and parent.requires_grad:
            flow = rules[0](g, node._array, node._x, node._y)
            if type(parent) is ScalarValue:
                parent._grad = flow if parent._grad is None else parent._grad + flow
            else:
                others[parent] = flow if (g0 := others[parent]) is None else g0 + flow
        if (parent := node._right) is not None and parent.requires_grad:
            flow = rules[1](g, node._array, node._x, node._y)
            if type(parent) is ScalarValue:
                parent._grad = flow if parent._grad is None else parent._grad + flow
            else:
                others[parent] = flow if (g0 := others[parent]) is None else g0 + flow
    if any(g != g for g in others.values()):
        return False
    store_gradients(others, {node for node in others if not node.parents})
    return True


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
                node._grad = node.label = node._pass = None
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
Value.__array_ufunc__ = _array_ufunc  # type: ignore[assignment,method-assign]
