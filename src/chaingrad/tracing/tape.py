"""Recording every operation of one run, backward passes included."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import identity
from chaingrad.core.arrays import LARGE, Shape, as_array, snapshot
from chaingrad.core.backward import earlier
from chaingrad.core.modes import MODE, Mode, watching
from chaingrad.core.node import NUMBERS, Node, data_of, next_order
from chaingrad.core.op import Op
from chaingrad.core.reach import ReachGuard
from chaingrad.core.structure import astype, broadcast
from chaingrad.core.value import Value


class Step:
    """One value of a program: an input, a constant, or an operation on earlier ones."""

    __slots__ = ("backward", "example", "inputs", "name", "op")

    def __init__(
        self, op: Op | None, inputs: Sequence[Any], example: Any, backward: bool = False
    ) -> None:
        self.op = op
        self.inputs = inputs  # Steps, and plain constants
        self.example = example  # its value in the recorded run
        self.backward = backward
        self.name: str | None = None

    @property
    def shape(self) -> Shape:
        return getattr(self.example, "shape", ())


class Tape:
    """What a function did: `steps` lead from `inputs` to `outputs`."""

    def __init__(
        self, f: Callable[..., Sequence[Any]], arguments: Sequence[Any], names: Sequence[str] = ()
    ) -> None:
        self.steps: list[Step] = []
        self.inputs: list[Step] = []  # the arguments, then one per source
        self.sources: list[Callable[[], Any]] = []  # live Values and random draws
        self.assumptions: list[tuple[Callable[[], bool], str]] = []
        self.gradients: list[Step] = []  # where a NaN calls for the guarded program
        self.live: dict[Step, Node] = {}  # the inputs that are read from Values
        self._step_of: dict[Node, Step] = {}
        self._gradient_of: dict[Node, Any] = {}
        self._assigned: dict[Node, tuple[Any, bool]] = {}  # with what they held before
        self._in_backward_pass = False
        self._began = next_order()
        token = MODE.set(Mode(watchers=(self._record,), recorder=self))
        try:
            with np.errstate(all="ignore"):
                results = f(*[self._input(argument) for argument in arguments])
            self.outputs = [self._operand(result) for result in results]
        finally:
            MODE.reset(token)
            for leaf, before in self._assigned.items():
                leaf._array, leaf._lent = before
        self.updates = {leaf: self._step_of[leaf] for leaf in self._assigned}
        self._name_steps(names)

    def _input(self, example: Any) -> Value:
        value = Value._wrap(example)
        self._step_of[value] = step = Step(None, (), example)
        self.inputs.append(step)
        return value

    def _operand(self, item: Any) -> Any:
        if not isinstance(item, Node):
            if type(item) in NUMBERS or not (isinstance(item, list) or hasattr(item, "__array__")):
                return item
            return snapshot(as_array(item))
        step = self._step_of.get(item)
        if step is None:
            example = snapshot(item._array) if item._lent else item._array
            step = self._step_of[item] = Step(None, (), example)
            if item._order < self._began:  # older than the run, so it outlives the run too
                step.name = item._label[0] if item._label else None
                self.inputs.append(step)
                self.sources.append(partial(data_of, item))
                self.live[step] = item
        return step

    def _record(self, op: Op, inputs: Sequence[Any], node: Node) -> Node:
        if op is earlier and inputs[0] in self._assigned:
            raise TypeError("trace cannot differentiate through a Value that was since updated.")
        operands = [
            as_array(x) if type(x) is tuple and i < len(op.rules) and not op.variadic else x
            for i, x in enumerate(inputs)
        ]
        step = Step(op, list(map(self._operand, operands)), node._array, self._in_backward_pass)
        self._step_of[node] = step
        self.steps.append(step)
        return node

    def _name_steps(self, argument_names: Sequence[str]) -> None:
        for step, name in zip(self.inputs, argument_names):
            step.name = name
        for node, step in self._step_of.items():
            if node._label is not None and node not in self._assigned:
                step.name = node._label[0]
        for node, g in self._gradient_of.items():
            if node in self._step_of and g in self._step_of:
                step = self._step_of[node]
                while step.name is None and step.op in (identity, astype):
                    step = step.inputs[0]
                if step.name is not None:
                    self._step_of[g].name = self._step_of[g].name or f"d_{step.name}"
        self._step_of, self._gradient_of = {}, {}

    # What the engine and the layers tell a recorder.

    def assign(self, leaf: Node, value: Any) -> None:
        if leaf._order > self._began:
            raise TypeError("A traced function cannot update its arguments. Return the new value.")
        old: Any = leaf._array
        value = value if isinstance(value, Node) else Value(value, requires_grad=False)
        if value.shape not in ((), old.shape):
            raise ValueError(f".data has shape {old.shape} and cannot be set to {value.shape}.")
        value = broadcast(astype(value, old.dtype), old.shape)
        self._assigned.setdefault(leaf, (old, leaf._lent))
        leaf._array, leaf._lent = value._array, False
        self._step_of[leaf] = self._operand(value)

    def draw(self, sample: Callable[[], Any], example: Any) -> Value:
        self.sources.append(sample)
        return self._input(example)

    def assume(self, holds: Callable[[], bool], otherwise: str) -> None:
        self.assumptions.append((holds, otherwise))

    @contextmanager
    def backward_pass(self) -> Iterator[None]:
        outer, self._in_backward_pass = self._in_backward_pass, True
        yield
        self._in_backward_pass = outer

    def note_gradients(self, by_node: dict[Node, Any], wanted: Iterable[Any]) -> None:
        self._gradient_of.update({node: g for node, g in by_node.items() if isinstance(g, Node)})
        self.gradients += [self._operand(g) for g in wanted if isinstance(g, Node)]

    # Using a finished tape.

    def guarded(self) -> "Tape":
        """The same steps, with the guard against NaN watching the backward passes."""

        def replay(*arguments: Value) -> list[Any]:
            values: dict[Step, Any] = dict(zip(self.inputs, arguments))

            def value_of(item: Any) -> Any:
                if type(item) is Step and item not in values:
                    values[item] = Value._wrap(item.example)
                return values[item] if type(item) is Step else item

            plain = MODE.get()
            with watching(ReachGuard()):
                careful = MODE.get()
                for step in self.steps:
                    MODE.set(careful if step.backward else plain)
                    values[step] = step.op(*map(value_of, step.inputs))  # type: ignore[misc]
            return [value_of(item) for item in (*self.outputs, *self.updates.values())]

        return Tape(replay, [step.example for step in self.inputs])

    def same_as(self, other: "Tape") -> bool:
        twin = dict(zip((*self.inputs, *self.steps), (*other.inputs, *other.steps)))

        def same(a: Any, b: Any) -> bool:
            if type(a) is not Step or type(b) is not Step:
                return bool(fingerprint(a) == fingerprint(b))
            return twin[a] is b if a in twin else same(a.example, b.example)

        def all_same(left: Sequence[Any], right: Sequence[Any]) -> bool:
            return len(left) == len(right) and all(
                a is b or same(a, b) for a, b in zip(left, right)
            )

        return (
            (len(self.inputs), len(self.steps)) == (len(other.inputs), len(other.steps))
            and all_same(self.outputs, other.outputs)
            and all(
                (a.op is b.op or same(a.op, b.op)) and all_same(a.inputs, b.inputs)
                for a, b in zip(self.steps, other.steps)
            )
            and list(map(id, self.live.values())) == list(map(id, other.live.values()))
        )


def fingerprint(constant: Any) -> Any:
    """A hashable that is equal for constants that compute alike."""
    if isinstance(constant, np.ndarray):
        data = constant.tobytes()
        return constant.shape, constant.dtype, data if constant.size < LARGE else hash(data)
    if isinstance(constant, tuple | list):
        return tuple(map(fingerprint, constant))
    if isinstance(constant, Op):
        settings = getattr(constant.forward, "keywords", {})
        return constant.name, fingerprint(tuple(settings.items()))
    if isinstance(constant, float | int | str | slice | np.generic | np.dtype):
        return type(constant), repr(constant)
    return id(constant)
