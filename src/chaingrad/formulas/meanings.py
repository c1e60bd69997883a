"""What each kind of record does to an expression. Their derivatives are the records' own rules."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from chaingrad.core import arithmetic as records
from chaingrad.core import structure
from chaingrad.core.arrays import FLOAT64, Settings, Shape
from chaingrad.core.record import Kind, Record
from chaingrad.formulas import identities as known
from chaingrad.formulas.identities import NUMPY, compared, raised, truth
from chaingrad.formulas.products import as_product, contract, opened
from chaingrad.formulas.sheet import SHEET
from chaingrad.formulas.symbols import (
    BOOL,
    INT64,
    MEANINGS,
    Dependence,
    Length,
    Lengths,
    Result,
    Size,
    Symbol,
    axes,
    each_length,
    example_of,
    is_unit,
    length_of,
    same_length,
    size,
)
from chaingrad.formulas.terms import ONE, ZERO, Role, Sum, applied, constant, exact, fresh_label
from chaingrad.ops import activations, elementwise, linalg, probabilities, reductions, scans
from chaingrad.ops.einsum import contract as einsum
from chaingrad.ops.joining import joined
from chaingrad.ops.selection import if_greater
from chaingrad.tracing.tape import fingerprint

TRUNCATE = Record("astype", Kind.ELEMENTWISE, np.trunc, None, text="trunc({0})")


@dataclass(frozen=True)
class Options:
    """A record's settings, as part of an atom."""

    key: Hashable
    settings: Settings = field(compare=False)


def means(*ops: Record | Kind) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(meaning: Callable[..., Any]) -> Callable[..., Any]:
        MEANINGS.update(dict.fromkeys(ops, meaning))
        return meaning

    return register


def broadcast_shapes(shapes: Sequence[Lengths]) -> Lengths:
    columns = itertools.zip_longest(*[shape[::-1] for shape in shapes], fillvalue=1)
    lengths = [[n for n in column if not is_unit(n)] or [1] for column in columns]
    return tuple([functools.reduce(same_length, each) for each in lengths[::-1]])


def right_aligned(x: Symbol, ndim: int) -> Sum:
    return x.expression.renamed({axis: axis + ndim - x.ndim for axis in range(x.ndim)})


def _options(settings: Settings) -> Options | None:
    for length in each_length(list(settings.values())):
        int(length)  # the formula is then for this size
    return Options(fingerprint(dict(settings)), settings) if settings else None


# Elementwise records


def _power(x: Sum, y: Sum) -> Sum:
    return applied(records.power, [x, y]) if y.number is None else raised(x, y.number)


def _share_of_greater(g: Sum, x: Sum, y: Sum) -> Sum:
    """A tie goes to one side whole, so that the formula needs no third case."""
    if x == y:
        return g.times(Fraction(1, 2))
    newest = [max([f.atom.order for f in side.factors()], default=-1) for side in (x, y)]
    if newest[0] == newest[1]:
        newest = [_leading(x - y), 0]
    relation = records.greater if newest[0] > newest[1] else records.greater_equal
    return contract([g, compared(relation, x, y)])


def _leading(s: Sum) -> Any:
    return s.terms[
        max(s.terms, key=lambda term: [(f.atom.order, f.indices, f.power) for f in term])
    ]


def _slope_of_sigmoid(x: Sum) -> Sum:
    return contract([known.sigmoid(x), ONE - known.sigmoid(x)])


