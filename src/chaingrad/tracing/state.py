"""`.data`, `.grad` and `backward()` while a tape records. The leaves themselves are left alone."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from chaingrad.core.arithmetic import stop
from chaingrad.core.arrays import Data, Tensor
from chaingrad.core.backward import Gradients, as_seed, steps_behind
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of, grad_of, replace_data, replace_grad
from chaingrad.core.structure import astype, broadcast
from chaingrad.core.value import Value, constant
from chaingrad.tracing.traced import Traced

if TYPE_CHECKING:
    from chaingrad.tracing.tape import Tape


def _in_place(operation: Callable[[Any, Any], Any]) -> Any:
    def update(self: Lent, other: Any) -> Lent:
        if not self.shape:  # a scalar is a number, and is not changed for its other holders
            return operation(self, other)  # type: ignore[no-any-return]
        setattr(self.owner, self.field, operation(self, other))
        now = getattr(self.owner, self.field)
        replace_data(self, data_of(now))
        self.step, self.tape.state.lent[self.owner, self.field] = now.step, self
        return self

    return update


class Lent(Traced):
    """A Value's `.data` or `.grad`: to change it in place changes the Value's."""

    __slots__ = ("field", "owner")
    field: str
    owner: Node

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)


class NeedsParameters(BaseException):
    """The function must be recorded with its arguments' own parameters, and not their numbers.

    It is no Exception, so that the function's own `except` does not hide it.
    """


class State:
    def __init__(self, tape: Tape, replaces_parameters: bool) -> None:
        self._tape, self._replaces_parameters = tape, replaces_parameters
        self.lent: dict[tuple[Node, str], Lent] = {}
        self.remembered: dict[Hashable, Any] = {}  # for an optimiser
        self._gradients: dict[Node, Tensor] = {}  # None stands for zero

    def lend(self, node: Node, field: str) -> Lent:
        if (node, field) not in self.lent:
            value = node if field == "data" else self._gradient(node)
            zeros = np.zeros(node.shape, node.dtype)[()]
            now = stop(constant(zeros) if value is None else value)
            lent = self.lent[node, field] = Lent.of(data_of(now), now.step, self._tape)
            lent.owner, lent.field, lent.weak = node, field, False
        return self.lent[node, field]

    def assign(self, leaf: Node, data: Tensor) -> None:
        if self._is_made_here(leaf):
            raise TypeError("A traced function cannot update its arguments. Return the new value.")
        self.lent.pop((leaf, "data"), None)
        self._tape.assign(leaf, _like(leaf, data))

    def _gradient(self, node: Node) -> Tensor:
        """Until the function sets it, a parameter's is whatever earlier calls left there."""
        if node not in self._gradients:
            read = partial(_gradient_or_zeros, node)
            self._gradients[node] = (
                None if self._is_made_here(node) else self._tape.draw(read, read())
            )
        return self._gradients[node]

    def _is_made_here(self, node: Node) -> bool:
        """It may then stand for a parameter, whose own data and gradient are meant."""
        if node.order <= self._tape.began:
            return False
        if self._replaces_parameters:
            raise NeedsParameters
        return True

    def set_gradient(self, node: Node, g: Tensor) -> None:
        self._gradients[node] = g = None if g is None else _like(node, g)
        self.lent.pop((node, "grad"), None)
        if not self._is_made_here(node):
            self._tape.write((id(node), "grad"), partial(replace_grad, node), g)

    def backward(self, result: Node, seed: Tensor) -> None:
        if self._replaces_parameters:
            raise NeedsParameters
        steps, checked = steps_behind(result), as_seed(data_of(seed), result)
        seed = astype(seed, dtype=result.dtype) if isinstance(seed, Node) else checked
        if run := MODE.get().run:
            run.storing(steps.nodes)
        found = self._tape.backward_pass(steps, {result: seed})
        self.store({x: self._tape.gradient_of[x] for x in steps.nodes} | found, steps.sources)

    def store(self, found: Gradients, leaves: Container[Node]) -> None:
        for node, g in found.items():
            if node not in leaves:
                self._gradients[node] = g
                self.lent.pop((node, "grad"), None)
            elif g is not None:
                so_far = self._gradient(node)
                self.set_gradient(node, g if so_far is None else so_far + g)


def _like(node: Node, data: Tensor) -> Tensor:
    value = data if isinstance(data, Node) else Value(data, requires_grad=False)
    return stop(broadcast(astype(value, dtype=node.dtype), shape=node.shape))


def _gradient_or_zeros(node: Node) -> Data:
    g = grad_of(node)
    return np.zeros(node.shape, node.dtype)[()] if g is None else g
