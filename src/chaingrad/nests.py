"""Nested dicts, lists, tuples and Modules, taken apart into leaves and put together again."""

import copy
import inspect
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from chaingrad.core.arrays import Array, Tensor, as_array, as_floats
from chaingrad.core.following import is_followed
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.structure import cast

Nest: TypeAlias = Any  # a leaf, or dicts, lists, tuples and Modules of leaves

_NUMBERS = (int, float, np.integer, np.floating)
# From Python 3.14, reading a signature evaluates annotations, which may name what is not imported.
_UNEVALUATED: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    _UNEVALUATED["annotation_format"] = annotationlib.Format.FORWARDREF


class HasParameters(Protocol):
    """All that this folder knows of a Module."""

    def named_parameters(self) -> list[tuple[str, Any]]: ...
    def with_parameters(self, parameters: Iterable[Any]) -> Any: ...
    def configuration(self) -> Hashable: ...


@dataclass(slots=True, eq=False)
class Tree:
    """The shape of a nest, without its leaves. A leaf's own Tree is `LEAF`."""

    kind: str
    template: Any = None  # the container itself, to make another like it
    keys: tuple[Any, ...] = ()
    children: tuple["Tree", ...] = ()

    def build(self, leaves: Iterable[Any], *, lists: bool = False) -> Nest:
        """A nest of this shape. With `lists`, a list of numbers comes back as one."""
        return next(iter(leaves)) if self is LEAF else self.take(iter(leaves), lists)

    def take(self, leaves: Iterator[Any], lists: bool) -> Nest:
        if self is LEAF:
            return next(leaves)
        if self.kind == "none":
            return None
        if self.kind == "numbers":
            leaf = next(leaves)
            return _like(self.template, leaf) if lists and isinstance(leaf, np.ndarray) else leaf
        items = [next(leaves) if c is LEAF else c.take(leaves, lists) for c in self.children]
        if self.kind == "module":
            return self.template.with_parameters(items)
        if self.kind == "dict":
            result = {} if type(self.template) is dict else copy.copy(self.template)
            result.update(zip(self.keys, items))
            return result
        sequence = type(self.template)
        return sequence(*items) if hasattr(sequence, "_fields") else sequence(items)

    def __reduce__(self) -> Any:
        return (
            "LEAF" if self is LEAF else (Tree, (self.kind, self.template, self.keys, self.children))
        )

    def in_modules(self) -> list[bool]:
        """For each leaf, whether it is a Module's parameter."""
        if self.kind in ("leaf", "numbers", "module"):
            return [True] * len(self.children) if self.kind == "module" else [False]
        return [inside for child in self.children for inside in child.in_modules()]

    def modules(self) -> list[Any]:
        inside = [module for child in self.children for module in child.modules()]
        return [self.template] if self.kind == "module" else inside

    def detached(self, leaves: Iterable[Any]) -> "Tree":
        """The same Tree, made from copies of the containers and Modules."""
        return take_apart_each(self.build(leaves))[1]

    def paths(self) -> list[tuple[Any, ...]]:
        """For each leaf, the keys that lead to it."""
        if self.kind in ("leaf", "numbers"):
            return [()]
        keys = self.keys or range(len(self.children))
        return [(key, *path) for key, child in zip(keys, self.children) for path in child.paths()]


LEAF = Tree("leaf")


def is_module(item: object) -> bool:
    return hasattr(type(item), "with_parameters")


def take_apart(nest: Nest) -> tuple[list[Any], Tree]:
    """The leaves in order, and the Tree. A plain list of numbers is one leaf: an array."""
    if type(nest) is np.ndarray:
        return [nest], LEAF
    leaves: list[Any] = []
    return leaves, _take_apart(nest, leaves)


def take_apart_each(items: Sequence[Nest]) -> tuple[list[Any], Tree]:
    """`take_apart` for a call's arguments, which stay apart even if they are all numbers."""
    leaves: list[Any] = []
    return leaves, Tree("sequence", (), (), tuple([_take_apart(item, leaves) for item in items]))


