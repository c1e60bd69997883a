"""Value: a node that holds data and a gradient, and that NumPy treats as an array."""

from __future__ import annotations

import itertools
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from chaingrad.core.arithmetic import identity
from chaingrad.core.arrays import SCALAR, Shape, Tensor, as_array, as_floats
from chaingrad.core.backward import gradients_as_data, pull_data, steps_behind
from chaingrad.core.conversions import Conversions, refuse_in_trace
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node, data_of
from chaingrad.core.op import Op
from chaingrad.core.structure import cast

T = TypeVar("T")

_ONE = np.float64(1)
_TRACE_GRAD = "Trace cg.grad(f) or cg.value_and_grad(f)."

stop = Op("stop_gradient", identity.forward, None)


class Value(Conversions):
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
            self._label = (str(latex if name is None else name), latex)

    def backward(self, seed: ArrayLike | Value | None = None) -> None:
        """Fill in `.grad` on everything this Value was computed from.

        Leaves add up over calls; other nodes show the latest pass. A result of several
        elements needs `seed`, the gradient with respect to it.
        """
        refuse_in_trace(".backward()", _TRACE_GRAD)
        if not self.requires_grad:
            raise RuntimeError(
                "This Value depends on nothing that needs a gradient: it is a constant, or was "
                "made under no_grad, detached or unpickled."
            )
        steps = steps_behind([self])
        passed: list[Any] = []
        totals = gradients_as_data(steps, {self: as_seed(seed, self)}, pull_data, passed)
        for leaf, g in totals.items():
            if leaf._grad is not None:
                totals[leaf] = leaf._grad if g is None else leaf._grad + g
        for node, g in itertools.chain(zip(steps.nodes, passed), totals.items()):
            node._grad = g

    @property
    def data(self) -> Any:
        """The numbers, as NumPy. A leaf's can be assigned or written to."""
        self._check_readable(".data")
        data = self._array
        if type(data) is not np.ndarray or self._lent:
            return data
        if not self._is_leaf:
            view = data.view()
            view.setflags(write=False)
            return view
        # Graphs keep the array that they saw, and from now on take copies.
        self._array, self._lent = data.copy(), True
        return self._array

    @data.setter
    def data(self, data: ArrayLike | Value) -> None:
        if not self._is_leaf:
            raise ValueError(
                "Only a leaf's data can be set, but this Value was computed from others. "
                "Make a parameter of it with cg.Value(v.data)."
            )
        if (recorder := MODE.get().recorder) is not None:
            recorder.assign(self, data)
        elif data is not self._array:
            self._replace(self._like_data(data, "data"))

    @property
    def grad(self) -> Any:
        """The gradient, as NumPy, shaped like `.data`. It is zero before `backward()`."""
        refuse_in_trace(".grad", _TRACE_GRAD)
        g = self._grad
        if type(self._array) is not np.ndarray:
            return self._array.dtype.type(0 if g is None else g)
        if g is None or not g.flags.writeable:  # the backward pass marks what it shares
            g = self._grad = np.zeros(self.shape, self.dtype) if g is None else g.copy()
        return g

    @grad.setter
    def grad(self, grad: ArrayLike | Value | None) -> None:
        refuse_in_trace(".grad", _TRACE_GRAD)
        self._grad = None if grad is None else self._like_data(grad, "grad")

    def zero_grad(self) -> None:
        """Forget the gradient, so that the next `backward()` starts from zero."""
        # Freed now, a large model's memory would go back to the system at every step, and
        # faulting it in again can take as long as the step itself.
        self._spent, self._grad = self._grad, None

    @property
    def name(self) -> str | None:
        """What drawings, explanations and reports call this Value."""
        return None if self._label is None else self._label[0]

    @name.setter
    def name(self, name: str | None) -> None:
        self._label = None if name is None else (str(name), None)

    def detach(self) -> Value:
        """The same numbers as a constant."""
        detached: Value = stop(self)
        detached._left = detached._x = ()
        return detached

    def _replace(self, data: Any) -> None:
        """Give a leaf new data that nobody else will write to."""
        self._array, self._lent = data, False

    def _like_data(self, new: Any, attribute: str) -> Any:
        new, old = data_of(new), self._array
        if type(old) is np.float64 and type(new) in (np.float64, float, int):
            return np.float64(new)
        array = as_array(new, f".{attribute}")
        if array.ndim and array.shape != old.shape:
            raise ValueError(
                f".{attribute} has shape {old.shape} and cannot be set to shape {array.shape}."
            )
        return np.full(old.shape, array, old.dtype)[()]

    # Updates

    def _update(self, result: Self) -> Self:
        """Finish `self op= other`: update a parameter under no_grad, and otherwise rebind."""
        if not self._is_state:
            return result
        if MODE.get().recording:
            if self._grad is not None:
                raise RuntimeError(
                    "An in-place operator would replace this parameter with a new node. Write "
                    "`p.data -= lr * p.grad`, or `p -= lr * p.grad` under `with cg.no_grad():`."
                )
        elif self._grad is not None or result.shape == self.shape:
            self.data = result
            return self
        return result

    def __iadd__(self, other: Tensor) -> Self:
        return self._update(self + other)

    def __isub__(self, other: Tensor) -> Self:
        return self._update(self - other)

    def __imul__(self, other: Tensor) -> Self:
        return self._update(self * other)

    def __itruediv__(self, other: Tensor) -> Self:
        return self._update(self / other)

    def __ipow__(self, other: Tensor) -> Self:
        return self._update(self**other)

    def __imatmul__(self, other: Tensor) -> Self:
        return self._update(self @ other)

    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError(
            "A Value cannot be changed in place. Use v = v.at[i].set(x) or v = v.at[i].add(x)."
        )

    # Copying and printing

    def __copy__(self) -> Any:
        # A computed Value never changes, so like a float it is its own copy. So is a variable
        # that is being differentiated, because a new leaf would cut the graph.
        return _restore(*self._state()) if self._is_leaf and not MODE.get().nested else self

    def __deepcopy__(self, memo: object) -> Any:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, self._state()

    def _state(self) -> tuple[Any, ...]:
        refuse_in_trace("Copying a leaf", "Use v.copy().")
        return self._array, self._grad, self._label, self.requires_grad and self._is_leaf

    def __repr__(self) -> str:
        fields = {"data": self._array, "grad": self._grad}
        parts = [
            f"{field}={np.array2string(np.asarray(data), separator=', ', prefix='Value(data=')}"
            for field, data in fields.items()
            if data is not None
        ]
        return f"Value({', '.join(parts + [f'name={self.name!r}'] * (self.name is not None))})"


