"""Everything that a function can read besides its arguments, and whether any of it has changed."""

import array
import collections
import contextvars
import copy
import ctypes
import functools
import gc
import io
import itertools
import operator
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, MappingView
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of, identical
from chaingrad.core.record import StandIn
from chaingrad.core.value import Value
from chaingrad.lifting.bytecode import mentions_builtin, names_in, texts_in, writes
from chaingrad.lifting.copying import contents_of, global_names
from chaingrad.lifting.opening import Opened, contents
from chaingrad.lifting.origins import is_foundation, is_installed, is_library, is_own, package_of
from chaingrad.nests import is_module

# Code that mentions one of these may read any attribute.
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple", "replace", "copy", "deepcopy"}
_ABOUT_TYPES = frozenset({"type", "hasattr"})  # a Value cannot tell that these were called on it
_TRYING = ("getattr", "AttributeError")  # nor that these found it to lack what an array has
_ONLY_ON_ARRAYS = {name for name in dir(np.ndarray) if not hasattr(Value, name)}
_EVAL = frozenset({"eval", "exec"})
_MAKERS = ("__new__", "__init__", "__post_init__")
CONTAINERS = (list, dict, set, collections.deque)
_BUFFERS = (
    array.array, bytearray, memoryview, np.void,
    ctypes._SimpleCData, ctypes.Array, ctypes.Structure,  # noqa: SLF001
)  # fmt: skip
_ENVIRONMENT = ("environ", "getenv")
_THREADS = ("threading", "_thread", "concurrent", "multiprocessing", "joblib")
_UNCHANGING = (int, float, complex, str, bytes, type(None), np.number, np.bool_, np.ufunc, np.dtype)
_BY_METHOD: dict[type, Callable[[Any], object]] = {
    io.StringIO: lambda x: x.closed or x.getvalue(),
    io.BytesIO: lambda x: x.closed or x.getvalue(),
    threading.Event: threading.Event.is_set,
}
_PARTS = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__self__",),
    MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class Reads:
    """Follows globals, closures, defaults, containers, and the attributes that any code names.

    A Value's numbers are left out, since a program reads them anew. Work in another thread can
    read them unseen, so where there are `threads` they count too.
    """

    _watches_libraries = True  # their settings and their objects' contents

    def __init__(self, roots: Iterable[object], threads: bool = False) -> None:
        self._remember(self._walk(roots, threads)[1])

    def _walk(self, roots: Iterable[object], threads: bool = False) -> tuple[list[Any], list[Any]]:
        """All that it finds, and the arrays and containers among that."""
        self._entries: list[tuple[Callable[[Any], Any], Any, Any]] = []  # read(key) gave this
        self._holders: list[Any] = []  # arrays and containers
        self._writers: dict[int, Callable[[Any], None]] = {}  # by entry
        self._writes = self.asks_for_types = False
        self._seen: dict[int, object] = {}
        self._names: set[str] = set()
        self._own_names: set[str] = set()  # those that the user's code mentions
        self._own_code: list[CodeType] = []
        self._cell_names: dict[int, str] = {}
        self._libraries: set[str] = set()
        self._classes: set[type] = set()
        self._shared: dict[type, set[str]] = {}
        self._owners: list[tuple[Any, set[str]]] = []  # with the attributes not yet followed
        self._threads, self._reflects = threads, False
        self._unvisited = list(roots)
        self._package = package_of(self._unvisited[0])
        while self._unvisited:
            while self._unvisited:
                self._visit(self._unvisited.pop())
            for owner, remaining in self._owners:
                everything = self._reflects and not isinstance(owner, type | ModuleType)
                wanted = remaining if everything or is_module(owner) else remaining & self._names
                if isinstance(owner, ModuleType) and not is_own(owner, self._package):
                    wanted &= self._own_names
                for name in sorted(wanted):
                    self._follow(owner, name)
                remaining -= wanted
        for node in self._seen.values() if self._threads else ():
            if isinstance(node, Node):
                self._entries.append((data_of, node, data_of(node)))
        if not self._own_names.isdisjoint(_ENVIRONMENT):
            self._watch_copy(dict, os.environ)
        seen, self._seen, self._owners = list(self._seen.values()), {}, []
        return seen, self._holders

    def _remember(self, holders: Iterable[Any]) -> None:
        self._contents = [
            (x, items_in(x) if isinstance(x, CONTAINERS) else _copy(x)) for x in holders
        ]

    def changed(self) -> bool:
        for read, key, seen in self._entries:
            if read(key) is not seen:
                return True
        return bool(self._contents) and not all(itertools.starmap(is_as, self._contents))

    def reaches(self, things: Iterable[object]) -> bool:
        watched = {id(seen) for _, _, seen in self._entries}
        watched.update([id(key) for _, key, _ in self._entries])
        return not watched.isdisjoint(map(id, things))

    def watch_files(self, paths: Iterable[Opened]) -> None:
        for path in paths:
            self._watch_copy(contents, path)

    def _watch_name(self, names: Any, name: str) -> None:
        if type(names) is dict:
            self._writers[len(self._entries)] = (
                functools.partial(names.__setitem__, name)
                if name in names
                else lambda _: names.pop(name)
            )
        self._watch(names.get, name)

    def _watch(self, read: Callable[[Any], Any], key: Any) -> None:
        self._entries.append((read, key, seen := read(key)))
        self._unvisited.append(seen)

    def _watch_copy(self, copied: Callable[[Any], Any], x: Any) -> None:
        before = copied(x)
        self._entries.append((lambda x: copied(x) == before, x, True))

    def _visit(self, x: Any) -> None:
        if issubclass(type(x), _UNCHANGING) or id(x) in self._seen:
            return
        self._seen[id(x)] = x
        if isinstance(x, Node):
            return self._watch(operator.attrgetter("requires_grad"), x)
        if self._visit_opaque(x) or type(x).__module__ == "_thread":  # a lock runs nothing
            return
        package = package_of(x)
        if package != self._package and is_library(package):
            self._libraries.add(package.lstrip("_"))
        if type(x) in (FunctionType, BuiltinMethodType) and package != "chaingrad":
            self._own_names.add(x.__name__)  # it may have been imported under another name
        if package in _THREADS and not isinstance(x, tuple | list | dict):
            self._threads = True
        elif isinstance(x, FunctionType):
            self._visit_function(x)
        elif type(x) in _PARTS:
            self._unvisited += [getattr(x, name) for name in _PARTS[type(x)]]
        elif isinstance(x, ModuleType):
            if not is_foundation(x):
                self._owners.append((x, set(vars(x))))
        elif isinstance(x, type):
            self._visit_class(x)
            if not is_foundation(x):  # it may be called
                self._unvisited += [vars(kind).get(name) for kind in x.__mro__ for name in _MAKERS]
        elif hasattr(type(x), "__array__") and is_foundation(type(x)):
            self._holders += [x] * (not isinstance(x, np.generic))
            self._unvisited += x.flat if type(x) is np.ndarray and x.dtype == object else ()
        elif self._watches_libraries or is_foundation(x) or not is_installed(x):
            self._visit_object(x)

    def _visit_opaque(self, x: Any) -> bool:
        """Whether it is one of Python's holders that keep their contents in no attribute."""
        kind = type(x)
        if kind is MappingProxyType or issubclass(kind, MappingView):
            self._unvisited += gc.get_referents(x)
        elif issubclass(kind, weakref.ref):
            self._watch(operator.call, x)
        elif kind is contextvars.ContextVar:
            self._watch(operator.methodcaller("get", None), x)
            self._unvisited += gc.get_referents(x)  # its default
        elif kind is threading.local:
            for name in vars(x):
                self._watch(lambda name: getattr(x, name, None), name)
        elif kind is operator.attrgetter:
            self._names.update(".".join(x.__reduce__()[1]).split("."))
        elif kind in (io.TextIOWrapper, io.BufferedReader) and self._watches_libraries:
            self.watch_files([x.name] if str(getattr(x, "mode", ""))[:1] == "r" else ())
        elif kind in _BY_METHOD:
            self._watch_copy(_BY_METHOD[kind], x)
        elif hasattr(kind, "__dlpack__") and not is_foundation(kind) and self._watches_libraries:
            self._watch_copy(pickle.dumps, x)  # another library's array
        elif issubclass(kind, _BUFFERS):
            self._watch_copy(bytes, x)
        else:
            return False
        return True

    def _visit_class(self, x: type) -> None:
        for kind in x.__mro__:
            if kind.__module__ != "builtins" and kind not in self._classes:
                self._classes.add(kind)
                self._owners.append((kind, set(vars(kind))))
                # Python calls special methods with no mention of their names.
                self._unvisited += [
                    item
                    for name, item in vars(kind).items()
                    if name[:2] == "__" and name not in _MAKERS and isinstance(item, FunctionType)
                ]

    def _visit_function(self, f: FunctionType) -> None:
        for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
            self._cell_names[id(cell)] = name
            self._writers[len(self._entries)] = functools.partial(setattr, cell, "cell_contents")
            self._watch(contents_of, cell)
        names = names_in(f.__code__)
        self._names |= names
        if is_foundation(f):
            return
        if not is_own(f, self._package):
            # Its settings and its helpers count, but not the rest of the world that it knows.
            for name in names & f.__globals__.keys() if self._watches_libraries else ():
                if not isinstance(f.__globals__[name], type | ModuleType):
                    self._watch_name(f.__globals__, name)
            return
        self._own_names |= names
        self._writes |= writes(f.__code__)
        texts = texts_in(f.__code__)
        self.asks_for_types |= mentions_builtin(f.__code__, _ABOUT_TYPES) or (
            not names.isdisjoint(_TRYING) and not _ONLY_ON_ARRAYS.isdisjoint(names | texts)
        )
        self._reflects |= not names.isdisjoint(_REFLECTION) or mentions_builtin(f.__code__, _EVAL)
        self._names |= texts
        self._unvisited += [f.__defaults__, f.__kwdefaults__]
        self._owners.append((f, set(vars(f))))
        self._own_code.append(f.__code__)
        for name in names | global_names(f):
            if name in f.__globals__:
                self._watch_name(f.__globals__, name)
            else:  # it may be imported inside the function
                self._unvisited.append(sys.modules.get(name))

    def _visit_object(self, x: Any) -> None:
        if isinstance(x, tuple | frozenset):
            self._unvisited += x
        elif isinstance(x, CONTAINERS):
            self._unvisited += items_in(x)
            self._holders.append(x)
        if type(x).__module__ != "builtins":
            self._visit_class(type(x))
            self._unvisited.append(_attributes(x).get("__wrapped__"))
            names = self._shared_names(type(x)).union(_attributes(x))
            self._owners.append((x, names.difference(getattr(type(x), "read_anew", ()))))
            if is_module(x):
                self._watch(operator.attrgetter("training"), x)

    def _shared_names(self, own_class: type) -> set[str]:
        """Its slots, and what its classes hold, which an attribute of the object may yet hide."""
        if own_class not in self._shared:
            names = self._shared[own_class] = set()
            for kind in own_class.__mro__:
                is_users = not is_foundation(kind)
                names.update([
                    name for name, item in vars(kind).items()
                    if (is_users or type(item) is MemberDescriptorType) and name[:2] != "__"
                ])  # fmt: skip
        return self._shared[own_class]

    def _follow(self, owner: Any, name: str) -> None:
        if isinstance(owner, type) and (is_foundation(owner) or is_installed(owner)):
            self._unvisited.append(vars(owner)[name])
        elif isinstance(owner, type):
            self._writers[len(self._entries)] = functools.partial(type.__setattr__, owner, name)
            self._watch(vars(owner).get, name)
        elif isinstance(slot := getattr(type(owner), name, None), MemberDescriptorType):
            self._writers[len(self._entries)] = functools.partial(slot.__set__, owner)
            self._watch(lambda name: getattr(owner, name, None), name)
        else:
            self._watch_name(_attributes(owner), name)


def _attributes(x: Any) -> dict[str, Any]:
    found = getattr(x, "__dict__", None)  # a `__getattr__` may answer this with anything
    return found if isinstance(found, dict) else {}


def items_in(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _copy(x: Any) -> Any:
    return x.copy("K") if isinstance(x, np.ndarray) else copy.deepcopy(x)


def is_as(x: Any, before: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.shape == before.shape and identical(x, before)
    if isinstance(x, CONTAINERS):
        return len(now := items_in(x)) == len(before) and all(map(operator.is_, now, before))
    if hasattr(x, "equals"):
        return bool(before.equals(x))
    return isinstance(x, StandIn) or is_as(np.asarray(x), np.asarray(before))
