"""The symbols for one graph, and its steps and their derivatives as formulas."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import chaingrad
from chaingrad.core.arithmetic import add, subtract
from chaingrad.core.backward import propagate
from chaingrad.core.node import Node, data_of, run_rules
from chaingrad.core.record import Kind, Record
from chaingrad.core.scopes import Scope
from chaingrad.core.value import constant
from chaingrad.show.formulas import (
    WRITTEN_OUT,
    Formula,
    call,
    derivative,
    number_in,
    product_of,
    spell,
    symbol,
)
from chaingrad.show.steps import Ancestry, Region
from chaingrad.tracing.simplify import simplify
from chaingrad.tracing.tape import Step, Tape, fingerprint

_MOST_OPERATIONS, _MOST_CHARACTERS = 14, 160  # a longer formula explains nothing
_VOCABULARY = {*chaingrad.__all__, *np.linalg.__all__, "broadcast", "cofactors", "erf", "erfc"}


class Notation:
    """Steps with no name become v1, v2, …, plain arrays c1, c2, …, and the result y."""

    def __init__(self, ancestry: Ancestry) -> None:
        self._result = ancestry.result
        self._taken = {node.name for node in ancestry.nodes}
        self._counters = {prefix: itertools.count(1) for prefix in "vc"}
        self._symbols: dict[Node, Formula] = {}
        self._constants: dict[Any, Node] = {}
        if ancestry.result.name is None and "y" not in self._taken:
            self.rename(ancestry.result, "y")

    def rename(self, node: Node, name: str, latex: str | None = None) -> None:
        self._symbols[node] = symbol(name, latex, node.shape)

    def symbol(self, node: Node) -> Formula:
        if node not in self._symbols:
            self._symbols[node] = symbol(*(node.label or (self._unused("v"), None)), node.shape)
        return self._symbols[node]

    def invented(self) -> dict[str, Node]:
        """The symbols that the user did not choose, and what they stand for."""
        constants = set(self._constants.values())
        return {
            formula.text: node
            for node, formula in self._symbols.items()
            if node.name is None or node in constants
        }

    def gradient(self, node: Node) -> Formula:
        """The symbol for the result's derivative with respect to `node`."""
        return derivative(self.symbol(self._result), self.symbol(node))

    def _unused(self, prefix: str) -> str:
        names = (f"{prefix}{i}" for i in self._counters[prefix])
        return next(name for name in names if name not in self._taken)

    def operands(self, node: Node) -> list[Any]:
        """A node's inputs, with each plain array as a constant Value that has a symbol."""
        pairs = zip(node.parents, node.operands)
        return [
            x
            if parent is None and _is_index(node, x)
            else self._constant(x)
            if parent is None
            else parent
            for parent, x in pairs
        ]

    def _constant(self, array: Any) -> Any:
        if not np.ndim(array):
            return array
        key = fingerprint(array)
        if key not in self._constants:
            self._constants[key] = constant(array)
            self._constants[key].label = (self._unused("c"), None)
        return self._constants[key]

    def inputs(self, region: Region) -> list[Node]:
        """A step's inputs, plain arrays included."""
        inner = set(region.inner)
        found = [
            x
            for node in region.inner[: 4 * _MOST_OPERATIONS]
            for x in self.operands(node)
            if isinstance(x, Node)
        ]
        arrays = [x for x in found if x not in inner and x not in region.inputs]
        return list(dict.fromkeys(found if len(inner) == 1 else [*region.inputs, *arrays]))

    def definition(self, region: Region, fold: Scope | None = None) -> Formula:
        """How a step is computed from its inputs."""
        node: Any = region.node
        if fold is not None and (fold.is_module or (len(region.inner) > 1 and fold.is_plain)):
            inputs = self.inputs(region)
            given = [
                x
                for x in inputs
                if not fold.arguments
                or not x.is_state
                or not x.requires_grad
                or id(x) in fold.arguments
            ]
            return call(fold.label.partition("(")[0], list(map(self.symbol, given)))
        if len(region.inner) > 1 and all(inner.op is add for inner in region.inner):
            terms = list(region.inputs)
            if len(terms) > 2:
                return Formula(
                    f"Σ of {len(terms)} terms", rf"\textstyle\sum \text{{ of {len(terms)} terms}}"
                )
        if len(region.inner) > _MOST_OPERATIONS:
            return call(
                node.op.name if node.op in (add, subtract) else "f",
                list(map(self.symbol, region.inputs)),
            )
        return self._written(node, set(region.inner))

    def _written(self, node: Any, inner: set[Node]) -> Formula:
        def operand(item: Any) -> Formula:
            return self._written(item, inner) if item in inner else self.symbol(item)

        return _spelled(node, self.operands(node), operand)

    def local(self, region: Region, source: Node, above: Formula | None) -> Formula:
        """The gradient that a step sends to `source`, from its rules run on symbols.

        `above` is the step's own gradient; with None it is 1, which gives the local derivative.
        """
        node, steps = region.node, region.steps_to(source)
        unknown = derivative(self.symbol(node), self.symbol(source))
        unknown = unknown if above is None else product_of(above, unknown)
        if (
            sum(len(step.parents) for step in steps.nodes if step.op is not add)
            > 4 * _MOST_OPERATIONS
        ):
            return unknown
        operands = {inner: self.operands(inner) for inner in steps.nodes if inner is not source}
        operands[source] = []

        def backward(g: Node) -> list[Any]:
            pull = region.confined(lambda n, g, wanted: run_rules(n, g, wanted, n, operands[n]))
            return [propagate(steps, {node: g if above else constant(data_of(g))}, pull)[source]]

        try:
            tape = Tape(backward, [np.ones(node.shape, node.dtype)[()]])
        except TypeError:  # a user's rule that only runs on arrays
            return unknown
        hidden = set(region.inner[1:])

        def formula(item: Any) -> Formula:
            if type(item) is not Step:
                numbers = np.unique(0 if item is None else item)
                return (
                    number_in(numbers[0])
                    if len(numbers) == 1
                    else self.symbol(self._constant(item))
                )
            if item.op is not None:
                return _spelled(item, item.inputs, formula)
            read: Any = tape.live.get(item)
            if read is None:
                return (above or number_in(1))._replace(shape=item.shape)
            return self._written(read, hidden) if read in hidden else self.symbol(read)

        needed, (result,) = simplify(tape, tape.outputs)
        if len(needed) > _MOST_OPERATIONS or any(_is_obscure(step.op) for step in needed):
            return unknown
        written = formula(result)
        return written if len(written.text) <= _MOST_CHARACTERS else unknown


