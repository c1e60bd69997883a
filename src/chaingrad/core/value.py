"""Value: a node that NumPy treats as an array, and that records what is done to it."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from chaingrad.core.arithmetic import identity, stop
from chaingrad.core.arrays import (
    Data,
    Settings,
    Tensor,
    as_floats,
    as_operand,
    filled_like,
    snapshot,
)
from chaingrad.core.backward import Gradients, Steps, behind
from chaingrad.core.following import cannot_follow, run_of
from chaingrad.core.guard import gradients
from chaingrad.core.loans import lend
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node, data_of, replace_data
from chaingrad.core.outside import Outside
from chaingrad.core.record import Record, StandIn

T = TypeVar("T")

_new = object.__new__
ADDING_UP = threading.Lock()  # threads may share a leaf


class Value(Outside):
    """A scalar or an array that remembers how it was computed.

    Args:
        data: Real numbers, which are copied. float32 stays; integers become float64.
        name: Shown as typed in drawings, explanations and reports.
        latex: The name as markup, for formulas.
        requires_grad: False makes it a constant.

    Examples:
        >>> w = cg.Value([0.5, -1.0], name="w")
        >>> np.sum(w**2).backward()
        >>> w.grad
        array([ 1., -2.])
    """

    __slots__ = ()

    def __init__(
        self,
        data: ArrayLike | Value,
        *,
        name: str | None = None,
        latex: str | None = None,
        requires_grad: bool = True,
    ) -> None:
        self._start(as_floats(data), bool(requires_grad))
        if name is not None or latex is not None:
            self.label = (str(latex if name is None else name), latex)

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        """The forward pass: run `op` on the inputs' arrays, and remember the step."""
        parents: list[Node | None] = []
        operands = []
        needs_gradient = worth_drawing = False
        for x in inputs:
            if isinstance(x, Node):
                if not x.requires_grad:
                    worth_drawing = worth_drawing or bool(x.label or x.parents)
                elif op.variadic or op.rules[len(parents)]:
                    needs_gradient = True
                parents.append(x)
                operands.append(x._array if x._loan is None else x._loan.settle(x, op, settings))
            else:
                parents.append(None)
                operands.append(as_operand(x, op.name))

        result = out = op.forward(*operands, **settings)
        mode = MODE.get()
        if out.dtype.kind == "f":  # masks and indices stay plain NumPy
            out = out if out.ndim else out[()]
            if mode.recording and (needs_gradient or worth_drawing):
                for position, parent in enumerate(parents):
                    if parent is None and type(operands[position]) is np.ndarray:
                        operands[position] = snapshot(operands[position])  # it is the caller's
                result = _new(Value)._start(out, needs_gradient, op, parents, operands, settings)
            else:
                result = _new(Value)._start(out, False, op)
        for watcher in mode.watchers:
            result = watcher.stepped(op, inputs, settings, result)
        return result

    def backward(self, seed: ArrayLike | Value | None = None) -> None:
        """Fill in `.grad` on everything this Value was computed from.

        Leaves add up over calls; other nodes show the latest pass. A result of several
        elements needs `seed`, the gradient with respect to it.
        """
        if keeper := self._keeper():
            return keeper.backward(self, seed)
        nodes, leaves = graph_of(self)
        found = gradients(Steps(nodes, leaves), {self: as_seed(seed, self)}, keep=True)
        with ADDING_UP:
            store_gradients(found, leaves)

    @property
    def data(self) -> Any:
        """The numbers, as NumPy. A leaf's can be assigned or written to."""
        if keeper := self._keeper():
            return keeper.lend(self, "data")
        self._reading(".data")
        return lend(self)

    @data.setter
    def data(self, data: ArrayLike | Value) -> None:
        if self.parents:
            raise ValueError(
                "Only a leaf's data can be set, but this Value was computed from others. "
                "Make a parameter of it with cg.Value(v.data)."
            )
        data = data._value() if isinstance(data, StandIn) else data
        if self._loan is None or data is not self._loan.handle():  # as it is after `v.data -= x`
            array = filled_like(self._array, data_of(data), ".data")
            for watcher in (data if isinstance(data, Value) else self)._watchers():
                watcher.assigning(self, data)
            if (run := MODE.get().run) is not None:
                run.assigned.setdefault(self, data_of(self))
            replace_data(self, array)

    @property
    def grad(self) -> Any:
        """The gradient, as NumPy, shaped like `.data`. It is zero before `backward()`."""
        if keeper := self._keeper():
            return keeper.lend(self, "grad")
        g = self._grad
        if type(self._array) is not np.ndarray:
            return self._array.dtype.type(0 if g is None else g)
        if g is None or not g.flags.writeable:  # the backward pass marks what it shares
            with ADDING_UP:
                g = self._grad
                g = self._grad = np.zeros(self.shape, self.dtype) if g is None else g.copy()
        return g

    @grad.setter
    def grad(self, grad: ArrayLike | Value | None) -> None:
        array = None if grad is None else filled_like(self._array, data_of(grad), ".grad")
        if keeper := self._keeper():
            keeper.set_gradient(self, grad)
        else:
            self._grad = array

    def zero_grad(self) -> None:
        """Forget the gradient, so that the next `backward()` starts from zero."""
        if MODE.get().watchers and (keeper := self._keeper()):
            keeper.set_gradient(self, None)
            return
        # Freed now, a large model's memory would go back to the system at every step, and
        # faulting it in again can take as long as the step itself.
        self._spent, self._grad = self._grad, None

    def detach(self) -> Value:
        """The same numbers as a constant. That of a parameter is a frozen parameter."""
        detached: Value = stop(self)
        detached.op = None if self.is_state else stop
        detached.parents = detached.operands = ()
        return detached

    def __reduce__(self) -> tuple[Any, ...]:
        self._reading("Copying a leaf")
        if self.parents and self.requires_grad and MODE.get().recording and run_of([self]):
            advice = "Use threads in place of processes, or pickle its .data."
            raise cannot_follow(self, f"Pickling would cut this Value from its graph. {advice}")
        is_parameter = self.requires_grad and not self.parents
        return _restore, (data_of(self), self._grad, self.label, is_parameter)