_ALGEBRA: dict[Record, Callable[..., Sum]] = {
    records.add: lambda x, y: x + y,
    records.subtract: lambda x, y: x - y,
    records.negative: lambda x: x.times(-1),
    records.multiply: lambda x, y: contract([x, y]),
    records.divide: lambda x, y: contract([x, raised(y, -1)]),
    records.power: _power,
    records.where: known.chosen,
    records.gate: lambda x, taken: contract([x, truth(taken)]),
    NUMPY[np.square]: lambda x: raised(x, 2),
    NUMPY[np.sqrt]: lambda x: raised(x, Fraction(1, 2)),
    NUMPY[np.reciprocal]: lambda x: raised(x, -1),
    NUMPY[np.exp]: known.exp,
    NUMPY[np.expm1]: lambda x: known.exp(x) - ONE,
    NUMPY[np.log]: known.log,
    NUMPY[np.log1p]: lambda x: known.log(ONE + x),
    NUMPY[np.logaddexp]: lambda x, y: x + known.log(ONE + known.exp(y - x)),
    NUMPY[np.hypot]: lambda x, y: raised(raised(x, 2) + raised(y, 2), Fraction(1, 2)),
    NUMPY[np.abs]: known.absolute,
    elementwise.logistic: known.sigmoid,
    elementwise.sigmoid_slope: _slope_of_sigmoid,
    elementwise.sech_squared: lambda x: ONE - raised(applied(NUMPY[np.tanh], [x]), 2),
    elementwise.one_minus_square: lambda x: ONE - raised(x, 2),
    activations.soft_rectifier: known.softplus,
    activations.unit_step: lambda x: compared(records.greater, x, ZERO),
    if_greater: _share_of_greater,
}
_LOGIC: dict[Record, Callable[..., Sum]] = {
    NUMPY[np.logical_not]: known.negated,
    NUMPY[np.logical_and]: lambda x, y: contract([x, y]),
    NUMPY[np.logical_or]: lambda x, y: (
        x + y if ZERO in (x, y) else applied(NUMPY[np.logical_or], [x, y], is_mask=True)
    ),
}
_ON_MASKS = {
    records.add: np.logical_or, NUMPY[np.bitwise_or]: np.logical_or,
    NUMPY[np.bitwise_and]: np.logical_and, NUMPY[np.invert]: np.logical_not,
    NUMPY[np.bitwise_xor]: np.not_equal,
}  # fmt: skip
# Composites that a reader knows by name.
_NAMED = (activations.rectifier, activations.gaussian_unit)


@means(Kind.ELEMENTWISE, *_ALGEBRA, *_NAMED)
def _elementwise(op: Record, *xs: Symbol, **settings: Any) -> Any:
    if op.unwritten and not settings:
        return _unchanged(op, *xs)
    if op in _ON_MASKS and all(x.dtype is BOOL for x in xs):
        return _ON_MASKS[op](*xs)
    shape = broadcast_shapes([x.shape for x in xs])
    args = [right_aligned(x, len(shape)) for x in xs]
    numbers = [
        np.ones((), x.dtype) if a.number is None else x.dtype.type(a.number)
        for x, a in zip(xs, args)
    ]
    with np.errstate(all="ignore"):
        sample = np.asarray(op.forward(*numbers, **settings))
    if "dtype" in settings:
        is_cut = sample.dtype.kind in "iu" and xs[0].dtype is FLOAT64
        kept = applied(TRUNCATE, args) if is_cut else args[0]
        expression = truth(kept) if sample.dtype == bool else kept
    elif op in _ALGEBRA and not (op is NUMPY[np.reciprocal] and sample.dtype.kind != "f"):
        expression = _ALGEBRA[op](*args)
    elif op in _LOGIC:
        expression = _LOGIC[op](*map(truth, args))
    elif op.symbol:
        expression = compared(op, *args)
    elif all(arg.number is not None for arg in args) and np.isfinite(sample):
        expression = constant(exact(float(sample)))
    else:
        expression = applied(op, args, settings=_options(settings), is_mask=sample.dtype == bool)
    return Result(expression, shape, sample.dtype)


@means(records.stop)
def _stop(op: Record, x: Symbol) -> Result:
    is_kept = SHEET.get().keeps_stops and x.step.requires_grad
    return Result(applied(op, [x.expression]) if is_kept else x.expression, x.shape)


@means(Kind.COMPOSITE)
def _composite(op: Record, *xs: Symbol, **settings: Any) -> Any:
    return _unchanged(op, *xs) if op.unwritten else op.definition(*xs, **settings)  # type: ignore[misc]


def _unchanged(op: Record, x: Symbol, *unused: Symbol) -> Any:
    """Checks and numerical guards, which a formula leaves out."""
    return Result(x.expression, x.shape) if op is records.identity else records.identity(x)


# The same as their definitions, but for what those do about overflow, 0 / 0 and cancellation.
_PLAINLY: dict[Record, Callable[..., Any]] = {
    records.safeguard: lambda condition, fallback, x: x,
    elementwise.share: lambda x, norm: x / norm,
    elementwise.gap: lambda x, y: x - y,
    elementwise.direction: np.sign,
    reductions.center: lambda x, axes: x - np.mean(x, axes, keepdims=True),
    probabilities.log_normalized: lambda x: x - probabilities.log_total(x)[..., None],
    scans.others: lambda x, product: product[..., None] / x,
    linalg.det_slope: lambda a, det: det[..., None, None] * linalg.inv(a).mT,
    linalg.log_det: lambda a, signed: np.log(np.abs(linalg.det(a))),
    linalg.signed_log_det: lambda a: np.stack([np.sign(d := linalg.det(a)), np.log(np.abs(d))], -1),
    linalg.solve_columns: lambda a, b: linalg.inv(a) @ b,
}
for _op in _PLAINLY:
    MEANINGS[_op] = lambda op, *xs, **settings: _PLAINLY[op](*xs, **settings)


