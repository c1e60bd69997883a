"""A Cholesky factor is a way to compute K⁻¹ and log det K, and a formula wants those."""

from fractions import Fraction
from typing import Any

import numpy as np

from chaingrad.core.record import Kind, Record
from chaingrad.formulas.identities import LOG, of_matrix
from chaingrad.formulas.meanings import means
from chaingrad.formulas.products import Parts, argument, rewrites
from chaingrad.formulas.sheet import SHEET
from chaingrad.formulas.symbols import Result, Symbol, assume, axes, same_length
from chaingrad.formulas.terms import Factor, Role, Sum, applied, axes_of, fresh_label
from chaingrad.ops.linalg import inv, log_det, lower_factor, substitute

IS_SYMMETRIC = Record(
    "is_symmetric",
    Kind.KERNEL,
    lambda a: np.allclose(a, a.mT),
    None,
    text="{0} is symmetric",
    latex=r"{0} \text{{ is symmetric}}",
)


@means(lower_factor)
def _cholesky(op: Record, a: Symbol) -> Result:
    n = same_length(*a.shape[-2:])
    square, i, j = axes((n, n), a.ndim - 2), a.ndim - 2, a.ndim - 1
    if a.expression != a.expression.renamed({i: j, j: i}):
        assume(applied(IS_SYMMETRIC, [a.expression], [axes(a.shape)], is_mask=True), True)
        if (factor := a.expression.lone) and factor.atom.op is Role.VARIABLE:
            SHEET.get().symmetric.add(factor.atom.settings)
    return Result(applied(op, [a.expression], [square], square), a.shape)


@means(substitute)
def _solve_triangular(op: Record, a: Symbol, b: Symbol, lower: bool) -> Any:
    factor = a.expression.lone
    is_so = factor and factor.atom.op is lower_factor and (factor.indices == (0, 1)) == lower
    return inv(a if is_so else np.tril(a) if lower else np.triu(a)) @ b


def _inverse_factor(factor: Factor) -> tuple[Factor, int, int] | None:
    """If it is L⁻¹ᵢⱼ: L, i and j."""
    inner = factor.atom.args[0].lone if factor.atom.op is inv and factor.power == 1 else None
    if not inner or inner.atom.op is not lower_factor or len(inner.indices) != 2:
        return None
    i, j = factor.indices[:: 1 if inner.indices == (0, 1) else -1]
    return inner, i, j


@rewrites(inv)
def _both_factors(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    """L⁻ᵀ L⁻¹ = K⁻¹."""
    if (first := _inverse_factor(factor)) is None:
        return None
    lower, k, i = first
    for other in others:
        rest, second = [f for f in others if f is not other], _inverse_factor(other)
        if second and second[0].atom is lower.atom and second[1] == k and k in summed:
            j = second[2]
            if len({i, j, k}) == 3 and k not in axes_of(rest):
                square = dict.fromkeys((i, j), summed.pop(k))
                return [of_matrix(inv, argument(lower, whole=(i, j)), square), *rest]
    return None


@rewrites(Role.GROUP)
def _whitened(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    """‖L⁻¹ y‖² is multiplied out, for its two factors to meet."""
    body = factor.atom.args[0]
    if factor.power != 2 or len(body.terms) != 1 or summed.keys().isdisjoint(factor.indices):
        return None
    rows = {
        factor.indices[i]
        for _, i, _ in filter(None, map(_inverse_factor, body.factors()))
        if i >= 0
    }
    return (
        [argument(factor)] * 2 + others if rows & summed.keys() - axes_of(others).keys() else None
    )


@rewrites(LOG)
def _log_of_diagonal(factor: Factor, others: list[Factor], summed: dict[int, Sum]) -> Parts | None:
    """Σᵢ log Lᵢᵢ = ½ log det K."""
    lower = factor.atom.args[0].lone
    if not lower or lower.atom.op is not lower_factor or lower.indices != (0, 0):
        return None
    (i,) = factor.indices
    if factor.power != 1 or i not in summed or i in axes_of(others):
        return None
    square = dict.fromkeys((fresh_label(), fresh_label()), summed.pop(i))
    half = of_matrix(log_det, argument(lower, whole=list(square)), square).times(Fraction(1, 2))
    return [half, *others]
