"""The arguments of a check as named leaves, and a derivation's results matched to them."""

import copy
import difflib
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import as_array, is_float
from chaingrad.core.following import numbers_for
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.lifting.copying import attributes, is_plain_object
from chaingrad.lifting.objects import Place, as_parts, full_name
from chaingrad.lifting.origins import package_of
from chaingrad.nests import is_module, positional_names, take_apart_each, with_keywords

Path = tuple[Any, ...]


class Arguments:
    """`leaves` maps each name to its data. Floats are float64, and the rest is as given."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        order = positional_names(f, len(args) + len(kwargs) + 32)
        self.keywords = sorted(kwargs, key=lambda k: order.index(k) if k in order else len(order))
        self.parameters = [*order[: len(args)], *self.keywords]
        given = [*args, *(kwargs[keyword] for keyword in self.keywords)]
        leaves, self._tree = take_apart_each([as_parts(x, package_of(f)) for x in given])
        ways = [(self.parameters[first], *rest) for first, *rest in self._tree.paths()]
        short = Counter(map(_short_name, ways))
        self.paths = {
            _short_name(way) if short[_short_name(way)] == 1 else full_name(_path(way)): _path(way)
            for way in ways
        }
        self.step_names: Callable[[], Container[str]] = tuple  # of those that `f` names
        self.unchecked: dict[str, None] = {}  # keys of a claim that stand for nothing here
        self.leaves = dict(zip(self.paths, map(_clean, leaves)))
        self.singles = {
            name for name, x in zip(self.paths, leaves) if getattr(x, "dtype", None) == np.float32
        }
        self._matrices = {name for name, x in zip(self.paths, leaves) if isinstance(x, np.matrix)}
        self.tables = {name: x for name, x in zip(self.paths, leaves) if hasattr(x, "iloc")}
        for name, item in zip(self.parameters, given):
            if type(item) is tuple and name in self.leaves and not is_float(self.leaves[name]):
                self.leaves[name] = item  # a shape or a set of axes, unless it is checked

    def values(self, leaves: dict[str, Any]) -> Any:
        """All the arguments in order, as copies."""
        return self._tree.build(
            as_matrix(x)
            if name in self._matrices
            else copy.copy(x)
            if hasattr(x, "__array__") and not isinstance(x, Node)
            else x
            for name, x in leaves.items()
        )

    def call(self, function: Callable[..., Any], leaves: dict[str, Any]) -> Any:
        """Call `function` on copies, so that it may change them."""
        return self.apply(function, self.values(leaves))

    def apply(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        args, kwargs = with_keywords(values, self.keywords)
        return function(*args, **kwargs)

    def first_leaf(self) -> str:
        if not self.parameters or self.parameters[0] not in self.leaves:
            raise ValueError(
                "A Jacobian or a Hessian is by the first argument, which must be an array."
            )
        return self.parameters[0]

    def make_float(self, names: Iterable[str]) -> None:
        for name in names:
            self.leaves[name] = as_array(self.leaves[name], name).astype(np.float64)[()]

    def claims(self, result: Any) -> dict[str, Any]:
        """What a derivation returned, by leaf name. Other names are taken to be `named` steps."""
        if not self.parameters:
            raise ValueError("check_gradient needs the arguments to check at, such as w=w.")
        if isinstance(result, dict) or is_module(result):
            by_key = _by_key(result)
            parts = [(self._locate(key), claim) for key, claim in by_key.items()]
        elif isinstance(result, tuple | list) and (places := self._places_of(result)):
            parts = [((name,), claim) for name, claim in zip(places, result)]
        else:
            parts = [
                (
                    (self._floats()[0] if self._is_first_fixed(result) else self.parameters[0],),
                    result,
                )
            ]
        found = dict(pair for path, claim in parts if path for pair in self._match(path, claim))
        if not found and self.unchecked:
            raise unknown_name(next(iter(self.unchecked)), self.leaves)
        if not found:
            raise ValueError(
                f"hand returned {result!r}, so there is nothing to check. Return a dict of "
                "gradients by name, a tuple in argument order, or the first argument's gradient."
            )
        return found

    def _locate(self, key: Any) -> Path:
        """Empty for a delta that `f` has no name for, such as dA1."""
        if path := self._find(key):
            return path
        if not isinstance(key, str) or not key.startswith("d") or key in self.step_names():
            return (key,)
        stems = [key[1:], key[1:].lstrip("_")]
        for stem in stems:
            if path := self._find(stem) or (stem,) * (stem in self.step_names()):
                return path
        if any(name.lower() == stems[1].lower() for name in self.leaves):
            raise unknown_name(stems[1], self.leaves)
        self.unchecked[key] = None
        return ()

    def _find(self, key: Any) -> Path:
        if key in self.parameters:
            return (key,)
        owners = {path[:2] for path in self.paths.values() if path[1:2] == (key,)}
        if len(owners) > 1:
            raise ValueError(f"{key!r} is a key of several arguments. Nest it under one's name.")
        return owners.pop() if owners else self.paths.get(key, ())

    def _floats(self) -> list[str]:
        holders = {path[0] for name, path in self.paths.items() if is_float(self.leaves[name])}
        return [name for name in self.parameters if name in holders]

    def _is_first_fixed(self, claim: Any) -> bool:
        """An embedding's backward pass gives no gradient for the indices that come first."""
        floats, first = self._floats(), self.parameters[0]
        is_skipped = bool(floats) and floats[0] != first and not self._fits((first,), claim)
        return is_skipped and self._fits((floats[0],), claim)

    def _places_of(self, result: Sequence[Any]) -> list[str]:
        """The arguments that its items are the gradients of, unless it is all the first one's."""
        first = (self.parameters[0],)
        if result and not self._fits(first, result[0]):
            if self._is_first_fixed(result[0]) and len(result) <= len(self._floats()):
                return self._floats()
            if self._fits(first, result) or isinstance(result, list) or len(self.parameters) < 2:
                return []
        if len(result) > len(self.parameters):
            raise ValueError(
                f"hand returned {len(result)} gradients for {len(self.parameters)} arguments. "
                "If it returns the value too, pass it as both f and hand."
            )
        return self.parameters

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
        keys = list(dict.fromkeys([p[len(path)] for p in below.values()]))
        if isinstance(claim, list | tuple) and not any(isinstance(key, str) for key in keys):
            items: Any = enumerate(claim)
        elif isinstance(claim, dict) or is_module(claim) or is_plain_object(claim):
            given = _by_key(claim)
            items = [(_without_d(key, keys), item) for key, item in given.items()]
            items = (
                items
                if not is_plain_object(claim) or is_module(claim)
                else [x for x in items if x[0] in keys]
            )
        else:
            form = ", ".join(f"{key!r}: ..." for key in keys[:4])
            raise ValueError(
                f"{full_name(path)} is a container, but its claimed gradient is not one like it. "
                f"Return {{{form}}}."
            )
        return [pair for key, item in items for pair in self._match((*path, key), item)]


