"""The graph: a node holds a result, and points at the nodes that it was computed from."""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from chaingrad.core.arrays import NO_SETTINGS, Data, Settings, Shape, Tensor
from chaingrad.core.indexing import Patch
from chaingrad.core.record import Kind, Record
from chaingrad.core.scopes import SCOPE, Scope
from chaingrad.core.structure import broadcast, cast, unbroadcast

if TYPE_CHECKING:
    from chaingrad.core.loans import Loan
    from chaingrad.core.sites import Site

# What a node's gradient sends to each of its parents.
Flows: TypeAlias = Sequence[tuple["Node", Tensor]]

# A node is always younger than its parents, so the order of creation is a topological order.
next_order = itertools.count().__next__
_COMPUTING = (Kind.ELEMENTWISE, Kind.CONTRACTION, Kind.KERNEL, Kind.COMPOSITE)


class Node:
    """One step of a computation. Its public attributes are for reading.

    A node keeps its operands' arrays as well as its parents, and no array that a graph holds is
    ever written to. So a gradient belongs to the forward pass that ran, whatever came after.
    """

    __slots__ = (
        "__weakref__", "_array", "_grad", "_loan", "_spent", "label", "op", "operands", "order",
        "parents", "requires_grad", "scope", "settings", "sites",
    )  # fmt: skip

    op: Record | None  # None when the user made it
    parents: Sequence[Node | None]  # None for an operand that was a plain number or array
    operands: Sequence[Data]
    settings: Settings
    requires_grad: bool
    order: int
    label: tuple[str, str | None] | None  # a name, and its LaTeX
    scope: Scope | None
    sites: tuple[Site, ...]  # only where sites.py was asked to note them
    _array: Data  # not `_data`, which numpy.ma would read straight out of the graph
    _grad: Data  # None stands for zero
    _loan: Loan | None
    _spent: Data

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
        self._grad = self._loan = self.label = None
        self.scope = SCOPE.get()
        self.order = next_order()
        return self

    @property
    def shape(self) -> Shape:
        """The size along each axis."""
        return self._array.shape  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._array.size  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        """float64 or float32."""
        return self._array.dtype  # type: ignore[no-any-return]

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

    def flows(self, g: Tensor, wanted: Container[Node | None]) -> Flows:
        """The chain rule at this step, for those of its parents that are `wanted`."""
        if not self.parents or (len(self.parents) == 1 and self.parents[0] not in wanted):
            return ()
        if type(g) is np.ndarray:
            g.setflags(write=False)  # a rule may hand it on as it is, so it is shared from here
        return run_rules(self, g, wanted, self._array, self.operands)


def run_rules(
    node: Node, g: Tensor, wanted: Container[Node | None], out: Tensor, operands: Sequence[Tensor]
) -> Flows:
    """`node`'s rules, run on its `out` and `operands` or on stand-ins for them."""
    op: Any = node.op
    promoted, dtype, settings, flows = operands, out.dtype, node.settings, []
    for x in operands:
        if type(x) is not float and getattr(x, "dtype", dtype) is not dtype:
            promoted = _promoted(op, operands, dtype)
            break
    for position, parent in enumerate(node.parents):
        if parent is None or parent not in wanted:
            continue
        if op.variadic:
            flow = op.rules[0](position, g, out, promoted, **settings)
        else:
            flow = (rule := op.rules[position]) and rule(g, out, *promoted, **settings)
        if flow is not None:
            like = operands[position]
            fits = type(flow) is Patch or (flow.shape == like.shape and flow.dtype is like.dtype)
            flows.append((parent, flow if fits else conform(flow, like)))
    return flows


def conform(flow: Tensor, like: Tensor) -> Tensor:
    """Undo the broadcasting and the casting of an operand, so that no rule has to."""
    if flow.shape != like.shape:
        flow = unbroadcast(flow, like.shape) if flow.shape else broadcast(flow, shape=like.shape)
    return cast(flow, like.dtype)


def _promoted(op: Record, operands: Sequence[Tensor], dtype: np.dtype[np.floating]) -> list[Tensor]:
    """The operands in the result's type, as NumPy took them. In uint8, 200 * 200 is 64."""
    computes = op.kind in _COMPUTING
    return [
        cast(x, dtype) if computes and hasattr(x, "dtype") and op.differentiates(position) else x
        for position, x in enumerate(operands)
    ]


def data_of(x: Tensor) -> Data:
    """A node's numbers, or `x` itself if it is no node. The caller must not write to them."""
    if not isinstance(x, Node):
        return x
    return x._array if x._loan is None else x._loan.settle(x)


def grad_of(node: Node) -> Data:
    """A node's gradient if it has been given one. The caller must not write to it."""
    return node._grad


def replace_grad(node: Node, g: Data) -> None:
    node._grad = g


def replace_data(node: Node, array: Data) -> None:
    """Give a node new numbers, unchecked, that nobody else will write to."""
    node._array, node._loan = array, None
