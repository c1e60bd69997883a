"""The signs of mathematics, as forms."""

import functools
import math
import re
import sys
from collections.abc import Container, Sequence
from fractions import Fraction
from types import NoneType
from typing import Any

import numpy as np

from chaingrad.core import arithmetic
from chaingrad.core.arrays import Settings
from chaingrad.core.record import Kind, Record
from chaingrad.formulas import lettering
from chaingrad.formulas.forms import (
    ATOM,
    MATRICES,
    PHRASE,
    POSTFIX,
    PRODUCT,
    RELATION,
    SCALARS,
    SUM,
    Form,
    escaped,
    form,
    leaf,
    words,
)
from chaingrad.formulas.lettering import SUPERSCRIPTS, in_latex, number_in_latex, printable
from chaingrad.formulas.terms import Number, exact
from chaingrad.ops import activations, elementwise, linalg, products, scans

_FRACTIONS = {(1, 2): "½", (1, 3): "⅓", (2, 3): "⅔", (1, 4): "¼", (3, 4): "¾"}
_RELATIONS = {"<=": ("≤", r"\le"), ">=": ("≥", r"\ge"), "!=": ("≠", r"\ne"), "==": ("=", "=")}
_MOST_ARGUMENTS = 4
# Records that are not simply what one of NumPy's or SciPy's functions is routed to.
_SOURCES = {
    elementwise.logistic: "cg.sigmoid({0})",
    elementwise.sigmoid_slope: "cg.sigmoid({0}) * cg.sigmoid(-{0})",
    activations.rectifier: "cg.relu({0})",
    activations.soft_rectifier: "cg.softplus({0})",
    activations.gaussian_unit: "cg.gelu({0})",
    arithmetic.stop: "cg.stop_gradient({0})",
    arithmetic.where: "np.where({0}, {1}, {2})",
    linalg.log_det: "np.linalg.slogdet({0})[1]",
    linalg.lower_factor: "np.linalg.cholesky({0})",
    scans.running_sum: "np.cumsum({0}, -1)",
    scans.running_product: "np.cumprod({0}, -1)",
    products.valid: "np.convolve({0}, {1}, 'valid')",
    scans.product: "np.prod({0}, -1)",
}

ONES = form("𝟏", r"\mathbf{{1}}", "")


# Numbers


def literal(x: Any, digits: int = 4) -> Form:
    """A number that was computed, rounded for reading."""
    text = lettering.number(abs(float(x)), digits)
    unsigned = words(text, number_in_latex(text), SCALARS if "e" in text else ATOM)
    return negative(unsigned) if float(x) < 0 else unsigned


def number(x: Number) -> Form:
    """A number that is part of a formula. Only one with no short spelling is rounded."""
    if x < 0:
        return negative(number(-x))
    source = repr(x if type(x) is int and x < 2**53 else float(x))
    top, bottom, times_pi = x.numerator, x.denominator, exact(float(x) / math.pi)
    if (top, bottom) in _FRACTIONS:
        return form(_FRACTIONS[top, bottom], escaped(rf"\tfrac{{{top}}}{{{bottom}}}"), source)
    if len(source) > 12 and bottom <= 1000 and top < 10**6:
        return quotient(number(top), number(bottom))
    if len(source) > 12 and times_pi.denominator <= 12 and 0 < times_pi < 1000:
        return side_by_side([number(times_pi)] * (times_pi != 1) + [form("π", r"\pi ", "np.pi")])
    return decimal(x)


def decimal(x: Any) -> Form:
    """A number with its digits. None is rounded to a whole number, since a 1 may be dropped."""
    if x < 0 or not math.isfinite(x):
        return negative(decimal(-x)) if x < 0 else any_number(x)
    source = repr(x if type(x) is int and x < 2**53 else float(x))
    text = lettering.number(x, 12 if len(source) <= 12 else 6)
    text = lettering.number(x, 17) if text.isdigit() and x % 1 else text
    return form(
        text, escaped(number_in_latex(text)), source, binding=SCALARS if "e" in text else ATOM
    )


