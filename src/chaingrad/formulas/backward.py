"""The backward pass on symbols, and a Hessian from its product with a vector."""

from collections.abc import Callable, Sequence
from typing import Any

from chaingrad.core.arithmetic import identity
from chaingrad.core.backward import behind, propagate, steps_between
from chaingrad.core.node import Flows, Node, Wanted
from chaingrad.core.record import Kind
from chaingrad.core.structure import broadcast
from chaingrad.formulas.products import contract, delta, opened, sealed
from chaingrad.formulas.sheet import SHEET, NoFormula
from chaingrad.formulas.symbols import Result, Symbol, symbol
from chaingrad.formulas.terms import ONE, ZERO, Atom, Role, Sum, atoms_in
from chaingrad.formulas.tidying import factored, tidied

_MOST_TERMS = 16
_NEW_AXIS = 500  # a label that no atom uses


def gradients(
    result: Symbol,
    seed: Symbol,
    sources: Sequence[Symbol],
    at_step: Callable[[Symbol, Sum], Sum] = lambda step, g: g,
) -> list[Symbol]:
    """`at_step` sees each step's gradient, and gives the expression to go on with."""

    def tidy(g: Any, like: Symbol) -> Symbol:
        g = symbol(broadcast(symbol(0.0), shape=like.shape) if g is None else g)
        return with_expression(g, tidied(g.expression))

    def pull(node: Any, g: Any, wanted: Wanted) -> Flows:
        if not node.parents:
            return ()
        g = tidy(g, node.symbol)
        return node.flows(with_expression(g, at_step(node.symbol, g.expression)), wanted)  # type: ignore[no-any-return]

    SHEET.get().steps_left = 4 * SHEET.get().most_steps
    steps = steps_between([result.step], [source.step for source in sources])
    found = propagate(steps, {result.step: seed}, pull)
    return [tidy(found[source.step], source) for source in sources]


def with_expression(x: Symbol, expression: Sum) -> Symbol:
    """An equal symbol, written in another way."""
    needs_gradient, parents = False, [x.step]
    result = Result(expression, x.shape, x.dtype)
    return Symbol(result, x.dependence, needs_gradient, identity, parents, [x], {})


def layers(result: Symbol) -> set[Node]:
    """Matrix products that feed a nonlinear step, if some of them also feed one another."""
    found, is_chained = set[Node](), False
    after_one: set[Node | None] = set()  # what depends on such a step
    for node in behind([result.step])[::-1]:
        if not after_one.isdisjoint(node.parents):
            after_one.add(node)
        for parent in node.parents if _is_nonlinear(node) else ():
            if parent is not None and parent.requires_grad and _is_matrix_product(parent):
                found.add(parent)
                after_one.add(node)
                is_chained |= parent in after_one
    return found if is_chained else set()


def _is_nonlinear(node: Any) -> bool:
    op = node.op
    is_arithmetic = op is None or (op.symbol and op.symbol != "**")
    return not is_arithmetic and op.kind in (Kind.ELEMENTWISE, Kind.COMPOSITE)


def _is_matrix_product(node: Any) -> bool:
    return bool(node.symbol.expression.axes) and any(
        sum(-1 in factor.indices for factor in term) > 1 for term in node.symbol.expression.terms
    )


def without_vector(product: Sum, vector: Atom, label: int) -> Sum:
    """The matrix that gives `product` when it multiplies `vector` along `label`."""
    matrices: dict[Atom, Sum] = {}
    for atom in atoms_in([product]):
        if atom is vector:
            matrices[atom] = delta(0, _NEW_AXIS, atom.lengths[0]) if atom.lengths else ONE
        elif any(factor.atom in matrices for arg in atom.args for factor in arg.factors()):
            if atom.op not in (Role.GROUP, Role.SEALED):
                raise NoFormula(
                    f"its Hessian passes through {getattr(atom.op, 'name', 'an index')}."
                )
            matrix = _substituted(atom.args[0], matrices)
            matrices[atom] = (
                matrix if len(matrix.terms) <= _MOST_TERMS else sealed(factored(matrix))
            )
    return tidied(_substituted(product, matrices).renamed({_NEW_AXIS: label}))


def _substituted(s: Sum, matrices: dict[Atom, Sum]) -> Sum:
    """Each term is linear in the vector, so exactly one of its factors holds it."""
    total = ZERO
    for term, coefficient in s.terms.items():
        factors, summed = opened(term)
        (holder,) = [factor for factor in factors if factor.atom in matrices]
        factors.remove(holder)
        labels = dict(enumerate(holder.indices))
        for inner, weight in matrices[holder.atom].terms.items():
            parts, over = opened(inner)
            renamed = [part.renamed(labels) for part in parts]
            total += contract([*renamed, *factors], summed | over).times(coefficient * weight)
    return total
