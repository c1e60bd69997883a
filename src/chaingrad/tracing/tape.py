"""Recording every operation of one run, backward passes included."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from chaingrad.core.arithmetic import identity, passes, stop, where
from chaingrad.core.arrays import (
    LARGE,
    NO_SETTINGS,
    NUMBERS,
    Data,
    Settings,
    Shape,
    Tensor,
    as_array,
)
from chaingrad.core.backward import Gradients, Steps, propagate
from chaingrad.core.expansion import primitives_of, unwrapped
from chaingrad.core.following import CannotFollow, cannot_follow
from chaingrad.core.guard import Flow, without_zeros
from chaingrad.core.indexing import scatter
from chaingrad.core.modes import MODE, Mode, Watcher, in_mode
from chaingrad.core.node import Flows, Node, Wanted, next_order
from chaingrad.core.ownership import data_of, replace_data, snapshot
from chaingrad.core.record import Kind, Record
from chaingrad.core.structure import astype
from chaingrad.core.value import Value, constant
from chaingrad.tracing.state import State
from chaingrad.tracing.traced import Traced, as_traced

# Where a gradient enters a backward pass, and where it leaves it.
enter = Record("enter", Kind.REARRANGEMENT, identity.forward, passes, unwritten=True)
leave = Record("leave", Kind.REARRANGEMENT, identity.forward, passes, unwritten=True)
# A leaf as it was when a step read it.
earlier = Record("earlier", Kind.ELEMENTWISE, lambda now, then: then, passes, None, unwritten=True)

Operand: TypeAlias = Any  # a Step, or a plain constant
Place = tuple[Hashable, ...]  # the id of what is written to, and which part of it

_ADVICE = {
    "A branch on a value": "Use np.where(condition, a, b).",
    "A count or a size": "Fix it outside the arguments, as in a closure.",
    "Conversion to an array": "Use np.stack to join, and np.take(table, i) for table[i].",
    "Copying a leaf": "Use v.copy().",
}


class Step:
    """One value of a program: an input, a constant, or an operation on earlier ones."""

    __slots__ = ("backward", "example", "inputs", "is_cut", "name", "op", "settings", "weak")

    def __init__(
        self,
        example: Data,
        op: Record | None = None,
        inputs: Sequence[Operand] = (),
        settings: Settings = NO_SETTINGS,
    ) -> None:
        self.example = example  # its value in the recorded run
        self.op, self.settings = op, settings
        self.inputs = inputs
        self.name: str | None = None
        self.backward = self.is_cut = False  # made in a backward pass, and under no_grad
        self.weak = False  # an input that arrives as a Python number

    @property
    def shape(self) -> Shape:
        return self.example.shape  # type: ignore[no-any-return]

    def examples(self) -> list[Data]:
        """Its operands in the recorded run."""
        return [x.example if type(x) is Step else x for x in self.inputs]


def needed_for(results: Sequence[Operand], steps: Sequence[Step]) -> list[Step]:
    needed = {x for x in results if type(x) is Step}
    for step in reversed(steps):
        if step in needed:
            needed.update([x for x in step.inputs if type(x) is Step])
    return [step for step in steps if step in needed]


class Tape(Watcher):
    """What a function did: `steps` lead from `inputs` to `outputs`."""

    def __init__(
        self,
        f: Callable[..., Sequence[Tensor]],
        arguments: Sequence[Data],
        names: Sequence[str] = (),
        replaces_parameters: bool = False,
    ) -> None:
        self.steps: list[Step] = []
        self.inputs: list[Step] = []  # the arguments, then one per source
        self.sources: list[Callable[[], Data]] = []  # live Values and random draws
        self.live: dict[Step, Node] = {}  # the inputs that are read from Values
        self.origins: dict[Step, Any] = {}  # for each of the others, what `draw` was told
        self.missed_steps = False  # another thread worked on live Values alone
        # What a run leaves behind, in order: by its place, how to put it there and what it is.
        self.writes: dict[Place, tuple[Callable[[Data], object], Operand]] = {}
        self.open, self.has_backward_pass = True, False
        self.outer = tape_of(())
        self.state = State(self, replaces_parameters)
        self._thread, self._is_threaded = threading.get_ident(), False
        self._made: list[Traced] = []
        self._step_of: dict[Node, Step] = {}  # for Values that were not made here
        self.gradient_of: Gradients = {}
        self._assigned: dict[Node, Data] = {}  # with what they held before
        self._in_backward_pass: list[int] = []  # threads
        self._caught: Exception | None = None
        self._lock = threading.Lock()
        self.began = next_order()
        try:
            with in_mode(self._mode()), np.errstate(all="ignore"):
                results = f(*map(self._input, arguments))
            if self._caught is not None:
                raise CannotFollow(
                    f"Catching {self._caught!r} is a branch on a value, and cannot be traced: the "
                    "program would keep this one run's way. Use np.where(condition, a, b)."
                ) from self._caught
            self.outputs = list(map(self._operand, results))
        finally:
            self.open = False
            for leaf, before in self._assigned.items():
                replace_data(leaf, before)
            self.state = None  # type: ignore[assignment]
        self._name_steps(names)

    def _mode(self) -> Mode:
        return Mode(watchers=(self,), keeper=self.state)

    def _input(self, example: Data) -> Traced:
        weak = type(example) in (float, int)
        step = Step(np.dtype(type(example)).type(example) if weak else example)
        self.inputs.append(step)
        traced = as_traced(step.example, step, self)
        step.weak = traced.weak = weak
        return traced

    def _operand(self, x: Tensor) -> Operand:
        if isinstance(x, Traced) and x.tape is self:
            return x.step
        if not isinstance(x, Node):
            is_array = isinstance(x, list | tuple) or hasattr(x, "__array__")
            return snapshot(as_array(x)) if is_array and type(x) not in NUMBERS else x
        if x not in self._step_of:
            step = self._step_of[x] = Step(data_of(x))
            if x.order < self.began:  # older than the run, so it outlives the run too
                step.name = x.label and x.label[0]
                self.inputs.append(step)
                self.sources.append(partial(data_of, x))
                self.live[step] = x
            elif x.op not in (None, identity) or any(p is not None for p in x.parents):
                self.missed_steps = True
        return self._step_of[x]

    def _name_steps(self, argument_names: Sequence[str]) -> None:
        for step, name in zip(self.inputs, argument_names):
            step.name = name
        for traced in self._made:
            traced.step.name = traced.label and traced.label[0]
        for node, g in self.gradient_of.items():
            if isinstance(node, Traced) and isinstance(g, Traced):
                step = node.step
                while step.name is None and step.op in (identity, astype):
                    step = step.inputs[0]
                if step.name is not None:
                    g.step.name = g.step.name or f"d_{step.name}"
        self._made, self._step_of, self.gradient_of = [], {}, {}

    # What the engine tells a watcher

    def stepped(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, result: Tensor
    ) -> Tensor:
        if op is earlier and inputs[0] in self._assigned:
            raise TypeError("trace cannot differentiate through a Value that was since updated.")
        with self._lock:
            step = Step(data_of(result)[()], op, list(map(self._operand, inputs)), settings)
            self.steps.append(step)
        thread = threading.get_ident()
        step.backward, step.is_cut = thread in self._in_backward_pass, not MODE.get().recording
        if thread != self._thread:
            self._is_threaded = True
        self._made.append(traced := as_traced(result, step, self))
        return traced

    def reading(self, node: Node, how: str) -> None:
        advice = _ADVICE.get(how, "Keep to the NumPy that chaingrad covers, or return the value.")
        message = f"{how} cannot be traced: the program would keep this one run's value. {advice}"
        raise cannot_follow(node, message)

    def failed(self, error: Exception) -> None:
        self._caught = error

    # What other rooms ask of a tape that is recording

    def assign(self, leaf: Node, value: Tensor) -> None:
        self._assigned.setdefault(leaf, data_of(leaf))
        self._step_of[leaf] = self._operand(value)
        self.write((id(leaf), "data"), partial(replace_data, leaf), value)

    def draw(self, sample: Callable[[], Data], example: Data, origin: Hashable = None) -> Traced:
        """A number or an array that is made anew on each call."""
        with self._lock:
            self.sources.append(sample)
            traced = self._input(example)
        self.origins[traced.step] = origin
        return traced

    def write(self, place: Place, put: Callable[[Data], object], value: Tensor) -> None:
        """After each run, call `put` with what `value` then is."""
        self.writes.pop(place, None)
        self.writes[place] = put, None if value is None else self._operand(value)

    def is_inside(self, other: Tape) -> bool:
        return self is other or (self.outer is not None and self.outer.is_inside(other))

    def backward_pass(self, steps: Steps, seeds: Gradients) -> Gradients:
        """The pass without its guard, which `guarded` can put back between `enter` and `leave`."""
        self._in_backward_pass.append(threading.get_ident())
        self.has_backward_pass = True
        try:
            with in_mode(self._mode()):
                entered = {
                    root: without_zeros(enter(g if isinstance(g, Node) else constant(g)), g)
                    for root, g in seeds.items()
                }
                found = propagate(steps, entered, pull_values, keep=True)
                self.gradient_of |= found
                left = {source: found.get(source) for source in steps.sources}
                return {node: g if g is None else leave(g) for node, g in left.items()}
        finally:
            self._in_backward_pass.remove(threading.get_ident())

    # Using a finished tape

    @property
    def results(self) -> list[Operand]:
        return [*self.outputs, *[value for _, value in self.writes.values()]]

    def replayed(
        self, inputs: Sequence[Tensor], in_place_of: Mapping[Any, Any] = NO_SETTINGS
    ) -> list[Tensor]:
        """Its results from other inputs, which may be any stand-ins."""
        values: dict[Step, Tensor] = dict(zip(self.inputs, inputs))

        def value_of(x: Operand) -> Tensor:
            return values.get(x, x.example) if type(x) is Step else x

        for step in needed_for(self.results, self.steps):
            op = in_place_of.get(step.op, step.op)
            is_constant = op is step.op and values.keys().isdisjoint(
                [x for x in step.inputs if type(x) is Step]
            )
            if not is_constant:
                value = op(*map(value_of, step.inputs), **step.settings)
                values[step] = stop(value) if step.is_cut else value
        return list(map(value_of, self.results))

    def leaves_elements_out(self) -> bool:
        """Whether a backward pass may have elements that never reach the result."""
        for op, step in {step.op: step for step in self.steps if step.backward}.items():
            for primitive in primitives_of(op, step.examples(), step.settings) if op else ():
                if primitive is where or primitive.kind is Kind.SCATTER:
                    return True
        return False

    def guarded(self) -> Tape:
        """The same steps, with the guard against 0 × ∞ in the backward passes."""

        def replay(*arguments: Value) -> list[Tensor]:
            marks = {enter: partial(Flow, note=None), leave: unwrapped}
            return list(map(unwrapped, self.replayed(arguments, marks)))

        tape = Tape(replay, [step.example for step in self.inputs])
        for step, original in zip(tape.inputs, self.inputs):
            step.weak = original.weak
        return tape

    def summary(self, known: dict[Hashable, int]) -> list[Hashable]:
        """Equal for tapes that compute alike, in whatever order, if they share `known`."""
        if self._is_threaded:  # the order of a gradient's terms is then up to the scheduler
            return [frozenset(Counter(map(_in_any_order, self.steps)).items())]
        arguments = len(self.inputs) - len(self.sources)
        numbers: dict[Step, Hashable] = {
            step: ("input", i if i < arguments else id(self.live.get(step)))
            for i, step in enumerate(self.inputs)
        }

        def number(x: Operand) -> Hashable:
            if type(x) is Step and x not in numbers:
                numbers[x] = fingerprint(x.example)
            return numbers[x] if type(x) is Step else fingerprint(x)

        for step in self.steps:
            key = (step.op and step.op.name, fingerprint(step.settings), *map(number, step.inputs))
            numbers[step] = known.setdefault(key, len(known))
        writes = frozenset((place, number(value)) for place, (_, value) in self.writes.items())
        return [*map(number, self.outputs), writes]


def pull_values(node: Node, g: Tensor, wanted: Wanted) -> Flows:
    """Run the rules on nodes in place of arrays, so that the gradient has a graph of its own."""
    if not any(parent in wanted for parent in node.parents):
        return ()
    inputs = [
        x if parent is None else parent if data_of(parent) is x else earlier(parent, x)
        for parent, x in zip(node.parents, node.operands)
    ]
    return node.flows(g, wanted, node, inputs)


def _in_any_order(step: Step) -> Hashable:
    constants = Counter(fingerprint(x) for x in step.inputs if type(x) is not Step)
    settings = None if step.op is scatter else fingerprint(step.settings)
    return step.op and step.op.name, settings, frozenset(constants.items())


def tape_of(values: Iterable[Tensor]) -> Tape | None:
    """The tape that is recording this thread or one of `values`."""
    for watcher in MODE.get().watchers:
        if type(watcher) is Tape:
            return watcher
    for x in values:
        if isinstance(x, Traced) and x.tape.open:
            return x.tape
    return None


def fingerprint(constant: Any) -> Any:
    """Equal for constants that compute alike."""
    if isinstance(constant, float | int | str | slice | np.generic | np.dtype):
        return type(constant), repr(constant)
    if isinstance(constant, dict):
        return tuple([(key, fingerprint(item)) for key, item in constant.items()])
    if isinstance(constant, tuple | list | set):
        return tuple(map(fingerprint, constant))
    if hasattr(constant, "__array__") and not isinstance(constant, Node):
        array = np.asarray(constant)
        data = array.tobytes()
        return array.shape, array.dtype, data if array.size < LARGE else hash(data)
    if callable(constant) or not hasattr(constant, "__dict__") or type(constant) is type(np):
        return id(constant)
    # One level of attributes, as deep as a user's Op keeps its own copy of a setting.
    flat = {k: id(x) if hasattr(x, "__dict__") else x for k, x in vars(constant).items()}
    return type(constant), fingerprint(flat)
