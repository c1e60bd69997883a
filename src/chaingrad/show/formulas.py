"""Operations written as mathematics, in plain text and in LaTeX at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core import arithmetic as records
from chaingrad.core.arithmetic import OPERATORS
from chaingrad.core.indexing import index, scatter, spell_slice
from chaingrad.core.op import Op
from chaingrad.core.structure import reshape, sum_rows, total, transpose
from chaingrad.ops.products import affine
from chaingrad.show.text import in_latex, number, printable

SUM, PRODUCT, POWER, ATOM = 2, 3, 5, 9
_TEXT = {
    "sigmoid": "σ({0})",
    "sigmoid_slope": "σ′({0})",
    "sech_squared": "sech²({0})",
    "arctan_slope": "arctan′({0})",
    "one_minus_square": "(1 − ({0})²)",
    "if_greater": "{0} · [{1} > {2}]",
    "if_between": "{0} · [{2} < {1} < {3}]",
}
_RELATIONS = {"<=": ("≤", r"\le"), ">=": ("≥", r"\ge"), "!=": ("≠", r"\ne"), "==": ("=", "=")}
_MOST_ARGUMENTS = 4


class Formula(NamedTuple):
    text: str
    latex: str
    binding: int = ATOM
    shape: tuple[int, ...] = ()
    negated: bool = False  # the sign is kept apart, so that it can move to the front

    def signed(self) -> "Formula":
        if not self.negated:
            return self
        text, latex, *_ = self._replace(negated=False).within(PRODUCT)
        return Formula(f"−{text}", f"-{latex}", SUM, self.shape)

    def within(self, binding: int) -> "Formula":
        """In brackets, unless it binds at least this tightly."""
        text, latex, its_binding, shape, _ = plain = self.signed()
        return (
            plain
            if its_binding >= binding
            else Formula(f"({text})", rf"\left({latex}\right)", ATOM, shape)
        )


def symbol(name: str, latex: str | None = None, shape: tuple[int, ...] = ()) -> Formula:
    name = printable(name)
    return Formula(name, in_latex(name) if latex is None else f"{{{latex}}}", ATOM, shape)


def literal(x: Any, digits: int = 4) -> Formula:
    text = number(abs(float(x)), digits)
    mantissa, _, exponent = text.replace("−", "-").partition("e")
    latex = {"inf": r"\infty", "NaN": r"\text{NaN}"}.get(text, mantissa)
    latex += rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    return Formula(text, latex, PRODUCT if exponent else ATOM, negated=float(x) < 0)


def constant(x: Any) -> Formula:
    """A number in a formula. A factor of 1 is dropped, so no other may be rounded to 1."""
    return literal(x, 17 if number(abs(float(x)), 6) == "1" else 6)


def derivative(of: Formula, by: Formula) -> Formula:
    latex = rf"\frac{{\partial {of.latex}}}{{\partial {by.latex}}}"
    return Formula(f"∂{of.text}/∂{by.text}", latex, POWER - 1, by.shape)


def joined(parts: Sequence[Formula], text: str, latex: str, binding: int) -> Formula:
    return Formula(text.join(p.text for p in parts), latex.join(p.latex for p in parts), binding)


def sum_of(terms: Sequence[Formula]) -> Formula:
    text, latex, *_ = terms[0].signed().within(SUM)
    for term in terms[1:]:
        body = term._replace(negated=False).within(SUM + term.negated)
        text += f" {'−' if term.negated else '+'} {body.text}"
        latex += f" {'-' if term.negated else '+'} {body.latex}"
    return Formula(text, latex, SUM) if len(terms) > 1 else terms[0]


def product_of(
    left: Formula, right: Formula, text: str = " · ", latex: str = r" \cdot "
) -> Formula:
    factors = [x._replace(negated=False) for x in (left, right)]
    factors = [x for x in factors if x.text != "1"] or factors[:1]
    if len(factors) > 1:
        factors = [joined([x.within(PRODUCT) for x in factors], text, latex, PRODUCT)]
    return factors[0]._replace(negated=left.negated != right.negated)


def call(name: str, arguments: Sequence[Formula]) -> Formula:
    arguments = [argument.signed() for argument in arguments]
    if len(arguments) > _MOST_ARGUMENTS:
        arguments = [*arguments[:2], Formula("…", r"\dots"), arguments[-1]]
    inside, name = joined(arguments, ", ", ", ", ATOM), printable(name)
    return Formula(f"{name}({inside.text})", rf"{in_latex(name)}\left({inside.latex}\right)")


def spell(op: Op, inputs: Sequence[Any], shape: tuple[int, ...]) -> Formula:
    """`inputs` holds a Formula for each operand, and settings as they are."""
    return _spell(op, inputs, [x for x in inputs if isinstance(x, Formula)], shape)._replace(
        shape=shape
    )


def _spell(op: Op, inputs: Sequence[Any], parts: list[Formula], shape: tuple[int, ...]) -> Formula:
    first = parts[0]
    if op.latex == "{0}" or (op is reshape and _squeezed(first.shape) == _squeezed(shape)):
        return first
    if op is affine:
        return sum_of([_operator(records.matmul, parts[:2], shape), parts[2]])
    if op in OPERATORS:
        return _operator(op, parts, shape)
    if op is transpose and len(shape) == 2:
        base = first.within(ATOM)
        return Formula(f"{base.text}ᵀ", rf"{{{base.latex}}}^{{\top}}", POWER)
    if op is index:
        base, key = first.within(ATOM), _key(inputs[1])
        return Formula(f"{base.text}[{key}]", f"{base.latex}{in_latex(f'[{key}]')}")
    if op is scatter and len(parts) == 1:
        base, place = first.within(PRODUCT), f" at [{_key(inputs[2])}]"
        return Formula(base.text + place, base.latex + in_latex(place), SUM)
    if op is sum_rows or (op is total and shape):
        base, axes = (
            first.within(PRODUCT + 1),
            "rows" if op is sum_rows else f"axis {_key(inputs[1])}",
        )
        return Formula(f"Σ({axes}) {base.text}", rf"\sum_{{\text{{{axes}}}}} {base.latex}", PRODUCT)
    formula = call(op.name, parts)
    if op.name in _TEXT and op.latex:
        formula = formula._replace(text=_TEXT[op.name].format(*[p.signed().text for p in parts]))
    if op.latex is not None:
        formula = formula._replace(
            latex=_filled(
                op.latex,
                [
                    x.signed().latex if isinstance(x, Formula) else in_latex(printable(str(x)))
                    for x in inputs
                ],
            )
        )
    return formula


def _filled(template: str, arguments: Sequence[str]) -> str:
    try:
        return template.format(*arguments)
    except (KeyError, IndexError, ValueError):  # LaTeX's own braces, not doubled
        for position, argument in enumerate(arguments):
            template = template.replace(f"{{{position}}}", f"{{{argument}}}")
        return template


def _operator(op: Op, parts: list[Formula], shape: tuple[int, ...]) -> Formula:
    left, right = parts[0], parts[-1]
    if op is records.negative:
        return left._replace(negated=not left.negated)
    if op is records.add or op is records.subtract:
        return sum_of([left, right._replace(negated=right.negated != (op is records.subtract))])
    if op is records.matmul:
        plainly_matrices = left.text.endswith("ᵀ") or right.text.endswith("ᵀ")
        return product_of(left, right, " " if plainly_matrices else " @ ", r"\, ")
    if op is records.multiply or op is records.gate:
        if left.shape[1:] == (1,) and len(right.shape) == 1 and right.shape != (1,):
            return product_of(left, right, " ⊗ ", r" \otimes ")
        elementwise = left.shape and right.shape
        return (
            product_of(left, right, " ⊙ ", r" \odot ") if elementwise else product_of(left, right)
        )
    if op is records.divide:
        top, bottom = (x._replace(negated=False) for x in parts)
        text = f"{top.within(PRODUCT).text} / {bottom.within(PRODUCT + 1).text}"
        latex = rf"\frac{{{top.latex}}}{{{bottom.latex}}}"
        return Formula(text, latex, PRODUCT, negated=left.negated != right.negated)
    if op is records.power:
        base, exponent = left.within(ATOM), right.signed()
        raised = {"2": "²", "3": "³"}.get(exponent.text, f"^{right.within(ATOM).text}")
        return Formula(base.text + raised, f"{{{base.latex}}}^{{{exponent.latex}}}", POWER)
    relation = OPERATORS[op][0]
    text, latex = _RELATIONS.get(relation, (relation, relation))
    both = joined([left.signed(), right.signed()], f" {text} ", f" {latex} ", ATOM)
    return Formula(f"[{both.text}]", f"[{both.latex}]")


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _key(key: Any) -> str:
    if isinstance(key, tuple):
        return ", ".join(map(_key, key))
    if isinstance(key, slice):
        return spell_slice(key)
    if isinstance(key, np.ndarray):
        return str(key.tolist()) if key.size <= 4 else "mask" if key.dtype == bool else "indices"
    return "..." if key is ... else str(key)
