"""An operation is one record: a forward function, and a derivative rule for each operand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TypeAlias

from chaingrad.core.arrays import Data, Settings, Tensor

# rule(g, out, *operands, **settings) turns the result's gradient `g` into one operand's.
Rule: TypeAlias = Callable[..., Tensor]


class Kind(Enum):
    """How the elements of a result come from those of the operands."""

    ELEMENTWISE = auto()  # each from the same place, after broadcasting
    REDUCTION = auto()  # each from all those along `axes`
    CONTRACTION = auto()  # a sum of products, with one factor from each operand
    REARRANGEMENT = auto()  # the same numbers, in places that the settings fix
    GATHER = auto()  # the same numbers, from places that integer operands name
    SCATTER = auto()  # the reverse of that
    KERNEL = auto()  # a function of the `trailing` axes, repeated over those before them
    COMPOSITE = auto()  # whatever its `definition` in simpler records says
    OPAQUE = auto()  # a user's, about which nothing is known


class StandIn:
    """Something that stands in for an array, and decides what a record does to it."""

    __slots__ = ()
    _rank = 0  # among several operands, the highest decides

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        raise NotImplementedError

    def _value(self) -> Tensor:
        """What it holds now, if it is one that can be written to."""
        return self

    def _plain(self, how: str, advice: str | None = None) -> Data:
        """The numbers behind it. With `advice`, that is refused if it would lose a gradient."""
        raise NotImplementedError


def current(x: Tensor) -> Tensor:
    """What a writable stand-in holds now, and anything else as it is."""
    return x._value() if isinstance(x, StandIn) else x


class Record:
    """Call it with its operands by position, and its static settings by keyword.

    A rule is plain NumPy, so it runs on arrays and on any stand-in for one. It is None for an
    operand with no derivative, and returns None where no gradient flows.
    """

    __slots__ = (
        "definition", "forward", "kind", "latex", "name", "precise", "rules", "selects", "symbol",
        "text", "trailing", "unwritten", "variadic",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        kind: Kind,
        forward: Callable[..., Tensor],
        *rules: Rule | None,
        variadic: bool = False,  # one rule serves all operands: rule(position, g, out, operands)
        definition: Callable[..., Tensor] | None = None,  # if `forward` is not plain NumPy
        precise: Callable[..., Tensor] | None = None,  # the definition, as it is best computed
        trailing: int = 0,
        selects: bool = False,  # it rounds nothing, as maximum and abs do not
        symbol: str | None = None,  # Python's operator for it
        text: str | None = None,  # how a formula writes it, with {0} and {1} for the operands
        latex: str | None = None,
        unwritten: bool = False,  # a formula leaves it out, as it does a cast or a check
    ) -> None:
        self.name, self.kind, self.forward, self.rules = name, kind, forward, rules
        self.definition = (definition or forward) if kind is Kind.COMPOSITE else None
        self.precise = precise or self.definition
        self.variadic, self.trailing, self.selects = variadic, trailing, selects
        self.symbol, self.text, self.latex, self.unwritten = symbol, text, latex, unwritten

    def __call__(self, *inputs: Tensor, **settings: object) -> Tensor:
        leader = None
        for x in inputs:
            if isinstance(x, StandIn) and (leader is None or x._rank > leader._rank):
                leader = x
        if leader is None:
            return self.forward(*inputs, **settings)
        return leader._apply(self, inputs, settings)

    def differentiates(self, position: int) -> bool:
        return self.variadic or self.rules[position] is not None

    def __deepcopy__(self, memo: object) -> Record:
        return self  # so that a Module can hold one

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
