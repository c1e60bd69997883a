"""Whose code something is: the user's, or that of Python, NumPy and their like."""

import functools
import os
import sys
from types import BuiltinMethodType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

# Nothing in these holds a user's settings, and chaingrad knows what it needs of them.
_FOUNDATIONS = ("builtins", "chaingrad", "numpy", "pandas", "scipy")
_INSTALLED = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def module_of(thing: Any) -> str:
    """The module that defines a function, a class or an object's class."""
    if not callable(thing) and not isinstance(thing, ModuleType):
        return str(type(thing).__module__)
    if isinstance(thing, FunctionType):  # `functools.wraps` cannot change this
        return str(thing.__globals__.get("__name__"))
    if isinstance(thing, ModuleType):
        return thing.__name__
    if isinstance(thing, functools.partial):
        return module_of(thing.func)
    if isinstance(thing, MethodType):
        return module_of(
            thing.__func__ if isinstance(thing.__func__, FunctionType) else thing.__self__
        )
    if isinstance(thing, BuiltinMethodType) and thing.__self__ is not None:
        return thing.__module__ or module_of(thing.__self__)
    compiled = not isinstance(type(thing).__call__, FunctionType)
    named = getattr(thing, "__module__", None) if compiled or isinstance(thing, type) else None
    return str(named or type(thing).__module__)


def package_of(thing: Any) -> str:
    return module_of(thing).partition(".")[0]


def is_foundation(thing: Any) -> bool:
    return _origin(package_of(thing))[0]


def is_library(package: str) -> bool:
    return any(_origin(package))


def origin_of(frame: FrameType) -> tuple[bool, bool]:
    """Whether its code is a foundation's, and whether it is installed."""
    return _origin(frame.f_globals.get("__name__", "").partition(".")[0])


def is_installed(thing: Any) -> bool:
    return _origin(package_of(thing))[1]


def is_own(thing: Any, package: str) -> bool:
    """Whether it is not installed, or is of `package`, which counts as the user's even if it is."""
    return not is_installed(thing) or package_of(thing) == package


@functools.cache
def _origin(package: str) -> tuple[bool, bool]:
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    # A user's own file may have a name from the standard library.
    standard = package in sys.stdlib_module_names and (
        not file or file.startswith(_STANDARD_LIBRARY)
    )
    installed = package != "__main__" and not _INSTALLED.isdisjoint(file.split(os.sep))
    return standard or package in _FOUNDATIONS, installed