def any_number(x: Any) -> Form:
    if math.isfinite(x):
        return number(exact(float(x)))
    if math.isnan(x):
        return form("NaN", r"\text{{NaN}}", "np.nan")
    return form("∞", r"\infty ", "np.inf") if x > 0 else negative(any_number(-x))


# Sums and products


def negative(x: Form) -> Form:
    if x.kind == "negative":
        return x.parts[0]
    return form("−{0:2}", "-{0:2}", "-{0}", x, binding=SUM, kind="negative")


def sum_of(terms: Sequence[Form]) -> Form:
    if len(terms) < 2:
        return terms[0] if terms else number(0)
    template, parts = "{0:1}", [terms[0]]
    for i, term in enumerate(terms[1:], 1):
        is_negative = term.kind == "negative"
        template += f" - {{{i}:2}}" if is_negative else f" + {{{i}:1}}"
        parts.append(term.parts[0] if is_negative else term)
    return form(template.replace("-", "−"), template, template, *parts, binding=SUM, kind="sum")


def joined(
    parts: Sequence[Form], signs: tuple[str, str, str], binding: int, needed: int, kind: str = ""
) -> Form:
    """`signs` stand between the parts, in text, LaTeX and source."""
    if len(parts) == 1:
        return parts[0]
    fields = [f"{{{i}:{needed}}}" for i in range(len(parts))]
    text, latex, source = (sign.join(fields) for sign in signs)
    return form(text, latex, source, *parts, binding=binding, kind=kind)


def side_by_side(scalars: Sequence[Form]) -> Form:
    return joined(scalars or [number(1)], (" ", r"\, ", " * "), SCALARS, SCALARS)


def dotted(factors: Sequence[Form]) -> Form:
    """A product in which each factor keeps its own brackets."""
    return joined(factors, (" · ", r" \cdot ", " * "), PRODUCT, PHRASE)


def elementwise_product(arrays: Sequence[Form]) -> Form:
    return joined(arrays, (" ⊙ ", r" \odot ", " * "), PRODUCT, PHRASE)


def quotient(top: Form, bottom: Form, needed: int = PRODUCT) -> Form:
    text = f"{{0:{needed}}} / {{1:5}}"
    latex = r"\frac{{{0}}}{{{1}}}"
    return form(text, latex, "{0} / {1}", top, bottom, binding=PRODUCT, kind="fraction")


def scaled(coefficient: Number, powers: Sequence[tuple[Form, Number]], array: Form | None) -> Form:
    """A number, times scalars that each have a power, times an array if there is one."""
    if coefficient < 0:
        return negative(scaled(-coefficient, powers, array))
    if powers and powers[0][0].kind == "derivative" and (powers[1:] or array):
        rest = scaled(1, powers[1:], array)  # side by side, ∂y/∂v x would be misread
        return form(
            "{0:2} · {1:2}",
            r"{0:2} \cdot {1:2}",
            "",
            scaled(coefficient, powers[:1], None),
            rest,
            binding=PRODUCT,
        )
    top = [raised(base, power) for base, power in powers if power > 0]
    bottom = [raised(base, -power) for base, power in powers if power < 0]
    if bottom and coefficient.denominator in (2, 3, 4, 6):
        bottom.insert(0, number(coefficient.denominator))
        coefficient = coefficient.numerator
    top = [number(coefficient)] * (coefficient != 1) + top
    above, below = side_by_side(top), side_by_side(bottom)
    if array is None:
        return quotient(above, below) if bottom else above
    if top and not bottom and array.kind == "fraction" and array.parts[0].text == "1":
        return quotient(above, array.parts[1])
    if not bottom:
        times = ("{0:3} {1:2}", r"{0:3}\, {1:2}", "{0} * {1}")
        return form(*times, above, array, binding=PRODUCT) if top else array
    if not top and any(base.kind != "size" for base, _ in powers):
        return quotient(array, below)
    source = "{0} / {1} * {2}" if top else "{2} / {1}"
    latex = r"\frac{{{0}}}{{{1}}}\, {2:2}"
    return form("({0:3}/{1:5}) {2:2}", latex, source, above, below, array, binding=PRODUCT)


