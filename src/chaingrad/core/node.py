"""The graph: a node holds a result, and points at the inputs it was computed from."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from chaingrad.core.arrays import as_array, as_floats, snapshot
from chaingrad.core.modes import MODE, SCOPE, Scope

if TYPE_CHECKING:
    from chaingrad.core.op import Op

N = TypeVar("N", bound="Node")

# A node is always younger than its inputs, so creation order is a topological order.
next_order = itertools.count().__next__
NUMBERS = frozenset({float, int, bool, np.float64, np.float32})


class Node:
    """The storage behind a Value.

    A node keeps its inputs' data as well as the inputs, and no array that a graph holds is
    ever written to. So a gradient belongs to the forward pass that ran, whatever came after.

    `_left` is the tuple of inputs (None for a constant) and `_x` the tuple of their data.
    Arithmetic on two scalars uses `_left`, `_right`, `_x` and `_y` directly, because two more
    tuples per node would triple the garbage collector's work.
    """

    __slots__ = (
        "__weakref__", "_array", "_grad", "_label", "_left", "_lent", "_op", "_order", "_right",
        "_scope", "_site", "_x", "_y", "requires_grad",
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
        return object.__new__(cls)._start(data, requires_grad)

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
    mode = MODE.get()
    rules = op.rules
    parents: list[Node | None] = []
    operands = []
    borrowed = []  # positions of arrays that the user can still write to
    needs_gradient = worth_drawing = False
    for position, item in enumerate(inputs):
        if isinstance(item, Node):
            parents.append(item)
            operands.append(item._array)
            if item._lent:
                borrowed.append(position)
            if not item.requires_grad:
                worth_drawing = worth_drawing or item._label is not None or not item._is_leaf
            elif op.variadic or (position < len(rules) and rules[position]):
                needs_gradient = True
            elif position >= len(rules) and mode.recording:
                raise TypeError(
                    f"{op.name} has no rule for input {position}, which needs a gradient. "
                    "Give its Op one rule per input, or None where there is no derivative."
                )
            continue
        if type(item) not in NUMBERS:
            if position < len(rules) and not op.variadic:
                item = as_array(item, op.name)
            if isinstance(item, np.ndarray):
                borrowed.append(position)
        parents.append(None)
        operands.append(item)

    out: Any = op.forward(*operands)
    if type(out) is np.ndarray:
        if not out.ndim:
            out = out[()]
        elif borrowed and (out.base is not None or any(out is operands[i] for i in borrowed)):
            out = out.copy()
    elif not isinstance(out, np.generic) and mode.recorder is None:
        out = as_floats(out, f"the result of {op.name}")
    if mode.recorder is None and out.dtype.kind != "f":
        if not needs_gradient:
            return out  # type: ignore[no-any-return]  # masks and indices are plain NumPy
        out = as_floats(out, f"the result of {op.name}")

    node = object.__new__(kind)
    if mode.recording and (needs_gradient or worth_drawing):
        # Indexing reads only its input's shape on the way back; a copy would make loops O(n²).
        if op.name != "index":
            for position in borrowed:
                operands[position] = snapshot(operands[position])
        node._start(out, needs_gradient, op, parents, operands)
    else:
        node._start(out, False, op)
    for watcher in mode.watchers:
        node = watcher(op, inputs, node)
    return node


def data_of(item: Any) -> Any:
    """A node's data, or `item` itself. The caller must not write to it."""
    return item._array if isinstance(item, Node) else item
