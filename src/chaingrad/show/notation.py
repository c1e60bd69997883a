"""The symbols for one graph, and its steps and their derivatives as forms."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import add, subtract
from chaingrad.core.arrays import Data
from chaingrad.core.modes import DEFAULT, in_mode
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind
from chaingrad.core.scopes import Scope
from chaingrad.core.structure import broadcast
from chaingrad.core.value import constant
from chaingrad.formulas import notation as sign
from chaingrad.formulas.backward import gradients
from chaingrad.formulas.forms import Form, form, inside, leaf, size_of, substituted, words
from chaingrad.formulas.lettering import SUBSCRIPTS
from chaingrad.formulas.lines import numbered
from chaingrad.formulas.sheet import NoFormula, new_sheet
from chaingrad.formulas.symbols import Dependence, symbol, variable
from chaingrad.formulas.terms import next_atom
from chaingrad.formulas.writing import Writer
from chaingrad.show.spelling import spelled
from chaingrad.show.steps import Ancestry, Helper, Region, is_own
from chaingrad.tracing.tape import fingerprint

_MOST_OPERATIONS = 14  # a longer formula explains nothing
_MOST_TERMS = 5  # of a sum that is written out


class Notation:
    """Steps with no name become v1, v2, …, plain arrays c1, c2, …, and the result y."""

    def __init__(self, ancestry: Ancestry) -> None:
        self._ancestry = ancestry
        self._taken = set(map(ancestry.name, ancestry.nodes))
        self._counters = {prefix: itertools.count(1) for prefix in "vcyS"}
        self._symbols: dict[Node, Form] = {}
        self._turns: dict[Node, int] = {}
        self._constants: dict[Any, Node] = {}
        self._is_constant: set[Node] = set()
        results = list(ancestry.results)
        for result in [x for x in results if ancestry.name(x) is None]:
            self._symbols[result] = leaf(self._unused("y", bare=len(results) == 1))
        is_scalar = len(results) == 1 and results[0].size == 1
        # The number whose gradient is shown, if it is not the result itself.
        self.total = None if is_scalar else leaf(self._unused("S", bare=True))

    def tell_apart(self, nodes: Sequence[Node]) -> None:
        """Number, in this order, those that share a name."""
        names = list(map(self._ancestry.name, nodes))
        counts, seen = Counter(names), Counter[str]()
        for node, name in zip(nodes, names):
            if name is not None and counts[name] > 1:
                seen[name] += 1
                while name + str(seen[name]).translate(SUBSCRIPTS) in self._taken:
                    seen[name] += 1
                self._turns[node] = seen[name]

    def symbol(self, node: Node) -> Form:
        if node not in self._symbols:
            name = self._ancestry.names.get(node)
            own = (
                leaf(name)
                if name
                else leaf(*(node.label or (self._unused("vc"[node in self._is_constant]),)))
            )
            self._symbols[node] = numbered(own, self._turns[node]) if node in self._turns else own
        return self._symbols[node]

    def invented(self) -> dict[Form, Node]:
        """The symbols that the user did not choose, and what they stand for."""
        return {
            name: node for node, name in self._symbols.items() if self._ancestry.name(node) is None
        }

    def gradient(self, node: Node) -> Form:
        """The symbol for the result's derivative with respect to `node`."""
        of = self.total or self.symbol(next(iter(self._ancestry.results)))
        return sign.derivative(of, self.symbol(node))

    def _unused(self, prefix: str, bare: bool = False) -> str:
        names = itertools.chain([prefix] * bare, (f"{prefix}{i}" for i in self._counters[prefix]))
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
            self._add_constant(key, array, lambda x: np.array_equal(x, array))
        return self._constants[key]

    def _add_constant(self, key: Any, array: Data, is_it: Callable[[Data], bool]) -> None:
        known = self._ancestry.arrays.items()
        names = [
            name
            for name, x in known
            if x.shape == array.shape and name not in self._taken and is_it(x)
        ]
        node = self._constants[key] = constant(array)
        self._is_constant.add(node)
        if len(names) == 1:
            self._taken.add(names[0])
            self._symbols[node] = leaf(names[0])

    def arguments(self, region: Region, module: Scope) -> list[Node]:
        """A folded Module's inputs, without what it holds or makes for itself."""
        inputs = [x for x in self.inputs(region) if not (x.is_state and is_own(x, module))]
        given = [x for x in inputs if x in region.inputs]
        for place, (key, shape) in enumerate((module.arguments or {}).items()):
            if shape is None:
                continue
            found = [
                x for x in inputs if x not in region.inputs and x not in given and x.shape == shape
            ]
            if not found and (module, key) not in self._constants:  # no step read it as it came
                blank = np.broadcast_to(0.0, shape)
                self._add_constant((module, key), blank, lambda x, key=key: id(x) == key)  # type: ignore[misc]
                self._ancestry.unknown.add(self._constants[module, key])
            given.insert(place, found[0] if found else self._constants[module, key])
        return given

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

    def definition(self, region: Region, folds: Mapping[Node, Scope]) -> Form:
        """How a step is computed from its inputs."""
        node: Any = region.node
        count, inner = len(region.inputs), set(region.inner)
        if len(inner) > 1 and count > _MOST_TERMS and all(step.op is add for step in inner):
            return words(f"Σ of {count} terms", rf"\textstyle\sum \text{{ of {count} terms}}")
        if len({folds.get(step, step) for step in inner}) > _MOST_OPERATIONS:
            name = node.op.name if node.op in (add, subtract) else "f"
            return sign.call(name, list(map(self.symbol, region.inputs)))
        return self._written(node, inner, folds)

    def _written(self, node: Node, inner: set[Node], folds: Mapping[Node, Scope]) -> Form:
        def operand(item: Any) -> Form:
            return self._written(item, inner, folds) if item in inner else self.symbol(item)

        if (fold := folds.get(node)) is not None:
            call = Region(node, {step for step in inner if folds.get(step) is fold})
            if isinstance(fold, Helper):
                (given,) = map(operand, call.inputs)
                marked = form("{0:9}" + fold.suffix, "{0}", "", given) if fold.suffix else given
                return sign.call(fold.label, [marked])
            is_long = len(call.inner) > _MOST_OPERATIONS
            if fold.is_module or is_long or (len(call.inner) > 1 and fold.is_plain):
                inputs = self.arguments(call, fold) if fold.is_module else self.inputs(call)
                return sign.call(fold.label.partition("(")[0], list(map(operand, inputs)))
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
