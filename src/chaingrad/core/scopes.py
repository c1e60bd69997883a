"""Which call of a Module or of a composed function made a node. Drawings fold by these."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

T = TypeVar("T")
Arguments = Mapping[int, tuple[int, ...] | None]
_OPTIONS = {bool, int, float, str, tuple}


class Scope:
    __slots__ = ("arguments", "function", "is_plain", "label", "outer")

    def __init__(
        self, label: str, function: object, arguments: Arguments | None, outer: Scope | None
    ) -> None:
        self.label, self.function = label, function
        # Of a Module, by id, with a plain array's shape. Its other leaves are its parameters.
        self.arguments = arguments
        self.outer = outer
        self.is_plain = True  # no option, such as an axis, changes what its name means

    @property
    def is_module(self) -> bool:
        return self.arguments is not None

    def chain(self) -> list[Scope]:
        """This scope and those around it, outermost first."""
        return [*(self.outer.chain() if self.outer else ()), self]


SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)


def in_a_module() -> bool:
    return (scope := SCOPE.get()) is not None and any(outer.is_module for outer in scope.chain())


def call_in_scope(
    label: str,
    is_module: bool,
    function: Callable[..., T],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> T:
    given = {id(x): x.shape if type(x) is np.ndarray else None for x in args} if is_module else None
    scope = Scope(label, function, given, SCOPE.get())
    if not is_module and (kwargs or len(args) > 1):
        scope.is_plain = not kwargs and _OPTIONS.isdisjoint(map(type, args))
    token = SCOPE.set(scope)
    try:
        return function(*args, **kwargs)
    finally:
        SCOPE.reset(token)
