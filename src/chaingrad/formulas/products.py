"""Multiplying, summing over labels, and raising to a power. Sums stay in their brackets."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import TypeAlias

from chaingrad.core.record import Record
from chaingrad.formulas.terms import (
    ONE,
    ZERO,
    Axes,
    Factor,
    Number,
    Role,
    Sum,
    Term,
    applied,
    axes_of,
    canonical,
    constant,
    exact,
    fresh_label,
    plain,
    summed_in,
    unsigned,
)

Parts: TypeAlias = list[Sum | Factor]
# rule(factor, the term's other factors, the labels that it sums over) gives the parts of an equal
# product, or None. It may remove from the last the labels that it has summed away.
Rewrite: TypeAlias = Callable[[Factor, list[Factor], dict[int, Sum]], Parts | None]

REWRITES: dict[Role | Record, list[Rewrite]] = {}
POSITIVE: set[Role | Record] = {Role.SIZE}


def rewrites(*ops: Role | Record) -> Callable[[Rewrite], Rewrite]:
    def register(rule: Rewrite) -> Rewrite:
        for op in ops:
            REWRITES.setdefault(op, []).append(rule)
        return rule

    return register


def opened(term: Term) -> tuple[list[Factor], dict[int, Sum]]:
    """Its factors with unused labels in place of the summed ones, and those labels."""
    labels = {i: fresh_label() for i in summed_in(term)}
    if not labels:
        return list(term), {}
    lengths = axes_of(term)
    return [f.renamed(labels) for f in term], {new: lengths[old] for old, new in labels.items()}


def contract(parts: Iterable[Sum | Factor], over: Axes | None = None) -> Sum:
    """The product of `parts`, summed `over` some labels."""
    coefficient: Number = 1
    summed, powers = dict(over or {}), Counter[tuple[object, ...]]()
    for part in parts:
        factors = [part]
        if isinstance(part, Sum):
            number, term = as_product(part)
            factors, inner = opened(term)  # type: ignore[assignment]
            coefficient *= number
            summed |= inner
        for atom, indices, exponent in factors:  # type: ignore[misc]
            if atom.is_symmetric:
                indices = (*indices[:-2], *sorted(indices[-2:]))
            powers[atom, indices] += exponent  # type: ignore[assignment]
    if not coefficient:
        return ZERO
    if type(coefficient) is Fraction and coefficient.denominator > 2**64:
        coefficient = exact(coefficient)
    return _simplified(
        [
            Factor(atom, indices, 1 if atom.is_mask and exponent > 0 else plain(exponent))  # type: ignore[arg-type,attr-defined]
            for (atom, indices), exponent in powers.items()
            if exponent
        ],
        summed,
    ).times(coefficient)


def _simplified(factors: list[Factor], summed: dict[int, Sum]) -> Sum:
    if unused := summed.keys() - {i for factor in factors for i in factor.indices}:
        return contract([*factors, *map(summed.pop, sorted(unused))], summed)
    for i, factor in enumerate(factors):
        for rule in REWRITES.get(factor.atom.op, ()):
            parts = rule(factor, factors[:i] + factors[i + 1 :], summed)
            if parts is not None:
                is_whole = len(parts) == 1 and not summed and isinstance(parts[0], Sum)
                return parts[0] if is_whole else contract(parts, summed)  # type: ignore[return-value]
    return _with_repeats_merged(factors, summed) or Sum([(canonical(factors, summed), 1)])


def components(factors: Sequence[Factor], summed: Axes) -> list[list[Factor]]:
    """The factors, in the smallest sets that share no summed label."""
    found: list[list[Factor]] = []
    for factor in factors:
        shared = summed.keys() & factor.indices
        joined = [c for c in found if any(not shared.isdisjoint(f.indices) for f in c)]
        found = [c for c in found if c not in joined]
        found.append([*[f for c in joined for f in c], factor])
    return found


def _closed(factors: list[Factor], summed: Axes) -> Sum:
    return Sum([(canonical(factors, summed.keys() & axes_of(factors).keys()), 1)])


def _with_repeats_merged(factors: list[Factor], summed: Axes) -> Sum | None:
    """(Σ x²) / √(Σ x²) is √(Σ x²), although only one of the two is in brackets."""
    if not summed or len(parts := components(factors, summed)) < 2:
        return None
    powers: dict[Sum, Number] = {}
    for part in parts:
        base, exponent = _closed(part, summed), part[0].power
        if len(part) > 1 or not summed.keys().isdisjoint(part[0].indices):
            exponent = 1
        elif part[0].atom.op is Role.GROUP:
            base = argument(part[0])
        else:
            base = _closed([part[0]._replace(power=1)], {})
        powers[base] = powers.get(base, 0) + exponent
    if len(powers) == len(parts):
        return None
    return contract([power(base, exponent) for base, exponent in powers.items()])


def as_product(s: Sum) -> tuple[Number, Term]:
    """`s` as one term. A sum and its negative share their brackets."""
    if len(s.terms) < 2:
        term, coefficient = next(iter(s.terms.items()), ((), 0))
        return coefficient, term
    common = content(s)
    s = s.times(1 / Fraction(common))
    if not (group := applied(Role.GROUP, [s], only_if_known=True)).terms:
        group = applied(Role.GROUP, [s.times(-1)], only_if_known=True)
        if group.terms or max(s.terms.values()) < 0:
            common, s = -common, s.times(-1)
        group = applied(Role.GROUP, [s])
    return common, next(iter(group.terms))


def content(s: Sum) -> Number:
    """The positive number that a careful person would pull out of a sum."""
    sizes = {unsigned(coefficient) for coefficient in s.terms.values()}
    if len(sizes) == 1:
        return sizes.pop()
    return math.gcd(*sizes) if all(type(size) is int for size in sizes) else 1  # type: ignore[arg-type]


def power(s: Sum, exponent: Number) -> Sum:
    if exponent in (0, 1) or (exponent > 0 and not s.terms):
        return s if exponent else ONE
    if not s.terms:
        return applied(Role.INFINITY, settings="inf")
    coefficient, term = as_product(s)
    factors, summed = opened(term)
    is_whole = exponent.denominator == 1
    parts: Parts = [_power_of_number(coefficient if is_whole else unsigned(coefficient), exponent)]
    bases = []  # what cannot be raised factor by factor
    for first, *others in components(factors, summed):
        is_sum = others or not summed.keys().isdisjoint(first.indices)
        if not is_sum and (is_whole or first.atom.op in POSITIVE):
            parts.append(first._replace(power=first.power * exponent))
        else:
            bases.append(_closed([first, *others], summed))
    if not is_whole:  # √(x y) is not √x √y where both are negative
        bases = [contract(bases).times(-1 if coefficient < 0 else 1)]
    for base in bases:
        if base != ONE:
            factor = base.lone or applied(Role.GROUP, [base]).lone
            assert factor is not None
            parts.append(factor._replace(power=exponent))
    return contract(parts)


def _power_of_number(number: Number, exponent: Number) -> Sum | Factor:
    if exponent.denominator == 1:
        return constant(Fraction(number) ** exponent.numerator)
    root = exact(float(number) ** float(exponent))
    if root.denominator <= 1000 or number.denominator != 1:
        return constant(root)
    return next(applied(Role.GROUP, [constant(number)]).factors())._replace(power=exponent)


def argument(factor: Factor, position: int = 0, whole: Sequence[int] | None = None) -> Sum:
    """An argument of the factor's atom, in the factor's labels and `whole` for those it reads."""
    count = len(factor.atom.batch)
    labels = [*factor.indices[:count], *(factor.indices[count:] if whole is None else whole)]
    arg, new = factor.atom.args[position], dict(enumerate(labels))
    if len(set(labels)) == len(labels):
        return arg.renamed(new)
    on_diagonal = ZERO  # where factors may now meet
    for term, coefficient in arg.terms.items():
        factors, summed = opened(term)
        on_diagonal += contract([f.renamed(new) for f in factors], summed).times(coefficient)
    return on_diagonal


def sealed(s: Sum) -> Sum:
    """The same, as something that simplification does not look into."""
    return s if s.number is not None or s.lone else applied(Role.SEALED, [s])


def delta(i: int, j: int, length: Sum) -> Sum:
    return applied(Role.DELTA, gives={i: length, j: length}, is_mask=True)


@rewrites(Role.GROUP)
def _drop_brackets(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    body = factor.atom.args[0]
    if factor.power == 1 and (len(body.terms) == 1 or not (others or summed)):
        return [argument(factor), *others]
    if factor.power.denominator == 1 and len(body.terms) == 1:
        coefficient, term = as_product(body)
        if coefficient != 1 or not summed_in(term):
            return [power(argument(factor), factor.power), *others]
    return None


@rewrites(Role.DELTA)
def _identify(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    kept, gone = sorted(factor.indices, key=lambda i: (i in summed, i))
    if factor.power < 0 or not (gone in summed or gone == kept or gone in axes_of(others)):
        return None
    renamed: Parts = [other.renamed({gone: kept}) for other in others]
    return renamed if gone == kept or summed.pop(gone, None) is not None else [factor, *renamed]
