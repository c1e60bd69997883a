"""A twin of a function shares its code, and sees the world through a translation.

NumPy, SciPy and `math` take Values there, the user's own functions, classes and objects are twins
too, and arrays are writable copies. Line numbers stay true, and nothing global is changed.
"""

import abc
import builtins
import functools
import typing
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import StandIn
from chaingrad.lifting.copying import Copier, global_names, is_namespace
from chaingrad.lifting.library import Foreign, down, foreign, up, writable
from chaingrad.lifting.origins import is_foundation, is_installed, is_own, package_of
from chaingrad.lifting.store import Store
from chaingrad.lifting.writable import Writable
from chaingrad.nests import is_module

_CACHED = type(functools.cache(len))


class Translation(Copier):
    """`package` is the user's even if it is installed. `given` Values stand for arrays."""

    def __init__(self, package: str) -> None:
        super().__init__()
        self.given: set[Node] = set()
        self._package = package
        self._stores: dict[int, Store] = {}
        self._globals: dict[int, dict[str, Any]] = {}
        self._twin_classes: dict[type, type] = {}  # with their originals
        self._builtins = _BUILTINS | {"__import__": self._import}

    def is_users(self, thing: Any) -> bool:
        return not is_foundation(thing) and is_own(thing, self._package)

    def copied(self, x: Any) -> Any:
        if isinstance(x, Node):
            return x if x.is_state and x not in self.given else up(x, held=x not in self.given)
        if isinstance(x, StandIn | int | float | str | None):
            return x
        if type(x) is np.ndarray:
            return writable(x, self._store_of)
        if isinstance(x, ModuleType):
            return UsersModule(x, self) if self.is_users(x) else _library(x)
        if isinstance(x, type):
            return self._class(x) if self.is_users(x) else foreign(x)
        if isinstance(x, FunctionType):
            return self._function(x)
        if isinstance(x, property):
            return property(self(x.fget), self(x.fset), self(x.fdel))
        if isinstance(x, staticmethod | classmethod):
            return type(x)(self(x.__func__))
        if isinstance(x, functools.cached_property):
            twin = functools.cached_property(self(x.func))
            twin.attrname = x.attrname
            return twin
        if isinstance(x, _CACHED):
            return functools.cache(lambda *args, **kwargs: self(x.__wrapped__)(*args, **kwargs))
        if isinstance(x, np.vectorize):
            return Foreign(np.vectorize)(self(x.pyfunc), excluded=x.excluded, signature=x.signature)
        if isinstance(x, BuiltinMethodType) and type(x.__self__) is np.ndarray:
            return getattr(self(x.__self__), x.__name__)
        if is_module(x):
            return self._module(x)
        own = self.is_users(type(x.__self__ if isinstance(x, MethodType) else x)) or (
            isinstance(x, MethodType) and (is_module(x.__self__) or isinstance(x.__self__, type))
        )
        is_standard = package_of(type(x)) in ("builtins", "collections", "functools")
        is_method = isinstance(x, MethodType | BuiltinMethodType)
        if own or ((is_standard or is_namespace(x)) and not is_method):
            return super().copied(x)
        return _library(x)

    def _store_of(self, root: Array) -> Store:
        """The id stays the root's, since the array that was translated is kept."""
        if id(root) not in self._stores:
            self._stores[id(root)] = Store(root, borrowed=True)
        return self._stores[id(root)]

    def _module(self, module: Any) -> Any:
        """Its Values are the user's, and stay as they are."""
        for value in module.named_state().values():
            if isinstance(value, Node):
                self.keep(value, value)
        twin = super().copied(module)
        twin.training = module.training
        return twin

    def _function(self, f: FunctionType) -> Any:
        if f.__globals__.get("__builtins__") is self._builtins:
            return f  # a twin made it
        inner = getattr(f, "__wrapped__", None)  # as under a library's decorator
        decorates = isinstance(inner, FunctionType) and self.is_users(inner)
        if self.is_users(f) or (decorates and package_of(f) != "chaingrad"):
            return self.function(f)
        return _library(f)

    def globals_of(self, f: FunctionType, later: list[Callable[[], object]]) -> dict[str, Any]:
        if not self.is_users(f):
            return f.__globals__
        later.append(lambda: [self.look_up(f.__globals__, x) for x in sorted(global_names(f))])
        return self.namespace(f.__globals__)

    def namespace(self, real: dict[str, Any]) -> dict[str, Any]:
        if id(real) not in self._globals:
            kept = {
                name: real[name] for name in ("__name__", "__package__", "__spec__") if name in real
            }
            self._globals[id(real)] = kept | {"__builtins__": self._builtins}
        return self._globals[id(real)]

    def look_up(self, real: dict[str, Any], name: str) -> Any:
        namespace = self.namespace(real)
        if name not in namespace:
            namespace[name] = self(real[name])
        return namespace[name]

    def class_of(self, x: object) -> type:
        return self(type(x)) if self.is_users(type(x)) else type(x)

    def _class(self, kind: type) -> type:
        """Exceptions and enumerations are known by their identity, so they have no twins."""
        made_here = kind in self._twin_classes or (
            "<locals>" in kind.__qualname__
            and any(
                getattr(item, "__globals__", {}).get("__builtins__") is self._builtins
                for item in vars(kind).values()
            )
        )
        if made_here or issubclass(kind, BaseException) or type(kind) not in (type, abc.ABCMeta):
            return kind
        bases = tuple([self(base) if self.is_users(base) else base for base in kind.__bases__])
        if id(kind) in self._copies:  # a base's methods refer to it
            return self(kind)  # type: ignore[no-any-return]
        body = {
            name: item
            for name, item in vars(kind).items()
            if name not in ("__dict__", "__weakref__", "_abc_impl")
            and not isinstance(item, MemberDescriptorType)
        }
        metaclass: Any = type(kind)
        twin: type = self.keep(kind, metaclass(kind.__name__, bases, body))
        self._twin_classes[twin] = kind
        for name, item in body.items():
            is_code = isinstance(item, FunctionType | staticmethod | classmethod | property)
            if is_code or not name.startswith("__"):
                setattr(twin, name, self(item))
        return twin

    def original(self, x: Any) -> Any:
        """A twin's result, for the caller."""
        if isinstance(x, tuple) and type(x) in self._twin_classes:
            return self._twin_classes[type(x)](*map(self.original, x))
        if isinstance(x, dict):
            (x := x.copy()).update({key: self.original(item) for key, item in x.items()})
            return x
        if type(x) in (list, tuple):
            return type(x)(map(self.original, x))
        value = down(x)
        return value.copy() if type(value) is np.ndarray else value

    def _import(self, *args: Any, **kwargs: Any) -> Any:
        return self(builtins.__import__(*args, **kwargs))