# Reductions and contractions


def _real_axes(x: Symbol, wanted: Sequence[int]) -> dict[int, Sum]:
    return {axis: length_of(x.shape[axis]) for axis in wanted if not is_unit(x.shape[axis])}


@means(Kind.REDUCTION)
def _reduction(op: Record, x: Symbol, axes: Shape, keepdims: bool) -> Result:
    over = _real_axes(x, axes)
    if op is structure.total:
        expression, dtype = contract([x.expression], over), INT64 if x.dtype is BOOL else None
    else:
        dtype = None if any(op.rules) else INT64
        trivial = x.expression if dtype is None else ZERO
        expression = applied(op, [x.expression], [over]) if over else trivial
    if keepdims:
        return Result(expression, structure.kept(x.shape, axes), dtype)
    rest = [axis for axis in range(x.ndim) if axis not in axes]
    renumbered = expression.renamed({old: new for new, old in enumerate(rest)})
    return Result(renumbered, tuple([x.shape[axis] for axis in rest]), dtype)


@means(einsum)
def _einsum(op: Record, *xs: Symbol, subscripts: str) -> Result:
    left, kept = subscripts.split("->")
    labels = {c: kept.index(c) if c in kept else fresh_label() for c in dict.fromkeys(left)}
    lengths: dict[str, Length] = {}
    parts = []
    for letters, x in zip(left.split(","), xs):
        for letter, n in zip(letters, x.shape):
            (lengths[letter],) = broadcast_shapes([(lengths.get(letter, 1),), (n,)])
        parts.append(x.expression.renamed({i: labels[letter] for i, letter in enumerate(letters)}))
    over = {labels[c]: length_of(n) for c, n in lengths.items() if c not in kept}
    dtype = np.result_type(*[x.dtype for x in xs])
    expression = contract(parts, over)
    shape = tuple([lengths[letter] for letter in kept])
    return Result(truth(expression) if dtype == BOOL else expression, shape, dtype)


@means(records.matmul)
def _matmul(op: Record, a: Symbol, b: Symbol) -> Any:
    same_length(a.shape[-1], b.shape[-min(2, b.ndim)])
    batch = "ABCDEFGH"[: max(a.ndim, b.ndim, 2) - 2]
    left, right = (f"{batch}ik"[-a.ndim :], f"{batch}kj"[-b.ndim :] if b.ndim > 1 else "k")
    subscripts = f"{left},{right}->{batch}{'i' * (a.ndim > 1)}{'j' * (b.ndim > 1)}"
    # With a batch, matmul's own rule merges axes, which would hide the indices.
    return (
        einsum(a, b, subscripts=subscripts) if batch else _einsum(op, a, b, subscripts=subscripts)
    )


# Rearrangements. Those with a key are in `selections.py`.


@means(structure.transpose)
def _transpose(op: Record, x: Symbol, axes: Shape) -> Result:
    renumbered = x.expression.renamed({old: new for new, old in enumerate(axes)})
    return Result(renumbered, tuple([x.shape[axis] for axis in axes]))


@means(structure.broadcast)
def _broadcast(op: Record, x: Symbol, shape: Lengths) -> Result:
    return Result(right_aligned(x, len(shape)), broadcast_shapes([shape, x.shape]))


