"""Where a node meets the rest of Python: conversions, in-place operators, copies and text.

Each works where no gradient is lost and no graph is changed, and otherwise raises.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from chaingrad.core.arrays import Data, Tensor
from chaingrad.core.modes import MODE, Watcher
from chaingrad.core.node import Node, data_of
from chaingrad.core.scopes import SCOPE
from chaingrad.core.surface import Surface

V = TypeVar("V", bound="Outside")


def _in_place(operation: Callable[[Any, Any], Any]) -> Callable[[V, Tensor], V]:
    """`v op= x` updates a parameter under no_grad, and otherwise rebinds `v`."""

    def update(self: V, other: Tensor) -> V:
        result: V = operation(self, other)
        if not self.is_state:
            return result
        mode = MODE.get()
        if mode.recording:
            if self._grad is not None:
                raise RuntimeError(
                    "An in-place operator would replace this parameter with a new node. Write "
                    "`p.data -= lr * p.grad`, or `p -= lr * p.grad` under `with cg.no_grad():`."
                )
        elif mode.updates_in is SCOPE.get() and (
            self._grad is not None or result.shape == self.shape
        ):
            self.data = result  # type: ignore[attr-defined]
            return self
        return result

    return update


class Outside(Node, Surface):
    __slots__ = ()

    def _watchers(self) -> tuple[Watcher, ...]:
        return MODE.get().watchers

    def _reading(self, how: str) -> None:
        for watcher in self._watchers():
            watcher.reading(self, how)

    def _plain(self, how: str, advice: str | None = None) -> Data:
        self._reading(how)
        if advice is not None and self.requires_grad and MODE.get().recording:
            raise TypeError(f"{how} would cut this Value from its graph. {advice}")
        return data_of(self)

    __iadd__ = _in_place(operator.add)
    __isub__ = _in_place(operator.sub)
    __imul__ = _in_place(operator.mul)
    __itruediv__ = _in_place(operator.truediv)
    __ipow__ = _in_place(operator.pow)
    __imatmul__ = _in_place(operator.matmul)
    __imod__ = _in_place(operator.mod)
    __ifloordiv__ = _in_place(operator.floordiv)

    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError(
            "A Value cannot be changed in place. Use v = v.at[i].set(x) or v = v.at[i].add(x)."
        )

    def __copy__(self) -> Self:
        # A result never changes, so like a float it is its own copy. A new leaf would cut it off.
        if self.parents:
            return self
        restore, state = cast("Any", self.__reduce__())
        return cast("Self", restore(*state))

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)

    def __repr__(self) -> str:
        fields = {"data": data_of(self), "grad": self._grad}
        parts = [
            f"{field}={np.array2string(np.asarray(data), separator=', ', prefix='Value(data=')}"
            for field, data in fields.items()
            if data is not None
        ]
        return f"Value({', '.join([*parts, f'name={self.label[0]!r}'] if self.label else parts)})"

    def __format__(self, spec: str) -> str:
        data = data_of(self)
        if not spec or not self.shape:
            return format(data, spec) if spec else repr(self)
        return np.array2string(data, formatter={"all": lambda x: format(x, spec)})
