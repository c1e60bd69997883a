"""Makes an element that never reached the result contribute exactly 0, even beside inf or NaN.

Every rule is linear in its `g`, so it is built from a few linear operations. Watching those is
enough to know which elements of a gradient are zero because they were not taken, in any rule,
a user's included. A zero that arithmetic produced is not tracked, so its 0 × inf stays NaN.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import divide, where
from chaingrad.core.arrays import Tensor, has_nan
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node, data_of
from chaingrad.core.op import Op
from chaingrad.core.structure import broadcast


class ReachGuard:
    """A watcher for one backward pass on Values."""

    def __init__(self) -> None:
        self._reached: dict[Node, Tensor] = {}  # a node that is absent reached everywhere
        self._mode = MODE.get()

    def __call__(self, op: Op, inputs: Sequence[Any], result: Any) -> Any:
        masks = [self._reached.get(item) if isinstance(item, Node) else None for item in inputs]
        if op is divide:
            masks[1] = None
        if op.reach is None or (op.reach != "picks" and all(mask is None for mask in masks)):
            return result
        token = MODE.set(self._mode)  # the guard's own steps are not to be guarded
        try:
            if op.reach == "scales":
                mask = _all_of([mask for mask in masks if mask is not None], result.shape)
            else:
                mask = _run_on_masks(op, inputs, masks) != 0
            if op.reach == "contracts":
                result = self._skip_unreached_terms(op, inputs, masks, result)
            if isinstance(mask, Node) or not mask.all():
                if op.reach != "moves":
                    result = where(mask, result, 0)
                self._reached[result] = mask
            return result
        finally:
            MODE.reset(token)

    def _skip_unreached_terms(
        self, op: Op, inputs: Sequence[Any], masks: Sequence[Tensor], result: Any
    ) -> Any:
        """Redo a sum of products without the terms whose gradient factor is unreached."""
        if self._mode.recorder is None and not has_nan(result._array):
            return result
        others = [i for i, item in enumerate(inputs) if masks[i] is None and _is_float(item)]
        cleaned, marked = list(inputs), list(masks)
        for i in others:
            marked[i] = np.isfinite(inputs[i])
            cleaned[i] = where(marked[i], inputs[i], 0)
        finite_terms, all_terms = (
            _run_on_masks(op, inputs, marked),
            _run_on_masks(op, inputs, masks),
        )
        return where(finite_terms == all_terms, op(*cleaned), result)


def _run_on_masks(op: Op, inputs: Sequence[Any], masks: Sequence[Tensor]) -> Tensor:
    """Apply `op` to marks that stand where the inputs are reached."""
    mark = np.nan if op.reach in ("moves", "solves") else 1.0  # NaN survives a subtraction
    marked = list(inputs)
    for i, item in enumerate(inputs):
        if masks[i] is not None:
            marked[i] = where(masks[i], mark, 0.0)
        elif op.differentiates(i) and _is_float(item) and op.reach != "solves":
            marked[i] = np.full(np.shape(data_of(item)), mark)
        elif op.differentiates(i) and type(item) is int and not op.variadic:
            marked[i] = item and mark  # the 0 in where(taken, g, 0)
    return op(*marked)


def _all_of(masks: Sequence[Tensor], shape: tuple[int, ...]) -> Tensor:
    mask = masks[0] if len(masks) == 1 else masks[0] & masks[1]
    return mask if mask.shape == shape else broadcast(mask, shape)


def _is_float(item: Any) -> bool:
    data = data_of(item)
    return type(data) is float or (hasattr(data, "dtype") and data.dtype.kind == "f")
