"""The table that routes NumPy's functions to their differentiable versions. `ops/` fills it."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from chaingrad.core.modes import MODE, call_in_scope
from chaingrad.core.node import Node
from chaingrad.core.op import Op
from chaingrad.core.structure import typed

F = TypeVar("F", bound=Callable[..., Any])

TABLE: dict[object, Callable[..., Any]] = {}
# NumPy's defaults for keywords that have no rule here. Libraries often spell them out.
_DEFAULTS = {"out": None, "dtype": None, "order": "C", "subok": False, "where": True}


def implements(*functions: object) -> Callable[[F], F]:
    """Register the decorated function as what NumPy's `functions` do to a Value."""

    def register(implementation: F) -> F:
        TABLE.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def dispatch(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    implementation = TABLE.get(function)
    if implementation is None:
        return without_rule(function, _name_of(function), args, kwargs)
    if kwargs:
        kwargs = {k: v for k, v in kwargs.items() if k not in _DEFAULTS or v is not _DEFAULTS[k]}
    if type(implementation) is Op:
        if kwargs:
            return without_rule(function, f"{_name_of(function)}({_list(kwargs)})", args, kwargs)
        return implementation(*args)
    if MODE.get().recorder is not None and args and isinstance(args[0], Node):
        args = (typed(args[0]), *args[1:])
    try:
        return call_in_scope(function.__name__, False, implementation, args, kwargs)
    except TypeError:
        if not (unknown := kwargs.keys() - inspect.signature(implementation).parameters.keys()):
            raise
    return without_rule(function, f"{_name_of(function)}({_list(unknown)})", args, kwargs)


def without_rule(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run NumPy's own `function` if that loses no gradient, and otherwise say what to do."""
    mode = MODE.get()

    def unwrap(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(unwrap, item))
        if not isinstance(item, Node):
            return item
        if mode.recorder is None and not (item.requires_grad and mode.recording):
            view = item._array.view()
            view.setflags(write=False)
            return view
        if "out" in kwargs:
            raise TypeError(
                "An array cannot hold a gradient, so `array += v` and out= would cut the graph. "
                "Write `array = array + v`, which gives a Value."
            )
        raise TypeError(
            f"chaingrad has no derivative for {name}. Write it with supported functions and "
            f"keywords, or add it: cg.Op(name, forward, lambda g, out, x: g * derivative(x))."
        )

    return function(*unwrap(args), **{key: unwrap(item) for key, item in kwargs.items()})


def _name_of(function: Any) -> str:
    module = getattr(function, "__module__", None) or ""
    return f"{module.replace('numpy', 'np')}.{function.__name__}".lstrip(".")


def _list(keywords: Any) -> str:
    return ", ".join(f"{keyword}=..." for keyword in sorted(keywords))
