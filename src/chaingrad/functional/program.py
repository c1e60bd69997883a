"""`trace`, and the Program that it returns."""

import contextlib
import copy
import gc
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.following import RUNS, run_of
from chaingrad.core.modes import DEFAULT, MODE
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.functional.arguments import (
    as_input,
    builder,
    conformed,
    is_live,
    reader,
    reader_without,
)
from chaingrad.lifting.opening import paths_opened
from chaingrad.lifting.reads import Reads
from chaingrad.lifting.running import run_on, run_on_values, without_dropped_run
from chaingrad.lifting.undoing import Before
from chaingrad.nests import leaf_names, positional_names, take_apart, take_apart_each
from chaingrad.tracing.runner import Runner
from chaingrad.tracing.state import NeedsParameters
from chaingrad.tracing.tape import Tape, tape_of

_KIND_OF_ARRAY = operator.attrgetter("__class__", "shape", "dtype")


class Recording(NamedTuple):
    runner: Runner
    build_result: Callable[[Sequence[Any]], Any]
    reads: Reads


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """It would walk the growing tape again and again, for a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Program:
    """A recorded function. Call it like the original, with the same shapes and dtypes."""

    read_anew = ("_recording",)  # another program that calls this one watches `_f` instead

    def __init__(self, f: Callable[..., Any], args: Sequence[Any]) -> None:
        self._f, self._is_compiled = f, False
        try:
            self._set_up(args, {})
        except NeedsParameters:
            self._set_up(args, _with_parameters(args))

    def _set_up(self, args: Sequence[Any], held: dict[int, Any]) -> None:
        """The `held` arguments, by position, are passed as they are, and must be the same later."""
        leaves, tree = take_apart_each([None if i in held else x for i, x in enumerate(args)])
        # Containers and Modules of its own, which the caller's later changes do not reach.
        self._tree, self._held = tree.detached(leaves), held
        parameters = positional_names(self._f, len(args))
        self._names = leaf_names(parameters, tree)
        self._examples = [as_input(leaf) if is_live(leaf) else leaf for leaf in leaves]
        self._live = [i for i, leaf in enumerate(leaves) if is_live(leaf)]
        self._kinds = _kinds(self._examples) if len(self._live) == len(leaves) else None
        self._replaces_parameters = any(map(_is_parameter, leaves))
        self._read = reader_without(held, parameters, tree) if held else reader(tree)
        self._recording = self._record([self._examples[i] for i in self._live])

    def _arguments(self, leaves: Sequence[Any]) -> list[Any]:
        return [self._held.get(i, x) for i, x in enumerate(self._tree.build(leaves))]

    @_collector_paused()
    def _record(self, inputs: Sequence[Any]) -> Recording:
        trees = []

        def on_leaves(*values: Any) -> list[Any]:
            leaves = list(self._examples)
            for i, value in zip(self._live, values):
                leaves[i] = value
            results, tree = take_apart(run_on_values(self._f, self._arguments(leaves), {}, values))
            trees.append(tree)
            return results

        known: dict[Hashable, int] = {}
        names = [self._names[i] for i in self._live]
        fixed = [leaf for leaf in self._examples if not is_live(leaf)]
        roots = [self._f, *fixed, *self._held.values(), *self._tree.modules()]
        before = Before(roots, of_data=False)
        recorded = partial(Tape, on_leaves, inputs, names, self._replaces_parameters)
        try:
            first = without_dropped_run(recorded).summary(known)
        except NeedsParameters:
            before.undo()
            raise
        progress = before.progress()
        with paths_opened(before.may_open_files) as paths:
            tape = recorded()
        if tape.summary(known) != first or before.has_moved_on(progress):
            before.undo()
            raise ValueError(
                "This function can give two different recordings: it draws its own random "
                "numbers, or keeps a counter or other state. Pass whatever changes as an "
                "argument, or keep it in a Value and assign to its .data."
            )
        reads = Reads(roots, tape.missed_steps)
        reads.watch_files(paths)
        runner = Runner(tape)
        runner.compute = np.errstate(all="ignore")(runner.compute)
        if self._is_compiled:
            _speed_up(runner)
        return Recording(runner, builder(trees[-1]), reads)

    def compile(self) -> "Program":
        """The same program as machine code. It needs the extra `native`.

        Examples:
            >>> slope = cg.trace(cg.grad(lambda x: np.sum(x * x)), np.ones(3)).compile()
            >>> slope(np.arange(3.0))
            array([0., 2., 4.])
        """
        program, runner = object.__new__(Program), copy.copy(self.runner)
        if not self._is_compiled:
            _speed_up(runner)
        recording = self._recording._replace(runner=runner)
        vars(program).update(vars(self), _is_compiled=True, _recording=recording)
        return program

    def __reduce__(self) -> Any:
        """As its function and its first arguments, to be recorded again where it is loaded."""
        return _traced_again, (self._f, self._arguments(self._examples), self._is_compiled)

    @property
    def runner(self) -> Runner:
        return self._recording.runner

    @property
    def source(self) -> str:
        """The straight-line NumPy that runs on each call."""
        return self._recording.runner.source.text

    def __call__(self, *args: Any) -> Any:
        leaves = self._read(args)
        usual = _kinds(leaves) == self._kinds
        if not usual or MODE.get() is not DEFAULT or RUNS:
            if tape_of(leaves) or run_of([x for x in leaves if isinstance(x, Node)]):
                return run_on(self._f, leaves, *args)  # its source is no use to a graph
            leaves = leaves if usual else self._conformed(leaves)
        runner, build_result, reads = self._recording
        if reads.changed():
            try:
                self._recording = self._record(list(map(as_input, leaves)))
            except NeedsParameters:
                self._set_up(args, _with_parameters(args))
                return self(*args)
            runner, build_result, _ = self._recording
        return build_result(runner.run(*leaves))

    def _conformed(self, leaves: Sequence[Any]) -> list[Any]:
        leaves = list(map(data_of, leaves))
        if _kinds(leaves) == self._kinds:
            return leaves
        leaves = list(map(conformed, leaves, self._examples, self._names))
        return [leaves[i] for i in self._live]


def _is_parameter(leaf: object) -> bool:
    return isinstance(leaf, Node) and leaf.requires_grad


def _with_parameters(args: Sequence[Any]) -> dict[int, Any]:
    return {i: x for i, x in enumerate(args) if any(map(_is_parameter, take_apart(x)[0]))}


def _speed_up(runner: Runner) -> None:
    from chaingrad.native.function import speed_up  # LLVM is optional, and slow to load

    speed_up(runner)


def _traced_again(f: Callable[..., Any], args: Sequence[Any], is_compiled: bool) -> Program:
    return Program(f, args).compile() if is_compiled else Program(f, args)


def _kinds(leaves: Sequence[Any]) -> list[Any]:
    try:
        return list(map(_KIND_OF_ARRAY, leaves))
    except AttributeError:
        return [_KIND_OF_ARRAY(x) if type(x) is np.ndarray else type(x) for x in leaves]


def trace(f: Callable[..., Any], *args: Any) -> Program:
    """Record `f(*args)`, backward passes included, as a straight-line NumPy program.

    The arguments, and the Values that `f` reads, are live on every call. If anything else that it
    reads has changed, the call records it again. `f` is run twice, to see that it repeats.

    Examples:
        >>> program = cg.trace(cg.grad(lambda w, x: np.sum(np.sin(w * x))), np.ones(3), np.ones(3))
        >>> print(program.source, end="")
        def program(w, x):
            d_w = np.cos(w * x) * x
            return (d_w,)
    """
    return Program(f, args)
