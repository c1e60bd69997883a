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
    op, settings, views = step.op, step.settings, list(map(plan.view, step.inputs))
    x, result = views[0], None
    if op is broadcast:
        result = x.broadcast_to(step.shape)
    elif op is transpose:
        result = x.along(settings["axes"])
    elif op is part:
        result = basic(x, settings["key"])
    elif op is reshape:
        result = reshaped(plan, x, step.shape)
    elif op is windows:
        result = reshaped(plan, plan.contiguous(each_window(x, **settings)), step.shape)
    elif op is joined:
        result = _joined(plan, views, step)
    if result is not None:
        plan.views[step] = result
    return result is not None


def reshaped(plan: Plan, x: View, shape: Shape) -> View:
    if not x.is_contiguous and (view := x.through(lambda array: array.reshape(shape))):
        return view
    x = plan.contiguous(x)
    return View.new(shape, x.dtype)._replace(buffer=x.buffer, offset=x.offset)


def each_window(x: View, size: Shape, stride: Shape) -> View:
    """Images as (..., window down, window across, row, column, channel)."""
    counts = map(count_windows, x.shape[-3:], size, stride)
    steps = np.multiply(x.strides[-3:-1], stride).tolist()
    return x._replace(
        shape=(*x.shape[:-3], *counts, *size, x.shape[-1]),
        strides=(*x.strides[:-3], *steps, *x.strides[-3:]),
    )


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
