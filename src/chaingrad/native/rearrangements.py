"""Rearrangements. Most are only other strides, and the parts of a join are computed in place."""

import numpy as np

from chaingrad.core.arrays import Shape
from chaingrad.core.indexing import part
from chaingrad.core.structure import broadcast, reshape, transpose
from chaingrad.native.indexing import basic
from chaingrad.native.memory import View
from chaingrad.native.plan import Plan
from chaingrad.ops.joining import joined
from chaingrad.ops.windows import count_windows, windows
from chaingrad.tracing.tape import Step


def lower(plan: Plan, step: Step) -> bool:
    op, settings, first = step.op, step.settings, step.inputs[0]
    result = None
    if op is windows:
        plan.uncopied[step] = each_window(plan.view(first), **settings)
    elif op is reshape and first in plan.uncopied:
        plan.uncopied[step] = plan.uncopied[first]
    elif op is transpose and settings["axes"] == (1, 0) and (halves := plan.halves(first)):
        rows, columns = halves
        plan.uncopied[step] = rows.shaped(
            columns.shape + rows.shape, columns.strides + rows.strides
        )
    elif op is transpose:
        result = plan.view(first).along(settings["axes"])
    elif op is reshape:
        result = plan.reshaped(plan.view(first), step.shape)
    elif op is broadcast:
        result = plan.view(first).broadcast_to(step.shape)
    elif op is part:
        result = basic(plan.view(first), settings["key"])
    elif op is joined:
        result = _joined(plan, list(map(plan.view, step.inputs)), step)
    if result is not None:
        plan.views[step] = result
    return result is not None or step in plan.uncopied


def each_window(x: View, size: Shape, stride: Shape) -> View:
    """Images as (..., window down, window across, row, column, channel)."""
    counts = map(count_windows, x.shape[-3:], size, stride)
    steps = np.multiply(x.strides[-3:-1], stride).tolist()
    shape = (*x.shape[:-3], *counts, *size, x.shape[-1])
    return x.shaped(shape, (*x.strides[:-3], *steps, *x.strides[-3:]))


def _joined(plan: Plan, parts: list[View], step: Step) -> View:
    axis, dtype = step.settings["axis"], step.example.dtype
    runs = parts[:1]
    for x in parts[1:]:  # parts that were cut from one array are that array again
        last, length = runs[-1], runs[-1].shape[axis]
        if x == last.sliced(axis, length, x.shape[axis]):
            runs[-1] = last.sliced(axis, 0, length + x.shape[axis])
        else:
            runs.append(x)
    if len(runs) == 1:
        return runs[0]
    out, start = View.new(step.shape, dtype), 0
    for x in runs:
        plan.put(x, out.sliced(axis, start, x.shape[axis]))
        start += x.shape[axis]
    return out
