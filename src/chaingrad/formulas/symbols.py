"""Symbol: a stand-in for an array that holds an expression, and whose sizes are symbols too.

Whatever needs the numbers themselves, such as a branch or `range(n)`, gets the example's, and that
becomes a condition of the formula.
"""

from __future__ import annotations

import copy
import operator
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from chaingrad.core import arithmetic as records
from chaingrad.core.arrays import FLOAT64, Data, DType, Settings, Tensor, as_array, as_operand
from chaingrad.core.dispatch import Function
from chaingrad.core.following import CannotFollow, numbers_for
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node
from chaingrad.core.ownership import snapshot
from chaingrad.core.record import Kind, Record, current
from chaingrad.core.sites import is_users_frame
from chaingrad.core.surface import Surface
from chaingrad.formulas.forms import Form, form, leaf
from chaingrad.formulas.identities import compared, negated, truth
from chaingrad.formulas.naming import variables_in_reach
from chaingrad.formulas.products import delta, sealed
from chaingrad.formulas.sheet import SHEET, NoFormula
from chaingrad.formulas.terms import Role, Sum, applied, constant, exact
from chaingrad.nests import Nest

Length: TypeAlias = "int | Size"
Lengths: TypeAlias = tuple[Length, ...]

INT64, BOOL = np.dtype(np.int64), np.dtype(bool)
_DEEP = 7  # functions and brackets inside one another
_AXIS_NAMES = {(1, 0): "length", (2, 0): "rows", (2, 1): "columns"}


class Result(NamedTuple):
    expression: Sum
    shape: Lengths
    dtype: DType | None = None  # if it is not the first operand's


# `meanings.py` and `library.py` fill these. A meaning gives a Result, or computes with Symbols.
MEANINGS: dict[Record | Kind, Callable[..., Any]] = {}
LIBRARY: dict[object, Callable[..., Any]] = {}


class Dependence(IntEnum):
    NONE = 0
    SIZES = 1
    NUMBERS = 2


class Step(Node):
    """A node whose array is a Symbol, so that the backward pass runs the rules on symbols."""

    __slots__ = ("example", "symbol")
    example: Data  # computed only when it is asked for

    def __init__(self, symbol: Symbol, *how: Any) -> None:
        self._start(symbol, *how)
        self.symbol, self.example = symbol, None


def _is_long(s: Sum) -> bool:
    """Deep in a recurrence little cancels, and what stays open is worked on at every step."""
    is_deep = max([factor.atom.depth for factor in s.factors()], default=0) > _DEEP
    most_terms, most_factors = (4, 6) if is_deep else (32, 12)
    return len(s.terms) > most_terms or any(len(term) > most_factors for term in s.terms)


