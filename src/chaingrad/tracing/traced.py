"""The Values of a run that is being recorded. They may hold masks and integers too."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from chaingrad.core.arithmetic import multiply, passes, power
from chaingrad.core.arrays import Settings, Tensor
from chaingrad.core.modes import MODE, Mode, watching
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind, Record
from chaingrad.core.sites import is_users_frame
from chaingrad.core.value import Value
from chaingrad.ops.composing import Check

if TYPE_CHECKING:
    from chaingrad.tracing.tape import Step, Tape

# As NumPy takes a Python number: one that does not fit is refused.
as_type = Record(
    "astype",
    Kind.ELEMENTWISE,
    lambda x, dtype: np.dtype(dtype).type(x.item()),
    passes,
    selects=True,
)
_whole_product = Record(
    "multiply", Kind.ELEMENTWISE, lambda a, b: np.int64(int(a) * int(b)), None, None
)


class Traced(Value):
    """It knows its tape, so that work done on it in another thread is recorded as well."""

    __slots__ = ("step", "tape", "weak")
    _rank = 1
    step: Step
    tape: Tape
    weak: bool  # it stands for a Python number, which takes the type of the array that it meets

    @classmethod
    def of(cls, result: Tensor, step: Step, tape: Tape) -> Self:
        traced = object.__new__(cls)
        if isinstance(result, Node):
            made = (result.op, result.parents, result.operands, result.settings)
            traced._start(data_of(result), result.requires_grad, *made)
        else:
            traced._start(result[()], False, step.op)
        traced.step, traced.tape, traced.weak = step, tape, False
        return traced

    def _mode(self) -> Mode:
        mode = MODE.get()
        if self._is_watched(mode.watchers):
            return mode
        watchers = (*mode.watchers, self.tape)
        return mode._replace(watchers=watchers, keeper=mode.keeper or self.tape.state)

    def backward(self, seed: ArrayLike | Value | None = None) -> None:
        state = self._mode().keeper
        return state.backward(self, seed) if state else super().backward(seed)

    def _is_watched(self, watchers: Sequence[Any]) -> bool:
        """To a tape that records inside its own, it is a Value like any other."""
        if self.tape in watchers or not self.tape.open:
            return True
        return any(type(x) is type(self.tape) and x.is_inside(self.tape) for x in watchers)

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        if not self.tape.open:
            return super()._apply(op, inputs, settings)
        if not self._is_watched(MODE.get().watchers):
            with watching(self.tape):
                return self._apply(op, inputs, settings)
        try:
            return self._recorded(op, inputs, settings)
        except (ArithmeticError, IndexError, ValueError) as error:
            is_by_index = op.kind in (Kind.GATHER, Kind.SCATTER) and isinstance(error, IndexError)
            is_numerical = isinstance(error, ArithmeticError | np.linalg.LinAlgError)
            if is_by_index or is_numerical or op.kind is Kind.OPAQUE or isinstance(op, Check):
                self.tape.failed(error)
            raise

    def _recorded(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        if op.kind is Kind.GATHER and any(_is_mask(x) for x in inputs[1:]):
            raise TypeError(
                "trace cannot record x[mask]: its shape depends on the data. "
                "Use np.where(mask, x, 0)."
            )
        weak = [x.weak for x in inputs if isinstance(x, Traced)]
        if not any(weak):
            return super()._apply(op, inputs, settings)
        if op.symbol is None or not all(map(_is_python_number, inputs)):
            return super()._apply(op, _in_common_type(op, inputs), settings)
        if any(op.rules) and all(np.result_type(data_of(x)).kind != "f" for x in inputs):
            # Python's integers neither wrap nor refuse a negative power, and True + True is 2.
            dtype = np.dtype(float if op is power else int)
            inputs = [as_type(x, dtype=dtype) if isinstance(x, Traced) else x for x in inputs]
            op = _whole_product if op is multiply else op
        result = super()._apply(op, inputs, settings)
        result.weak = True
        return result

    @property
    def is_state(self) -> bool:
        return not self.tape.open and super().is_state

    def __copy__(self) -> Self:
        return self if self.tape.open else super().__copy__()


class Discrete(Traced):
    """A mask or an integer, which a dict would otherwise take for a key that it lacks."""

    __slots__ = ()

    def __hash__(self) -> int:
        if self.tape.open and is_users_frame(sys._getframe(1)):
            self._reading("A branch on a value")
        return object.__hash__(self)


def as_traced(result: Tensor, step: Step, tape: Tape) -> Traced:
    return (Traced if step.example.dtype.kind == "f" else Discrete).of(result, step, tape)


def _is_mask(x: Tensor) -> bool:
    return isinstance(x, Traced) and x.dtype == bool


def _is_python_number(x: Tensor) -> bool:
    return x.weak if isinstance(x, Traced) else type(x) in (float, int, bool)


def _in_common_type(op: Record, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """Python's numbers cast as NumPy would, so that float32 * 0.5 stays float32."""
    if op.variadic or op.kind not in (Kind.ELEMENTWISE, Kind.COMPOSITE, Kind.OPAQUE):
        return inputs
    numbers = [x for x, rule in zip(inputs, op.rules) if rule or not any(op.rules)]
    arrays = [np.asarray(data_of(x)).dtype for x in numbers if not _is_python_number(x)]

    def cast(x: Any) -> Tensor:
        dtype = np.result_type(*arrays, data_of(x).item())
        needed = dtype != np.result_type(*arrays, x.dtype)
        allowed = x.dtype.kind == "f" or (any(op.rules) and op.kind is not Kind.OPAQUE)
        return as_type(x, dtype=dtype) if needed and allowed else x

    return [cast(x) if isinstance(x, Traced) and x.weak else x for x in inputs]
