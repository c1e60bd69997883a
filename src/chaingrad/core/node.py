"""The graph: a node holds a result, and points at the inputs it was computed from."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy import ndarray

from chaingrad.core.arrays import FLOAT64, SCALAR, as_array, as_floats, snapshot
from chaingrad.core.modes import MODE, SCOPE, Scope

if TYPE_CHECKING:
    from chaingrad.core.op import Op

N = TypeVar("N", bound="Node")

# A node is always younger than its inputs, so creation order is a topological order.
next_order = itertools.count().__next__
_new = object.__new__
NUMBERS = frozenset({float, int, bool, np.float64, np.float32})


class Node:
    """The storage behind a Value.

    A node keeps its inputs' data as well as the inputs, and no array that a graph holds is
    ever written to. So a gradient belongs to the forward pass that ran, whatever came after.

    `_left` is the list of inputs (None for a constant) and `_x` the list of their data.
    Arithmetic on two scalars uses `_left`, `_right`, `_x` and `_y` directly, because two more
    containers per node would triple the garbage collector's work.
    """

    __slots__ = (
        "__weakref__", "_array", "_grad", "_label", "_left", "_lent", "_op", "_order", "_right",
        "_scope", "_site", "_spent", "_x", "_y", "requires_grad",
    )  # fmt: skip

    requires_grad: bool
    _array: Any  # not `_data`, which numpy.ma would read straight out of the graph
    _grad: Any  # None stands for zero
    _op: Op | None  # None when the user made it
    _left: Any
    _right: Any
    _x: Any
    _y: Any
    _order: int
    _scope: Scope | None
    _label: tuple[str, str | None] | None  # name and LaTeX
    _lent: bool  # the user holds `_array` and may write to it
    _spent: Any  # set only by zero_grad
    _site: Any  # set only by sites.py

    def _start(
        self: N,
        data: Any,
        requires_grad: bool = False,
        op: Op | None = None,
        parents: Sequence[Node | None] = (),
        operands: Sequence[Any] = (),
    ) -> N:
        self._array = data
        self.requires_grad = requires_grad
        self._op = op
        self._left = parents
        self._x = operands
        self._y = self._grad = self._label = None
        self._lent = False
        self._scope = SCOPE.get()
        self._order = next_order()
        return self

    @classmethod
    def _wrap(cls: type[N], data: Any, requires_grad: bool = False) -> N:
        """A leaf around data that nobody will write to, taken as it is."""
        return _new(cls)._start(data, requires_grad)

    @property
    def _parents(self) -> Any:
        return self._left if self._y is None else (self._left, self._right)

    @property
    def _operands(self) -> Any:
        return self._x if self._y is None else (self._x, self._y)

    @property
    def _is_leaf(self) -> bool:
        return self._y is None and not self._left

    @property
    def _is_state(self) -> bool:
        """A parameter or a buffer, as opposed to a result that was not recorded."""
        return self._is_leaf and (self._op is None or self.requires_grad)


def apply(op: Op, inputs: Sequence[Any], kind: type[N]) -> N:
    """Run `op` on `inputs`, of which at least one is a node, and record the step."""
    mode, rules = MODE.get(), op.rules
    parents: list[Any] = [*inputs]
    operands = [*inputs]
    borrowed = []  # positions of arrays that the user can still write to
    needs_gradient = worth_drawing = False
    ruled = 0 if op.variadic else len(rules)
    for position, item in enumerate(inputs):
        if type(item) is kind or isinstance(item, Node):
            operands[position] = item._array
            if item._lent:
                borrowed.append(position)
            if not item.requires_grad:
                worth_drawing = worth_drawing or item._label is not None or not item._is_leaf
            elif rules[position] if position < ruled else op.variadic:
                needs_gradient = True
            elif position >= ruled and mode.recording:
                raise TypeError(
                    f"{op.name} has no rule for input {position}, which needs a gradient. "
                    "Give its Op one rule per input, or None where there is no derivative."
                )
        else:
            parents[position] = None
            if position < ruled and type(item) not in NUMBERS:
                operands[position] = item = as_array(item, op.name)
            if type(item) is ndarray:
                borrowed.append(position)

    out: Any = op.forward(*operands)
    if not (out.dtype is FLOAT64 and out.ndim if type(out) is ndarray else type(out) is SCALAR):
        out = _as_result(op, out, needs_gradient, mode.recorder is not None)
        if mode.recorder is None and out.dtype.kind != "f":
            return out  # type: ignore[no-any-return]  # masks and indices are plain NumPy
    recorded = mode.recording and (needs_gradient or worth_drawing)
    for position in borrowed:
        if out is operands[position] or (type(out) is ndarray and out.base is not None):
            out = out.copy()
        # Indexing reads only its input's shape on the way back; a copy would make loops O(n²).
        if recorded and op.name != "index":
            operands[position] = snapshot(operands[position])
    if recorded:
        node = _new(kind)._start(out, needs_gradient, op, parents, operands)
    else:
        node = _new(kind)._start(out, False, op)
    for watcher in mode.watchers:
        node = watcher(op, inputs, node)
    return node


def _as_result(op: Op, out: Any, needs_gradient: bool, tracing: bool) -> Any:
    """A NumPy scalar or array, of floats if it has a gradient. `trace` keeps Python's numbers."""
    if not isinstance(out, ndarray | np.generic):
        if tracing:
            return out
        out = as_array(out, f"the result of {op.name}")
    if needs_gradient and out.dtype.kind != "f":
        return as_floats(out, f"the result of {op.name}")
    return out[()] if isinstance(out, ndarray) and not out.ndim else out


def data_of(item: Any) -> Any:
    """A node's data, or `item` itself. The caller must not write to it."""
    return item._array if isinstance(item, Node) else item
