"""One step of a graph as a form, just as it was computed: nothing is simplified."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import chaingrad
from chaingrad.core import arithmetic as records
from chaingrad.core.arrays import Settings, Shape
from chaingrad.core.indexing import gather, part, scatter
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Record
from chaingrad.core.structure import reshape, transpose
from chaingrad.formulas import notation as sign
from chaingrad.formulas.forms import ATOM, PHRASE, PRODUCT, SUM, Form, escaped, form, words
from chaingrad.formulas.lettering import in_latex
from chaingrad.formulas.terms import exact
from chaingrad.ops.products import affine
from chaingrad.ops.selection import assign
from chaingrad.tracing.simplify import Graph, simplify
from chaingrad.tracing.spelling import spell_key
from chaingrad.tracing.tape import Step, Tape

_VOCABULARY = {*chaingrad.__all__, *np.linalg.__all__, *np.__all__, "broadcast", "erf", "erfc"}


def spelled(step: Any, inputs: Sequence[Any], operand: Callable[[Any], Form]) -> Form:
    """A node or a tape's step. A composite that a reader cannot look up is given by definition."""

    def written(x: Any) -> Form:
        if isinstance(x, Node | Step):
            return operand(x)
        if not np.ndim(x):
            return sign.decimal(x)
        return words(str(x.tolist()) if x.size <= 4 else "mask" if x.dtype == bool else "indices")

    op = step.op
    has_notation = op.unwritten or op.symbol or op.text or op.latex or op is affine
    if op.definition is None or has_notation or op.name in _VOCABULARY:
        shapes = [getattr(x, "shape", ()) for x in inputs]
        return _spelled(op, list(map(written, inputs)), shapes, step.settings, step.shape)
    symbolic = [x for x in inputs if isinstance(x, Node | Step)]

    def definition(*given: Node) -> list[Any]:
        remaining = iter(given)
        operands = [next(remaining) if isinstance(x, Node | Step) else x for x in inputs]
        return [op.definition(*operands, **step.settings)]

    tape = Tape(definition, [x.example if type(x) is Step else data_of(x) for x in symbolic])

    def inner(item: Any) -> Form:
        if type(item) is not Step:
            return written(item)
        if item.op is None:
            return operand(symbolic[tape.inputs.index(item)])
        return spelled(item, item.inputs, inner)

    return inner(simplify(Graph(tape.inputs, tape.steps, tape.outputs)).results[0])


def _spelled(
    op: Record, parts: list[Form], shapes: list[Shape], settings: Settings, shape: Shape
) -> Form:
    first = parts[0]
    if op.unwritten or (op is reshape and _squeezed(shapes[0]) == _squeezed(shape)):
        return first
    if op is affine:
        return sign.sum_of([_operator(records.matmul, parts[:2], shapes), parts[2]])
    if op.symbol and any(op.rules):
        return _operator(op, parts, shapes)
    n = len(shape)
    if op is transpose and settings["axes"] == (*range(n - 2), n - 1, n - 2):
        return sign.transposed(first)
    if op is part or op is gather or (op is scatter and len(settings["keys"]) == 1):
        key = settings["keys"][0] if op is scatter else settings["key"]
        place = f"{' at ' * (op is scatter)}[{spell_key(key, lambda i: str(parts[i]))}]"
        text, latex = ("{0:9}" + escaped(each) for each in (place, in_latex(place)))
        return form(text, latex, "", first, binding=SUM if op is scatter else ATOM)
    if op is assign:
        place = escaped(f" with [{spell_key(settings['key'], lambda i: str(parts[i]))}] = ")
        return form(
            f"{{0:9}}{place}{{1}}",
            f"{{0:9}}{escaped(in_latex(place))}{{1}}",
            "",
            *parts[:2],
            binding=SUM,
        )
    unsaid = {"shape", "keepdims", "bounds"}
    unsaid |= {"axis", "axes"} if len(shapes[0]) < 2 or not shape else set()
    said = {name: x for name, x in settings.items() if name not in unsaid and x is not False}
    if "subscripts" in said:
        parts = [words(repr(subscripts := said.pop("subscripts")), in_latex(subscripts)), *parts]
    return sign.function(op, parts, said)


def _operator(op: Record, parts: list[Form], shapes: list[Shape]) -> Form:
    left, right = parts[0], parts[-1]
    if op is records.negative:
        return sign.negative(left)
    if op is records.add or op is records.subtract:
        return sign.sum_of([left, right if op is records.add else sign.negative(right)])
    if op.symbol == "@":
        return sign.joined(parts, (" @ ", r"\, ", ""), PRODUCT, PHRASE)
    if op is records.divide:
        return sign.quotient(left, right, PHRASE)
    if op is records.power:
        is_plain = right.text in ("2", "3")
        return (
            sign.raised(left, exact(float(right.text)))
            if is_plain
            else sign.function(op, parts, {})
        )
    return (sign.elementwise_product if all(shapes) else sign.dotted)(parts)


def _squeezed(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]
