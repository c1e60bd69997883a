"""What is known of particular functions: enough to recognise σ, softmax and log-sum-exp."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from chaingrad.core import arithmetic
from chaingrad.core.dispatch import TABLE
from chaingrad.core.record import Record
from chaingrad.formulas.products import (
    POSITIVE,
    Parts,
    argument,
    as_product,
    contract,
    delta,
    opened,
    power,
    rewrites,
)
from chaingrad.formulas.terms import (
    ONE,
    ZERO,
    Axes,
    Factor,
    Number,
    Role,
    Sum,
    applied,
    axes_of,
    constant,
    fresh_label,
)
from chaingrad.ops.activations import rectifier, soft_rectifier
from chaingrad.ops.elementwise import logistic
from chaingrad.ops.linalg import det, inv, log_det
from chaingrad.ops.probabilities import log_total, normalized
from chaingrad.ops.selection import maximum

NUMPY: Any = TABLE  # by NumPy's function, its record
EXP, LOG, ABS, SIGN, NOT = (NUMPY[f] for f in (np.exp, np.log, np.abs, np.sign, np.logical_not))
POSITIVE |= {EXP, ABS, logistic, normalized}
_OPPOSITES = {
    arithmetic.less: arithmetic.greater_equal,
    arithmetic.less_equal: arithmetic.greater,
    arithmetic.equal: arithmetic.not_equal,
}
_OPPOSITES |= {opposite: relation for relation, opposite in _OPPOSITES.items()}


def exp(u: Sum) -> Sum:
    parts = []
    for term, coefficient in u.terms.items():
        factor = Sum([(term, 1)]).lone
        if factor and factor.atom.op is LOG:
            return contract(
                [power(argument(factor), coefficient), exp(u - Sum([(term, coefficient)]))]
            )
        if (
            factor
            and factor.atom.op is log_total
            and coefficient < 0
            and coefficient.denominator == 1
        ):
            parts.append((factor, -coefficient))
    for factor, count in parts:
        (lengths,) = factor.atom.reads
        for labels in itertools.permutations(u.axes.keys() - factor.indices, len(lengths)):
            scores = argument(factor, whole=labels)
            rest = u - (scores - contract([factor])).times(count)
            if len(rest.terms) < len(u.terms) - 1:
                chances = softmax(scores, dict(zip(labels, lengths)))
                return contract([power(chances, count), exp(rest)])
    return applied(EXP, [u]) if u.terms else ONE


def log(s: Sum) -> Sum:
    if (u := _beside_one(s)) is not None:
        return softplus(u)
    coefficient, term = as_product(_with_sums_of_exp(s))
    factors, summed = opened(term)
    if len(factors) == 2 and coefficient == 1 and len(summed) == 1:
        for pick, other in (factors, factors[::-1]):  # choosing and a function commute
            if pick.atom.op is Role.PICK and pick.indices[-1] in summed and pick.power == 1:
                return contract([pick, log(contract([other]))], summed)
    found, rest = ZERO, []
    for factor in factors:
        known = None if summed.keys() & factor.indices else _log_of(factor)
        found += ZERO if known is None else known.times(factor.power)
        rest += [factor] * (known is None)
    if not found.terms:
        return ZERO if s == ONE else applied(LOG, [s])
    return found + log(contract(rest, summed).times(coefficient))


def _log_of(factor: Factor) -> Sum | None:
    atom = factor.atom
    if atom.op is EXP:
        return argument(factor)
    own = factor.indices[len(atom.batch) :]
    if atom.op is normalized and len(set(factor.indices)) == len(factor.indices):
        return argument(factor) - logsumexp(argument(factor), dict(zip(own, atom.gives)))
    if atom.op is ABS and (inner := argument(factor).lone) and inner.atom.op is det:
        axes = {fresh_label(): length for length in inner.atom.reads[0]}
        return of_matrix(log_det, argument(inner, whole=list(axes)), axes)
    return None


def raised(s: Sum, exponent: Number) -> Sum:
    """`power`, for which 1 + exp(u) or Σ exp(u) in a denominator has a name."""
    if exponent > 0:
        return power(s, exponent)
    if (u := _beside_one(s)) is not None:
        return power(sigmoid(u.times(-1)), -exponent)
    return power(_with_sums_of_exp(s), exponent)


def _beside_one(s: Sum) -> Sum | None:
    """u, if `s` is 1 + exp(u)."""
    other = (s - ONE).lone
    return argument(other) if other and other.atom.op is EXP and len(s.terms) == 2 else None


def _with_sums_of_exp(s: Sum) -> Sum:
    if len(s.terms) == 1:
        coefficient, term = as_product(s)
        factors, summed = opened(term)
        for factor in [f for f in factors if f.atom.op is EXP]:
            others = [other for other in factors if other is not factor]
            own = {i: summed[i] for i in factor.indices if i in summed and i not in axes_of(others)}
            if own:
                rest = {i: length for i, length in summed.items() if i not in own}
                whole = exp(logsumexp(argument(factor), own))
                return contract([whole, *others], rest).times(coefficient)
    return s


def _shift(u: Sum, axes: Axes) -> Sum:
    """The terms that are constant along `axes`, such as a maximum that was taken off for safety."""
    return sum([term for term in u.each() if axes.keys().isdisjoint(term.axes)], ZERO)


def _split(u: Sum, axes: Axes) -> tuple[Axes, Sum]:
    """The axes along which `u` changes, and how many elements the others have."""
    changing = {i: length for i, length in axes.items() if i in u.axes}
    return changing, contract([length for i, length in axes.items() if i not in changing])


def logsumexp(u: Sum, axes: Axes) -> Sum:
    (axes, repeats), shift = _split(u, axes), _shift(u, axes)
    return shift + log(repeats) + (applied(log_total, [u - shift], [axes]) if axes else ZERO)


def softmax(u: Sum, axes: Axes) -> Sum:
    axes, repeats = _split(u, axes)
    chances = applied(normalized, [u - _shift(u, axes)], [axes], axes) if axes else ONE
    return contract([chances, power(repeats, -1)])


def sigmoid(u: Sum) -> Sum:
    return applied(logistic, [u]) if u.terms else power(constant(2), -1)


def softplus(u: Sum) -> Sum:
    mirrored = applied(soft_rectifier, [u.times(-1)], only_if_known=True)
    return mirrored + u if mirrored.terms else applied(soft_rectifier, [u])


def absolute(u: Sum) -> Sum:
    is_positive = all(c > 0 for c in u.terms.values()) and all(
        factor.atom.op in POSITIVE or factor.power % 2 == 0 for factor in u.factors()
    )
    return u if is_positive else applied(ABS, [u])


def of_matrix(op: Record, a: Sum, axes: Axes) -> Sum:
    """An inverse or a determinant."""
    return applied(op, [a], [axes], axes if op is inv else {}, commutes_with_transpose=True)


def compared(relation: Record, a: Sum, b: Sum) -> Sum:
    if (difference := (a - b).number) is not None:
        return constant(int(relation.forward(difference, 0)))
    if a.number is not None and relation.symbol:
        mirrored = relation.symbol.translate(str.maketrans("<>", "><"))
        relation, a, b = next(r for r in _OPPOSITES if r.symbol == mirrored), b, a
    return applied(relation, [a, b], is_mask=True)


def truth(s: Sum) -> Sum:
    """1 where `s` is not 0."""
    coefficient, term = as_product(s)
    is_mask = coefficient == 1 and all(f.atom.is_mask and min(f.indices or [0]) >= 0 for f in term)
    return s if is_mask else compared(arithmetic.not_equal, s, ZERO)


def negated(mask: Sum) -> Sum:
    if mask.number is not None:
        return ONE - mask
    if (factor := mask.lone) and factor.atom.op in _OPPOSITES:
        return compared(_OPPOSITES[factor.atom.op], argument(factor), argument(factor, 1))
    if factor and factor.atom.op is NOT:
        return argument(factor)
    return applied(NOT, [mask], is_mask=True)


def chosen(condition: Sum, a: Sum, b: Sum) -> Sum:
    mask = truth(condition)
    if mask.number is not None or a == b:
        return a if mask.number else b
    if not a.terms or not b.terms:
        return contract([mask, a] if a.terms else [negated(mask), b])
    return applied(arithmetic.where, [mask, a, b])


# Rewrites of products


def _without(factors: Sequence[Factor], factor: Factor) -> list[Factor]:
    return [other for other in factors if other is not factor]


@rewrites(EXP)
def _join_exponents(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    u = argument(factor)
    if factor.power != 1:
        return [exp(u.times(factor.power)), *others]
    for other in [f for f in others if set(f.indices) <= set(factor.indices)]:
        rest = _without(others, other)
        if other.atom.op is EXP:
            return [exp(u + argument(other).times(other.power)), *rest]
        if other.atom.op is logistic and other.power >= 1 and argument(other) == u.times(-1):
            return [sigmoid(u), other._replace(power=other.power - 1), *rest]
    return None


@rewrites(normalized)
def _chances_add_up(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    return _sums_to_one(factor, factor.indices[len(factor.atom.batch) :], others, summed)


def _sums_to_one(
    factor: Factor, labels: Sequence[int], others: list[Factor], summed: dict[int, Sum]
) -> Parts | None:
    elsewhere = axes_of(others)
    if factor.power != 1 or not all(
        i in summed and i not in elsewhere and factor.indices.count(i) == 1 for i in labels
    ):
        return None
    for i in labels:
        del summed[i]
    return [*others]


@rewrites(Role.PICK, Role.SLICE, Role.REVERSAL)
def _one_place_each(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    atom, place = factor.atom, factor.indices[-1]
    for other in others:
        if other.atom.op is atom.op is Role.PICK and other.indices[-1] == place:
            a, b = atom.args[0].number, other.atom.args[0].number
            if a is not None and b is not None and a != b and (a < 0) == (b < 0):
                return [ZERO]
        elif other.atom is atom and atom.op is not Role.PICK:
            parts = _cancel_over(factor, other, others, summed, atom.is_symmetric)
            if parts is not None:
                return parts
    return _sums_to_one(factor, [place], others, summed)


def _cancel_over(
    a: Factor, b: Factor, others: list[Factor], summed: dict[int, Sum], either_axis: bool
) -> Parts | None:
    """Σₖ aᵢₖ bⱼₖ as [i = j], if nothing else has k."""
    rest = _without(others, b)
    if a.power != 1 or b.power != 1 or len(a.indices) != 2 or len({*a.indices, *b.indices}) != 3:
        return None
    for step, other_step in itertools.product((1, -1)[: 1 + either_axis], repeat=2):
        (i, k), (j, shared) = a.indices[::step], b.indices[::other_step]
        if k == shared and k in summed and k not in axes_of(rest):
            del summed[k]
            return [delta(i, j, axes_of([a])[i]), *rest]
    return None


@rewrites(inv)
def _cancel_inverse(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    if len(factor.indices) != 2 or factor.atom.batch:
        return None
    body = factor.atom.args[0]
    matrix = body.lone or applied(Role.GROUP, [body], only_if_known=True).lone
    for other in others:
        if matrix and other.atom is matrix.atom and len(matrix.indices) == 2:
            turned = other._replace(indices=other.indices[:: 1 if matrix.indices[0] else -1])
            rest = [turned, *_without(others, other)]
            for step in (1, -1):
                a, b = (f._replace(indices=f.indices[::step]) for f in (factor, turned))
                parts = _cancel_over(a, b, [b, *rest[1:]], summed, matrix.atom.is_symmetric)
                if parts is not None:
                    return parts
    return None


@rewrites(ABS)
def _even_power(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    if factor.power.denominator != 1:
        return None
    u = argument(factor)
    if factor.power % 2 == 0:
        return [power(u, factor.power), *others]
    for other in others:
        if other.atom.op is SIGN and other.power == 1 and argument(other) == u:
            return [power(u, factor.power), *_without(others, other)]
    return None


@rewrites(rectifier, maximum)
def _already_zero(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    """max(u, 0) needs no [u > 0] beside it."""
    args = [argument(factor, i) for i in range(len(factor.atom.args))]
    if factor.power < 0 or (len(args) == 2 and ZERO not in args):
        return None
    for other in [f for f in others if f.atom.op is arithmetic.greater]:
        if argument(other, 1) == ZERO and argument(other) == sum(args, ZERO):
            return [factor, *_without(others, other)]
    return None