@means(structure.reshape)
def _reshape(op: Record, x: Symbol, shape: Lengths) -> Result:
    if -1 in map(example_of, shape):
        missing = _missing_length(x.shape, shape)
        shape = tuple([missing if example_of(n) == -1 else n for n in shape])
    old, new = ([i for i, n in enumerate(s) if not is_unit(n)] for s in (x.shape, shape))
    if [example_of(x.shape[i]) for i in old] == [example_of(shape[i]) for i in new]:
        lengths = {j: same_length(x.shape[i], shape[j]) for i, j in zip(old, new)}
        shape = tuple([lengths.get(axis, 1) for axis in range(len(shape))])
        return Result(x.expression.renamed(dict(zip(old, new))), shape)
    same_length(math.prod(x.shape), math.prod(shape))
    coefficient, term = as_product(x.expression)
    factors, summed = opened(term)
    scalars = [factor for factor in factors if not factor.indices]
    array = contract([factor for factor in factors if factor.indices], summed)
    read, given = _real_axes(x, old), {i: length_of(shape[i]) for i in new}
    inner = array.lone
    if inner and inner.atom.op is op and list(inner.indices) == old:
        array, read = inner.atom.args[0], dict(enumerate(inner.atom.reads[0]))
    if [*map(SHEET.get().tied, read.values())] == [*map(SHEET.get().tied, given.values())]:
        array = array.renamed(dict(zip(read, given)))
    elif array.axes:
        array = applied(op, [array], [read], given)
    return Result(contract([*scalars, array]).times(coefficient), shape)


def _missing_length(old: Lengths, new: Lengths) -> Length:
    left, given = [n for n in old if not is_unit(n)], []
    for length in [n for n in new if example_of(n) != -1 and not is_unit(n)]:
        same = [
            i
            for i, n in enumerate(left)
            if SHEET.get().tied(length_of(n)) == SHEET.get().tied(length_of(length))
        ]
        if same:
            del left[same[0]]
        else:
            given.append(length)
    whole = functools.reduce(lambda a, b: a * b, left or [1])
    return whole // math.prod(given) if given else whole


@means(joined)
def _concatenate(op: Record, *xs: Symbol, axis: int, bounds: Lengths) -> Result:
    lengths = [
        functools.reduce(same_length, each)
        for each in zip(*[(*x.shape[:axis], 1, *x.shape[axis + 1 :]) for x in xs])
    ]
    shape = (*lengths[:axis], bounds[-1], *lengths[axis + 1 :])
    reads = [axes(x.shape) for x in xs]
    expression = applied(op, [x.expression for x in xs], reads, axes(shape), axis)
    return Result(expression, shape, np.result_type(*[x.dtype for x in xs]))


# Kernels, and whatever else is known only by its name


def _last_axes(x: Symbol, count: int) -> dict[int, Sum]:
    return {axis: length_of(x.shape[axis]) for axis in range(x.ndim - count, x.ndim)}


@means(probabilities.normalized)
def _softmax(op: Record, x: Symbol) -> Result:
    return Result(known.softmax(x.expression, _real_axes(x, [x.ndim - 1])), x.shape)


@means(probabilities.log_total)
def _logsumexp(op: Record, x: Symbol) -> Result:
    return Result(known.logsumexp(x.expression, _real_axes(x, [x.ndim - 1])), x.shape[:-1])


@means(linalg.inv, linalg.det)
def _of_matrix(op: Record, a: Symbol) -> Result:
    shape = a.shape if op is linalg.inv else a.shape[:-2]
    if is_unit(same_length(*a.shape[-2:])):
        return Result(raised(a.expression, -1 if op is linalg.inv else 1), shape, FLOAT64)
    square = dict.fromkeys(_last_axes(a, 2), length_of(a.shape[-1]))
    return Result(known.of_matrix(op, a.expression, square), shape, FLOAT64)


@means(scans.running_sum, scans.running_product, scans.product)
def _scan(op: Record, x: Symbol) -> Result:
    last, is_running = _last_axes(x, 1), op is not scans.product
    expression = applied(op, [x.expression], [last], last if is_running else {})
    return Result(expression, x.shape if is_running else x.shape[:-1], np.result_type(x.dtype, int))


@means(Kind.KERNEL, Kind.CONTRACTION, Kind.REARRANGEMENT, Kind.SCATTER, Kind.OPAQUE)
def opaque(op: Record, *xs: Symbol, **settings: Any) -> Any:
    """Its result has sizes of its own, until they meet others."""
    if op.unwritten:
        return _unchanged(op, *xs)
    options = _options(settings)
    with np.errstate(all="ignore"):
        example = np.asarray(op.forward(*[x.example for x in xs], **settings))
    args, reads = [x.expression for x in xs], [axes(x.shape) for x in xs]

    def length(axis: int) -> Size:
        expression = applied(Role.SIZE, args, reads, settings=(op, options, axis))
        return size(
            expression, example.shape[axis], max([x.dependence for x in xs]) and Dependence.SIZES
        )

    shape = tuple([1 if n == 1 else length(axis) for axis, n in enumerate(example.shape)])
    return Result(applied(op, args, reads, axes(shape), options), shape, example.dtype)