class UsersModule:
    """Its attributes are the globals of its functions' twins."""

    def __init__(self, module: ModuleType, translation: Translation) -> None:
        object.__setattr__(self, "__dict__", translation.namespace(vars(module)))
        vars(self)["__look_up__"] = lambda name: translation.look_up(vars(module), name)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__look_up__(name)
        except KeyError:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}") from None


def _library(x: Any) -> Any:
    if isinstance(x, ModuleType):
        return _library_module(x)
    third_party = callable(x) and is_installed(x if hasattr(x, "__code__") else type(x))
    return Foreign(x) if third_party and package_of(x) != "chaingrad" else foreign(x)


_library_module = functools.cache(foreign)


def _example(x: Any) -> Any:
    """What NumPy would have had in the place of `x`, as far as its type goes."""
    if type(x) is Writable:
        return np.empty(0)
    return data_of(x) if isinstance(x, Node) else down(x) if type(x) is Foreign else x


def _isinstance(x: Any, kinds: Any) -> bool:
    """To a test for chaingrad's own classes, a Value is one. To any other, it is NumPy's."""
    kinds, value = down(kinds), x.value() if type(x) is Writable else x
    if isinstance(_example(x), kinds):
        return True
    if not isinstance(value, Node):
        return isinstance(value, kinds)
    return any(kind in type(value).__mro__ for kind in _each_kind(kinds))


def _each_kind(kinds: Any) -> list[object]:
    inner = kinds if type(kinds) is tuple else typing.get_args(kinds)
    return [kind for each in inner for kind in _each_kind(each)] or [kinds]


class _Type(Foreign):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kind = type(_example(args[0]), *args[1:], **kwargs)
        return foreign(kind) if kind in (float, int, np.float64, np.float32) else kind


_BUILTINS = vars(builtins) | {
    "float": foreign(float),
    "int": foreign(int),
    "round": Foreign(round),
    "type": _Type(type),
    "isinstance": _isinstance,
    "issubclass": lambda kind, kinds: issubclass(down(kind), down(kinds)),
    "hasattr": lambda x, name: hasattr(_example(x), name),
}