def _needs_defining(op: Record) -> bool:
    """Whether it is written by a name that the reader cannot look up."""
    has_notation = op.symbol or op.text or op.latex or op in WRITTEN_OUT or op.kind is Kind.OPAQUE
    return not (has_notation or op.name in _VOCABULARY or hasattr(np, op.name))


def _is_obscure(op: Record | None) -> bool:
    return op is not None and op.definition is None and _needs_defining(op)


def _is_index(step: Any, x: Any) -> bool:
    return step.op.kind in (Kind.GATHER, Kind.SCATTER) and np.asarray(x).dtype.kind != "f"


def _spelled(step: Any, inputs: Sequence[Any], operand: Callable[[Any], Formula]) -> Formula:
    def part(x: Any) -> Formula:
        if isinstance(x, Node | Step):
            return operand(x)
        if _is_index(step, x):
            return symbol(
                str(x.tolist()) if x.size <= 4 else "mask" if x.dtype == bool else "indices"
            )
        return operand(x) if np.ndim(x) else number_in(x)

    if step.op.definition is None or not _needs_defining(step.op):
        return spell(step.op, list(map(part, inputs)), step.settings, step.shape)
    symbolic = [x for x in inputs if isinstance(x, Node | Step)]

    def definition(*given: Node) -> list[Any]:
        remaining = iter(given)
        operands = [next(remaining) if isinstance(x, Node | Step) else x for x in inputs]
        return [step.op.definition(*operands, **step.settings)]

    with np.errstate(all="ignore"):
        tape = Tape(definition, [x.example if type(x) is Step else data_of(x) for x in symbolic])

    def inner(item: Any) -> Formula:
        if type(item) is not Step:
            return part(item)
        if item.op is None:
            return operand(symbolic[tape.inputs.index(item)])
        return _spelled(item, item.inputs, inner)

    return inner(simplify(tape, tape.outputs)[1][0])
