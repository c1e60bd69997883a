"""Sums and extremes, of one array or of the product of several."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from chaingrad.core.arrays import DType
from chaingrad.core.structure import total
from chaingrad.native.arithmetic import combined
from chaingrad.native.kernel import Accumulator, Cursor, Kernel, Vector
from chaingrad.native.memory import View, merged
from chaingrad.native.plan import Plan
from chaingrad.ops.reductions import largest, smallest
from chaingrad.tracing.tape import Step

_COMBINING = {total: (np.add, 0), largest: (np.maximum, -np.inf), smallest: (np.minimum, np.inf)}
# A longer float32 sum is kept in float64, in place of NumPy's adding in pairs.
_LONG_SUM = 512


def lower(plan: Plan, step: Step) -> bool:
    if step.op not in _COMBINING or (step.op is not total and step.example.dtype.kind != "f"):
        return False
    x = plan.view(step.inputs[0])
    axes = [axis % len(x.shape) for axis in step.settings["axes"]]
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    out = plan.new(step)
    out = out.along(kept) if step.settings["keepdims"] else out
    reduce(plan, [x.along(kept + sorted(axes))], out, *_COMBINING[step.op])
    return True


def reduce(
    plan: Plan, factors: Sequence[View], out: View, ufunc: np.ufunc = np.add, neutral: float = 0
) -> None:
    """Combine the products of `factors`, whose first axes are those of `out`, over the others."""
    kept, every = len(out.shape), len(factors[0].shape)
    outer = merged([out, *[x.along(range(kept)) for x in factors]])
    inner = merged([x.along(range(kept, every)) for x in factors])
    shape, lengths = outer[0].shape, inner[0].shape
    dtype: DType = out.dtype
    if ufunc is np.add and dtype == np.float32 and math.prod(lengths) > _LONG_SUM:
        dtype = np.dtype(float)
    kernel, lanes = Kernel(), plan.lanes(dtype)
    cursors = list(map(kernel.operand, outer))

    def product(places: Sequence[Cursor], views: Sequence[View], width: int) -> Vector:
        loaded = [kernel.load(x, width, view.strides[-1]) for x, view in zip(places, views)]
        return functools.reduce(
            functools.partial(combined, kernel, np.multiply),
            [kernel.cast(x, dtype) for x in loaded],
        )

    def reduced_axes(places: Sequence[Cursor]) -> list[Cursor]:
        return [x._replace(strides=view.strides) for x, view in zip(places, inner)]

    def padded(x: Vector, width: int) -> Vector:
        lanes = [min(lane, x.width) for lane in range(width)]
        return (
            x
            if x.width == width
            else kernel.shuffled(x, lanes, Vector.constant(neutral, dtype, x.width))
        )

    if shape[-1] > 1 and outer[0].strides[-1] == 1 and _are_vectors(outer):
        # A lane for each of several results.
        for rows in kernel.loops(shape[:-1], cursors):
            for start, width in kernel.chunks(shape[-1], _power_of_two(shape[-1], lanes)):
                place, *firsts = [kernel.at(row, start) for row in rows]
                so_far = Accumulator(Vector.constant(neutral, dtype, width))
                for terms in kernel.loops(lengths, reduced_axes(firsts), [so_far]):
                    term = product(terms, outer[1:], width)
                    so_far.value = combined(kernel, ufunc, so_far.value, term)
                kernel.store(place, so_far.value)
    else:
        # All the lanes work on one result.
        lanes = _power_of_two(lengths[-1] // 4, lanes) if _are_vectors(inner) else 1
        lanes = min(lanes, 1 << (lengths[-1] - 1).bit_length())
        for place, *firsts in kernel.loops(shape, cursors):
            so_far = Accumulator(Vector.constant(neutral, dtype, lanes))
            for rows in kernel.loops(lengths[:-1], reduced_axes(firsts), [so_far]):
                for start, width in kernel.chunks(lengths[-1], lanes, False, [so_far]):
                    term = product([kernel.at(row, start) for row in rows], inner, width)
                    so_far.value = combined(kernel, ufunc, so_far.value, padded(term, lanes))
            x = so_far.value
            while half := x.width // 2:
                x = combined(
                    kernel, ufunc, *[kernel.shuffled(x, range(i, i + half)) for i in (0, half)]
                )
            kernel.store(place, x)
    plan.add(kernel)


def _are_vectors(views: Sequence[View]) -> bool:
    return all(view.strides[-1] in (0, 1) for view in views)


def _power_of_two(n: int, lanes: int) -> int:
    """Several registers at once hide the time that an addition takes."""
    return lanes * (4 if n >= 4 * lanes else 2 if n >= 2 * lanes else 1)
