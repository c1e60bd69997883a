"""The arguments of a check as named leaves, and a derivation's results matched to them."""

import copy
import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import as_array
from chaingrad.core.node import Node, data_of
from chaingrad.nests import is_module, positional_names, take_apart_each

Path = tuple[Any, ...]


class Arguments:
    """`leaves` maps each name to its data. Floats are float64, and the rest is as given."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        order = positional_names(f, len(args) + len(kwargs) + 32)
        self._keywords = sorted(kwargs, key=lambda k: order.index(k) if k in order else len(order))
        self._top = [*order[: len(args)], *self._keywords]
        given = [*args, *(kwargs[keyword] for keyword in self._keywords)]
        leaves, self._tree = take_apart_each(given)
        paths = [(self._top[first], *rest) for first, *rest in self._tree.paths()]
        short = Counter(map(_short_name, paths))
        self.paths = {
            (_short_name if short[_short_name(path)] == 1 else full_name)(path): path
            for path in paths
        }
        self.leaves = dict(zip(self.paths, map(_clean, leaves)))
        self.singles = {
            name for name, x in zip(self.paths, leaves) if getattr(x, "dtype", None) == np.float32
        }
        self._matrices = {name for name, x in zip(self.paths, leaves) if isinstance(x, np.matrix)}
        self.tables = {name: x for name, x in zip(self.paths, leaves) if hasattr(x, "iloc")}
        for name, item in zip(self._top, given):
            if type(item) is tuple and name in self.leaves and not is_float(self.leaves[name]):
                self.leaves[name] = item  # a shape or a set of axes, unless it is checked

    def call(self, function: Callable[..., Any], leaves: dict[str, Any]) -> Any:
        """Call `function` on copies, so that it may change them."""
        fresh = [
            as_matrix(x)
            if name in self._matrices
            else copy.copy(x)
            if hasattr(x, "__array__") and not isinstance(x, Node)
            else x
            for name, x in leaves.items()
        ]
        values = self._tree.build(fresh)
        split = len(values) - len(self._keywords)
        return function(*values[:split], **dict(zip(self._keywords, values[split:])))

    def make_float(self, names: Iterable[str]) -> None:
        for name in names:
            self.leaves[name] = as_array(self.leaves[name], name).astype(np.float64)[()]

    def claims(self, result: Any) -> dict[str, Any]:
        """What a derivation returned, by leaf name. Other names are taken to be `named` steps."""
        if not self._top:
            raise ValueError("check_gradient needs the arguments to check at, such as w=w.")
        first = (self._top[0],)
        if is_module(result):
            result = dict(result.named_parameters())
        if isinstance(result, dict):
            parts = [(self._locate(key), claim) for key, claim in result.items()]
        elif isinstance(result, tuple | list) and self._is_per_argument(result):
            if len(result) > len(self._top):
                raise ValueError(
                    f"hand returned {len(result)} gradients for {len(self._top)} arguments."
                )
            parts = [((name,), claim) for name, claim in zip(self._top, result)]
        else:
            parts = [(first, result)]
        found = dict(pair for path, claim in parts for pair in self._match(path, claim))
        if not found:
            raise ValueError(
                f"hand returned {result!r}, so there is nothing to check. Return a dict of "
                "gradients by name, a tuple in argument order, or the first argument's gradient."
            )
        return found

    def _locate(self, key: Any) -> Path:
        if key in self._top:
            return (key,)
        owners = {path[:2] for path in self.paths.values() if path[1:2] == (key,)}
        if len(owners) > 1:
            raise ValueError(f"{key!r} is a key of several arguments. Nest it under one's name.")
        return owners.pop() if owners else self.paths.get(key, (key,))

    def _is_per_argument(self, result: Sequence[Any]) -> bool:
        first = (self._top[0],)
        if not result or self._fits(first, result[0]):
            return True
        return not self._fits(first, result) and isinstance(result, tuple) and len(self._top) > 1

    def _fits(self, path: Path, claim: Any) -> bool:
        try:
            pairs = self._match(path, claim)
            return all(claimed.shape == np.shape(self.leaves[name]) for name, claimed in pairs)
        except (TypeError, ValueError):
            return False

    def _match(self, path: Path, claim: Any) -> list[tuple[str, Any]]:
        if claim is None:
            return []
        below = {name: p for name, p in self.paths.items() if p[: len(path)] == path}
        if not below and len(path) > 1:
            raise unknown_name(full_name(path), map(full_name, self.paths.values()))
        if not below or path in below.values():
            name = next(iter(below), str(path[0]))
            claim = [data_of(item) for item in claim] if isinstance(claim, list) else data_of(claim)
            if isinstance(claim, np.matrix | np.generic) or not is_float(
                claim
            ):  # a Jittery must stay one
                claim = as_array(claim, f"The claimed gradient of {name}")
            return [(name, claim)]
        if is_module(claim):
            claim = dict(claim.named_parameters())
        if not isinstance(claim, dict | list | tuple):
            raise ValueError(f"{full_name(path)} is a container, but its claimed gradient is not.")
        items = claim.items() if isinstance(claim, dict) else enumerate(claim)
        return [pair for key, item in items for pair in self._match((*path, key), item)]


def unknown_name(name: str, known: Iterable[str]) -> ValueError:
    known = list(known)
    close = difflib.get_close_matches(name, known, 1)
    return ValueError(
        f"{name!r} is not an argument, a key of one or a named step."
        + (f" Did you mean {close[0]!r}?" if close else "")
        + f" The names are {', '.join(known[:20])}{', ...' * (len(known) > 20)}."
    )


def as_matrix(x: Any) -> Any:
    if isinstance(x, Node):
        raise TypeError("an argument is an np.matrix.")
    return np.array(x).view(np.matrix)


def is_float(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind == "f"


def full_name(path: Path) -> str:
    return str(path[0]) + "".join(f".{k}" if isinstance(k, str) else f"[{k}]" for k in path[1:])


def _short_name(path: Path) -> str:
    """A dict argument's keys stand for themselves."""
    return full_name(path[1:] if len(path) > 1 and isinstance(path[1], str) else path)


def _clean(leaf: Any) -> Any:
    if not isinstance(leaf, float | Node) and not hasattr(leaf, "__array__"):
        return leaf
    try:
        array = as_array(data_of(leaf))
    except TypeError:
        return leaf  # text and other data pass through
    return (array.astype(np.float64) if array.dtype.kind == "f" else array)[()]
