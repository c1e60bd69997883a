"""Functions that only move elements. NumPy moves their numbers in a row, and a gather follows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.ops.composing import tensor


def moving(
    function: Callable[..., Any], *data: int | str, nested: bool = False
) -> Callable[..., Any]:
    """`data` are the positions and names of the arguments whose elements move; by default all
    positions. With `nested`, lists in them say where arrays go, and are not arrays themselves."""

    def implementation(*args: Any, **kwargs: Any) -> Any:
        parts: list[Tensor] = []

        def numbered(x: Any) -> Any:
            if nested and type(x) is list:
                return list(map(numbered, x))
            first = 1 + sum(part.size for part in parts)  # 0 stands for a zero that it adds
            parts.append(tensor(x))
            return np.arange(first, first + parts[-1].size).reshape(parts[-1].shape)

        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        given |= {key: numbered(given[key]) for key in data or range(len(args)) if key in given}
        places = function(*map(given.get, range(len(args))), **{key: given[key] for key in kwargs})
        # Python's numbers take the type of the arrays, and an inserted value that of the first.
        dtypes = [part.dtype for part in parts if part.ndim] or [parts[0].dtype]
        dtype = dtypes[0] if function is np.insert else np.result_type(*dtypes)
        dtype = np.result_type(
            dtype,
            *[part.dtype for part in parts if dtype.kind != "f" and function is not np.insert],
        )
        row = np.concatenate([np.zeros(1, dtype), *[part.ravel().astype(dtype) for part in parts]])
        return (
            type(places)(row[each] for each in places)
            if isinstance(places, tuple | list)
            else row[places]
        )

    return implementation


for _name in "rot90 rollaxis hsplit vsplit dsplit".split():  # noqa: SIM905
    TABLE[getattr(np, _name)] = moving(getattr(np, _name), 0)
for _function, _data in [
    (np.delete, (0, "arr")),
    (np.insert, (0, "arr", 2, "values")),
    (np.diagflat, (0, "v")),
    (np.resize, (0, "a")),
    (np.atleast_3d, ()),
    (np.lib.stride_tricks.sliding_window_view, (0, "x")),
]:
    TABLE[_function] = moving(_function, *_data)  # type: ignore[arg-type]
TABLE[np.block] = moving(np.block, nested=True)
TABLE[np.dstack] = lambda tup: np.concatenate([np.atleast_3d(tensor(x)) for x in tup], 2)
TABLE[np.fliplr], TABLE[np.flipud] = lambda m: np.flip(m, 1), lambda m: np.flip(m, 0)
TABLE[np.matrix_transpose] = TABLE[np.linalg.matrix_transpose] = lambda x: x.mT
if hasattr(np, "unstack"):  # from NumPy 2.1
    TABLE[np.unstack] = lambda x, axis=0: tuple(np.moveaxis(x, axis, 0))


def broadcast_arrays(*args: Tensor) -> tuple[Tensor, ...]:
    arrays = list(map(tensor, args))
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple([x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays])


def meshgrid(*xi: Tensor, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    vectors = list(map(tensor, xi))
    places = np.meshgrid(*[np.arange(x.size) for x in vectors], sparse=True, indexing=indexing)
    grids = [x.reshape(each.shape) for x, each in zip(vectors, places)]
    return tuple(grids) if sparse else tuple(map(np.copy, broadcast_arrays(*grids)))


TABLE[np.broadcast_arrays], TABLE[np.meshgrid] = broadcast_arrays, meshgrid
