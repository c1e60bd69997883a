"""The table that routes NumPy's functions to their differentiable versions. `ops/` fills it."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from chaingrad.core.arrays import FLOATS, Tensor
from chaingrad.core.record import Record, StandIn
from chaingrad.core.scopes import call_in_scope

Function: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Function)

TABLE: dict[object, Function] = {}
ONE_STEP: set[Function] = set()  # implementations that a picture has no need to fold
# Modules that add to it when a function is not found, each with the library that it is about.
LATER: list[tuple[str, str]] = []
# The defaults of what NumPy wrote in C, which has no signature to read them from.
_DEFAULTS = {
    "out": None, "dtype": None, "order": "K", "subok": True, "where": True, "casting": "same_kind",
}  # fmt: skip


def implements(*functions: object) -> Callable[[F], F]:
    """Register the decorated function as what NumPy's `functions` do to a Value."""

    def register(implementation: F) -> F:
        TABLE.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def implementation_of(function: object) -> Function | None:
    if function not in TABLE:
        for library, module in LATER:
            if library in sys.modules:
                importlib.import_module(module)
    return TABLE.get(function)


def dispatch(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    implementation = TABLE.get(function) or implementation_of(function)
    if implementation is None:
        return without_rule(function, args, kwargs)
    if type(implementation) is Record:
        if not kwargs:
            return implementation(*args)
        return _with_options(function, implementation, args, kwargs, set(kwargs))
    try:
        if implementation in ONE_STEP:
            return implementation(*args, **kwargs)
        return call_in_scope(getattr(function, "__name__", ""), False, implementation, args, kwargs)
    except TypeError:
        parameters = inspect.signature(implementation).parameters
        count = sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters.values())
        if len(args) > count and all(p.kind != p.VAR_POSITIONAL for p in parameters.values()):
            names = list(parameters_of(function))[count:]
            if len(names) >= len(args) - count:
                return dispatch(function, args[:count], dict(zip(names, args[count:])) | kwargs)
        unknown = kwargs.keys() - parameters.keys()
        if not unknown or any(p.kind == p.VAR_KEYWORD for p in parameters.values()):
            raise
    return _with_options(function, implementation, args, kwargs, unknown)


def _with_options(
    function: Function,
    implementation: Function,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    unknown: set[str],
) -> Any:
    """A keyword that has no rule here may still be a default that was spelt out, or a dtype."""
    defaults = _DEFAULTS | parameters_of(function)
    lacking = {
        key
        for key in unknown
        if key not in defaults
        or not (type(kwargs[key]) is type(defaults[key]) and kwargs[key] == defaults[key])
    }
    known = {key: kwargs[key] for key in kwargs.keys() - unknown}
    if not lacking:
        return dispatch(function, args, known)
    if lacking == {"dtype"} and (dtype := np.dtype(kwargs["dtype"])) in FLOATS:
        args = each_stand_in(lambda x: x.astype(dtype), args)
        return dispatch(function, args, known).astype(dtype)
    return without_rule(function, args, kwargs, ", ".join(f"{key}=..." for key in sorted(lacking)))


@functools.cache
def parameters_of(function: Function) -> dict[str, Any]:
    try:
        return {name: p.default for name, p in inspect.signature(function).parameters.items()}
    except ValueError:  # older NumPy has none for what it wrote in C
        return {"arrays": ..., "axis": 0, "out": None} if function is np.concatenate else {}


def without_rule(
    function: Function, args: Sequence[Tensor], kwargs: dict[str, Any], given: str = ""
) -> Any:
    """Run NumPy's own `function` if that loses no gradient, and otherwise say what to do."""
    name = name_of(function) + f"({given})" * bool(given)
    advice = (
        f"chaingrad has no derivative for {name}. Write it with supported functions and "
        "keywords, or add it: cg.Op(name, forward, lambda g, out, x: g * derivative(x))."
    )
    if "out=" in given:
        advice = "An array cannot hold a gradient. For `array += v`, write `array = array + v`."
    return on_plain_data(function, args, kwargs, name, advice)


def on_plain_data(
    function: Function,
    args: Sequence[Tensor],
    kwargs: dict[str, Any],
    name: str,
    advice: str | None = None,
) -> Any:
    def read(x: StandIn) -> Tensor:
        view = x._plain(name, advice).view()
        view.setflags(write=False)
        return view

    return function(*each_stand_in(read, args), **each_stand_in(read, kwargs))


def each_stand_in(change: Callable[[Any], Any], nest: Any) -> Any:
    """`nest` with `change` applied to the stand-ins in its lists, tuples and dicts."""
    if type(nest) in (list, tuple):
        return type(nest)([each_stand_in(change, item) for item in nest])
    if type(nest) is dict:
        return {key: each_stand_in(change, item) for key, item in nest.items()}
    return change(nest) if isinstance(nest, StandIn) else nest


def name_of(function: Function) -> str:
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(ufunc)}.{function.__name__}"
    module = getattr(function, "__module__", None) or ""
    return f"{module.replace('numpy', 'np')}.{function.__name__}".lstrip(".")