def raised(base: Form, power: Number) -> Form:
    if power == 1:
        return base
    if base.kind == "squared norm":
        length = form("‖{0}‖", r"\lVert {0}\rVert ", "np.linalg.norm({0})", *base.parts)
        return raised(length, exact(2 * power))
    if power == Fraction(1, 2):
        return form("√{0:9}", r"\sqrt{{{0}}}", "np.sqrt({0})", base, binding=PHRASE)
    if power.denominator != 1:
        exponent = number(power) if power.denominator > 4 else words(str(power), str(power), SUM)
        return _power_of(base, exponent, f"{{0}} ** {float(power)!r}")
    text, latex = "{0:9}" + str(power).translate(SUPERSCRIPTS), "{{{0:9}}}^{{%d}}" % power  # noqa: UP031
    return form(
        text, latex, f"{{0}} ** {power if power > 0 else float(power)}", base, binding=POSTFIX
    )


def _power_of(base: Form, exponent: Form, source: str = "{0} ** {1}") -> Form:
    return form("{0:9}^{1:9}", "{{{0:9}}}^{{{1}}}", source, base, exponent, binding=POSTFIX)


def relation(op: Record, a: Form, b: Form) -> Form:
    sign = str(op.symbol)
    text, latex = _RELATIONS.get(sign, (sign, sign))
    return joined([a, b], (f" {text} ", f" {latex} ", f" {sign} "), RELATION, SUM)


def indicator(condition: Form) -> Form:
    return form("[{0}]", r"\left[{0}\right]", "{0}", condition, kind="indicator")


def as_number(x: Form) -> Form:
    """NumPy adds masks with `or`, and cannot subtract them."""
    return restyled(x, "1.0 * {0}") if x.kind == "indicator" else x


def tuple_of(parts: Sequence[Form]) -> Form:
    fields = ", ".join(f"{{{i}}}" for i in range(len(parts)))
    return form(f"({fields})", f"({fields})", f"({fields},)" if parts else "()", *parts, kind="key")


def restyled(shown: Form, source: str, *more: Form) -> Form:
    """It reads as `shown`, which is the source's {0}, and is computed in another way."""
    return form("{0}", "{0}", source, shown, *more, binding=shown.binding, kind="restyled")


# Matrices


def matrix_product(a: Form, b: Form, source: str = "{0} @ {1}", kind: str = "matmul") -> Form:
    return form("{0:4} {1:4}", r"{0:4}\, {1:4}", source, a, b, binding=MATRICES, kind=kind)


def transposed(x: Form, whole: Container[Form] = (), source: str = "{0}.T") -> Form:
    """Pushed inside a product, unless that is to stay `whole`."""
    if x.kind == "transpose" and x.source == source:
        return x.parts[0]
    if x.kind == "symmetric":
        return x
    if x.kind == "matmul" and x not in whole and source == "{0}.T":
        return matrix_product(transposed(x.parts[1], whole), transposed(x.parts[0], whole))
    if x.kind == "inverse":
        templates = ("{1:9}⁻ᵀ", r"{{{1:9}}}^{{-\top}}", source)
        return form(*templates, x, *x.parts, binding=POSTFIX, kind="transpose")
    return form("{0:9}ᵀ", r"{{{0:9}}}^{{\top}}", source, x, binding=POSTFIX, kind="transpose")


