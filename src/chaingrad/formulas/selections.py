"""Indexing and scattering, as products with arrays of 0 and 1: x[a] is Σⱼ [a = j] xⱼ."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.following import CannotFollow
from chaingrad.core.indexing import (
    Key,
    Patch,
    filled,
    gather,
    index,
    items_of,
    part,
    placement,
    scatter,
    scatter_patches,
)
from chaingrad.core.record import Record
from chaingrad.core.structure import broadcast
from chaingrad.formulas.meanings import broadcast_shapes, means, right_aligned
from chaingrad.formulas.products import as_product, contract, delta, sealed
from chaingrad.formulas.sheet import NoFormula
from chaingrad.formulas.symbols import (
    BOOL,
    LIBRARY,
    Length,
    Lengths,
    Result,
    Size,
    Symbol,
    axes,
    example_of,
    is_unit,
    length_of,
    same_length,
    symbol,
)
from chaingrad.formulas.terms import ZERO, Role, Sum, applied, constant
from chaingrad.ops.joining import stacked
from chaingrad.ops.selection import assign

_SOURCE = 100  # the first label of the array that is indexed
_PLACED = (Role.PICK, Role.SLICE)


class Selection(NamedTuple):
    factors: list[Sum]
    shape: Lengths  # of what the key picks
    follows_rows: bool  # as in scores[np.arange(n), labels]


def selection(shape: Lengths, key: Key) -> Selection:
    items = _one_per_axis(key, len(shape))
    places, first = placement(items, len(shape))
    common = broadcast_shapes([items[i].shape for i in places])
    out: list[Length] = [] if first else list(common)
    factors, follows_rows, source = [], False, iter(enumerate(shape, _SOURCE))
    for i, item in enumerate(items):
        if item is None or item is ...:
            out += [1] * (item is None)
            continue
        label, length = next(source)
        if isinstance(item, slice):
            factor, taken = _slice(item, len(out), label, length)
            out.append(taken)
        else:
            out += common if first and i == places[0] else ()
            place = right_aligned(item, first + len(common))
            rows = place.lone if place.lone and place.lone.atom.op is Role.RANGE else None
            if rows and example_of(item.size) == example_of(length):
                factor = delta(rows.indices[0], label, length_of(same_length(length, item.size)))
                follows_rows = True
            else:
                factor = _pick(place, label, length)
        factors += [factor] * (not is_unit(length))
    return Selection(factors, tuple(out), follows_rows)


def _one_per_axis(key: Key, ndim: int) -> list[Any]:
    items = [
        item if item is None or item is ... or isinstance(item, slice) else symbol(item)
        for item in items_of(key)
    ]
    for at, item in reversed(list(enumerate(items))):
        if isinstance(item, Symbol) and item.dtype is BOOL:
            if item.dependence or not item.shape:
                raise NoFormula(
                    "the shape of x[mask] depends on the numbers. Use np.where(mask, x, 0)."
                )
            items[at : at + 1] = map(symbol, np.nonzero(item.example))
    whole = [slice(None)] * (ndim - sum(item is not None and item is not ... for item in items))
    at = next((i for i, item in enumerate(items) if item is ...), len(items))
    return [*items[:at], *whole, *items[at:]]


def _pick(place: Sum, label: int, length: Length) -> Sum:
    if place.number is not None and not isinstance(length, Size):
        place = constant(place.number + length * (place.number < 0))
    return applied(Role.PICK, [place], gives={label: length_of(length)}, is_mask=True)


def _slice(key: slice, row: int, label: int, length: Length) -> tuple[Sum, Length]:
    n = length_of(length)
    if key.start is None and key.stop is None and key.step in (None, 1, -1):
        if key.step != -1:
            return delta(row, label, n), length
        return applied(Role.REVERSAL, gives={row: n, label: n}, is_mask=True), length
    if key.step not in (None, 1):
        places = np.arange(int(length))[key]
        place = symbol(places).expression.renamed({0: row})
        return _pick(place, label, length), len(places)
    # Comparing sizes makes these choices conditions of the formula.
    start, stop = (
        default if end is None else min(end, length) if end >= 0 else max(length + end, 0)
        for end, default in ((key.start, 0), (key.stop, length))
    )
    taken = max(stop - start, 0)
    if is_unit(taken):
        return _pick(length_of(start), label, length), 1
    if length_of(taken) == n:
        return delta(row, label, n), length
    gives = {row: length_of(taken), label: n}
    return applied(Role.SLICE, [length_of(start)], gives=gives, is_mask=True), taken


@means(part, gather)
def _gather(op: Record, *xs: Symbol, key: Key) -> Result:
    x = xs[0]
    factors, shape, follows_rows = selection(x.shape, filled(key, xs))
    whole = x.expression.renamed({axis: _SOURCE + axis for axis in range(x.ndim)})
    # An array that was put together piece by piece gives its pieces back.
    is_assembled = any(f.atom.op in _PLACED and f.indices[-1] >= 0 for f in whole.factors())
    terms = whole.each() if is_assembled else [whole]
    taken = sum([contract([term, *factors], axes(x.shape, _SOURCE)) for term in terms], ZERO)
    if (
        follows_rows
        or len(taken.terms) != 1
        or not any(f.atom.op in _PLACED for f in taken.factors())
    ):
        return Result(taken, shape)
    coefficient, term = as_product(taken)
    return Result(sealed(Sum([(term, 1)])).times(coefficient), shape)


@means(scatter)
def _scatter(op: Record, *xs: Symbol, shape: Lengths, keys: Sequence[Key]) -> Result:
    total = ZERO
    for values, key in zip(xs, keys):
        factors, picked, _ = selection(shape, filled(key, xs))
        picked = broadcast_shapes([picked, values.shape])
        total += contract([right_aligned(values, len(picked)), *factors], axes(picked))
    return Result(total.renamed({_SOURCE + axis: axis for axis in range(len(shape))}), shape)


@means(stacked)
def _stack(op: Record, *xs: Symbol, axis: int) -> Symbol:
    common = tuple([functools.reduce(same_length, each) for each in zip(*[x.shape for x in xs])])
    dtype = np.result_type(*[x.dtype for x in xs])
    patches = [Patch(x.astype(dtype), (*[slice(None)] * axis, i)) for i, x in enumerate(xs)]
    return scatter_patches((*common[:axis], len(xs), *common[axis:]), patches)  # type: ignore[no-any-return]


@means(assign)
def _assign(op: Record, *xs: Symbol, key: Key) -> Symbol:
    return assigned(xs[0], filled(key, xs), xs[1])


def assigned(x: Symbol, key: Key, values: Any) -> Symbol:
    values = symbol(values).astype(x.dtype)
    if isinstance(key, Symbol | np.ndarray) and key.dtype == bool:
        if values.shape or key.ndim != x.ndim:
            raise CannotFollow("A symbol takes only one number under a mask.")
        return np.where(key, values, x)  # type: ignore[return-value]
    chosen = selection(x.shape, key)
    arrays = [
        item for item in _one_per_axis(key, x.ndim) if isinstance(item, Symbol) and item.shape
    ]
    is_one_per_row = chosen.follows_rows and max(array.ndim for array in arrays) == 1
    if arrays and not is_one_per_row and _may_repeat(arrays):
        raise NoFormula("it assigns to places that may repeat.")
    old = index(x, key)
    if old.expression == ZERO or not arrays:
        change = broadcast(values, shape=chosen.shape) - old
        return x + scatter_patches(x.shape, [Patch(change, key)])  # type: ignore[no-any-return]
    places = scatter_patches(x.shape, [Patch(broadcast(symbol(1), shape=chosen.shape), key)])
    new = scatter_patches(x.shape, [Patch(broadcast(values, shape=chosen.shape), key)])
    return x * (1 - places) + new  # type: ignore[no-any-return]


def _may_repeat(arrays: Sequence[Symbol]) -> bool:
    if any(array.dependence for array in arrays):
        return True
    places = np.stack(np.broadcast_arrays(*[x.example for x in arrays]), -1).reshape(
        -1, len(arrays)
    )
    return bool(places.min() < 0) or len(np.unique(places, axis=0)) < len(places)


LIBRARY["at.set"] = assigned