def _in_place(operation: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: (
        self.become(operation(self, other)) if self.shape else operation(self, other)
    )


class Symbol(Surface):
    _rank = 6

    def __init__(self, result: Result, dependence: Dependence, *how: Any) -> None:
        expression, self._shape, dtype = result
        self.expression = sealed(expression) if _is_long(expression) else expression
        self.dtype = {"f": FLOAT64, "b": BOOL}.get(np.dtype(dtype).kind, INT64)
        self.dependence, self.step = dependence, Step(self, *how)
        self.sharing: weakref.WeakSet[Symbol] | None = None  # those whose memory would be the same

    @property
    def shape(self) -> Any:
        return self._shape

    def _value(self) -> Symbol:
        return self.step.symbol

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        sheet = SHEET.get()
        if sheet.reads_names:
            _read_names()
        operands = list(map(symbol, inputs))
        meaning = MEANINGS.get(op) or MEANINGS[op.kind]
        result = meaning(op, *operands, **settings)
        if not isinstance(result, Result):
            return result
        sheet.steps_left -= 1
        if sheet.steps_left < 0:
            raise NoFormula(
                f"it takes more than {sheet.most_steps:,} steps. Write its loops with arrays."
            )
        made = _made(op, inputs, operands, settings, result)
        if type(made) in (int, Size):
            return made
        if made.step.requires_grad and not MODE.get().recording:
            return records.stop(made)
        is_view = op.kind is Kind.REARRANGEMENT and not op.variadic and op is not records.identity
        if is_view and made.shape and isinstance(inputs[0], Symbol):
            made.sharing = inputs[0].sharing = inputs[0].sharing or weakref.WeakSet([inputs[0]])
            made.sharing.add(made)
        return made

    def _call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        special = LIBRARY.get(function)
        return special(*args, **kwargs) if special else super()._call(function, args, kwargs)

    # Writing. The graph keeps a copy that never changes.

    def become(self, other: Symbol) -> Symbol:
        if len(self.sharing or ()) > 1 or other.ndim != self.ndim or other.dtype != self.dtype:
            raise CannotFollow("A symbol cannot be written to through a view, or change its type.")
        vars(self).update(vars(other), sharing=None)
        return self

    def __setitem__(self, key: Any, values: Tensor) -> None:
        self.become(LIBRARY["at.set"](self, key, values))

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ipow__ = _in_place(operator.pow)

    # Reading the example

    @property
    def example(self) -> Data:
        sheet, waiting = SHEET.get(), [self.step]
        was_computing, sheet.is_computing = sheet.is_computing, True
        try:
            while waiting:
                step: Any = waiting[-1]
                if missing := [x for x in step.parents if x is not None and x.example is None]:
                    waiting += missing
                elif waiting.pop().example is None:
                    arrays = [
                        x if p is None else p.example for p, x in zip(step.parents, step.operands)
                    ]
                    step.example = step.op.forward(*arrays, **step.settings)
        finally:
            sheet.is_computing = was_computing
        return self.step.example

    def _plain(self, how: str, advice: str | None = None) -> Data:
        if self.dependence is Dependence.NUMBERS and (self.shape or self.dtype is FLOAT64):
            raise CannotFollow(f"{how} needs numbers, which a symbol does not have.")
        example = np.asarray(self.example)
        if self.dependence and not SHEET.get().is_computing:
            if self.shape:
                raise CannotFollow(f"{how} needs a size, which a symbol does not have.")
            assume(compared(records.equal, self.expression, symbol(example).expression), True)
        return example

    def __bool__(self) -> bool:
        outcome = bool(self.example)
        if self.dependence:
            is_stated = self.dependence is Dependence.NUMBERS or is_users_frame(sys._getframe(1))
            holds = truth(self.reshape(()).expression)
            assume(holds if outcome else negated(holds), is_stated)
        return outcome

    def __index__(self) -> int:
        return operator.index(self._plain("A count"))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar has no length.")
        return operator.index(self.shape[0])

    def item(self) -> Any:
        return self.reshape(())

    def __format__(self, spec: str) -> str:
        return format(self.example, spec)

    def __repr__(self) -> str:
        return str(self.example)


def _comparison(op: Record) -> Callable[[Size, Any], Any]:
    def compare(self: Size, other: Any) -> Any:
        if not isinstance(other, int | Size):
            return op(self, other) if hasattr(other, "__float__") else NotImplemented
        outcome = op.forward(self.step.example, example_of(other))
        is_stated = is_users_frame(sys._getframe(1))
        # Where the library compares shapes, the operation that follows ties what must be equal.
        is_idle = op in (records.equal, records.not_equal) and (
            isinstance(other, Size) or self.step.example != other
        )
        if not SHEET.get().is_computing and (is_stated or not is_idle):
            holds = compared(op, self.expression, length_of(other))
            assume(holds if outcome else negated(holds), is_stated)
        return outcome

    return compare


class Size(Symbol):
    """A whole number: the length of an axis, an integer argument, or arithmetic on those."""

    __hash__ = object.__hash__
    __eq__, __ne__ = _comparison(records.equal), _comparison(records.not_equal)
    __lt__, __le__ = _comparison(records.less), _comparison(records.less_equal)
    __gt__, __ge__ = _comparison(records.greater), _comparison(records.greater_equal)

    def __bool__(self) -> bool:
        outcome = bool(self.step.example)
        if not outcome or is_users_frame(sys._getframe(1)):
            assume(
                compared((records.equal, records.not_equal)[outcome], self.expression, constant(0)),
                True,
            )
        return outcome


def _made(
    op: Record, inputs: Sequence[Tensor], operands: list[Symbol], settings: Settings, result: Result
) -> Any:
    result = result._replace(dtype=operands[0].dtype if result.dtype is None else result.dtype)
    dependence = max([x.dependence for x in operands])
    if any(type(length) is Size and length.dependence for length in result.shape):
        dependence = max(dependence, Dependence.SIZES)
    # Rules see Python's numbers as they are.
    parents = [None if type(x) in (int, float) else s.step for x, s in zip(inputs, operands)]
    held = [x if parent is None else parent.symbol for x, parent in zip(inputs, parents)]
    needs_gradient = np.dtype(result.dtype).kind == "f" and any(
        x.step.requires_grad and op.differentiates(i) for i, x in enumerate(operands)
    )
    is_whole = np.dtype(result.dtype).kind == "i" and not result.shape
    if is_whole and all(type(x) in (int, Size) for x in inputs):
        example = int(op.forward(*map(example_of, inputs), **settings))
        return (
            example
            if result.expression.number is not None
            else size(result.expression, example, dependence)
        )
    return copy.copy(Symbol(result, dependence, needs_gradient, op, parents, held, settings))


def assume(condition: Sum, is_stated: bool) -> None:
    conditions = SHEET.get().conditions
    if condition.number is None:
        conditions[condition] = is_stated or conditions.get(condition, False)


def size(expression: Sum, example: int, dependence: Dependence) -> Size:
    made = Size(Result(expression, (), INT64), dependence)
    made.step.example = example
    return SHEET.get().sizes.setdefault(expression, made)


def length_of(length: Length) -> Sum:
    return length.expression if isinstance(length, Size) else constant(operator.index(length))


def example_of(length: Length) -> int:
    return length.step.example if isinstance(length, Size) else length


def is_unit(length: Length) -> bool:
    return type(length) is not Size and length == 1


def axes(shape: Lengths, first: int = 0) -> dict[int, Sum]:
    return {first + axis: length_of(length) for axis, length in enumerate(shape)}


def same_length(a: Length, b: Length) -> Length:
    """Two lengths that an operation needs to be equal, as one."""
    if a is not b:
        if example_of(a) != example_of(b):
            raise ValueError(f"Lengths {a} and {b} do not match.")
        assume(compared(records.equal, length_of(a), length_of(b)), False)
        SHEET.get().join(length_of(a), length_of(b))
    return a if type(a) is Size and not is_unit(b) else b


def variable(
    name: Form, example: Data, shape: Lengths, dependence: Dependence, requires_grad: bool = False
) -> Symbol:
    dtype = np.result_type(example)
    expression = applied(Role.VARIABLE, gives=axes(shape), settings=name, is_mask=dtype == BOOL)
    next(expression.factors()).atom.is_symmetric = name in SHEET.get().symmetric
    if type(example) is int and not requires_grad:
        made: Symbol = size(expression, example, dependence)
    else:
        result = Result(expression, shape, FLOAT64 if requires_grad else dtype)
        made = Symbol(result, dependence, requires_grad)
        made.step.example = example
    SHEET.get().variables[name] = made
    return made if type(made) is Size else copy.copy(made)


def sizes_of(name: Form, example: Data, dependence: Dependence) -> Lengths:
    """A symbol for each length of an array, unless it is 1, which broadcasts."""
    shape = np.shape(example)

    def length(axis: int) -> Length:
        noun = _AXIS_NAMES.get((len(shape), axis), f"axis {axis}")
        templates = (f"{noun} of {{0}}", rf"\text{{{{{noun} of }}}}{{0}}", f"{{0}}.shape[{axis}]")
        definition = form(*templates, name, kind="size")
        return size(applied(Role.SIZE, settings=definition), shape[axis], dependence)

    return tuple([1 if shape[axis] == 1 else length(axis) for axis in range(len(shape))])


def symbol(x: Any, has_sizes: bool = False) -> Symbol:
    """`x` if it is one, and otherwise a constant. The lengths of that are symbols if asked."""
    x = current(x)
    if isinstance(x, Symbol):
        return x
    label = x.label if isinstance(x, Node) else None
    data = as_operand(numbers_for("derive", x, "Make it an argument."), "A formula")
    shape, dtype = np.shape(data), np.result_type(data)
    if label or has_sizes or (expression := _recognised(data)) is None:
        constants = SHEET.get().constants
        key = id(x) if label or has_sizes else (shape, dtype, as_array(data).tobytes())
        if key not in constants:
            data = snapshot(np.asarray(data))[()]
            name = leaf(*label or ("",), kind="constant", value=data)
            shape = sizes_of(name, data, Dependence.NONE) if has_sizes else shape
            constants[key] = variable(name, data, shape, Dependence.NONE)
            constants[key].step.operands = (x,)  # which keeps the id its own
        return constants[key]
    made = Symbol(Result(expression, shape, dtype), Dependence.NONE)
    made.step.example = np.asarray(data)[()]
    return made


def _recognised(data: Data) -> Sum | None:
    """A number, an array that is full of one, the identity matrix, or 0, 1, 2, ..."""
    first = float(data if not np.ndim(data) else data.flat[0] if data.size else 0)
    if not np.ndim(data) or (data == first).all():
        if np.isfinite(first):
            return constant(exact(first))
        infinity = applied(Role.INFINITY, settings=str(abs(first)))
        return infinity.times(-1 if first < 0 else 1)
    n = constant(max(data.shape))
    if data.shape == (len(data),) * 2 and np.count_nonzero(data) == len(data):
        return delta(0, 1, n) if (np.diagonal(data) == 1).all() else None
    is_line = data.dtype.kind == "i" and data.size in data.shape
    if is_line and (data.ravel() == np.arange(data.size)).all():
        return applied(Role.RANGE, gives={data.shape.index(data.size): n})
    return None


def _read_names() -> None:
    sheet = SHEET.get()
    for rank, name, found in variables_in_reach(Symbol):
        if rank < sheet.names.get(found.expression, (rank + 1,))[0]:
            sheet.name(found.expression, leaf(name), rank)


def each_length(nest: Nest) -> Iterator[Size]:
    """The sizes in a record's settings."""
    if isinstance(nest, slice):
        nest = (nest.start, nest.stop, nest.step)
    if isinstance(nest, tuple | list):
        for item in nest:
            yield from each_length(item)
    elif isinstance(nest, Size):
        yield nest
