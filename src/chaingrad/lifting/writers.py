"""NumPy's functions that write to one of their arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE, Function, parameters_of
from chaingrad.core.following import CannotFollow
from chaingrad.core.indexing import Key
from chaingrad.lifting import library
from chaingrad.lifting import writable as arrays
from chaingrad.ops.composing import holds_stand_ins

# Each copies elements of one argument, at this position and by this name, into the first.
_ASSIGNING: dict[Any, tuple[int, str]] = {
    np.fill_diagonal: (1, "val"),
    np.copyto: (1, "src"),
    np.put: (2, "v"),
    np.place: (2, "vals"),
    np.putmask: (2, "values"),
    np.put_along_axis: (2, "values"),
}


def writer_for(
    function: Function, args: Sequence[Any], kwargs: dict[str, Any]
) -> Callable[..., Any] | None:
    if _ends_with_out(function, args):
        return lambda *args, **kwargs: _into(function, *args[:-1], out=args[-1], **kwargs)
    if kwargs and kwargs.get("out") is not None:
        return partial(_into, function)
    if args and type(args[0]) is arrays.Writable:
        owner = getattr(function, "__self__", None)
        if function in _ASSIGNING:
            return partial(_assign, function)
        if isinstance(owner, np.ufunc) and function == owner.at:
            return partial(_at, owner)
        if (
            isinstance(owner, np.random.Generator | np.random.RandomState)
            and function == owner.shuffle
        ):
            return lambda x, axis=0: x.assign(
                ..., np.take(x, owner.permutation(x.shape[axis]), axis)
            )
    return None


def _ends_with_out(function: Function, args: Sequence[Any]) -> bool:
    if isinstance(function, np.ufunc) and len(args) == function.nin + 1 == function.nargs:
        return True
    if len(args) <= 2 or args[-1] is None or function not in TABLE:
        return False
    return list(parameters_of(function))[len(args) - 1 : len(args)] == ["out"]


def _into(function: Function, *args: Any, out: Any, where: Any = True, **kwargs: Any) -> Any:
    (target,) = out if type(out) is tuple else (out,)
    elementwise = isinstance(function, np.ufunc)
    options = kwargs if elementwise or where is True else kwargs | {"where": where}
    with np.errstate(**{} if where is True else {"all": "ignore"}):  # type: ignore[arg-type]
        result = library.call(function, args, options)
    if elementwise and where is not True:
        result = library.call(np.where, (where, result, target), {})
    if type(target) is not arrays.Writable and holds_stand_ins(library.down(result)):
        raise CannotFollow(
            "An array that a library's object made cannot hold a gradient. "
            "Make it your own first: a = np.array(a)."
        )
    if not np.can_cast(result.dtype, target.dtype, kwargs.get("casting", "same_kind")):
        raise TypeError(f"A result of type {result.dtype} cannot go into out= of {target.dtype}.")
    target[...] = result
    return target


def _assign(function: Function, target: arrays.Writable, *args: Any, **kwargs: Any) -> None:
    """NumPy copies the values' numbers in a row, which shows where each one goes."""
    position, name = _ASSIGNING[function]
    rest, kwargs = library.down(list(args)), library.down(kwargs)
    given = kwargs[name] if name in kwargs else args[position - 1]
    values = library.call(np.array, (given,), {})
    numbers = np.arange(values.size).reshape(values.shape)
    if name in kwargs:
        kwargs[name] = numbers
    else:
        rest[position - 1] = numbers
    written = np.full(target.shape, -1)
    function(written, *rest, **kwargs)
    target[written >= 0] = values.ravel()[written[written >= 0]]


def _at(ufunc: np.ufunc, target: arrays.Writable, key: Key, *values: Tensor) -> None:
    key, plain = library.down(key), library.down(list(values))
    if target.store.whole is None and not holds_stand_ins([key, plain]):
        target.store.own()
        return ufunc.at(target.window, key, *plain)
    if ufunc not in (np.add, np.subtract):
        return _in_turns(ufunc, target, key, *values)
    change = library.call(np.array, values, {}) * (1 if ufunc is np.add else -1)
    if holds_stand_ins(key):
        return target.assign(..., target.at[key].add(change))
    # Only the elements named are read and written, each once.
    target.store.follow()
    places = np.asarray(target.window[key])
    distinct, turns = np.unique(places.ravel(), return_inverse=True)
    touched = arrays.Writable(target.store, distinct, None, None)
    return touched.assign(..., touched.at[turns.reshape(places.shape)].add(change))


def _in_turns(ufunc: np.ufunc, target: arrays.Writable, key: Key, *values: Tensor) -> None:
    """Each turn takes the first of the mentions that an element has left."""
    if holds_stand_ins(key):
        raise CannotFollow(f"np.{ufunc.__name__}.at cannot be traced with indices that may change.")
    target.store.follow()
    places = np.asarray(target.window[key])
    operands = [
        np.broadcast_to(library.call(np.array, (x,), {}), places.shape).ravel() for x in values
    ]
    order = np.argsort(places := places.ravel(), kind="stable")
    turns = np.arange(places.size) - np.searchsorted(places[order], places[order])
    for taken in np.split(
        order[np.argsort(turns, kind="stable")], np.cumsum(np.bincount(turns))[:-1]
    ):
        touched = arrays.Writable(target.store, places[taken], None, None)
        touched.assign(..., ufunc(touched, *[x[taken] for x in operands]))
