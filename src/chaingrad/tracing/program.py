"""`trace`, and the Program that it returns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.modes import MODE
from chaingrad.core.node import data_of
from chaingrad.functional.trees import Tree, take_apart, take_apart_each
from chaingrad.tracing.arguments import as_input, conformed, is_live, leaf_names, reader
from chaingrad.tracing.runner import Runner
from chaingrad.tracing.tape import Tape


class Program:
    """A recorded function. Call it like the original, with the same shapes and dtypes."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any]) -> None:
        leaves, tree = take_apart_each(args)
        self._names = leaf_names(f, tree)
        self._examples = [as_input(leaf) if is_live(leaf) else leaf for leaf in leaves]
        self._live = [i for i, leaf in enumerate(leaves) if is_live(leaf)]
        self._kinds = _kinds(self._examples) if len(self._live) == len(leaves) else None
        self._read = reader(tree)
        tape = self._record(f, tree)
        if not tape.same_as(self._record(f, tree)):
            raise ValueError(
                "This function gave two different recordings: it draws its own random numbers, "
                "or keeps a counter or other state. Pass whatever changes as an argument."
            )
        self._assumptions = tape.assumptions
        self._runner = Runner(tape)

    def _record(self, f: Callable[..., Any], tree: Tree) -> Tape:
        def on_leaves(*values: Any) -> list[Any]:
            leaves = list(self._examples)
            for i, value in zip(self._live, values):
                leaves[i] = value
            results, self._result_tree = take_apart(f(*tree.build(leaves)))
            return results

        live = self._live
        return Tape(on_leaves, [self._examples[i] for i in live], [self._names[i] for i in live])

    @property
    def source(self) -> str:
        """The straight-line NumPy that runs on each call."""
        return self._runner.source.text

    @np.errstate(all="ignore")
    def __call__(self, *args: Any) -> Any:
        if (mode := MODE.get()).nested or mode.recorder:
            raise TypeError("A Program is plain NumPy. Differentiate or trace its function.")
        leaves = self._read(args)
        if _kinds(leaves) != self._kinds:
            leaves = self._conformed(list(map(data_of, leaves)))
        for holds, otherwise in self._assumptions:
            if not holds():
                raise ValueError(otherwise)
        return self._result_tree.build(self._runner.run(*leaves), lists=True)

    def _conformed(self, leaves: list[Any]) -> list[Any]:
        if _kinds(leaves) == self._kinds:
            return leaves
        leaves = list(map(conformed, leaves, self._examples, self._names))
        return [leaves[i] for i in self._live]


def _kinds(leaves: Sequence[Any]) -> list[Any]:
    return [(x.shape, x.dtype) if type(x) is np.ndarray else type(x) for x in leaves]


def trace(f: Callable[..., Any], *args: Any) -> Program:
    """Record `f(*args)`, backward passes included, as a straight-line NumPy program.

    The arguments, and the Values that `f` reads, are live on every call. Plain numbers and
    arrays that it reads from elsewhere are fixed now. `f` is run twice, to see that it repeats.

    Examples:
        >>> program = cg.trace(cg.grad(lambda w, x: np.sum(np.sin(w * x))), np.ones(3), np.ones(3))
        >>> print(program.source, end="")
        def program(w, x):
            d_w = np.cos(w * x) * x
            return (d_w,)
    """
    return Program(f, args)
