"""Multiplying out where something then cancels, and pulling out what terms have in common."""

from collections.abc import Callable, Iterable

from chaingrad.formulas.identities import sigmoid
from chaingrad.formulas.products import argument, components, contract, opened
from chaingrad.formulas.terms import (
    ONE,
    ZERO,
    Atom,
    Factor,
    Role,
    Sum,
    Term,
    axes_of,
    fresh_label,
    unsigned,
)
from chaingrad.ops.elementwise import logistic

_MOST_TERMS = 40  # that are tried, so that no sum of sums grows exponentially
_PLACING = (Role.DELTA, Role.PICK, Role.SLICE)


def tidied(s: Sum) -> Sum:
    """The shortest of `s` as it is, with some terms multiplied out, and with all of them."""
    if not any(map(_can_open, s.factors())):
        return factored(s)
    if len(s.terms) > 1:
        s = sum([min(term, *_multiplied_out(term), key=_cost) for term in s.each()], ZERO)
    return min(factored(s), *_multiplied_out(s), key=_cost)


def _multiplied_out(s: Sum) -> list[Sum]:
    # Only brackets that share something with their surroundings can lead to a cancellation.
    seen, shared = set[Atom](), set[Atom]()
    for factor in s.factors():
        shared |= seen & _contents(factor.atom)
        seen |= _contents(factor.atom)
    summed = {f.atom for f in s.factors() if min(f.indices or [0]) < 0}

    def is_worth_opening(factor: Factor) -> bool:
        atom = factor.atom
        return atom.op is logistic or atom in summed or not shared.isdisjoint(_contents(atom))

    wide = _expanded(s, lambda factor: _can_open(factor) and is_worth_opening(factor))
    return [s] if wide is None else [factored(wide)]


def _can_open(factor: Factor) -> bool:
    atom = factor.atom
    is_sum = atom.op is Role.GROUP and len(atom.args[0].terms) > 1
    return factor.power == 1 and (is_sum or _is_mirrored_sigmoid(atom))


def _is_mirrored_sigmoid(atom: Atom) -> bool:
    return atom.op is logistic and next(iter(atom.args[0].terms.values())) < 0


def _expanded(s: Sum, opens: Callable[[Factor], bool]) -> Sum | None:
    """None if nothing cancels, or if it takes too many terms."""
    done, waiting, budget, cancels = [], list(s.terms.items())[::-1], _MOST_TERMS, False
    while waiting:
        term, coefficient = waiting.pop()
        factors, summed = opened(term)
        brackets = list(filter(opens, factors))
        if not brackets:
            done.append((term, coefficient))
            continue
        # Denominators go first, while the brackets that they may cancel are still whole.
        first = max(brackets, key=lambda f: any(x.power < 0 for x in f.atom.args[0].factors()))
        factors.remove(first)
        body = argument(first)
        body = ONE - sigmoid(body.times(-1)) if first.atom.op is logistic else body
        if (budget := budget - len(body.terms)) < 0:
            return None
        for part in body.each()[::-1]:
            product = contract([part, *factors], summed)
            before = {f.atom for f in (*part.factors(), *factors) if f.atom.op is not Role.DELTA}
            cancels |= not before <= {f.atom for f in product.factors()}
            waiting += product.times(coefficient).terms.items()
    result = Sum(done)
    return result if cancels or len(result.terms) < len(done) else None


def _contents(atom: Atom) -> set[Atom]:
    """It, and the atoms in its brackets and in theirs."""
    found = [atom]
    for each in found:
        if each.op is Role.GROUP and len(found) < 4 * _MOST_TERMS:
            found += {factor.atom for factor in each.args[0].factors()}.difference(found)
    return set(found)


def _cost(s: Sum) -> int:
    """Roughly its operations. What is in brackets is computed once, however often it is used."""
    atoms = set[Atom]().union(*[_contents(factor.atom) for factor in s.factors()])
    sums = [s, *[atom.args[0] for atom in atoms if atom.op is Role.GROUP]]
    factors = sum(1 + (factor.power != 1) for each in sums for factor in each.factors())
    return factors + sum(len(each.terms) for each in sums) + sum(map(_is_mirrored_sigmoid, atoms))


def factored(s: Sum) -> Sum:
    """With the factor that most terms share pulled out, as long as there is one."""
    if not 1 < len(s.terms) <= _MOST_TERMS:
        return s
    holders: dict[object, dict[Term, Factor]] = {}
    for term in s.terms:
        for factor in _movable(term):
            places = [i if i >= 0 else -1 - factor.indices.index(i) for i in factor.indices]
            key = (factor.atom, *places, factor.power > 0)
            holders.setdefault(key, {}).setdefault(term, factor)
    for held in sorted(holders.values(), key=len, reverse=True):
        if len(held) > 1 and (joined := _pulled_out(s, held)) is not None:
            rest = Sum(item for item in s.terms.items() if item[0] not in held)
            return joined + rest if len(joined.terms) > 1 else factored(joined + rest)
    return s


def _movable(term: Term) -> Iterable[Factor]:
    """Not what is inside a scalar such as xᵀ A x. And diag(p) − p pᵀ reads best as it is."""
    lengths = axes_of(term)
    free, summed = {i for i in lengths if i >= 0}, {i: n for i, n in lengths.items() if i < 0}
    placing = [f for f in term if f.atom.op in _PLACING and f.indices[-1] >= 0 and not f.atom.batch]
    is_plain = all(factor.atom.op is Role.DELTA for factor in placing)
    for part in components(term, summed):
        for factor in part:
            if summed.keys().isdisjoint(factor.indices):
                yield from [factor] * (placing in ([], [factor]))
            elif free <= axes_of(part).keys() and (factor in placing or is_plain):
                yield factor


def _pulled_out(s: Sum, held: dict[Term, Factor]) -> Sum | None:
    """The terms that hold a factor as one term, unless that would lose the matrix notation."""
    first = min(held.values(), key=lambda factor: unsigned(factor.power))
    common = first.renamed({i: fresh_label() for i in first.indices if i < 0})
    over = {i: n for i, n in axes_of([common]).items() if i not in first.indices}
    inside = ZERO
    for term, factor in held.items():
        labels = dict(zip(factor.indices, common.indices))
        rest = [f._replace(power=f.power - common.power * (f is factor)) for f in term]
        factors, summed = opened(tuple([f.renamed(labels) for f in rest if f.power]))
        part = contract(factors, summed)
        if not over.keys() <= part.axes.keys() or (not factors and len(held) < len(s.terms)):
            return None
        inside += part.times(s.terms[term])
    widest = max(len(term.axes) for term in inside.each() or [ZERO])
    if len(inside.axes) > max(2, len(s.axes)) or (over and len(inside.axes) > widest):
        return None
    return contract([common, factored(inside)], over)
