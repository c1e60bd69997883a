"""Copies of functions and objects in which some of the things that they refer to are others."""

import copy
import functools
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from chaingrad.core.record import Record, StandIn
from chaingrad.lifting.bytecode import mentions_builtin, names_in
from chaingrad.lifting.origins import is_foundation
from chaingrad.nests import is_module

_NUMBERS = {int, float, str, bool, type(None)}
_ATOMS = {*_NUMBERS, np.ufunc, np.ndarray, frozenset, Record}
_BY_TEXT = frozenset({"eval", "exec", "globals"})
EMPTY: Any = object()  # what a closure's cell holds before it is assigned


class Copier:
    """Copies all that it can, each thing once. A subclass says what else to do in `copied`."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[Any, Any]] = {}  # the original stays, so that its id does

    def __call__(self, x: Any) -> Any:
        if id(x) in self._copies:
            return self._copies[id(x)][1]
        return self.keep(x, self.copied(x))

    def keep(self, x: Any, twin: Any) -> Any:
        self._copies[id(x)] = x, twin
        return twin

    def copied(self, x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple.__new__(self.class_of(x), map(self, x))
        if isinstance(x, list | dict | deque):
            twin: Any = self.keep(x, copy.copy(x))
            for key, item in x.items() if isinstance(x, dict) else enumerate(x):
                if type(item) not in _NUMBERS or id(item) in self._copies:
                    twin[key] = self(item)
            return twin
        if isinstance(x, FunctionType):
            return self.function(x)
        if isinstance(x, MethodType):
            return MethodType(self(x.__func__), self(x.__self__))
        if isinstance(x, functools.partial):
            return functools.partial(self(x.func), *self(x.args), **self(x.keywords))
        if not is_plain_object(x):
            return x
        twin = self.keep(
            x, object.__new__(self.class_of(x)) if not is_namespace(x) else copy.copy(x)
        )
        for name, item in attributes(x).items():
            object.__setattr__(twin, name, self(item))
        return twin

    def class_of(self, x: object) -> type:
        return type(x)

    def globals_of(self, f: FunctionType, later: list[Callable[[], object]]) -> dict[str, Any]:
        """The globals of `f`'s copy. What may refer back to that copy is done `later`."""
        names = dict(f.__globals__)
        later.append(lambda: names.update({name: self(names[name]) for name in global_names(f)}))
        return names

    def function(self, f: FunctionType) -> FunctionType:
        later: list[Callable[[], object]] = []
        cells = tuple([self.cell(cell, later) for cell in f.__closure__ or ()])
        twin = FunctionType(f.__code__, self.globals_of(f, later), f.__name__, None, cells)
        self.keep(f, twin)
        twin.__defaults__, twin.__kwdefaults__ = self(f.__defaults__), self(f.__kwdefaults__)
        vars(twin).update({name: self(item) for name, item in vars(f).items()})
        for finish in later:
            finish()
        return twin

    def cell(self, cell: CellType, later: list[Callable[[], object]]) -> CellType:
        if id(cell) not in self._copies:
            twin = self.keep(cell, CellType())
            if (contents := contents_of(cell)) is not EMPTY:
                later.append(lambda: setattr(twin, "cell_contents", self(contents)))
        return self._copies[id(cell)][1]  # type: ignore[no-any-return]


class Substitution(Copier):
    """Puts `new` things, by the old ones' ids, inside `root`. Copies only what leads to them."""

    def __init__(self, root: object, new: Mapping[int, Any], kept: Iterable[object] = ()) -> None:
        super().__init__()
        self._copies |= {key: (None, item) for key, item in new.items()}
        holders: dict[int, list[object]] = {id(root): []}
        found, closed = [root], {*new, *map(id, kept)}
        for x in found:
            for part in () if id(x) in closed else _parts(x):
                if type(part) in _ATOMS and id(part) not in new:
                    continue
                if id(part) not in holders:
                    found.append(part)
                holders.setdefault(id(part), []).append(x)
        self._leading = set(new)
        unvisited = list(new)
        for key in unvisited:
            ids = {id(holder) for holder in holders.get(key, ())} - self._leading
            self._leading |= ids
            unvisited += ids

    def __call__(self, x: Any) -> Any:
        return super().__call__(x) if id(x) in self._leading else x

    def cell(self, cell: CellType, later: list[Callable[[], object]]) -> CellType:
        return super().cell(cell, later) if id(contents_of(cell)) in self._leading else cell


def _parts(x: Any) -> list[Any]:
    if isinstance(x, tuple | list | deque | dict):
        return list(x.values() if isinstance(x, dict) else x)
    if isinstance(x, FunctionType):
        named = [x.__globals__[name] for name in global_names(x)]
        return [*map(contents_of, x.__closure__ or ()), x.__defaults__, x.__kwdefaults__, *named]
    if isinstance(x, MethodType):
        return [x.__func__, x.__self__]
    if isinstance(x, functools.partial):
        return [x.func, x.args, x.keywords]
    return list(attributes(x).values()) if is_plain_object(x) else []


def is_namespace(x: object) -> bool:
    return isinstance(x, SimpleNamespace)


def is_plain_object(x: object) -> bool:
    """A Module or an object of the user's, which is nothing but its attributes."""
    if isinstance(x, int | float | str | StandIn | type | None):
        return False
    written_in_python = type(x).__new__ is object.__new__
    return is_namespace(x) or (written_in_python and (is_module(x) or not is_foundation(type(x))))


def attributes(x: object) -> dict[str, Any]:
    state: Any = object.__getstate__(x)  # with slots, a pair
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}


def global_names(f: FunctionType) -> set[str]:
    if is_foundation(f):
        return set()
    if mentions_builtin(f.__code__, _BY_TEXT):
        return {name for name in f.__globals__ if not name.startswith("__")}
    return names_in(f.__code__) & f.__globals__.keys()


def contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return EMPTY
