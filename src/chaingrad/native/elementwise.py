"""Elementwise steps: arithmetic waits to share a loop, and any other ufunc runs its own."""

from typing import Any

import numpy as np

from chaingrad.core.arithmetic import power, where
from chaingrad.core.arrays import DType
from chaingrad.core.structure import astype
from chaingrad.native.arithmetic import Recipe, recipe_for
from chaingrad.native.kernel import BOOL, Kernel, Vector, is_supported
from chaingrad.native.memory import merged
from chaingrad.native.plan import Plan
from chaingrad.native.primitives import require
from chaingrad.native.ufuncs import InnerLoop
from chaingrad.tracing.tape import Step
from chaingrad.tracing.traced import as_type


def lower(plan: Plan, step: Step) -> bool:
    op, dtype = step.op, step.example.dtype
    assert op is not None
    if op is require:
        return _deferred(plan, step, Recipe([BOOL], _require))
    if op is where:
        return _deferred(plan, step, Recipe([BOOL, dtype, dtype], Kernel.select))
    if op.forward is astype.forward or (op is as_type and dtype.kind == "f"):
        return _deferred(plan, step, Recipe([dtype], lambda kernel, x: x))
    ufunc, last = getattr(np, op.name) if op.symbol else op.forward, step.inputs[-1]
    if not isinstance(ufunc, np.ufunc) or step.settings:
        return False
    *dtypes, result = ufunc.resolve_dtypes((*map(_promoted_as, step.examples()), None))
    if result != dtype or not all(map(is_supported, dtypes)):
        return False
    if op is power and step.shape and np.isscalar(last) and last == 0.5:  # as NumPy's ** does
        ufunc, dtypes = np.sqrt, dtypes[:1]
    if recipe := recipe_for(ufunc, dtypes, last):
        return _deferred(plan, step, recipe)
    # A loop on integers may raise, as for a negative power.
    loop = InnerLoop(ufunc, [*dtypes, result]) if dtypes[0].kind == "f" else None
    if loop:
        plan.needs_interpreter |= vars(np).get(ufunc.__name__) is not ufunc  # and so may SciPy's
        _call(plan, step, loop, dtypes)
    return bool(loop)


def _promoted_as(x: Any) -> Any:
    return type(x) if type(x) in (int, float) else np.result_type(x)


def _require(kernel: Kernel, holds: Vector) -> Vector:
    kernel.require(holds)
    return holds


def _deferred(plan: Plan, step: Step, recipe: Recipe) -> bool:
    for x, dtype in zip(step.inputs, recipe.dtypes):
        limits = np.iinfo(dtype) if type(x) is int and dtype.kind in "iu" else None
        if limits and not limits.min <= x <= limits.max:  # as in uint8 < 300
            return False
    plan.defer(step, recipe)
    return True


def _call(plan: Plan, step: Step, loop: InnerLoop, dtypes: list[DType]) -> None:
    views = []
    for item, dtype in zip(step.inputs, dtypes):
        view = plan.view(item if type(item) is Step else np.asarray(item, dtype))
        whole = view if view.size == 1 else view.broadcast_to(step.shape)
        views.append(plan.contiguous(whole, dtype).broadcast_to(step.shape))
    kernel, views = Kernel(), merged([*views, plan.new(step)])
    steps = [view.dtype.itemsize * (view.strides[0] or view.size == 1) for view in views]
    loop.call(kernel, list(map(kernel.operand, views)), views[0].shape, steps)
    plan.add(kernel)