def named(x: T, name: str, latex: str | None = None) -> T:
    """Name a step for drawings, explanations and checks. Plain arrays pass through.

    Examples:
        >>> cg.named(cg.Value(2.0) * 3, "a1").name
        'a1'
    """
    if not isinstance(x, Node):
        return x
    step = x if x._label is None else identity(x)
    step._label = (str(name), latex)
    return step


def as_seed(seed: Any, result: Value) -> Any:
    """Check a gradient with respect to `result`, and give it the same type."""
    if seed is None and type(result._array) is SCALAR:
        return _ONE
    shape: Shape = result.shape
    if seed is None:
        if result.size != 1:
            raise ValueError(
                f"backward() needs a scalar, but this result has shape {shape}. "
                "Sum it first, or pass its gradient: backward(seed)."
            )
        return np.ones(shape, result.dtype) if shape else result.dtype.type(1)
    seed = as_floats(data_of(seed), "the seed")
    if seed.shape != shape:
        raise ValueError(f"The seed has shape {seed.shape}, but the result has shape {shape}.")
    return cast(seed, result.dtype)


def _restore(data: Any, grad: Any, label: Any, requires_grad: bool) -> Value:
    value = Value(data, requires_grad=requires_grad)
    value.grad, value._label = grad, label
    return value
