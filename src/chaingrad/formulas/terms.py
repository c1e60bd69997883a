"""The normal form of an array: a sum of products of indexed factors, as in Σₖ 2 Aᵢₖ xₖ.

An index is an integer label. Free ones are 0 or more, and those that a term sums over are
negative. An axis of length 1, or one along which nothing changes, has no label at all.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from chaingrad.core.record import Record

Number: TypeAlias = int | Fraction
Axes: TypeAlias = Mapping[int, "Sum"]  # labels, with their lengths

next_atom = itertools.count().__next__
fresh_label = itertools.count(1000).__next__
# Equal atoms are one object, and whichever way round one was first written is the way it stays.
ATOMS: ContextVar[dict[Hashable, Atom]] = ContextVar("atoms")


class Role(Enum):
    """What an atom is, if not the result of a record."""

    VARIABLE = auto()
    SIZE = auto()
    INFINITY = auto()
    GROUP = auto()  # a sum in brackets
    SEALED = auto()  # the same, but never multiplied out
    RANGE = auto()  # i
    DELTA = auto()  # [i = j]
    PICK = auto()  # [argument = j]
    SLICE = auto()  # [argument + i = j]
    REVERSAL = auto()  # [n - 1 - i = j]


@dataclass(eq=False)
class Atom:
    """`op` of `args`, repeated over the `batch` axes, which are the arguments' first labels.

    An argument's further labels are the axes that `op` `reads` whole, as softmax reads a row.
    """

    op: Role | Record
    args: tuple[Sum, ...] = ()
    batch: tuple[Sum, ...] = ()
    reads: tuple[tuple[Sum, ...], ...] = ()
    gives: tuple[Sum, ...] = ()
    settings: Any = None
    is_symmetric: bool = False  # in its last two indices
    is_mask: bool = False
    order: int = field(default_factory=next_atom)

    @cached_property
    def depth(self) -> int:
        return 1 + max([f.atom.depth for arg in self.args for f in arg.factors()], default=0)

    @cached_property
    def lengths(self) -> tuple[Sum, ...]:
        return (*self.batch, *[length for length in self.gives if length != ONE])


class Factor(NamedTuple):
    atom: Atom
    indices: tuple[int, ...]
    power: Number = 1

    def renamed(self, labels: Mapping[int, int]) -> Factor:
        return Factor(self.atom, tuple([labels.get(i, i) for i in self.indices]), self.power)


Term: TypeAlias = tuple[Factor, ...]


class Sum:
    """Terms with their coefficients. It never changes."""

    def __init__(self, terms: Iterable[tuple[Term, Number]] = ()) -> None:
        collected: dict[Term, Number] = {}
        for term, coefficient in terms:
            collected[term] = collected[term] + coefficient if term in collected else coefficient
        self.terms = {term: plain(c) for term, c in collected.items() if c}

    def __add__(self, other: Sum) -> Sum:
        return Sum([*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: Sum) -> Sum:
        return self + other.times(-1)

    def times(self, number: Number) -> Sum:
        return self if number == 1 else Sum([(term, c * number) for term, c in self.terms.items()])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sum) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    def factors(self) -> Iterator[Factor]:
        return itertools.chain.from_iterable(self.terms)

    def each(self) -> list[Sum]:
        return [Sum([item]) for item in self.terms.items()]

    @cached_property
    def axes(self) -> Axes:
        return {i: length for i, length in axes_of(self.factors()).items() if i >= 0}

    @property
    def number(self) -> Number | None:
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def lone(self) -> Factor | None:
        """Its one factor, if it is nothing else."""
        (term, coefficient), *others = self.terms.items() or [((), 0)]
        is_lone = not others and coefficient == 1 == len(term) and not summed_in(term)
        return term[0] if is_lone and term[0].power == 1 else None

    def renamed(self, labels: Mapping[int, int]) -> Sum:
        """With other free labels, which must stay distinct."""
        if all(labels.get(i, i) == i for i in self.axes):
            return self
        return Sum(
            (canonical([factor.renamed(labels) for factor in term], summed_in(term)), coefficient)
            for term, coefficient in self.terms.items()
        )


def plain(number: Number) -> Number:
    return number if type(number) is int or number.denominator != 1 else number.numerator


def unsigned(number: Number) -> Number:
    return -number if number < 0 else number


@functools.lru_cache(maxsize=256)
def exact(x: float | Fraction) -> Number:
    """The number that a float was meant to be: 1/3, or 0.1."""
    simple = Fraction(x).limit_denominator(1000)
    is_simple = abs(float(simple) - float(x)) <= 4e-16 * abs(float(x))
    return plain(simple if is_simple and abs(float(x)) < 2**53 else Fraction(repr(float(x))))


def constant(number: Number) -> Sum:
    return Sum([((), number)])


ZERO, ONE = constant(0), constant(1)


def axes_of(factors: Iterable[Factor]) -> dict[int, Sum]:
    return {i: length for f in factors for i, length in zip(f.indices, f.atom.lengths)}


def summed_in(term: Iterable[Factor]) -> set[int]:
    return {i for factor in term for i in factor.indices if i < 0}


def canonical(factors: Sequence[Factor], summed: Collection[int]) -> Term:
    """The factors in a fixed order, with the `summed` labels numbered as a walk meets them."""
    labels: dict[int, int] = {}
    waiting = set(summed)

    def priority(factor: Factor) -> tuple[Any, ...]:
        known = [labels.get(i, i) for i in factor.indices if i not in waiting]
        places = [i in waiting for i in factor.indices]
        return not known, factor.atom.is_symmetric, factor.atom.order, known, places, factor.power

    while waiting:
        first = min([f for f in factors if not waiting.isdisjoint(f.indices)], key=priority)
        for i in first.indices:
            if i in waiting:
                waiting.remove(i)
                labels[i] = -1 - len(labels)
    ordered = [_in_order(factor.renamed(labels) if labels else factor) for factor in factors]
    return tuple(sorted(ordered, key=lambda f: (f.atom.order, f.indices, f.power)))


def _in_order(factor: Factor) -> Factor:
    if not factor.atom.is_symmetric:
        return factor
    return factor._replace(indices=(*factor.indices[:-2], *sorted(factor.indices[-2:])))


def of_factor(factor: Factor) -> Sum:
    return Sum([((_in_order(factor),), 1)])


def applied(
    op: Role | Record,
    args: Sequence[Sum] = (),
    reads: Sequence[Axes] = (),
    gives: Axes | None = None,
    settings: Hashable = None,
    *,
    is_mask: bool = False,
    commutes_with_transpose: bool = False,
    only_if_known: bool = False,
) -> Sum:
    """One atom. `reads` has the axes of each argument that it takes whole, and `gives` its own."""
    reads, gives, known = reads or [{}] * len(args), gives or {}, ATOMS.get()
    lengths = {
        i: n for arg, whole in zip(args, reads) for i, n in arg.axes.items() if i not in whole
    }
    batch = tuple(sorted(lengths))
    ways = [(order, 1) for order in (itertools.permutations(batch) if len(batch) < 4 else [batch])]
    ways += [(batch, -1)] * commutes_with_transpose
    keys = []
    for order, step in ways:
        renamed = [
            arg.renamed({i: place for place, i in enumerate([*order, *list(whole)[::step]])})
            for arg, whole in zip(args, reads)
        ]
        shapes = tuple([tuple(whole.values()) for whole in reads])
        keys.append((op, tuple(renamed), shapes, tuple(gives.values()), settings))
        if keys[-1] in known:
            break
    else:
        if only_if_known:
            return ZERO
        (order, step), key = ways[0], keys[0]
        atom = known[key] = Atom(op, key[1], tuple(map(lengths.__getitem__, order)), *key[2:])
        swapped = len(atom.lengths) == 2 and len(keys) == 2 and (not batch or not gives)
        atom.is_symmetric = keys[1] == key if swapped else op in (Role.DELTA, Role.REVERSAL)
        atom.is_mask = is_mask
        keys.append(key)
    own = [i for i in list(gives)[::step] if gives[i] != ONE]
    return of_factor(Factor(known[keys[-1]], (*order, *own)))


def atoms_in(sums: Iterable[Sum]) -> list[Atom]:
    """Every atom inside, oldest first."""
    found = dict.fromkeys([factor.atom for each in sums for factor in each.factors()])
    unvisited = list(found)
    for atom in unvisited:
        for inner in [factor.atom for arg in atom.args for factor in arg.factors()]:
            if inner not in found:
                found[inner] = None
                unvisited.append(inner)
    return sorted(found, key=lambda atom: atom.order)
