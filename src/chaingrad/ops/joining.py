"""Joining arrays and splitting them."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import implements
from chaingrad.core.record import Kind, Record
from chaingrad.core.structure import reshape
from chaingrad.ops.composing import along, composite, tensor


def _stack(*parts: Tensor, axis: int) -> Tensor:
    layers = [part[along(axis, None)] for part in parts]
    return joined(*layers, axis=axis, bounds=tuple(range(len(parts) + 1)))


joined = Record(
    "concatenate",
    Kind.REARRANGEMENT,
    lambda *parts, axis, bounds: np.concatenate(parts, axis),
    lambda i, g, out, parts, axis, bounds: g[along(axis, slice(bounds[i], bounds[i + 1]))],
    variadic=True,
)
stacked = composite(
    "stack",
    lambda *parts, axis: np.stack(parts, axis) if axis else np.array(parts),
    lambda i, g, out, parts, axis: g[along(axis, i)],
    variadic=True,
    definition=_stack,
)


@implements(np.concatenate)
def concatenate(arrays: Iterable[Tensor], axis: int | None = 0) -> Tensor:
    parts = list(map(tensor, arrays))
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    if any(part.ndim != parts[0].ndim or not part.ndim for part in parts):
        shapes = sorted({part.shape for part in parts})
        raise ValueError(f"Shapes {shapes} cannot be concatenated. np.stack joins scalars.")
    axis = normalize_axis_index(axis, parts[0].ndim)
    bounds = tuple(itertools.accumulate([part.shape[axis] for part in parts], initial=0))
    return joined(*parts, axis=axis, bounds=bounds)


@implements(np.stack)
def stack(arrays: Iterable[Tensor], axis: int = 0) -> Tensor:
    parts = list(map(tensor, arrays))
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ValueError(f"stack needs arrays of one shape, but got {sorted(shapes)}.")
    return stacked(*parts, axis=normalize_axis_index(axis, parts[0].ndim + 1))


@implements(np.append)
def append(arr: Tensor, values: Tensor, axis: int | None = None) -> Tensor:
    return concatenate([arr, values], axis)


@implements(np.hstack)
def hstack(tup: Iterable[Tensor]) -> Tensor:
    parts = [part if part.ndim else reshape(part, shape=(1,)) for part in map(tensor, tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@implements(np.vstack)
def vstack(tup: Iterable[Tensor]) -> Tensor:
    return concatenate(
        [a if a.ndim > 1 else reshape(a, shape=(1, a.size)) for a in map(tensor, tup)]
    )


@implements(np.column_stack)
def column_stack(tup: Iterable[Tensor]) -> Tensor:
    return concatenate(
        [a if a.ndim > 1 else reshape(a, shape=(a.size, 1)) for a in map(tensor, tup)], 1
    )


@implements(np.array_split)
def array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    axis = normalize_axis_index(axis, ary.ndim)
    cuts = indices_or_sections
    if not np.ndim(cuts):
        if cuts < 1:
            raise ValueError(f"An array cannot be split into {cuts} sections.")
        size, extra = divmod(ary.shape[axis], int(cuts))
        cuts = [i * size + min(i, extra) for i in range(1, int(cuts))]
    return [ary[along(axis, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None])]


@implements(np.split)
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and ary.shape[axis] % len(parts):
        raise ValueError(f"{ary.shape[axis]} elements do not split into {len(parts)} equal parts.")
    return parts