def _take_apart(nest: Nest, leaves: list[Any]) -> Tree:
    keys: tuple[Any, ...] = ()
    if type(nest) is np.ndarray or isinstance(nest, Node):
        leaves.append(nest)
        return LEAF
    if isinstance(nest, dict):
        kind, keys, items = "dict", tuple(nest), list(nest.values())
    elif isinstance(nest, list | tuple):
        if _shape_of_numbers(nest):
            leaves.append(np.array(nest))
            return Tree("numbers", nest)
        kind, items = "sequence", list(nest)
    elif is_module(nest):
        module: HasParameters = nest
        named = dict(module.named_parameters())
        kind, keys, items = "module", tuple(named), list(named.values())
    elif nest is None:
        return Tree("none")
    else:
        leaves.append(nest)
        return LEAF
    return Tree(kind, nest, keys, tuple([_take_apart(item, leaves) for item in items]))


def _shape_of_numbers(nest: Nest) -> tuple[int, ...] | None:
    """The shape of a rectangular list of plain numbers, or else None."""
    if type(nest) not in (list, tuple) or not nest:
        return None
    if all(isinstance(item, _NUMBERS) for item in nest):
        return (len(nest),)
    first = _shape_of_numbers(nest[0])
    if first and all(_shape_of_numbers(row) == first for row in nest[1:]):
        return (len(nest), *first)
    return None


def _like(template: Any, array: Array) -> Any:
    return type(template)(map(_like, template, array) if array.ndim > 1 else array)


def positional_names(f: Callable[..., Any], count: int) -> list[str]:
    """What `f` calls its first `count` arguments."""
    try:
        parameters = list(inspect.signature(f, **_UNEVALUATED).parameters.values())
    except ValueError:  # some built-in functions have no signature
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][:count]
    return names + [f"arg{i}" for i in range(len(names), count)]


def leaf_names(parameters: Sequence[str], arguments: Tree) -> list[str]:
    """From the keys that lead to each. One that is a name stands alone, if it is unique."""
    paths = [[getattr(key, "name", key) for key in path] for path in arguments.paths()]
    full = ["_".join(map(str, [parameters[at], *keys])) for at, *keys in paths]
    short = [
        "_".join(map(str, keys)) if keys and isinstance(keys[0], str) else name
        for name, (_, *keys) in zip(full, paths)
    ]
    counts = Counter(short)
    return [name if counts[name] == 1 else long for name, long in zip(short, full)]


def with_keywords(values: Sequence[Any], keywords: Sequence[str]) -> tuple[Any, dict[str, Any]]:
    """A call's args and kwargs, where the last of `values` go by these `keywords`."""
    split = len(values) - len(keywords)
    return values[:split], dict(zip(keywords, values[split:]))


def flatten(tree: Any) -> tuple[Array, Callable[[Tensor], Any]]:
    """All of a nest's numbers as one vector, and the function that puts a vector back.

    `rebuild` of a Value is differentiable. `rebuild` of an array gives an independent copy that
    holds plain arrays. The vector is NumPy, except inside a derivative or a recording.

    Examples:
        >>> vector, rebuild = cg.flatten({"w": np.ones(2), "b": 3.0})
        >>> vector
        array([1., 1., 3.])
        >>> rebuild(vector * 2)["w"]
        array([2., 2.])
    """
    leaves, shape = take_apart(tree)
    arrays = [as_floats(data_of(leaf), "flatten") for leaf in leaves]
    vector = join([x if is_followed(x) else array for x, array in zip(leaves, arrays)])

    def rebuild(flat: Tensor) -> Any:
        flat = flat if isinstance(flat, Node) else as_array(flat, "rebuild")
        if flat.shape != vector.shape:
            raise ValueError(f"rebuild needs a vector of shape {vector.shape}, not {flat.shape}.")
        parts = [cast(part, like.dtype) for part, like in zip(split_like(flat, arrays), arrays)]
        nest = shape.build(parts, lists=True)
        return nest if isinstance(flat, Node) else copy.deepcopy(nest)

    return vector, rebuild


def join(parts: Sequence[Tensor]) -> Tensor:
    return np.concatenate([part.reshape(part.size) for part in parts] or [np.zeros(0)])


def split_like(vector: Tensor, parts: Sequence[Tensor]) -> list[Tensor]:
    """Undo `join`."""
    starts = itertools.accumulate([part.size for part in parts], initial=0)
    return [
        vector[start : start + part.size].reshape(part.shape) if part.shape else vector[start]
        for start, part in zip(starts, parts)
    ]
