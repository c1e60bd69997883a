"""A function's arguments as a formula sees them: named arrays, and settings that are fixed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import Data, Tensor, as_array, as_operand, float_type
from chaingrad.core.following import is_followed
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.formulas.forms import Form, leaf
from chaingrad.functional.arguments import is_live
from chaingrad.functional.linearization import Argnums, argument_positions
from chaingrad.lifting.objects import Parts, as_parts
from chaingrad.lifting.origins import package_of
from chaingrad.nests import Tree, leaf_names, positional_names, take_apart_each


class Signature:
    """`names` and `examples` are those of the numeric leaves, and `wanted` indexes those."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Sequence[Any],
        argnums: Argnums,
        parameters: Sequence[str] = (),
        only: int | None = None,
    ) -> None:
        """With `only`, the derivative is by that one leaf."""
        self._package, self._only = package_of(f), only
        leaves, tree = self._take_apart(args)
        self._leaves, self._tree = leaves, self._take_apart(tree.build(leaves))[1]
        self._parameters = parameters or positional_names(f, len(args))
        self._live = [i for i, x in enumerate(leaves) if is_live(x)]
        paths = tree.paths()
        self._labels = leaf_names(self._parameters, tree)
        self.names: list[Form] = [leaf(self._labels[i]) for i in self._live]
        self.examples = [as_operand(data_of(leaves[i]), self._labels[i]) for i in self._live]
        self._kinds = [(np.shape(x), np.result_type(x).kind) for x in self.examples]
        self._positions = argument_positions(argnums, len(args))
        self._is_single = not hasattr(argnums, "__len__")
        wanted = [i for at in self._positions for i, path in enumerate(paths) if path[0] == at]
        wanted = wanted if only is None else [only]
        for i in set(wanted) - set(self._live):
            as_array(leaves[i], "An argument to differentiate by")
            raise TypeError(f"{self._labels[i]} is a flag, which has no derivative.")
        self.wanted = list(map(self._live.index, wanted))
        self.containers = [
            name for name, child in zip(self._parameters, tree.children) if _is_container(child)
        ]

    def _take_apart(self, args: Sequence[Any]) -> tuple[list[Any], Tree]:
        return take_apart_each([as_parts(arg, self._package) for arg in args])

    def arguments(self, inputs: Sequence[Any]) -> Any:
        """`f`'s arguments, with `inputs` as their numeric leaves."""
        given = dict(zip(self._live, inputs))
        return self._tree.build([given.get(i, x) for i, x in enumerate(self._leaves)])

    def forget_examples(self) -> None:
        self._leaves = [None if i in self._live else x for i, x in enumerate(self._leaves)]
        self.examples = []

    def read(self, args: Sequence[Any]) -> tuple[list[Data], Callable[[Sequence[Data]], Any]]:
        """The inputs in a call, and the function that shapes the results like its arguments."""
        if len(args) != len(self._parameters):
            raise TypeError(
                f"This formula takes {', '.join(self._parameters)}, but got {len(args)} arguments."
            )
        leaves, tree = self._take_apart(args)
        by_path = dict(zip(tree.paths(), leaves))
        if by_path.keys() != set(self._tree.paths()):
            raise ValueError(f"This formula takes arguments with the parts {self._labels}.")
        leaves = [by_path[path] for path in self._tree.paths()]
        for i in set(range(len(leaves))) - set(self._live):
            if leaves[i] is not self._leaves[i] and leaves[i] != self._leaves[i]:
                raise ValueError(
                    f"This formula holds only if {self._labels[i]} is {self._leaves[i]!r}."
                )
        inputs = [self._input(k, leaves[i]) for k, i in enumerate(self._live)]

        def rebuild(results: Sequence[Data]) -> Any:
            arrays = iter([_like(x, inputs[k]) for x, k in zip(results, self.wanted)])
            if self._only is not None:
                return next(arrays)
            nests = [self._tree.children[at].build(arrays) for at in self._positions]
            return nests[0] if self._is_single else tuple(nests)

        return inputs, rebuild

    def _input(self, k: int, given: Any) -> Data:
        name, (shape, kind) = self.names[k], self._kinds[k]
        array = given if is_followed(given) else np.asarray(as_operand(data_of(given), str(name)))
        if array.ndim != len(shape) or any(n == 1 != m for n, m in zip(shape, array.shape)):
            pattern = ", ".join("1" if n == 1 else "any" for n in shape)
            raise ValueError(f"This formula takes {name} of shape ({pattern}), not {array.shape}.")
        if kind == "b" and k not in self.wanted:
            if array.dtype != bool:
                raise ValueError(f"This formula takes a mask as {name}, not {array.dtype}.")
            return array[()]
        is_whole = kind in "iu" and array.dtype.kind != "f" and k not in self.wanted
        return array.astype(np.int64 if is_whole else float_type(array.dtype), copy=False)[()]

    def unpacking(self, identifiers: Sequence[str]) -> tuple[list[str], list[str]]:
        """The source's parameters, and the lines that take the inputs out of them."""
        given, parameters, lines = dict(zip(self._live, identifiers)), [], []
        count = iter(range(len(self._leaves)))
        for name, child in zip(self._parameters, self._tree.children):
            places = list(zip(_places(name, child), count))
            is_bare = not _is_container(child)
            parameters.append(given.get(places[0][1], name) if is_bare else name)
            lines += [f"{given[i]} = {place}" for place, i in places if i in given and not is_bare]
        return parameters, lines

    def packing(self, results: Sequence[str]) -> str:
        if self._only is not None:
            return results[0]
        remaining = iter(results)
        nests = [_nest(self._tree.children[at], remaining) for at in self._positions]
        return nests[0] if self._is_single else f"({', '.join(nests)},)"


def _like(result: Tensor, given: Tensor) -> Tensor:
    is_node = isinstance(result, Node)
    return result.astype(given.dtype) if is_node else np.array(result, given.dtype)[()]


def _is_container(tree: Tree) -> bool:
    return tree.kind not in ("leaf", "numbers")


def _key(tree: Tree, i: int) -> str | None:
    key = getattr(tree.keys[i], "name", tree.keys[i]) if tree.keys else i
    return repr(key) if type(key) in (str, int) else None


def _places(expression: str, tree: Tree) -> Iterator[str]:
    if not _is_container(tree):
        yield expression
    for i, child in enumerate(tree.children):
        if isinstance(tree.template, Parts):
            yield expression + tree.keys[i]
        elif tree.kind == "module":
            yield f"{expression}.parameters()[{i}].data"
        else:
            key = _key(tree, i)
            yield from _places(
                f"{expression}[{key}]" if key else f"[*{expression}.values()][{i}]", child
            )


def _nest(tree: Tree, results: Iterator[str]) -> str:
    if not _is_container(tree) or tree.kind == "none":
        return "None" if tree.kind == "none" else next(results)
    items = [_nest(child, results) for child in tree.children]
    if tree.keys:
        return (
            "{" + ", ".join(f"{_key(tree, i) or i}: {item}" for i, item in enumerate(items)) + "}"
        )
    return f"[{', '.join(items)}]"
