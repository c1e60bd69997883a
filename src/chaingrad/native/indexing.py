"""Gather and scatter. Each index is checked before it is used."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chaingrad.core.indexing import Key, Slot, filled, items_of, placement, scatter
from chaingrad.native.kernel import INDEX, Kernel, Vector
from chaingrad.native.memory import View, merged
from chaingrad.native.plan import Plan
from chaingrad.ops.selection import assign
from chaingrad.tracing.tape import Operand, Step


def basic(x: View, key: Key) -> View | None:
    items = items_of(key)  # with an ellipsis even one element is a view
    return x.through(lambda array: array[items if ... in items else (*items, ...)])


def lower_gather(plan: Plan, step: Step) -> bool:
    if not _is_plain(step.settings["key"], step.inputs):
        return False
    table = plan.view(step.inputs[0])
    _move(plan, table, step.settings["key"], step.inputs, plan.new(step), "take")
    return True


def lower_scatter(plan: Plan, step: Step) -> bool:
    keys = step.settings["keys"] if step.op is scatter else [step.settings["key"]]
    if not all(_is_plain(key, step.inputs) for key in keys):
        return False
    if step.op is assign and not step.example[filled(keys[0], step.examples())].size:
        return False
    first, *patches = (
        step.inputs if step.op is assign else [step.example.dtype.type(0), *step.inputs]
    )
    views = list(map(plan.view, patches[: len(keys)]))
    plan.copy(plan.view(first), out := plan.new(step))
    how = "add" if step.op is scatter else "set"
    for key, values in zip(keys, views):
        if Slot in map(type, items_of(key)):
            _move(plan, out, key, step.inputs, values, how)
        elif place := basic(out, key):
            plan.copy(values, place, adding=how == "add" and len(keys) > 1)
    return True


def _is_plain(key: Key, operands: Sequence[Operand]) -> bool:
    """NumPy is left with a mask that is computed, and with a lone True."""
    for x in filled(items_of(key), operands):
        example = np.asarray(x.example if type(x) is Step else x)
        if example.dtype == np.bool_ and (type(x) is Step or not example.ndim):
            return False
    return True


def _selection(
    plan: Plan, table: View, key: Key, operands: Sequence[Operand]
) -> tuple[View, list[View], int]:
    """The table with its indexed axes first, their indices, and where NumPy puts those axes."""
    items: list[Any] = []
    for x in filled(items_of(key), operands):
        items += np.nonzero(x) if type(x) is np.ndarray and x.dtype == bool else [x]
    places, start = placement(items, len(table.shape))
    view = basic(table, tuple([slice(None) if i in places else x for i, x in enumerate(items)]))
    assert view is not None
    spanned = len(view.shape) - sum(x is not ... for x in items)
    axes = [sum(spanned if x is ... else 1 for x in items[:i]) for i in places]
    view = view.along(axes + [axis for axis in range(len(view.shape)) if axis not in axes])
    return view, [plan.view(items[i]) for i in places], start


def _move(
    plan: Plan, table: View, key: Key, operands: Sequence[Operand], other: View, how: str
) -> None:
    """Take `table[key]` into `other`, or set it to `other`, or add that to it."""
    table, indices, start = _selection(plan, table, key, operands)
    count, shape = len(indices), np.broadcast_shapes(*[index.shape for index in indices])
    rest = table.shape[count:]
    other = other.broadcast_to((*rest[:start], *shape, *rest[start:]))
    picked = range(start, start + len(shape))
    outer = merged([other.along(picked), *[index.broadcast_to(shape) for index in indices]])
    unpicked = [axis for axis in range(len(other.shape)) if axis not in picked]
    inner = merged([table.along(range(count, len(table.shape))), other.along(unpicked)])
    kernel = Kernel()
    block = kernel.operand(table)
    for there, *cursors in kernel.loops(outer[0].shape, list(map(kernel.operand, outer))):
        for cursor, length in zip(cursors, table.shape):
            index = kernel.cast(kernel.load(cursor, 1, 1), INDEX)
            zero = Vector.constant(0, INDEX, 1)
            n = zero._replace(
                name=kernel.let(f"bitcast i64 {kernel.parameter(length)} to <1 x i64>")
            )
            is_negative = kernel.binary("icmp slt", index, zero)
            index = kernel.select(is_negative, kernel.binary("add", index, n), index)
            kernel.require(kernel.binary("icmp ult", index, n))
            block = kernel.at(block, kernel.let(f"extractelement {index}, i32 0"))
        ends = [x._replace(strides=view.strides) for x, view in zip((block, there), inner)]
        to, source = ends[::-1] if how == "take" else ends
        plan.move(kernel, inner[0].shape, to, source, adding=how == "add")
    plan.add(kernel)
