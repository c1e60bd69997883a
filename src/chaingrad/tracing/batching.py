"""Batched: a stand-in for one example that holds them all, with a rule per kind of record."""

import functools
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import matmul
from chaingrad.core.arrays import Data, DType, Settings, Shape, Tensor
from chaingrad.core.expansion import primitives_of
from chaingrad.core.following import CannotFollow
from chaingrad.core.indexing import (
    Key,
    Patch,
    filled,
    index,
    items_of,
    placement,
    scatter,
    scatter_patches,
)
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind, Record, StandIn
from chaingrad.core.structure import broadcast, reshape, transpose
from chaingrad.core.surface import Surface
from chaingrad.ops.einsum import contract
from chaingrad.ops.selection import at_set

# rule(op, count, inputs, settings) gives the results of all the examples, along a first axis.
Rule = Callable[[Record, int, Sequence[Tensor], Settings], Tensor]


class Batched(Surface):
    """`whole` is an array or a Value whose first axis runs over the examples."""

    __slots__ = ("whole",)
    _rank = 2

    def __init__(self, whole: Tensor) -> None:
        self.whole = whole

    @property
    def shape(self) -> Shape:
        return self.whole.shape[1:]  # type: ignore[no-any-return]

    @property
    def dtype(self) -> DType:
        return self.whole.dtype  # type: ignore[no-any-return]

    def _plain(self, how: str, advice: str | None = None) -> Data:
        raise CannotFollow(f"{how} needs one example's numbers, but this holds many.")

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        rule = _rule_for(op, inputs, settings)
        if rule is None:
            return op.precise(*inputs, **settings)  # type: ignore[misc]
        return Batched(rule(op, self.whole.shape[0], inputs, settings))


def _rule_for(op: Record, inputs: Sequence[Tensor], settings: Settings) -> Rule | None:
    """A composite stays whole where it can, since its rule knows about kinks and tails."""
    if op.trailing:
        return _kernel
    if op.kind is not Kind.COMPOSITE:
        return _RULES[op.kind]
    has_axes = settings.get("axes", settings.get("axis")) is not None
    if has_axes and len(inputs) == 1 and op.differentiates(0) and not op.variadic:
        return _along_axes
    return _elementwise if not settings and not op.variadic and _is_elementwise(op) else None


@functools.cache
def _is_elementwise(op: Record) -> bool:
    squares = [np.ones((2, 2))] * len(op.rules)
    try:
        return all(x.kind is Kind.ELEMENTWISE for x in primitives_of(op, squares, {}))
    except (ValueError, IndexError):  # it takes operands of different shapes
        return False


def aligned(x: Tensor, ndim: int) -> Tensor:
    """So that it broadcasts against examples of `ndim` axes, with the batch before those."""
    if type(x) is not Batched:
        return x
    missing = ndim - x.ndim
    return reshape(x.whole, shape=(len(x.whole), *[1] * missing, *x.shape)) if missing else x.whole


def whole(x: Tensor, count: int) -> Tensor:
    """With a batch axis, even if it is the same for all."""
    if type(x) is Batched:
        return x.whole
    return broadcast(x if isinstance(x, StandIn) else np.asarray(x), shape=(count, *np.shape(x)))


