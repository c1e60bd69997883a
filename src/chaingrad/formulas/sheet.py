"""What one derivation knows besides its expressions: sizes, conditions and names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from chaingrad.formulas.terms import ATOMS, Atom, Role, Sum

if TYPE_CHECKING:
    from chaingrad.formulas.forms import Form
    from chaingrad.formulas.symbols import Size, Symbol

MOST_STEPS = 3000


class NoFormula(ValueError):
    """The function is fine, but has no formula worth writing."""


@dataclass
class Sheet:
    sizes: dict[Sum, Size] = field(default_factory=dict)
    ties: dict[Atom, Sum] = field(default_factory=dict)  # a size, and an older one that equals it
    # What must be 1 for the formula to hold, and whether a reader needs to be told.
    conditions: dict[Sum, bool] = field(default_factory=dict)
    variables: dict[Form, Symbol] = field(default_factory=dict)
    symmetric: set[Form] = field(default_factory=set)  # variables that a condition makes so
    constants: dict[Any, Symbol] = field(default_factory=dict)
    names: dict[Sum, tuple[int, Form]] = field(default_factory=dict)  # the lower number wins
    most_steps: int = MOST_STEPS
    steps_left: int = MOST_STEPS
    reads_names: bool = False  # from the variables of the code that is running
    keeps_stops: bool = True  # stop_gradient matters until the last derivative is taken
    is_computing: bool = False  # numbers at the example, which is no dependence on it

    def example(self, size: Sum) -> int:
        return int(self.sizes[size].example if size.number is None else size.number)

    def tied(self, size: Sum) -> Sum:
        """The oldest size that is known to equal this one."""
        while (factor := size.lone) and factor.atom in self.ties:
            size = self.ties[factor.atom]
        return size

    def join(self, a: Sum, b: Sum) -> None:
        factors = [size.lone for size in (self.tied(a), self.tied(b))]
        if all(factor and factor.atom.op is Role.SIZE for factor in factors):
            older, newer = sorted(factors, key=lambda factor: factor.atom.order)  # type: ignore[union-attr]
            if older != newer:
                self.ties[newer.atom] = Sum([((older,), 1)])  # type: ignore[union-attr,list-item]

    def name(self, expression: Sum, name: Form, rank: int) -> None:
        if expression.number is None and rank < self.names.get(expression, (rank + 1,))[0]:
            self.names[expression] = rank, name


SHEET: ContextVar[Sheet] = ContextVar("sheet")


@contextmanager
def new_sheet(most_steps: int = MOST_STEPS) -> Iterator[Sheet]:
    tokens = SHEET.set(sheet := Sheet(most_steps=most_steps, steps_left=most_steps)), ATOMS.set({})
    try:
        yield sheet
    finally:
        SHEET.reset(tokens[0])
        ATOMS.reset(tokens[1])
