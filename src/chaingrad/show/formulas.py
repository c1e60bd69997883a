"""Operations written as mathematics, in plain text and in LaTeX at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from chaingrad.core import arithmetic as records
from chaingrad.core.arrays import Settings, Shape
from chaingrad.core.indexing import gather, part, scatter
from chaingrad.core.record import Record
from chaingrad.core.structure import reshape, sum_rows, total, transpose
from chaingrad.ops.products import affine
from chaingrad.show.text import in_latex, number, printable
from chaingrad.tracing.spelling import spell_key

SUM, MATRIX_PRODUCT, PRODUCT, POWER, ATOM = 1, 2, 3, 5, 9
_RELATIONS = {"<=": ("≤", r"\le"), ">=": ("≥", r"\ge"), "!=": ("≠", r"\ne"), "==": ("=", "=")}
_MOST_ARGUMENTS = 4
WRITTEN_OUT = {affine, gather, part, scatter, sum_rows}  # as signs, not by name


class Formula(NamedTuple):
    text: str
    latex: str
    binding: int = ATOM
    shape: tuple[int, ...] = ()
    negated: bool = False  # the sign is kept apart, so that it can move to the front

    def signed(self) -> "Formula":
        if not self.negated:
            return self
        text, latex, *_ = self._replace(negated=False).within(SUM + 1)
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


def number_in(x: Any) -> Formula:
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


def _matrix_product(left: Formula, right: Formula, text: str, latex: str) -> Formula:
    """It neither commutes nor associates with ⊙, so each is bracketed inside the other."""
    factors = [x._replace(negated=False).within(PRODUCT + 1) for x in (left, right)]
    factors = [x if x.text != "1" else Formula("𝟏", r"\mathbf{1}") for x in factors]
    product = joined(factors, text, latex, MATRIX_PRODUCT)
    return product._replace(negated=left.negated != right.negated)


def call(name: str, arguments: Sequence[Formula]) -> Formula:
    arguments = [argument.signed() for argument in arguments]
    if len(arguments) > _MOST_ARGUMENTS:
        arguments = [*arguments[:2], Formula("…", r"\dots"), arguments[-1]]
    inside, name = joined(arguments, ", ", ", ", ATOM), printable(name)
    return Formula(f"{name}({inside.text})", rf"{in_latex(name)}\left({inside.latex}\right)")


def spell(op: Record, parts: list[Formula], settings: Settings, shape: Shape) -> Formula:
    return _spell(op, parts, settings, shape)._replace(shape=shape)


def _spell(op: Record, parts: list[Formula], settings: Settings, shape: Shape) -> Formula:
    first = parts[0]
    if op.latex == "{0}" or (op is reshape and _squeezed(first.shape) == _squeezed(shape)):
        return first
    if op is affine:
        return sum_of([_operator(records.matmul, parts[:2], shape), parts[2]])
    if op.symbol:
        return _operator(op, parts, shape)
    if op is transpose and len(shape) == 2:
        base = first.within(ATOM)
        return Formula(f"{base.text}ᵀ", rf"{{{base.latex}}}^{{\top}}", POWER)
    if op is part or op is gather:
        base, key = first.within(ATOM), spell_key(settings["key"], lambda i: parts[i].text)
        return Formula(f"{base.text}[{key}]", f"{base.latex}{in_latex(f'[{key}]')}")
    if op is scatter and len(settings["keys"]) == 1:
        key = spell_key(settings["keys"][0], lambda i: parts[i].text)
        base, place = first.within(PRODUCT), f" at [{key}]"
        return Formula(base.text + place, base.latex + in_latex(place), SUM)
    if op is sum_rows or (op is total and shape):
        base = first.within(PRODUCT + 1)
        axes = "rows" if op is sum_rows else f"axis {spell_key(settings['axes'], str)}"
        return Formula(f"Σ({axes}) {base.text}", rf"\sum_{{\text{{{axes}}}}} {base.latex}", SUM)
    shown = [symbol(repr(settings[key])) for key in ("subscripts",) if key in settings]
    formula = call(op.name, shown + parts + _options(settings, first.shape, shape))
    if op.text is not None:
        formula = formula._replace(text=op.text.format(*[p.signed().text for p in parts]))
    if op.latex is not None:
        formula = formula._replace(latex=_filled(op.latex, [p.signed().latex for p in parts]))
    return formula


def _options(settings: Settings, operand: Shape, result: Shape) -> list[Formula]:
    """The settings that change what a call means."""
    unsaid = {"subscripts", "shape", "keepdims", "bounds"}
    unsaid |= {"axis", "axes"} if len(operand) < 2 or not result else set()
    return [
        symbol(f"{name}={setting}")
        for name, setting in settings.items()
        if name not in unsaid
        and setting is not False
        and isinstance(setting, float | int | str | tuple)
    ]


def _filled(template: str, arguments: Sequence[str]) -> str:
    try:
        return template.format(*arguments)
    except (KeyError, IndexError, ValueError):  # LaTeX's own braces, not doubled
        for position, argument in enumerate(arguments):
            template = template.replace(f"{{{position}}}", f"{{{argument}}}")
        return template


def _operator(op: Record, parts: list[Formula], shape: tuple[int, ...]) -> Formula:
    left, right = parts[0], parts[-1]
    if op is records.negative:
        return left._replace(negated=not left.negated)
    if op is records.add or op is records.subtract:
        return sum_of([left, right._replace(negated=right.negated != (op is records.subtract))])
    if op.symbol == "@":
        plainly_matrices = left.text.endswith("ᵀ") or right.text.endswith("ᵀ")
        return _matrix_product(left, right, " " if plainly_matrices else " @ ", r"\, ")
    if op is records.multiply or op is records.gate:
        if left.shape[1:] == (1,) and len(right.shape) == 1 and right.shape != (1,):
            return _matrix_product(left, right, " ⊗ ", r" \otimes ")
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
    relation = str(op.symbol)
    text, latex = _RELATIONS.get(relation, (relation, relation))
    both = joined([left.signed(), right.signed()], f" {text} ", f" {latex} ", ATOM)
    return Formula(f"[{both.text}]", f"[{both.latex}]")


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
