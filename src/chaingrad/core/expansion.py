"""Seeing a composite as the primitives that define it, and what follows from their kinds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import NO_SETTINGS, Data, DType, Settings, Shape, Tensor
from chaingrad.core.dispatch import each_stand_in
from chaingrad.core.record import Kind, Record, StandIn
from chaingrad.core.surface import Surface

MOVING = (Kind.REARRANGEMENT, Kind.GATHER, Kind.SCATTER)


class Expanding(Surface):
    """Wraps an array or a stand-in, and replaces each composite that meets it by its definition."""

    __slots__ = ("inner", "note")
    _rank = 3

    def __init__(self, inner: Tensor, note: Any) -> None:
        self.inner, self.note = inner, note

    @property
    def shape(self) -> Shape:
        return self.inner.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> DType:
        return self.inner.dtype  # type: ignore[no-any-return]

    def _plain(self, how: str, advice: str | None = None) -> Data:
        return self.inner._plain(how, advice) if isinstance(self.inner, StandIn) else self.inner

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        if op.definition is not None:
            return op.definition(*inputs, **settings)
        return self.primitive(op, inputs, settings)

    def primitive(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        self.note.add(op)
        return Expanding(op(*map(unwrapped, inputs), **settings), self.note)


def unwrapped(x: Tensor) -> Tensor:
    # A failed isinstance is slow on a Value.
    return x.inner if issubclass(type(x), Expanding) else x


def expand(
    function: Callable[..., Tensor], operands: Sequence[Tensor], settings: Settings
) -> tuple[Tensor, set[Record]]:
    """The result of a record or of a function made of them, and the primitives that it took."""
    primitives: set[Record] = set()

    def wrapped(x: Tensor) -> Tensor:
        if type(x) in (list, tuple):
            return type(x)(map(wrapped, x))
        return Expanding(x, primitives) if hasattr(x, "dtype") and hasattr(x, "ndim") else x

    with np.errstate(all="ignore"):
        result = function(*map(wrapped, operands), **settings)
    return each_stand_in(unwrapped, result), primitives


def primitives_of(
    function: Callable[..., Tensor], operands: Sequence[Data], settings: Settings
) -> set[Record]:
    is_primitive = isinstance(function, Record) and function.definition is None
    return {function} if is_primitive else expand(function, operands, settings)[1]  # type: ignore[arg-type]


def is_exact(function: Callable[..., Tensor], operands: Sequence[Data], settings: Settings) -> bool:
    """Whether a record, or a function made of them, rounds nothing. A scatter may add."""
    return all(
        op.kind in MOVING[:2] or op.selects for op in primitives_of(function, operands, settings)
    )


def may_alias(op: Record, operands: Sequence[Data] = (), settings: Settings = NO_SETTINGS) -> bool:
    """Whether its result can share memory with an operand."""
    if isinstance(op.forward, np.ufunc) or op.symbol:
        return False
    if op.kind is Kind.COMPOSITE:  # its forward may take short cuts, unless it is just one step
        primitives = primitives_of(op, operands, settings)
        return len(primitives) != 1 or may_alias(primitives.pop())
    return op.kind not in (Kind.REDUCTION, Kind.SCATTER, Kind.OPAQUE)
