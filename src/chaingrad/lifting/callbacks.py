"""NumPy's functions that call the user's back, which may give Values whatever they are given."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import ShapeLike
from chaingrad.core.dispatch import Function
from chaingrad.lifting import library


def _array(x: Any, dtype: DTypeLike | None = None) -> Any:
    return library.call(np.asarray, (x, dtype), {})


def vectorize(
    pyfunc: Any = None, otypes: Any = None, excluded: Collection[Any] | None = None, **options: Any
) -> Callable[..., Any]:
    if pyfunc is None:  # as a decorator with options
        return lambda f: vectorize(f, otypes, excluded, **options)
    if options.get("signature"):
        return library.Foreign(np.vectorize(pyfunc, otypes, excluded=excluded, **options))

    def vectorized(*args: Any, **kwargs: Any) -> Any:
        given = dict(enumerate(args)) | kwargs
        arrays = {key: _array(x) for key, x in given.items() if key not in (excluded or ())}
        shape = np.broadcast_shapes(*[x.shape for x in arrays.values()])
        arrays = {key: np.broadcast_to(x, shape) for key, x in arrays.items()}
        results = []
        for place in np.ndindex(shape):
            now = given | {key: x[place] for key, x in arrays.items()}
            results.append(pyfunc(*map(now.get, range(len(args))), **{k: now[k] for k in kwargs}))
        several = bool(results) and type(results[0]) is tuple
        columns = list(zip(*results)) if several else [tuple(results)]
        # As in NumPy, the first result sets the type.
        dtypes = library.down(otypes) or [_array(column[0]).dtype for column in columns]
        outputs = [_array(column, dtype).reshape(shape) for column, dtype in zip(columns, dtypes)]
        return tuple(outputs) if several else outputs[0]

    return vectorized


def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    arr = _array(arr)
    rows, axis = np.moveaxis(arr, axis, -1), axis % arr.ndim
    results = [
        _array(func1d(rows[place], *args, **kwargs)) for place in np.ndindex(rows.shape[:-1])
    ]
    added = range(axis, axis + results[0].ndim)
    joined = _array(results, results[0].dtype).reshape(rows.shape[:-1] + results[0].shape)
    return np.moveaxis(joined, range(-len(added), 0), added)


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x = _array(x)
    conditions = list(_array(condlist, bool).reshape(-1, *x.shape))
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(_array(conditions), 0))
    y = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if np.any(condition):
            y[condition] = piece(x[condition], *args, **kwargs) if callable(piece) else piece
    return y


def fromfunction(function: Function, shape: ShapeLike, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*library.call(np.indices, (shape, dtype), {}), **kwargs)


def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    arr = _array(arr)
    return ((place, arr[place]) for place in np.ndindex(arr.shape))


WITH_CALLBACKS: dict[Any, Callable[..., Any]] = {
    np.vectorize: vectorize,
    np.apply_along_axis: apply_along_axis,
    np.piecewise: piecewise,
    np.fromfunction: fromfunction,
    np.ndenumerate: ndenumerate,
}
