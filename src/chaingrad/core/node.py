"""The graph: a node holds a result, and points at the nodes that it was computed from."""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence
from typing import Self, TypeAlias

from chaingrad.core.arrays import NO_SETTINGS, Array, Data, DType, Settings, Shape, Tensor
from chaingrad.core.indexing import Patch
from chaingrad.core.record import Kind, Record
from chaingrad.core.scopes import SCOPE, Scope
from chaingrad.core.structure import astype, broadcast, cast, unbroadcast

# What a node's gradient sends to each of its parents.
Flows: TypeAlias = Sequence[tuple["Node", Tensor]]
Wanted: TypeAlias = Container["Node | None"]
Label: TypeAlias = tuple[str, str | None]  # a name, and its LaTeX

# A node is always younger than its parents, so the order of creation is a topological order.
next_order = itertools.count().__next__
_COMPUTING = (Kind.ELEMENTWISE, Kind.CONTRACTION, Kind.KERNEL, Kind.COMPOSITE)


class Node:
    """One step of a computation. Its public attributes are for reading.

    A node keeps its operands' arrays as well as its parents. So a gradient belongs to the forward
    pass that ran, whatever became of a leaf after it.
    """

    __slots__ = (
        "__weakref__", "_array", "_grad", "label", "op", "operands", "order", "parents",
        "requires_grad", "scope", "settings",
    )  # fmt: skip

    _array: Array  # not `_data`, which numpy.ma would read straight out of the graph
    _grad: Data | None  # None stands for zero
    requires_grad: bool
    op: Record | None  # None when the user made it
    parents: Sequence[Node | None]  # None for an operand that was a plain number or array
    operands: Sequence[Data]
    settings: Settings
    order: int
    label: Label | None
    scope: Scope | None  # the layer or function that made it

    def _start(
        self,
        array: Data,
        requires_grad: bool = False,
        op: Record | None = None,
        parents: Sequence[Node | None] = (),
        operands: Sequence[Data] = (),
        settings: Settings = NO_SETTINGS,
    ) -> Self:
        self._array = array
        self.requires_grad = requires_grad
        self.op = op
        self.parents = parents
        self.operands = operands
        self.settings = settings
        self._grad = self.label = None
        self.scope = SCOPE.get()
        self.order = next_order()
        return self

    @property
    def shape(self) -> Shape:
        """The size along each axis."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._array.size

    @property
    def dtype(self) -> DType:
        """float64 or float32."""
        return self._array.dtype

    @property
    def name(self) -> str | None:
        """What drawings, explanations and reports call this Value."""
        return None if self.label is None else self.label[0]

    @name.setter
    def name(self, name: str | None) -> None:
        self.label = None if name is None else (str(name), None)

    @property
    def is_state(self) -> bool:
        """Whether this is a parameter or a buffer, as opposed to the result of a step."""
        return not self.parents and (self.op is None or self.requires_grad)

    def flows(
        self, g: Tensor, wanted: Wanted, out: Tensor = None, operands: Sequence[Tensor] = ()
    ) -> Flows:
        """The chain rule at this step, for those of its parents that are `wanted`.

        The rules run on the arrays that the forward pass saw, or on the stand-ins given for them.
        """
        op, settings, flows = self.op, self.settings, []
        if op is None or not self.parents:
            return ()
        if out is None:
            out, operands = self._array, self.operands
        inputs = _promoted(op, operands, out.dtype)
        for position, parent in enumerate(self.parents):
            if parent is None or parent not in wanted:
                continue
            if (rule := op.rules[0 if op.variadic else position]) is None:
                continue
            if op.variadic:
                flow = rule(position, g, out, inputs, **settings)
            else:
                flow = rule(g, out, *inputs, **settings)
            if flow is not None:
                flows.append((parent, conform(flow, operands[position])))
        return flows


def conform(flow: Tensor, like: Tensor) -> Tensor:
    """Undo the broadcasting and the casting of an operand, so that no rule has to."""
    if type(flow) is Patch:
        return flow
    if flow.shape != like.shape:
        flow = unbroadcast(flow, like.shape) if flow.shape else broadcast(flow, shape=like.shape)
    return flow if flow.dtype is like.dtype else astype(flow, dtype=like.dtype)


def _promoted(op: Record, operands: Sequence[Tensor], dtype: DType) -> Sequence[Tensor]:
    """The operands in the result's type, as NumPy took them. In uint8, 200 * 200 is 64."""
    for x in operands:
        if getattr(x, "dtype", dtype) is not dtype and op.kind in _COMPUTING:
            return [
                cast(x, dtype) if hasattr(x, "dtype") and op.differentiates(position) else x
                for position, x in enumerate(operands)
            ]
    return operands
