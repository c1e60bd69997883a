"""The symbols for one graph, and its steps and their derivatives as forms."""

import itertools
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import add, subtract
from chaingrad.core.arrays import Data
from chaingrad.core.modes import DEFAULT, in_mode
from chaingrad.core.node import Node, data_of
from chaingrad.core.record import Kind
from chaingrad.core.scopes import Scope
from chaingrad.core.structure import broadcast
from chaingrad.core.value import constant
from chaingrad.formulas import notation as sign
from chaingrad.formulas.backward import gradients
from chaingrad.formulas.forms import Form, inside, leaf, size_of, substituted, words
from chaingrad.formulas.sheet import NoFormula, new_sheet
from chaingrad.formulas.symbols import Dependence, symbol, variable
from chaingrad.formulas.terms import next_atom
from chaingrad.formulas.writing import Writer
from chaingrad.show.spelling import spelled
from chaingrad.show.steps import Ancestry, Region
from chaingrad.tracing.tape import fingerprint

_MOST_OPERATIONS = 14  # a longer formula explains nothing


class Notation:
    """Steps with no name become v1, v2, …, plain arrays c1, c2, …, and the result y."""

    def __init__(self, ancestry: Ancestry) -> None:
        self._result = ancestry.result
        self._taken = {node.name for node in ancestry.nodes}
        self._counters = {prefix: itertools.count(1) for prefix in "vc"}
        self._symbols: dict[Node, Form] = {}
        self._constants: dict[Any, Node] = {}
        if ancestry.result.name is None and "y" not in self._taken:
            self.rename(ancestry.result, leaf("y"))

    def rename(self, node: Node, name: Form) -> None:
        self._symbols[node] = name

    def symbol(self, node: Node) -> Form:
        if node not in self._symbols:
            self._symbols[node] = leaf(*(node.label or (self._unused("v"),)))
        return self._symbols[node]

    def invented(self) -> dict[Form, Node]:
        """The symbols that the user did not choose, and what they stand for."""
        constants = set(self._constants.values())
        return {
            name: node
            for node, name in self._symbols.items()
            if node.name is None or node in constants
        }

    def gradient(self, node: Node) -> Form:
        """The symbol for the result's derivative with respect to `node`."""
        return sign.derivative(self.symbol(self._result), self.symbol(node))

    def _unused(self, prefix: str) -> str:
        names = (f"{prefix}{i}" for i in self._counters[prefix])
        return next(name for name in names if name not in self._taken)

    def operands(self, node: Any) -> list[Any]:
        """A node's inputs, with each plain array as a constant Value that has a symbol."""
        has_indices = node.op.kind in (Kind.GATHER, Kind.SCATTER)

        def plain(x: Data) -> Any:
            is_index = has_indices and np.asarray(x).dtype.kind != "f"
            return x if is_index or not np.ndim(x) else self._constant(x)

        return [plain(x) if p is None else p for p, x in zip(node.parents, node.operands)]

    def _constant(self, array: Data) -> Node:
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
            for x in (self.operands(node) if node.parents else ())
            if isinstance(x, Node)
        ]
        arrays = [x for x in found if x not in inner and x not in region.inputs]
        return list(dict.fromkeys(found if len(inner) == 1 else [*region.inputs, *arrays]))

    def definition(self, region: Region, fold: Scope | None = None) -> Form:
        """How a step is computed from its inputs."""
        node: Any = region.node
        if fold is not None and (fold.is_module or (len(region.inner) > 1 and fold.is_plain)):
            given = [
                x
                for x in self.inputs(region)
                if not fold.arguments
                or not x.is_state
                or not x.requires_grad
                or id(x) in fold.arguments
            ]
            return sign.call(fold.label.partition("(")[0], list(map(self.symbol, given)))
        count = len(region.inputs)
        if len(region.inner) > 1 and count > 2 and all(inner.op is add for inner in region.inner):
            return words(f"Σ of {count} terms", rf"\textstyle\sum \text{{ of {count} terms}}")
        if len(region.inner) > _MOST_OPERATIONS:
            name = node.op.name if node.op in (add, subtract) else "f"
            return sign.call(name, list(map(self.symbol, region.inputs)))
        return self._written(node, set(region.inner))

    def _written(self, node: Any, inner: set[Node]) -> Form:
        def operand(item: Any) -> Form:
            return self._written(item, inner) if item in inner else self.symbol(item)

        return spelled(node, self.operands(node), operand)

    def local(self, region: Region, source: Node, above: Form | float) -> Form:
        """The gradient that a step sends to `source`, from its rules run on symbols.

        `above` is the step's own gradient. With 1, that gives the local derivative.
        """
        steps = _without_long_sums(region.steps_to(source).nodes[-2::-1])
        if sum(len(step.parents) for step in steps) <= 4 * _MOST_OPERATIONS:
            # A TypeError comes from a user's rule that only runs on arrays.
            with suppress(NoFormula, TypeError), new_sheet(), in_mode(DEFAULT):
                return self._by_the_rules(region, steps, source, above)
        unknown = sign.derivative(self.symbol(region.node), self.symbol(source))
        if isinstance(above, Form):
            return sign.dotted([above, unknown])
        return unknown if above == 1 else sign.dotted([sign.any_number(above), unknown])

    @np.errstate(all="ignore")
    def _by_the_rules(
        self, region: Region, steps: dict[Node, Node], source: Node, above: Form | float
    ) -> Form:
        node, hidden = region.node, set(region.inner)
        symbols, stands_for = dict[Node, Any](), dict[Form, Node]()

        def computed(step: Any) -> Any:
            return step.op(*map(of, step.parents, step.operands), **step.settings)

        def of(x: Node | None, data: Data) -> Any:
            if x is None:
                return data
            if x not in symbols:
                if x in hidden and len(Region(x, hidden).inner) <= _MOST_OPERATIONS:
                    symbols[x] = computed(x)
                else:
                    stands_for[name := leaf("")] = x
                    symbols[x] = variable(name, data, data.shape, Dependence.NUMBERS, x is source)
            return symbols[x]

        if isinstance(above, Form):  # the oldest symbol comes first in a product
            seed = variable(above, data_of(node), node.shape, Dependence.NUMBERS)
        else:
            seed = broadcast(symbol(float(above)), shape=node.shape)
        for step, last in steps.items():
            result = symbols[last] = computed(step)
            if step is not last:  # it has the derivative of `last`, but not its value
                rest = variable(
                    leaf("", kind="obscure"), data_of(last), last.shape, Dependence.NUMBERS
                )
                result = symbols[last] = result + rest
        writer = Writer(next_atom(), with_primes=True)
        own = writer.part(result.expression)
        flow = writer.array(gradients(result, seed, [symbols[source]])[0])
        names = {own: self.symbol(node)} if size_of(own) else {}
        for each in inside([flow], "text", names):
            if stands_for.get(each) in hidden or any(
                x.kind == "obscure" for x in (each, *each.parts)
            ):
                raise NoFormula
            if each.kind == "constant":
                names[each] = self.symbol(self._constant(each.value))
            elif each in stands_for:
                names[each] = self.symbol(stands_for[each])
        if size_of(flow := substituted(flow, names)) > _MOST_OPERATIONS:
            raise NoFormula
        return flow


def _without_long_sums(steps: Sequence[Node]) -> dict[Node, Node]:
    """Each step, oldest first, and the one that it stands for.

    In a long run of additions the first stands for the last, since they have one derivative.
    """
    if len(steps) <= _MOST_OPERATIONS:
        return {step: step for step in steps}
    on_path, kept, first_of = set(steps), dict[Node, Node](), dict[Node, Node]()
    uses = Counter([parent for step in steps for parent in step.parents])
    for step in steps:
        before = [parent for parent in step.parents if parent in on_path]
        continues = step.op is add and len(before) == 1 and before[0].op is add
        continues = continues and uses[before[0]] == 1 and before[0].shape == step.shape
        first_of[step] = first_of[before[0]] if continues else step
        kept[first_of[step]] = step
    return kept