def _elementwise(op: Record, count: int, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
    ndim = max([getattr(x, "ndim", 0) for x in inputs])
    return op(*[aligned(x, ndim) for x in inputs], **settings)


def _along_axes(op: Record, count: int, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
    """Reductions and rearrangements: their settings say which axes, and those move up by one."""
    moved, ndim = dict(settings), inputs[0].ndim
    for name in {"axis", "axes"} & settings.keys():
        axes = settings[name]
        moved[name] = axes + 1 if type(axes) is int else tuple([axis % ndim + 1 for axis in axes])
    if op is transpose:
        moved["axes"] = (0, *moved["axes"])
    if "key" in settings:
        moved["key"] = (slice(None), *items_of(settings["key"]))
    if op is reshape or op is broadcast:
        shape = settings["shape"]
        shape = np.empty(inputs[0].shape, []).reshape(shape).shape if -1 in shape else shape
        operand = aligned(inputs[0], len(shape)) if op is broadcast else inputs[0].whole
        return op(operand, shape=(count, *shape))
    return op(*[whole(x, count) for x in inputs], **moved)


def _kernel(op: Record, count: int, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
    ndims = [np.ndim(x) for x in inputs]
    if ndims[0] < op.trailing or (op.kind is Kind.KERNEL and len(set(ndims)) > 1):
        return _one_by_one(op, count, inputs, settings)
    return op(*[whole(x, count) for x in inputs], **settings)


def _one_by_one(op: Record, count: int, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
    examples = ([x.whole[i] if type(x) is Batched else x for x in inputs] for i in range(count))
    return np.stack([op(*example, **settings) for example in examples])


def _contraction(op: Record, count: int, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
    if op is matmul:
        return _matrix_product(count, *inputs)
    if op is not contract:
        return _one_by_one(op, count, inputs, settings)
    left, result = settings["subscripts"].split("->")
    letter = next(c for c in string.ascii_letters if c not in left)
    terms = [letter * (type(x) is Batched) + term for x, term in zip(inputs, left.split(","))]
    operands = [x.whole if type(x) is Batched else x for x in inputs]
    return op(*operands, subscripts=f"{','.join(terms)}->{letter}{result}")


def _matrix_product(count: int, a: Tensor, b: Tensor) -> Tensor:
    """Where one side is shared, it is one product for all the examples."""
    if type(b) is not Batched and b.ndim <= 2:
        rows = (
            reshape(a.whole, shape=(a.whole.size // max(a.shape[-1], 1), a.shape[-1]))
            if a.ndim > 1 and a.shape[-1]
            else a.whole
        )
        return reshape(matmul(rows, b), shape=(*a.whole.shape[:-1], *b.shape[1:]))
    if type(a) is not Batched and a.ndim <= 2 and b.ndim == 1:
        return matmul(b.whole, a.T)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    left, right = (aligned(x, max(left.ndim, right.ndim)) for x in (left, right))
    product = left * right if left.shape[-1] == 1 else matmul(left, right)
    sizes = (*a.shape[-2:-1], *b.shape[1:][-1:])
    return reshape(product, shape=(*product.shape[:-2], *sizes))


# Keys that hold arrays


class _Selection:
    """`key` picks from every example of an array, and gives the batch and the arrays' axes first.

    For one example NumPy would put those axes at `start`.
    """

    def __init__(self, count: int, shape: Shape, key: Key) -> None:
        items: list[Any] = []
        for item in items_of(key):
            is_mask = getattr(item, "dtype", None) == np.bool_
            if is_mask and (type(item) is Batched or not item.ndim):
                raise CannotFollow("x[mask] may have another shape in each example.")
            items += np.nonzero(data_of(item)) if is_mask else [item]
        arrays, self.start = placement(items, len(shape))
        self.ndim = max([np.ndim(items[i]) for i in arrays], default=0)
        if not self.ndim and Batched not in map(type, items):
            self.key = (slice(None), *items)
            return
        examples = np.arange(count).reshape(count, *[1] * self.ndim)
        self.key = (examples, *[aligned(x, self.ndim) for x in items])

    def order(self, ndim: int) -> list[int]:
        """The transposition from what `key` gives to what each example would."""
        rest = list(range(1 + self.ndim, ndim))
        return [0, *rest[: self.start], *range(1, 1 + self.ndim), *rest[self.start :]]

    def taken(self, x: Tensor) -> Tensor:
        return transpose(x, axes=tuple(self.order(x.ndim))) if self.start and self.ndim else x

    def given(self, x: Tensor) -> Tensor:
        axes = tuple(np.argsort(self.order(x.ndim)).tolist())
        return transpose(x, axes=axes) if self.start and self.ndim else x


def _gather(op: Record, count: int, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
    x = inputs[0]
    selection = _Selection(count, x.shape, filled(settings["key"], inputs))
    if type(x) is Batched:
        return selection.taken(index(x.whole, selection.key))
    # One table serves them all, as an embedding's does.
    shared = reshape(x, shape=(1, *x.shape))
    return selection.taken(index(shared, (np.zeros_like(selection.key[0]), *selection.key[1:])))


def _scatter(op: Record, count: int, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
    if op is scatter:
        shape = settings["shape"]
        selections = [_Selection(count, shape, filled(key, inputs)) for key in settings["keys"]]
        patches = [Patch(s.given(whole(x, count)), s.key) for s, x in zip(selections, inputs)]
        return scatter_patches((count, *shape), patches)
    x, values = inputs[:2]
    selection = _Selection(count, x.shape, filled(settings["key"], inputs))
    values = (
        selection.given(whole(values, count))
        if np.ndim(values) or type(values) is Batched
        else values
    )
    return at_set(whole(x, count), selection.key, values)


_RULES: dict[Kind, Rule] = {
    Kind.ELEMENTWISE: _elementwise,
    Kind.REDUCTION: _along_axes,
    Kind.REARRANGEMENT: _along_axes,
    Kind.CONTRACTION: _contraction,
    Kind.GATHER: _gather,
    Kind.SCATTER: _scatter,
    Kind.KERNEL: _one_by_one,  # one that takes stacks says so, by `trailing`
    Kind.OPAQUE: _one_by_one,
}
