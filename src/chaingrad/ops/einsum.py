"""Einstein summation. An operand's gradient is the same sum, with `g` in that operand's place."""

import functools
import string
from typing import Any

import numpy as np

from chaingrad.core.arrays import LARGE, Tensor
from chaingrad.core.dispatch import implements
from chaingrad.core.record import Kind, Record
from chaingrad.core.structure import broadcast, reshape
from chaingrad.ops.composing import tensor

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _contract(*operands: Tensor, subscripts: str) -> Tensor:
    if len(operands) == 1 or sum([x.size for x in operands]) <= LARGE:
        return np.einsum(subscripts, *operands)
    # Planning takes tens of microseconds, and pays only where it can hand a product to BLAS.
    # A plan may sum one operand by itself, which must not happen in a narrower type.
    dtype = np.result_type(*operands)
    return np.einsum(subscripts, *[x.astype(dtype, copy=False) for x in operands], optimize=True)


def _contract_rule(i: int, g: Tensor, out: Tensor, operands: Any, subscripts: str) -> Tensor:
    subscripts, present = _swap_with_result(subscripts, i)
    flow = contract(*operands[:i], g, *operands[i + 1 :], subscripts=subscripts)
    shape = operands[i].shape
    if flow.shape == shape:
        return flow
    # The gradient is constant along an axis that no other operand spans.
    sizes = iter(flow.shape)
    flow = reshape(flow, shape=tuple([next(sizes) if kept else 1 for kept in present]))
    return broadcast(flow, shape=tuple([m if n == 1 else n for m, n in zip(flow.shape, shape)]))


contract: Record = Record("einsum", Kind.CONTRACTION, _contract, _contract_rule, variadic=True)


@functools.lru_cache(maxsize=256)
def _swap_with_result(subscripts: str, operand: int) -> tuple[str, tuple[bool, ...]]:
    left, result = subscripts.split("->")
    terms = left.split(",")
    wanted, terms[operand] = terms[operand], result
    present = tuple(letter in "".join(terms) for letter in wanted)
    return f"{','.join(terms)}->{''.join(c for c, p in zip(wanted, present) if p)}", present


@functools.lru_cache(maxsize=256)
def _spell_out(subscripts: str, ndims: tuple[int, ...]) -> tuple[tuple[str, ...], str]:
    """Each operand's letters and the result's, with no ellipsis and nothing implicit."""
    np.einsum(subscripts, *[np.zeros((1,) * ndim) for ndim in ndims])  # NumPy names any mistake
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    spans = [ndim - len(term.replace("...", "")) for term, ndim in zip(terms, ndims)]
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(spans)]
    if not arrow:
        result = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    spelt = tuple(term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, spans))
    return spelt, result.replace("...", spare)


def _without_repeats(term: str, x: Tensor) -> tuple[str, Tensor]:
    for letter in dict.fromkeys(term):
        while term.count(letter) > 1:
            first = term.index(letter)
            second = term.index(letter, first + 1)
            if x.shape[first] != x.shape[second]:
                raise ValueError(f"einsum's {letter!r} names unequal axes of shape {x.shape}.")
            x, term = np.diagonal(x, 0, first, second), term.replace(letter, "", 2) + letter
    return term, x


def _from_lists(arguments: Any) -> tuple[str, Any]:
    """The form einsum(a, [0, 1], b, [1], [0]) as subscripts and operands."""

    def spell(axes: Any) -> str:
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    result = "->" + spell(arguments[-1]) if len(arguments) % 2 else ""
    return ",".join(map(spell, arguments[1::2])) + result, arguments[: len(arguments) // 2 * 2 : 2]


@implements(np.einsum)
def einsum(*arguments: Any, optimize: Any = False) -> Tensor:
    subscripts, operands = arguments[0], arguments[1:]
    if not isinstance(subscripts, str):
        subscripts, operands = _from_lists(arguments)
    operands = tuple(map(tensor, operands))
    terms, result = _spell_out(subscripts, tuple([x.ndim for x in operands]))
    terms, operands = zip(*map(_without_repeats, terms, operands))
    return contract(*operands, subscripts=f"{','.join(terms)}->{result}")