def inverse(a: Form, kind: str = "inverse") -> Form:
    return form("{0:9}⁻¹", "{{{0:9}}}^{{-1}}", "np.linalg.inv({0})", a, binding=POSTFIX, kind=kind)


def derivative(of: Form, by: Form) -> Form:
    latex = r"\frac{{\partial {0:9}}}{{\partial {1:9}}}"
    return form("∂{0:9}/∂{1:9}", latex, "", of, by, binding=PHRASE, kind="derivative")


# Functions


def call(name: str, parts: Sequence[Form], source: str = "", options: str = "") -> Form:
    """`name(parts, options)`."""
    fields = [f"{{{i}}}" for i in range(len(parts))]
    shown = fields if len(fields) <= _MOST_ARGUMENTS else [*fields[:2], "…", fields[-1]]
    name, options = printable(name), printable(options)
    text = f"{escaped(name)}({', '.join([*shown, escaped(options)] if options else shown)})"
    shown += [escaped(in_latex(options))] * bool(options)
    title = rf"\operatorname{{{name}}}" if re.fullmatch("[A-Za-z]{2,}", name) else in_latex(name)
    inner = ", ".join(shown).replace("…", r"\dots ")
    return form(text, rf"{escaped(title)}\left({inner}\right)", source, *parts)


def function(op: Record, parts: Sequence[Form], settings: Settings, options: str = "") -> Form:
    """A record applied to `parts`. If NumPy has no name for it, it is a leaf of the source."""
    if op is arithmetic.power:
        return _power_of(parts[0], parts[1])
    if op.symbol and not any(op.rules):
        return indicator(relation(op, *parts))
    source = _public_call(op, len(parts), settings)
    plain = call(op.name, parts, options=options or _options(settings))
    text = plain.text if op.text is None else op.text
    latex = plain.latex if op.latex is None else _template(op.latex, len(parts))
    binding = ATOM if text.endswith((")", "|")) else PHRASE
    if source:
        return form(text, latex, source, *parts, binding=binding)
    kind = "user's function" if op.kind is Kind.OPAQUE else "obscure"
    itself = leaf(op.name, kind=kind, value=functools.partial(op, **settings))
    source = f"{{{len(parts)}}}({', '.join(f'{{{i}}}' for i in range(len(parts)))})"
    return form(text, latex, source, *parts, itself, binding=binding)


def _options(settings: Settings) -> str:
    plain = {k: x for k, x in settings.items() if isinstance(x, float | int | str | tuple)}
    return ", ".join(f"{name}={setting}" for name, setting in plain.items())


def _public_call(op: Record, count: int, settings: Settings) -> str:
    """NumPy's and SciPy's own functions are their records' forward functions."""
    name = getattr(op.forward, "__name__", "")
    modules = {"np": np, "np.linalg": np.linalg, "special": sys.modules.get("scipy.special")}
    if not all(type(setting) in (int, float, bool, str, NoneType) for setting in settings.values()):
        return ""
    if op in _SOURCES:
        return _SOURCES[op]
    if op.name == "polygamma" and op.kind is Kind.ELEMENTWISE:  # it is loaded only with SciPy
        return f"special.polygamma({settings['n']}, {{0}})"
    keywords = [escaped(f"{key}={setting!r}") for key, setting in settings.items()]
    for prefix, module in modules.items():
        if getattr(module, name, None) is op.forward:
            return f"{prefix}.{name}({', '.join([*(f'{{{i}}}' for i in range(count)), *keywords])})"
    return ""


def _template(latex: str, count: int) -> str:
    """A record's LaTeX, in which a user may or may not have doubled the braces."""
    marks = [f"\0{i}\0" for i in range(count)]
    try:
        latex = latex.format(*marks)
    except (KeyError, IndexError, ValueError):
        for position, mark in enumerate(marks):
            latex = latex.replace(f"{{{position}}}", f"{{{mark}}}")
    return re.sub("\0([0-9]+)\0", r"{\1}", escaped(latex))
