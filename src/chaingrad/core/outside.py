"""Where a node meets the rest of Python: conversions, in-place operators, copies and text.

Each works where no gradient is lost and no graph is changed, and otherwise raises.
"""

from __future__ import annotations

import copy
import operator
import sys
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np

from chaingrad.core.arrays import Data, Tensor
from chaingrad.core.callers import is_choosing_by_type, is_formatting, is_type_test_by_user
from chaingrad.core.dispatch import TABLE
from chaingrad.core.following import cannot_follow, run_of
from chaingrad.core.indexing import items_of, part
from chaingrad.core.modes import MODE, Mode
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.scopes import SCOPE, in_a_module
from chaingrad.core.structure import reshape
from chaingrad.core.surface import Method, Surface

# A twin has done all that the usual advice suggests.
_IN_A_TWIN = (
    "Compiled code, and complex or structured arrays, cannot hold a gradient. "
    "Write the step with real NumPy, or give it a derivative of your own with cg.Op."
)


def _is_an_array(x: Node) -> bool:
    """Whether NumPy would have had one here. `a[..., 0]` is a view even if it has no axes."""
    if x.ndim:
        return True
    if x.op is part:
        return any(item is ... for item in items_of(x.settings.get("key")))
    return x.scope is not None and x.scope.function in (TABLE[np.reshape], TABLE[np.squeeze])


def _in_place(operation: Callable[[Tensor, Tensor], Tensor]) -> Method:
    """`v op= x` updates a parameter under no_grad, and otherwise rebinds `v`."""

    def update(self: Any, other: Tensor) -> Tensor:
        result = operation(self, other)
        if not self.is_state:
            if _is_an_array(self) and (run := run_of([self])) and not in_a_module():
                if run.translation is None:  # NumPy would change the array for all who hold it
                    raise cannot_follow(self, "A Value cannot be changed in place.")
                run.rebound.append((self, result))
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
            self.data = result
            return self
        return result

    return update


class Outside(Node, Surface):
    __slots__ = ("_spent", "sites")  # for ownership.py and sites.py
    _spent: Data
    _mode: Callable[..., Mode] = MODE.get  # a subclass may be watched in every thread

    def _reading(self, how: str) -> None:
        for watcher in self._mode().watchers:
            watcher.reading(self, how)

    def _plain(self, how: str, advice: str | None = None) -> Data:
        self._reading(how)
        if advice is not None and self.requires_grad and (mode := MODE.get()).recording:
            if mode.run and mode.run.translation:
                advice = _IN_A_TWIN
            raise cannot_follow(self, f"{how} would cut this Value from its graph. {advice}")
        return data_of(self)

    def _is_followed(self, how: str) -> bool:
        """In a function being differentiated, `how` is NumPy's own, and must lose nothing."""
        run = (
            run_of([self]) if self._rank or (self.requires_grad and MODE.get().recording) else None
        )
        if run is not None and run.translation is None:
            raise cannot_follow(self, f"{how} would cut this Value from its graph.")
        return run is not None

    def item(self) -> float:
        """The one element, as a Python float outside the graph."""
        return (
            cast("float", reshape(self, shape=()))
            if self._is_followed(".item()")
            else super().item()
        )

    def tolist(self) -> Any:
        """The elements, as nested lists outside the graph."""
        if not self._is_followed(".tolist()"):
            return super().tolist()
        return [row.tolist() for row in self] if self.shape else self

    def __float__(self) -> float:
        return float(data_of(self)) if is_formatting(sys._getframe(1)) else super().__float__()

    def __int__(self) -> int:
        return int(data_of(self)) if is_formatting(sys._getframe(1)) else super().__int__()

    @property  # type: ignore[misc]
    def __class__(self) -> type[Self]:
        """`isinstance` asks this when it is about to say no, as it would not for an array."""
        if (run := MODE.get().run) is None:
            return type(self)
        frame = sys._getframe(1)
        if run.translation:
            return type(data_of(self)) if is_choosing_by_type(frame) else type(self)
        if is_type_test_by_user(frame) or (is_choosing_by_type(frame) and not self.is_state):
            cannot_follow(self, "A Value is not an array or a float.")
        return type(self)

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)
    __imod__, __ifloordiv__ = _in_place(operator.mod), _in_place(operator.floordiv)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)

    def __setitem__(self, key: object, value: object) -> None:
        raise cannot_follow(
            self,
            "A Value cannot be changed in place. Use v = v.at[i].set(x) or v = v.at[i].add(x).",
        )

    def _about_to_be_copied(self) -> None:
        self._reading("Copying a leaf")
        if self.parents and self.requires_grad and MODE.get().recording and run_of([self]):
            advice = "Use threads in place of processes, or pickle its .data."
            raise cannot_follow(self, f"Pickling would cut this Value from its graph. {advice}")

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
        return f"Value({', '.join([*parts, f'name={self.name!r}'] if self.label else parts)})"

    def __format__(self, spec: str) -> str:
        data = data_of(self)
        if not spec or not self.shape:
            return format(data, spec) if spec else repr(self)
        return np.array2string(data, formatter={"all": lambda x: format(x, spec)})
