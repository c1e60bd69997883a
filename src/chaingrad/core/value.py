"""Value: a node that NumPy treats as an array, and that records what is done to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from numpy.typing import ArrayLike

from chaingrad.core.arithmetic import identity, stop
from chaingrad.core.arrays import Data, Settings, Tensor, as_floats, as_operand
from chaingrad.core.backward import as_seed, steps_behind
from chaingrad.core.following import numbers_for
from chaingrad.core.guard import gradients
from chaingrad.core.modes import MODE
from chaingrad.core.node import Label, Node
from chaingrad.core.outside import Outside
from chaingrad.core.ownership import (
    assign_data,
    assign_gradient,
    data_of,
    lend_data,
    lend_gradient,
    private_operand,
    store_gradients,
)
from chaingrad.core.record import Record

T = TypeVar("T")

_new = object.__new__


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
        mode = MODE.get()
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
                operands.append(data_of(x, op, settings))
            else:
                parents.append(None)
                operands.append((private_operand if mode.recording else as_operand)(x, op.name))

        result = out = op.forward(*operands, **settings)
        if out.dtype.kind == "f":  # masks and indices stay plain NumPy
            out = out if out.ndim else out[()]
            if mode.recording and (needs_gradient or worth_drawing):
                result = _new(Value)._start(out, needs_gradient, op, parents, operands, settings)
            else:
                result = _new(Value)._start(out, False, op)
        for watcher in mode.watchers:  # how every other feature follows a computation
            result = watcher.stepped(op, inputs, settings, result)
        return result

    def backward(self, seed: ArrayLike | Value | None = None) -> None:
        """Fill in `.grad` on everything this Value was computed from.

        Leaves add up over calls; other nodes show the latest pass. A result of several
        elements needs `seed`, the gradient with respect to it.
        """
        steps = steps_behind(self)
        seed = as_seed(None if seed is None else numbers_for("backward()", seed), self)
        found = gradients(steps, {self: seed}, keep=True)
        store_gradients(found, steps.sources)

    @property
    def data(self) -> Data:
        """The numbers, as NumPy. A leaf's can be assigned or written to."""
        return lend_data(self)

    @data.setter
    def data(self, data: ArrayLike | Value) -> None:
        assign_data(self, data)

    @property
    def grad(self) -> Data:
        """The gradient, as NumPy, shaped like `.data`. It is zero before `backward()`."""
        return lend_gradient(self)

    @grad.setter
    def grad(self, grad: ArrayLike | Value | None) -> None:
        assign_gradient(self, grad)

    def zero_grad(self) -> None:
        """Forget the gradient, so that the next `backward()` starts from zero."""
        assign_gradient(self, None)

    def detach(self) -> Value:
        """The same numbers as a constant. That of a parameter is a frozen parameter."""
        detached: Value = stop(self)
        detached.op = None if self.is_state else stop
        detached.parents = detached.operands = ()
        return detached

    def __reduce__(self) -> tuple[object, ...]:
        self._about_to_be_copied()
        is_parameter = self.requires_grad and not self.parents
        return _restore, (data_of(self), self._grad, self.label, is_parameter)


def _restore(data: Data, grad: Data | None, label: Label | None, requires_grad: bool) -> Value:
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
