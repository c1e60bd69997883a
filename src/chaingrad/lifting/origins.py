"""Whose code something is: the user's, or that of Python, NumPy and their like."""

import functools
import os
import sys
from types import FunctionType, ModuleType

# Nothing in these holds a user's settings, and chaingrad knows what it needs of them.
_FOUNDATIONS = ("builtins", "chaingrad", "numpy", "pandas", "scipy")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def module_name(thing: object) -> str:
    """The module that defines a function or a class. `functools.wraps` cannot change this."""
    if isinstance(thing, FunctionType):
        return str(thing.__globals__.get("__name__"))
    return str(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__)


def is_foundation(thing: type | FunctionType | ModuleType) -> bool:
    return _is_foundation(module_name(thing).partition(".")[0])


@functools.cache
def _is_foundation(package: str) -> bool:
    if package not in sys.stdlib_module_names:
        return package in _FOUNDATIONS
    file = getattr(sys.modules.get(package), "__file__", None)  # a user's file may shadow it
    return file is None or file.startswith(_STANDARD_LIBRARY)
