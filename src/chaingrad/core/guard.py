"""Makes an element that never reached the result contribute exactly 0, even beside inf or NaN.

Every rule is linear in its `g`. So a `g` that knows where it is zero because it was not taken
can carry that through any rule, a user's included. A zero that arithmetic produced is not
tracked, so its 0 × ∞ stays NaN.
"""

from collections.abc import Sequence

import numpy as np

from chaingrad.core import arithmetic as records
from chaingrad.core.arithmetic import gate, where
from chaingrad.core.arrays import Settings, Tensor, has_nan
from chaingrad.core.backward import Gradients, Pull, Steps, propagate
from chaingrad.core.expansion import MOVING, Expanding, unwrapped
from chaingrad.core.nans import judged
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind, Record, StandIn
from chaingrad.core.structure import astype, broadcast, total
from chaingrad.core.surface import Surface


@np.errstate(all="ignore")
def gradients(
    steps: Steps, seeds: Gradients, pull: Pull | None = None, keep: bool = False
) -> Gradients:
    """`propagate` on arrays, redone with the guard only if it leaves a NaN in a source."""
    found = propagate(steps, seeds, pull, keep)
    for source in steps.sources:
        if has_nan(found.get(source)):
            return guarded(steps, seeds, pull, keep)
    return found


@np.errstate(all="ignore")
def guarded(steps: Steps, seeds: Gradients, pull: Pull | None, keep: bool = False) -> Gradients:
    def run(pull: Pull | None) -> Gradients:
        marked = {root: without_zeros(Flow(seed, None), seed) for root, seed in seeds.items()}
        return {node: unwrapped(g) for node, g in propagate(steps, marked, pull, keep).items()}

    return judged(run, pull, steps)


def without_zeros(g: Tensor, seed: Tensor) -> Tensor:
    """A zero in the seed is not reached, unless the seed itself is being differentiated."""
    if seed.requires_grad if isinstance(seed, Node) else seed.all():
        return g
    return gate(g, seed != 0)


class Flow(Expanding):
    """A gradient, with a mask of where it was reached as its `note`; None means everywhere."""

    __slots__ = ()

    def primitive(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        operands = list(map(unwrapped, inputs))
        result = op(*operands, **settings)
        if result.dtype.kind != "f":
            return result
        masks = [x.note if type(x) is Flow else None for x in inputs]
        if op is not where and op.kind is not Kind.SCATTER and all(m is None for m in masks):
            return Flow(result, None)
        if op.kind is Kind.CONTRACTION and _may_hold_nan(result):
            result = _without_unreached_terms(op, operands, masks, settings, result)
        reached = _reach(op, inputs, masks, settings)
        if reached is None or (not isinstance(reached, StandIn) and reached.all()):
            return Flow(result, None)
        if op.kind in (Kind.CONTRACTION, Kind.KERNEL) or op in _SCALING:
            result = where(reached, result, 0)
        same = reached.shape == result.shape
        return Flow(result, reached if same else broadcast(reached, shape=result.shape))


_ADDING = (records.add, records.subtract, records.negative, astype)
_SCALING = (records.multiply, records.divide)


def _reach(op: Record, inputs: Sequence[Tensor], masks: list[Tensor], settings: Settings) -> Tensor:
    """Where the result of a primitive is reached. It follows from the kind."""
    if op.kind in MOVING:
        return op(*[_mask_of(x) if _is_float(x) else x for x in inputs], **settings)
    if op.kind is Kind.REDUCTION:
        return total(masks[0], **settings) != 0
    if op.kind is Kind.CONTRACTION:
        return _count_terms(op, inputs, masks, settings) != 0
    if op.kind is Kind.KERNEL:
        # NaN survives a subtraction.
        marks = [
            unwrapped(x) if m is None else where(m, np.nan, 0.0) for x, m in zip(inputs, masks)
        ]
        reached = op(*marks, **settings) != 0
        if sum(map(_is_float, inputs)) == 1:
            return reached
        # Another operand's NaN would mark rows that nothing reached.
        mask = next(mask for mask in masks if mask is not None)
        axes = tuple(range(mask.ndim - op.trailing, mask.ndim))
        return reached & (total(mask, axes=axes, keepdims=True) != 0)
    if op is where:
        return where(unwrapped(inputs[0]), *map(_mask_of, inputs[1:]))
    if op in _ADDING:
        if any(isinstance(x, StandIn) and mask is None for x, mask in zip(inputs, masks)):
            return None
        return masks[0] if len(masks) == 1 else _mask_of(inputs[0]) | _mask_of(inputs[1])
    if op is records.multiply and masks[1] is not None:
        return masks[1] if masks[0] is None else masks[0] & masks[1]
    return masks[0] if op in _SCALING else None


def _mask_of(x: Tensor) -> Tensor:
    if type(x) is Flow and x.note is not None:
        return x.note
    return np.ones(x.shape, bool) if isinstance(x, Surface) else np.not_equal(x, 0)


def _may_hold_nan(x: Tensor) -> bool:
    """Only an array or a plain node, of rank 0, is known to hold the same numbers next time."""
    return bool(getattr(x, "_rank", 0)) or has_nan(data_of(x))


def _is_float(x: Tensor) -> bool:
    return type(x) is float or (hasattr(x, "dtype") and x.dtype.kind == "f")


def _count_terms(
    op: Record, operands: Sequence[Tensor], masks: Sequence[Tensor], settings: Settings
) -> Tensor:
    ones = [np.ones(x.shape) if m is None else where(m, 1.0, 0.0) for x, m in zip(operands, masks)]
    return op(*ones, **settings)


def _without_unreached_terms(
    op: Record, operands: list[Tensor], masks: list[Tensor], settings: Settings, result: Tensor
) -> Tensor:
    """Redo a sum of products wherever all its inf and NaN factors meet unreached ones."""
    finite = [np.isfinite(x) if mask is None else mask for x, mask in zip(operands, masks)]
    cleaned = [where(ok, x, 0) if m is None else x for x, m, ok in zip(operands, masks, finite)]
    counts = [_count_terms(op, operands, each, settings) for each in (finite, masks)]
    return where(counts[0] == counts[1], op(*cleaned, **settings), result)
