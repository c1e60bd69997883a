"""An object of the user's as a nest: the arrays and numbers in it, and copies that hold others."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from chaingrad.core.node import Node
from chaingrad.lifting.copying import Copier, attributes, is_plain_object
from chaingrad.lifting.origins import is_installed, package_of
from chaingrad.nests import is_module


class Place(str):
    """The way to a part, as code: `.layers[0].W`. `path` has its names and indices."""

    path: tuple[Any, ...] = ()
    owner: Any = None
    name = ""  # the shortest end of the path that no other part has

    def further(self, owner: Any, key: Any) -> "Place":
        is_item = isinstance(owner, list | tuple | dict)
        place = Place(f"{self}[{key!r}]" if is_item else f"{self}.{key}")
        place.path, place.owner = (*self.path, key), owner
        return place

    def __reduce__(self) -> Any:
        return Place, (str(self),), {"path": self.path, "name": self.name}


class Parts:
    """It answers as a Module does, so that `take_apart` needs to know nothing more."""

    def __init__(self, thing: object) -> None:
        self.thing, self._found = thing, dict(_numbers_in(thing, Place(), set()))
        ends = Counter([end for place in self._found for end in _ends(place.path)])
        for place in self._found:
            unique = [end for end in _ends(place.path) if ends[end] == 1]
            place.name = full_name(unique[-1] if unique else place.path)

    def named_parameters(self) -> list[tuple[str, Any]]:
        return list(self._found.items())

    def configuration(self) -> Hashable:
        return None

    def with_parameters(self, parameters: Iterable[Any]) -> Any:
        copier, new = _Apart(), dict(zip(self._found, parameters, strict=True))
        for place, old in self._found.items():
            if type(old) is not float:
                copier.keep(old, new[place])  # wherever else it is held, too
        twin = copier(self.thing)
        for place in [place for place, old in self._found.items() if type(old) is float]:
            owner = copier(place.owner)
            put = type(owner).__setitem__ if isinstance(owner, list | dict) else object.__setattr__
            put(owner, place.path[-1], new[place])
        return twin

    def __reduce__(self) -> Any:
        return Parts, (self.thing,)


def _ends(path: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    return [path[i:] for i in range(len(path)) if isinstance(path[i], str)]


def full_name(path: tuple[Any, ...]) -> str:
    return str(path[0]) + "".join(f".{k}" if isinstance(k, str) else f"[{k}]" for k in path[1:])


class _Apart(Copier):
    def copied(self, x: Any) -> Any:
        if isinstance(x, FunctionType) and not x.__closure__:
            return x
        return super().copied(x)


def _numbers_in(thing: Any, place: Place, seen: set[int]) -> Iterator[tuple[Place, Any]]:
    if type(thing) is float:  # equal ones may be one object, and are still apart
        yield from [(place, thing)] * (not isinstance(place.owner, tuple))
    elif id(thing) not in seen:
        seen.add(id(thing))
        if isinstance(thing, Node | np.ndarray | np.floating):
            yield from [(place, thing)] * (thing.dtype.kind in "fiub")
        elif isinstance(thing, list | tuple | dict) or is_plain_object(thing):
            parts = thing if isinstance(thing, list | tuple | dict) else attributes(thing)
            for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
                yield from _numbers_in(part, place.further(thing, key), seen)


def as_parts(argument: Any, package: str) -> Any:
    """`argument` as its Parts, if it is an object of the user's or of `package` with numbers."""
    if type(argument) in (list, tuple) and any(map(is_plain_object, argument)):
        return type(argument)([as_parts(item, package) for item in argument])
    if not is_plain_object(argument) or is_module(argument) or hasattr(argument, "__array__"):
        return argument
    if is_installed(type(argument)) and package_of(argument) != package:
        return argument
    parts = Parts(argument)
    return parts if parts.named_parameters() else argument