def store_gradients(found: Gradients, leaves: Iterable[Node]) -> None:
    for leaf in leaves:
        if leaf._grad is not None:
            found[leaf] = leaf._grad if found[leaf] is None else leaf._grad + found[leaf]
    for node, g in found.items():
        node._grad = g


def _restore(data: Data, grad: Data | None, label: Any, requires_grad: bool) -> Value:
    value = Value(data, requires_grad=requires_grad)
    value.grad, value.label = grad, label
    return value


def constant(array: Data) -> Value:
    """A Value around numbers that nobody will write to, taken as they are."""
    return _new(Value)._start(array)


def variable(x: Value | Data) -> Value:
    """A new step that equals `x`, to differentiate by. Unlike a leaf, it cannot be changed."""
    if not isinstance(x, Value):
        return _new(Value)._start(x, True, identity, (None,), (x,))
    step: Value = identity(x)
    if not step.parents:
        step.parents, step.operands = (None,), (step._array,)
    step.requires_grad, step.label = True, x.label
    return step


def graph_of(result: Node) -> tuple[list[Node], dict[Node, None]]:
    """The nodes that `backward` passes through, and the leaves among them."""
    if not result.requires_grad:
        raise RuntimeError(
            "This Value depends on nothing that needs a gradient: it is a constant, or was "
            "made under no_grad, detached or unpickled."
        )
    nodes = behind([result])
    return nodes, {node: None for node in nodes if not node.parents}


def as_seed(seed: Tensor, result: Node) -> Data:
    """Check a gradient with respect to `result`, and give it the same type."""
    like = result._array
    if seed is None:
        if like.size != 1:
            raise ValueError(
                f"backward() needs a scalar, but this result has shape {like.shape}. "
                "Sum it first, or pass its gradient: backward(seed)."
            )
        return np.ones_like(like) if like.ndim else type(like)(1)
    seed = as_floats(data_of(seed), "the seed")
    if seed.shape != like.shape:
        raise ValueError(f"The seed has shape {seed.shape}, but the result has shape {like.shape}.")
    return seed.astype(like.dtype, copy=False)


def named(x: T, name: str, latex: str | None = None) -> T:
    """Name a step for drawings, explanations and checks. Plain arrays pass through.

    Examples:
        >>> cg.named(cg.Value(2.0) * 3, "a1").name
        'a1'
    """
    if not isinstance(x, Node):
        return x
    step = x if x.label is None else identity(x)
    step.label = (str(name), latex)
    return step