def _by_key(claim: Any) -> dict[Any, Any]:
    if is_module(claim):
        return dict(claim.named_parameters())
    return claim if isinstance(claim, dict) else attributes(claim)


def _without_d(key: Any, keys: Sequence[Any]) -> Any:
    is_delta = isinstance(key, str) and key not in keys and key[:1] == "d" and key[1:] in keys
    return key[1:] if is_delta else key


def unknown_name(name: str, known: Iterable[str]) -> ValueError:
    known = list(known)
    close = [x for x in known if x.lower() == name.lower()] or difflib.get_close_matches(
        name, known, 1
    )
    return ValueError(
        f"{name!r} is not an argument, a key of one or a named step."
        + (f" Did you mean {close[0]!r}?" if close else "")
        + f" The names are {', '.join(known[:20])}{', ...' * (len(known) > 20)}."
    )


def as_matrix(x: Any) -> Any:
    if isinstance(x, Node):
        raise TypeError("an argument is an np.matrix.")
    return np.array(x).view(np.matrix)


def _path(way: Path) -> Path:
    """An object's part is one key of the way to it, and several of its path."""
    return tuple([step for key in way for step in getattr(key, "path", [key])])


def _short_name(way: Path) -> str:
    """A dict argument's keys, and an object's attributes, stand for themselves."""
    if len(way) == 2 and isinstance(way[1], Place):
        return way[1].name
    return full_name(_path(way[1:] if len(way) > 1 and isinstance(way[1], str) else way))


def _clean(leaf: Any) -> Any:
    if not isinstance(leaf, float | Node) and not hasattr(leaf, "__array__"):
        return leaf
    data = numbers_for("A check", leaf)
    try:
        array = as_array(data)
    except TypeError:
        return leaf  # text and other data pass through
    return (array.astype(np.float64) if array.dtype.kind == "f" else array)[()]
